"""The design of a regression: its samples, what it adjusts for, and how it treats memory."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from xpcf.core.arrays import (
    WELL_APART,
    Bools,
    Floats,
    Ints,
    Subsets,
    inverse_root,
    mixed_in_place,
    orthonormal_in_place,
    residual,
)
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.regression.autoregression import Autoregression, fit_autoregression

# Added to each control's sum of squares, as a share, so that one may repeat others.
RIDGE = 1e-12


class Adjustment(Enum):
    """How the field's PCs are adjusted for."""

    FULL = auto()
    #: In full, and corrected for their noise as in errors-in-variables regression.
    CORRECTED = auto()
    #: Each in part, since the record is too short to pay for all of them.
    SHRUNK = auto()
    #: At the data's own step, in making an instrument for a seasonal mean.
    INSTRUMENTED = auto()

    @property
    def in_part(self) -> bool:
        """Whether the design's own PCs only stand in for the adjustment that was made."""
        return self in (Adjustment.SHRUNK, Adjustment.INSTRUMENTED)


@dataclass(frozen=True)
class Terms:
    """The steps of each kind of `Candidate` that entered, and how many earlier ones were tried."""

    series: tuple[int, ...] = ()
    covariates: tuple[int, ...] = ()
    field: tuple[int, ...] = ()
    slow: tuple[int, ...] = ()
    season: tuple[int, ...] = ()
    time: tuple[int, ...] = ()
    group: tuple[int, ...] = ()
    season_memory: tuple[int, ...] = ()
    time_memory: tuple[int, ...] = ()
    group_memory: tuple[int, ...] = ()
    bend: tuple[int, ...] = ()
    sensitivity: tuple[int, ...] = ()
    steps_tried: int = 0

    def __bool__(self) -> bool:
        return self != Terms(steps_tried=self.steps_tried)


@dataclass(frozen=True, eq=False)
class Design:
    """All of a regression but its treatments and outcomes. Every column is on its own samples.

    Memory is treated in at most one of three ways: the controls hold the past, everything is
    whitened (generalised least squares), or only the errors allow for it.

    Attributes
    ----------
    rows : ndarray of bool
        Which of a study's samples it uses.
    steps : ndarray of int, shape (n,)
        Their increasing positions in time.
    fixed_effects : FixedEffects
    controls : ndarray, shape (n, q)
        The constant, trend, season, covariates and shapes of the driver. They may be collinear.
    earlier : ndarray, shape (n, e)
        The past.
    components : ndarray, shape (n, r)
        The PCs at the field's own time.
    noise : ndarray
        The sum of squares that is noise, in each of ``earlier`` and then the first ``components``.
    holds_past : bool
    whitening : Autoregression or None
    persistence : tuple of Autoregression
        If only the errors allow for memory, that of each treatment.
    adjustment : Adjustment
    terms : Terms
    """

    rows: Bools
    steps: Ints
    fixed_effects: FixedEffects
    controls: Floats
    earlier: Floats
    components: Floats
    noise: Floats
    holds_past: bool = False
    whitening: Autoregression | None = None
    persistence: tuple[Autoregression, ...] = ()
    adjustment: Adjustment = Adjustment.FULL
    terms: Terms = Terms()
    _taken: Subsets = field(default_factory=Subsets, init=False, repr=False)

    @classmethod
    def of(cls, controls: Floats, steps: Ints, fixed: FixedEffects | None = None) -> "Design":
        """Adjust for some ``controls``, the constant among them, and nothing else."""
        rows, none = np.ones(len(steps), bool), np.empty((len(steps), 0))
        return cls(rows, steps, fixed or FixedEffects(), controls, none, none, np.empty(0))

    def take(self, kept: Bools) -> "Design":
        """Keep some of its samples."""
        if kept.all():
            return self
        size = 2 * (self.controls.size + self.earlier.size + self.components.size)
        return self._taken.made(kept, size, lambda: self._on(kept))

    def _on(self, kept: Bools) -> "Design":
        rows, steps = self.rows.copy(), self.steps[kept]
        rows[self.rows] = kept
        return replace(
            self,
            rows=rows,
            steps=steps,
            fixed_effects=self.fixed_effects.take(kept),
            controls=self.controls[kept],
            earlier=self.earlier[kept],
            components=self.components[kept],
            noise=self.noise * kept.mean(),
            whitening=self.whitening and Autoregression.at(self.whitening.partial, steps),
            persistence=tuple(Autoregression.at(each.partial, steps) for each in self.persistence),
        )

    def adding(self, *columns: Floats) -> "Design":
        """Adjust for further controls."""
        return replace(self, controls=np.column_stack([self.controls, *columns]))

    def given(self, components: Floats | None) -> "Design":
        """Put other columns, or none, in the place of the PCs, and take all as free of noise."""
        controls = np.hstack([self.controls, self.earlier])
        none, exact = self.earlier[:, :0], self.noise[:0]
        components = none if components is None else components
        return replace(self, controls=controls, earlier=none, components=components, noise=exact)

    def whitened_for(self, series: Floats, *causes: Floats) -> "Design":
        """Whiten by a model of what the design and some ``causes`` leave of a series."""
        return replace(self, whitening=self._memory_of(series, *causes))

    def with_persistence_of(self, treatments: Floats) -> "Design":
        """Let the errors allow for each treatment's memory, given the other treatments."""
        x = treatments.reshape(len(treatments), -1)
        found = (self._memory_of(each, np.delete(x, i, axis=1)) for i, each in enumerate(x.T))
        return replace(self, persistence=tuple(found))

    def _memory_of(self, series: Floats, *causes: Floats) -> Autoregression:
        remove, columns = self.fixed_effects.remove, self._columns(*causes)
        basis = orthonormal_in_place(remove(columns, out=columns))
        return fit_autoregression(remove(series), basis, self.steps)

    def _columns(self, *further: Floats) -> Floats:
        return np.column_stack([self.controls, self.earlier, self.components, *further])

    @property
    def order(self) -> int:
        """How many lags the whitening has."""
        return len(self.whitening.partial) if self.whitening else 0

    def prepare(self, columns: Floats) -> Floats:
        """Return any columns as they enter the regression: less the fixed effects, and whitened."""
        columns = self.fixed_effects.remove(columns)
        return self.whitening.whiten(columns) if self.whitening and self.order else columns

    def residuals(self, columns: Floats) -> Floats:
        """Return what the design leaves of some columns, once prepared."""
        return residual(self.prepare(columns), self.basis)

    def residuals_given(self, columns: Floats, vectors: Floats) -> Floats:
        """Adjust for PCs on the same samples too. They are orthonormal, so need no factoring."""
        rest = residual(self.basis, vectors)
        rest = rest @ inverse_root(rest.T @ rest, RIDGE)
        return residual(residual(self.prepare(columns), vectors), rest)

    def variance(self, columns: Floats) -> Floats:
        """Return the variance of the `residuals`, per degree of freedom."""
        return np.sum(self.residuals(columns) ** 2, axis=0) / max(self.dof, 1)

    @property
    def basis(self) -> Floats:
        """The prepared controls and PCs, made orthonormal in order. A repeated one is zero."""
        return self._factors[0]

    @property
    def triangle(self) -> Floats:
        """What makes the prepared columns of the `basis` again."""
        return self._factors[1]

    @cached_property
    def leverage(self) -> Floats:
        """That of the `basis` at each sample."""
        return np.einsum("ij,ij->i", self.basis, self.basis)

    @property
    def dof(self) -> int:
        """Samples, less all that is adjusted for."""
        return round(len(self.steps) - self.leverage.sum()) - self.fixed_effects.rank

    @cached_property
    def noise_root(self) -> Floats:
        """``A`` such that noise adds ``A @ A.T`` to the products of the `basis`."""
        triangle, first = self.triangle, self.controls.shape[1]
        sizes = np.sqrt(self.noise[: len(triangle) - first])
        placed = np.eye(len(triangle), len(sizes), -first) * sizes
        return linalg.solve_triangular(triangle, placed[:, sizes > 0], trans="T")

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        # Unlike a QR with pivots, Cholesky's keeps the order, so each rank is a leading part.
        columns = self._columns()
        self.fixed_effects.remove(columns, out=columns)
        if self.whitening and self.order:
            self.whitening.whiten_in_place(columns)
        gram = columns.T @ columns
        norms = np.sqrt(gram.diagonal())
        triangle = linalg.cholesky(gram + np.diag(RIDGE * norms**2 + 1e-100))
        basis = mixed_in_place(columns, weights := lapack.dtrtri(triangle)[0])
        if np.abs(weights := norms[:, None] * weights).max(initial=0) < WELL_APART:
            return basis, triangle
        again = linalg.cholesky(basis.T @ basis + RIDGE * weights.T @ weights + np.diag(norms == 0))
        return mixed_in_place(basis, lapack.dtrtri(again)[0]), again @ triangle
