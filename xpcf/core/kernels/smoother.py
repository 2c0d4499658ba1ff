"""Ridge regression of many series on one set of features, without forming the hat matrix."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Floats, residual
from xpcf.core.fixed_effects import FixedEffects

PENALTIES = np.logspace(-8, 1, 19)
# Plain generalised cross-validation now and then picks a penalty far too small.
DOF_COST = 1.4


@dataclass(frozen=True)
class Smoother:
    """The map from a series to its fitted values.

    Attributes
    ----------
    basis : ndarray, shape (n, m)
        Orthonormal.
    shrinkage : ndarray, shape (m,)
        The share of each of those directions that the regression keeps.
    fixed_effects : FixedEffects
        Further terms, which are fitted in full.
    """

    basis: Floats
    shrinkage: Floats
    penalty: float
    fixed_effects: FixedEffects

    @classmethod
    def fit(
        cls,
        free: Floats,
        features: Floats,
        targets: Floats,
        fixed_effects: FixedEffects,
        penalty: float | None = None,
    ) -> "Smoother":
        """Shrink ``features`` but not the orthonormal ``free``; cross-validate on ``targets``."""
        n = len(features)
        features, targets = (
            residual(fixed_effects.remove(features), free),
            fixed_effects.remove(targets),
        )
        variances, rotation = np.linalg.eigh(features.T @ features / n)
        kept = variances > 1e-11
        variances = variances[kept]
        basis = features @ (rotation[:, kept] / np.sqrt(n * variances))
        explained = ((basis.T @ targets) ** 2).sum(axis=1)
        total = (targets**2).sum() - ((free.T @ targets) ** 2).sum()

        def score(penalty: float) -> float:
            lost = penalty / (variances + penalty)
            dof = n - fixed_effects.rank - free.shape[1] - DOF_COST * (1 - lost).sum()
            return (total - (1 - lost**2) @ explained) / dof**2 if dof > 0 else np.inf

        penalty = penalty or float(min(PENALTIES, key=score))
        shrinkage = np.append(np.ones(free.shape[1]), variances / (variances + penalty))
        return cls(np.hstack([free, basis]), shrinkage, penalty, fixed_effects)

    def __call__(self, values: Floats) -> Floats:
        """Return the fitted values of each column."""
        left = self.fixed_effects.remove(values)
        return self.basis @ (self.shrinkage[:, None] * (self.basis.T @ left)) + (values - left)

    def held_out(self, values: Floats) -> Floats:
        """Predict each row from all the others."""
        leverage = self.fixed_effects.added_to(self.basis**2 @ self.shrinkage)
        return values - (values - self(values)) / (1 - leverage.clip(max=0.99)[:, None])
