"""The mean, trend and seasonal cycle, as columns of a regression."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.inputs.time.axis import Frequency, TimeAxis
from xpcf.inputs.time.calendars import DAY

ANNUAL_HARMONICS, DAILY_HARMONICS = 4, 3


@dataclass(frozen=True)
class Baseline:
    """What is removed from field and series alike. Saved results rely on the columns' order.

    Attributes
    ----------
    unit, stride
        The `Frequency` of the record.
    origin : float
        The time at which the trend is zero.
    trend, season : bool
    """

    unit: str
    stride: int
    origin: float
    trend: bool
    season: bool

    @classmethod
    def of(cls, axis: TimeAxis, detrend: bool, deseason: bool) -> "Baseline":
        """Choose the terms that a record allows: a season needs dates within the year."""
        unit, stride = axis.frequency.unit, axis.frequency.stride
        season = bool(deseason) and unit in ("month", "second")
        return cls(unit, stride, float(axis.time.mean()), bool(detrend), season)

    @property
    def frequency(self) -> Frequency:
        """The frequency of the record."""
        return Frequency(self.unit, self.stride)

    @property
    def seasons(self) -> int:
        """How many values `TimeAxis.month` can take."""
        return 12 if self.unit in ("month", "second") else 1

    def design(self, axis: TimeAxis) -> Floats:
        """Return the constant, then the trend, then the season. They may be collinear."""
        columns = [np.ones((len(axis), 1))]
        if self.trend:
            scale = self.stride if self.unit == "count" else 1
            columns.append((axis.time - self.origin)[:, None] / scale)
        if self.season and self.unit == "month":
            columns.append(np.eye(12)[axis.month])
        elif self.season:
            year = _harmonics(axis.time % 1, ANNUAL_HARMONICS)
            columns.append(year)
            if self.stride < DAY:
                day = _harmonics(axis.keys() % DAY / DAY, DAILY_HARMONICS)
                columns += [day, day * year[:, :1], day * year[:, 1:2]]
        return np.hstack(columns)


def _harmonics(phase: Floats, count: int) -> Floats:
    angles = 2 * np.pi * phase[:, None] * np.arange(1, count + 1)
    # Rounding makes a true zero of sin(pi).
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(phase), -1).round(14)
