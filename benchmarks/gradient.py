"""Recovery of the confounders by GD-PCF and by the ICA it starts from, as a Markdown table."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from xpcf import GradientSettings
from xpcf.core.arrays import Floats, standardize
from xpcf.datasets import simulate_paper

N_SAMPLES = 500


def squared_confounder(seed: int) -> xr.Dataset:
    """Draw a model whose confounder acts through its square, and so is uncorrelated with both."""
    ds = simulate_paper(N_SAMPLES, distribution="uniform", roles=(6, 0, 6, 8), random_state=seed)
    role = ds.role.values.astype(object)
    role[-1] = "confounder"
    push = 1.5 * standardize(ds.latents.values[:, -1] ** 2)
    return ds.assign(
        treatment=ds.treatment + push, outcome=ds.outcome + (1 + ds.attrs["effect"]) * push
    ).assign_coords(role=("latent", role))


CASES: dict[str, Callable[[int], xr.Dataset]] = {
    "exponential": lambda seed: simulate_paper(N_SAMPLES, random_state=seed),
    "uniform": lambda seed: simulate_paper(N_SAMPLES, distribution="uniform", random_state=seed),
    "Gaussian": lambda seed: simulate_paper(N_SAMPLES, distribution="gaussian", random_state=seed),
    "two confounders": lambda seed: simulate_paper(
        N_SAMPLES, roles=(6, 2, 6, 6), random_state=seed
    ),
    "squared confounder": squared_confounder,
}
METHODS = {
    "ICA": None,
    "GD, paper's loss": GradientSettings(information_weight=0),
    "GD": GradientSettings(),
    "GD, nonlinear": GradientSettings(nonlinear=True),
}


def recover(ds: xr.Dataset, settings: GradientSettings | None, count: int) -> tuple[Floats, bool]:
    """Return the confounders from GD-PCF, or ICA without settings, and whether it converged."""
    method = "ica" if settings is None else "gd"
    result = ds.pcf.fit(
        "treatment", "outcome", method=method, gradient=settings, n_confounders=count
    )
    return result.confounders.values, result.loss is None or bool(result.loss.converged)


def measure(ds: xr.Dataset, settings: GradientSettings | None) -> tuple[float, bool, float]:
    """Return the absolute correlation of the worst-matched confounder, convergence and seconds."""
    truth = ds.latents.values[:, ds.role.values == "confounder"]
    began = time.perf_counter()
    found, converged = recover(ds, settings, truth.shape[1])
    seconds = time.perf_counter() - began
    match = np.abs(standardize(truth).T @ standardize(found)) / len(truth)
    return match[linear_sum_assignment(match, maximize=True)].min(), converged, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="data sets for each case")
    draws = parser.parse_args().draws
    print(f"n = {N_SAMPLES}, {draws} draws.\n")
    print("| case | method | median correlation | above 0.9 | converged | median seconds |")
    print("|---|---|---|---|---|---|")
    for case, draw in CASES.items():
        for method, settings in METHODS.items():
            runs = np.array([measure(draw(seed), settings) for seed in range(draws)])
            match, converged, seconds = runs.T
            print(
                f"| {case} | {method} | {np.median(match):.3f} | {np.mean(match > 0.9):.0%} "
                f"| {converged.mean():.0%} | {np.median(seconds):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
