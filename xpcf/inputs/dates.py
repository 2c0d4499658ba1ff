"""Read a time coordinate, however it is spelt or encoded, as dates or as plain numbers."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError
from xpcf.inputs.calendars import DAY, Dates, decimal_months, packed_dates, without_zone
from xpcf.inputs.conventions import Labelled, bounds_name, holds_dates, is_dated, is_encoded

_OFFSET = r"(?<=:\d\d)(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_SINCE = re.compile(r"\s*(month|year)s? since\s+(\d+)(?:-(\d+))?(?:-(\d+))?", re.IGNORECASE)
_CDO = re.compile(r"\s*(day|month|year) as %Y")
# Any other calendar is read as NumPy's, which names the same months and days.
_CALENDARS = dict.fromkeys(("365", "365_day", "noleap"), "noleap")
_CALENDARS |= dict.fromkeys(("360", "360_day"), "360_day")
# Months stored as float32, or with few decimals, fall short of whole numbers by less than this.
_ROUNDING = 0.01


def time_coordinate(obj: Labelled, dim: Hashable) -> xr.DataArray:
    """Return the coordinate that dates the samples along ``dim``.

    That of a forecast holds its start, and another one the date for which it is valid.
    """
    along = [c for c in obj.coords.values() if dim in c.dims and c.size == obj.sizes[dim]]
    dated = [c.squeeze([d for d in c.dims if d != dim]) for c in along if is_dated(c)]
    valid = [c for c in dated if c.name == "valid_time"]
    if is_forecast_start(obj[dim]):
        valid += [c for c in dated if c.attrs.get("standard_name") == "time"]
    return (valid or (dated if dim not in obj.coords else []) or [obj[dim]])[0]


def is_forecast_start(coord: xr.DataArray) -> bool:
    """Tell whether a coordinate holds the times at which forecasts were started."""
    # valid_time inherits the attributes of the start to which a step was added.
    name = coord.attrs.get("standard_name")
    return name == "forecast_reference_time" and coord.name != "valid_time"


def resampling_rule(coord: xr.DataArray) -> str:
    """Return the frequency that the index was made or resampled to, such as "YE-DEC", if any."""
    rule = getattr(coord.indexes.get(coord.name), "freq", None)
    return str(getattr(rule, "rule_code", rule or ""))


def interpret(coord: xr.DataArray, owner: str) -> Dates | Floats:
    """Return the dates that a coordinate stands for, or its numbers if it holds years or counts."""
    if coord.isnull().any():
        raise InputError(
            f"The coordinate {coord.name!r} of {owner} has missing values; drop those steps with "
            f".isel({coord.dims[0]}=data[{coord.name!r}].notnull())."
        )
    try:
        coord = decoded(coord, coord.attrs) if is_encoded(coord) else coord
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"The time units {coord.attrs['units']!r} of {owner} cannot be decoded; set real "
            "dates with .assign_coords()."
        ) from error
    if isinstance(coord.dtype, pd.DatetimeTZDtype):
        return Dates.of(index_without_zone(pd.DatetimeIndex(coord.to_index())))
    values = coord.values
    if holds_dates(coord):
        return Dates.of(values)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind in "fiu":
        return _numbers(values.astype(float), owner)
    try:
        text = pd.Index(values).astype(str)
        if text.str.fullmatch(r"\d+").all():
            return _numbers(text.astype(float).to_numpy(), owner)
        local, utc = (
            pd.to_datetime(each, format="ISO8601", utc=True).tz_localize(None).to_numpy()
            for each in (text.str.replace(_OFFSET, "", regex=True), text)
        )
    except ValueError as error:
        raise InputError(
            f"The labels of {owner} along {coord.dims[0]!r}, such as {str(values[0])!r}, are not "
            "dates, years or counters; convert them with pandas.to_datetime."
        ) from error
    return Dates.of(without_zone(local, utc))


def index_without_zone(index: pd.DatetimeIndex) -> np.ndarray:
    """Return `without_zone` of an index that has a time zone."""
    return without_zone(index.tz_localize(None).to_numpy(), index.tz_convert(None).to_numpy())


def _numbers(values: Floats, owner: str) -> Dates | Floats:
    """Recognise YYYYMMDD, YYYYMM and decimal years."""
    if (values == values.round()).all():
        dates = packed_dates(values.clip(0, 1e9).astype(np.int64))
        return values if np.isnat(dates).any() else Dates.of(dates)
    years = values.min() > 1000 and values.max() < 3000
    if years and np.ptp(values % 1) < 1e-3:
        return np.floor(values)
    monthly = abs(12 * np.diff(np.unique(values)).min(initial=np.inf) - 1) < 0.1
    dates, misses = decimal_months(values)
    if (years or monthly) and not misses.any():
        return Dates.of(dates)
    if years:
        raise InputError(
            f"The labels of {owner} look like decimal years, but not of months or whole years; "
            "set real dates with .assign_coords()."
        )
    return values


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
