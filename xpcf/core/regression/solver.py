"""The one least-squares solver: several treatments, many outcomes, and a sandwich covariance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, residual

_TINY = np.finfo(float).tiny
# A sample whose leverage leaves less than this says too little of its own noise to restore it.
LEAST_FREEDOM = 0.2
# Each fitted lag of the noise adds this over the spare samples to the variance, as a share: half
# is real, and half is missed by the estimate (Kackar and Harville 1984).
LAG_COST = 4
MOST_ABSORBED = 0.9


@dataclass(frozen=True)
class Estimate:
    """Coefficients, their standard errors, and the degrees of freedom of their ratios.

    The three are numbers, or arrays of one shape.
    """

    value: Any
    stderr: Any
    dof: Any

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.stderr[index], self.dof[index])

    @classmethod
    def stack(cls, estimates: "list[Estimate]") -> "Estimate":
        """Join estimates along a new first axis."""
        parts = zip(*((each.value, each.stderr, each.dof) for each in estimates), strict=True)
        return cls(*map(np.array, parts))

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """Return the two ends of the confidence interval."""
        half = special.stdtrit(self.dof, (1 + confidence) / 2) * self.stderr
        return self.value - half, self.value + half

    @property
    def log_pvalue(self) -> Any:
        """Natural logarithm of the two-sided p-value, which itself may underflow."""
        size, dof = np.abs(self.value), self.dof
        t = size / np.maximum(self.stderr, np.maximum(1e-15 * size, _TINY))
        tail = special.stdtr(dof, -t)
        with np.errstate(divide="ignore"):
            density = -special.betaln(dof / 2, 0.5) - np.log(dof) / 2
            density = density - (dof + 1) / 2 * np.log1p(t**2 / dof)
            return np.where(tail > 1e-300, np.log(2 * tail), density + np.log(2 / t + 2 * t / dof))


@dataclass(frozen=True)
class Solution:
    """Fitted coefficients. The axes ``p`` of treatments and ``m`` of outcomes may be absent.

    Attributes
    ----------
    value : ndarray, shape (p, m)
        ``weights.T @ outcomes``.
    weights : ndarray, shape (n, p)
    residuals : ndarray, shape (n, m)
    leverage : ndarray, shape (n,)
        The diagonal of the hat matrix, which shrinks each residual.
    """

    value: Any
    weights: Floats
    residuals: Floats
    leverage: Floats

    @property
    def errors(self) -> Floats:
        """The residuals, restored to the size of the noise."""
        return (self.residuals.T / np.sqrt(np.maximum(1 - self.leverage, 1e-8))).T

    def covariance(self) -> Floats:
        """Return the HC2 covariance of each outcome's coefficients, of shape (p, p, m)."""
        weights = self.weights.reshape(len(self.weights), -1)
        return np.tensordot(weights[:, :, None] * weights[:, None], self.errors**2, (0, 0))

    def estimate(self, memory: int = 0) -> Estimate:
        """Attach a sandwich error, after whitening by a model with ``memory`` fitted lags."""
        weights, n = self.weights.T, len(self.leverage)
        weights = weights[:, None] if weights.ndim == self.residuals.ndim == 2 else weights
        variance, dof = sandwich(weights, self.residuals.T, self.leverage, n)
        spare = max(n - self.leverage.sum(), 1)
        return Estimate(self.value, np.sqrt(variance * (1 + LAG_COST * memory / spare)), dof)


def sandwich(weights: Floats, residuals: Floats, leverage: Floats, n: Any) -> tuple[Any, Any]:
    """Return the variance of ``weights @ noise`` and its degrees of freedom.

    The samples, of which ``n`` count, lie along the last axis; the other axes broadcast.
    """
    squares, raw, freedom = weights**2, residuals**2, np.maximum(1 - leverage, 1e-8)
    noise, used = raw / freedom, leverage.sum(axis=-1)
    # HC2 is exact for even noise. With many regressors each residual also borrows noise from
    # the others, which hides part of any excess at the samples that weigh most; restore it.
    borrowed = squares * (leverage / np.maximum(freedom, LEAST_FREEDOM))
    even = raw.sum(axis=-1) / np.maximum(n - used, 1)
    hidden = np.vecdot(borrowed, noise) - even * borrowed.sum(axis=-1)
    return np.vecdot(squares, noise) + np.maximum(hidden, 0), sandwich_dof(squares, noise, used, n)


def sandwich_dof(squares: Floats, noise: Floats, used: Any, n: Any) -> Any:
    """Return Satterthwaite's degrees of freedom for the variance ``squares @ noise``.

    It is uncertain if a few samples carry most of the weight, or most of the weighted noise.
    """
    # The fourth moment of Gaussian noise is 3.
    uncertainty = np.maximum(_concentration(squares), _concentration(squares * noise) / 3)
    return 1 / np.maximum(uncertainty + used / np.maximum(n * (n - used), np.maximum(n, 1)), 1e-12)


def _concentration(terms: Floats) -> Any:
    """Return one over the effective number of terms in a sum."""
    shares = terms * (1 / np.maximum(terms.sum(axis=-1, keepdims=True), _TINY))
    return np.vecdot(shares, shares)


def with_absorbed(leverage: Floats, absorbed: Any) -> Floats:
    """Add the leverage of an ensemble's absorbed terms. It is not exact, so it never takes all."""
    return leverage + np.minimum(absorbed, MOST_ABSORBED * (1 - leverage).clip(0))


def solve(treatments: Floats, outcomes: Floats, basis: Floats, absorbed: Any = 0.0) -> Solution:
    """Regress each outcome on all the treatments, given an orthonormal ``basis`` of controls.

    ``absorbed`` is the leverage of any terms that all of them have lost already.
    """
    x, y = residual(treatments, basis), residual(outcomes, basis)
    return solve_partialled(
        x, y, with_absorbed(np.einsum("ij,ij->i", basis, basis), absorbed), x, y
    )


def solve_partialled(
    x: Floats, y: Floats, leverage: Floats, treatments: Floats, outcomes: Floats
) -> Solution:
    """Solve with ``x`` and ``y``, what controls of that ``leverage`` leave of the series.

    After a correction for noisy controls that is no projection, so the series are needed too.
    """
    columns, original = x.reshape(len(x), -1), treatments.reshape(len(x), -1)
    weights = columns @ np.linalg.inv(columns.T @ original)
    value = weights.T @ outcomes
    own = np.einsum("ij,ij->i", columns @ np.linalg.inv(columns.T @ columns), columns)
    shape = x.shape[1:] + y.shape[1:]
    return Solution(
        value.reshape(shape)[()], weights.reshape(x.shape), y - columns @ value, leverage + own
    )
