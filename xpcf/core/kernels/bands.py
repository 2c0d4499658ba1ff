"""The sampling error of a curve, for noise that may persist in time and vary in size."""

import numpy as np
from scipy import linalg, stats

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.kernels.regression import Design, Problem, residual_noise
from xpcf.core.persistence import Noise, fit_noise


def margin(
    problem: Problem,
    design: Design,
    coefficients: Floats,
    *,
    instruments: Floats,
    normal: Floats,
    penalty: Floats,
    filtered: Noise | None,
    calendar: Floats,
    confidence: float,
) -> Floats:
    """Return ``M`` such that the band's half-width is the norm of ``curve terms @ M``."""
    n, k = design.curve.values.shape
    inverse = linalg.cho_solve(linalg.cho_factor(normal), np.eye(len(normal)))
    weights = instruments @ inverse
    errors = problem.outcome - design.matrix @ coefficients
    if filtered is None:
        leverage = np.einsum("ij,ij->i", weights, design.matrix)
        noise = residual_noise(problem, design, coefficients)
        weights = noise.innovation_weights(weights[:, :k])
    else:
        noise = filtered
        leverage = np.einsum("ij,ij->i", weights, noise.whiten(design.matrix))
        weights = weights[:, :k]
    leverage = leverage.clip(0, 0.99)
    innovations = noise.whiten(errors) / np.sqrt(1 - leverage)
    influence = weights * innovations[:, None]

    departures = residual(design.individual_curves(coefficients), orthonormal(calendar))
    memory = fit_noise(departures[:, 0], np.column_stack([np.ones(n), calendar]), problem.steps)
    influence += memory.innovation_weights(np.full(n, 1 / n))[:, None] * memory.whiten(departures)

    bias = inverse[:k] * np.sqrt(penalty * np.mean(innovations**2))
    root = np.linalg.qr(np.vstack([influence, bias.T]), mode="r").T
    return root * stats.t.ppf((1 + confidence) / 2, max(n - leverage.sum(), 1))
