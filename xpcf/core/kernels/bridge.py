"""Bridge functions: models of the outcome whose errors no instrument can predict.

The instrument is the treatment together with a second proxy (KPV, PMMR) or with the outcome
itself (SKPV, SPMMR). With ``loss`` the two-stage or the moment loss, the estimate minimises

    loss + anchor * (squared error + penalties of the plain regression),

so it runs from the plain regression at a large anchor to the exact bridge at a small one.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.kernels.features import strongest_pairs
from xpcf.core.kernels.inputs import Tuning
from xpcf.core.kernels.regression import Design, Fit

FIRST_STAGE_PENALTIES = np.logspace(-8, 0, 17)
ANCHORS = np.logspace(-2, 3, 101)
REACH = 0.75
EPS = 0.0


@dataclass(frozen=True)
class FirstStage:
    """Kernel ridge regression on the instruments, as a smoother of samples.

    Attributes
    ----------
    basis : ndarray, shape (n, m)
        Orthonormal.
    shrinkage : ndarray, shape (m,)
        The share of each of those directions that the regression keeps.
    """

    basis: Floats
    shrinkage: Floats
    penalty: float

    @classmethod
    def fit(
        cls, curve: Design, instrument: Floats, targets: Floats, tuning: Tuning
    ) -> "FirstStage":
        """Regress on the product of two kernels, with a penalty by generalised cross-validation.

        ``curve`` gives the treatment's features and ``instrument`` the other variable's.
        """
        terms, n = curve.curve, len(targets)
        free = orthonormal(np.hstack([terms.values[:, : terms.free], curve.adjust]))
        left, right = strongest_pairs(terms.values, instrument, tuning)
        products = terms.values[:, left] * instrument[:, right]
        features = residual(np.hstack([terms.values[:, terms.free :], instrument, products]), free)
        variances, rotation = np.linalg.eigh(features.T @ features / n)
        kept = variances > 1e-11
        variances, smooth = (
            variances[kept],
            features @ (rotation[:, kept] / np.sqrt(n * variances[kept])),
        )

        def cross_validation(penalty: float) -> float:
            lost = penalty / (variances + penalty)
            dof = n - free.shape[1] - 1.4 * (1 - lost).sum()
            return (total - (1 - lost**2) @ explained) / dof**2 if dof > 0 else np.inf

        explained = ((smooth.T @ targets) ** 2).sum(axis=1)
        total = (residual(targets, free) ** 2).sum()
        penalty = tuning.regularization.get("first_stage") or min(
            FIRST_STAGE_PENALTIES, key=cross_validation
        )
        shrinkage = np.append(np.ones(free.shape[1]), variances / (variances + penalty))
        return cls(np.hstack([free, smooth]), shrinkage, float(penalty))

    def __call__(self, values: Floats) -> Floats:
        """Return the fitted values of each column."""
        return self.basis @ (self.shrinkage[:, None] * (self.basis.T @ values))


@dataclass(frozen=True)
class Bridge:
    """The normal equations of a bridge function, for any anchor.

    Attributes
    ----------
    predicted : ndarray, shape (n, p)
        The regressors as the first stage predicts them.
    loss, plain : tuple of ndarray
        Matrix and right-hand side, for the bridge's loss and for the plain regression.
    """

    predicted: Floats
    loss: tuple[Floats, Floats]
    plain: tuple[Floats, Floats]

    @classmethod
    def build(cls, pilot: Fit, outcome: Floats, stage: FirstStage, *, two_stage: bool) -> "Bridge":
        """Set up the two-stage loss (KPV, SKPV) or the moment loss (PMMR, SPMMR)."""
        matrix = pilot.design.matrix
        if two_stage:
            predicted = replace(pilot.design, proxy=stage(pilot.design.proxy)).matrix
            gram = predicted.T @ predicted
        else:
            predicted = stage(matrix)
            gram = predicted.T @ matrix
        plain = matrix.T @ matrix + np.diag(pilot.ridge.diagonal)
        gram = gram + EPS * np.diag(pilot.ridge.diagonal)
        return cls(predicted, (gram, predicted.T @ outcome), (plain, matrix.T @ outcome))

    def matrix(self, anchor: float) -> Floats:
        """Return the matrix of the normal equations."""
        return self.loss[0] + anchor * self.plain[0]

    def solve(self, anchors: Floats) -> Floats:
        """Return the coefficients for each anchor, one to a column."""
        strengths, modes = linalg.eigh(self.loss[0], self.plain[0])
        moments = (modes.T @ self.loss[1])[:, None] + np.outer(modes.T @ self.plain[1], anchors)
        return modes @ (moments / (strengths.clip(0)[:, None] + anchors))


def safe_anchor(bridge: Bridge, pilot: Fit, unadjusted: Floats) -> float:
    """Return the weakest anchor that keeps the curve within `REACH` of the regression's."""
    terms = pilot.design.curve.values[: len(unadjusted)]
    k = terms.shape[1]
    start = pilot.ridge.coefficients[:k]
    moves = bridge.solve(ANCHORS)[:k] - start[:, None]
    distances = np.einsum("ia,ij,ja->a", moves, terms.T @ terms, moves)
    too_far = distances > REACH**2 * ((terms @ start - unadjusted) ** 2).sum()
    first = np.flatnonzero(too_far).max(initial=-1) + 1
    return float(ANCHORS[min(first, len(ANCHORS) - 1)])
