"""The effect of the treatment on the outcome, with errors that allow for persistence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.persistence import Noise, fit_noise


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


@dataclass(frozen=True)
class Estimate:
    """A coefficient, its standard error, and the degrees of freedom of their ratio."""

    value: float
    stderr: float
    dof: float

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return the two ends of the confidence interval."""
        half = special.stdtrit(self.dof, (1 + confidence) / 2) * self.stderr
        return self.value - half, self.value + half

    @property
    def log_pvalue(self) -> float:
        """Natural logarithm of the two-sided p-value, which itself may underflow."""
        t = abs(self.value) / max(self.stderr, 1e-15 * abs(self.value), np.finfo(float).tiny)
        if (tail := special.stdtr(self.dof, -t)) > 1e-300:
            return float(np.log(2 * tail))
        return float(stats.t.logpdf(t, self.dof) + np.log(2 / t + 2 * t / self.dof))


@dataclass(frozen=True)
class Regression:
    """A fitted slope, with ``value == weights @ outcome``.

    ``leverage`` is the diagonal of the hat matrix, which shrinks each of the ``residuals``.
    """

    value: float
    weights: Floats
    residuals: Floats
    leverage: Floats

    @property
    def errors(self) -> Floats:
        """The residuals, restored to the size of the noise."""
        return self.residuals / np.sqrt(np.maximum(1 - self.leverage, 1e-8))

    def estimate(self, memory: int = 0) -> Estimate:
        """Attach a sandwich error, after whitening by a model with ``memory`` fitted lags."""
        squares, noise = self.weights**2, self.errors**2
        n, used = len(squares), self.leverage.sum()
        spare = max(n - used, 1)
        # HC2 is exact for even noise. With many regressors each residual also borrows noise from
        # the others, which hides part of any excess at the samples that weigh most; restore it.
        excess = (noise - self.residuals @ self.residuals / spare) * self.leverage
        hidden = float(squares @ (excess / np.maximum(1 - self.leverage, 0.2)))
        variance = float(squares @ noise) + max(hidden, 0)
        # Each fitted lag adds to the variance and is missed by its estimate (Kackar and Harville).
        variance *= 1 + 4 * memory / spare
        # A variance that rests on few samples is uncertain: by design, or as the noise fell.
        terms = squares * noise + np.finfo(float).tiny
        spread = max(np.sum((squares / squares.sum()) ** 2), np.sum((terms / terms.sum()) ** 2) / 3)
        dof = 1 / (spread + used / (n * spare))
        return Estimate(self.value, float(np.sqrt(variance)), float(dof))


def regressions(x: Floats, y: Floats, controls: Floats, directions: Floats) -> Iterator[Regression]:
    """Regress ``y`` on ``x`` and ``controls``, then add orthonormal ``directions`` one by one."""
    x_rest, y_rest = residual(x, controls), residual(y, controls)
    leverage = np.einsum("ij,ij->i", controls, controls)
    x0, y0 = x_rest, y_rest
    for direction in [np.zeros(len(x)), *np.ascontiguousarray(directions.T)]:
        x_rest = x_rest - direction * (direction @ x0)
        y_rest = y_rest - direction * (direction @ y0)
        leverage = leverage + direction**2
        weights = x_rest / (x_rest @ x0)
        value = float(weights @ y0)
        own = x_rest**2 / (x_rest @ x_rest)
        yield Regression(value, weights, y_rest - value * x_rest, leverage + own)


def regress(x: Floats, y: Floats, design: Floats) -> Regression:
    """Regress ``y`` on ``x`` and the columns of ``design``, which may be collinear."""
    return next(regressions(x, y, orthonormal(design), np.empty((len(x), 0))))


def least_squares(samples: Samples, adjustment: Floats) -> Estimate:
    """Return the ordinary least-squares slope, with an error that allows for persistence."""
    design = np.column_stack([samples.controls, adjustment])
    fitted = regress(samples.treatment, samples.outcome, design)
    noise = fit_noise(samples.outcome, np.column_stack([design, samples.treatment]), samples.steps)
    if not noise.partial.size:
        return fitted.estimate()
    white = regress(*map(noise.whiten, (samples.treatment, samples.outcome, design)))
    weights = noise.innovation_weights(fitted.weights)
    estimate = Regression(fitted.value, weights, white.residuals, white.leverage).estimate()
    # The error now leans on the fitted memory, which only the independent samples pin down.
    independent = float(len(weights) * (fitted.weights @ fitted.weights) / (weights @ weights))
    return Estimate(estimate.value, estimate.stderr, min(estimate.dof, max(independent, 3)))


@dataclass(frozen=True)
class Adjustment:
    """Generalised least squares on a growing number of principal components.

    Attributes
    ----------
    path : list of Estimate
        The effect at rank 0, 1, 2, ...
    noise : Noise
        The noise model at the chosen rank, which whitens every rank alike.
    corrected : bool
        Whether the noise in the components was large enough to correct for.
    """

    path: list[Estimate]
    noise: Noise
    corrected: bool


def adjust(
    samples: Samples, components: Floats, rank: int, last: int, noise_share: Floats
) -> Adjustment:
    """Estimate the effect at ranks 0 to ``last``, with the noise model of ``rank``.

    ``components`` are orthonormal. ``noise_share`` is, for those above a noise floor, the share
    of their variance that is cell noise; the components after them show what that noise is like.
    """
    design = np.column_stack([samples.controls, samples.treatment, components[:, :rank]])
    noise = fit_noise(samples.outcome, design, samples.steps)
    controls = orthonormal(noise.whiten(samples.controls))
    x, y = (residual(noise.whiten(v), controls) for v in (samples.treatment, samples.outcome))
    white = residual(noise.whiten(components[:, :last]), controls)
    gap = len(noise_share)
    error = np.zeros(last)
    if gap:
        gain = np.mean(np.sum(noise.whiten(components[:, gap : gap + 50]) ** 2, axis=0))
        error[:gap] = _correctable(gain * noise_share[:last], white[:, :gap], x)
    # The ridge lets a covariate repeat a component.
    gram = white.T @ white + np.diag(1e-12 - error)
    directions = linalg.solve_triangular(linalg.cholesky(gram), white.T, trans="T").T
    path = [fit.estimate(len(noise.partial)) for fit in regressions(x, y, controls, directions)]
    return Adjustment(path, noise, bool(error.any()))


def _correctable(error: Floats, components: Floats, x: Floats) -> Floats:
    """Return how much of the components' sums of squares to discount as measurement error.

    Noise in the components leaves part of the confounder unadjusted, and whitening amplifies it.
    Under 1% it is ignored; and, as in Fuller's estimator, it never takes all of the variance.
    """
    rest = residual(components, x[:, None] / np.linalg.norm(x))
    share = np.linalg.eigvalsh(np.linalg.pinv(rest.T @ rest) * np.sqrt(np.outer(error, error)))
    if np.median(share) < 0.01:
        return np.zeros_like(error)
    return error * min(1, 0.9 / share.max())
