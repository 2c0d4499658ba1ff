"""Read a time coordinate, however it is spelt, as dates or as plain numbers."""

from dataclasses import dataclass
from datetime import timedelta

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError
from xpcf.inputs.time.decoding import decode_times
from xpcf.inputs.time.dims import holds_dates

DAY = 86400
_EPOCH = "seconds since 1970-01-01"


@dataclass(frozen=True)
class Dates:
    """Instants in one calendar, as whole seconds since 1970; ``calendar`` is None for NumPy's."""

    seconds: Ints
    calendar: str | None = None

    @classmethod
    def of(cls, values: np.ndarray) -> "Dates":
        """Convert NumPy or cftime dates, rounding away the noise of times stored as floats."""
        if values.dtype.kind == "M":
            seconds, calendar = values.astype("datetime64[s]").astype(np.int64), None
        else:
            calendar = values.flat[0].calendar
            seconds = np.asarray(cftime.date2num(values, _EPOCH, calendar), float).round()
        seconds = seconds.astype(np.int64)
        if len(seconds) < 2 or np.median(np.abs(np.diff(seconds))) >= 600:
            seconds = (seconds + 30) // 60 * 60
        return cls(seconds, calendar)

    def plus(self, seconds: int | Ints) -> "Dates":
        """Move along the calendar."""
        return Dates(self.seconds + seconds, self.calendar)

    def parts(self) -> tuple[Ints, Ints]:
        """Return months since January of year 0, and the day of the month from 0."""
        if self.calendar is None:
            days = (self.seconds // DAY).astype("datetime64[D]")
            months = days.astype("datetime64[M]")
            return months.astype(np.int64) + 1970 * 12, (days - months).astype(np.int64)
        epoch = cftime.datetime(1970, 1, 1, calendar=self.calendar)
        days, inverse = np.unique(self.seconds // DAY, return_inverse=True)
        dates = (epoch + timedelta(days=day) for day in days.tolist())
        table = np.array([(12 * d.year + d.month - 1, d.day - 1) for d in dates])
        return table[inverse, 0], table[inverse, 1]

    def years(self) -> Floats:
        """Return decimal years, which mean the same in every calendar."""
        months, day = self.parts()
        days = day + self.seconds % DAY / DAY
        if self.calendar == "360_day":
            return (months + days / 30) / 12
        starts = np.cumsum([0, 31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30])
        return months // 12 + (starts[months % 12] + days) / 365.25


def interpret(coord: xr.DataArray, owner: str) -> Dates | Floats:
    """Return the dates that a coordinate stands for, or its numbers if it holds years or counts."""
    if coord.isnull().any():
        raise InputError(
            f"The coordinate {coord.name!r} of {owner} has missing values; drop those steps with "
            f".isel({coord.dims[0]}=data[{coord.name!r}].notnull())."
        )
    if " since " in str(coord.attrs.get("units", "")) and coord.dtype.kind in "fiu":
        undecoded = xr.Dataset(coords={"time": ("time", coord.values, coord.attrs)})
        try:
            coord = decode_times(undecoded).time
        except ValueError as error:
            raise InputError(
                f"The time units {coord.attrs['units']!r} of {owner} cannot be decoded; set real "
                "dates with .assign_coords()."
            ) from error
    values = coord.values
    if isinstance(coord.dtype, pd.DatetimeTZDtype):
        return Dates.of(pd.DatetimeIndex(coord.to_index()).tz_localize(None).to_numpy())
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
        return Dates.of(pd.to_datetime(text, format="ISO8601").tz_localize(None).to_numpy())
    except ValueError as error:
        raise InputError(
            f"The labels of {owner} along {coord.dims[0]!r}, such as {str(values[0])!r}, are not "
            "dates, years or counters; convert them with pandas.to_datetime."
        ) from error


def _numbers(values: Floats, owner: str) -> Dates | Floats:
    """Recognise YYYYMMDD, YYYYMM and decimal years."""
    low, high = values.min(), values.max()
    if (values == values.round()).all():
        whole = values.astype(np.int64)
        if low > 1000_00 and high < 3000_00:
            whole = whole * 100 + 1
        month, day = whole // 100 % 100, whole % 100
        plausible = (whole > 1000_00_00) & (whole < 3000_00_00) & (month >= 1) & (month <= 12)
        if (plausible & (day >= 1) & (day <= 31)).all():
            return _dates(12 * (whole // 10000) + month - 1, day - 1)
        return values
    years, step = low > 1000 and high < 3000, np.diff(np.unique(values)).min(initial=np.inf)
    if years and np.ptp(values % 1) < 1e-3:
        return np.floor(values)
    if (years or abs(12 * step - 1) < 0.1) and np.ptp((12 * values + 0.1) % 1) < 0.2:
        return _dates(np.floor(12 * values + 0.1).astype(np.int64), 0)
    if years:
        raise InputError(
            f"The labels of {owner} look like decimal years, but not of months or whole years; "
            "set real dates with .assign_coords()."
        )
    return values


def _dates(months: Ints, day: Ints | int) -> Dates:
    return Dates.of((months - 1970 * 12).astype("datetime64[M]")).plus(day * DAY)
