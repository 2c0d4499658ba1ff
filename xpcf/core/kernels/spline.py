"""A curve that is not smoothed, for the intervals and tests that smoothing would spoil."""

from dataclasses import dataclass

import numpy as np
import scipy

from xpcf.core.arrays import Floats
from xpcf.core.regression.solver import Estimate


@dataclass(frozen=True, eq=False)
class Spline:
    """The curve as a natural cubic spline that is not shrunk, up to a constant.

    Attributes
    ----------
    knots : ndarray, shape (k,)
        From the least treatment to the greatest; a discrete treatment's levels.
    heights : ndarray, shape (k,)
        The spline at the knots, in outcome units.
    influence : ndarray, shape (m, k)
        What each independent source of error adds to the heights.
    dof : float
        The degrees of freedom of the residuals.
    linearity : float
        The p-value against a straight line; NaN if the treatment has only two values.
    """

    knots: Floats
    heights: Floats
    influence: Floats
    dof: float
    linearity: float

    def contrast(self, values: Floats, weights: Floats) -> Estimate:
        """Estimate ``weights @ f(values)``, for weights that sum to 0 and a row of values each."""
        terms = np.tensordot(weights, cardinal(values, self.knots), 1)
        squares = (terms @ self.influence.T) ** 2
        variance = squares.sum(axis=1)
        # Satterthwaite's rule: in the tails, a few samples carry the error. Gaussian noise has a
        # fourth moment of 3.
        shares = squares / np.where(variance > 0, variance, 1)[:, None]
        dof = 1 / (1 / self.dof + (shares**2).sum(axis=1) / 3)
        return Estimate(terms @ self.heights, np.sqrt(variance), dof)


def place_knots(treatment: Floats, count: int, tail: float = 0.0) -> Floats:
    """Return at most ``count`` evenly spaced quantiles, leaving a share ``tail`` on either side."""
    # Distinct values, since most of a rainfall record may be zero.
    values = np.unique(treatment)
    return np.quantile(values, np.linspace(tail, 1 - tail, min(count, len(values))))


def cardinal(values: Floats, knots: Floats) -> Floats:
    """Evaluate, along a new last axis, the splines that are 1 at one knot and 0 at the others."""
    spline = scipy.interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = values.clip(knots[0], knots[-1])
    return spline(inside) + spline(inside, 1) * (values - inside)[..., None]
