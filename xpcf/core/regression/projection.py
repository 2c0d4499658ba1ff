"""Take a design's controls out of many series at once, each on the samples that it has.

Arrays hold series first and samples last. A first axis of length 1 serves all of the series.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcf.core.arrays import Bools, Floats, lagged_products
from xpcf.core.regression.design import Design
from xpcf.core.spectrum import MIN_DOF

# Lets a control vanish in a series' gaps. The columns have lengths up to 1.
RIDGE = 1e-10
# The correction for noisy PCs takes at most this share of what is left of any regressor. An
# index's own past may leave only the noise of a PC, and to take all would divide by zero.
MOST_NOISE = 0.75


class Split(NamedTuple):
    """Columns of shape (series, k, samples): what is ``left``, and what is ``along`` the basis."""

    left: Floats
    along: Floats

    @property
    def size(self) -> Floats:
        """The sum of squares of each whole column."""
        return np.vecdot(self.left, self.left) + np.vecdot(self.along, self.along)

    def mixed(self, weights: Floats) -> "Split":
        """Return linear combinations of the columns."""
        return Split(weights @ self.left, weights @ self.along)


@dataclass(frozen=True)
class Projection:
    """A design's basis, made orthonormal again on the samples that are ``present``.

    Attributes
    ----------
    design : Design
    present : ndarray of bool, shape (series, samples)
    rows : ndarray, shape (series, q, samples)
    leverage : ndarray, shape (series, samples)
    noise_root : ndarray, shape (series, q, k)
        As in `Design`.
    """

    design: Design
    present: Bools
    rows: Floats
    leverage: Floats
    noise_root: Floats

    @classmethod
    def of(cls, design: Design, present: Bools | None = None) -> "Projection":
        """Use every sample by default. Gaps need a design without whitening or fixed effects."""
        rows, root = design.basis.T[None], design.noise_root[None]
        if present is None:
            return cls(design, np.ones((1, len(design.steps)), bool), rows, design.leverage, root)
        rows = rows * present[:, None]
        mixing = _inverse_root(rows)
        rows, root = mixing @ rows, mixing @ root * np.sqrt(present.mean(axis=1))[:, None, None]
        return cls(design, present, rows, np.einsum("gqn,gqn->gn", rows, rows), root)

    def split(self, columns: Floats) -> Split:
        """Prepare columns of shape (series, k, samples), and split them. Gaps are left at 0."""
        values = self.design.prepare(columns.reshape(-1, columns.shape[-1]).T).T
        values = values.reshape(columns.shape)
        if len(self.rows) > 1 or not self.present.all():
            values = values * self.present[:, None]
        along = product(values, self.rows.mT)
        fitted = product(along, self.rows)
        return Split(np.subtract(values, fitted, out=fitted), along)

    def missed(self) -> Floats:
        """Return ``E`` such that PCs free of noise would take ``along @ E`` more of a column."""
        directions, sizes, _ = np.linalg.svd(self.noise_root, full_matrices=False)
        shares = np.minimum(sizes**2, MOST_NOISE)[:, None]
        return directions * (shares / (1 - shares)) @ directions.mT

    def lag_weights(self, horizon: int, own: Floats | None = None) -> Floats:
        """Weigh the outcomes 0 to ``horizon`` steps earlier so as to undo the bias over lags.

        The treatment's later innovations lie in the outcome's error. Controls that persist take up
        part of them, so each response falls short by a share of those at shorter lags (Herbst and
        Johannsen 2024). ``own`` are each series' further controls.
        """
        steps, fixed, groups = self.design.steps, self.design.fixed_effects, [self.rows]
        if own is not None:
            left = self.split(own).left
            left = left / np.linalg.norm(left, axis=-1, keepdims=True).clip(np.finfo(float).tiny)
            groups.append(_inverse_root(left) @ left)
        taken = sum(lagged_products(rows, steps, horizon).sum(axis=-1) for rows in groups)
        used = sum(np.vecdot(rows, rows).sum(axis=-1) for rows in groups) + fixed.rank
        shares = taken + np.reshape(fixed.lagged_products(steps, horizon), (-1, 1))
        shares /= np.maximum(self.present.sum(axis=-1) - used, MIN_DOF)
        weights = np.ones((horizon + 1, shares.shape[1]))
        for back in range(1, horizon + 1):
            weights[back] = np.sum(shares[:back] * weights[back - 1 :: -1], axis=0)
        return weights


def product(values: Floats, matrices: Floats) -> Floats:
    """Return ``values @ matrices``; in one product, which is faster, if there is one matrix."""
    flat = values.reshape(len(matrices), -1, values.shape[-1])
    return (flat @ matrices).reshape(*values.shape[:2], -1)


def _inverse_root(rows: Floats) -> Floats:
    """Return the matrix that makes ``rows`` orthonormal."""
    return np.linalg.inv(np.linalg.cholesky(rows @ rows.mT + RIDGE * np.eye(rows.shape[1])))
