"""The effect of one treatment on one outcome, under a design that has been chosen."""

from dataclasses import dataclass, replace

import numpy as np

from xpcf.core.arrays import Floats, Ints, fill
from xpcf.core.regression.candidates import Past
from xpcf.core.regression.design import Adjustment, Design
from xpcf.core.regression.projection import Projection
from xpcf.core.regression.shrinkage import shrunk_effect
from xpcf.core.regression.solver import Estimate, Solution, by_rank, solve
from xpcf.core.spectrum import SPARE_DOF, Spectrum
from xpcf.errors import InputError


@dataclass(frozen=True)
class Correction:
    """What noisy PCs or a short record add to a slope, and to its variance."""

    shift: float = 0.0
    variance: float = 0.0


@dataclass(frozen=True)
class Regression:
    """A design with its two series: enough to question an effect without the field.

    At a lag, the outcome holds the small multiples of its earlier values that undo the bias.
    """

    design: Design
    treatment: Floats
    outcome: Floats

    @classmethod
    def of(cls, design: Design, treatment: Floats, outcome: Floats, past: Past) -> "Regression":
        """Take the design's rows of a study's series."""
        rows, horizon = design.rows, past.horizon
        outcome = outcome[rows]
        if horizon and design.holds_past:
            weights = Projection.of(design).lag_weights(horizon)[1:, 0]
            earlier = [past.series(back - horizon)[rows, -1] for back in range(1, horizon + 1)]
            outcome = outcome + fill(np.transpose(earlier)) @ weights
        return cls(design, treatment[rows], outcome)

    def instrumented(self, instrument: Floats) -> "Regression":
        """Take the first stage's residual out of the treatment, and its effect out of the outcome.

        Least squares then has the estimate and residuals of two stages, and so has every check.
        """
        design, x, y = self.design, self.treatment, self.outcome
        rest, value = design.adding(instrument).residuals(x), solve(design, x, y, instrument).value
        return Regression(design, x - rest, y - np.nan_to_num(value) * rest)

    def within(self, rows: Ints) -> "Regression":
        """Return the regression of a study that has kept only some ``rows``."""
        kept = np.isin(np.flatnonzero(self.design.rows), rows)
        design = replace(self.design.take(kept), rows=self.design.rows[rows])
        return Regression(design, self.treatment[kept], self.outcome[kept])

    def given(self, components: Floats) -> "Regression":
        """Adjust in full, and with no correction, for other columns in the place of the PCs."""
        return replace(self, design=self.design.given(components))

    def solve(self) -> Solution:
        """Return the treatment's coefficient."""
        return solve(self.design, self.treatment, self.outcome)

    def correction(self, effect: Estimate) -> Correction:
        """Return what takes its own coefficient to an ``effect``. It never narrows the interval."""
        own = self.solve().estimate
        return Correction(effect.value - own.value, max(effect.stderr**2 - own.stderr**2, 0))


@dataclass(frozen=True)
class Effect:
    """An estimated effect.

    Attributes
    ----------
    regression : Regression
        With whole PCs that are taken as exact. Those of a short record are the most discounted.
    solution : Solution
    by_rank : Estimate
        The effect given 0, 1, 2, ... PCs, with the same controls and whitening, if it was wanted.
    rank : int
    effective_rank : float
        The sum of the parts in which the PCs were adjusted for.
    """

    regression: Regression
    solution: Solution
    by_rank: Estimate
    rank: int
    effective_rank: float


def estimate_effect(regression: Regression, spectrum: Spectrum, last: int | None = None) -> Effect:
    """Estimate the effect and, if there is a ``last`` rank, those from 0 to about that."""
    design, x, y = regression.design, regression.treatment, regression.outcome
    if design.adjustment is Adjustment.SHRUNK:
        solution, ranks, components, parts = shrunk_effect(design, x, y, spectrum)
        return Effect(regression.given(components), solution, ranks, len(ranks.value) - 1, parts)
    # A copy, since a result should not keep the basis of a long record.
    solution, rank = solve(wider := replace(design), x, y), design.components.shape[1]
    if np.isnan(solution.value):
        raise InputError(
            "The field and the other controls leave nothing of the treatment or of the outcome. "
            "Pass series with variation of their own, or lower rank= or history=."
        )
    path = Estimate.stack([solution.estimate])
    if last is not None:
        if (last := min(last, design.given(None).dof - 2 * SPARE_DOF)) > rank:
            wider = replace(design, components=spectrum.vectors[design.rows, :last])
        path, own = by_rank(wider, x, y), solution.estimate
        path.value[rank], path.stderr[rank], path.dof[rank] = own.value, own.stderr, own.dof
    return Effect(regression.given(design.components), solution, path, rank, rank)


def least_squares(design: Design, treatment: Floats, outcome: Floats) -> Estimate:
    """Return the ordinary least-squares slope, with an error that allows for persistence."""
    return solve(design.with_persistence_of(treatment), treatment, outcome).estimate
