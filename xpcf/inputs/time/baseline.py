"""The mean, trend and seasonal cycle, as columns of a regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from xpcf.core.arrays import Floats, Ints, cardinal
from xpcf.core.fixed_effects import Background, FixedEffects
from xpcf.errors import InputError
from xpcf.inputs.calendars import DAY
from xpcf.inputs.time.axis import TimeAxis

ANNUAL_HARMONICS, DAILY_HARMONICS = 4, 3
# The forced signal is removed if this share of the samples has another member at the same time.
LEAST_SHARED = 0.5
# A smooth trend has a knot at least every so many years. It then follows the warming since 1850,
# and takes little of the variability within decades. A record of millennia has fewer.
KNOT_YEARS, MOST_PIECES = 30, 64
# In a shorter record warming is as good as straight, and a bend would cost more than it mends.
STRAIGHT_UNDER = 45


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
    forced : tuple of str
        The labels that tell which members share a forced signal.
    groups : tuple of int
        The group that they give each member. If it is empty, all share one so far.
    smooth : bool
        Whether the trend may bend.
    knots, ends : tuple of float
        Those of its natural spline, and the times past which it runs straight. A line has none.
    """

    unit: str
    stride: int
    origin: float
    trend: bool
    season: bool
    forced: tuple[str, ...] = ()
    groups: tuple[int, ...] = ()
    smooth: bool = False
    knots: tuple[float, ...] = ()
    ends: tuple[float, ...] = ()

    @classmethod
    def of(cls, axis: TimeAxis, detrend: bool | str, deseason: bool) -> "Baseline":
        """Choose the terms that a record allows: a season needs dates within the year."""
        unit, stride = axis.frequency.unit, axis.frequency.stride
        season = bool(deseason) and unit in ("month", "second")
        smooth = bool(detrend) and detrend != "linear" and unit != "count"
        return cls(unit, stride, float(axis.time.mean()), bool(detrend), season, smooth=smooth)

    def along(self, axis: TimeAxis) -> "Baseline":
        """Lay a smooth trend along some samples. It keeps any knots that a field has lost."""
        years = pd.Series(axis.time // 1).groupby(axis.runs).nunique().max()
        pieces, times = min(-(-years // KNOT_YEARS), MOST_PIECES), np.unique(axis.time)
        if not (self.knots or (self.smooth and years >= STRAIGHT_UNDER)):
            return self
        knots = self.knots or tuple(np.quantile(times, np.linspace(0, 1, pieces + 1)).tolist())
        return replace(self, knots=knots, ends=(float(times[0]), float(times[-1])))

    def shifted(self, years: float) -> "Baseline":
        """Return the same trend for samples whose labels are so much later."""
        knots, ends = (tuple(time + years for time in each) for each in (self.knots, self.ends))
        return replace(self, origin=self.origin + years, knots=knots, ends=ends)

    @property
    def seasons(self) -> int:
        """How many values `TimeAxis.month` can take."""
        return 12 if self.unit in ("month", "second") else 1

    def background(self, axis: TimeAxis) -> Background:
        """Return all that is removed from these samples."""
        if axis.members is None:
            return Background(self.columns(axis))
        fixed = FixedEffects(self.columns(axis), axis.runs, self.sharing(axis), axis.periods[1])
        return Background(np.ones((len(axis), 1)), fixed)

    def sharing(self, axis: TimeAxis) -> Ints:
        """Give the samples that share a forced signal one number; empty if none is removed."""
        if axis.members is None or not self.trend:
            return np.empty(0, np.int64)
        periods, shared = axis.periods
        if self.groups:
            shared = np.array(self.groups)[axis.runs] * len(periods) + shared
        return shared if np.mean(np.bincount(shared)[shared] > 1) >= LEAST_SHARED else shared[:0]

    def grouped(
        self, axis: TimeAxis, labels: Mapping[str, Any], names: Sequence[str], strict: bool = True
    ) -> "Baseline":
        """Let members share a forced signal if they agree in the ``labels`` with these names."""
        if axis.members is None or not self.trend or any(name not in labels for name in names):
            raise InputError(
                f"forced={list(names)} cannot be used: it needs an ensemble, detrend=True, and "
                f"dimensions or coordinates of the members, which are {list(labels)}."
            )
        keys = [np.zeros(len(axis.members)), *(labels[name] for name in names)]
        groups = tuple(pd.MultiIndex.from_arrays(keys).factorize()[0].tolist())
        grouped = replace(self, forced=tuple(names), groups=groups)
        if strict and not grouped.sharing(axis).size:
            raise InputError(
                f"With forced={list(names)}, most samples have no other member in their group at "
                "their time, and one run cannot tell its forced signal from its weather. Select "
                "the groups with several runs, or pass forced=[] if all members share one signal."
            )
        return grouped

    def trend_columns(self, axis: TimeAxis) -> Floats:
        """Return the line, and then its bends."""
        line = (axis.time - self.origin)[:, None] / (self.stride if self.unit == "count" else 1)
        if self.knots:
            return np.hstack([line, cardinal(axis.time, self.knots, self.ends)[:, 1:-1]])
        return line[:, : int(self.trend)]

    def columns(self, axis: TimeAxis) -> Floats:
        """Return the constant, then the trend, then the season. They may be collinear."""
        parts = [np.ones((len(axis), 1)), self.trend_columns(axis)]
        if self.season and self.unit == "month":
            parts.append(np.eye(12)[axis.month])
        elif self.season:
            year = _harmonics(axis.time % 1, ANNUAL_HARMONICS)
            parts.append(year)
            if self.stride < DAY:
                day = _harmonics(axis.keys() % DAY / DAY, DAILY_HARMONICS)
                parts += [day, day * year[:, :1], day * year[:, 1:2]]
        return np.hstack(parts)


def _harmonics(phase: Floats, count: int) -> Floats:
    angles = 2 * np.pi * phase[:, None] * np.arange(1, count + 1)
    # Rounding makes a true zero of sin(pi).
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(len(phase), -1).round(14)
