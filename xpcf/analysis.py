"""What both pipelines start from: a reduced field and two series, on the same samples."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core import overlap
from xpcf.core.arrays import Floats, Ints, orthonormal, residual, standardize
from xpcf.core.effect import Adjustment, Samples, adjust
from xpcf.core.reductions import Problem
from xpcf.core.spectrum import MAX_RANK, Spectrum, check_components, restrict
from xpcf.errors import InputError, OverlapWarning
from xpcf.inputs.axes import LATITUDE, LONGITUDE, find
from xpcf.inputs.series import as_many, as_series
from xpcf.inputs.space.regions import box_mask
from xpcf.inputs.study import Aligned, Study, align
from xpcf.inputs.time.axis import TimeAxis
from xpcf.options import Question
from xpcf.reduced import Field, Reduced


def gather(ds: xr.Dataset, treatment: Any, outcome: Any, covariates: Any) -> list[xr.DataArray]:
    """Return the treatment, the outcome and then any covariates, not yet loaded."""
    pair = [as_series(treatment, ds, "treatment"), as_series(outcome, ds, "outcome")]
    return pair + as_many(covariates, ds, "covariate")


def line_up(axis: TimeAxis, series: list[xr.DataArray], question: Question) -> Study:
    """Put the series of `gather` on the field's axis. Covariates keep step with the treatment."""
    treatment, outcome, *covariates = series
    return Study.of(
        axis,
        align(treatment, axis, "treatment", question.field_lag),
        align(outcome, axis, "outcome", question.field_lag + question.lag),
        [align(each, axis, "covariate", question.field_lag) for each in covariates],
    )


def reduce_for(field: Field, study: Study, question: Question) -> "Analysis":
    """Reduce a field on the samples of a study, checking first all that needs no reading."""
    samples = study.samples(field.baseline)
    dof = len(study.rows) - samples.controls.shape[1]
    check_components("rank", question.rank, dof, sum(field.buckets))
    reduced = field.reduce(study.rows)
    study = study.keep(reduced.reduction.kept, "empty in the field")
    return Analysis.of(reduced, study, np.arange(len(study.rows)), question.rank)


@dataclass(frozen=True)
class Analysis:
    """A study, with the field's components on its samples.

    Attributes
    ----------
    reduced : Reduced
    study : Study
    rows : ndarray of int
        Where the study's samples lie in the reduction.
    samples : Samples
    spectrum : Spectrum
        The components to adjust for.
    modes : Spectrum
        The leading components, whose maps are known.
    mixing : ndarray
        ``modes`` as combinations of the reduction's own mapped components.
    rank : int
    """

    reduced: Reduced
    study: Study
    rows: Ints
    samples: Samples
    spectrum: Spectrum
    modes: Spectrum
    mixing: Floats
    rank: int

    @classmethod
    def of(cls, reduced: Reduced, study: Study, rows: Ints, rank: int | None) -> "Analysis":
        """Bring the components to the study's samples, and choose the rank."""
        samples, spectrum = study.samples(reduced.baseline), reduced.reduction.spectrum
        k = reduced.reduction.offsets.shape[1]
        modes = replace(spectrum, vectors=spectrum.vectors[:, :k], energy=spectrum.energy[:k])
        mixing = np.eye(k)
        if len(rows) < len(spectrum.vectors):
            basis = orthonormal(reduced.baseline.design(study.axis))
            modes, mixing = restrict(modes, rows, basis)
            spectrum = modes if k == len(spectrum) else restrict(spectrum, rows, basis)[0]
        dof = len(rows) - samples.controls.shape[1]
        check_components("rank", rank, dof, len(spectrum))
        rank = min(spectrum.default_rank(), dof - 4) if rank is None else rank
        return cls(reduced, study, rows, samples, spectrum, modes, mixing, rank)

    @property
    def dof(self) -> int:
        """Samples, less the terms for mean, trend, season and covariates."""
        return len(self.rows) - self.samples.controls.shape[1]

    @cached_property
    def design(self) -> Floats:
        """The columns of the baseline."""
        return self.reduced.baseline.design(self.study.axis)

    @cached_property
    def adjustment(self) -> Adjustment:
        """The effect at every rank up to the chosen one, and some way past it."""
        last = max(self.rank, min(2 * self.rank + 5, self.dof // 2, MAX_RANK, len(self.spectrum)))
        spectrum = self.spectrum
        return adjust(self.samples, spectrum.vectors, self.rank, last, spectrum.noise_share)

    def maps(self, weights: Floats) -> list[np.ndarray]:
        """Regress each variable's cells on standardised combinations of `modes`."""
        series = self.modes.vectors @ weights / np.sqrt(len(self.rows))
        shares = series.T @ self.reduced.reduction.spectrum.vectors[self.rows, : len(self.mixing)]
        return [shares.astype(c.maps.dtype) @ c.maps for c in self.reduced.reduction.variables]

    def problem(self, n_components: int, seed: int, with_patterns: bool = False) -> Problem:
        """Pose the naming of confounders."""
        samples, n = self.samples, len(self.rows)
        remainder = samples.outcome - self.adjustment.path[self.rank].value * samples.treatment
        series = np.column_stack([samples.treatment, samples.outcome, remainder])
        patterns = np.empty((len(self.modes), 0))
        if with_patterns:
            maps = self.maps(np.eye(len(self.modes), min(n_components + 10, len(self.modes))))
            gains = [np.abs(cells.gain) for cells in self.reduced.reduction.variables]
            patterns = np.hstack([(m * g)[:, g > 0] for m, g in zip(maps, gains, strict=True)])
        x, y, rest = standardize(residual(series, samples.controls)).T
        return Problem(
            scores=self.modes.vectors * np.sqrt(n),
            energy=self.modes.energy / n,
            patterns=patterns,
            n_components=n_components,
            closed=self.spectrum.closed and n_components == self.spectrum.gap,
            treatment=x,
            outcome=y,
            remainder=rest,
            steps=samples.steps,
            seed=seed,
        )

    def check_overlap(self, with_outcome: bool = True) -> list[str]:
        """Refuse a field that contains a series; warn, and return notes, if it nearly does."""
        basis, notes = orthonormal(self.design), []
        pair = {"treatment": self.study.treatment, "outcome": self.study.outcome}
        for role, series in list(pair.items())[: 1 + with_outcome]:
            values = series.values[self.study.rows]
            share = overlap.beyond_field(values, basis, self.spectrum.vectors, self.samples.steps)
            found = f"only {share:.1%} of its variance lies outside the field"
            remedy = (
                "Leave its region out, with a margin, as in exclude={'lat': (-10, 10), 'lon': "
                "(160, 280)}, or let the field lead with field_lag=."
            )
            source = self._source(series)
            if source or share < overlap.REFUSE_BELOW:
                raise InputError(
                    f"The field contains the {role} {series.name!r}: {source or found}. Adjusting "
                    f"for the field would remove the very variation that shows the effect. {remedy}"
                )
            if share < overlap.WARN_BELOW:
                notes.append(
                    f"The field nearly contains the {role} {series.name!r}: {found}. If the two "
                    f"measure the same thing, the effect is not to be trusted. {remedy}"
                )
                warnings.warn(notes[-1], OverlapWarning, stacklevel=5)
        return notes

    def _source(self, series: Aligned) -> str:
        """Say which cell or box of the field a series is. A short record hides that from a fit."""
        if len(self.modes) < 10:
            return ""
        variables, k = self.reduced.reduction.variables, min(len(self.modes), 30)
        whole = len(self.rows) == len(self.reduced.axis)
        stack = [c.maps[:k] for c in variables] if whole else self.maps(np.eye(len(self.modes), k))
        echo = self.modes.vectors[:, :k].T @ series.values[self.study.rows]
        for grid, cells, maps in zip(self.reduced.grids, variables, stack, strict=True):
            if (_agreement(echo, maps) > 1 - 1e-9).any():
                return f"it is a cell of {grid.name!r}"
            if series.box and all(find(grid, rule) is not None for rule in (LATITUDE, LONGITUDE)):
                inside = box_mask(grid, series.box).set_dims(grid.sizes).values.ravel()
                inside = inside & (cells.gain != 0)
                mean = maps[:, inside] @ cells.gain[inside, None] ** 2
                # Give every mode the same say, or sharing the first would be enough.
                size = np.sqrt(self.modes.energy[:k])
                if _agreement(echo / size, mean / size[:, None])[0] > 0.98:
                    return f"it is a mean over cells of {grid.name!r}"
        return ""

    def check_rank(self) -> list[str]:
        """Return a note if the components leave enough of the field to bias the effect."""
        if not self.spectrum.leaks(self.rank):
            return []
        return [
            f"{self.rank} components miss about {self.spectrum.leak(self.rank):.0%} of a typical "
            "cell's variance, so part of a confounder may remain in the effect. See whether "
            "effect_by_rank has levelled off, and cut the field to the region that matters."
        ]

    def report(self) -> dict[str, Any]:
        """Describe the field and the adjustment."""
        adjusted = np.hstack([self.study.measured, self.spectrum.vectors[:, : self.rank]])
        return {
            "fields": self.reduced.report,
            "rank": self.rank,
            "gap": self.spectrum.gap,
            "field_variance": float(self.spectrum.energy[: self.rank].sum() / self.spectrum.total),
            "overlap": overlap.surviving_share(self.samples.treatment, self.design, adjusted),
        }


def _agreement(vector: Floats, columns: np.ndarray) -> Floats:
    sizes = np.sqrt(np.einsum("ij,ij->j", columns, columns, dtype=float) * (vector @ vector))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.abs(np.einsum("i,ij->j", vector, columns, dtype=float)) / sizes
