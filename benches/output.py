"""Time and memory of reading 256 MiB of output, against an earlier release.

usage: python3 benches/output.py THIS_PERFLANE EARLIER_PERFLANE

Both should be release builds. Each round runs the earlier one and then this one.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SIZE = 256 << 20
ROUNDS = 5
NAMES = 100
CHATTER = "2026-01-01T00:00:00Z INFO conn42 flushed 4096 rows to segment 17\n" * 500
LINES = {
    "shell": ">>> Benchmark{name} : {value} 1\n",
    "go": "Benchmark{name} 1000 {value} ns/op\n",
    "json": '[{{"name": "Benchmark{name}", "unit": "ns", "value": {value}}}]\n',
}


class Run(NamedTuple):
    seconds: float
    peak_mib: float
    values: int


def write_output(path: Path, line: str) -> int:
    """Scatters metric lines through the file, and returns their number."""
    count = 0
    with path.open("w") as file:
        while file.tell() < SIZE:
            file.write(CHATTER + line.format(name=count % NAMES, value=900 + count % 7))
            count += 1
    return count


def run(perflane: Path, output: Path, result_format: str) -> Run:
    task: dict[str, object] = {"name": "t", "cmd": 'cat "$OUTPUT"'}
    if result_format != "shell":
        task["results"] = {"format": result_format}
    with tempfile.TemporaryDirectory() as directory:
        build = {"project": "p", "kind": "patch", "tasks": [task]}
        Path(directory, "b.yml").write_text(json.dumps(build))
        env = {"PATH": os.environ["PATH"], "HOME": directory, "OUTPUT": str(output)}
        started = time.monotonic()
        with subprocess.Popen(
            [perflane, "run", "b.yml", "--json", "--workers=1"],
            cwd=directory,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            assert process.stdout is not None
            report = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
    if status != 0:
        sys.exit(f"{perflane} failed: {report!r}")
    metrics = json.loads(report)["tests"][0]["metrics"]
    values = sum(len(metric.get("samples", [])) for metric in metrics)
    return Run(seconds, usage.ru_maxrss / 1024, values)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    this, earlier = (Path(name).resolve() for name in sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory:
        paths = {name: Path(directory, name) for name in LINES}
        counts = {name: write_output(paths[name], LINES[name]) for name in LINES}
        for name, path in paths.items():
            # The earlier release reads no format but the shell's.
            rounds = [
                (run(earlier, paths["shell"], "shell"), run(this, path, name))
                for _ in range(ROUNDS)
            ]
            if any(new.values != counts[name] for _, new in rounds):
                sys.exit(f"{name}: not all of the {counts[name]} values were read")
            ratios = sorted(new.seconds / old.seconds for old, new in rounds)
            seconds = statistics.median(new.seconds for _, new in rounds)
            print(
                f"{name}: all {counts[name]} values in {seconds:.2f} s, "
                f"{statistics.median(ratios):.2f} times the earlier release "
                f"({ratios[0]:.2f} to {ratios[-1]:.2f}); "
                f"peak {max(new.peak_mib for _, new in rounds):.0f} MiB "
                f"against {max(old.peak_mib for old, _ in rounds):.0f} MiB"
            )


if __name__ == "__main__":
    main()
