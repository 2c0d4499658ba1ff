"""The length of a record's steps."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.inputs.calendars import DAY, Dates

_SPANS = ((DAY, "daily"), (3600, "hourly"), (60, "minutely"), (1, "secondly"))
_NOUNS = {24: "half-months", 36: "dekads", 72: "pentads", 73: "pentads"}
# The day of a year without leap day on which each month starts.
_FIRSTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
# In days: how far February, a leap day or a year's short last step moves a stamp within its step.
_SLACK = 3


@dataclass(frozen=True)
class Frequency:
    """The length of a step: ``stride`` years, months, seconds, or thousandths of a counter.

    Steps of unequal length, such as dekads, recur each year. ``starts`` then holds the month, or
    the `Dates.keys`, at which each begins in year 0, and ``stride`` is their usual length.
    """

    unit: str
    stride: int = 1
    starts: tuple[int, ...] = ()

    def __str__(self) -> str:
        if self.unit == "count":
            return "numbered, without dates"
        if self.starts:
            usual = "seasonal" if self.unit == "month" else Frequency(self.unit, self.stride)
            named = {24: "half-monthly", 36: "dekadal"}.get(len(self.starts))
            return named or f"{usual} ({len(self.starts)} a year)"
        if self.unit != "second":
            return f"{self.unit}ly" if self.stride == 1 else f"{self.stride}-{self.unit}ly"
        size, word = next(u for u in _SPANS if self.stride % u[0] == 0)
        return word if self.stride == size else f"{self.stride // size}-{word}"

    @property
    def steps(self) -> str:
        """What a lag is counted in, such as "months"."""
        if self.starts:
            usual = "seasons" if self.unit == "month" else f"{self.days:.0f}-daily steps"
            return _NOUNS.get(len(self.starts), usual)
        return {"yearly": "years", "monthly": "months", "daily": "days"}.get(
            str(self), "steps" if self.unit == "count" else f"{self} steps"
        )

    @property
    def days(self) -> float:
        """The rough length in days."""
        return self.stride * {"year": 365.0, "month": 30.0}.get(self.unit, 1 / DAY)

    @property
    def _year(self) -> int:
        return 12 if self.unit == "month" else 12 * 31 * DAY

    def number(self, count: Ints) -> Ints:
        """Count the uneven steps from year 0 to those that hold some months or keys."""
        year, within = np.divmod(count, self._year)
        return year * len(self.starts) + np.searchsorted(self.starts, within, "right") - 1

    def start(self, number: Ints) -> Ints:
        """Return the months or keys at which the uneven steps with some numbers begin."""
        year, step = np.divmod(number, len(self.starts))
        return year * self._year + np.array(self.starts)[step]

    def place(self, dates: Dates) -> tuple[Ints, float]:
        """Return the `start` of each date's uneven step, and how unlike the dates lie in theirs.

        That is in days, and infinite unless they all mark the start, the middle or the end.
        """
        count, misfit = self._place(dates)
        if misfit == np.inf and self.unit == "second":
            # Steps that go by the day of the year begin a day sooner after a leap day.
            later = self._place(dates.plus(DAY))
            return later if later[1] < np.inf else (count, misfit)
        return count, misfit

    def _place(self, dates: Dates) -> tuple[Ints, float]:
        scale = 31 * DAY if self.unit == "month" else 1
        keys = dates.keys()
        number = self.number(keys // scale)
        day, start, end = (
            _day(k) for k in (keys, *(self.start(number + i) * scale for i in (0, 1)))
        )
        misfit = min(np.ptp(day - mark) for mark in (start, (start + end) / 2, end))
        one_each = len(np.unique(number)) == len(number) and usual_step(number) == 1
        fits = one_each and misfit <= min(_SLACK, (self.days - 1) // 2)
        return self.start(number), float(misfit) if fits else np.inf

    def fits(self, dates: Dates) -> bool:
        """Tell whether these are uneven steps that some dates mark."""
        return bool(self.starts) and self.place(dates)[1] < np.inf


YEARLY, MONTHLY = Frequency("year"), Frequency("month")


def _day(keys: Ints) -> Ints:
    months, day = np.divmod(keys // DAY, 31)
    return 365 * (months // 12) + _FIRSTS[months % 12] + day


def usual_step(count: Ints) -> int:
    """Return the usual step. A low quantile sees through gaps, yet not to one stray stamp."""
    steps = np.diff(np.unique(count))
    return int(np.sort(steps)[(len(steps) - 1) // 4]) if steps.size else 1


def frequency_of(dates: Dates, covered: tuple[Ints, Ints] | None) -> Frequency:
    """Find the frequency of samples from their dates, and any first and last months of each."""
    stride = usual_step(dates.seconds)
    if stride < DAY:
        return Frequency("second", stride)
    if stride < 27 * DAY:
        return _of_days(dates, round(stride / DAY))
    first, last = covered or 2 * (dates.parts()[0],)
    months = (first + last) // 2
    if stride >= 330 * DAY and len(np.unique(last // 12)) == len(np.unique(months)):
        return YEARLY
    starts = _seasons_of_bounds(first, last) if covered else _seasons(months + dates.last_days)
    if starts:
        return Frequency("month", 12 // len(starts), starts)
    return Frequency("month", max(int(np.gcd.reduce(months - months[0])), 1))


def _of_days(dates: Dates, days: int) -> Frequency:
    """Tell steps of some days that run on from those that begin anew each month or year."""
    even = Frequency("second", days * DAY)
    if not (np.rint((dates.seconds - dates.seconds[0]) / DAY) % days).any():
        return even
    monthly = _FIRSTS[:, None] + days * np.arange(round(30 / days))
    # The days that are left at the end of a year join its last step, or make one of their own.
    choices = []
    for firsts in (monthly.ravel(), np.arange(0, 366 - days, days), np.arange(0, 365, days)):
        month = np.searchsorted(_FIRSTS, firsts, "right") - 1
        keys = (31 * month + firsts - _FIRSTS[month]) * DAY
        choices.append(Frequency("second", days * DAY, tuple(np.unique(keys).tolist())))
    best = min(choices, key=lambda choice: choice.place(dates)[1])
    return best if best.fits(dates) else even


def _seasons_of_bounds(first: Ints, last: Ints) -> tuple[int, ...]:
    """Return the first months of periods that differ in length and recur each year."""
    starts, which = np.unique(first % 12, return_inverse=True)
    apart = np.diff(starts, append=starts[0] + 12)
    uneven = np.ptp(apart) and np.ptp(last - first) and (last - first < apart[which]).all()
    return tuple(starts.tolist()) if uneven else ()


def _seasons(months: Ints) -> tuple[int, ...]:
    """Do the same from stamps, unless they may be some months or quarters of each year."""
    starts = np.unique(months % 12)
    apart = np.sort(np.diff(starts, append=starts[0] + 12))
    one_run = (apart[:-1] == apart[0]).all() and apart[0] <= 3
    return tuple(starts.tolist()) if apart[0] > 1 and np.ptp(apart) and not one_run else ()
