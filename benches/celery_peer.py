"""Celery on the broker at BROKER_URL, set up to promise what perflane does.

Two workers take one task at a time from a durable quorum queue and acknowledge it
late, and every publish is confirmed. Unlike perflane, it stores no results.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

from celery import Celery  # type: ignore[import-untyped]

WORKERS = 2
TASKS = 4_000
PINGS = 100
REST_S = 0.06

app = Celery("celery_peer", broker=os.environ["BROKER_URL"].removesuffix("%2f"))
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    task_acks_late=True,
    task_default_queue=os.environ.setdefault("PEER_QUEUE", uuid.uuid4().hex),
    task_default_queue_type="quorum",
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=1,
)


def report(port: int | None) -> None:
    """Does nothing, but tells a listener on this machine, if any, that it has started."""
    if port is not None:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"", ("127.0.0.1", port))


task = app.task(report, name="report")


def start_worker(number: int) -> subprocess.Popen[bytes]:
    command = [
        sys.executable,
        "-B",
        "-m",
        "celery",
        "-q",
        "-A",
        "celery_peer",
        "worker",
    ]
    command += ["-c", "1", "-n", f"peer{number}", "--loglevel", "error"]
    command += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=sys.stderr)


def seconds_until_last_starts(tasks: int, listener: socket.socket) -> float:
    started = time.perf_counter()
    for _ in range(tasks - 1):
        task.delay(None)
    task.delay(listener.getsockname()[1])
    listener.recv(1)
    return time.perf_counter() - started


def main() -> None:
    workers = [start_worker(number) for number in range(WORKERS)]
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as listener:
            listener.bind(("127.0.0.1", 0))
            listener.settimeout(120)
            seconds_until_last_starts(TASKS // 4, listener)
            waits = []
            for _ in range(PINGS):
                time.sleep(REST_S)
                waits.append(seconds_until_last_starts(1, listener) * 1e3)
            rate = TASKS / seconds_until_last_starts(TASKS, listener)
    finally:
        for worker in workers:
            worker.terminate()
            worker.wait()
    print(f"Celery, {WORKERS} workers, from sending to the last start, storing nothing")
    print(f"  no-op tasks a second:       {rate:.0f}")
    print(f"  idle, send to start:        {statistics.median(waits):.1f} ms median")


if __name__ == "__main__":
    main()
