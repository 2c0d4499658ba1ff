"""An autoregressive model of a regression's noise, on a time axis that may have gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy import sparse
from scipy.linalg import lapack

from xpcf.core.arrays import SLAB, Floats, Ints, autoregress, residual

# Two years of months; a short record affords one lag to so many degrees of freedom.
MAX_ORDER, DOF_PER_LAG = 24, 12
# Deviance that the first lag, and each later one, must save. White noise should stay white,
# but once there is memory, an order too few costs coverage and one too many costs little.
FIRST_PENALTY, LATER_PENALTY = 4.0, 2.0
# Steps beyond which two samples count as independent.
HORIZON = 4000
# Most partial autocorrelations lie within this of zero, where the deviance is a parabola.
NEAR_ZERO = 0.1
# With so many samples to a regressor, plain likelihood on the residuals is as good as the
# restricted one. It is used if that would take more multiplications than this for each trial.
SAMPLES_PER_REGRESSOR, CHEAP_WORK = 20, 1e7


@dataclass(frozen=True)
class Autoregression:
    """A stationary autoregression, as the filter that turns it into white noise.

    Attributes
    ----------
    partial : ndarray
        Partial autocorrelations; empty for white noise.
    filter : sparse array
        Lower triangular, samples by samples.
    """

    partial: Floats
    filter: sparse.csr_array

    @classmethod
    def at(cls, partial: Floats, steps: Ints) -> "Autoregression":
        """Lay a model with these partial autocorrelations over increasing time ``steps``."""
        return _Neighbours(steps, len(partial)).noise(partial)

    def whiten(self, values: Floats) -> Floats:
        """Filter samples (rows) so that the noise in them is uncorrelated."""
        return self.filter @ values

    def colour(self, innovations: Floats) -> Floats:
        """Undo `whiten`."""
        return self._solve(innovations, "N")

    def innovation_weights(self, weights: Floats) -> Floats:
        """Return ``v`` such that ``weights @ noise == v @ whiten(noise)``."""
        return self._solve(weights, "T")

    def _solve(self, values: Floats, transposed: str) -> Floats:
        columns = values.reshape(len(values), -1)
        return lapack.dtbtrs(self._bands, columns, "L", transposed)[0].reshape(values.shape)

    @cached_property
    def _bands(self) -> Floats:
        diagonals = (self.filter.diagonal(-lag) for lag in range(len(self.partial) + 1))
        return np.array(
            [np.pad(each, (0, self.filter.shape[0] - len(each))) for each in diagonals], order="F"
        )


def fit_autoregression(series: Floats, basis: Floats, steps: Ints) -> Autoregression:
    """Model the noise of a regression by restricted maximum likelihood, choosing the order.

    Parameters
    ----------
    series : ndarray, shape (n,)
    basis : ndarray, shape (n, q)
        An orthonormal basis of the regressors, constant included.
    steps : ndarray of int, shape (n,)
        Increasing positions in time; consecutive samples differ by 1.
    """
    rest = residual(series, basis)
    if np.linalg.norm(rest) <= 1e-10 * np.linalg.norm(series):
        return Autoregression.at(np.empty(0), steps)
    rest = rest / rest.std()
    n, q = basis.shape
    if n < SAMPLES_PER_REGRESSOR * q or n * q**2 < CHEAP_WORK:
        return _select_order(np.column_stack([basis, rest]), steps)
    for _ in range(2):
        noise = _select_order(rest[:, None], steps)
        gram, products = np.zeros((q, q)), np.zeros(q)
        for start in range(0, n, SLAB // q):
            rows = noise.filter[start : start + SLAB // q]
            first, stop = rows.indices.min(), start + rows.shape[0]
            white = rows[:, first:stop] @ basis[first:stop]
            gram, products = gram + white.T @ white, products + white.T @ (rows @ rest)
        rest = rest - basis @ np.linalg.solve(gram, products)
    return _select_order(rest[:, None], steps)


def _select_order(columns: Floats, steps: Ints) -> Autoregression:
    """Add one partial autocorrelation at a time; they are nearly orthogonal parameters."""
    dof = columns.shape[0] - columns.shape[1] + 1
    best = Autoregression.at(np.empty(0), steps)
    partial, best_score = best.partial, _deviance(best, columns)
    deviance = best_score
    # Each member of an ensemble has lost its own trend, which mimics further lags in a short one.
    members, most = 1 + np.count_nonzero(np.diff(steps) >= HORIZON), dof // DOF_PER_LAG
    for order in range(1, min(MAX_ORDER, -(-most // members)) + 1):
        partial, deviance = _extend(partial, deviance, columns, steps)
        score = deviance + FIRST_PENALTY + LATER_PENALTY * (order - 1)
        if score < best_score:
            best, best_score = Autoregression.at(partial, steps), score
        elif order >= len(best.partial) + 2:
            break
    return best


def _extend(partial: Floats, current: float, columns: Floats, steps: Ints) -> tuple[Floats, float]:
    """Fit one more lag to a model whose deviance is ``current``."""
    neighbours = _Neighbours(steps, len(partial) + 1)

    def deviance(z: float) -> float:
        return _deviance(neighbours.noise(np.append(partial, np.tanh(z))), columns)

    below, above = deviance(-NEAR_ZERO), deviance(NEAR_ZERO)
    slope, curvature = (above - below) / 2, above + below - 2 * current
    if abs(slope) < curvature:
        z = -NEAR_ZERO * slope / curvature
        return np.append(partial, np.tanh(z)), deviance(z)
    found = scipy.optimize.minimize_scalar(deviance, bounds=(-3.5, 3.5), options={"xatol": 2e-3})
    return np.append(partial, np.tanh(found.x)), found.fun


def _deviance(noise: Autoregression, columns: Floats) -> float:
    """Return -2 log restricted likelihood of the last column, given the others."""
    white = noise.whiten(columns)
    try:
        logs = 2 * np.log(np.diag(np.linalg.cholesky(white.T @ white)))
    except np.linalg.LinAlgError:
        return np.finfo(np.float32).max.item()
    dof = columns.shape[0] - columns.shape[1] + 1
    return dof * logs[-1] + logs[:-1].sum() - 2 * np.log(noise.filter.diagonal()).sum()


class _Neighbours:
    """The ``order`` samples before each sample, however far back they lie.

    Predicting a sample from them is exact on an unbroken record, and for order 1 on any record.
    """

    def __init__(self, steps: Ints, order: int) -> None:
        earlier = np.arange(len(steps))[:, None] - np.arange(order, -1, -1)
        self.exists = earlier >= 0
        self.indices = earlier[self.exists].astype(np.intc)
        self.indptr = np.append(0, self.exists.sum(axis=1).cumsum()).astype(np.intc)
        gaps = np.minimum(np.diff(steps, prepend=steps[0] - HORIZON), HORIZON)
        gaps = gaps[np.maximum(earlier, 0)]
        gaps[:, 0] = 0
        # Most samples share one pattern of gaps, so solve once for each run of a pattern.
        changes = np.append(True, (gaps[1:] != gaps[:-1]).any(axis=1))
        patterns, inverse = np.unique(gaps[changes], axis=0, return_inverse=True)
        self.pattern = inverse.ravel()[changes.cumsum() - 1]
        times = patterns.cumsum(axis=1)
        self.lags = np.minimum(np.abs(times[:, :, None] - times[:, None, :]), HORIZON)

    def noise(self, partial: Floats) -> Autoregression:
        correlation = _autocorrelation(partial)[self.lags]
        last = np.zeros((*correlation.shape[:2], 1))
        last[:, -1] = 1
        precision = np.linalg.solve(correlation, last)[..., 0]
        rows = precision / np.sqrt(np.abs(precision[:, -1:]))
        data = rows[self.pattern][self.exists]
        n = len(self.pattern)
        return Autoregression(
            partial, sparse.csr_array((data, self.indices, self.indptr), shape=(n, n))
        )


def _autocorrelation(partial: Floats) -> Floats:
    """Return the autocorrelation up to `HORIZON`, by the Durbin-Levinson recursion."""
    coefficients, start, variance = np.empty(0), [1.0], 1.0
    for value in partial:
        start.append(coefficients @ start[:0:-1] + value * variance)
        coefficients = np.append(coefficients - value * coefficients[::-1], value)
        variance *= 1 - value**2
    polynomial = np.append(1, -coefficients)
    impulse = np.zeros(HORIZON)
    impulse[: len(start)] = np.convolve(start, polynomial)[: len(start)]
    # The offset keeps the decaying tail out of denormal numbers, which are very slow.
    return np.append(autoregress(coefficients, impulse + 1e-100), 0)
