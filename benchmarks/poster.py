"""The experiments of Xu and Gretton's single-proxy poster, and the coverage of the bands.

Run ``python benchmarks/poster.py``. The MNIST case reads ``mnist_5k.csv.gz`` from the folder in
``XPCF_DATA``, and is left out if that is absent.
"""

import argparse
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from cevae import cevae_curve
from common import table
from scipy import signal, special, stats
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV

import xpcf
from xpcf.core.arrays import Floats
from xpcf.core.kernels import METHODS
from xpcf.datasets import poster_curve, simulate_poster

SAMPLES = 1000
GRID = np.linspace(-1, 1, 100)
MNIST = Path(os.environ["XPCF_DATA"]) / "mnist_5k.csv.gz"
BASELINES = ("kernel regression", "CEVAE")


@dataclass(frozen=True)
class Draw:
    treatment: Floats
    outcome: Floats
    proxy: Floats
    second_proxy: Floats
    truth: Floats


def library_curve(method: str, draw: Draw) -> tuple[Floats, Floats, Floats]:
    """Return xpcf's estimate and the edges of its 95% band on the grid."""
    x, y, proxy, second = (
        None if values is None else xr.DataArray(values, dims=("sample", "cell")[: values.ndim])
        for values in (draw.treatment, draw.outcome, draw.proxy, draw.second_proxy)
    )
    second = second if method in ("kpv", "pmmr") else None
    curve = xpcf.dose_response(proxy, x, y, method=method, second_proxy=second, at=GRID).curve
    return curve.estimate.values, curve.lower.values, curve.upper.values


def kernel_regression(draw: Draw) -> Floats:
    """Regress the outcome on the treatment alone, with scikit-learn."""
    points = draw.treatment[:, None]
    kernel = Nystroem(gamma=0.5 / points.var(), n_components=50, random_state=0).fit(points)
    ridge = RidgeCV(np.logspace(-6, 3, 10)).fit(kernel.transform(points), draw.outcome)
    return ridge.predict(kernel.transform(GRID[:, None]))


def simulated(
    seed: int, outcome_noise: float = 0.0, proxy_noise: float = 0.05, interaction: bool = False
) -> Draw:
    ds = simulate_poster(
        SAMPLES,
        outcome_noise=outcome_noise,
        proxy_noise=proxy_noise,
        interaction=interaction,
        random_state=seed,
    )
    proxies = ds.proxy.values[:, None], ds.second_proxy.values[:, None]
    return Draw(ds.treatment.values, ds.outcome.values, *proxies, poster_curve(GRID, interaction))


@cache
def digits() -> list[Floats]:
    """Return the images of each digit, one to a row."""
    rows = pd.read_csv(MNIST, header=None).to_numpy()
    return [rows[rows[:, -1] == digit, :-1] / 255 for digit in range(10)]


def with_images(seed: int) -> Draw:
    """Replace the proxy by an image of the digit ⌊5U + 5⌋."""
    ds, rng = simulate_poster(SAMPLES, random_state=seed), np.random.default_rng([seed, 1])
    images = [rng.choice(digits()[int(5 * u + 5)]) for u in ds.confounder.values]
    pixels, second = np.array(images), ds.second_proxy.values[:, None]
    return Draw(ds.treatment.values, ds.outcome.values, pixels, second, poster_curve(GRID))


def well_observed(seed: int, persistence: float) -> Draw:
    """Draw AR(1) series with good overlap and an exact proxy, as the back door assumes."""
    shocks = np.random.default_rng(seed).standard_normal((4, SAMPLES + 100))
    series = signal.lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)[:, 100:]
    u = 2 * stats.norm.cdf(series[0]) - 1
    treatment = special.erf(u) + 0.5 * series[1]
    outcome = np.sin(np.pi * u / 2) + poster_curve(treatment) + 0.5 * series[2]
    second = u + 0.05 * series[3]
    return Draw(treatment, outcome, np.exp(u)[:, None], second[:, None], poster_curve(GRID))


CASES: dict[str, Callable[[int], Draw]] = {
    "no noise": simulated,
    **{
        f"outcome noise {noise:g}": lambda seed, noise=noise: simulated(seed, outcome_noise=noise)
        for noise in (0.1, 0.5, 1, 2, 5)
    },
    "proxy noise 0.3": lambda seed: simulated(seed, proxy_noise=0.3),
    "interaction": lambda seed: simulated(seed, interaction=True),
    "exact proxy": lambda seed: well_observed(seed, 0.0),
    "exact proxy, AR(1) 0.8": lambda seed: well_observed(seed, 0.8),
    "MNIST": with_images,
}


def score(draw: Draw, method: str, seed: int, cevae_steps: int) -> dict[str, float]:
    """Return a method's mean squared error and, if it has a band, its coverage."""
    found = {}
    if method == "CEVAE":
        proxy = draw.proxy if draw.proxy.shape[1] == 1 else PCA(300).fit_transform(draw.proxy)
        series = draw.treatment, draw.outcome, proxy
        estimate = cevae_curve(*series, GRID, steps=cevae_steps, seed=seed)
    elif method == "kernel regression":
        estimate = kernel_regression(draw)
    else:
        estimate, lower, upper = library_curve(method, draw)
        found["coverage"] = float(np.mean((lower <= draw.truth) & (draw.truth <= upper)))
    return found | {"error": float(np.mean((estimate - draw.truth) ** 2))}


def print_table(title: str, values: Mapping[tuple[str, str], float], style: str) -> None:
    cases, methods = (list(dict.fromkeys(names)) for names in zip(*values, strict=True))
    print(f"{title}\n")
    table(["case", *methods], [[c, *(format(values[c, m], style) for m in methods)] for c in cases])


def main() -> None:
    methods = [*METHODS, *BASELINES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="seed of the first draw")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--quick", action="store_true", help="two draws, no MNIST, a short CEVAE")
    options = parser.parse_args()
    draws, cevae_steps = (2, 300) if options.quick else (options.draws, 2000)
    if not MNIST.exists():
        print(f"Leaving out MNIST: {MNIST} not found.")
    cases = [c for c in options.cases if c != "MNIST" or (MNIST.exists() and not options.quick)]

    rows = []
    for case in cases:
        for seed in range(options.seed, options.seed + draws):
            draw = CASES[case](seed)
            for method in options.methods:
                rows.append(
                    {"case": case, "method": method} | score(draw, method, seed, cevae_steps)
                )
    if not rows:
        return
    groups = pd.DataFrame(rows).groupby(["case", "method"], sort=False)
    errors = groups["error"].median().to_dict()
    print_table(f"Median squared error on [-1, 1], n = {SAMPLES}, {draws} draws", errors, ".3f")
    if set(options.methods) & set(METHODS):
        coverage = groups["coverage"].mean().dropna().to_dict()
        print_table("Pointwise coverage of the true curve by the 95% band", coverage, ".0%")


if __name__ == "__main__":
    main()
