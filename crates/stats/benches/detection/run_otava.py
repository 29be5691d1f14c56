"""Reads a JSON list of series; prints what Apache Otava finds and the processor time it took."""

import json
import sys
import time
from importlib import import_module


def main() -> None:
    # Imported by name, as only this benchmark needs it installed.
    detect = import_module("otava.analysis").compute_change_points
    options = {"max_pvalue": float(sys.argv[1])} if len(sys.argv) > 1 else {}
    series: list[list[float]] = json.load(sys.stdin)
    start = time.process_time()
    found = [
        [int(change.index) for change in detect(one, **options)[0]] for one in series
    ]
    json.dump([found, time.process_time() - start], sys.stdout)


if __name__ == "__main__":
    main()
