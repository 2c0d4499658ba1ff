"""Ridge regression whose penalties come from the data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Floats, Ints, residual
from xpcf.core.fixed_effects import FixedEffects

# The lower bound keeps the normal equations solvable when the fit is exact.
PENALTY_RANGE = (1e-10, 1e4)
# A penalty that removes its columns.
OFF = 1e12
MAX_UPDATES = 40
SMOOTHER_PENALTIES = np.logspace(-8, 1, 19)
# Plain generalised cross-validation now and then picks a penalty far too small.
DOF_COST = 1.4


@dataclass(frozen=True)
class Ridge:
    """A solved ridge regression.

    Attributes
    ----------
    penalties : dict
        For each group of columns, on the scale of the mean squared error.
    diagonal : ndarray, shape (p,)
        What the penalties add to the diagonal of the normal equations.
    normal : ndarray, shape (p, p)
        The matrix of those equations.
    variance : float
        The estimated variance of the noise.
    deviance : float
        -2 log restricted likelihood, up to a constant that depends on the unpenalised columns.
    """

    coefficients: Floats
    penalties: dict[str, float]
    diagonal: Floats
    normal: Floats
    variance: float
    deviance: float


def fit_ridge(
    regressors: Floats,
    response: Floats,
    groups: Mapping[str, Ints],
    fixed: Mapping[str, float],
    lost: int = 0,
) -> Ridge:
    """Regress with one penalty to a group, chosen by marginal likelihood unless it is ``fixed``.

    Columns in none of the ``groups`` go unpenalised and must be linearly independent. The
    arrays have lost ``lost`` degrees of freedom already.
    """
    n, p = regressors.shape
    gram, moment = regressors.T @ regressors, regressors.T @ response
    shrunk = np.concatenate([np.empty(0, dtype=int), *groups.values()])
    free = np.setdiff1d(np.arange(p), shrunk)
    sizes = [len(columns) for columns in groups.values()]

    # Eliminating the unpenalised columns once leaves a small system to iterate on.
    joint = np.block([[gram, moment[:, None]], [moment, response @ response]])
    rest = np.append(shrunk, p)
    root = linalg.cholesky(gram[np.ix_(free, free)], lower=True)
    explained = linalg.solve_triangular(root, joint[np.ix_(free, rest)], lower=True)
    reduced = joint[np.ix_(rest, rest)] - explained.T @ explained

    dof = n - len(free) - lost
    penalties, misfit, deviance = _tune(reduced / n, dof, list(groups), sizes, fixed)
    diagonal = np.zeros(p)
    diagonal[shrunk] = n * np.repeat(penalties, sizes)
    normal = gram + np.diag(diagonal)
    coefficients = linalg.cho_solve(linalg.cho_factor(normal), moment)
    named = dict(zip(groups, penalties.tolist(), strict=True))
    return Ridge(coefficients, named, diagonal, normal, misfit * n / dof, deviance)


def _tune(
    joint: Floats, dof: int, names: list[str], sizes: list[int], fixed: Mapping[str, float]
) -> tuple[Floats, float, float]:
    """Climb the restricted likelihood by MacKay's fixed-point updates."""
    gram, moment, total = joint[:-1, :-1], joint[:-1, -1], joint[-1, -1]
    if not names:
        return np.empty(0), max(total, 0), dof * np.log(max(total, 1e-12))
    group = np.repeat(np.arange(len(names)), sizes)
    tuned = np.array([name not in fixed for name in names])
    # A prior that leaves the treatment one curved degree of freedom. Without it a weak bend is
    # shrunk to nothing, and the band claims that the curve is known to be straight.
    prior = np.array([name == "treatment" for name in names], dtype=float)
    proposal = np.array([fixed.get(name, 1e-3) for name in names], dtype=float)
    penalties, deviance = proposal, np.inf
    for _ in range(MAX_UPDATES):
        penalties, previous = proposal, deviance
        root = linalg.cholesky(gram + np.diag(penalties[group]), lower=True, check_finite=False)
        inverse = linalg.lapack.dtrtri(root, lower=True)[0]
        coefficients = inverse.T @ (inverse @ moment)
        misfit = max(total - moment @ coefficients, 1e-12)
        deviance = dof * np.log(misfit) + 2 * np.log(root.diagonal()).sum()
        deviance += (prior - sizes) @ np.log(penalties)
        if abs(previous - deviance) < 0.01:
            break
        used = sizes - penalties * np.bincount(group, (inverse**2).sum(axis=0))
        earned = penalties * np.bincount(group, coefficients**2) * dof / misfit + prior
        update = penalties * np.maximum(used, 1e-9) / np.maximum(earned, 1e-9)
        proposal = np.where(tuned, update.clip(*PENALTY_RANGE), penalties)
    return penalties, float(misfit), float(deviance)


@dataclass(frozen=True)
class Smoother:
    """The map from any series to its fitted values, without forming the hat matrix.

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

        penalty = penalty or float(min(SMOOTHER_PENALTIES, key=score))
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
