"""Ridge regression with one penalty for each block of columns, chosen by marginal likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Floats, Ints

# The lower bound keeps the normal equations solvable when the fit is exact.
PENALTY_RANGE = (1e-10, 1e4)
# A penalty that removes its block.
OFF = 1e12
MAX_UPDATES = 40


@dataclass(frozen=True)
class Ridge:
    """A solved ridge regression.

    Attributes
    ----------
    penalties : dict
        For each block, on the scale of the mean squared error.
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
    design: Floats,
    response: Floats,
    blocks: Mapping[str, Ints],
    fixed: Mapping[str, float],
    fixed_effects: int = 0,
) -> Ridge:
    """Regress ``response`` on ``design``, tuning the penalties that are not ``fixed``.

    Columns in none of the ``blocks`` go unpenalised and must be linearly independent. The
    arrays have lost ``absorbed`` degrees of freedom already.
    """
    n, p = design.shape
    gram, moment = design.T @ design, design.T @ response
    shrunk = np.concatenate([np.empty(0, dtype=int), *blocks.values()])
    free = np.setdiff1d(np.arange(p), shrunk)
    sizes = [len(columns) for columns in blocks.values()]

    # Eliminating the unpenalised columns once leaves a small system to iterate on.
    joint = np.block([[gram, moment[:, None]], [moment, response @ response]])
    rest = np.append(shrunk, p)
    root = linalg.cholesky(gram[np.ix_(free, free)], lower=True)
    explained = linalg.solve_triangular(root, joint[np.ix_(free, rest)], lower=True)
    reduced = joint[np.ix_(rest, rest)] - explained.T @ explained

    dof = n - len(free) - fixed_effects
    penalties, misfit, deviance = _tune(reduced / n, dof, list(blocks), sizes, fixed)
    diagonal = np.zeros(p)
    diagonal[shrunk] = n * np.repeat(penalties, sizes)
    normal = gram + np.diag(diagonal)
    coefficients = linalg.cho_solve(linalg.cho_factor(normal), moment)
    named = dict(zip(blocks, penalties.tolist(), strict=True))
    return Ridge(coefficients, named, diagonal, normal, misfit * n / dof, deviance)


def _tune(
    joint: Floats, dof: int, names: list[str], sizes: list[int], fixed: Mapping[str, float]
) -> tuple[Floats, float, float]:
    """Climb the restricted likelihood by MacKay's fixed-point updates."""
    gram, moment, total = joint[:-1, :-1], joint[:-1, -1], joint[-1, -1]
    if not names:
        return np.empty(0), max(total, 0), dof * np.log(max(total, 1e-12))
    block = np.repeat(np.arange(len(names)), sizes)
    tuned = np.array([name not in fixed for name in names])
    # A prior that leaves the treatment one curved degree of freedom. Without it a weak bend is
    # shrunk to nothing, and the band claims that the curve is known to be straight.
    prior = np.array([name == "treatment" for name in names], dtype=float)
    proposal = np.array([fixed.get(name, 1e-3) for name in names], dtype=float)
    penalties, deviance = proposal, np.inf
    for _ in range(MAX_UPDATES):
        penalties, previous = proposal, deviance
        root = linalg.cholesky(gram + np.diag(penalties[block]), lower=True, check_finite=False)
        inverse = linalg.lapack.dtrtri(root, lower=True)[0]
        coefficients = inverse.T @ (inverse @ moment)
        misfit = max(total - moment @ coefficients, 1e-12)
        deviance = dof * np.log(misfit) + 2 * np.log(root.diagonal()).sum()
        deviance += (prior - sizes) @ np.log(penalties)
        if abs(previous - deviance) < 0.01:
            break
        used = sizes - penalties * np.bincount(block, (inverse**2).sum(axis=0))
        earned = penalties * np.bincount(block, coefficients**2) * dof / misfit + prior
        update = penalties * np.maximum(used, 1e-9) / np.maximum(earned, 1e-9)
        proposal = np.where(tuned, update.clip(*PENALTY_RANGE), penalties)
    return penalties, float(misfit), float(deviance)
