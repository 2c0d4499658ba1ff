"""Local projections for many cells at once, each adjusted for its own past.

Arrays hold cells first and samples last. A first axis of length 1 serves all of the cells.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, residual
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.regression.horizons import overlaps, restoring_weights
from xpcf.core.regression.persistence import Noise, fit_noise
from xpcf.core.regression.samples import Samples
from xpcf.core.regression.solver import Estimate, sandwich, with_absorbed
from xpcf.core.spectrum import MIN_DOF

# Lets a control repeat others, or vanish in a cell's gaps. The columns have lengths up to 1.
RIDGE = 1e-10
# A series of which less than this share of the sum of squares is left has no variation.
NOTHING = 1e-8
# Mean, trend and treatment each take one of the few slow degrees of freedom from the residuals.
SLOW_TERMS = 3
# Residuals also show less memory than the noise has. Tuned for coverage on autoregressions.
LOST_MEMORY = 8
# The correction for noisy components takes at most this share of what is left of any regressor.
# An index's own past may leave only the noise of a component, and to take all would divide by 0.
MOST_NOISE = 0.75


class Controls:
    """Shared orthonormal controls, made orthonormal again on the samples that are ``present``.

    With ``absorbed`` terms, all of the cells must have the same samples.
    """

    def __init__(self, basis: Floats, present: Bools, absorbed: FixedEffects) -> None:
        self.present, self.absorbed = present[:, None], absorbed.take(present[0])
        self.rows, self.mixing = basis.T[None], np.eye(basis.shape[1])[None]
        if not present.all():
            rows = self._absorb(basis.T * self.present)
            self.mixing = _inverse_root(rows)
            self.rows = self.mixing @ rows

    def _absorb(self, values: Floats) -> Floats:
        if not self.absorbed:
            return values
        rows, left = self.present[0, 0], np.zeros(values.shape)
        columns = values.reshape(-1, len(rows))[:, rows].T
        left.reshape(-1, len(rows))[:, rows] = self.absorbed.remove(columns).T
        return left

    @property
    def leverage(self) -> Floats:
        """Their leverage at each sample."""
        found, rows = np.einsum("gqn,gqn->gn", self.rows, self.rows), self.present[0, 0]
        if self.absorbed:
            found[0, rows] = with_absorbed(found[0, rows], self.absorbed.leverage)
        return found

    def remove(self, values: Floats) -> Floats:
        """Return what they leave of ``values``, of shape (cells, k, samples); 0 in the gaps."""
        values = values if self.present.all() and len(self.rows) == 1 else values * self.present
        flat = self._absorb(values).reshape(len(self.rows), -1, values.shape[-1])
        fitted = flat @ self.rows.mT @ self.rows
        return np.subtract(flat, fitted, out=fitted).reshape(values.shape)

    def unadjusted(self, noise: Floats) -> Floats:
        """Return rows ``D`` such that, were the controls free of ``noise``, they would leave less.

        The product of what they leave of two series ``a`` and ``b`` would fall by ``Da @ Db``.
        """
        directions, sizes, _ = np.linalg.svd(self.mixing @ noise, full_matrices=False)
        shares = np.minimum(sizes**2 * self.present.mean(axis=-1), MOST_NOISE)
        return np.sqrt(shares / (1 - shares))[..., None] * directions.mT @ self.rows


def _inverse_root(rows: Floats) -> Floats:
    """Return the matrix that makes ``rows`` orthonormal."""
    return np.linalg.inv(np.linalg.cholesky(rows @ rows.mT + RIDGE * np.eye(rows.shape[1])))


def _products(series: Floats, rows: Floats) -> Floats:
    """Return ``series @ rows.mT``; in one product, which is faster, if the cells share the rows."""
    flat = series.reshape(len(rows), -1, series.shape[-1])
    return (flat @ rows.mT).reshape(*series.shape[:2], rows.shape[1])


def _stacked(treatments: Floats, own: Floats) -> Floats:
    """Put the treatments before each cell's own past. Without one, the cells may share them."""
    if not own.size:
        return treatments
    return np.concatenate([np.broadcast_to(treatments, (len(own), *treatments.shape[1:])), own], 1)


def memories(samples: Samples) -> list[Noise]:
    """Model the persistence of each treatment, given the controls and the other treatments."""
    x, controls = samples.treatment, samples.controls
    return [
        fit_noise(each, (controls, np.delete(x, i, axis=1)), samples.steps)
        for i, each in enumerate(x.T)
    ]


@dataclass(frozen=True)
class Projection:
    """The regression of every cell on some treatments, at each horizon from 0.

    Attributes
    ----------
    samples : Samples
        With the treatments as columns, and no outcome.
    later, earlier : ndarray of int, shape (steps, n)
        Where the outcome lies in a cell's record, 0, 1, ... steps after each sample and 1, 2, ...
        steps before it; -1 if nowhere.
    required : int
        A sample needs so many of the earlier values. Its other gaps count as ordinary weather.
    memory : list of Noise
        The persistence that the controls leave in each treatment; empty if they hold its past.
    noise : ndarray of shape (controls, k), or None
        The noise in the controls, from `NoisyComponents.within`.
    """

    samples: Samples
    later: Ints
    earlier: Ints
    required: int
    memory: list[Noise]
    noise: Floats | None = None

    def at(self, record: Floats, present: Bools, horizons: Sequence[int]) -> Iterator["Projected"]:
        """Fit the ``horizons``. ``record`` holds anomalies, 0 in gaps and in one last column."""
        # Unlike an index, take keeps each cell's samples together in memory.
        own = record.take(self.earlier, axis=1)
        has_past = np.asarray(present[:, self.earlier[: self.required]].all(axis=1))
        weights = np.ones((1, 1))
        if own.size and max(horizons):
            weights = restoring_weights(self._shares(own, has_past, max(horizons)))
        for horizon in horizons:
            outcome = record.take(self.later[horizon], axis=1)
            for back, weight in enumerate(weights[1 : horizon + 1], 1):
                outcome += weight[:, None] * record.take(self.later[horizon - back], axis=1)
            yield self._fit(outcome, own, has_past & present[:, self.later[horizon]])

    def _shares(self, own: Floats, present: Bools, horizon: int) -> Floats:
        shared = Controls(self.samples.controls, present, self.samples.absorbed)
        left = shared.remove(own)
        groups = shared.rows, _inverse_root(left) @ left
        found = sum(overlaps(rows, self.samples.steps, horizon).sum(axis=-1) for rows in groups)
        found += np.reshape(
            shared.absorbed.overlaps(self.samples.steps[present[0]], horizon), (-1, 1)
        )
        used = sum(np.vecdot(rows, rows).sum(axis=-1) for rows in groups) + shared.absorbed.rank
        return found / np.maximum(present.sum(axis=-1) - used, MIN_DOF)

    def _fit(self, outcome: Floats, own: Floats, present: Bools) -> "Projected":
        shared = Controls(self.samples.controls, present, self.samples.absorbed)
        treatments, p = self.samples.treatment.T[None], self.samples.treatment.shape[1]
        x, y = shared.remove(treatments), shared.remove(outcome[:, None])
        x = _stacked(x, shared.remove(own) if own.size else own)
        varies = np.vecdot(y, y) > NOTHING
        floor = NOTHING * treatments.var(axis=-1) * treatments.shape[-1]
        gram = x @ x.mT + RIDGE * np.diag(np.append(floor, np.ones(x.shape[1] - p)))
        inverse = np.asarray(np.linalg.inv(gram), float)
        weights = inverse @ x
        value = np.vecdot(weights, y)
        y -= value[:, None] @ x
        leverage = (shared.leverage + np.einsum("mpn,mpn->mn", weights, x))[:, None]
        count = present.sum(axis=-1)[:, None]
        valid = varies & (count - leverage.sum(axis=-1) > MIN_DOF - 0.5)
        valid = valid & (inverse.diagonal(axis1=1, axis2=2)[:, :p] * floor < 1)
        weights, value = weights[:, :p], value[:, :p]
        if self.noise is not None:
            rows = shared.unadjusted(self.noise)
            missed = _stacked(treatments @ rows.mT, _products(own, rows) if own.size else own)
            weights = _corrected_weights(x, gram, inverse, missed, rows, p)
            value = np.vecdot(weights, outcome[:, None])
        variance, dof = sandwich(weights, y, leverage, count)
        return Projected(np.where(valid, value, np.nan), variance, dof, weights, y, leverage, count)

    def estimate(self, fit: "Projected") -> Estimate:
        """Attach errors, which grow where a treatment's memory meets that of the residuals."""
        # One row for each cell, and NaN where it has no value.
        variance, dof = fit.variance + 0 * fit.value, fit.dof + 0 * fit.value
        n = len(self.samples.steps)
        for i, memory in enumerate(self.memory):
            if memory.partial.size:
                x = residual(self.samples.treatment[:, i], self.samples.controls)
                independent = n / _inflation(memory, x)
                factor = _inflation(memory, fit.residuals[:, 0])
                unseen = SLOW_TERMS / independent + LOST_MEMORY * (factor - 1) / n
                variance[:, i] *= factor * (1 + unseen)
                dof[:, i] = np.minimum(dof[:, i], np.maximum(independent, 3))
        return Estimate(fit.value, np.sqrt(variance), dof)


def _corrected_weights(
    x: Floats, gram: Floats, inverse: Floats, missed: Floats, rows: Floats, count: int
) -> Floats:
    """Return the weights on the outcome of the first ``count`` regressors, given exact controls.

    ``x`` is what the noisy controls leave of the regressors, and ``missed`` are the regressors'
    products with the ``rows`` of `Controls.unadjusted`.
    """
    excess = missed @ missed.mT
    shares = inverse @ excess
    # This bounds the largest share, at far less cost than an eigenvalue for each cell.
    bound = np.sqrt(np.abs(np.einsum("mij,mji->m", shares, shares)))[:, None, None]
    taken = MOST_NOISE / np.maximum(bound, MOST_NOISE)
    solved = np.linalg.inv(gram - taken * excess)[:, :count]
    return solved @ x - _products(taken * solved @ missed, rows.mT)


def _inflation(memory: Noise, rows: Floats) -> Floats:
    """Return how much more a series with this memory varies along each row than white noise."""
    spread = memory.innovation_weights(rows.T).T
    return np.maximum(np.vecdot(spread, spread) / np.vecdot(rows, rows).clip(RIDGE**3), 1)


@dataclass(frozen=True)
class Projected:
    """One horizon's fit. ``value``, ``variance`` and ``dof`` have the shape (cells, treatments)."""

    value: Floats
    variance: Floats
    dof: Floats
    weights: Floats
    residuals: Floats
    leverage: Floats
    count: Ints

    @property
    def influence(self) -> Floats:
        """What each sample adds to the error; the squares sum to ``variance``."""
        parts = self.weights * (self.residuals / np.sqrt(np.maximum(1 - self.leverage, 1e-8)))
        return parts * np.sqrt(self.variance / np.vecdot(parts, parts).clip(RIDGE**9))[..., None]
