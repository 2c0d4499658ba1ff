"""The sampling error of a curve, for noise that may persist in time and vary in size."""

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.kernels.design import Problem
from xpcf.core.kernels.regression import Fit, residual_noise
from xpcf.core.regression.persistence import fit_noise

# The penalties and bandwidths are themselves estimates. With the shrinkage taken at face value,
# 95% bands cover about 90% in short or skewed records.
SHRINKAGE_ALLOWANCE = 2.0


def margin(problem: Problem, fit: Fit, calendar: Floats, confidence: float) -> Floats:
    """Return ``M`` such that the band's half-width is the norm of ``curve terms @ M``.

    Three errors add up: the outcome's noise, by a sandwich over its whitened innovations; the
    average over a finite sample of confounders; and the shrinkage, as large as the penalties imply.

    Parameters
    ----------
    calendar : ndarray, shape (n, q)
        Trend and season. They are not sampled, so their average has no error.
    """
    design, k = fit.design, fit.design.curve.size
    inverse = np.linalg.inv(fit.ridge.normal)
    weights = fit.instruments @ inverse
    if fit.noise is None:
        noise = residual_noise(problem, fit)
        leverage = np.einsum("ij,ij->i", weights, design.matrix)
        weights = noise.innovation_weights(weights[:, :k])
    else:
        noise = fit.noise
        leverage = np.einsum("ij,ij->i", weights, fit.instruments)
        weights = weights[:, :k]
    leverage = leverage.clip(0, 0.99)
    innovations = noise.whiten(problem.outcome - fit.fitted) / np.sqrt(1 - leverage)
    # Where a few samples hold up the curve, their own residuals understate the noise still more.
    innovations *= np.sqrt(np.maximum((1 - leverage.mean()) / (1 - leverage), 1))

    influence = weights * innovations[:, None]
    influence += _averaging_influence(problem, fit, calendar)
    prior = SHRINKAGE_ALLOWANCE * np.sqrt(fit.ridge.diagonal * np.mean(innovations**2))
    shrinkage = inverse[:, :k] * prior[:, None]
    root = np.asarray(np.linalg.qr(np.vstack([influence, shrinkage]), mode="r")).T
    dof = max(len(leverage) - leverage.sum(), 1)
    return root * special.stdtrit(dof, (1 + confidence) / 2)


def _averaging_influence(problem: Problem, fit: Fit, calendar: Floats) -> Floats:
    """Return what each time step's new information adds to the average over the confounders."""
    n = len(calendar)
    fixed = orthonormal(np.column_stack([np.ones(n), calendar]))
    departures = residual(fit.design.departures(fit.ridge.coefficients), fixed)
    if np.abs(departures).max() < 1e-8:
        return np.zeros_like(departures)
    memory = fit_noise(departures[:, 0], fixed, problem.steps)
    return memory.innovation_weights(np.full(n, 1 / n))[:, None] * memory.whiten(departures)
