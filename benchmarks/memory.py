"""The effect and the curve in the worlds with memory, simulated and planted in real fields."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from common import table
from planted import default_effect, real_field
from worlds import WORLDS, sources, true_response

import xpcf

MONTHS, LAGS = 480, 6
FIELDS = {
    "simulated": None,
    "pressure": "monthly pressure, n = 929",
    "SST": "monthly SST, n = 1906",
}
CASES = [(world, field) for field in FIELDS for world in WORLDS]
LAGGED = [
    (world, field, noise)
    for world, field in CASES
    for noise in (["half noisy"] if FIELDS[field] else ["exact", "noisy"])
]


@cache
def simulated_field(seed: int, memory: float) -> tuple[xpcf.Proxies, xr.DataArray]:
    cells, driver = sources(np.random.default_rng(seed), MONTHS + LAGS, memory)
    time = {"time": xr.date_range("1980", periods=len(driver), freq="MS")}
    field = xr.DataArray(cells, time, ("time", "cell"))[:MONTHS]
    return field.pcf.proxies(progress=False), xr.DataArray(driver, time)


def climate(
    world: str, field: str, seed: int, noise: float = 0.0
) -> tuple[xpcf.Proxies, xr.DataArray, xr.DataArray]:
    """Return a reduced field, and the treatment and the measured outcome that it drives."""
    if name := FIELDS[field]:
        proxies, driver = real_field(name, LAGS)
    else:
        proxies, driver = simulated_field(seed, 0.0 if world == "the outcome remembers" else 0.8)
    rng = np.random.default_rng([seed, list(WORLDS).index(world)])
    *errors, measured = rng.standard_normal((3, len(driver)))
    x, y = WORLDS[world](driver.values, *errors, np.zeros(len(driver)))
    return proxies, driver.copy(data=x), driver.copy(data=y + noise * measured)


def effect_draw(
    world: str, field: str, seed: int, lag: int = 0, noise: float = 0.0
) -> dict[str, Any]:
    effect = default_effect(*climate(world, field, seed, noise), lag=lag)
    truth, (lower, upper) = true_response(WORLDS[world], lag)[lag], effect.interval(0.95)
    return {
        "world": world,
        "column": field,
        "error": effect.value - truth,
        "covered": float(lower <= truth <= upper),
    }


def lag_draw(world: str, field: str, noise: str, seed: int) -> dict[str, Any]:
    """Take the lags from 1 to `LAGS` in turn."""
    noisy = noise == "noisy" or (noise == "half noisy" and seed // LAGS % 2)
    found = effect_draw(world, field, seed, 1 + seed % LAGS, float(noisy))
    return found | {"column": f"{field}, {noise}"}


def curve_draw(world: str, field: str, seed: int) -> dict[str, Any]:
    """Measure the curve's slope over one standard deviation either side of the mean."""
    proxies, x, y = climate(world, field, seed)
    at = float(x.mean()) + float(x.std()) * np.array([-1, 1])
    curve = proxies.dose_response(x, y, at=at, confidence=None).curve.estimate.values
    error = (curve[1] - curve[0]) / np.ptp(at) - true_response(WORLDS[world], 0)[0]
    return {"world": world, "column": field, "error": error}


def report(draws: pd.DataFrame) -> None:
    """Table the bias and, for an effect, the coverage."""
    means = draws.drop(columns="job").groupby(["world", "column"], sort=False).mean()
    cells = means.error.map("{:+.3f}".format)
    if "covered" in means:
        cells += means.covered.map(", {:.1%}".format)
    columns = list(draws.column.unique())
    table(
        ["world", *columns],
        [[w, *cells[w].reindex(columns, fill_value="")] for w in draws.world.unique()],
    )
