"""How often paired runs are right, through `perflane run --against`.

usage: python3 benches/paired.py PERFLANE replay CORPUS
       python3 benches/paired.py PERFLANE server|service|unpaired

`replay` feeds it the real noise of CORPUS/noise/same-vm.jsonl. The others benchmark the
redis-server on PATH with its redis-benchmark. PERFLANE should be a release build.
"""

import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# One list for each run in time order, with a value for each metric.
Trial = list[list[float]]

RUNS = 40
TABLES = 200
TABLE_METRICS = 50
BUILDS_AT_ONCE = 25
# Prints the next line of a trial's file, times the revision.
REPLAY = """echo >> "$TRIAL.runs"
awk -v run="$(wc -l < "$TRIAL.runs")" -v factor="$PERFLANE_REVISION" 'NR == run {
  for (i = 1; i <= NF; i++) printf ">>> ops_%d : %.6f 1\\n", i, $i * factor }' "$TRIAL"
"""
LOAD = "-t set -n 30000 -P 8"
# Makes the server note every command, which takes about a tenth of its throughput.
COSTLY_OPTION = "--slowlog-log-slower-than 0"
REDIS: Json = {"name": "set", "results": {"format": "redis-benchmark"}}
THROUGHPUT_ONLY: Json = {"metrics": {"*latency*": {"ignore": True}}}
# The command starts the server itself, on the client's core, so the two runs of a pair are close in time.
IN_COMMAND = REDIS | {
    "cmd": f"""taskset -cp 0 $$ > /dev/null
"$PERFLANE_BINARY" --port 0 --unixsocket s --save '' > /dev/null &
trap 'kill -9 $!; wait 2> /dev/null; rm s' EXIT
until redis-cli -s s ping > /dev/null 2>&1; do sleep 0.005; done
redis-benchmark -s s {LOAD}"""
}
AS_SERVICE = REDIS | {
    "infrastructure_provisioning": "one-server",
    "service_setup": "redis",
    "overrides": {"service_setup": {"options": "--server-cpulist 0"}},
    "cmd": f'taskset -c 0 redis-benchmark -h "$PERFLANE_SERVICE_REDIS_HOST" -p 16379 {LOAD}',
}
UNPAIRED_BUILDS = 10


def call(perflane: Path, directory: Path, arguments: list[str]) -> str:
    """What a command prints on the state in `directory`. Only `compare` may exit with 1."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PERFLANE_")}
    done = subprocess.run(
        [perflane, *arguments, "--json"],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode > (arguments[0] == "compare"):
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def run(
    perflane: Path, directory: Path, tasks: list[Json], flags: list[str]
) -> list[Json]:
    """Runs a build of each task."""
    files = [f"{number}.yml" for number in range(len(tasks))]
    for file, task in zip(files, tasks):
        (directory / file).write_text(json.dumps({"project": "p", "tasks": [task]}))
    printed = call(perflane, directory, ["run", *files, *flags])
    builds = printed.splitlines() if len(files) > 1 else [printed]
    return [json.loads(build) for build in builds]


def replay(perflane: Path, trials: list[Trial], factor: float) -> list[Json]:
    comparisons = []
    for start in range(0, len(trials), BUILDS_AT_ONCE):
        with tempfile.TemporaryDirectory() as name:
            tasks: list[Json] = []
            for number, trial in enumerate(trials[start : start + BUILDS_AT_ONCE]):
                file = Path(name, f"{number}.txt")
                file.write_text("".join(" ".join(map(str, r)) + "\n" for r in trial))
                tasks.append({"name": "t", "cmd": REPLAY, "env": {"TRIAL": str(file)}})
            flags = [f"--revision={factor}", "--against=1", "--workers=2"]
            comparisons += [
                b["comparison"] for b in run(perflane, Path(name), tasks, flags)
            ]
    return comparisons


def verdict(comparison: Json) -> str:
    """That of its worst row, as the rows are sorted so."""
    return str(comparison["metrics"][0]["verdict"])


def report(title: str, comparisons: list[Json]) -> None:
    counts = Counter(map(verdict, comparisons))
    shares = [
        f"{word} {counts[word]} ({counts[word] / len(comparisons):.1%})"
        for word in ["slower", "faster", "inconclusive", "unchanged"]
    ]
    pairs = [len(one["metrics"][0]["samples"]["base"]) for one in comparisons]
    print(
        f"{title}: {len(comparisons)} builds; {', '.join(shares)};",
        f"pairs: median {statistics.median(pairs)}, mean {statistics.mean(pairs):.1f}",
        flush=True,
    )


def table(series: list[list[float]], chooser: random.Random) -> Trial:
    """Stretches of the series, side by side. No two of them overlap."""
    starts = range(0, len(series[0]) - RUNS + 1, RUNS)
    each = math.ceil(TABLE_METRICS / len(series))
    columns = [s[i : i + RUNS] for s in series for i in chooser.sample(starts, each)]
    return [list(row) for row in zip(*chooser.sample(columns, TABLE_METRICS))]


def replay_corpus(perflane: Path, corpus: Path) -> None:
    lines = (corpus / "noise/same-vm.jsonl").read_text().splitlines()
    # Machine types and regions alternate in the file, and this gives each half both.
    for half, title in [(1, "held out"), (0, "tuned on")]:
        chosen = [line for n, line in enumerate(lines) if n.bit_count() % 2 == half]
        series = [json.loads(line)["values"] for line in chosen]
        trials = [
            [[value] for value in values[start : start + RUNS]]
            for values in series
            for start in range(0, len(values) - RUNS + 1, RUNS)
        ]
        report(f"{title}, unchanged", replay(perflane, trials, 1))
        report(f"{title}, 5% drop", replay(perflane, trials, 0.95))
        if half == 1:
            chooser = random.Random(1)
            tables = [table(series, chooser) for _ in range(TABLES)]
            report(f"{title}, unchanged tables", replay(perflane, tables, 1))


def write_server(path: Path, options: str) -> Path:
    """A script, as the server finds its libraries only from where it is installed."""
    server = shutil.which("redis-server") or sys.exit("redis-server is not on PATH")
    path.write_text(f'#!/bin/sh\nexec "{server}" "$@" {options}\n')
    return path


def pair_servers(perflane: Path, task: Json, count: int, options: str) -> None:
    started, comparisons = time.monotonic(), []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as name:
            flags = [
                f"--binary={write_server(Path(name, 'patch'), options)}",
                f"--against-binary={write_server(Path(name, 'base'), '')}",
            ]
            [build] = run(perflane, Path(name), [task | THROUGHPUT_ONLY], flags)
            comparisons.append(build["comparison"])
    report(options or "against itself", comparisons)
    rows = [one["metrics"][0] for one in comparisons]
    sides = [zip(row["samples"]["base"], row["samples"]["patch"]) for row in rows]
    changes = [patch / base - 1 for pairs in sides for base, patch in pairs]
    print(
        f"  median change over all pairs {statistics.median(changes):+.1%},",
        f"noise {statistics.median(row['noise_percent'] for row in rows):.1f}%,",
        f"{(time.monotonic() - started) / count:.0f} s a build",
        flush=True,
    )


def compare_unpaired(perflane: Path) -> None:
    """Sets each of some unchanged builds against each earlier one, with no history."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        binary = write_server(directory / "server", "")
        flags = [f"--binary={binary}", "--kind=patch", "--repeat=5", "--workers=1"]
        builds = run(perflane, directory, [IN_COMMAND] * UNPAIRED_BUILDS, flags)
        tables = [
            json.loads(call(perflane, directory, ["compare", new["id"], old["id"]]))
            for old, new in combinations(builds, 2)
        ]
    print("unpaired and unchanged:", dict(Counter(map(verdict, tables))))


def main() -> None:
    match sys.argv[1:]:
        case [path, "replay", corpus]:
            replay_corpus(Path(path).resolve(), Path(corpus))
        case [path, "server" | "service" as part]:
            task, count = (IN_COMMAND, 40) if part == "server" else (AS_SERVICE, 10)
            pair_servers(Path(path).resolve(), task, 10, COSTLY_OPTION)
            pair_servers(Path(path).resolve(), task, count, "")
        case [path, "unpaired"]:
            compare_unpaired(Path(path).resolve())
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
