"""The course of an event, which turns a treatment's pushes into an instrument.

A push is what the past leaves of one step of a treatment, and its course is what the treatment does
after it. Pushes times their course make the part of the treatment that nothing earlier caused. The
sums over lags are convolutions along a line of steps, and are done by Fourier transforms.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from xpcf.core.arrays import Bools, Floats, Ints, as_index, picked, placed
from xpcf.core.regression.design import Design
from xpcf.core.regression.projection import Projection
from xpcf.core.regression.solver import Solution

# A treatment's course is followed until it has faded to this. The rest is mostly noise.
FADED = 0.2
# An outcome that acts on the treatment shows in the pushes fewer than so many steps before it.
CLEAR = 2
# Bartlett's weights leave this many degrees of freedom to each stretch of their width.
BARTLETT_DOF = 1.5
# No more than this share of a variance is restored, however short the record.
MOST_LOST = 0.75
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Line:
    """Steps on one line, with gaps cut to a ``reach`` that no sum over lags crosses."""

    places: Ints
    size: int

    @classmethod
    def of(cls, steps: Ints, reach: int) -> "Line":
        """Lay out increasing ``steps``."""
        places = np.minimum(np.diff(steps, prepend=steps[0]), reach).cumsum()
        return cls(places, fft.next_fast_len(int(places[-1]) + reach, real=True))

    def take(self, kept: Any) -> "Line":
        """Keep some of the steps."""
        return replace(self, places=self.places[kept])

    @cached_property
    def _index(self) -> Ints | slice:
        return as_index(self.places)

    def lay(self, values: Floats | Bools) -> Floats:
        """Put the last axis of ``values`` on the line, with 0 elsewhere."""
        return placed(values, self._index, self.size)

    def waves(self, values: Floats | Bools) -> Any:
        """Return the Fourier transform of values at its steps."""
        return fft.rfft(self.lay(values))

    def values(self, waves: Any) -> Floats:
        """Undo `waves`."""
        return picked(fft.irfft(waves, self.size), self._index)

    def lagged(self, early: Any, late: Any, count: int) -> Floats:
        """Return, from their `waves`, the products of one series with another 0, 1, ... later."""
        return fft.irfft(early.conj() * late, self.size)[..., :count]

    def weighing(self, weights: Floats) -> Any:
        """Return what multiplies `waves` to add up the values 0, 1, ... steps earlier."""
        return fft.rfft(weights, self.size)


def unfaded(course: Floats) -> Any:
    """Count the steps after a push through which a course, along the last axis, has not faded."""
    return np.cumprod(course[..., 1:] >= FADED, axis=-1).sum(axis=-1)


def _moving_sums(values: Floats, width: int) -> Floats:
    """Sum each value and the ``width - 1`` before it. Doubling is faster than a cumulative sum."""
    sums, summed = values.copy(), 1
    for digit in bin(width)[3:]:
        sums[..., summed:] += sums[..., :-summed]
        summed *= 2
        if digit == "1":
            sums[..., summed:] += values[..., :-summed]
            summed += 1
    return sums


@dataclass(frozen=True)
class Event:
    """What all outcomes share: the steps, the samples that are made of them, and the treatments.

    A sample is one step, or a season's mean over ``length`` steps.

    Attributes
    ----------
    steps, ends : Line
        The steps, and the last of each sample.
    length : int
    series : ndarray, shape (p, steps)
        The treatments' anomalies.
    phase : ndarray or None
        For seasons, each step's time of year from 0 to 1.
    longest : int
        A course is followed for at most so many steps.
    bound : int
        Only pushes fewer than so many steps before a sample's end count.
    ahead : range
        The steps from a sample's end to the start of the outcomes that will be asked for.
    groups : ndarray of bool, shape (groups, samples)
        Each has a slope of its own on each treatment.
    course : ndarray, shape (p, steps before a sample's end)
        Once `measured`: what a push adds to the sample, given no outcome's past.
    lag_weights : ndarray
        Those of `Projection.lag_weights`.
    """

    steps: Line
    ends: Line
    length: int
    series: Floats
    phase: Floats | None
    longest: int
    bound: int
    ahead: range
    groups: Bools
    course: Floats = field(default_factory=lambda: np.ones((1, 1)))
    lag_weights: Floats = field(default_factory=lambda: np.ones(1))

    @property
    def reach(self) -> int:
        """How many steps before a sample's end any push may count."""
        return min(self.longest + max(self.length, CLEAR + 1 - self.ahead.start), self.bound)

    @cached_property
    def waves(self) -> Any:
        """Those of the `series`."""
        return self.steps.waves(self.series)

    @cached_property
    def target(self) -> Any:
        """The waves of what a push is to foretell: the treatments' means over a sample's length.

        For a season they are weighed by an annual harmonic, since the course varies with the month.
        """
        if self.phase is None:
            return self.waves
        means = self.steps.values(self.waves * self.steps.weighing(np.ones(self.length)))
        turns = np.exp(2j * np.pi * self.phase)
        season = turns[self.steps.places.searchsorted(self.ends.places)].mean()
        return self.steps.waves(means / self.length * (1 + (turns / season).real))

    def by_group(self, values: Floats) -> Floats:
        """Give each of some series, of shape (cells, k, samples), a copy for each group."""
        if len(self.groups) == 1:
            return values
        return (values[:, :, None] * self.groups).reshape(len(values), -1, values.shape[-1])

    def follow(self, pushes: Any) -> tuple[Floats, Ints]:
        """Return the course of pushes with these waves, and for how many steps it is `unfaded`."""
        lasts = unfaded(self.steps.lagged(pushes, self.waves, self.longest + 1))
        return self.steps.lagged(pushes, self.target, self.reach), lasts

    def measured(self, design: Design, weights: Floats) -> "Event":
        """Add what follows from the pushes that a design leaves, given as a `Solver`'s weights."""
        if not design.holds_past:
            return replace(self, longest=0)
        course, lasts = self.follow(self.steps.take(design.rows).waves(weights))
        counted = np.arange(self.reach) < lasts[:, None] + self.length
        # A cell's own past changes the course, but not by much.
        event = replace(self, longest=min(self.longest, 2 * int(lasts.max()) + CLEAR))
        horizon = event.reach + self.length + max(self.ahead.stop, 0)
        return replace(
            event,
            course=(course * counted)[:, : counted.sum(axis=1).max()],
            lag_weights=Projection.of(design).lag_weights(horizon)[:, 0],
        )

    def unbiased(self, weights: Floats, ahead: int) -> Any:
        """Return the `Line.weighing` of pushes, with the bias over lags undone.

        That takes small multiples of later pushes, up to the end of an outcome so far ``ahead``.
        """
        later, line = max(ahead + self.length - 1, 0), self.steps
        lags = np.arange(self.reach)[:, None] - np.arange(-later, self.reach)
        spread = np.pad(self.lag_weights, (0, self.reach + later))[lags.clip(0)] * (lags >= 0)
        laid = np.zeros((*weights.shape[:-1], line.size))
        laid[..., np.arange(-later, self.reach)] = np.tensordot(weights, spread, 1)
        return fft.rfft(laid)

    @cached_property
    def _bartlett(self) -> tuple[int, Floats, Floats]:
        """The width of Bartlett's weights; and each slope's steps, and share of variance missed.

        Controls that persist leave the pushes slightly anticorrelated, and the influences sum to 0.
        """
        count = self.course.shape[1]
        width, lags = 2 * count - 1, np.arange(1, count)
        alike = np.array([np.correlate(a, a, "full")[count:] / (a @ a) for a in self.course])
        lost = 2 * alike.mean(axis=0) @ (self.lag_weights[lags] * (1 - lags / width))
        near = self.ends.waves(self.groups) * self.ends.weighing(np.ones(width)).conj()
        steps = np.tile(np.sum(self.steps.values(near) > 0.5, axis=1), len(self.series))
        return width, steps, np.minimum(lost + width / steps, MOST_LOST)

    @property
    def overlap(self) -> float:
        """In how many groups' events a step counts: 1 for eras or members, and 4 for seasons."""
        if self.course.shape[1] == 1:
            return 1.0
        return max(self._bartlett[1].sum() / self.series.size, 1.0)

    def with_memory(self, solution: Solution) -> Solution:
        """Let the pushes of one event be dependent, as real ones are within a season."""
        if self.course.shape[1] == 1:
            return solution
        width, steps, lost = self._bartlett
        sums = _moving_sums(self.steps.lay(solution.influence), width)
        dof = 1 / (1 / solution.dof + (width - 1) / (BARTLETT_DOF * steps))
        sums /= np.sqrt(width * (1 - lost))[:, None]
        if self.phase is None:
            # Over the whole year they are uncorrelated, so a smaller variance is mere chance.
            alone = np.vecdot(solution.influence, solution.influence)
            sums *= np.sqrt(alone / np.vecdot(sums, sums).clip(_TINY)).clip(1)[..., None]
        return Solution(solution.value, dof, sums)
