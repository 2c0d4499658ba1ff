"""An autoregressive model of a regression's noise, on a time axis that may have gaps."""

from dataclasses import dataclass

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
        neighbours = _Neighbours(steps, len(partial))
        rows = neighbours.filters(partial)[neighbours.pattern]
        return cls(partial, _banded(np.arange(len(steps)), rows, len(steps)))

    def whiten(self, values: Floats) -> Floats:
        """Filter samples (rows) so that the noise in them is uncorrelated."""
        return self.filter @ values

    def whiten_in_place(self, columns: Floats) -> None:
        """Do as `whiten` from the last sample back, with no copy of a long record."""
        height = max(SLAB // columns.shape[1], 1)
        for start in reversed(range(0, len(columns), height)):
            columns[start : start + height] = self.filter[start : start + height] @ columns

    def colour(self, innovations: Floats) -> Floats:
        """Undo `whiten`."""
        return self._solve(innovations, "T")

    def innovation_weights(self, weights: Floats) -> Floats:
        """Return ``v`` such that ``weights @ noise == v @ whiten(noise)``."""
        return self._solve(weights, "N")

    def _solve(self, values: Floats, transposed: str) -> Floats:
        # For many columns this is faster than LAPACK's banded solver, and lets other threads run.
        factors = sparse.linalg.splu(self.filter.T, "NATURAL", 0, relax=1, panel_size=1)
        return factors.solve(values, transposed)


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
    likelihood = _Likelihood(basis, rest / rest.std(), steps)
    partial = best = np.empty(0)
    deviance = best_score = likelihood.deviance(partial)
    # Each member of an ensemble has lost its own trend, which mimics further lags in a short one.
    members, most = 1 + np.count_nonzero(np.diff(steps) >= HORIZON), likelihood.dof // DOF_PER_LAG
    # One partial autocorrelation is added at a time; they are nearly orthogonal parameters.
    for order in range(1, min(MAX_ORDER, -(-most // members)) + 1):
        likelihood.add_lag()
        partial, deviance = _extend(partial, deviance, likelihood)
        score = deviance + FIRST_PENALTY + LATER_PENALTY * (order - 1)
        if score < best_score:
            best, best_score = partial, score
        elif order >= len(best) + 2:
            break
    return Autoregression.at(best, steps)


def _extend(partial: Floats, current: float, likelihood: "_Likelihood") -> tuple[Floats, float]:
    """Fit one more lag to a model whose deviance is ``current``."""

    def deviance(z: float) -> float:
        return likelihood.deviance(np.append(partial, np.tanh(z)))

    below, above = deviance(-NEAR_ZERO), deviance(NEAR_ZERO)
    slope, curvature = (above - below) / 2, above + below - 2 * current
    if abs(slope) < curvature:
        z = -NEAR_ZERO * slope / curvature
        return np.append(partial, np.tanh(z)), deviance(z)
    found = scipy.optimize.minimize_scalar(deviance, bounds=(-3.5, 3.5), options={"xatol": 2e-3})
    return np.append(partial, np.tanh(found.x)), found.fun


class _Likelihood:
    """The restricted likelihood of what an orthonormal ``basis`` leaves of a series, the ``rest``.

    One filter serves all samples but those just after a gap. So the whitened columns' products are
    a sum of their lagged products, which are computed once, and a correction for those few.
    """

    def __init__(self, basis: Floats, rest: Floats, steps: Ints) -> None:
        self.parts, self.steps, self.dof = (basis, rest[:, None]), steps, len(rest) - basis.shape[1]
        self.products = np.diag(np.append(np.ones(basis.shape[1]), rest @ rest))[None]
        self._lay_out(0)

    def add_lag(self) -> None:
        """Let the models from now on have one more lag."""
        # The product of a sum with itself takes half the work, and holds both lagged products.
        lag, (n, q) = len(self.products), self.parts[0].shape
        ends = np.hstack([each[np.r_[:lag, n - lag : n]] for each in self.parts])
        product, height = ends.T @ ends - 2 * self.products[0], max(SLAB // (q + 1), q)
        for start in range(0, n - lag, height):
            rows = slice(start, start + height)
            sums = np.hstack([each[lag:][rows] + each[:-lag][rows] for each in self.parts])
            product += sums.T @ sums
        self.products = np.append(self.products, [product], axis=0)
        self._lay_out(lag)

    def _lay_out(self, order: int) -> None:
        """Find each weight that the correction takes from the `_Neighbours.filters`."""
        n, self.neighbours = len(self.steps), _Neighbours(self.steps, order)
        odd, pattern = self.neighbours.after_gaps, self.neighbours.pattern
        # The lagged products also let the usual filter run past the end of the record.
        samples = np.concatenate([odd, odd, np.arange(n, n + order)])
        first = (order + 1) * np.pad(pattern[odd], (0, len(odd) + order))
        self.rows = _banded(samples, first[:, None] + np.arange(order + 1), n)
        self.weights, self.counts = self.rows.data, np.bincount(pattern)

    def deviance(self, partial: Floats) -> float:
        """Return -2 log likelihood."""
        filters, count = self.neighbours.filters(partial), len(self.neighbours.after_gaps)
        shares = np.correlate(filters[0], filters[0], "full")[len(partial) :]
        gram = (shares @ self.products.reshape(len(shares), -1)).reshape(self.products.shape[1:])
        self.rows.data = filters.ravel()[self.weights]
        white = np.hstack([self.rows @ each for each in self.parts])
        gram += white.T @ np.vstack([white[:count], -white[count:]])
        triangle, failed = lapack.dpotrf(gram.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            return np.finfo(np.float32).max.item()
        logs = 2 * np.log(triangle.diagonal())
        return self.dof * logs[-1] + logs[:-1].sum() - 2 * self.counts @ np.log(filters[:, -1])


class _Neighbours:
    """The ``order`` samples before each sample, however far back they lie.

    Predicting a sample from them is exact on an unbroken record, and for order 1 on any record.
    Samples with the same ``pattern`` of gaps share a filter, and pattern 0 has no gap.
    """

    def __init__(self, steps: Ints, order: int) -> None:
        gaps = np.minimum(np.diff(steps, prepend=steps[0] - HORIZON), HORIZON)
        count = np.cumsum(gaps > 1)
        self.after_gaps = np.flatnonzero(count > np.pad(count, (order, 0))[: len(steps)])
        gaps = gaps[np.maximum(self.after_gaps[:, None] - np.arange(order)[::-1], 0)]
        gaps = np.pad(np.vstack([np.ones(order, int), gaps]), ((0, 0), (1, 0)))
        patterns, inverse = np.unique(gaps, axis=0, return_inverse=True)
        self.pattern = np.zeros(len(steps), int)
        self.pattern[self.after_gaps] = inverse.ravel()[1:]
        times = patterns.cumsum(axis=1)
        lags = np.abs(times[:, :, None] - times[:, None, :])
        self.lags = np.where(lags < HORIZON, lags, -1)
        self.reach = self.lags.max()

    def filters(self, partial: Floats) -> Floats:
        """Return each pattern's weights, that of the sample itself last."""
        correlation = _autocorrelation(partial, self.reach)[self.lags]
        precision = np.linalg.solve(correlation, np.eye(len(partial) + 1)[-1])
        return precision / np.sqrt(np.abs(precision[:, -1:]))


def _banded(samples: Ints, weights: np.ndarray, n: int) -> sparse.csr_array:
    """Return a matrix with a row of ``weights`` that ends at each of some ``samples``."""
    earlier = samples[:, None] - np.arange(weights.shape[1])[::-1]
    exists = (earlier >= 0) & (earlier < n)
    starts = np.append(0, exists.sum(axis=1).cumsum())
    return sparse.csr_array((weights[exists], earlier[exists], starts), shape=(len(samples), n))


def _autocorrelation(partial: Floats, reach: int) -> Floats:
    """Return the autocorrelation up to ``reach`` by the Durbin-Levinson recursion, and a last 0."""
    coefficients, found, variance = np.empty(0), [1.0], 1.0
    for value in partial:
        found.append(coefficients @ found[:0:-1] + value * variance)
        coefficients = np.append(coefficients - value * coefficients[::-1], value)
        variance *= 1 - value**2
    if reach < len(found):
        return np.append(found, 0)
    impulse = np.zeros(reach + 1)
    impulse[: len(found)] = np.convolve(found, np.append(1, -coefficients))[: len(found)]
    # The offset keeps the decaying tail out of denormal numbers, which are very slow.
    return np.append(autoregress(coefficients, impulse + 1e-100), 0)
