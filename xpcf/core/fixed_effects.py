"""The baseline of an ensemble, whose terms are too many to be columns of a regression.

Each member has its own mean, trend and season, and each period the mean that members share. These
are two-way fixed effects. They are projected out of every series and control, which gives the same
coefficients as fitting them (Frisch, Waugh and Lovell), and their degrees of freedom are counted.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from xpcf.core.arrays import (
    SLAB,
    Bools,
    Floats,
    Ints,
    Subsets,
    gap_patterns,
    inverse_root,
    lagged_products,
    orthonormal,
    residual,
)

# What is left of a column is rounding if it is under this share of its length.
ROUNDING = 1e-10
# The terms' leverage is not exact, so it may take only this share of what the regressors leave.
MOST_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """Terms that are projected out, but for the overall mean. By default there are none.

    Attributes
    ----------
    columns : ndarray, shape (n, q)
        Columns that are fitted to each member alone; the constant is among them.
    member : ndarray of int
    shared : ndarray of int
        Samples with the same number lose their mean. If it is empty, none do.
    period : ndarray of int
        Numbers the time steps from 0. Members may be dependent within one; see `clustering`.
    """

    columns: Floats = field(default_factory=lambda: np.empty((0, 0)))
    member: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    shared: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    period: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    _taken: Subsets = field(default_factory=Subsets, init=False, repr=False)

    def __bool__(self) -> bool:
        return bool(self.member.size)

    def take(self, rows: Bools) -> "FixedEffects":
        """Keep some samples."""
        if not self or rows.all():
            return self
        shared = self.shared[rows] if self.shared.size else self.shared
        return self._taken.made(
            rows,
            self.columns.size,
            lambda: FixedEffects(self.columns[rows], self.member[rows], shared, self.period[rows]),
        )

    def remove(self, values: Floats, out: Floats | None = None) -> Floats:
        """Return what the terms leave of each column, which keeps its mean."""
        if not self:
            return values
        out = np.empty(values.shape) if out is None else out
        flat, left = (each if each.ndim > 1 else each[:, None] for each in (values, out))
        (terms, cross, root), width = self._factors, max(SLAB // len(values), 32)
        for start in range(0, flat.shape[1], width):
            part = np.array(flat[:, start : start + width], float, order="C")
            mean, size = part.mean(axis=0), np.einsum("ij,ij->j", part, part)
            part -= mean
            along, beyond = np.split(terms.T @ part, [len(cross)])
            beyond = root @ (root.T @ (beyond - cross.T @ along))
            part -= terms @ np.vstack([along - cross @ beyond, beyond])
            part[:, np.einsum("ij,ij->j", part, part) <= ROUNDING**2 * size] = 0
            np.add(part, mean, out=left[:, start : start + width])
        return out

    def forced_part(self, series: Floats) -> Floats:
        """Return what the shared means take of a series, beyond each member's own terms."""
        return replace(self, shared=self.shared[:0]).remove(series) - self.remove(series)

    def dense(self, samples: int) -> Floats:
        """Return columns that span the terms; only for few ``samples``."""
        units = np.eye(samples, samples if self else 0)
        return units - self.remove(units)

    @property
    def rank(self) -> int:
        """The degrees of freedom that the terms take, besides that of the overall mean."""
        return len(self._factors[1]) + self._factors[2].shape[1] - 1 if self else 0

    @property
    def share(self) -> float:
        """`rank` per sample."""
        return self.rank / max(len(self.member), 1)

    @cached_property
    def leverage(self) -> Any:
        """Each sample's part of `rank`; exact where the members cover the same periods."""
        if not self:
            return 0.0
        free = (1 - np.sum(self._own[0] ** 2, axis=1)).clip(0) * (1 - self.sharing)
        free *= (len(free) - self.rank - 1) / max(free.sum(), ROUNDING)
        return (1 - free - 1 / len(free)).clip(0)

    def added_to(self, leverage: Floats) -> Floats:
        """Return the leverage of some regressors and of the terms together."""
        if not self:
            return leverage
        return leverage + np.minimum(self.leverage, MOST_LEVERAGE * (1 - leverage).clip(0))

    def clustering(self, influence: Floats) -> Any:
        """Return by what factor clustering by time step changes the variance of a sum.

        The samples lie along the last axis of ``influence``, restored for their leverage.
        """
        # A step's mean takes nothing from the sum over that step, so there is nothing to restore.
        sums = self.by_period(influence * np.sqrt(1 - self.sharing))
        return np.vecdot(sums, sums) / np.vecdot(influence, influence).clip(np.finfo(float).tiny)

    def by_period(self, values: Floats) -> Floats:
        """Sum the last axis over the members."""
        return (values.reshape(-1, len(self.period)) @ self._periods).reshape(
            *values.shape[:-1], -1
        )

    @cached_property
    def _periods(self) -> sparse.csr_array:
        samples = np.arange(len(self.period))
        return sparse.csr_array((np.ones(len(samples)), (samples, self.period)))

    def lagged_products(self, steps: Ints, horizon: int) -> Any:
        """Sum the `lagged_products` of the terms' orthonormal basis. A period's mean has none."""
        if not self:
            return 0.0
        rows = self._own[0].T * np.sqrt(1 - self.sharing)
        return lagged_products(rows, steps, horizon).sum(axis=1)

    @cached_property
    def sharing(self) -> Any:
        """One over the number of samples that share each one's mean."""
        return 1 / np.bincount(self.shared)[self.shared] if self.shared.size else 0.0

    @cached_property
    def _own(self) -> tuple[Floats, sparse.csr_array]:
        """The members' orthonormal bases: one below the other, and along a diagonal."""
        stacked, flat, count = np.zeros(self.columns.shape), np.zeros(self.columns.shape, int), 0
        # With the indicators of months first, most of each basis is 0.
        columns = self.columns[:, np.argsort(np.count_nonzero(self.columns, axis=0), kind="stable")]
        order = np.argsort(self.member, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.member[order])) + 1):
            basis = orthonormal(columns[rows])
            stacked[rows, : basis.shape[1]] = basis
            flat[rows, : basis.shape[1]] = count + np.arange(basis.shape[1])
            count += basis.shape[1]
        used = np.nonzero(stacked)
        shape = len(stacked), count
        return stacked, sparse.csr_array((stacked[used], (used[0], flat[used])), shape)

    @cached_property
    def _factors(self) -> tuple[sparse.csr_array, Floats, Floats]:
        """Both bases, the larger first; their product; and what makes the rest orthonormal."""
        n = len(self.member)
        means = sparse.csr_array((n, 0))
        if self.shared.size:
            flat = np.unique(self.shared, return_inverse=True)[1]
            means = sparse.csr_array((np.sqrt(self.sharing), (np.arange(n), flat)))
        second, first = sorted((means, self._own[1]), key=lambda basis: basis.shape[1])
        cross = (first.T @ second).toarray()
        root = inverse_root(np.eye(second.shape[1]) - cross.T @ cross, 1e-9)
        return sparse.hstack([first, second], "csr"), cross, root


@dataclass(frozen=True)
class Background:
    """All that is removed to leave anomalies: some columns, and any fixed effects."""

    columns: Floats
    fixed_effects: FixedEffects = field(default_factory=FixedEffects)

    @cached_property
    def basis(self) -> Floats:
        """An orthonormal basis of the columns."""
        return orthonormal(self.columns)

    @property
    def rank(self) -> int:
        """The degrees of freedom that it takes."""
        return self.basis.shape[1] + self.fixed_effects.rank

    def take(self, rows: Bools) -> "Background":
        """Keep some samples."""
        return self if rows.all() else Background(self.columns[rows], self.fixed_effects.take(rows))

    def remove(self, values: Floats) -> Floats:
        """Return the anomalies of each column."""
        left = residual(values, self.basis)
        return self.fixed_effects.remove(left, out=left)

    def remove_with_gaps(self, flat: Floats) -> Floats:
        """Return the anomalies of each column as far as it has values, and NaN elsewhere."""
        found, present = np.full(flat.shape, np.nan), ~np.isnan(flat)
        first, pattern, _ = gap_patterns(present.T)
        for i, rows in enumerate(present.T[first]):
            if rows.any():
                part = np.ix_(rows, pattern == i)
                found[part] = self.take(rows).remove(flat[part])
        return found
