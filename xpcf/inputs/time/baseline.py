"""The mean, trend and seasonal cycle, as columns of a regression."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Floats, Ints
from xpcf.core.fixed_effects import Background, FixedEffects
from xpcf.inputs.time.axis import Frequency, TimeAxis
from xpcf.inputs.time.calendars import DAY

ANNUAL_HARMONICS, DAILY_HARMONICS = 4, 3
# The forced signal is removed if this share of the samples has another member at the same time.
LEAST_SHARED = 0.5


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
        In an ensemble each member has its own, and the forced signal goes with the trend.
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

    def background(self, axis: TimeAxis) -> Background:
        """Return all that is removed from these samples."""
        if axis.members is None:
            return Background(self.design(axis))
        models = self.forced(axis)
        shared = models if not models.size else _model_periods(axis, models)
        return Background(
            np.ones((len(axis), 1)),
            FixedEffects(self.design(axis), axis.runs, shared, axis.periods[1]),
        )

    def forced(self, axis: TimeAxis) -> Ints:
        """Return for each sample whose forced signal it loses; empty if none is removed."""
        if axis.members is None or not self.trend:
            return np.empty(0, np.int64)
        models, present = axis.members.models, np.unique(axis.runs)
        sizes = np.bincount(models[present], minlength=models.max() + 1)
        # One run cannot tell its forced signal from its own weather, so such models go together.
        alone = sizes[models] == 1
        models = np.where(alone, len(sizes) if (sizes == 1).sum() > 1 else sizes.argmax(), models)
        shared = _model_periods(axis, models := models[axis.runs])
        return models if np.mean(np.bincount(shared)[shared] > 1) >= LEAST_SHARED else models[:0]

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


def _model_periods(axis: TimeAxis, models: Ints) -> Ints:
    periods, inverse = axis.periods
    return models * len(periods) + inverse


def _harmonics(phase: Floats, count: int) -> Floats:
    angles = 2 * np.pi * phase[:, None] * np.arange(1, count + 1)
    # Rounding makes a true zero of sin(pi).
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(phase), -1).round(14)
