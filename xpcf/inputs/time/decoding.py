"""Decode times, including the units that xarray refuses or passes over."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.inputs.axes import bounds_name
from xpcf.inputs.time.calendars import DAY, Dates

_SINCE = re.compile(r"\s*(month|year)s? since\s+(\d+)(?:-(\d+))?(?:-(\d+))?", re.IGNORECASE)
_CDO = re.compile(r"\s*(day|month|year) as %Y")
# Any other calendar is read as NumPy's, which names the same months and days.
_CALENDARS = {"360": "360_day", "360_day": "360_day"} | dict.fromkeys(
    ("365", "365_day", "noleap"), "noleap"
)
# Months stored as float32, or with few decimals, fall short of whole numbers by less than this.
_ROUNDING = 0.01


def decode_times(ds: xr.Dataset, use_cftime: bool | None = None) -> xr.Dataset:
    """Decode CF times. xarray refuses months and years, and leaves CDO's dates as numbers."""
    for name, coord in list(ds.coords.items()):
        units = str(coord.attrs.get("units", ""))
        match = _SINCE.match(units) or _CDO.match(units)
        if not match or coord.dtype.kind not in "fiu":
            continue
        calendar = _CALENDARS.get(str(coord.attrs.get("calendar")).lower())
        bounds = bounds_name(coord)
        for target in [name, bounds] if bounds in ds.variables else [name]:
            variable = ds.variables[target]
            values = variable.values.astype(float).ravel()
            if not np.isfinite(values).all():
                raise ValueError(f"{target!r} has missing values")
            read = _elapsed if match.re is _SINCE else _absolute
            dates = _dates(*read(values, match), calendar).reshape(variable.shape)
            attrs = {k: v for k, v in variable.attrs.items() if k not in ("units", "calendar")}
            ds = ds.assign_coords({target: (variable.dims, dates, attrs)})
    coder = xr.coders.CFDatetimeCoder(use_cftime=use_cftime)
    return xr.decode_cf(ds, mask_and_scale=False, decode_times=coder, decode_timedelta=False)


def decoded(variable: xr.DataArray, attrs: Mapping[Any, Any]) -> xr.DataArray:
    """Decode one variable with the units and calendar in ``attrs``."""
    kept = {key: attrs[key] for key in ("units", "calendar") if key in attrs}
    return decode_times(xr.Dataset(coords={"_": (variable.dims, variable.values, kept)}))["_"]


def _elapsed(values: Floats, units: re.Match[str]) -> tuple[Ints, Floats]:
    """Return months from year 0 and days into them, for "months since" or "years since"."""
    elapsed = values * (12 if units[1].lower() == "year" else 1)
    whole = np.floor(elapsed + _ROUNDING)
    part = np.where(elapsed - whole > _ROUNDING, elapsed - whole, 0)
    # A part of a month counts in months of 30 days, so that every step lands on the same day.
    days = int(units[4] or 1) - 1 + (30 * part).round(1)
    carried = (part > 0) & (days >= 30)
    months = 12 * int(units[2]) + int(units[3] or 1) - 1 + whole + carried
    return months.astype(np.int64), days - 30 * carried


def _absolute(values: Floats, units: re.Match[str]) -> tuple[Ints, Floats]:
    """Return the same for CDO's "day as %Y%m%d.%f", "month as %Y%m.%f" and "year as %Y.%f"."""
    if units[1] == "year":
        months = np.floor(12 * values + _ROUNDING)
        return months.astype(np.int64), np.zeros(len(values))
    packed, days = (
        np.divmod(values, 100) if units[1] == "day" else (values // 1, 1 + values % 1 * 30)
    )
    year, month = np.divmod(packed.astype(np.int64), 100)
    if ((month < 1) | (month > 12) | (days < 1) | (days >= 32)).any():
        raise ValueError(f"some times are no dates in the units {units.string!r}")
    return 12 * year + month - 1, days - 1


def _dates(months: Ints, days: Floats, calendar: str | None) -> np.ndarray:
    """Return the dates ``days`` into each month, or on its last day if it is too short."""
    start, end = (Dates.month_starts(months + i, calendar) for i in (0, 1))
    seconds = np.rint(days * DAY).astype(np.int64)
    last_day = end.seconds - start.seconds - DAY
    return start.plus(np.minimum(seconds, last_day + seconds % DAY)).values
