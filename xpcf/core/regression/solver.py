"""The only least squares: several treatments, many outcomes, instruments, and their influence."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from xpcf.core.arrays import SLAB, Bools, Floats, as_index, placed
from xpcf.core.regression.design import Design
from xpcf.core.regression.persistence import Innovations
from xpcf.core.regression.projection import MOST_NOISE, Projection, Split, combined, product

_TINY = np.finfo(float).tiny
# Added to each regressor's sum of squares, as a share, so that one may repeat the others.
RIDGE = 1e-11
# A series of which less than this share of the sum of squares is left has no variation.
NOTHING = 1e-8
# A sample whose leverage leaves less than this says too little of its own noise to restore it.
LEAST_FREEDOM = 0.2
# Each fitted lag of the noise adds this over the spare samples to the variance, as a share: half
# is real, and half is missed by the estimate (Kackar and Harville 1984).
LAG_COST = 4
# With more dummies than this, a new factoring is the faster.
MOST_DROPPED = 16


@dataclass(frozen=True)
class Estimate:
    """Coefficients, their standard errors, and the degrees of freedom of their ratios.

    The three are numbers, or arrays of one shape.
    """

    value: Any
    stderr: Any
    dof: Any

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.stderr[index], self.dof[index])

    @classmethod
    def stack(cls, estimates: "list[Estimate]") -> "Estimate":
        """Join estimates along a new first axis."""
        parts = zip(*((each.value, each.stderr, each.dof) for each in estimates), strict=True)
        return cls(*map(np.array, parts))

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """Return the two ends of the confidence interval."""
        half = special.stdtrit(self.dof, (1 + confidence) / 2) * self.stderr
        return self.value - half, self.value + half

    @property
    def log_pvalue(self) -> Any:
        """Natural logarithm of the two-sided p-value, which itself may underflow."""
        size, dof = np.abs(self.value), self.dof
        t = size / np.maximum(self.stderr, np.maximum(1e-15 * size, _TINY))
        tail = special.stdtr(dof, -t)
        with np.errstate(divide="ignore"):
            density = -special.betaln(dof / 2, 0.5) - np.log(dof) / 2
            density = density - (dof + 1) / 2 * np.log1p(t**2 / dof)
            return np.where(tail > 1e-300, np.log(2 * tail), density + np.log(2 / t + 2 * t / dof))


@dataclass(frozen=True)
class Solution:
    """Coefficients, and what each sample adds to their errors.

    Sums and differences of solutions on the same samples are solutions too, so any contrast
    across outcomes, lags or treatments has an interval.

    Attributes
    ----------
    value, dof : ndarray, shape (outcomes, treatments)
        Either axis may be absent. The value is NaN where nothing is left to estimate it from.
    influence : ndarray, shape (outcomes, treatments, samples)
        Uncorrelated between samples, so that its squares sum to the variance.
    further : float
        Any variance that comes from no sample, such as doubt about the model.
    """

    value: Any
    dof: Any
    influence: Floats
    further: float = 0.0

    @classmethod
    def unknown(cls, *shape: int) -> "Solution":
        """Return coefficients that no sample tells of."""
        return cls(np.full(shape, np.nan), np.ones(shape), np.zeros((*shape, 1)))

    @property
    def estimate(self) -> Estimate:
        """The coefficients with their standard errors."""
        variance = np.vecdot(self.influence, self.influence) + self.further
        return Estimate(self.value, np.sqrt(variance) + 0 * self.value, self.dof + 0 * self.value)

    def __getitem__(self, index: Any) -> "Solution":
        return Solution(self.value[index], self.dof[index], self.influence[index], self.further)

    def __add__(self, other: "Solution") -> "Solution":
        dof, further = np.minimum(self.dof, other.dof), self.further + other.further
        return Solution(self.value + other.value, dof, self.influence + other.influence, further)

    def __sub__(self, other: "Solution") -> "Solution":
        return self + Solution(-other.value, other.dof, -other.influence, other.further)

    def among(self, rows: Bools) -> "Solution":
        """Place its samples at some ``rows`` of a longer record."""
        places = as_index(np.flatnonzero(rows))
        return replace(self, influence=placed(self.influence, places, len(rows)))


def solve(
    design: Design,
    treatments: Floats,
    outcomes: Floats,
    instruments: Floats | None = None,
    *,
    own: Floats | None = None,
    present: Bools | None = None,
) -> Solution:
    """Regress each outcome on all the treatments, given a design.

    Parameters
    ----------
    design : Design
    treatments : ndarray, shape (n,) or (n, p)
    outcomes : ndarray, shape (n,) or (n, m)
    instruments : ndarray, shape (n,) or (n, i), optional
        At least as many as the treatments, for two-stage least squares.
    own : ndarray, shape (n, k, m), optional
        Further controls of each outcome, such as its own past.
    present : ndarray of bool, shape (n, m), optional
        The samples that each outcome has; see `Projection.of`.
    """
    own, present = None if own is None else own.T, None if present is None else present.T
    solver = Solver.of(design, treatments, instruments, own=own, present=present)
    found = solver(_rows(outcomes)[0])
    return found[tuple(slice(None) if each.ndim > 1 else 0 for each in (outcomes, treatments))]


def one_by_one(design: Design, treatments: Floats, outcome: Floats) -> Estimate:
    """Return what `solve` would give for each of the treatments alone."""
    projection = Projection.of(design)
    x, y = (projection.split(_rows(each).swapaxes(0, 1)) for each in (treatments, outcome))
    return Solver(projection, x, x, 1, treatments).regress(y)[:, 0].estimate


def by_rank(design: Design, treatment: Floats, outcome: Floats) -> Estimate:
    """Return what `solve` would give with the first 0, 1, 2, ... of the design's PCs."""
    whole, (n, last) = Projection.of(design), design.basis.shape
    sizes, found = np.arange(last - design.components.shape[1], last + 1), []
    (left,), (along,) = whole.split(_rows(np.c_[treatment, outcome]))
    leverage, rows = design.leverage, design.basis.T
    # From the last rank back, each PC returns its part. A few ranks are solved at a time.
    for some in np.array_split(sizes[::-1], min(-(-len(sizes) * n // SLAB), len(sizes))):
        kept, span = np.arange(last) < some[:, None], slice(some[-1], some[0] + 1)
        returned, pcs = 1.0 * ~kept[:, span], np.ascontiguousarray(rows[span])
        lefts = left[:, None] + (along[:, None, span] * returned) @ pcs
        leverages = leverage - returned @ pcs**2
        x, y = (Split(a[:, None], (b * kept)[:, None]) for a, b in zip(lefts, along, strict=True))
        root = whole.noise_root * kept[..., None]
        projection = replace(whole, leverage=leverages, noise_root=root)
        each = Solver(projection, x, x, 1, treatment).regress(y)[:, 0].estimate
        found.append([each.value, each.stderr, each.dof])
        left, leverage = lefts[:, -1], leverages[-1]
    return Estimate(*np.hstack(found)[:, ::-1])


def _rows(columns: Floats) -> Floats:
    """Centre some columns, whose offset may dwarf their spread, and put the samples last."""
    rows = columns.reshape(len(columns), -1).T
    return (rows - rows.mean(axis=1, keepdims=True))[None]


def _joined(shared: Split, own: Split) -> Split:
    repeated = (np.broadcast_to(each, (len(own.left), *each.shape[1:])) for each in shared)
    return Split(*(np.concatenate(pair, axis=1) for pair in zip(repeated, own, strict=True)))


def _gram(z: Split) -> Floats:
    gram = z.left @ z.left.mT
    sizes = np.einsum("gii->gi", gram) + np.vecdot(z.along, z.along)
    return gram + np.eye(gram.shape[1]) * (RIDGE * sizes + 1e-100)[:, None]


def _inverse(matrix: Floats) -> Floats:
    """Invert at a unit diagonal, since pivots would mix regressors of very different sizes."""
    scale = np.abs(np.einsum("gii->gi", matrix))[:, None] ** -0.5
    return np.linalg.inv(matrix * scale * scale.mT) * scale * scale.mT


class Solver:
    """A regression that is factored once, for any outcomes. Series come first and samples last.

    It solves for the first ``count`` regressors ``x``, which the instruments predict as ``z``.

    Attributes
    ----------
    weights : ndarray, shape (series, count, samples)
        The coefficients are their products with an outcome. Without instruments, they are in
        proportion to what all else leaves of each treatment.
    valid : ndarray of bool, shape (series, count)
        Whether enough of each treatment is left beside the other regressors.
    dropped : list of int
        The samples that it is `without`. ``dummies`` has what the regression leaves of theirs.
    """

    def __init__(
        self, projection: Projection, x: Split, z: Split, count: int, causes: Floats
    ) -> None:
        self.projection, self.x, self.causes, gram = projection, x, causes, _gram(z)
        scale = np.einsum("gii->gi", gram)[:, None] ** -0.5
        root = np.linalg.inv(np.linalg.cholesky(gram * scale * scale.mT)) * scale
        basis, self.missed = combined(root, z.left), None
        if projection.noise_root.size:
            self.missed, inverse = _errors_in_variables(projection, x, z, gram)
            self.every = self._left(z.mixed(inverse))
        else:
            self.every = combined(root.mT, basis)
        left, sizes = 1 / np.vecdot(root.mT, root.mT)[:, :count], x.size[:, :count]
        self.valid = (left > NOTHING * sizes) & (sizes > 0)
        self.samples = projection.present.sum(axis=-1)[:, None]
        self.dropped, self.dummies = list[int](), basis[:, :0].copy()
        leverage = projection.leverage + np.einsum("gpn,gpn->gn", basis, basis)
        self._weigh(self.every[:, :count], projection.design.fixed_effects.added_to(leverage))

    def _weigh(self, weights: Floats, leverage: Floats) -> None:
        """Keep all that the errors need and that no outcome changes."""
        self.weights, self.leverage, squares = weights, leverage, weights**2
        self.freedom = np.maximum(1 - leverage, 1e-8)[:, None]
        self.used = leverage.sum(axis=-1, keepdims=True)
        self.restored = weights / np.sqrt(self.freedom)
        self.lent = leverage[:, None] / np.maximum(self.freedom, LEAST_FREEDOM)
        self.borrowed, self.uneven = np.vecdot(squares, self.lent), _concentration(squares)
        fixed = self.projection.design.fixed_effects
        self.periods = 1 / _concentration(fixed.by_period(squares)) if fixed else np.inf

    def without(self, sample: int) -> "Solver | None":
        """Drop a sample by giving it a dummy, if that is exact and needs no new factoring."""
        design = self.projection.design
        if design.fixed_effects or design.persistence or self.missed:
            return None
        if len(self.dropped) == MOST_DROPPED or self.leverage[:, sample].max() > 1 - LEAST_FREEDOM:
            return None
        unit = np.zeros(self.leverage.shape)
        unit[:, sample] = 1
        left, new = self.residuals(unit), copy(self)
        dummy = left / left[:, [sample]]
        weights = self.weights - self.weights[..., [sample]] * dummy[:, None]
        leverage = self.leverage + left * dummy
        leverage[:, sample] = 0
        new.dropped, new.samples = [*self.dropped, sample], self.samples - 1
        new.dummies = np.concatenate([self.dummies, left[:, None]], axis=1)
        new._weigh(weights, leverage)
        return new

    @classmethod
    def of(
        cls,
        design: Design,
        treatments: Floats,
        instruments: Floats | None = None,
        *,
        own: Floats | None = None,
        present: Bools | None = None,
    ) -> "Solver":
        """Take the arguments of `solve`, but ``own`` and ``present`` transposed."""
        projection = Projection.of(design, present)
        x = projection.split(_rows(treatments))
        z = x if instruments is None else projection.split(_rows(instruments))
        count = x.left.shape[1]
        if own is not None and own.size:
            further = projection.split(own)
            x = _joined(x, further)
            z = x if instruments is None else _joined(z, further)
        if instruments is not None:
            z = z.mixed(x.left @ z.left.mT @ _inverse(_gram(z)))
        return cls(projection, x, z, count, treatments if instruments is None else instruments)

    def __call__(self, outcomes: Floats) -> Solution:
        """Solve for anomalies of shape (series, samples)."""
        return self.regress(self._split(outcomes))

    def residuals(self, outcomes: Floats) -> Floats:
        """Return what the regression leaves of such outcomes."""
        return self._fit(self._split(outcomes))[1][:, 0]

    def regress(self, y: Split) -> Solution:
        """Solve for outcomes that the projection has split."""
        value, residuals = self._fit(y)
        valid = self.valid & (np.vecdot(y.left, y.left) > NOTHING * y.size)
        influence, dof = self._influence(residuals)
        return Solution(np.where(valid, value[:, : valid.shape[1]], np.nan), dof, influence)

    def _split(self, outcomes: Floats) -> Split:
        if self.dropped:
            # Each takes the value that leaves it no residual, and so no say.
            among, misses = self.dummies[..., self.dropped], self.dummies @ outcomes[..., None]
            outcomes = outcomes.copy()
            outcomes[:, self.dropped] -= np.linalg.solve(among, misses)[..., 0]
        return self.projection.split(outcomes[:, None])

    def _fit(self, y: Split) -> tuple[Floats, Floats]:
        """Return the coefficients of all regressors, and the residuals."""
        if self.missed is None:
            value = np.vecdot(self.every, y.left)
            return value, y.left - combined(value[:, None], self.x.left)
        # The corrected weights reach into the PCs, so they take the whole outcome.
        value = np.vecdot(self.every, y.left + self.projection.fitted(y.along))
        fitted = self.x.mixed(value[:, None])
        return value, self._left(Split(y.left - fitted.left, y.along - fitted.along))

    def _left(self, columns: Split) -> Floats:
        """Return what PCs free of noise would leave of some columns."""
        assert self.missed is not None
        missed, taken = self.missed
        more = self.projection.fitted(taken * product(columns.along, missed))
        return columns.left - more * self.projection.present[:, None]

    def _influence(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Return each sample's part in the coefficients' error, and the degrees of freedom."""
        design, influence = self.projection.design, self.restored * residuals
        terms, spare = influence**2, np.maximum(self.samples - self.used, 1)
        # This much is HC2, which is exact for even noise. With many regressors each residual also
        # borrows noise from the others, which hides part of any excess at samples that weigh most.
        even = np.vecdot(residuals, residuals) / spare
        hidden = np.maximum(np.vecdot(terms, self.lent) - even * self.borrowed, 0)
        variance = (size := terms.sum(axis=-1)) + hidden
        variance *= 1 + LAG_COST * design.order / spare
        dof = _dof(self.uneven, _concentration(terms), self.used, self.samples)

        if any(each.partial.size for each in design.persistence):
            influence, size, inflation = self._persistent(residuals / np.sqrt(self.freedom))
            variance, dof = variance * inflation, np.minimum(dof, self._persistent.independent)
        if fixed := design.fixed_effects:
            variance = variance * fixed.clustering(influence)
            dof = np.minimum(dof, np.maximum(self.periods - 1, 1))
        influence *= np.sqrt(variance / np.maximum(size, _TINY))[..., None]
        return influence, dof

    @cached_property
    def _persistent(self) -> Innovations:
        return Innovations(self.projection.design, self.causes)


def _errors_in_variables(
    projection: Projection, x: Split, z: Split, gram: Floats
) -> tuple[tuple[Floats, Floats], Floats]:
    """Return what noisy PCs have `missed` and the share that is taken, and the Gram's inverse."""
    missed = projection.missed()
    excess = product(z.along, missed) @ x.along.mT
    shares = _inverse(gram) @ excess
    # This bounds the largest share, at far less cost than an eigenvalue for each series.
    bound = np.sqrt(np.abs(np.einsum("gij,gji->g", shares, shares)))[:, None, None]
    taken = MOST_NOISE / np.maximum(bound, MOST_NOISE)
    return (missed, taken), _inverse(gram - taken * excess)


def sandwich_dof(squares: Floats, noise: Floats, used: Any, n: Any) -> Any:
    """Return Satterthwaite's degrees of freedom for the variance ``squares @ noise``.

    It is uncertain if a few samples carry most of the weight, or most of the weighted noise.
    """
    return _dof(_concentration(squares), _concentration(squares * noise), used, n)


def _dof(of_weights: Floats, of_terms: Floats, used: Any, n: Any) -> Any:
    # The fourth moment of Gaussian noise is 3.
    uncertainty = np.maximum(of_weights, of_terms / 3)
    return 1 / np.maximum(uncertainty + used / np.maximum(n * (n - used), np.maximum(n, 1)), 1e-12)


def _concentration(terms: Floats) -> Any:
    """Return one over the effective number of terms in a sum."""
    return np.maximum(np.vecdot(terms, terms) / np.maximum(terms.sum(axis=-1) ** 2, _TINY), _TINY)
