"""The effect of the treatment on the outcome, with errors that allow for persistence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.regression.persistence import Noise, fit_noise
from xpcf.core.regression.solver import Estimate, solve, solve_partialled

# This many components below a gap show how whitening amplifies the noise of the cells.
NOISE_SAMPLE = 50
# Noise under this share of the components' variance is ignored. As in Fuller's estimator, the
# correction never takes more than the second share.
NEGLIGIBLE_NOISE, MOST_NOISE = 0.01, 0.9


@dataclass(frozen=True)
class Samples:
    """The two series of a study, and what is adjusted for besides the field.

    Attributes
    ----------
    treatment, outcome : ndarray, shape (n,)
    controls : ndarray, shape (n, q)
        Orthonormal basis of the constant, trend, season and covariates.
    steps : ndarray of int, shape (n,)
        Increasing positions in time.
    """

    treatment: Floats
    outcome: Floats
    controls: Floats
    steps: Ints

    @property
    def dof(self) -> int:
        """Samples, less controls."""
        return len(self.steps) - self.controls.shape[1]


@dataclass(frozen=True)
class Regression:
    """The regression behind an effect: enough to question it without the field."""

    samples: Samples
    components: Floats
    noise: Noise


def least_squares(samples: Samples, adjustment: Floats) -> Estimate:
    """Return the ordinary least-squares slope, with an error that allows for persistence."""
    x, y, basis = samples.treatment, samples.outcome, orthonormal(samples.controls, adjustment)
    fitted, noise = solve(x, y, basis), fit_noise(y, (basis, x), samples.steps)
    if not noise.partial.size:
        return fitted.estimate()
    white = solve(noise.whiten(x), noise.whiten(y), orthonormal(noise.whiten(basis)))
    weights = noise.innovation_weights(fitted.weights)
    estimate = replace(white, value=fitted.value, weights=weights).estimate()
    # The error now leans on the fitted memory, which only the independent samples pin down.
    independent = float(len(weights) * (fitted.weights @ fitted.weights) / (weights @ weights))
    return replace(estimate, dof=min(estimate.dof, max(independent, 3)))


@dataclass(frozen=True)
class Adjustment:
    """Generalised least squares on a growing number of principal components.

    Attributes
    ----------
    regression : Regression
        At the chosen rank. Its noise model whitens every rank alike.
    path : Estimate
        The effect at rank 0, 1, 2, ...
    corrected : bool
        Whether the noise in the components was large enough to correct for.
    """

    regression: Regression
    path: Estimate
    corrected: bool

    @property
    def effect(self) -> Estimate:
        """The estimate at the chosen rank."""
        return self.path[self.regression.components.shape[1]]


def adjust(
    samples: Samples, components: Floats, rank: int, last: int, noise_share: Floats
) -> Adjustment:
    """Estimate the effect at ranks 0 to ``last``, with the noise model of ``rank``.

    ``components`` are orthonormal. ``noise_share`` is, for those above a noise floor, the share
    of their variance that is cell noise; the components after them show what that noise is like.
    """
    design = samples.controls, samples.treatment, components[:, :rank]
    noise = fit_noise(samples.outcome, design, samples.steps)
    controls = orthonormal(noise.whiten(samples.controls))
    x, y = (residual(noise.whiten(v), controls) for v in (samples.treatment, samples.outcome))
    white = residual(noise.whiten(components[:, :last]), controls)
    error = np.zeros(last)
    if gap := len(noise_share):
        gain = np.mean(np.sum(noise.whiten(components[:, gap : gap + NOISE_SAMPLE]) ** 2, axis=0))
        error[:gap] = _correctable(gain * noise_share[:last], white[:, :gap], x)
    # The ridge lets a covariate repeat a component.
    root = linalg.cholesky(white.T @ white + np.diag(1e-12 - error))
    directions = linalg.solve_triangular(root, white.T, trans="T", overwrite_b=True)
    x_rest, y_rest, leverage, path = x, y, np.einsum("ij,ij->i", controls, controls), []
    for direction in [np.zeros(len(x)), *directions]:
        x_rest, y_rest = x_rest - direction * (direction @ x), y_rest - direction * (direction @ y)
        leverage = leverage + direction**2
        fitted = solve_partialled(x_rest, y_rest, leverage, x, y)
        path.append(fitted.estimate(len(noise.partial)))
    regression = Regression(samples, components[:, :rank], noise)
    return Adjustment(regression, Estimate.stack(path), bool(error.any()))


def _correctable(error: Floats, components: Floats, x: Floats) -> Floats:
    """Return how much of the components' sums of squares to discount as measurement error.

    Noise in the components leaves part of the confounder unadjusted, and whitening amplifies it.
    """
    rest = residual(components, x[:, None] / np.linalg.norm(x))
    share = np.linalg.eigvalsh(np.linalg.pinv(rest.T @ rest) * np.sqrt(np.outer(error, error)))
    if np.median(share) < NEGLIGIBLE_NOISE:
        return np.zeros_like(error)
    return error * min(1, MOST_NOISE / share.max())
