"""Bias, coverage, false discoveries, speed and memory of `xpcf.response`."""

import time
import tracemalloc
from functools import cache
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import statsmodels.api as sm
import xarray as xr
from common import arguments, each, run_parts, table
from scipy import special
from worlds import SYSTEMS, remembered, sources, true_response

import xpcf
from xpcf.datasets import data_folder

MONTHS, LAGS, CELLS, FEW_CELLS = 480, 12, 200, 40
OUTCOMES, MEMORIES = ("pressure", "rain"), (0.5, 0.9)
SPEED_MONTHS, SPEED_CELLS, LOOPED_CELLS = 500, 10_000, 300


def monthly(values: Any, name: str, start: str = "1980") -> xr.DataArray:
    times = {"time": xr.date_range(start, periods=len(values), freq="MS")}
    return xr.DataArray(values, times, ("time", "cell")[: values.ndim], name)


def system_draw(system: str, size: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, list(SYSTEMS).index(system)])
    cells, driver = sources(rng, MONTHS, 0.8, size)
    x, y = SYSTEMS[system](driver, *rng.standard_normal((2, MONTHS)), np.zeros(MONTHS))
    found = xpcf.response(
        monthly(cells, "field"), monthly(x, "x"), monthly(y, "y"), lags=range(LAGS + 1)
    )
    truth = true_response(SYSTEMS[system], LAGS)
    row: dict[str, Any] = {"system": system if size == CELLS else f"{system}, {size} cells"}
    for name, true in (("effect", truth), ("cumulative", truth.cumsum()), ("unadjusted", truth)):
        part = getattr(found, name)
        row[f"{name} error"] = (part.estimate.values - true).tolist()
        row[f"{name} covered"] = ((part.lower <= true) & (true <= part.upper)).values.tolist()
    return row


def report_systems(draws: pd.DataFrame) -> None:
    """Table the worst bias and the range of the coverage over the lags."""
    rows = []
    for system, group in draws.groupby("system", sort=False):
        rows.append([system])
        for name in ("effect", "cumulative", "unadjusted"):
            errors, covered = (np.stack(group[f"{name} {what}"]) for what in ("error", "covered"))
            lag, rates = np.abs(errors.mean(axis=0)).argmax(), covered.mean(axis=0)
            bias = (
                f"{errors[:, lag].mean():+.3f} ± {errors[:, lag].std() / np.sqrt(len(errors)):.3f}"
            )
            rows[-1].append(f"{bias}, {rates.min():.0%} to {rates.max():.0%}")
    table(["system", "effect", "cumulative", "unadjusted"], rows)


@cache
def pressure() -> tuple[xpcf.Proxies, xr.DataArray]:
    field = xr.load_dataarray(data_folder() / "fields/slp_monthly_nh.nc")
    return field.pcf.proxies(progress=False), field


def rain_like(field: xr.DataArray, rng: np.random.Generator) -> xr.DataArray:
    """Return skewed amounts that follow low pressure, with dry months and a wet season."""
    months = field.groupby("time.month")
    low = -((months - months.mean()).groupby("time.month") / months.std()).drop_vars("month")
    wet = np.exp(0.8 * low + 0.6 * rng.standard_normal(field.shape))
    return ((wet - 0.5).clip(0) * (1.5 + np.cos(field.time.dt.month * np.pi / 6))).rename("rain")


def discovery_draw(outcome: str, memory: float, seed: int) -> dict[str, Any]:
    (proxies, field), rng = pressure(), np.random.default_rng(seed)
    index = remembered(rng.standard_normal(len(field) + 100), memory)[100:]
    cells = field if outcome == "pressure" else rain_like(field, rng)
    index = xr.DataArray(index, {"time": field.time}, name="index")
    found = proxies.response(index, cells, lags=seed % 4, progress=False)
    # The usual map: anomalies regressed on the index, each cell tested at 5% as if white.
    design = np.c_[np.eye(12)[field.time.dt.month - 1], np.arange(len(field))]
    pair = np.c_[index, cells.values.reshape(len(field), -1)]
    pair -= design @ np.linalg.lstsq(design, pair)[0]
    pair /= np.linalg.norm(pair, axis=0)
    dof = len(pair) - design.shape[1] - 1
    plain = special.betainc(dof / 2, 0.5, 1 - (pair[:, 0] @ pair[:, 1:]) ** 2) <= 0.05
    return {
        "outcome": outcome,
        "memory": memory,
        "effect": float(found.effect.significant.any()),
        "unadjusted": float(found.unadjusted.significant.any()),
        "plain": float(plain.any()),
        "cells": float(plain.mean()),
    }


def report_discoveries(draws: pd.DataFrame) -> None:
    means = draws.drop(columns=["job", "end"]).groupby(["outcome", "memory"]).mean()
    header = [
        "outcome",
        "index's AR(1)",
        "effect",
        "unadjusted",
        "5% stippling",
        "its share of cells",
    ]
    table(header, [[*key, *(f"{v:.1%}" for v in row)] for key, row in means.iterrows()])


def report_speed() -> None:
    rng = np.random.default_rng(0)
    cells, driver = sources(rng, SPEED_MONTHS, 0.8)
    proxies = monthly(cells, "field").pcf.proxies()
    x = monthly(np.roll(driver, 1) + rng.standard_normal(SPEED_MONTHS), "x")
    rows, options = [], {"lags": 0, "history": 2, "progress": False}
    for size in (SPEED_CELLS, 10 * SPEED_CELLS):
        lazy = da.random.default_rng(0).standard_normal((SPEED_MONTHS, size), chunks=(-1, 5000))
        y, times = monthly(lazy.compute(), "y"), []
        for _ in range(3):
            start = time.perf_counter()
            found = proxies.response(x, y, **options)
            times.append(time.perf_counter() - start)
        tracemalloc.start()
        proxies.response(x, monthly(lazy, "y"), **options)
        rows.append(
            [
                f"xpcf, {size:,} cells",
                f"{min(times):.2f}",
                f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}",
            ]
        )
        tracemalloc.stop()

    scores = proxies.scores[:, : found.report["rank"]]
    shared = [x, *(s.shift(time=n) for s in (x, scores) for n in (1, 2))]
    shared += [np.eye(12)[x.time.dt.month - 1], np.arange(SPEED_MONTHS)]
    shared, values = np.column_stack(shared)[2:], y.values[:, :LOOPED_CELLS]
    start = time.perf_counter()
    fits = [
        sm.OLS(cell[2:], np.c_[shared, cell[1:-1], cell[:-2]]).fit(cov_type="HC2")
        for cell in values.T
    ]
    looped = np.array([(fit.params[0], fit.bse[0]) for fit in fits])
    seconds = (time.perf_counter() - start) * SPEED_CELLS / LOOPED_CELLS
    rows.append([f"statsmodels, {SPEED_CELLS:,} cells (from {LOOPED_CELLS})", f"{seconds:.1f}", ""])
    table(["what", "seconds", "peak MB, lazy outcome"], rows)
    ours = found.effect.isel(lag=0, cell=slice(LOOPED_CELLS))
    apart = [
        np.abs(ours[name] - v) / looped[:, 1]
        for name, v in zip(("estimate", "stderr"), looped.T, strict=True)
    ]
    table(
        ["largest difference, in standard errors", "estimate", "stderr"],
        [["", *(f"{d.max():.3f}" for d in apart)]],
    )


def main() -> None:
    args, seeds = arguments(__doc__, ["systems", "discoveries", "speed"])
    cases = [*product(SYSTEMS, [CELLS]), ("reverse", FEW_CELLS)]
    plans = {
        "systems": (system_draw, each(cases, seeds), report_systems),
        "discoveries": (
            discovery_draw,
            each(product(OUTCOMES, MEMORIES), seeds),
            report_discoveries,
        ),
    }
    run_parts("response", args, plans, speed=report_speed)


if __name__ == "__main__":
    main()
