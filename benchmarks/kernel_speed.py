"""Time and memory of tuned SKPV without bands, against one dense 4000 × 4000 solve.

Run ``python benchmarks/kernel_speed.py``. Each size runs in a process of its own, so that the peak
memory is its own.
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np

from xpcf.datasets import poster_curve, simulate_poster

DENSE = 4000


def dense_seconds() -> float:
    matrix, right = np.random.default_rng(0).standard_normal((2, DENSE, DENSE))
    start = perf_counter()
    np.linalg.solve(matrix, right)
    return perf_counter() - start


def measure(n: int) -> tuple[float, float, float]:
    """Return the seconds taken, the process's peak megabytes and the squared error."""
    ds = simulate_poster(n)
    start = perf_counter()
    curve = ds.proxy.pcf.dose_response(ds.treatment, ds.outcome, method="skpv", confidence=None)
    seconds = perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    grid = np.linspace(-1, 1, 100)
    return seconds, megabytes, float(np.mean((curve.predict(grid) - poster_curve(grid)) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000, 200_000])
    sizes = parser.parse_args().sizes
    with ProcessPoolExecutor(max_workers=1, max_tasks_per_child=1) as pool:
        dense = pool.submit(dense_seconds).result()
        print(f"One dense {DENSE} × {DENSE} solve, {DENSE} right-hand sides: {dense:.2f} s\n")
        print("| n | seconds | dense solves | peak MB | squared error |\n|---|---|---|---|---|")
        for n, (seconds, megabytes, error) in zip(sizes, pool.map(measure, sizes), strict=True):
            cells = f"{seconds:.2f} | {seconds / dense:.2f} | {megabytes:.0f} | {error:.4f}"
            print(f"| {n:,} | {cells} |")


if __name__ == "__main__":
    main()
