"""The length of a record's steps."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.inputs.time.calendars import DAY


@dataclass(frozen=True)
class Frequency:
    """The length of a step: ``stride`` years, months, seconds, or thousandths of a counter."""

    unit: str
    stride: int = 1

    def __str__(self) -> str:
        if self.unit == "count":
            return "numbered, without dates"
        if self.unit != "second":
            return f"{self.unit}ly" if self.stride == 1 else f"{self.stride}-{self.unit}ly"
        size, word = next(u for u in _SPANS if self.stride % u[0] == 0)
        return word if self.stride == size else f"{self.stride // size}-{word}"

    @property
    def steps(self) -> str:
        """What a lag is counted in, such as "months"."""
        return {"yearly": "years", "monthly": "months", "daily": "days"}.get(
            str(self), "steps" if self.unit == "count" else f"{self} steps"
        )

    @property
    def days(self) -> float:
        """The rough length in days."""
        return self.stride * {"year": 365.0, "month": 30.0}.get(self.unit, 1 / DAY)


_SPANS = ((DAY, "daily"), (3600, "hourly"), (60, "minutely"), (1, "secondly"))
YEARLY, MONTHLY = Frequency("year"), Frequency("month")


def usual_step(count: Ints) -> int:
    """Return the usual step. A low quantile sees through gaps, yet not to one stray stamp."""
    steps = np.diff(np.unique(count))
    return int(np.sort(steps)[(len(steps) - 1) // 4]) if steps.size else 1


def frequency_of(seconds: Ints, months: Ints, years: Ints) -> Frequency:
    """Find the frequency of samples from their instants, and the months and years they count in."""
    stride = usual_step(seconds)
    if stride < 27 * DAY:
        return Frequency("second", stride if stride < DAY else round(stride / DAY) * DAY)
    if stride >= 330 * DAY and len(np.unique(years)) == len(np.unique(months)):
        return YEARLY
    return Frequency("month", max(int(np.gcd.reduce(months - months[0])), 1))
