"""Bands, contrasts and the test of a straight line, for noise that may persist and vary in size.

The curve's bandwidth and penalty follow the noise and round off a kink, by more than its standard
error. A spline whose knots depend on the treatment alone does neither, so it takes the place of the
curve's own terms in contrasts and in the test. Everything else stays as it was tuned.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, cardinal, orthonormal, residual, standardize
from xpcf.core.kernels.curve import Spline
from xpcf.core.kernels.model import KernelFit
from xpcf.core.regression.autoregression import fit_autoregression

# The penalties and bandwidths are themselves estimates. With the shrinkage taken at face value,
# 95% bands cover about 90% in short or skewed records.
SHRINKAGE_ALLOWANCE = 2.0
# A sample that is fitted exactly would otherwise have noise without bound.
MOST_LEVERAGE = 0.99
# Knots, and their share of the test's size. Four find a kink, a threshold or a saturation with
# little loss of power; eight are there so that a curve with several turns is not called straight.
TESTED = {4: 0.85, 8: 0.15}
# The tested splines are straight over this share of the treatment's values at either end, so that
# a few extreme samples do not decide the test.
TAIL = 0.05
# Residuals under this share of the outcome's spread are rounding errors.
ROUNDING = 1e-6
# The pieces on either side of the median number the cube root of the samples, over this scale.
# What they round off a kink then shrinks as fast as the standard error does.
PIECE_SCALE, FEWEST_PIECES = 2.5, 2


class Errors:
    """The noise of a fit, whose persistence was either filtered out before fitting or left in.

    The ``calendar`` holds trend and season. They are not sampled, so their average has no error.
    """

    def __init__(self, fit: KernelFit, calendar: Floats) -> None:
        self.fit, self.problem, self.design = fit, fit.model.problem, fit.model.problem.design
        self.memory = None if self.design.whitening else fit.memory()
        self.averaging = _averaging_influence(fit, calendar)
        # Members that depend on each other raise every variance by a factor. It is that of a
        # straight line, since a curve's level has no error within a time step.
        self.clustering = 1.0
        if fixed := self.design.fixed_effects:
            line = self.design.residuals(self.problem.treatment - self.problem.treatment.mean())
            influence = self.influence(line[:, None], self.innovations(fit.residuals, 0 * line))
            self.clustering = max(float(fixed.clustering(influence[:, 0])), 1)

    def leverage(self, weights: Floats, regressors: Floats) -> Floats:
        """Return the diagonal of ``regressors @ weights.T``, with that of the fixed effects."""
        return self.design.fixed_effects.added_to(np.vecdot(weights, regressors))

    def innovations(self, residuals: Floats, leverage: Floats) -> Floats:
        """Return the uncorrelated part of residuals, restored to the size of the noise."""
        white = self.memory.whiten(residuals) if self.memory else residuals
        return white * np.sqrt(self.clustering / (1 - leverage.clip(0, MOST_LEVERAGE)))

    def cautious_innovations(self, residuals: Floats, leverage: Floats) -> Floats:
        """Enlarge `innovations` where a few samples hold up the curve, as they understate noise."""
        freedom = 1 - leverage.clip(0, MOST_LEVERAGE)
        caution = np.sqrt(np.maximum(freedom.mean() / freedom, 1))
        return self.innovations(residuals, leverage) * caution

    def influence(self, weights: Floats, innovations: Floats) -> Floats:
        """Return what each innovation adds to the error of ``weights.T @ outcome``."""
        weights = self.memory.innovation_weights(weights) if self.memory else weights
        return weights * innovations[:, None]


def _averaging_influence(fit: KernelFit, calendar: Floats) -> Floats:
    """Return what each time step's new information adds to the average over the confounders."""
    n, problem = len(calendar), fit.model.problem
    fixed = orthonormal(np.column_stack([np.ones(n), calendar]))
    departures = problem.design.fixed_effects.remove(fit.model.departures(fit.ridge.coefficients))
    departures = problem.restored(residual(departures, fixed))
    if np.abs(departures).max() < 1e-8:
        return np.zeros_like(departures)
    memory = fit_autoregression(departures[:, 0], fixed, problem.design.steps)
    return memory.innovation_weights(np.full(n, 1 / n))[:, None] * memory.whiten(departures)


def margin(errors: Errors, confidence: float) -> Floats:
    """Return ``M`` such that the band's half-width is the norm of ``curve terms @ M``.

    These errors add up: the outcome's noise, by a sandwich over its whitened innovations; the
    average over a finite sample of confounders; the shrinkage, as large as the penalties imply; and
    that of any correction of the slope.
    """
    fit, problem, curve = errors.fit, errors.problem, errors.fit.model.curve
    inverse = np.linalg.inv(fit.ridge.normal)
    weights = fit.instruments @ inverse
    leverage = errors.leverage(weights, fit.model.matrix).clip(0, MOST_LEVERAGE)
    innovations = errors.cautious_innovations(fit.residuals, leverage)

    influence = errors.influence(weights[:, : curve.size], innovations) + errors.averaging
    prior = SHRINKAGE_ALLOWANCE * np.sqrt(fit.ridge.diagonal * np.mean(innovations**2))
    shrinkage = inverse[:, : curve.size] * prior[:, None]
    line = np.linalg.lstsq(curve.values, problem.treatment - problem.treatment.mean())[0]
    parts = np.vstack([influence, shrinkage, problem.slope_error * line])
    root = np.asarray(np.linalg.qr(parts, mode="r")).T
    dof = max(len(leverage) - leverage.sum(), 1)
    return root * special.stdtrit(dof, (1 + confidence) / 2)


@dataclass(frozen=True)
class Others:
    """The ridge regression on everything in a fit but its curve."""

    matrix: Floats
    penalties: Floats
    weights: Floats

    @classmethod
    def of(cls, fit: KernelFit, free: Floats) -> "Others":
        """Put some ``free`` columns in the place of the curve's terms."""
        k = fit.model.curve.size
        matrix = np.hstack([free, fit.instruments[:, k:]])
        penalties = np.append(np.zeros(free.shape[1]), fit.ridge.diagonal[k:])
        weights = matrix @ np.linalg.inv(matrix.T @ matrix + np.diag(penalties))
        return cls(matrix, penalties, weights)

    def residual(self, values: Floats) -> Floats:
        """Return what the regression leaves of some columns."""
        return values - self.matrix @ (self.weights.T @ values)

    def shrinkage(self, terms: Floats) -> Floats:
        """Return the root of the variance that shrinking adds to ``residual(terms).T @ outcome``.

        It is for noise of variance 1, and coefficients as large as the penalties imply.
        """
        return np.sqrt(self.penalties)[:, None] * (self.weights.T @ terms)


def fit_spline(errors: Errors) -> Spline:
    """Estimate the spline and its covariance, from the same errors as a band."""
    fit, problem, prepare = errors.fit, errors.problem, errors.design.prepare
    pieces = max(round(len(problem.outcome) ** (1 / 3) / PIECE_SCALE), FEWEST_PIECES)
    knots = problem.levels if problem.levels.size else _knots(problem.treatment, 2 * pieces + 1)
    raw = cardinal(problem.treatment, knots)
    terms, outcome = prepare(raw[:, 1:]), prepare(problem.outcome)
    others = Others.of(fit, fit.instruments[:, :1])
    left = others.residual(terms)
    inverse = np.linalg.inv(left.T @ terms)
    weights = left @ inverse
    heights = weights.T @ outcome
    leverage = errors.leverage(others.weights, others.matrix) + np.vecdot(weights, left)
    innovations = errors.cautious_innovations(others.residual(outcome) - left @ heights, leverage)

    as_heights = np.linalg.lstsq(raw, fit.model.curve.values)[0]
    influence = errors.influence(weights, innovations)
    influence += errors.averaging @ (as_heights[1:] - as_heights[0]).T
    shrinkage = others.shrinkage(terms) @ inverse * np.sqrt(np.mean(innovations**2))
    slope = problem.slope_error * (knots[1:] - knots[0])
    return Spline(
        knots,
        problem.scale * np.append(0, heights),
        problem.scale * np.pad(np.vstack([influence, shrinkage, slope]), ((0, 0), (1, 0))),
        max(len(leverage) - leverage.sum(), 1.0),
        _linearity(errors),
    )


def _linearity(errors: Errors) -> float:
    """Return the p-value against a straight line; NaN if the treatment has only two values.

    It is a score test that allows for uneven variance: do the residuals of the straight line go
    with a spline's bends by more than their own sizes make likely?
    """
    problem, prepare = errors.problem, errors.design.prepare
    if problem.levels.size == 2:
        return np.nan
    treatment = standardize(problem.treatment)
    line = np.column_stack([np.ones(len(treatment)), treatment])
    straight = Others.of(errors.fit, prepare(line))
    residuals = straight.residual(prepare(problem.outcome))
    if residuals.std() < ROUNDING:
        return 1.0
    innovations = errors.innovations(residuals, errors.leverage(straight.weights, straight.matrix))

    def pvalue(knots: Floats) -> float:
        bends = orthonormal(residual(cardinal(treatment, knots)[:, 2:], orthonormal(line)))
        bends = prepare(bends)
        influence = errors.influence(straight.residual(bends), innovations)
        # What shrinking leaves of a confounder's action could pass for a bend.
        shrinkage = straight.shrinkage(bends) * np.sqrt(np.mean(innovations**2))
        covariance, score = influence.T @ influence + shrinkage.T @ shrinkage, bends.T @ residuals
        return float(special.chdtrc(len(score), score @ np.linalg.pinv(covariance) @ score))

    if problem.levels.size:
        return pvalue(np.unique(treatment))
    return min(1.0, *(pvalue(_knots(treatment, k, TAIL)) / s for k, s in TESTED.items()))


def _knots(treatment: Floats, count: int, tail: float = 0.0) -> Floats:
    """Return at most ``count`` evenly spaced quantiles, leaving a share ``tail`` on either side."""
    # Distinct values, since most of a rainfall record may be zero.
    values = np.unique(treatment)
    return np.quantile(values, np.linspace(tail, 1 - tail, min(count, len(values))))
