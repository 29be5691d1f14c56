"""Prints the output of a benchmark with each figure that varies as `[earlier -> current, ratio]`.

usage: side_by_side.py PREFIX, where the rounds are in PREFIX.earlier.N and PREFIX.current.N.
"""

import re
import sys
from pathlib import Path
from statistics import median

# Rust prints a duration in whichever unit fits it, so those are read as seconds.
FIGURE = re.compile(r"(\d[\d,]*(?:\.\d+)?(?:(?:µs|ms|s)\b)?)")
SECONDS = {"µs": 1e-6, "ms": 1e-3, "s": 1.0}


def value(figure: str) -> float:
    number = figure.rstrip("µms")
    return float(number.replace(",", "")) * SECONDS.get(figure[len(number) :], 1.0)


def rounds(prefix: Path, side: str) -> list[list[str]]:
    files = sorted(prefix.parent.glob(f"{prefix.name}.{side}.*"))
    return [file.read_text(encoding="utf-8").splitlines() for file in files]


def compare(earlier: list[str], current: list[str]) -> str:
    """Joins one line of every round of both sides."""
    pieces = [FIGURE.split(line) for line in earlier + current]
    if len({len(line) for line in pieces}) > 1:
        return f"earlier: {earlier[0]}\ncurrent: {current[0]}"
    joined = ""
    for index, column in enumerate(zip(*pieces)):
        if index % 2 == 0 or len(set(column)) == 1:
            joined += column[-1]
            continue
        values = [value(figure) for figure in column]
        before, after = median(values[: len(earlier)]), median(values[len(earlier) :])
        ratio = f", {after / before:.2f}" if before else ""
        joined += f"[{before:g} -> {after:g}{ratio}]"
    return joined


def main() -> None:
    prefix = Path(sys.argv[1])
    earlier, current = rounds(prefix, "earlier"), rounds(prefix, "current")
    if len(earlier[0]) != len(current[0]):
        # The benchmark itself has changed, so its lines cannot be matched.
        print("earlier:", *earlier[0], "current:", *current[0], sep="\n")
        return
    for lines in zip(*earlier, *current, strict=True):
        print(compare(list(lines[: len(earlier)]), list(lines[len(earlier) :])))


if __name__ == "__main__":
    main()
