"""The size of three biases that no adjustment can remove from the data."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from common import table
from worlds import remembered, sources

import xpcf

MONTHS, DAYS = 480, 30
CASES = "a daily driver", "a slow treatment with an error", "a poorer index at first"


def draw(case: str, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, len(case)])
    field, u = sources(rng, MONTHS, 0.0)
    e, f, error = rng.standard_normal((3, MONTHS))
    if case == CASES[0]:
        # Rain falls on the days when the driver is high, which its monthly mean tells only in part.
        days = remembered(rng.standard_normal(MONTHS * DAYS)).reshape(MONTHS, DAYS)
        storms, mean = np.maximum(days - days.std(), 0).mean(axis=1), days.mean(axis=1)
        field = field + np.outer(mean / mean.std(), rng.standard_normal(field.shape[1]))
        x, y, truth = storms / storms.std() + e, storms / storms.std() + f, 0.0
    elif case == CASES[1]:
        exact = remembered(np.sqrt(1 - 0.9**2) * e, 0.9)
        x, y, truth = exact + 0.2 * error, 0.5 * exact + 0.5 * remembered(0.7 * f), 0.5
    else:
        x, y, truth = u + e + 0.7 * error * (np.arange(MONTHS) < MONTHS / 2), 0.5 * e + f, 0.5
    time = {"time": xr.date_range("1980", periods=MONTHS, freq="MS")}
    ds = xr.Dataset({"field": (("time", "cell"), field), "x": ("time", x), "y": ("time", y)}, time)
    result = xpcf.fit(ds, "x", "y", method="pca", progress=False)
    halves = result.effect_by(ds.time.dt.year >= 2000)
    return {
        "case": case,
        "truth": truth,
        "plain slope": float(result.effects.estimate.sel(adjustment="none")),
        "effect": float(result.effect.estimate),
        "first half": float(halves.estimate[0]),
        "second half": float(halves.estimate[1]),
        "change found": float(halves.homogeneity < 0.05),
    }


def report(draws: pd.DataFrame) -> None:
    means = draws.drop(columns=["job", "end"]).groupby("case", sort=False).mean()
    table(["case", *means], [[case, *row.map("{:.2f}".format)] for case, row in means.iterrows()])
