"""Decode CF times, including the units that xarray refuses."""

import re

import cftime
import numpy as np
import xarray as xr

from xpcf.inputs.axes import link

_CALENDAR_UNITS = re.compile(r"\s*(month|year)s? since\s+(\d+)(?:-(\d+))?", re.IGNORECASE)


def decode_times(ds: xr.Dataset) -> xr.Dataset:
    """Decode CF times. xarray refuses months and years, whose length varies; count them here."""
    for name, coord in list(ds.coords.items()):
        match = _CALENDAR_UNITS.match(str(coord.attrs.get("units", "")))
        if not match or coord.dtype.kind not in "fiu":
            continue
        bounds = link(coord, "bounds")
        for target in [name, bounds] if bounds in ds.variables else [name]:
            variable = ds.variables[target]
            calendar = coord.attrs.get("calendar", "standard")
            dates = _count_months(variable.values, match, str(calendar).removesuffix("_day"))
            attrs = {k: v for k, v in variable.attrs.items() if k not in ("units", "calendar")}
            ds = ds.assign_coords({target: (variable.dims, dates, attrs)})
    return xr.decode_cf(ds, mask_and_scale=False, decode_timedelta=False)


def _count_months(values: np.ndarray, units: re.Match[str], calendar: str) -> np.ndarray:
    elapsed = values * (12 if units[1].lower() == "year" else 1)
    months = 12 * int(units[2]) + int(units[3] or 1) - 1 + np.floor(elapsed + 1e-2).astype(int)
    if calendar not in ("360", "365", "noleap"):
        return (months - 1970 * 12).astype("datetime64[M]").astype("datetime64[s]")
    name = "360_day" if calendar == "360" else "noleap"
    return np.vectorize(lambda m: cftime.datetime(m // 12, m % 12 + 1, 1, calendar=name))(months)
