"""The sampling error of a curve, for noise that may persist in time and vary in size."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, orthonormal, residual
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.kernels.design import Problem
from xpcf.core.kernels.regression import Fit, residual_noise
from xpcf.core.regression.autoregression import Autoregression, fit_autoregression

# The penalties and bandwidths are themselves estimates. With the shrinkage taken at face value,
# 95% bands cover about 90% in short or skewed records.
SHRINKAGE_ALLOWANCE = 2.0
# A sample that is fitted exactly would otherwise have noise without bound.
MOST_LEVERAGE = 0.99


@dataclass(frozen=True)
class Errors:
    """The persistence of a fit's noise, which was either filtered out before fitting or left in.

    Members that depend on each other raise every variance by the factor ``clustering``.
    """

    noise: Autoregression
    whitened: bool
    fixed_effects: FixedEffects
    clustering: float = 1.0

    @classmethod
    def of(cls, problem: Problem, fit: Fit) -> "Errors":
        """Take the fit's own model of the noise, or else make one from its residuals."""
        noise, fixed = fit.noise or residual_noise(problem, fit), problem.fixed_effects
        errors = cls(noise, fit.noise is not None, fixed)
        if not fixed:
            return errors
        # The factor of a straight line, since a curve's level has no error within a time step.
        adjusted = errors.as_fitted(np.c_[np.ones(len(problem.steps)), problem.adjust])
        line = residual(errors.as_fitted(problem.treatment), orthonormal(adjusted))
        residuals = errors.as_fitted(problem.outcome - fit.fitted)
        influence = errors.weights(line) * errors.innovations(residuals, 0 * residuals)
        return replace(errors, clustering=max(float(fixed.clustering(influence)), 1))

    def as_fitted(self, values: Floats) -> Floats:
        """Take the absorbed terms out of some columns, and filter them as the fit's own were."""
        values = self.fixed_effects.remove(values)
        return self.noise.whiten(values) if self.whitened else values

    def leverage(self, weights: Floats, regressors: Floats) -> Floats:
        """Return the diagonal of ``regressors @ weights.T``, with that of the absorbed terms."""
        return self.fixed_effects.added_to(np.einsum("ij,ij->i", weights, regressors))

    def weights(self, weights: Floats) -> Floats:
        """Turn weights on the outcome, as it was fitted, into weights on the innovations."""
        return weights if self.whitened else self.noise.innovation_weights(weights)

    def innovations(self, residuals: Floats, leverage: Floats) -> Floats:
        """Return the uncorrelated part of residuals, restored to the size of the noise."""
        white = residuals if self.whitened else self.noise.whiten(residuals)
        return white * np.sqrt(self.clustering / (1 - leverage.clip(0, MOST_LEVERAGE)))


def margin(
    problem: Problem, fit: Fit, errors: Errors, calendar: Floats, confidence: float
) -> Floats:
    """Return ``M`` such that the band's half-width is the norm of ``curve terms @ M``.

    These errors add up: the outcome's noise, by a sandwich over its whitened innovations; the
    average over a finite sample of confounders; the shrinkage, as large as the penalties imply; and
    that of any correction of the slope.

    Parameters
    ----------
    calendar : ndarray, shape (n, q)
        Trend and season. They are not sampled, so their average has no error.
    """
    design, k = fit.design, fit.design.curve.size
    inverse = np.linalg.inv(fit.ridge.normal)
    weights = fit.instruments @ inverse
    leverage = errors.leverage(weights, errors.as_fitted(design.matrix))
    leverage = leverage.clip(0, MOST_LEVERAGE)
    innovations = cautious_innovations(
        errors, errors.as_fitted(problem.outcome - fit.fitted), leverage
    )

    influence = errors.weights(weights[:, :k]) * innovations[:, None]
    influence += averaging_influence(problem, fit, calendar)
    prior = SHRINKAGE_ALLOWANCE * np.sqrt(fit.ridge.diagonal * np.mean(innovations**2))
    shrinkage = inverse[:, :k] * prior[:, None]
    line = np.linalg.lstsq(design.curve.values, problem.treatment - problem.treatment.mean())[0]
    parts = np.vstack([influence, shrinkage, problem.slope_error * line])
    root = np.asarray(np.linalg.qr(parts, mode="r")).T
    dof = max(len(leverage) - leverage.sum(), 1)
    return root * special.stdtrit(dof, (1 + confidence) / 2)


def cautious_innovations(errors: Errors, residuals: Floats, leverage: Floats) -> Floats:
    """Return the innovations, enlarged where a few samples hold up the curve.

    There, the samples' own residuals understate the noise still more.
    """
    freedom = 1 - leverage.clip(0, MOST_LEVERAGE)
    return errors.innovations(residuals, leverage) * np.sqrt(
        np.maximum(freedom.mean() / freedom, 1)
    )


def averaging_influence(problem: Problem, fit: Fit, calendar: Floats) -> Floats:
    """Return what each time step's new information adds to the average over the confounders."""
    n = len(calendar)
    fixed = orthonormal(np.column_stack([np.ones(n), calendar]))
    departures = problem.fixed_effects.remove(fit.design.departures(fit.ridge.coefficients))
    departures = problem.restored(residual(departures, fixed))
    if np.abs(departures).max() < 1e-8:
        return np.zeros_like(departures)
    memory = fit_autoregression(departures[:, 0], fixed, problem.steps)
    return memory.innovation_weights(np.full(n, 1 / n))[:, None] * memory.whiten(departures)
