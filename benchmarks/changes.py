"""The effect where the climate warms, and where memory or the driver changes."""

from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from memory import FIELDS, simulated_field
from planted import ATLANTIC, default_effect, difference, real_field
from worlds import growing_driver, seasonal_memory, sources, store, warming

import xpcf
from xpcf.datasets import data_folder

MONTHLY = {"memory follows the season": seasonal_memory, "the driver grows": growing_driver}
WARMING = {
    "warming, yearly": ("YS", False),
    "warming, monthly": ("MS", False),
    "warming and eruptions, yearly": ("YS", True),
}
MODELS, STORE = "three models", "a 60-day store"
CASES = [(world, field) for world in (*WARMING, *MONTHLY, MODELS) for field in FIELDS]
CASES += [(STORE, "simulated")]
# Ten years of real days take seconds a draw.
SLOW_CASE = STORE, "pressure"
Climate = tuple[xpcf.Proxies, xr.DataArray]


def made(seed: int, time: Any, memory: float = 0.5) -> Climate:
    cells, driver = sources(np.random.default_rng(seed), len(time), memory)
    field = xr.DataArray(cells, {"time": time}, ("time", "cell"))
    return field.pcf.proxies(progress=False), xr.DataArray(driver, {"time": time})


@cache
def yearly(field: str) -> Climate:
    return real_field(FIELDS[field], season="ANN")


@cache
def daily() -> Climate:
    field = xr.load_dataarray(data_folder() / "daily" / "NCEP_slp_2001_2010.nc")
    return field.pcf.proxies(progress=False), difference(field, ATLANTIC)


def three(field: xr.DataArray, driver: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Cut a record into six runs of whole years, two for each model."""
    steps = len(driver) // 72 * 12

    def cut(data: xr.DataArray) -> xr.DataArray:
        runs = [data[i * steps :][:steps].assign_coords(time=data.time[:steps]) for i in range(6)]
        return xr.concat(runs, "member").assign_coords(model=("member", list("AABBCC")))

    return cut(field).pcf.proxies(progress=False), cut(driver)


@cache
def real_models(field: str) -> Climate:
    return three(*real_field(FIELDS[field], reduced=False))


def climate(world: str, field: str, seed: int) -> Climate:
    real = FIELDS[field]
    if world == STORE:
        return daily() if real else made(seed, xr.date_range("2001", periods=3650))
    if world == MODELS and not real:
        cells, driver = sources(np.random.default_rng(seed), 1440, 0.5)
        time = {"time": xr.date_range("1900", periods=1440, freq="MS")}
        return three(xr.DataArray(cells, time, ("time", "cell")), xr.DataArray(driver, time))
    if world == MODELS:
        return real_models(field)
    step = WARMING.get(world, ["MS"])[0]
    if real:
        return yearly(field) if step == "YS" else real_field(real)
    if world in WARMING:
        return made(seed, xr.date_range("1850", "2024-12", freq=step))
    return simulated_field(seed, 0.8)


def draw(world: str, field: str, seed: int) -> dict[str, Any]:
    """None of these worlds has an effect."""
    proxies, u = climate(world, field, seed)
    e, f = np.random.default_rng([seed, len(world)]).standard_normal((2, *u.shape))
    if world in WARMING:
        years = u.year + 0.5 if "year" in u.dims else u.time.dt.year + u.time.dt.month / 12
        shared = u.values + warming(years.values, WARMING[world][1])
        x, y = shared + e, shared + f
    elif world == MODELS:
        shared = np.repeat([0.5, 1, 1.5], 2)[:, None] * u.values
        x, y = shared + e, shared + f
    else:
        x, y = MONTHLY.get(world, store)(u.values, e, f, 0 * e)
    effect = default_effect(proxies, u.copy(data=x), u.copy(data=y))
    covered = float(np.prod(effect.interval(0.95)) <= 0)
    return {"world": world, "column": field, "error": effect.value, "covered": covered}
