"""The further controls on offer: the past, a driver that follows the season, and one that bends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xpcf.core.arrays import Bools, Floats, orthonormal, residual, standardize
from xpcf.core.regression.design import Design
from xpcf.core.spectrum import Spectrum

# How many of the leading PCs a candidate may hold, and how many enter with a given ``history``.
TIERS, GIVEN_SIZE = (5, 10, 20, 40, 80, 160), 10
HARMONICS = 2
# The PCs whose squares may enter, for drivers that the indices do not single out.
SQUARED = 10
# The slope of a bend changes within about one over this many standard deviations.
SHARPNESS = 3
# Steps of the past that are tried: the cube root of the samples, as is usual for lag orders.
MOST_STEPS = 12
# The past may not cost more of the samples than leaves this share.
KEPT_SAMPLES = 0.25
# Two members cannot show their own sensitivities, and very many are seldom of different models.
FEWEST_MEMBERS, MOST_MEMBERS = 3, 100
KINDS = "series", "covariates", "field", "season", "bend", "sensitivity"
SERIES, COVARIATES, FIELD, SEASON, BEND, SENSITIVITY = KINDS


@dataclass(frozen=True)
class Past:
    """What came before each sample, on the real calendar; NaN where a record has nothing.

    Attributes
    ----------
    series, covariates : callable
        Their anomalies so many steps before the treatment; the outcome is the last of the series.
    field : callable
        Given steps and a count, that many components so long before the field's own time.
    phase : ndarray or None
        The time of year from 0 to 1, if it varies.
    horizon : int
        Steps from the treatment to the outcome.
    field_leads : bool
        Whether the field's own time is already a step of the past.
    """

    series: Callable[[int], Floats]
    covariates: Callable[[int], Floats]
    field: Callable[[int, int], Floats]
    phase: Floats | None
    horizon: int = 0
    field_leads: bool = False


@dataclass(frozen=True)
class Candidate:
    """Controls that enter together: the first ``size`` of an ordered set of columns.

    Attributes
    ----------
    kind : str
        One of the fields of `Terms`.
    step : int
        How far back it lies or, for the season, which harmonic it is.
    make : callable
        Returns so many of the columns.
    sizes : tuple of int
        The sizes that it may take.
    size : int
    """

    kind: str
    step: int
    make: Callable[[int], Floats]
    sizes: tuple[int, ...]
    size: int = 0

    @classmethod
    def of(cls, kind: str, step: int, columns: Floats, *smaller: int) -> "Candidate":
        """Offer given columns: all of them, or the ``smaller`` numbers."""
        # A record of one season may hold the past of one series, and not of the other.
        columns = columns[:, np.isnan(columns).mean(axis=0) <= 1 - KEPT_SAMPLES]
        return cls(kind, step, lambda size: columns[:, :size], (*smaller, columns.shape[1]))

    @property
    def is_past(self) -> bool:
        """Whether it holds earlier values."""
        return self.kind in (SERIES, COVARIATES, FIELD)

    @property
    def columns(self) -> Floats:
        """The columns that have entered."""
        return self.make(self.size)

    @property
    def present(self) -> Bools:
        """Which samples have it."""
        return ~np.isnan(self.make(self.sizes[0]).sum(axis=1))

    def entered(self) -> "Candidate":
        """Let it enter untested."""
        fitting = [size for size in self.sizes if size <= GIVEN_SIZE]
        return replace(self, size=max([self.sizes[0], *fitting]))


def depth(samples: int) -> int:
    """Return how many steps of the past are tried."""
    return min(round(samples ** (1 / 3)), MOST_STEPS)


def offer_past(past: Past, steps: int, spectrum: Spectrum, rank: int) -> list[Candidate]:
    """Offer, for each step back, the series, the covariates and up to ``rank`` PCs."""
    offered = []
    for step in range(1, steps + 1):
        offered.append(Candidate.of(SERIES, step, past.series(step)))
        offered.append(Candidate.of(COVARIATES, step, past.covariates(step)))
        if rank and step <= steps - past.field_leads:
            field = Candidate(FIELD, step, partial(past.field, step), _tiers(spectrum, rank))
            offered += [field] * bool(field.present.mean() >= KEPT_SAMPLES)
    return [each for each in offered if each.sizes[-1]]


def _tiers(spectrum: Spectrum, most: int) -> tuple[int, ...]:
    """Return the numbers of PCs to try. Sources above a gap come in no useful order."""
    if spectrum.closed:
        return (most,)
    return (*(size for size in TIERS[:-1] if size < most), min(most, TIERS[-1]))


def offer_season(design: Design, spectrum: Spectrum, phase: Floats | None) -> list[Candidate]:
    """Offer a driver whose strength follows the season. It acts with its trend, too."""
    if phase is None or not design.components.size:
        return []
    offered, trend = [], standardize(design.steps[:, None].astype(float))
    for harmonic in range(1, HARMONICS + 1):
        # A record of a few months has fewer distinct waves.
        angle = 2 * np.pi * harmonic * phase
        waves = np.c_[np.cos(angle), np.sin(angle)]
        waves = orthonormal((waves - waves.mean(axis=0)).round(10))
        if waves.size:
            offered.append(_scaled(SEASON, harmonic, trend, design.components, waves, spectrum))
    return offered


def offer_sensitivities(design: Design, treatment: Floats) -> list[Candidate]:
    """Offer each member of an ensemble its own slope on the treatment's forced signal."""
    fixed = design.fixed_effects
    members = np.unique(fixed.member)
    if not (fixed.shared.size and FEWEST_MEMBERS <= len(members) <= MOST_MEMBERS):
        return []
    columns = (fixed.member[:, None] == members[1:]) * fixed.forced_part(treatment)[:, None]
    return [Candidate.of(SENSITIVITY, 1, columns)]


def offer_bends(design: Design, spectrum: Spectrum, series: Floats) -> list[Candidate]:
    """Offer a driver whose action bends, as functions of the field's predictions of ``series``.

    The PCs themselves are adjusted for, so such functions are valid controls, as in Tukey's test
    for additivity.
    """
    components = design.components
    if not components.size:
        return []
    indices = _indices(design, spectrum.energy[: components.shape[1]], series)
    hinges = [np.abs(indices - knot) for knot in (-1, 1)]
    shapes = np.hstack([indices**2, np.abs(indices), *hinges, indices.prod(axis=1)[:, None]])
    # To first order, this mends the error of the index within the bend.
    side = np.tanh(SHARPNESS * indices[:, :1])
    return [
        Candidate.of(BEND, 1, shapes, 2 * indices.shape[1]),
        Candidate.of(BEND, 2, components[:, :SQUARED] ** 2),
        _scaled(BEND, 1, design.controls, components, side, spectrum),
    ]


def _indices(design: Design, energy: Floats, series: Floats) -> Floats:
    """Return the PCs' best prediction of each series, standardised.

    Each coefficient is shrunk as far as its variance suggests, which is fitted as a power of the
    PC's energy.
    """
    components, without = design.components, design.given(None)
    rest = without.residuals(series)
    slopes = components.T @ rest
    noise = np.sum(residual(rest, components) ** 2, axis=0) / (without.dof - len(slopes))
    powers, sizes = np.array([0, 0.5, 1, 1.5]), np.logspace(-1, 7, 33)
    signal = np.concatenate(sizes[:, None, None] * (energy / energy[0]) ** powers[:, None])
    deviance = np.log1p(signal).sum(axis=1)[:, None] + 1 / (1 + signal) @ (slopes**2 / noise)
    best = signal[deviance.argmin(axis=0)].T
    return standardize(components @ (slopes * best / (1 + best)))


def _scaled(
    kind: str, step: int, first: Floats, components: Floats, by: Floats, spectrum: Spectrum
) -> Candidate:
    """Offer some ``first`` columns and then the PCs, each times each of ``by``."""
    width, count = by.shape[1], first.shape[1]

    def make(size: int) -> Floats:
        columns = np.hstack([first, components[:, : size // width - count]])
        return (columns[:, :, None] * by[:, None]).reshape(len(by), -1)

    tiers = _tiers(spectrum, components.shape[1])
    return Candidate(kind, step, make, tuple(width * (count + size) for size in tiers))
