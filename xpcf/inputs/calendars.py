"""Instants in any calendar, months and seasons, and the numbers and zones that spell them."""

from dataclasses import dataclass
from datetime import timedelta

import cftime
import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.errors import InputError

DAY = 86400
_EPOCH = "seconds since 1970-01-01"
# In months: allows for two decimals of a year, and for months of unequal length.
_DECIMAL_SLACK = 0.13
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_NUMBERS = {name[:n].casefold(): i for i, name in enumerate(MONTHS, 1) for n in range(3, 10)}
_INITIALS = 2 * "".join(name[0] for name in MONTHS)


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
            calendars = {getattr(value, "calendar", "NumPy's") for value in values.flat}
            if len(calendars) > 1:
                raise InputError(
                    f"The dates mix the calendars {sorted(calendars)}. Give the parts one calendar "
                    'before joining them, as with .convert_calendar("noleap").'
                )
            calendar = values.flat[0].calendar
            seconds = np.asarray(cftime.date2num(values, _EPOCH, calendar), float).round()
        seconds = seconds.astype(np.int64)
        if len(seconds) < 2 or np.median(np.abs(np.diff(seconds))) >= 600:
            seconds = (seconds + 30) // 60 * 60
        return cls(seconds, calendar)

    @classmethod
    def month_starts(cls, months: Ints, calendar: str | None = None) -> "Dates":
        """Return the first instant of each month, counted from January of year 0."""
        if calendar is None:
            return cls(month_starts(months).astype(np.int64))
        distinct, index = np.unique(months, return_inverse=True)
        starts = [cftime.datetime(m // 12, m % 12 + 1, 1, calendar=calendar) for m in distinct]
        return cls.of(np.array(starts)).take(index)

    @property
    def values(self) -> np.ndarray:
        """The instants as NumPy or cftime dates."""
        if self.calendar is None:
            return self.seconds.astype("datetime64[s]")
        return np.asarray(cftime.num2date(self.seconds, _EPOCH, self.calendar))

    def take(self, rows: np.ndarray) -> "Dates":
        """Keep some instants."""
        return Dates(self.seconds[rows], self.calendar)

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

    def keys(self) -> Ints:
        """Name each instant alike in every calendar: in seconds, were all months of 31 days."""
        months, day = self.parts()
        return (31 * months + day) * DAY + self.seconds % DAY

    def in_calendar(self, calendar: str | None) -> "Dates":
        """Return the same dates in another calendar. One that it lacks runs into the next month."""
        if calendar == self.calendar:
            return self
        months, day = self.parts()
        return Dates.month_starts(months, calendar).plus(day * DAY + self.seconds % DAY)

    @property
    def first_days(self) -> bool:
        """Whether every instant lies on the first day of a month."""
        return not self.parts()[1].any()

    @property
    def last_days(self) -> bool:
        """Whether every instant lies on the last day of a month."""
        return self.plus(DAY).first_days

    def years(self) -> Floats:
        """Return decimal years, which mean the same in every calendar."""
        months, day = self.parts()
        days = day + self.seconds % DAY / DAY
        if self.calendar == "360_day":
            return (months + days / 30) / 12
        starts = np.cumsum([0, 31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30])
        return months // 12 + (starts[months % 12] + days) / 365.25


def locate(wanted: Ints, among: Ints) -> Ints:
    """Return the place of each of ``wanted`` in ``among``, or -1."""
    order = np.argsort(among)
    nearest = order[np.searchsorted(among[order], wanted).clip(max=len(among) - 1)]
    return np.where(among[nearest] == wanted, nearest, -1)


def month_starts(months: Ints) -> np.ndarray:
    """Return the first day of each month, counted from January of year 0, as NumPy dates."""
    return (months - 1970 * 12).astype("datetime64[M]").astype("datetime64[s]")


def packed_dates(numbers: Ints) -> np.ndarray:
    """Read YYYYMMDD or YYYYMM as NumPy dates, with NaT for what is no date."""
    full = 100 * numbers + 1 if np.median(numbers) < 1_000_000 else numbers
    year, month, day = full // 10_000, full // 100 % 100, full % 100
    dates = month_starts(12 * year + month - 1) + (day - 1).astype("timedelta64[D]")
    valid = (year >= 1000) & (year < 3000) & (month >= 1) & (month <= 12) & (day >= 1)
    valid &= dates < month_starts(12 * year + month)
    return np.where(valid, dates, np.datetime64("NaT", "s"))


def decimal_months(years: Floats) -> tuple[np.ndarray, Bools]:
    """Read decimal years that mark the starts or the middles of months.

    Returns the first day of each month, and which values mark none.
    """
    readings = [12 * years - offset for offset in (0, 0.5)]
    misses = [abs(months - months.round()) > _DECIMAL_SLACK for months in readings]
    best = int(misses[1].sum() < misses[0].sum())
    return month_starts(readings[best].round().astype(np.int64)), misses[best]


def without_zone(local: np.ndarray, utc: np.ndarray) -> np.ndarray:
    """Choose between the local and the UTC reading of dates that have a time zone.

    Steps within a day are instants, and are compared in UTC. Days, months and years go by their
    local date, unless the clock shows that they were stamped in UTC and converted.
    """
    steps = np.diff(np.unique(utc))
    # The day on which summer time starts has 23 hours.
    if steps.size and np.median(steps) < np.timedelta64(23, "h"):
        return utc
    local_clock, utc_clock = (np.unique(each - each.astype("M8[D]")) for each in (local, utc))
    converted = len(utc_clock) == 1 and (len(local_clock) > 1 or not utc_clock.any())
    return utc if converted else local


def month_number(label: str) -> int | None:
    """Return 1 to 12 for an English month name or its abbreviation."""
    return _NUMBERS.get(label.casefold().rstrip("."))


@dataclass(frozen=True)
class Season:
    """Consecutive months. A season that spans New Year carries January's year.

    Attributes
    ----------
    first : int
        The first month, from 1 for January.
    length : int
        The number of months, from 1 to 12.
    """

    first: int
    length: int

    @classmethod
    def find(cls, name: object) -> "Season | None":
        """Return what `parse` does, or None if ``name`` is no season."""
        text = str(name).upper()
        if text == "ANN":
            return cls(1, 12)
        if month := month_number(text):
            return cls(month, 1)
        if 2 <= len(text) <= 12 and text in _INITIALS:
            return cls(_INITIALS.index(text) + 1, len(text))
        return None

    @classmethod
    def parse(cls, name: str) -> "Season":
        """Read initials such as ``"JJA"`` or ``"NDJFM"``, one month's name, or ``"ANN"``."""
        if season := cls.find(name):
            return season
        raise InputError(
            f"The season {name!r} is not known. Pass the initials of consecutive months, such as "
            "'JJA' or 'NDJFM', one month such as 'Jan', or 'ANN'."
        )

    @classmethod
    def covering(cls, months: range) -> "Season":
        """Return the season of some months, counted as in `months` but from any year."""
        return cls(months.start % 12 + 1, len(months))

    @property
    def name(self) -> str:
        """The name, as `parse` reads it."""
        if self.length == 1:
            return MONTHS[self.first - 1][:3]
        return "ANN" if self.months == range(12) else _INITIALS[self.first - 1 :][: self.length]

    @property
    def months(self) -> range:
        """The months, with 0 for January of the season's year and -1 for the December before."""
        start = self.first - 1 - 12 * (self.first - 1 + self.length > 12)
        return range(start, start + self.length)

    def holds(self, months: Ints) -> Bools:
        """Tell which of some months, counted from any January, lie in it."""
        return (months - self.months.start) % 12 < self.length

    def __str__(self) -> str:
        return self.name
