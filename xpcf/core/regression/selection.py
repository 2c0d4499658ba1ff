"""Let candidates enter while one predicts the treatment, or both series together.

A test on the outcome alone would drop weak confounders (Belloni, Chernozhukov and Hansen 2014).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from xpcf.core.arrays import Bools, Floats, Ints, fill, orthonormal, residual
from xpcf.core.regression.candidates import KEPT_SAMPLES, Candidate
from xpcf.core.regression.design import Design
from xpcf.core.regression.solver import NOTHING
from xpcf.errors import InputError

# The level of the test of a first step or harmonic; it falls in proportion for later ones.
LEVEL = 0.02
# On fewer samples it falls too, with their square: there a needless control costs much.
FULL_LEVEL_FROM = 150
# A candidate that costs more than this share of the samples needs the square of that level.
CHEAP = 0.05
# The candidates leave at least this share of the degrees of freedom, and as many as a curve needs.
KEPT_DOF, FEWEST_DOF = 0.5, 17
# A candidate is first tried up to this size, and then up to twice what has entered.
FIRST_REACH = 40
# On this many samples, what is too weak to be seen is too weak to matter. An ensemble is thinned
# by whole time steps, and keeps enough of them to pay for each member's own season.
ENOUGH, FEWEST_STEPS = 6000, 120
# Widening may take this share of the room that is left.
WIDEN = 0.35


def select(
    design: Design, series: Floats, treatments: int, has_outcome: bool, offered: list[Candidate]
) -> list[Candidate]:
    """Return the candidates that enter, among them those offered with a size already.

    ``series`` holds so many ``treatments``, any functions of them through which they may act, and
    last any outcome.
    """
    candidates, present = list(offered), [each.present for each in offered]
    rows = _enough(design)
    complete = np.logical_and.reduce([rows, *present])
    rows = complete if complete.sum() >= (1 - CHEAP) * rows.sum() else rows
    fewest = KEPT_SAMPLES * rows.sum()
    level = np.log(LEVEL * min(len(rows) / FULL_LEVEL_FROM, 1) ** 2)
    given = [known for each, known in zip(offered, present, strict=True) if each.size]
    spread = np.var(design.prepare(series[:, :treatments]), axis=0)
    products = _Products(design, series, np.logical_and.reduce([rows, *given]), candidates)

    def trial(i: int) -> tuple[float, int, int]:
        """Return the log of a candidate's least p-value over its level, the size, and ``i``."""
        each, kept = candidates[i], int(present[i][products.rows].sum())
        lost = len(products.left) - kept
        larger = [size for size in each.sizes if 0 < size - each.size <= products.room(lost)]
        if kept < fewest or not larger:
            return 0.0, 0, i
        sizes = np.array([s for s in larger if s <= max(FIRST_REACH, 2 * each.size, larger[0])])
        sums = products.unexplained(i, each, sizes)
        logs = _log_pvalues(sums, sizes - each.size, products.dof, treatments, has_outcome)
        bar = (level - np.log(each.step)) * (2 if lost > CHEAP * len(products.left) else 1)
        return float(logs.min() + np.log(len(sizes)) - bar), int(sizes[logs.argmin()]), i

    while True:
        if (np.var(products.left[:, :treatments], axis=0) < NOTHING * spread).any():
            raise InputError(
                "The past and the controls determine the treatment, so nothing is left to show its "
                "effect. Pass a series with variation of its own, and not a formula of time."
            )
        margin, size, i = min(map(trial, range(len(candidates))), default=(0, 0, 0))
        if margin >= 0:
            break
        candidates[i] = replace(candidates[i], size=size)
        if present[i][products.rows].all():
            products.enter(i, size)
        else:
            products = _Products(design, series, products.rows & present[i], candidates)
    found = {(a.kind, a.step) for a, b in zip(candidates, offered, strict=True) if a.size > b.size}
    return [each for each in _widened(candidates, found, products) if each.size]


def _enough(design: Design) -> Bools:
    fixed, n = design.fixed_effects, len(design.steps)
    period = fixed.period if fixed else np.arange(n)
    order = np.random.default_rng(0).permutation(period.max() + 1)
    return order[period] < max(len(order) * ENOUGH / n, FEWEST_STEPS)


@dataclass
class _Offer:
    """A candidate's columns, and the products of what is left of them and of the series."""

    columns: Floats
    gram: Floats
    cross: Floats


class _Products:
    """Cross-products on some ``rows``. Each is computed once, and updated as candidates enter."""

    def __init__(
        self, design: Design, series: Floats, rows: Bools, candidates: list[Candidate]
    ) -> None:
        given = [each.columns for each in candidates if each.size]
        self.rows, self.design = rows, design.adding(*given).take(rows)
        self.basis, self.dof = self.design.basis, self.design.dof
        self.left, self.spent = self.design.residuals(series[rows]), sum(g.shape[1] for g in given)
        self.offers: dict[int, _Offer] = {}

    def room(self, lost: int = 0) -> float:
        """Return how many more columns can enter, if so many samples are lost."""
        dof = self.dof - lost - self.left.shape[1]
        return dof - max(KEPT_DOF * (dof + self.spent), FEWEST_DOF)

    def unexplained(self, i: int, candidate: Candidate, sizes: Ints) -> Floats:
        """Return the series' sums of products: as they are, and then given each of ``sizes``."""
        if i not in self.offers or len(self.offers[i].gram) < sizes[-1]:
            columns = _unit(self.design.prepare(fill(candidate.make(sizes[-1])[self.rows])))
            along = self.basis.T @ columns
            gram = columns.T @ columns - along.T @ along
            self.offers[i] = _Offer(columns, gram, columns.T @ self.left)
        offer, new = self.offers[i], slice(candidate.size, sizes[-1])
        whole = self.left.T @ self.left
        return _unexplained(offer.gram[new, new], offer.cross[new], whole, sizes - candidate.size)

    def enter(self, i: int, size: int) -> None:
        """Adjust for the first ``size`` columns of a candidate."""
        rest = residual(self.offers[i].columns[:, :size], self.basis)
        new = orthonormal(rest[:, np.linalg.norm(rest, axis=0) > 1e-6])
        taken = new.T @ self.left
        for offer in self.offers.values():
            along = new.T @ offer.columns
            offer.gram -= along.T @ along
            offer.cross -= along.T @ taken
        self.basis, self.left = np.hstack([self.basis, new]), self.left - new @ taken
        self.dof, self.spent = self.dof - new.shape[1], self.spent + new.shape[1]


def _log_pvalues(sums: Floats, sizes: Ints, dof: int, treatments: int, has_outcome: bool) -> Floats:
    """Test each of ``sizes``, on the treatments alone and with the outcome."""
    squares = np.diagonal(sums, axis1=1, axis2=2)[:, :treatments]
    alone = _log_f_tail(squares[1:] / squares[0], sizes[:, None], dof).min(axis=1)
    alone += np.log(treatments)
    if not has_outcome:
        return alone
    # What is left of the outcome, given the treatments too.
    links = sums[:, :-1, -1:]
    explained = links.mT @ np.linalg.solve(sums[:, :-1, :-1], links)
    left = np.maximum(sums[:, -1, -1] - explained[:, 0, 0], np.finfo(float).tiny)
    # Fisher's combination of two independent p-values.
    both = np.minimum(alone, 0) + _log_f_tail(left[1:] / left[0], sizes, dof - links.shape[1])
    return np.minimum(alone, both + np.log1p(-both))


def _widened(
    candidates: list[Candidate], found: set[tuple[str, int]], products: _Products
) -> list[Candidate]:
    """Add to the kinds and steps that were ``found``, since a driver reaches past what shows of it.

    They go one size further, or as far as is cheap.
    """
    room, cheap, widened = products.room(), 2 * CHEAP * len(products.left), []
    for each in candidates:
        further = [s for s in each.sizes if each.size < s <= each.size + WIDEN * room]
        if further and (each.kind, each.step) in found:
            size = max([further[0], *(s for s in further if s <= cheap)])
            each, room = replace(each, size=size), room - (size - each.size)
        widened.append(each)
    return widened


def log_pvalue(series: Floats, columns: Floats, sizes: list[int], dof: int) -> float:
    """Return the least log p-value of the first ``sizes`` columns; all have lost the controls."""
    columns, series = _unit(columns), series[:, None]
    left = _unexplained(columns.T @ columns, columns.T @ series, series.T @ series, sizes).ravel()
    return float(_log_f_tail(left[1:] / left[0], np.array(sizes), dof).min())


def _unit(columns: Floats) -> Floats:
    return columns / np.sqrt(np.einsum("ij,ij->j", columns, columns)).clip(np.finfo(float).tiny)


def _unexplained(gram: Floats, cross: Floats, whole: Floats, sizes: Any) -> Floats:
    # The ridges let a column repeat the controls, and one series repeat the others.
    root = lapack.dpotrf(gram + 1e-9 * np.eye(len(gram)), lower=True)[0]
    parts = lapack.dtrtrs(root, cross, lower=True)[0]
    whole = whole + np.diag(1e-12 * whole.diagonal() + np.finfo(float).tiny)
    return np.array([whole - parts[:size].T @ parts[:size] for size in (0, *sizes)])


def _log_f_tail(left: Floats, sizes: Ints, dof: int) -> Floats:
    """Return the log p-value of ``sizes`` columns that leave this share of a sum of squares."""
    left, half = np.clip(left, 1e-300, 1), (dof - sizes) / 2
    tail = special.betainc(half, sizes / 2, left)
    # Where the p-value underflows, its leading factor keeps the order.
    return np.where(tail > 1e-300, np.log(np.maximum(tail, 1e-300)), half * np.log(left))
