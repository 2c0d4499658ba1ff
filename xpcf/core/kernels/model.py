"""The model that every method fits, and the kernel regression that tunes it.

It is ``f(treatment) + g(proxy) + interaction + linear adjustments``. Every feature of the proxy
and every adjustment is centred, so averaging the model over them leaves exactly ``f``. In an
ensemble the features are made from the series' own values, and then lose the fixed effects.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from xpcf.core.arrays import Floats, Ints, orthonormal
from xpcf.core.kernels.features import (
    Features,
    TreatmentTerms,
    gaussian_features,
    linear_features,
    strongest_pairs,
)
from xpcf.core.kernels.methods import AUTOMATIC, Tuning
from xpcf.core.kernels.problem import Problem
from xpcf.core.kernels.ridge import Ridge, fit_ridge
from xpcf.core.regression.autoregression import Autoregression, fit_autoregression

# Bandwidths are the variable's spread times a power of two in this range.
OCTAVES = range(-3, 3)
# Deviance that a step in bandwidth must save, so that rounding never decides one.
MIN_GAIN = 0.1


@dataclass(frozen=True)
class Model:
    """The regressors of a problem, in the order curve, adjustments, proxy, interaction.

    Attributes
    ----------
    pairs : tuple of ndarray
        The column of the curve and the column of the proxy in each product of the interaction.
    penalized : dict
        The columns that share each penalty. The others are not shrunk.
    """

    problem: Problem
    curve: TreatmentTerms
    proxy: Floats
    pairs: tuple[Ints, Ints]
    penalized: dict[str, Ints]
    kernels: dict[str, Features]

    @classmethod
    def build(cls, problem: Problem, bandwidth: Mapping[str, float], tuning: Tuning) -> "Model":
        """Make the features for the given bandwidths."""
        points = {"treatment": problem.treatment[:, None], "proxy": problem.proxy}
        kernels = {
            name: gaussian_features(points[name], bandwidth[name], tuning, problem.seed)
            for name in problem.spreads
        }
        if problem.levels.size:
            curve = TreatmentTerms.discrete(problem.treatment, problem.levels)
        else:
            curve = TreatmentTerms.continuous(problem.treatment, kernels["treatment"])
        parts = {"index": linear_features(problem.index)}
        if "proxy" in kernels:
            parts |= {
                "proxy_linear": linear_features(problem.proxy),
                "proxy": kernels["proxy"].values,
            }
        proxy = np.hstack(list(parts.values()))
        pairs = strongest_pairs(curve.values, proxy, tuning)

        labels = [""] * curve.free + ["treatment"] * (curve.size - curve.free)
        labels += [""] * (problem.design.controls.shape[1] - 1)
        labels += [name for name, part in parts.items() for _ in part.T]
        names = np.array(labels + ["interaction"] * len(pairs[0]))
        groups = {str(name): np.flatnonzero(names == name) for name in np.unique(names) if name}
        return cls(problem, curve, proxy, pairs, groups, kernels)

    @property
    def adjust(self) -> Floats:
        """The design's controls but for the constant, which is the curve's."""
        return self.problem.design.controls[:, 1:]

    @cached_property
    def matrix(self) -> Floats:
        """The regressors as the design prepares them, shape (n, p)."""
        products = self.curve.values[:, self.pairs[0]]
        products *= self.proxy[:, self.pairs[1]]
        matrix = np.hstack([self.curve.values, self.adjust, self.proxy, products])
        del products
        return self.problem.design.prepare(matrix)

    @property
    def free(self) -> Floats:
        """The columns of `matrix` that are not shrunk."""
        return self.matrix[
            :, np.r_[: self.curve.free, self.curve.size + np.arange(self.adjust.shape[1])]
        ]

    def departures(self, coefficients: Floats) -> Floats:
        """Return, for each sample, the coefficients of its own curve minus the average one."""
        ends = np.cumsum([self.curve.size, self.adjust.shape[1], self.proxy.shape[1]])
        _, adjust, proxy, interaction = np.split(coefficients, ends)
        weights = np.zeros((self.curve.size, len(proxy)))
        weights[0], weights[self.pairs] = proxy, interaction
        departures = self.proxy @ weights.T
        departures[:, 0] += self.adjust @ adjust
        return departures

    def fit(self, penalties: Mapping[str, float]) -> "KernelFit":
        """Regress the outcome on the model, tuning the penalties that are not given."""
        design = self.problem.design
        outcome, lost = design.prepare(self.problem.outcome), design.fixed_effects.rank
        ridge = fit_ridge(self.matrix, outcome, self.penalized, penalties, lost)
        return KernelFit(self, ridge, self.kernels)


@dataclass(frozen=True)
class KernelFit:
    """Coefficients that solve ``ridge.normal @ coefficients == instruments.T @ outcome``.

    Attributes
    ----------
    kernels : dict
        The features of every kernel that was used.
    predicted : ndarray, shape (n, p), or None
        In a bridge function, the regressors as the first stage predicts them.
    """

    model: Model
    ridge: Ridge
    kernels: dict[str, Features]
    predicted: Floats | None = None

    @property
    def instruments(self) -> Floats:
        """In a regression, the regressors themselves; shape (n, p)."""
        if self.predicted is None:
            return self.model.matrix
        anchor = self.ridge.penalties["anchor"]
        return (1 - anchor) * self.predicted + anchor * self.model.matrix

    @property
    def residuals(self) -> Floats:
        """What the model leaves of the outcome, as the design prepares it."""
        problem = self.model.problem
        return problem.design.prepare(problem.outcome) - self.model.matrix @ self.ridge.coefficients

    @property
    def curve(self) -> Floats:
        """The curve at the samples' treatments."""
        return self.model.curve.values @ self.ridge.coefficients[: self.model.curve.size]

    @property
    def curve_uncertainty(self) -> float:
        """The mean posterior variance of `curve`, for independent noise of variance 1."""
        k = self.model.curve.size
        covariance = np.linalg.inv(self.ridge.normal)[:k, :k]
        return float((covariance * self.model.curve.metric).sum())

    def memory(self) -> Autoregression:
        """Model the persistence of the residuals, counting the regressors spent on them."""
        model, coefficients = self.model, self.ridge.coefficients
        smooth = [model.matrix[:, each] @ coefficients[each] for each in model.penalized.values()]
        basis = orthonormal(model.free, *smooth)
        return fit_autoregression(self.residuals, basis, model.problem.design.steps)


def regress(problem: Problem, tuning: Tuning, *, whiten: bool = False) -> KernelFit:
    """Fit the model, by generalised least squares if ``whiten``, tuning what is not fixed."""
    if whiten:
        # This first fit ignores the overrides, so that recorded settings reproduce a curve.
        noise = Model.build(problem, problem.spreads, AUTOMATIC).fit({}).memory()
        problem = replace(problem, design=replace(problem.design, whitening=noise))
    bandwidths = _search_bandwidths(problem, tuning)
    return Model.build(problem, bandwidths, tuning).fit(tuning.regularization)


def _search_bandwidths(problem: Problem, tuning: Tuning) -> dict[str, float]:
    """Double or halve one bandwidth at a time while the marginal likelihood improves."""
    spreads, sample = problem.spreads, problem.subsample()
    names = [name for name in spreads if name not in tuning.bandwidth]

    def bandwidths(octaves: tuple[int, ...]) -> dict[str, float]:
        found = {name: spreads[name] * 2.0**k for name, k in zip(names, octaves, strict=True)}
        return {**tuning.bandwidth, **found}

    @cache
    def deviance(octaves: tuple[int, ...]) -> float:
        model = Model.build(sample, bandwidths(octaves), tuning)
        return model.fit(tuning.regularization).ridge.deviance

    best = (0,) * len(names)
    for axis in reversed(range(len(names))):
        for step in (1, -1):
            while best[axis] + step in OCTAVES:
                trial = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                if deviance(trial) > deviance(best) - MIN_GAIN:
                    break
                best = trial
    return bandwidths(best)
