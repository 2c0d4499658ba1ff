"""Kernel regression of the outcome on the treatment and a proxy, with tuned bandwidths."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from xpcf.core.arrays import Floats, orthonormal
from xpcf.core.kernels.design import Design, Problem
from xpcf.core.kernels.features import Features
from xpcf.core.kernels.inputs import AUTOMATIC, Tuning
from xpcf.core.kernels.ridge import Ridge, fit_ridge
from xpcf.core.regression.autoregression import Autoregression, fit_autoregression

# Bandwidths are the variable's spread times a power of two in this range.
OCTAVES = range(-3, 3)
# Deviance that a step in bandwidth must save, so that rounding never decides one.
MIN_GAIN = 0.1


@dataclass(frozen=True)
class Fit:
    """Coefficients that solve ``ridge.normal @ coefficients == instruments.T @ outcome``.

    Attributes
    ----------
    kernels : dict
        The features of every kernel that was used.
    mixture : tuple of (float, ndarray)
        The weighted terms of `instruments`, whose sum is large and is needed only for bands.
    noise : Noise or None
        The filter that was applied to the outcome and the regressors, if any.
    """

    design: Design
    ridge: Ridge
    kernels: dict[str, Features]
    mixture: tuple[tuple[float, Floats], ...]
    noise: Autoregression | None = None

    @property
    def instruments(self) -> Floats:
        """In a regression, the regressors themselves; shape (n, p)."""
        return np.asarray(sum(weight * matrix for weight, matrix in self.mixture))

    @property
    def fitted(self) -> Floats:
        """The model at the samples."""
        return self.design.matrix @ self.ridge.coefficients

    @property
    def curve(self) -> Floats:
        """The curve at the samples' treatments."""
        return self.design.curve.values @ self.ridge.coefficients[: self.design.curve.size]

    @property
    def curve_uncertainty(self) -> float:
        """The mean posterior variance of `curve`, for independent noise of variance 1."""
        k = self.design.curve.size
        covariance = np.linalg.inv(self.ridge.normal)[:k, :k]
        return float((covariance * self.design.curve.metric).sum())


def regress(problem: Problem, tuning: Tuning, *, whiten: bool = False) -> Fit:
    """Fit the model, by generalised least squares if ``whiten``, tuning what is not fixed."""
    noise = None
    if whiten:
        # This first fit ignores the overrides, so that recorded settings reproduce a curve.
        design = Design.build(problem, problem.spreads, AUTOMATIC)
        noise = residual_noise(problem, fit_design(problem, design, {}))
    design = Design.build(problem, _search_bandwidths(problem, tuning, noise), tuning)
    return fit_design(problem, design, tuning.regularization, noise)


def fit_design(
    problem: Problem,
    design: Design,
    penalties: Mapping[str, float],
    noise: Autoregression | None = None,
) -> Fit:
    """Fit the model on given features, tuning the penalties that are not given."""
    matrix, outcome = design.matrix, problem.outcome
    if noise is not None:
        matrix, outcome = noise.whiten(matrix), noise.whiten(outcome)
    ridge = fit_ridge(matrix, outcome, design.blocks, penalties, problem.fixed_effects.rank)
    return Fit(design, ridge, design.kernels, ((1.0, matrix),), noise)


def residual_noise(problem: Problem, fit: Fit) -> Autoregression:
    """Model the persistence of the residuals, counting the regressors that were spent on them."""
    design, coefficients = fit.design, fit.ridge.coefficients
    smooth = [design.matrix[:, block] @ coefficients[block] for block in design.blocks.values()]
    basis = orthonormal(design.free, *smooth)
    return fit_autoregression(problem.outcome - fit.fitted, basis, problem.steps)


def _search_bandwidths(
    problem: Problem, tuning: Tuning, noise: Autoregression | None
) -> dict[str, float]:
    """Double or halve one bandwidth at a time while the marginal likelihood improves."""
    spreads, sample = problem.spreads, problem.subsample()
    names = [name for name in spreads if name not in tuning.bandwidth]
    noise = None if noise is None else Autoregression.at(noise.partial, sample.steps)

    def bandwidths(octaves: tuple[int, ...]) -> dict[str, float]:
        found = {name: spreads[name] * 2.0**k for name, k in zip(names, octaves, strict=True)}
        return {**tuning.bandwidth, **found}

    @cache
    def deviance(octaves: tuple[int, ...]) -> float:
        design = Design.build(sample, bandwidths(octaves), tuning)
        return fit_design(sample, design, tuning.regularization, noise).ridge.deviance

    best = (0,) * len(names)
    for axis in reversed(range(len(names))):
        for step in (1, -1):
            while best[axis] + step in OCTAVES:
                trial = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                if deviance(trial) > deviance(best) - MIN_GAIN:
                    break
                best = trial
    return bandwidths(best)
