"""Let blocks of controls enter while one predicts the treatment, or both series together.

A test on the outcome alone would drop weak confounders (Belloni, Chernozhukov and Hansen 2014).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from xpcf.core.arrays import Bools, Floats, Ints, fill, orthonormal, residual
from xpcf.core.regression.blocks import KEPT_SAMPLES, Block
from xpcf.core.regression.samples import Samples

# The level of the test of a first step or harmonic; it falls in proportion for later ones.
LEVEL = 0.02
# On fewer samples it falls too, with their square: there a block that enters by chance costs much.
FULL_LEVEL_FROM = 150
# A block that costs more than this share of the samples needs the square of that level.
CHEAP = 0.05
# The blocks leave at least this share of the degrees of freedom, and as many as a curve needs.
KEPT_DOF, FEWEST_DOF = 0.5, 17
# A block is first tried up to this size, and then up to twice what has entered.
FIRST_REACH = 40
# On this many samples, what is too weak to be seen is too weak to matter.
ENOUGH = 6000
# One size further may take this share of the room that is left.
WIDEN = 0.35


class Selection:
    """A regression of treatments and an outcome that grows by blocks.

    Parameters
    ----------
    samples : Samples
    base : tuple of ndarray
        The controls that are always there.
    shapes : ndarray, shape (n, s)
        Functions of the treatment through which it may act on the outcome.
    """

    def __init__(self, samples: Samples, base: tuple[Floats, ...], shapes: Floats) -> None:
        treatments, outcome, self.spare = samples.treatment, samples.outcome, samples.spare
        self.series = np.column_stack([treatments, shapes, *([] if outcome is None else [outcome])])
        self.treatments, self.has_outcome = treatments[0].size, outcome is not None
        self.base, self.level = base, LEVEL * min(len(treatments) / FULL_LEVEL_FROM, 1) ** 2

    def choose(self, offered: list[Block]) -> list[Block]:
        """Return the blocks that enter, among them those offered with a size already."""
        blocks = list(offered)
        known = [~np.isnan(block.make(block.sizes[0]).sum(axis=1)) for block in blocks]
        rows = self._enough()
        complete = np.logical_and.reduce([rows, *known])
        rows = complete if complete.sum() >= (1 - CHEAP) * rows.sum() else rows
        fewest = KEPT_SAMPLES * rows.sum()
        given = [present for block, present in zip(blocks, known, strict=True) if block.size]
        self._restart(np.logical_and.reduce([rows, *given]), blocks)
        while True:
            trials = [
                (*self._best_size(i, block, known[i]), i)
                for i, block in enumerate(blocks)
                if (known[i] & self.rows).sum() >= fewest
            ]
            margin, size, i = min(trials, default=(0, 0, 0))
            if margin >= 0:
                break
            blocks[i] = replace(blocks[i], size=size)
            self._enter(blocks[i], known[i], blocks)
        return [block for block in self._widened(blocks) if block.size]

    def _enough(self) -> Bools:
        return np.random.default_rng(0).permutation(len(self.series)) < ENOUGH

    def _restart(self, rows: Bools, blocks: list[Block]) -> None:
        self.rows, self.rests = rows, dict[int, Floats]()
        groups = [*self.base, *(block.columns for block in blocks if block.size)]
        picked = groups if rows.all() else [group[rows] for group in groups]
        self.basis = orthonormal(*picked)
        self.left = residual(self.series[rows], self.basis)
        self.spent = sum(block.size for block in blocks)

    def _enter(self, block: Block, present: Bools, blocks: list[Block]) -> None:
        if not present[self.rows].all():
            self._restart(self.rows & present, blocks)
            return
        rest = self._partialled(block.columns)
        new = orthonormal(rest[:, np.linalg.norm(rest, axis=0) > 1e-6])
        self.basis, self.left = np.hstack([self.basis, new]), residual(self.left, new)
        for rest in self.rests.values():
            rest -= new @ (new.T @ rest)
        self.spent += new.shape[1]

    def _partialled(self, columns: Floats) -> Floats:
        """Fill absent values with the mean, scale to length 1, and take out the controls."""
        filled = fill(columns[self.rows])
        norms = np.linalg.norm(filled, axis=0)
        return residual(filled / np.where(norms > 0, norms, 1), self.basis)

    def _room(self, lost: int = 0) -> float:
        """Return how many more columns can enter, if so many samples are lost."""
        dof = self.spare(self.basis) - lost - self.series.shape[1]
        return dof - max(KEPT_DOF * (dof + self.spent), FEWEST_DOF)

    def _best_size(self, i: int, block: Block, present: Bools) -> tuple[float, int]:
        """Return the log of the least p-value over its level, and the size that has it."""
        lost = int((~present[self.rows]).sum())
        larger = [size for size in block.sizes if 0 < size - block.size <= self._room(lost)]
        sizes = np.array([s for s in larger if s <= max(FIRST_REACH, 2 * block.size, larger[0])])
        if not sizes.size:
            return 0.0, 0
        if i not in self.rests or self.rests[i].shape[1] < sizes[-1]:
            self.rests[i] = self._partialled(block.make(sizes[-1]))
        logs = self._log_pvalues(self.rests[i][:, block.size : sizes[-1]], sizes - block.size)
        level = np.log(self.level / block.step) * (2 if lost > CHEAP * len(self.basis) else 1)
        return float(logs.min() + np.log(len(sizes)) - level), int(sizes[logs.argmin()])

    def _log_pvalues(self, rest: Floats, sizes: Ints) -> Floats:
        """Test the first ``sizes`` columns, on the treatments alone and with the outcome."""
        dof, p = self.spare(self.basis), self.treatments
        products = left_after(self.left, rest, sizes)
        squares = np.diagonal(products, axis1=1, axis2=2)[:, :p]
        alone = log_f_tail(squares[1:] / squares[0], sizes[:, None], dof).min(axis=1) + np.log(p)
        if not self.has_outcome:
            return alone
        # What is left of the outcome, given the treatments too.
        links = products[:, :-1, -1:]
        explained = links.mT @ np.linalg.solve(products[:, :-1, :-1], links)
        unexplained = np.maximum(products[:, -1, -1] - explained[:, 0, 0], np.finfo(float).tiny)
        given = log_f_tail(unexplained[1:] / unexplained[0], sizes, dof - links.shape[1])
        # Fisher's combination of two independent p-values.
        both = np.minimum(alone, 0) + given
        return np.minimum(alone, both + np.log1p(-both))

    def _widened(self, blocks: list[Block]) -> list[Block]:
        """Add to what the tests found, since a driver reaches past what shows of it.

        Components go one size further, and where either they or the indices have entered, the
        other follows.
        """
        chosen = {(block.kind, block.step) for block in blocks if block.size}
        room, widened = self._room(), []
        for block in blocks:
            if (block.kind, block.step) in chosen and (block.of_components or not block.size):
                cheap = [s for s in block.sizes if s <= 2 * CHEAP * len(self.basis)]
                further = [s for s in block.sizes if block.size < s <= block.size + WIDEN * room]
                size = max([block.size, *further[:1], *(s for s in cheap if s in further)])
                block, room = replace(block, size=size), room - (size - block.size)
            widened.append(block)
        return widened


def left_after(series: Floats, columns: Floats, sizes: Ints) -> Floats:
    """Return the series' sums of products: whole, then less the first ``sizes`` columns."""
    # The ridges let a column repeat the controls, and one series repeat the others.
    gram = columns.T @ columns + 1e-9 * np.eye(columns.shape[1])
    root = lapack.dpotrf(gram, lower=True)[0]
    parts = lapack.dtrtrs(root, columns.T @ series, lower=True)[0]
    whole = series.T @ series
    whole += np.diag(1e-12 * whole.diagonal() + np.finfo(float).tiny)
    return np.array([whole - parts[:size].T @ parts[:size] for size in (0, *sizes)])


def log_f_tail(left: Floats, sizes: Any, dof: int) -> Floats:
    """Return the log p-value of ``sizes`` columns that leave this share of a sum of squares."""
    left, half = np.clip(left, 1e-300, 1), (dof - sizes) / 2
    tail = special.betainc(half, sizes / 2, left)
    # Where the p-value underflows, its leading factor keeps the order.
    return np.where(tail > 1e-300, np.log(np.maximum(tail, 1e-300)), half * np.log(left))
