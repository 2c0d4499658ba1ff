"""Take a design's controls out of many series at once, each on the samples that it has.

Arrays hold series first and samples last. A first axis of length 1 serves all of the series.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcf.core.arrays import Bools, Floats, as_index, lagged_pairs, lagged_products
from xpcf.core.regression.design import Design
from xpcf.core.spectrum import MIN_DOF

# Lets a control vanish in a series' gaps. The columns have lengths up to 1.
RIDGE = 1e-10
# The correction for noisy PCs takes at most this share of what is left of any regressor. An
# index's own past may leave only the noise of a PC, and to take all would divide by zero.
MOST_NOISE = 0.75
# Gaps are filled once their residuals have this share of the norm of all. An estimate is then
# off by less than that share of its standard error. Scattered gaps take a step or two.
SETTLED, MOST_STEPS = 0.01, 100
_TINY = np.finfo(float).tiny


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
        return Split(combined(weights, self.left), combined(weights, self.along))


@dataclass(frozen=True)
class Projection:
    """A design's basis, on the samples that are ``present``.

    Gaps shorten the basis in a few directions. Each series has ``further`` combinations of it that
    make up for that, by Woodbury's identity, and that count as part of its basis. An ensemble has
    too many terms for this. Its gaps are filled instead, and should be few.

    Attributes
    ----------
    design : Design
    present : ndarray of bool, shape (series, samples)
    further : ndarray, shape (series, d, q)
    leverage : ndarray, shape (series, samples)
    noise_root : ndarray, shape (series, q + d, k)
        As in `Design`.
    """

    design: Design
    present: Bools
    further: Floats
    leverage: Floats
    noise_root: Floats

    @classmethod
    def of(cls, design: Design, present: Bools | None = None) -> "Projection":
        """Use every sample by default. Gaps need a design without whitening."""
        basis, root, leverage = design.basis, design.noise_root[None], design.leverage
        further = np.empty((1, 0, basis.shape[1]))
        if present is None or present.all():
            return cls(design, np.ones((1, len(basis)), bool), further, leverage, root)
        root = root * np.sqrt(present.mean(axis=1))[:, None, None]
        if design.fixed_effects:
            return cls(design, present, further, leverage, root)
        gaps = np.argsort(present, axis=1, kind="stable")[:, : (~present).sum(axis=1).max()]
        lost: np.ndarray = basis[gaps] * ~np.take_along_axis(present, gaps, 1)[..., None]
        if gaps.shape[1] > basis.shape[1]:
            lost = np.linalg.cholesky(lost.mT @ lost + RIDGE / 10 * np.eye(basis.shape[1])).mT
        kept = (1 + RIDGE) * np.eye(lost.shape[1]) - lost @ lost.mT
        further = np.linalg.solve(np.linalg.cholesky(kept), lost)
        rows = product(further, basis.T[None])
        leverage = (leverage + np.einsum("gdn,gdn->gn", rows, rows)) * present
        return cls(design, present, further, leverage, np.hstack([root, further @ root]))

    def split(self, columns: Floats) -> Split:
        """Prepare columns of shape (series, k, samples), and split them. Gaps are left at 0."""
        if self.present.all():
            return self._split(columns)
        found = self._split(columns * self.present[:, None])
        if self.design.fixed_effects:
            self._fill(found)
        found.left[...] *= self.present[:, None]
        return found

    def _split(self, columns: Floats) -> Split:
        values = self.design.prepare(columns.reshape(-1, columns.shape[-1]).T).T
        values = values.reshape(columns.shape)
        along = product(values, self.design.basis[None])
        along = np.concatenate([along, along @ self.further.mT], axis=-1)
        fitted = self.fitted(along)
        return Split(np.subtract(values, fitted, out=fitted), along)

    def fitted(self, along: Floats) -> Floats:
        """Return the columns that lie ``along`` the basis, at the gaps too."""
        q = self.further.shape[-1]
        return product(along[..., :q] + along[..., q:] @ self.further, self.design.basis.T[None])

    def _fill(self, found: Split) -> None:
        """Fill each gap with its own fitted value, which is the same as to leave it out.

        Steepest descent finds those values, and spares each series a factoring of fixed effects.
        """
        left, along = (each.reshape(-1, each.shape[-1]) for each in found)
        row, sample = np.nonzero(np.repeat(~self.present, found.left.shape[1], axis=0))
        enough = RIDGE**2 * found.size.ravel()
        for _ in range(MOST_STEPS):
            misses = left[row, sample]
            sizes = np.bincount(row, misses**2, len(left))
            unsettled = sizes > SETTLED**2 * np.vecdot(left, left) + enough
            if not unsettled.any():
                break
            row, sample, misses = (each[unsettled[row]] for each in (row, sample, misses))
            trial, which = np.zeros((unsettled.sum(), 1, left.shape[1])), np.flatnonzero(unsettled)
            trial[which.searchsorted(row), 0, sample] = misses
            step = self._split(trial)
            lengths = sizes[which, None] / np.vecdot(step.left, step.left).clip(_TINY)
            for whole, part in zip((left, along), step, strict=True):
                whole[as_index(which)] -= lengths * part[:, 0]

    def missed(self) -> Floats:
        """Return ``E`` such that PCs free of noise would take ``along @ E`` more of a column."""
        directions, sizes, _ = np.linalg.svd(self.noise_root, full_matrices=False)
        shares = np.minimum(sizes**2, MOST_NOISE)[:, None]
        return directions * (shares / (1 - shares)) @ directions.mT

    def lag_weights(self, horizon: int, own: Floats | None = None) -> Floats:
        """Weigh the outcomes 0 to ``horizon`` steps earlier so as to undo the bias over lags.

        The treatment's later innovations lie in the outcome's error. Controls that persist take up
        part of them, so each response falls short by a share of those at shorter lags (Herbst and
        Johannsen 2024). ``own`` is what is left of each series' further controls.
        """
        design, fixed = self.design, self.design.fixed_effects
        steps, basis, present = design.steps, design.basis, self.present
        own = np.empty((len(present), 0, len(steps))) if own is None else own
        rows = self.further @ basis.T * present[:, None] if self.further.size else own[:, :0]
        if own.size:
            left = own / np.sqrt(np.vecdot(own, own)).clip(_TINY)[..., None]
            gram = left @ left.mT + RIDGE * np.eye(left.shape[1])
            rows = np.hstack([rows, np.linalg.inv(np.linalg.cholesky(gram)) @ left])
        shares, used = lagged_products(rows, steps, horizon).sum(axis=-1), present @ design.leverage
        shares = shares + np.reshape(fixed.lagged_products(steps, horizon), (-1, 1))
        for lag, share in enumerate(shares, 1):
            early, late = lagged_pairs(steps, lag)
            share += (present[:, early] & present[:, late]) @ np.vecdot(basis[early], basis[late])
        used = used + np.vecdot(rows, rows).sum(axis=-1) + fixed.rank
        shares /= np.maximum(present.sum(axis=-1) - used, MIN_DOF)
        weights = np.ones((horizon + 1, shares.shape[1]))
        for back in range(1, horizon + 1):
            weights[back] = np.sum(shares[:back] * weights[back - 1 :: -1], axis=0)
        return weights


def product(values: Floats, matrices: Floats) -> Floats:
    """Return ``values @ matrices``; in one product, which is faster, if there is one matrix."""
    flat = values.reshape(len(matrices), -1, values.shape[-1])
    return (flat @ matrices).reshape(*values.shape[:2], -1)


def combined(weights: Floats, rows: Floats) -> Floats:
    """Return ``weights @ rows``. With one row, NumPy takes several times as long over that."""
    return weights * rows if rows.shape[-2] == 1 else weights @ rows
