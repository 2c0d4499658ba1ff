"""The further controls that a regression may need: the past, the season and a bend."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from xpcf.core.arrays import Bools, Floats, orthonormal, residual, standardize
from xpcf.core.regression.samples import Samples

# How many of the leading components a block may hold.
TIERS = (5, 10, 20, 40, 80, 160)
HARMONICS = 2
# The components whose squares may enter, for drivers that the two indices do not single out.
SQUARED = 10
# The slope of a bend changes within about one over this many standard deviations.
SHARPNESS = 3
# Steps of the past that are tried: the cube root of the samples, as is usual for lag orders.
MOST_STEPS = 12
# The past may not cost more of the samples than leaves this share.
KEPT_SAMPLES = 0.25
SERIES, COVARIATES, FIELD, SEASON, BEND = "series", "covariates", "field", "season", "bend"
KINDS = SERIES, COVARIATES, FIELD, SEASON, BEND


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

    def take(self, rows: Bools) -> "Past":
        """Keep some samples."""
        return replace(
            self,
            series=lambda step: self.series(step)[rows],
            covariates=lambda step: self.covariates(step)[rows],
            field=lambda step, count: self.field(step, count)[rows],
            phase=None if self.phase is None else self.phase[rows],
        )


@dataclass(frozen=True)
class Block:
    """Controls that enter together: the first ``size`` of an ordered set of columns.

    Attributes
    ----------
    kind : {"series", "covariates", "field", "season", "bend"}
    step : int
        How far back it lies or, for the season, which harmonic it is.
    make : callable
        Returns so many of the columns.
    sizes : tuple of int
        The sizes that it may take.
    of_components : bool
        Whether the columns are single components, each times the same factors.
    size : int
    """

    kind: str
    step: int
    make: Callable[[int], Floats]
    sizes: tuple[int, ...]
    of_components: bool = False
    size: int = 0

    @classmethod
    def of(cls, kind: str, step: int, columns: Floats, *smaller: int) -> "Block":
        """Offer given columns: all of them, or the ``smaller`` numbers."""
        # A record of one season may hold the past of one series, and not of the other.
        columns = columns[:, np.isnan(columns).mean(axis=0) <= 1 - KEPT_SAMPLES]
        return cls(kind, step, lambda size: columns[:, :size], (*smaller, columns.shape[1]))

    @property
    def is_past(self) -> bool:
        """Whether it holds earlier values."""
        return self.kind in (SERIES, COVARIATES, FIELD)

    @property
    def uses_field(self) -> bool:
        """Whether it is made from the field."""
        return self.kind not in (SERIES, COVARIATES)

    @property
    def columns(self) -> Floats:
        """The columns that have entered."""
        return self.make(self.size)


def complete(blocks: list[Block], samples: int) -> Bools:
    """Tell which samples have all the columns of the blocks."""
    sums = (block.columns.sum(axis=1) for block in blocks if block.is_past)
    return ~np.isnan(sum(sums, np.zeros(samples)))


def depth(samples: int) -> int:
    """Return how many steps of the past are tried."""
    return min(round(samples ** (1 / 3)), MOST_STEPS)


def tiers(most: int, separate: bool) -> tuple[int, ...]:
    """Return the numbers of components to try. ``separate`` sources come in no useful order."""
    smaller = () if separate else (size for size in TIERS if size < most)
    return (*smaller, most if separate else min(most, TIERS[-1])) if most else ()


def index_weights(series: Floats, components: Floats, energy: Floats, samples: Samples) -> Floats:
    """Return the weights on the components that best predict each series.

    Each coefficient is shrunk as far as its variance suggests, which is fitted as a power of the
    component's energy. The components themselves are adjusted for, so functions of these
    predictions are valid controls, as in Tukey's test for additivity.
    """
    rest = residual(series, samples.controls)
    slopes = components.T @ rest
    spare = samples.dof - len(slopes)
    noise = np.sum((rest - components @ slopes) ** 2, axis=0) / spare
    powers, sizes = np.array([0, 0.5, 1, 1.5]), np.logspace(-1, 7, 33)
    signal = (sizes[:, None, None] * (energy / energy[0]) ** powers[:, None]).reshape(
        -1, len(slopes)
    )
    deviance = np.log1p(signal).sum(axis=1)[:, None] + 1 / (1 + signal) @ (slopes**2 / noise)
    best = signal[deviance.argmin(axis=0)].T
    weights = slopes * best / (1 + best)
    return weights / (components @ weights).std(axis=0)


def past_blocks(
    past: Past, steps: int, sizes: tuple[int, ...], weights: Floats | None
) -> list[Block]:
    """Offer, for each step back, the series, the covariates, the components and the indices."""
    blocks = []
    for step in range(1, steps + 1):
        blocks += [Block.of(SERIES, step, past.series(step))]
        blocks += [Block.of(COVARIATES, step, past.covariates(step))]
        if not sizes or step > steps - past.field_leads:
            continue
        if np.isnan(past.field(step, 1)).mean() > 1 - KEPT_SAMPLES:
            continue
        blocks.append(Block(FIELD, step, _earlier(past, step), sizes, of_components=True))
        if weights is not None:
            blocks.append(Block.of(FIELD, step, past.field(step, len(weights)) @ weights))
    return [block for block in blocks if block.sizes[-1]]


def _earlier(past: Past, step: int) -> Callable[[int], Floats]:
    return lambda size: past.field(step, size)


def shape_blocks(
    samples: Samples,
    components: Floats,
    indices: Floats,
    phase: Floats | None,
    sizes: tuple[int, ...],
    bend: bool,
) -> list[Block]:
    """Offer a driver whose strength follows the season, and one whose action bends.

    The components are anomalies, but a driver acts with its trend and seasonal cycle too.
    """
    blocks, trend = [], standardize(samples.steps[:, None].astype(float))
    angles = [] if phase is None else [2 * np.pi * k * phase for k in range(1, HARMONICS + 1)]
    for harmonic, angle in enumerate(angles, 1):
        # A record of a few months has fewer distinct waves.
        waves = np.c_[np.cos(angle), np.sin(angle)]
        waves = orthonormal((waves - waves.mean(axis=0)).round(10))
        if waves.size:
            blocks.append(Block.of(SEASON, harmonic, _products(indices, waves)))
            blocks.append(_scaled(SEASON, harmonic, (trend, components), waves, sizes))
    if bend:
        hinges = [np.abs(indices - knot) for knot in (-1, 1)]
        shapes = np.hstack([indices**2, np.abs(indices), *hinges, indices.prod(axis=1)[:, None]])
        blocks.append(Block.of(BEND, 1, shapes, 2 * indices.shape[1]))
        blocks.append(Block.of(BEND, 2, components[:, :SQUARED] ** 2))
        # To first order, this mends the error of the index within the bend.
        side = np.tanh(SHARPNESS * indices[:, :1])
        blocks.append(_scaled(BEND, 1, (samples.controls, components), side, sizes))
    return [replace(block, make=_absorbing(samples, block.make)) for block in blocks]


def _absorbing(samples: Samples, make: Callable[[int], Floats]) -> Callable[[int], Floats]:
    return lambda size: samples.absorbed.remove(make(size))


def _scaled(
    kind: str, step: int, parts: tuple[Floats, Floats], by: Floats, sizes: tuple[int, ...]
) -> Block:
    """Offer some fixed columns and then the components, each times each of ``by``."""
    (fixed, components), width = parts, by.shape[1]

    def make(size: int) -> Floats:
        return _products(np.hstack([fixed, components[:, : size // width - fixed.shape[1]]]), by)

    widths = tuple(width * (fixed.shape[1] + size) for size in sizes)
    return Block(kind, step, make, widths, of_components=True)


def _products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)
