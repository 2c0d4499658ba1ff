"""The model that every method fits, as columns of a matrix.

It is ``f(treatment) + g(proxy) + interaction + linear adjustments``. Every feature of the proxy
and every adjustment is centred, so averaging the model over them leaves exactly ``f``. In an
ensemble the features are made from the series' own values, and then lose the absorbed terms.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xpcf.core.arrays import Floats, Ints, orthonormal
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.kernels.features import (
    Features,
    gaussian_features,
    linear_features,
    spread,
    strongest_pairs,
    tuning_rows,
)
from xpcf.core.kernels.inputs import Tuning
from xpcf.core.kernels.treatment import TreatmentTerms, typical_spread


@dataclass(frozen=True)
class Problem:
    """What to regress on what.

    Attributes
    ----------
    treatment, outcome : ndarray, shape (n,)
        The outcome is centred and divided by ``scale``, its standard deviation given the controls.
    levels : ndarray
        The treatment's levels, or empty.
    proxy : ndarray, shape (n, d)
        Enters through a linear and a Gaussian kernel, both shrunk. ``d`` may be 0.
    index : ndarray, shape (n, 0) or (n, 1)
        A summary of a proxy of many dimensions, which enters linearly with a penalty of its own.
    adjust : ndarray, shape (n, q)
        Enters linearly and is not shrunk. It comes from `adjustment_basis`.
    fixed_effects : FixedEffects
        An ensemble's own terms, which ``outcome`` and ``adjust`` have lost already.
    tilt_error : float
        The standard error, in units of ``outcome``, of a slope that has been added to it.
    """

    treatment: Floats
    outcome: Floats
    scale: float
    levels: Floats
    proxy: Floats
    index: Floats
    adjust: Floats
    steps: Ints
    seed: int
    fixed_effects: FixedEffects
    slope_error: float = 0.0

    @property
    def size(self) -> int:
        """Samples, less the absorbed terms."""
        return len(self.steps) - self.fixed_effects.rank

    def restored(self, residuals: Floats) -> Floats:
        """Enlarge residuals by as much as the absorbed terms have shrunk them."""
        return residuals / np.sqrt(1 - self.fixed_effects.share)

    @property
    def spreads(self) -> dict[str, float]:
        """The scale of each variable that has a kernel."""
        treatment = 0.0 if self.levels.size else typical_spread(self.treatment)
        scales = {"treatment": treatment, "proxy": spread(self.proxy)}
        return {name: scale for name, scale in scales.items() if scale > 0}

    def without_proxy(self) -> "Problem":
        """Return the problem with only its linear adjustments."""
        return replace(self, proxy=self.proxy[:, :0], index=self.index[:, :0])

    def subsample(self) -> "Problem":
        """Return the problem on few enough rows to try many bandwidths."""
        # Rare levels, and the rare events of a mostly constant treatment, must not go missing.
        rare = [np.argmax(self.treatment == level) for level in self.levels]
        rare += [self.treatment.argmin(), self.treatment.argmax()]
        rows = np.union1d(tuning_rows(len(self.steps), self.seed), rare)
        # An ensemble's own terms would use up a sample of its rows.
        if self.fixed_effects or len(rows) == len(self.steps):
            return self
        return replace(
            self,
            treatment=self.treatment[rows],
            outcome=self.outcome[rows],
            proxy=self.proxy[rows],
            index=self.index[rows],
            adjust=adjustment_basis(self.fixed_effects, self.adjust[rows]),
            steps=self.steps[rows],
        )


@dataclass(frozen=True)
class Design:
    """The model's columns, in the order curve, adjustments, proxy, interaction.

    Attributes
    ----------
    pairs : tuple of ndarray
        The column of the curve and the column of the proxy in each product of the interaction.
    blocks : dict
        The columns that share each penalty. The others are not shrunk.
    """

    curve: TreatmentTerms
    adjust: Floats
    proxy: Floats
    pairs: tuple[Ints, Ints]
    blocks: dict[str, Ints]
    kernels: dict[str, Features]
    fixed_effects: FixedEffects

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
        parts = {"index": linear_features(problem.index)}
        if "proxy" in kernels:
            parts |= {
                "proxy_linear": linear_features(problem.proxy),
                "proxy": kernels["proxy"].values,
            }
        proxy = np.hstack(list(parts.values()))
        pairs = strongest_pairs(curve.values, proxy, tuning)

        sizes = {name: part.shape[1] for name, part in parts.items()} | {
            "interaction": len(pairs[0])
        }
        labels = np.concatenate(
            [
                np.where(np.arange(curve.size) < curve.free, "", "treatment"),
                np.repeat(["", *sizes], [problem.adjust.shape[1], *sizes.values()]),
            ]
        )
        blocks = {str(name): np.flatnonzero(labels == name) for name in np.unique(labels) if name}
        return cls(curve, problem.adjust, proxy, pairs, blocks, kernels, problem.fixed_effects)

    @cached_property
    def matrix(self) -> Floats:
        """The regressors, shape (n, p)."""
        products = self.curve.values[:, self.pairs[0]]
        products *= self.proxy[:, self.pairs[1]]
        matrix = np.hstack([self.curve.values, self.adjust, self.proxy, products])
        return self.fixed_effects.remove(matrix, out=matrix)

    @property
    def free(self) -> Floats:
        """The columns that are not shrunk."""
        return np.hstack(
            [self.fixed_effects.remove(self.curve.values[:, : self.curve.free]), self.adjust]
        )

    def departures(self, coefficients: Floats) -> Floats:
        """Return, for each sample, the coefficients of its own curve minus the average one."""
        ends = np.cumsum([self.curve.size, self.adjust.shape[1], self.proxy.shape[1]])
        _, adjust, proxy, interaction = np.split(coefficients, ends)
        weights = np.zeros((self.curve.size, len(proxy)))
        weights[0], weights[self.pairs] = proxy, interaction
        departures = self.proxy @ weights.T
        departures[:, 0] += self.adjust @ adjust
        return departures


def adjustment_basis(fixed_effects: FixedEffects, *groups: Floats) -> Floats:
    """Return centred, orthogonal columns of variance 1 that span what is left of the groups."""
    columns = fixed_effects.remove(np.hstack(groups))
    # A column that is constant but for rounding would become a regressor made of rounding errors.
    columns = columns[:, np.ptp(columns, axis=0) > 1e-12 * np.abs(columns).max(axis=0)]
    return orthonormal(columns - columns.mean(axis=0)) * np.sqrt(len(columns))
