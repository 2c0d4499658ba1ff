"""Coverage, power, error and width of the default effect in short records of real fields."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from common import table
from planted import default_effect
from scipy import signal, stats

import xpcf
from xpcf.datasets import data_folder

EFFECT = 0.5
# The file, the season, and how many of the last years to keep.
FIELDS = {
    "summer pressure, 70": ("summer_nao/slp_jja_atlantic_1950-2019.nc", None, 70),
    "summer z500, 39": ("summer_nao/z500_jja_atlantic_1981-2019.nc", None, 39),
    "winter pressure, 77": ("fields/slp_monthly_nh.nc", "DJF", 77),
    "winter SST, 60": ("fields/kaplan_sst_pacific.nc", "DJF", 60),
}
SUMMER, HEIGHT, WINTER, SST = FIELDS
CASES = {
    "none": [SUMMER, SST, HEIGHT],
    "first mode": [WINTER, SST, HEIGHT],
    "twelfth mode": [SUMMER],
    "strong, one cell": [WINTER, SST],
    "strong, two cells": [SUMMER, WINTER, SST, HEIGHT],
    "weak, two cells": [WINTER],
    "three cells, one shared": [WINTER],
    "first mode, treatment only": [SUMMER],
}
# The driver's weight in the treatment and the outcome, and the spreads of their own noises.
STRENGTHS = {
    "strong, one cell": (1, 1.5, 0.7, 0.5),
    "strong, two cells": (1, 1.5, 0.7, 0.5),
    "weak, two cells": (0.5, 0.5, 1, 1),
    "first mode, treatment only": (1, 0, 1, 1),
}


@cache
def real_field(name: str) -> tuple[xpcf.Proxies, np.ndarray]:
    """Return the reduced field, and the distinct anomalies of its complete cells."""
    file, season, years = FIELDS[name]
    field = xr.load_dataarray(data_folder() / file)
    field = (field.pcf.seasonal_mean(season) if season else field)[-years:]
    cells = field.values.astype(float).reshape(years, -1)
    cells = np.unique(cells[:, np.isfinite(cells).all(axis=0)], axis=1)
    return field.pcf.proxies(progress=False), signal.detrend(cells, axis=0)


def drivers_of(driver: str, field: str, rng: np.random.Generator) -> np.ndarray:
    """Return the drivers as columns of variance 1."""
    proxies, cells = real_field(field)
    if driver == "none":
        return cells[:, :0]
    if "mode" in driver:
        return proxies.scores.values[:, [11 if "twelfth" in driver else 0]]
    chosen = cells[:, rng.choice(cells.shape[1], 3, replace=False)]
    if "three" not in driver:
        chosen = chosen[:, :1] - ("two" in driver) * chosen[:, 1:2]
    return chosen / chosen.std(axis=0)


def least_squares(x: np.ndarray, y: np.ndarray, drivers: np.ndarray) -> tuple[float, float]:
    """Return the slope given the trend and ``drivers``, and the width of its 95% interval."""
    design = np.column_stack([x, drivers, np.ones(len(x)), np.arange(len(x))])
    coefficients, squares, rank, _ = np.linalg.lstsq(design, y)
    variance = squares[0] / (len(x) - rank) * np.linalg.inv(design.T @ design)[0, 0]
    return coefficients[0], 2 * stats.t.ppf(0.975, len(x) - rank) * np.sqrt(variance)


def planted(driver: str, field: str, seed: int) -> tuple[xr.DataArray, xr.DataArray, np.ndarray]:
    """Return a treatment, an outcome and their drivers."""
    rng, proxies = np.random.default_rng(seed), real_field(field)[0]
    drivers = drivers_of(driver, field, rng)
    in_x, in_y, x_noise, y_noise = STRENGTHS.get(driver, (1, 1, 1, 1))
    errors, sign = rng.standard_normal((2, len(drivers))), rng.choice([-1, 1])
    # Of three drivers, only the middle one acts on both series.
    x = in_x * drivers[:, :2].sum(axis=1) + x_noise * errors[0]
    y = EFFECT * x + sign * in_y * drivers[:, -2:].sum(axis=1) + y_noise * errors[1]
    years = proxies.scores[proxies.scores.dims[0]]
    return xr.DataArray(x, [years], name="x"), xr.DataArray(y, [years], name="y"), drivers


def draw(driver: str, field: str, seed: int) -> dict[str, Any]:
    *series, drivers = planted(driver, field, seed)
    x, y = (each.values for each in series)
    effect = default_effect(real_field(field)[0], *series)
    lower, upper = effect.interval(0.95)
    return {
        "driver": driver,
        "field": field,
        "covered": float(lower <= EFFECT <= upper),
        "found": float(lower > 0),
        "error": effect.value - EFFECT,
        "oracle": least_squares(x, y, drivers)[0] - EFFECT,
        "width": upper - lower,
        "unadjusted": least_squares(x, y, drivers[:, :0])[1],
    }


def report(draws: pd.DataFrame) -> None:
    rows = []
    for case, group in draws.groupby(["driver", "field"], sort=False):
        rmse, best = np.sqrt((group[["error", "oracle"]] ** 2).mean())
        ratios = rmse / best, group.width.mean() / group.unadjusted.mean()
        rows.append([*case, f"{group.covered.mean():.1%}", f"{group.found.mean():.0%}"])
        rows[-1] += [f"{rmse:.3f}", *(f"{ratio:.2f}" for ratio in ratios)]
    header = ["driver", "field, years", "coverage", "found", "RMSE"]
    table([*header, "over the oracle's", "width over the unadjusted"], rows)
