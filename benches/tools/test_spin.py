import os
from collections.abc import Callable


def test_spin(benchmark: Callable[..., object]) -> None:
    benchmark(sum, range(10_000 * int(os.environ["WORK"])))
