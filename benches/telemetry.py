"""What telemetry costs during one long test: CPU time against the time that passes, and memory.

usage: python3 benches/telemetry.py PERFLANE [HOSTS_FILE]

It measures the whole `perflane dsi all`, so the figures are upper bounds. The hosts file must name
one `workload_client` that is this machine; then what the host runs over SSH is measured too.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARM_UP_S = 20
PART_S = 120
PARTS = 5
TICKS = os.sysconf("SC_CLK_TCK")


def stat(pid: int) -> list[str]:
    """The fields after the name, which may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pids: list[int]) -> float:
    """With the children that they have waited for."""
    return sum(int(ticks) for pid in pids for ticks in stat(pid)[11:15]) / TICKS


def private_kib(pids: list[int]) -> int:
    lines = (
        line
        for pid in pids
        for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))


def readers_over_ssh() -> list[int]:
    """The shells that print the counters, and the sshd that carries their output."""
    found = subprocess.run(
        ["pgrep", "-f", "while awk "], capture_output=True, check=True
    )
    shells = [int(pid) for pid in found.stdout.split()]
    parents = {int(stat(pid)[1]) for pid in shells}
    return list(parents.union(shells))


def main(perflane: Path, hosts: list[str]) -> None:
    seconds = WARM_UP_S + PARTS * PART_S + 5
    with tempfile.TemporaryDirectory() as directory:
        started = Path(directory, "started")
        script = (
            f"touch {shlex.quote(str(started))}; sleep {seconds}; echo '>>> ops : 1'"
        )
        test = {"id": "long", "type": "shell", "cmd": script}
        task: dict[str, object] = {
            "infrastructure_provisioning": "local",
            "mongodb_setup": None,
            "test_control": {"run": [test]},
        }
        if hosts:
            task["infrastructure_provisioning"] = {
                "tfvars": {"workload_instance_count": 1, "mongod_instance_count": 0}
            }
        Path(directory, "bootstrap.yml").write_text(json.dumps(task))
        command = [
            str(perflane),
            "dsi",
            "all",
            *(f"--hosts={Path(file).resolve()}" for file in hosts),
        ]
        with subprocess.Popen(
            command, cwd=directory, stdout=subprocess.DEVNULL
        ) as process:
            while not started.exists():
                if process.poll() is not None:
                    sys.exit("the test did not start")
                time.sleep(0.1)
            time.sleep(WARM_UP_S)
            groups = {"perflane": [process.pid]} | (
                {"the host": readers_over_ssh()} if hosts else {}
            )
            since, before = (
                time.monotonic(),
                {name: cpu_seconds(pids) for name, pids in groups.items()},
            )
            for _ in range(PARTS):
                time.sleep(PART_S)
                passed = time.monotonic() - since
                for name, pids in groups.items():
                    share = (cpu_seconds(pids) - before[name]) / passed
                    print(
                        f"{passed:4.0f} s  {name:8}  {share:.2%} of a core  {private_kib(pids)} KiB",
                        flush=True,
                    )
        telemetry = json.loads(
            Path(directory, "reports/long/telemetry.json").read_text()
        )
        print(f"{len(telemetry['hosts'][0]['timeline'])} intervals were kept")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
