#!/usr/bin/env python3
"""Runs a recipe of docs/runners.md twice on a copy of a project.

usage: benches/runners.py PERFLANE RUNNER PROJECT_DIR

RUNNER is a heading of that page, in any case and with dashes for spaces.
The exit status is 1 unless both runs pass and every test has history in the second.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "runners.md"


def recipes() -> dict[str, str]:
    """The first YAML block under each heading."""
    found = {}
    for section in PAGE.read_text().split("\n## ")[1:]:
        if block := re.search(r"```yaml\n(.*?)```", section, re.DOTALL):
            found[section.splitlines()[0].lower().replace(" ", "-")] = block[1]
    return found


def run(perflane: str, build: Path, state: Path) -> tuple[bool, bool]:
    """Prints one run. Tells whether it passed, and whether all tests had history."""
    done = subprocess.run(
        [perflane, "run", build, "--workers", "2", "--state", state, "--json"],
        capture_output=True,
        text=True,
        check=False,
    )
    if not done.stdout:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    listed, known = result["test_count"], result["tests_with_history"]
    counts = ", ".join(f"{n} {status}" for status, n in result["counts"].items() if n)
    print(
        f"exit {done.returncode}: {listed} listed, {known} with history; {counts}; "
        f"{result['failed_checks']} failed checks"
    )
    for test in result["tests"]:
        if test["status"] not in ("passed", "skipped"):
            print(f"  {test['status']}: {test['name']}: {test['message']}")
    return done.returncode == 0, known == listed


def main() -> int:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    perflane, runner, project = sys.argv[1:]
    known = recipes()
    if runner.lower() not in known:
        sys.exit(f"RUNNER is one of {', '.join(known)}")
    with tempfile.TemporaryDirectory() as directory:
        copy, state = Path(directory, "project"), Path(directory, "state")
        shutil.copytree(project, copy, symlinks=True)
        build = copy / "build.yml"
        build.write_text(known[runner.lower()])
        first_passed, _ = run(perflane, build, state)
        second_passed, all_known = run(perflane, build, state)
    return 0 if first_passed and second_passed and all_known else 1


if __name__ == "__main__":
    sys.exit(main())
