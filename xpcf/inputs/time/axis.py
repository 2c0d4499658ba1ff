"""The periods that a record's samples cover."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError
from xpcf.inputs.calendars import DAY, Dates, Season, locate
from xpcf.inputs.conventions import Labelled, bounds_name, link
from xpcf.inputs.dates import interpret, time_coordinate
from xpcf.inputs.members import Members, run_labels
from xpcf.inputs.tidy import START
from xpcf.inputs.time.bounds import (
    Bounds,
    find_bounds,
    grouped_late,
    lost_bounds,
    require_valid_times,
    resampled_file,
    resampled_late,
)
from xpcf.inputs.time.frequency import MONTHLY, YEARLY, Frequency, frequency_of, usual_step

__all__ = ["MONTHLY", "YEARLY", "Frequency", "TimeAxis", "read_axis"]

# Counters may be fractional; they are compared to this many parts in one.
_GRAIN = 1000
# Leap days, and years rounded to two decimals, leave less than this share of a clock's variance.
_CLOCK = 1e-5


@dataclass(frozen=True)
class TimeAxis:
    """The samples of one record, in the order in which they are stored.

    Attributes
    ----------
    owner : str
        Whose axis it is, for messages.
    coord : xarray.DataArray
        The labels as given.
    frequency : Frequency
    count : ndarray of int
        Each sample's period, in the frequency's unit; the start of an uneven step.
    dates : Dates or None
        The middle of each period if it has bounds, otherwise its stamp.
    bounded : bool
        Whether ``dates`` come from bounds.
    season : Season or None
        The months that each sample of a yearly record covers, if they are known.
    origin : tuple of str
        The name of the bounds that the coordinate points to, and the units that it was stored in.
    doubt : str
        If the periods may lie one step before ``count``, why, and what settles it.
    labelled : bool
        False if the dimension has no coordinate.
    members : Members or None
        Those of an ensemble, whose records follow one another along the axis.
    member : ndarray of int, or None
        The number of each sample's member.
    """

    owner: str
    coord: xr.DataArray
    frequency: Frequency
    count: Ints
    dates: Dates | None
    bounded: bool = False
    season: Season | None = None
    origin: tuple[str, str] = ("", "")
    doubt: str = ""
    labelled: bool = True
    members: Members | None = None
    member: Ints | None = None

    def __len__(self) -> int:
        return len(self.count)

    @property
    def steps(self) -> Ints:
        """Positions in time, such that consecutive periods differ by 1."""
        if self.frequency.starts:
            return self.frequency.number(self.count)
        if self.frequency.unit == "second" and self.frequency.stride <= DAY:
            return self.count // self.frequency.stride
        counts, inverse = np.unique(self.count, return_inverse=True)
        apart = np.rint(np.diff(counts) / self.frequency.stride).clip(1)
        return np.append(0, apart.cumsum()).astype(np.int64)[inverse]

    @property
    def runs(self) -> Ints:
        """The member of each sample; 0 throughout a single record."""
        return np.zeros(len(self), np.int64) if self.member is None else self.member

    def in_order(self, rows: Ints | None = None) -> Ints:
        """Sort some samples, or all, by member and then by time."""
        rows = np.arange(len(self)) if rows is None else rows
        return rows[np.lexsort((self.count[rows], self.runs[rows]))]

    def pooled(self, members: Members | None, which: Ints | None = None) -> "TimeAxis":
        """Repeat a single record for each member, or for those with some numbers."""
        if members is None:
            return self
        which = np.arange(len(members)) if which is None else which
        repeated = self.take(np.tile(np.arange(len(self)), len(which)))
        return replace(repeated, members=members, member=which.repeat(len(self)))

    @cached_property
    def periods(self) -> tuple["TimeAxis", Ints]:
        """A single record of all the periods, and where each sample lies on it."""
        if self.members is None:
            return self, np.arange(len(self))
        _, first, inverse = np.unique(self.count, return_index=True, return_inverse=True)
        return replace(self.take(first), members=None, member=None), inverse

    def with_periods(self, periods: "TimeAxis") -> "TimeAxis":
        """Return the same samples on a new reading of their `periods`."""
        if self.members is None:
            return periods
        return replace(periods.take(self.periods[1]), members=self.members, member=self.member)

    def find(self, wanted: "TimeAxis", shift: int) -> Ints:
        """Find the sample ``shift`` steps after each of ``wanted``, in its member; -1 if none."""
        if self.members is not None:
            periods, inverse = self.periods
            table = np.full((len(self.members), len(periods) + 1), -1)
            table[self.runs, inverse] = np.arange(len(self))
            return table[wanted.runs, periods.find(wanted, shift)]
        by_date = self.frequency.unit == "second" and not self.frequency.starts
        if by_date and self.dates and wanted.dates and self.dates.calendar != wanted.dates.calendar:
            # The steps are those of this record's calendar, from the dates that it has.
            own = replace(wanted, dates=wanted.dates.in_calendar(self.dates.calendar))
            return np.where(own.keys() == wanted.keys(), self.find(own, shift), -1)
        return locate(wanted.keys(shift), self.keys())

    def keys(self, shift: int = 0) -> Ints:
        """Name the period ``shift`` steps after each sample, alike in every calendar."""
        stride = self.frequency.stride
        if self.frequency.starts:
            return self.frequency.start(self.steps + shift)
        if self.dates is None or self.frequency.unit != "second":
            return self.count + shift * stride
        keys = self.dates.plus(shift * stride).keys()
        return keys - keys % DAY % stride

    def months(self, shift: int) -> Ints:
        """Return the month ``shift`` steps after each sample, counted from January of year 0."""
        keys = self.keys(shift)
        return keys if self.frequency.unit == "month" else keys // (31 * DAY)

    @property
    def time(self) -> Floats:
        """Decimal years, or the counter."""
        if self.dates is not None and self.frequency.unit == "second":
            return self.dates.years()
        return self.count / {"year": 1, "month": 12, "count": _GRAIN}[self.frequency.unit]

    @property
    def month(self) -> Ints:
        """The month of each sample from 0, or 0 throughout if a year has one sample at most."""
        if self.dates is None or self.frequency.unit == "year":
            return np.zeros(len(self), np.int64)
        return self.dates.parts()[0] % 12

    @property
    def stamps(self) -> Dates | None:
        """The labels as dates."""
        if not self.bounded:
            return self.dates
        stamps = interpret(self.coord, self.owner)
        return stamps if isinstance(stamps, Dates) else None

    @property
    def bounds(self) -> Bounds | None:
        """The bounds from which the periods were read."""
        stamps = self.stamps if self.bounded else None
        return Bounds.attached(self.coord, stamps) if stamps else None

    def is_clock(self, values: Floats) -> bool:
        """Tell whether values for the samples are their time or their year, in any units."""
        clocks = [self.time, self.time // 1, *([self.dates.seconds] if self.dates else [])]
        known = np.isfinite(values)
        varying = [clock[known] for clock in clocks if known.sum() > 2 and np.ptp(clock[known])]
        return any(1 - np.corrcoef(clock, values[known])[0, 1] ** 2 < _CLOCK for clock in varying)

    def label(self, index: int) -> str:
        """Spell the period of one sample."""
        if self.dates is None or self.frequency.unit == "year":
            return f"{self.time[index]:.10g}"
        one = self.dates.take(np.array([index]))
        (months,), (day,) = one.parts()
        text = f"{months // 12:04d}-{months % 12 + 1:02d}"
        if self.frequency.unit == "second":
            text += f"-{day + 1:02d}"
        if self.frequency.days < 1:
            text += " {:02d}:{:02d}".format(*divmod(one.seconds[0] % DAY // 60, 60))
        return text

    @property
    def span(self) -> str:
        """The first and last period, in words."""
        return f"{self.label(int(self.count.argmin()))} to {self.label(int(self.count.argmax()))}"

    def take(self, rows: np.ndarray) -> "TimeAxis":
        """Keep some samples."""
        dates = self.dates and self.dates.take(rows)
        member = None if self.member is None else self.member[rows]
        return replace(
            self, coord=self.coord[rows], count=self.count[rows], dates=dates, member=member
        )

    @property
    def whole(self) -> bool:
        """False for a counter with fractions."""
        return self.frequency.unit != "count" or not (self.count % _GRAIN).any()

    def as_years(self) -> "TimeAxis":
        """Read a counter as years."""
        season = Season.find(self.coord.attrs.get("season"))
        return replace(self, frequency=YEARLY, count=self.count // _GRAIN, season=season)

    def as_months(self, month: int) -> "TimeAxis":
        """Read a yearly record as one month of each year, counted from 1."""
        count = 12 * self.count + month - 1
        return replace(self, frequency=MONTHLY, count=count, dates=Dates.month_starts(count))

    def with_bounds(self, bounds: Bounds) -> "TimeAxis":
        """Read the periods again, from bounds that were found elsewhere."""
        known = None if self.frequency.starts else self.frequency
        return _dated_axis(self.owner, self.coord, bounds.stamps, bounds, known)

    def in_steps(self, frequency: Frequency | None) -> "TimeAxis":
        """Read the dates as the uneven steps of another record, if they mark those."""
        if not (frequency and self.dates and frequency.fits(self.dates)):
            return self
        return replace(self, frequency=frequency, count=frequency.place(self.dates)[0])


@dataclass(frozen=True)
class Pairing:
    """Two records whose periods can be compared, and notes on any convention that this rests on."""

    field: TimeAxis
    series: TimeAxis
    notes: list[str]

    def rows(self, shift: int) -> Ints:
        """Find the series' sample ``shift`` steps after each of the field's; -1 if it has none."""
        return self.series.find(self.field, shift)


def read_axis(
    obj: xr.Dataset | xr.DataArray, dim: str, owner: str, expect: Frequency | None = None
) -> TimeAxis:
    """Work out the periods along ``dim``. ``expect`` serves if there are too few to tell."""
    if obj.sizes[dim] == 0:
        raise InputError(f"Too few samples: {owner} has none along {dim!r}; check its selection.")
    coord = time_coordinate(obj, dim).assign_coords(run_labels(obj))
    known = expect if obj.sizes[dim] < 3 else None
    values = interpret(coord, owner)
    if isinstance(values, Dates):
        axis = _read_dates(obj, coord, values, owner, known)
        # Part of a year of uneven steps looks like other steps. Seasons that recur are known.
        seasons = len(axis.frequency.starts) if axis.frequency.unit == "month" else 0
        axis = axis if 0 < seasons < len(axis) else axis.in_steps(expect)
    else:
        count = np.rint(values * _GRAIN).astype(np.int64)
        counted = Frequency("count", usual_step(count))
        counted = known if known and known.unit == "count" else counted
        axis = TimeAxis(owner, coord, counted, count, None, labelled=coord.name in obj.coords)
        years = "year" in dim.lower() or 1500 <= values.min() <= values.max() <= 2500
        if years and axis.whole:
            axis = replace(axis.as_years(), doubt=grouped_late(coord, count // _GRAIN))
    _require_distinct(axis, dim)
    if axis.frequency.unit != "count" and not axis.doubt and START not in axis.coord.coords:
        doubt = resampled_file(obj, coord, axis.frequency, int(axis.count.max()))
        return replace(axis, doubt=doubt)
    return axis


def _read_dates(
    obj: Labelled, coord: xr.DataArray, stamps: Dates, owner: str, known: Frequency | None
) -> TimeAxis:
    bounds = find_bounds(coord, stamps)
    if isinstance(coord.dtype, pd.DatetimeTZDtype):
        # Results are labelled with the dates as they were read, since files hold no time zone.
        naive = xr.Variable(coord.dims, stamps.values, coord.attrs)
        coord = coord.assign_coords({coord.name: naive})[coord.name]
    # The bounds of a climatology of many years tell nothing of a step.
    idle = bounds and (
        bounds.guessed or (link(coord, "climatology") and bounds.width.max() > 366 * DAY)
    )
    used = bounds if bounds and bounds.hold and not idle else None
    axis = _dated_axis(owner, coord, stamps, used, known)
    require_valid_times(coord, axis.frequency, owner)
    if bounds is None:
        return replace(axis, doubt=lost_bounds(obj, coord, stamps, axis.frequency))
    # The mean of two periods' bounds still holds the stamp. A season's may look the same.
    may_be_means = not axis.bounded or axis.frequency.unit == "second"
    if may_be_means and not idle and (doubt := resampled_late(coord, bounds, axis.frequency)):
        return replace(_dated_axis(owner, coord, stamps, None, known), doubt=doubt)
    return axis


def _dated_axis(
    owner: str,
    coord: xr.DataArray,
    stamps: Dates,
    bounds: Bounds | None,
    frequency: Frequency | None,
) -> TimeAxis:
    dates = bounds.middle if bounds else stamps
    first, last = bounds.months if bounds else 2 * (stamps.parts()[0],)
    # Several months count as the middle one, and a year as that of its last month.
    months, years = (first + last) // 2, last // 12
    frequency = frequency or frequency_of(dates, (first, last) if bounds else None)
    season = None
    if frequency.unit == "month" and not bounds:
        if stamps.first_days:
            months = months + (frequency.stride - 1) // 2
        elif stamps.last_days:
            months = months - frequency.stride // 2
    elif frequency == YEARLY and (season := Season.find(coord.attrs.get("season"))):
        # 31 December labels its own year; any other stamp may lie before the season's New Year.
        if bounds or not stamps.last_days or (months % 12 < 11).any():
            years = (months - min(season.months.start, 0)) // 12
    elif frequency == YEARLY and bounds and (length := int(np.median(last - first)) + 1) <= 12:
        season = Season(int(np.bincount(first % 12).argmax()) + 1, length)
    count = {"year": years, "month": months}.get(frequency.unit, dates.seconds)
    count = frequency.place(dates)[0] if frequency.starts else count
    coord = bounds.attach(coord) if bounds else coord
    origin = bounds_name(coord), link(coord, "units")
    return TimeAxis(owner, coord, frequency, count, dates, bool(bounds), season, origin)


def _require_distinct(axis: TimeAxis, dim: str) -> None:
    _, first, counts = np.unique(axis.keys(), return_index=True, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"There are duplicate times in {axis.owner}: {axis.label(first[counts > 1][0])} occurs "
            f"{counts[counts > 1][0]} times along {dim!r} ({len(axis) - len(first)} repeats in "
            f"all). Keep one of each, as with .drop_duplicates({dim!r}), or set the true times "
            "with .assign_coords()."
        )
