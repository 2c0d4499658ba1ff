"""Contrasts and the test of a straight line, from splines in place of the curve's own terms.

The curve's bandwidth and penalty follow the noise and round off a kink, by more than its standard
error. A spline whose knots depend on the treatment alone does neither. Everything else in the
regression stays as it was tuned.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, orthonormal, residual, standardize
from xpcf.core.kernels.bands import Errors, averaging_influence, cautious_innovations
from xpcf.core.kernels.design import Problem
from xpcf.core.kernels.regression import Fit
from xpcf.core.kernels.spline import Spline, cardinal, place_knots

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


@dataclass(frozen=True)
class Others:
    """The ridge regression on everything in a fit but its curve."""

    matrix: Floats
    penalties: Floats
    weights: Floats

    @classmethod
    def of(cls, fit: Fit, free: Floats) -> "Others":
        """Put some ``free`` columns in the place of the curve's terms."""
        k = fit.design.curve.size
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


def fit_spline(problem: Problem, fit: Fit, errors: Errors, calendar: Floats) -> Spline:
    """Estimate the spline and its covariance, from the same errors as a band."""
    pieces = max(round(len(problem.steps) ** (1 / 3) / PIECE_SCALE), FEWEST_PIECES)
    knots = (
        problem.levels if problem.levels.size else place_knots(problem.treatment, 2 * pieces + 1)
    )
    raw = cardinal(problem.treatment, knots)
    terms, outcome = errors.as_fitted(raw[:, 1:]), errors.as_fitted(problem.outcome)
    others = Others.of(fit, fit.instruments[:, :1])
    left = others.residual(terms)
    inverse = np.linalg.inv(left.T @ terms)
    weights = left @ inverse
    heights = weights.T @ outcome
    leverage = errors.leverage(others.weights, others.matrix) + np.vecdot(weights, left)
    innovations = cautious_innovations(errors, others.residual(outcome) - left @ heights, leverage)

    as_heights = np.linalg.lstsq(raw, fit.design.curve.values)[0]
    influence = errors.weights(weights) * innovations[:, None]
    influence += averaging_influence(problem, fit, calendar) @ (as_heights[1:] - as_heights[0]).T
    shrinkage = others.shrinkage(terms) @ inverse * np.sqrt(np.mean(innovations**2))
    tilt = problem.slope_error * (knots[1:] - knots[0])
    return Spline(
        knots,
        problem.scale * np.append(0, heights),
        problem.scale * np.pad(np.vstack([influence, shrinkage, tilt]), ((0, 0), (1, 0))),
        max(len(leverage) - leverage.sum(), 1.0),
        linearity(problem, fit, errors),
    )


def linearity(problem: Problem, fit: Fit, errors: Errors) -> float:
    """Return the p-value against a straight line; NaN if the treatment has only two values.

    It is a score test that allows for uneven variance: do the residuals of the straight line go
    with a spline's bends by more than their own sizes make likely?
    """
    if problem.levels.size == 2:
        return np.nan
    treatment = standardize(problem.treatment)
    line = np.column_stack([np.ones(len(treatment)), treatment])
    straight = Others.of(fit, errors.as_fitted(line))
    residuals = straight.residual(errors.as_fitted(problem.outcome))
    if residuals.std() < ROUNDING:
        return 1.0
    innovations = errors.innovations(residuals, errors.leverage(straight.weights, straight.matrix))

    def pvalue(knots: Floats) -> float:
        bends = orthonormal(residual(cardinal(treatment, knots)[:, 2:], orthonormal(line)))
        bends = errors.as_fitted(bends)
        influence = errors.weights(straight.residual(bends)) * innovations[:, None]
        # What shrinking leaves of a confounder's action could pass for a bend.
        shrinkage = straight.shrinkage(bends) * np.sqrt(np.mean(innovations**2))
        covariance, score = influence.T @ influence + shrinkage.T @ shrinkage, bends.T @ residuals
        return float(special.chdtrc(len(score), score @ np.linalg.pinv(covariance) @ score))

    if problem.levels.size:
        return pvalue(np.unique(treatment))
    return min(1.0, *(pvalue(place_knots(treatment, k, TAIL)) / s for k, s in TESTED.items()))
