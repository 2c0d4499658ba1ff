"""Kernel regression of the outcome on the treatment and a proxy, with tuned bandwidths.

The model is ``f(treatment) + g(proxy) + interaction + linear adjustments``. Every feature of the
proxy and every adjustment is centred, so averaging the model over them leaves exactly ``f``.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from xpcf.core.arrays import Floats, Ints, orthonormal
from xpcf.core.kernels.features import (
    Features,
    gaussian_features,
    linear_features,
    spread,
    strongest_pairs,
    tuning_rows,
)
from xpcf.core.kernels.inputs import Tuning
from xpcf.core.kernels.ridge import Ridge, fit_ridge
from xpcf.core.kernels.treatment import TreatmentTerms
from xpcf.core.persistence import Noise, fit_noise

# Bandwidths are the variable's spread times a power of two in this range.
OCTAVES = range(-3, 3)


@dataclass(frozen=True)
class Problem:
    """What to regress on what.

    Attributes
    ----------
    treatment, outcome : ndarray, shape (n,)
        The outcome has mean 0 and variance 1.
    levels : ndarray
        The treatment's levels, or empty.
    proxy : ndarray, shape (n, d)
        Enters through a kernel, and is shrunk. ``d`` may be 0.
    adjust : ndarray, shape (n, q)
        Enters linearly and is not shrunk. Centred, orthogonal columns of variance 1.
    """

    treatment: Floats
    outcome: Floats
    levels: Floats
    proxy: Floats
    adjust: Floats
    steps: Ints
    seed: int

    @property
    def spreads(self) -> dict[str, float]:
        """The scale of each variable that has a kernel."""
        scales = {"treatment": 0.0 if self.levels.size else spread(self.treatment)}
        scales["proxy"] = spread(self.proxy)
        return {name: scale for name, scale in scales.items() if scale > 0}

    def subsample(self) -> "Problem":
        """Return the problem on few enough rows to try many bandwidths."""
        rows = tuning_rows(len(self.steps), self.seed)
        if len(rows) == len(self.steps):
            return self
        treatment = self.treatment[rows]
        if np.ptp(treatment) == 0 or not np.isin(self.levels, treatment).all():
            rare = np.unique(self.treatment, return_index=True)[1]
            rows = np.union1d(rows, rare[: len(rows)])
        # A rare event's indicator may be constant on these rows, so the basis is made afresh.
        adjust = adjustment_basis(self.adjust[rows])
        treatment, outcome = self.treatment[rows], self.outcome[rows]
        return Problem(
            treatment, outcome, self.levels, self.proxy[rows], adjust, self.steps[rows], self.seed
        )


@dataclass(frozen=True)
class Design:
    """The model's columns, in the order curve, adjustments, proxy, interaction."""

    curve: TreatmentTerms
    adjust: Floats
    proxy: Floats
    pairs: tuple[Ints, Ints]
    blocks: dict[str, Ints]
    kernels: dict[str, Features]

    @classmethod
    def build(cls, problem: Problem, bandwidth: Mapping[str, float], tuning: Tuning) -> "Design":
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
        proxy = linear_features(problem.proxy)
        if "proxy" in kernels:
            proxy = np.hstack([proxy, kernels["proxy"].values])
        left, right = strongest_pairs(curve.values, proxy, tuning)
        sizes = {
            "free": curve.free,
            "treatment": curve.values.shape[1] - curve.free,
            "adjust": problem.adjust.shape[1],
            "proxy_linear": problem.proxy.shape[1],
            "proxy": proxy.shape[1] - problem.proxy.shape[1],
            "interaction": len(left),
        }
        ends = np.cumsum(list(sizes.values()))
        blocks = {
            name: np.arange(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
            if size and name not in ("free", "adjust")
        }
        return cls(curve, problem.adjust, proxy, (left, right), blocks, kernels)

    @cached_property
    def matrix(self) -> Floats:
        """The regressors, shape (n, p)."""
        left, right = self.pairs
        products = self.curve.values[:, left]
        products *= self.proxy[:, right]
        return np.hstack([self.curve.values, self.adjust, self.proxy, products])

    def split(self, coefficients: Floats) -> list[Floats]:
        """Return the coefficients of the curve, adjustments, proxy and interaction."""
        sizes = [part.shape[1] for part in (self.curve.values, self.adjust, self.proxy)]
        return np.split(coefficients, np.cumsum(sizes))

    def individual_curves(self, coefficients: Floats) -> Floats:
        """Return, for each sample, the coefficients of its own curve minus the average one."""
        curve, adjust, proxy, interaction = self.split(coefficients)
        weights = np.zeros((len(curve), len(proxy)))
        weights[0], weights[self.pairs] = proxy, interaction
        departures = self.proxy @ weights.T
        departures[:, 0] += self.adjust @ adjust
        return departures


@dataclass(frozen=True)
class Fit:
    """A fitted regression. ``noise`` is the filter that it was fitted under."""

    design: Design
    ridge: Ridge
    noise: Noise

    @property
    def fitted(self) -> Floats:
        """The model at the samples."""
        return self.design.matrix @ self.ridge.coefficients


def adjustment_basis(*groups: Floats) -> Floats:
    """Return centred, orthogonal columns of variance 1 that span the groups' variation."""
    columns = np.hstack(groups)
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    return orthonormal(columns - columns.mean(axis=0)) * np.sqrt(len(columns))


def regress(problem: Problem, tuning: Tuning, *, whiten: bool = False) -> Fit:
    """Fit the model, by generalised least squares if ``whiten``, tuning what is not fixed."""
    partial = np.empty(0)
    if whiten:
        # This first fit ignores the overrides, so that recorded settings reproduce a curve.
        first = _solve(problem, problem.spreads, Tuning(), partial)
        partial = residual_noise(problem, first.design, first.ridge.coefficients).partial
        del first
    bandwidth = _search_bandwidths(problem.subsample(), problem.spreads, tuning, partial)
    return _solve(problem, bandwidth, tuning, partial)


def residual_noise(problem: Problem, design: Design, coefficients: Floats) -> Noise:
    """Model the persistence of the residuals, counting the regressors that were spent on them."""
    smooth = [design.matrix[:, block] @ coefficients[block] for block in design.blocks.values()]
    free = design.curve.values[:, : design.curve.free]
    regressors = np.column_stack([free, design.adjust, *smooth])
    return fit_noise(problem.outcome, regressors, problem.steps)


def _solve(
    problem: Problem, bandwidth: Mapping[str, float], tuning: Tuning, partial: Floats
) -> Fit:
    design, noise = Design.build(problem, bandwidth, tuning), Noise.at(partial, problem.steps)
    matrix = noise.whiten(design.matrix) if partial.size else design.matrix
    ridge = fit_ridge(matrix, noise.whiten(problem.outcome), design.blocks, tuning.regularization)
    return Fit(design, ridge, noise)


def _search_bandwidths(
    problem: Problem, spreads: Mapping[str, float], tuning: Tuning, partial: Floats
) -> dict[str, float]:
    """Double or halve one bandwidth at a time while the marginal likelihood improves."""
    names = [name for name in spreads if name not in tuning.bandwidth]

    def bandwidth(octaves: tuple[int, ...]) -> dict[str, float]:
        found = {name: spreads[name] * 2.0**k for name, k in zip(names, octaves, strict=True)}
        return {**tuning.bandwidth, **found}

    @cache
    def deviance(octaves: tuple[int, ...]) -> float:
        return _solve(problem, bandwidth(octaves), tuning, partial).ridge.deviance

    best = (0,) * len(names)
    for axis in reversed(range(len(names))):
        for step in (1, -1):
            while best[axis] + step in OCTAVES:
                trial = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                if deviance(trial) > deviance(best) - 0.1:
                    break
                best = trial
    return bandwidth(best)
