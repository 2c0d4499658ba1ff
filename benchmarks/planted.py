"""Real fields with a known driver, and the default effect on them."""

from functools import cache
from typing import Any

import xarray as xr

import xpcf
from xpcf.analyses.alignment import gather
from xpcf.analyses.effect import align, effect_of
from xpcf.core.regression.solver import Estimate
from xpcf.datasets import data_folder
from xpcf.options import PairQuestion

# The file, the season, and the two points whose difference is the confounder.
ATLANTIC = ((37.5, 335), (65, 337.5))
PLANTED = {
    "summer pressure, n = 70": ("summer_nao/slp_jja_atlantic_1950-2019.nc", None, ATLANTIC),
    "summer z500, n = 39": ("summer_nao/z500_jja_atlantic_1981-2019.nc", None, ATLANTIC),
    "winter pressure, n = 77": ("fields/slp_monthly_nh.nc", "DJF", ATLANTIC),
    "monthly pressure, n = 929": ("fields/slp_monthly_nh.nc", None, ATLANTIC),
    "monthly z500, n = 519": ("fields/z500_monthly.nc", None, ATLANTIC),
    "monthly SST, n = 1906": ("fields/kaplan_sst_pacific.nc", None, ((2.5, -147.5), (2.5, -87.5))),
}


def difference(field: xr.DataArray, points: tuple[tuple[float, float], ...]) -> xr.DataArray:
    """Return the standardised anomalies of the difference between two points."""
    field = field.assign_coords(lon=field.lon % 360).sortby("lon")
    first, second = (field.sel(lat=lat, lon=lon % 360, drop=True) for lat, lon in points)
    z = first.astype(float) - second
    z = z.groupby("time.month") - z.groupby("time.month").mean() if "time" in z.dims else z
    return (z - z.mean()) / z.std()


@cache
def real_field(
    case: str, spare: int = 0, season: str | None = None, reduced: bool = True
) -> tuple[Any, xr.DataArray]:
    """Return a field and its driver, which goes on for ``spare`` steps more."""
    name, own, points = PLANTED[case]
    field = xr.load_dataarray(data_folder() / name)
    field = field.pcf.seasonal_mean(season or own) if season or own else field
    field, driver = field[: len(field) - spare], difference(field, points)
    return field.pcf.proxies(progress=False) if reduced else field, driver


def default_effect(
    proxies: xpcf.Proxies, x: xr.DataArray, y: xr.DataArray, **keywords: Any
) -> Estimate:
    """Return the effect of `xpcf.fit`, sparing the time that naming and the other rows take."""
    question = PairQuestion(**keywords)
    aligned = align(proxies._field, gather(xr.Dataset(), x, y, None), question)
    return effect_of(*aligned, question).solution.estimate
