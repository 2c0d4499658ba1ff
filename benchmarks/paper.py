"""Figures 2-4 and Table 2 of Mankovich et al. (2024), with xpcf's default added.

Draws run in parallel. An interrupted run goes on where it stopped with ``--resume``.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from common import WORK, cores, run, table
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, RidgeCV

import xpcf
from xpcf.datasets import load_summer_nao, simulate_paper
from xpcf.metrics import absolute_correlation, absolute_error, error_ratio

SIZES = (10, 50, 100, 500, 1000)
DISTRIBUTIONS = ("exponential", "gaussian", "gamma", "uniform")
PCF = {"PCA-PCF": "pca", "PLS-PCF": "pls", "ICA-PCF": "ica", "GD-PCF": "gd"}
PENALISED = ("lasso", "ridge", "elastic net")
COMPONENTS = "20 components"
LINES = {
    "oracle": ("black", ":", ""),
    "PCA-PCF": ("#E69F00", "-", "s"),
    "PLS-PCF": ("#CC79A7", "-", "v"),
    "ICA-PCF": ("#009E73", "-", "^"),
    "GD-PCF": ("#D55E00", "-", "D"),
    "default": ("#0072B2", "-", "o"),
}


def slope(ds: xr.Dataset, adjustment: np.ndarray) -> float:
    design = np.column_stack([ds.treatment, np.ones(len(adjustment)), adjustment])
    return np.linalg.lstsq(design, ds.outcome.values)[0][0]


def penalised(ds: xr.Dataset) -> dict[str, float]:
    """Regress on the treatment, unpenalised, and all proxies, with a cross-validated penalty."""
    x, y, field = ds.treatment.values, ds.outcome.values, ds.field.values
    x = x - x.mean()
    weights = x / (x @ x)
    rest, proxies = y - x * (weights @ y), field - np.outer(x, weights @ field)
    path = {"cv": 3, "alphas": 15, "eps": 1e-2, "tol": 1e-3, "max_iter": 300, "precompute": False}
    models = {
        "lasso": ElasticNetCV(l1_ratio=1.0, **path),
        "ridge": RidgeCV(np.logspace(0, 7, 29)),
        "elastic net": ElasticNetCV(l1_ratio=0.5, **path),
    }
    return {name: weights @ (y - field @ m.fit(proxies, rest).coef_) for name, m in models.items()}


def draw(distribution: str, n: int, seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", xpcf.OverlapWarning)
    ds = simulate_paper(n, distribution=distribution, random_state=seed)
    # Ten samples have room for five components.
    k, proxies = min(20, n - 5), ds.pcf.proxies(detrend=False)
    effects = {
        "oracle": slope(ds, ds.confounder.values),
        COMPONENTS: slope(ds, proxies.scores[:, :k]),
    }
    row: dict[str, Any] = {"distribution": distribution, "n": n, "correlation oracle": 1.0}
    for name, method in {**PCF, "default": "auto"}.items():
        paper = {} if name == "default" else {"n_components": k, "selection": "paper"}
        try:
            result = proxies.fit("treatment", "outcome", method=method, n_confounders=1, **paper)
        except xpcf.InputError:
            continue
        row[f"correlation {name}"] = absolute_correlation(result.confounders, ds.confounder)
        effects[name] = result.effects.estimate.sel(
            adjustment="selected" if paper else "all"
        ).item()
    baselines = penalised(ds) | {COMPONENTS: effects[COMPONENTS]}
    for name, value in (effects | baselines).items():
        row[f"error {name}"] = absolute_error(value, ds.effect)
        for baseline, theirs in baselines.items():
            row[f"over {baseline} {name}"] = error_ratio(value, theirs, ds.effect)
    return row


def panels(
    medians: pd.DataFrame, rows: tuple[str, ...], columns: dict[str, str], path: Path
) -> None:
    figure = Figure(figsize=(10, 2.5 * len(rows) + 0.6), layout="constrained")
    grid = figure.subplots(len(rows), len(columns), sharex=True, sharey="col", squeeze=False)
    for distribution, axes in zip(rows, grid, strict=True):
        for (measure, label), ax in zip(columns.items(), axes, strict=True):
            for name, (colour, dashes, marker) in LINES.items():
                values = medians.loc[distribution, f"{measure} {name}"]
                ax.plot(values, color=colour, linestyle=dashes, marker=marker, ms=4, label=name)
            ax.set(
                xscale="log", yscale="linear" if measure == "correlation" else "log", ylabel=label
            )
            ax.set_title(distribution.capitalize(), loc="left", fontsize="medium")
            ax.spines[["top", "right"]].set_visible(False)
            if measure.startswith("over"):
                ax.axhline(1, color="0.6", linewidth=0.8, zorder=0)
    for ax in grid[-1]:
        ax.set_xlabel("samples")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=110)


def report(draws: pd.DataFrame, folder: Path) -> None:
    grouped = draws.drop(columns=["job", "end"]).groupby(["distribution", "n"], sort=False)
    medians = grouped.median()
    measures = {
        "correlation": "absolute correlation",
        "error": "absolute error",
        f"over {COMPONENTS}": "error over that of 20 PCs",
    }
    folder.mkdir(parents=True, exist_ok=True)
    panels(medians, DISTRIBUTIONS[:2], measures, folder / "paper_figure2.png")
    panels(medians, DISTRIBUTIONS[2:], measures, folder / "paper_figure3.png")
    ratios = {f"over {name}": f"error over that of {name}" for name in PENALISED}
    panels(medians, DISTRIBUTIONS, ratios, folder / "paper_figure4.png")
    names = ["default", "oracle", COMPONENTS, *PENALISED]
    columns = [f"error {name}" for name in names]
    squares = grouped[columns].apply(lambda errors: (errors**2).mean() ** 0.5)
    print("Median absolute error / root mean squared error\n")
    rows = [
        [*key, *(f"{medians.loc[key, c]:.3f} / {squares.loc[key, c]:.3f}" for c in columns)]
        for key in medians.index
    ]
    table(["latents", "n", *names], rows)
    print(f"The default refused {draws['error default'].isna().sum()} of {len(draws)} draws.\n")


def table_2() -> None:
    rows = []
    for field in ("slp", "z500"):
        ds = load_summer_nao(field)
        proxies = ds.pcf.proxies()
        plain = proxies.fit("mediterranean", "denmark", rank=10, n_confounders=0)
        scale = plain.report["spread"]["treatment"] / plain.report["spread"]["outcome"]
        baseline = scale * plain.effect
        for name, method in {**dict(list(PCF.items())[:3]), "default": "auto"}.items():
            paper = {} if name == "default" else {"n_components": 10, "selection": "symmetric"}
            result = proxies.fit("mediterranean", "denmark", method=method, **paper)
            first = proxies.fit("mediterranean", "denmark", method=method, n_confounders=1, **paper)
            which = {"adjustment": "selected" if paper else "all"}
            effect, alone = (scale * each.effects.sel(which) for each in (result, first))
            numbers = (
                abs(first.compare(ds.nao).correlation.item()),
                error_ratio(alone.estimate, baseline.estimate, 0),
                1 - result.compare(ds.nao).variance_explained.item(),
            )
            count = result.confounders.sizes["confounder"]
            rows.append([field, name, count, *(f"{v:.2f}" for v in numbers), interval(effect)])
        rows.append([field, "10 components", "", "", "", "", interval(baseline)])
    table(["field", "method", "confounders", "AbsCor", "AER", "MSE NAO", "effect"], rows)


def interval(effect: xr.Dataset) -> str:
    return f"{effect.estimate.item():.2f} ± {(effect.upper - effect.estimate).item():.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["table", "figures"])
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="three draws, up to n = 500")
    parser.add_argument("--workers", type=int, default=cores())
    parser.add_argument("--resume", action="store_true", help="keep the draws of an earlier run")
    parser.add_argument("--output", type=Path, default=WORK, help="the folder for the figures")
    args = parser.parse_args()
    if "table" in args.parts:
        table_2()
    if "figures" in args.parts:
        draws, sizes = (3, SIZES[:-1]) if args.quick else (args.draws, SIZES)
        seeds = range(args.first_seed, args.first_seed + draws)
        jobs = [(each, n, seed) for seed in seeds for each in DISTRIBUTIONS for n in sizes]
        log = WORK / ("paper_quick.jsonl" if args.quick else "paper.jsonl")
        report(run(draw, jobs, log, args.workers, args.resume), args.output)


if __name__ == "__main__":
    main()
