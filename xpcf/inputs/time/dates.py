"""Read a time coordinate, however it is spelt, as dates or as plain numbers."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats
from xpcf.errors import InputError
from xpcf.inputs.axes import Labelled
from xpcf.inputs.time.calendars import Dates, decimal_months, packed_dates, without_zone
from xpcf.inputs.time.decoding import decoded
from xpcf.inputs.time.dims import holds_dates, is_encoded

__all__ = [
    "Dates",
    "index_without_zone",
    "interpret",
    "is_forecast_start",
    "resampling_rule",
    "time_coordinate",
]

_OFFSET = r"(?<=:\d\d)(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"


def time_coordinate(obj: Labelled, dim: Hashable) -> xr.DataArray:
    """Return the coordinate that dates the samples along ``dim``.

    That of a forecast holds its start, and another one the date for which it is valid.
    """
    along = [c for c in obj.coords.values() if dim in c.dims and c.size == obj.sizes[dim]]
    dated = [c.squeeze([d for d in c.dims if d != dim]) for c in along if _is_dated(c)]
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


def _is_dated(coord: xr.DataArray) -> bool:
    return holds_dates(coord) or is_encoded(coord)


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
