"""The arrays of a regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, orthonormal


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
    """

    treatment: Floats
    outcome: Any
    controls: Floats
    steps: Ints

    @property
    def dof(self) -> int:
        """Samples, less controls."""
        return len(self.steps) - self.controls.shape[1]

    @property
    def series(self) -> Floats:
        """The treatments and then the outcome, side by side in a new array."""
        return np.column_stack([self.treatment, *([] if self.outcome is None else [self.outcome])])

    def given(self, more: Floats, rows: Bools) -> "Samples":
        """Keep some samples, and add controls."""
        if rows.all() and not more.size:
            return self
        outcome = None if self.outcome is None else self.outcome[rows]
        controls = orthonormal(self.controls[rows], more[rows] - more[rows].mean(axis=0))
        return Samples(self.treatment[rows], outcome, controls, self.steps[rows])
