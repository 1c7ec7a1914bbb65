"""The CPU time to build and run the example's stencil, over NumPy's for the same trips."""

import runpy
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

example = runpy.run_path(str(Path(__file__).parents[1] / "examples/stencil.py"))
start = np.random.default_rng(0).random((2944, 2048), np.float32)
TRIPS = 5


def plain() -> None:
    u = start.copy()
    for _ in range(TRIPS):
        example["relax"](u, u[1:-1, 1:-1])


def least_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=5))


peer = least_seconds(plain)
ours = least_seconds(lambda: example["stencil"](start, 46, 32, TRIPS).run())
print(f"NumPy {peer:.3f} s, ipusim {ours:.3f} s: {ours / peer:.1f} times")
