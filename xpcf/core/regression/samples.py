"""The arrays of a regression."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, orthonormal
from xpcf.core.fixed_effects import FixedEffects


@dataclass(frozen=True)
class Samples:
    """The series of a study, and what is adjusted for besides the field.

    Attributes
    ----------
    treatment : ndarray, shape (n,) or (n, p)
    outcome : ndarray of shape (n,), or None
        None if there are many outcomes, which are read later.
    controls : ndarray, shape (n, q)
        Orthonormal basis of the constant, trend, season and covariates.
    steps : ndarray of int, shape (n,)
        Increasing positions in time.
    absorbed : FixedEffects
        The further terms of an ensemble, which series and controls have lost already.
    """

    treatment: Floats
    outcome: Any
    controls: Floats
    steps: Ints
    absorbed: FixedEffects = field(default_factory=FixedEffects)

    @property
    def dof(self) -> int:
        """Samples, less controls."""
        return len(self.steps) - self.controls.shape[1] - self.absorbed.rank

    def spare(self, basis: Floats) -> int:
        """Return the degrees of freedom that a ``basis`` of controls leaves of its samples."""
        return round(len(basis) * (1 - self.absorbed.share)) - basis.shape[1]

    @property
    def series(self) -> Floats:
        """The treatments and then the outcome, side by side in a new array."""
        return np.column_stack([self.treatment, *([] if self.outcome is None else [self.outcome])])

    def given(self, more: Floats, rows: Bools) -> "Samples":
        """Keep some samples, and add controls."""
        if rows.all() and not more.size:
            return self
        absorbed, more = self.absorbed.take(rows), more[rows] - more[rows].mean(axis=0)
        outcome = None if self.outcome is None else absorbed.remove(self.outcome[rows])
        controls = orthonormal(self.controls[rows], more, through=absorbed.remove)
        treatment = absorbed.remove(self.treatment[rows])
        return Samples(treatment, outcome, controls, self.steps[rows], absorbed)
