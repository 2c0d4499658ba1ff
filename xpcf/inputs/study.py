"""The samples that the field and every series share, and why the others were dropped."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xpcf.core.arrays import Bools, Floats, Ints, orthonormal, residual
from xpcf.core.effect import Samples
from xpcf.core.overlap import surviving_share
from xpcf.core.spectrum import require_samples
from xpcf.errors import InputError
from xpcf.inputs.space.regions import Range, source_box
from xpcf.inputs.time.axis import TimeAxis, read_axis
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.matching import match
from xpcf.inputs.values import series_values


@dataclass(frozen=True)
class Aligned:
    """A series on the samples of a field.

    Attributes
    ----------
    name, units : str
    values : ndarray
        NaN where the series has no value.
    covered : ndarray of bool
        Where the series has a period at all.
    notes : list of str
    box : dict or None
        The box of which it is the mean, if it says so.
    """

    name: str
    units: str
    values: Floats
    covered: Bools
    notes: list[str]
    box: dict[str, Range] | None = None


def align(series: xr.DataArray, field: TimeAxis, role: str, shift: int = 0) -> Aligned:
    """Load a series and pick its value ``shift`` steps after each sample of the field."""
    owner = f"the {role} {series.name!r}" if series.name != role else f"the {role}"
    axis = read_axis(series, str(series.dims[0]), owner, field.frequency)
    pairing = match(field, axis, shift)
    index, notes = pairing.rows(shift), pairing.notes
    values, damage = series_values(series, owner, axis.label)
    notes += damage
    covered = index >= 0
    return Aligned(
        str(series.name),
        str(series.attrs.get("units", "")),
        np.where(covered, values[index], np.nan),
        covered,
        notes,
        source_box(series),
    )


@dataclass(frozen=True)
class Study:
    """Series on a field's time axis.

    Attributes
    ----------
    whole : TimeAxis
        The field's axis, on which every series is aligned.
    rows : ndarray of int
        The samples in use, in order of time.
    treatment, outcome : Aligned
    covariates : list of Aligned
    dropped : dict
        How many of the field's samples went, by reason.
    """

    whole: TimeAxis
    rows: Ints
    treatment: Aligned
    outcome: Aligned
    covariates: list[Aligned]
    dropped: dict[str, int]

    @classmethod
    def of(
        cls, axis: TimeAxis, treatment: Aligned, outcome: Aligned, covariates: list[Aligned]
    ) -> "Study":
        """Keep the samples at which every series has a value."""
        study = cls(axis, np.argsort(axis.count), treatment, outcome, covariates, {})
        for series in (treatment, outcome, *covariates):
            study = study.requiring(series)
        return study

    def requiring(self, series: Aligned) -> "Study":
        """Drop the samples at which ``series`` has no value."""
        study = self.keep(series.covered[self.rows], f"outside the record of {series.name}")
        values = series.values[study.rows]
        present = ~np.isnan(values if values.ndim == 1 else values.sum(axis=1))
        study = study.keep(present, f"missing in {series.name}")
        if len(study.rows) == 0:
            raise InputError(
                f"There is no shared period: of the field's samples, {study.losses}. Select "
                "records that overlap."
            )
        if len(study.rows) > 1 and not np.ptp(series.values[study.rows], axis=0).any():
            raise InputError(
                f"{series.name!r} is constant ({series.values[study.rows].flat[0]:g}) over the "
                f"{len(study.rows)} shared samples; pass a series that varies."
            )
        return study

    def refuse_copy(self, proxy: Aligned) -> None:
        """Refuse a proxy that is the treatment or the outcome under another name."""
        for series in (self.treatment, self.outcome):
            pair = proxy.values[self.rows], series.values[self.rows]
            if len(self.rows) > 2 and abs(np.corrcoef(*pair)[0, 1]) > 1 - 1e-9:
                raise InputError(
                    f"The proxy {proxy.name!r} is a copy of {series.name!r}; name the true proxies "
                    "with variables=."
                )

    def keep(self, wanted: Bools, reason: str) -> "Study":
        """Keep some of the samples in use, and count the others under ``reason``."""
        if wanted.all():
            return self
        lost = self.dropped.get(reason, 0) + int((~wanted).sum())
        return replace(self, rows=self.rows[wanted], dropped=self.dropped | {reason: lost})

    @property
    def losses(self) -> str:
        """The dropped samples, in words."""
        return ", ".join(f"{count} are {reason}" for reason, count in self.dropped.items())

    @property
    def axis(self) -> TimeAxis:
        """The time axis of the samples in use."""
        return self.whole.take(self.rows)

    @property
    def measured(self) -> Floats:
        """The covariates, as centred columns."""
        columns = np.array([each.values[self.rows] for each in self.covariates])
        columns = columns.reshape(-1, len(self.rows)).T
        return columns - columns.mean(axis=0)

    @property
    def notes(self) -> list[str]:
        """What the reader should know about how the series were read."""
        series = (self.treatment, self.outcome, *self.covariates)
        return list(dict.fromkeys(note for each in series for note in each.notes))

    def samples(self, baseline: Baseline) -> Samples:
        """Return the arrays of a regression, having checked that they can carry one."""
        axis = self.axis
        design = orthonormal(baseline.design(axis))
        controls = orthonormal(np.hstack([design, self.measured]))
        which = f"are shared by field and series{f' ({self.losses})' if self.dropped else ''}"
        require_samples(len(axis), controls.shape[1], which)
        x, y = (each.values[self.rows] for each in (self.treatment, self.outcome))
        for series, values in ((self.treatment, x), (self.outcome, y)):
            if np.linalg.norm(residual(values, design)) <= 1e-7 * np.linalg.norm(values):
                raise InputError(
                    f"{series.name!r} is constant apart from its trend and seasonal cycle; pass a "
                    "series that varies, or detrend=False, deseason=False."
                )
            if surviving_share(values, design, self.measured) < 1e-6:
                raise InputError(f"The covariates contain {series.name!r}; take it out of them.")
        if surviving_share(y, design, x[:, None] - x.mean()) < 1e-12:
            raise InputError(
                f"The outcome {self.outcome.name!r} is a copy of the treatment "
                f"{self.treatment.name!r}, up to units; pass two different series."
            )
        return Samples(x, y, controls, axis.steps)
