"""Recognise damaged stretches of time: values that are stuck, and units that change."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.fill_values import MIN_DISTINCT, ZERO_CELSIUS

# A shorter record does not show what is usual.
MIN_STEPS = 20
# Cells are stuck if at least this many keep a value over the same steps, at least this many, and
# this many times longer than they keep any other.
MIN_STUCK = 4
# A value that a variable rests at more often than this is one of its states, such as "no ice".
MAX_RESTS = 3
# The share of cells at one value that makes a step flat. Past the end of a netCDF-3 file, the
# library returns zeros mixed with some values that it read before.
FLAT = 0.9
# The least factor between two units. Geopotential is 9.81 times its height.
MIN_FACTOR = 8
# A quantity is steady if the factor is this many times its change from step to step.
STEADY = 50
# Steps whose median shows which of two units they are in, even for rain.
WINDOW = 10


@dataclass(frozen=True)
class Stretch:
    """The steps from ``start`` up to ``stop``, in which ``value`` is wrong, or ``whole`` steps."""

    start: int
    stop: int
    value: float
    whole: bool = False

    def covers(self, values: np.ndarray, step: Ints) -> Bools:
        """Tell which values are wrong. Their ``step`` broadcasts against them."""
        # The step before may be the one in which a file was cut.
        held = (self.start - self.whole <= step) & (step < self.stop) & (values == self.value)
        return held | (self.whole & (self.start <= step) & (step < self.stop))


def stuck_stretches(sample: np.ndarray) -> list[Stretch]:
    """Find where many cells suddenly share one value, as after a cut or in an absent chunk."""
    sample = _varying(sample)
    if len(sample) < MIN_STEPS or sample.shape[1] < MIN_STUCK:
        return []
    # Zero is where rain and ice rest, but kelvin never comes near it.
    sizes = np.abs(sample[sample != 0]) if 0 in (np.nanmin(sample), np.nanmax(sample)) else None
    rests_at_zero = sizes is not None and np.nanmin(sizes) < np.nanmax(sizes) / 2
    flat = _unnatural(_flat_steps(sample), sample, rests_at_zero)
    for stretch in flat:
        sample[stretch.start : stretch.stop] = np.nan
    return flat + _unnatural(_flat_tiles(sample, rests_at_zero), sample, rests_at_zero)


def _unnatural(found: list[Stretch], sample: np.ndarray, rests_at_zero: bool) -> list[Stretch]:
    """Pass over the stretches in which a variable rests in a state of its own."""
    stuck = []
    for value in sorted({stretch.value for stretch in found}):
        stretches = [stretch for stretch in found if stretch.value == value]
        inside, held = np.zeros(len(sample), bool), sample == value
        for stretch in stretches:
            inside[max(stretch.start - 1, 0) : stretch.stop + 1] = True
        rests = len(_runs(inside)[0])
        # Chunks begin and end together; cells freeze and thaw one after another.
        ragged, often = len(stretches) > 2 * rests + 1, rests > MAX_RESTS
        low, high = np.nanmin(sample), np.nanmax(sample)
        at_end = min(value - low, high - value) <= (high - low) / 100
        elsewhere = held[~inside].sum() > held[inside].sum() / 10
        if ragged or (value == 0 and (rests_at_zero or often)) or (at_end and (often or elsewhere)):
            stretches = [s for s in stretches if _cut_short(s, sample)]
        stuck += stretches
    return stuck


def _share(sample: np.ndarray, value: float | np.ndarray) -> Floats:
    """Return the share of each step's cells that hold ``value``."""
    return (sample == value).sum(axis=1) / np.maximum(np.isfinite(sample).sum(axis=1), 1)


def _varying(sample: np.ndarray) -> np.ndarray:
    return sample[:, np.fmin.reduce(sample) < np.fmax.reduce(sample)]


def _runs(mask: Bools) -> tuple[Ints, Ints]:
    """Return where each run of True starts and stops."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _differ(sample: np.ndarray, start: int, stop: int, least: int) -> bool:
    """Tell whether cells differ from each other just before or after a stretch."""
    rows = [*sample[max(start - 2, 0) : start], *sample[stop : stop + 1]]
    return any(len(np.unique(row[np.isfinite(row)])) >= least for row in rows)


def _flat_steps(sample: np.ndarray) -> list[Stretch]:
    present = np.isfinite(sample).sum(axis=1)
    medians = np.take_along_axis(np.sort(sample, axis=1), present[:, None] // 2, axis=1)
    flat = (_share(sample, medians) >= FLAT) & (present >= MIN_DISTINCT)
    values, counts = np.unique(medians[flat], return_counts=True)
    found = []
    # A field that is flat at many values is uniform by nature.
    for value in values[np.argsort(-counts, kind="stable")[:MAX_RESTS]]:
        share = _share(sample, value)
        usual = np.median(share[share < FLAT]) if (share < FLAT).any() else 1
        for start, stop in zip(*_runs(share > usual + (1 - usual) / 4), strict=True):
            least = FLAT if stop - start >= MIN_STUCK else 1
            if np.median(share[start:stop]) >= least and _differ(sample, start, stop, MIN_DISTINCT):
                found.append(Stretch(int(start), int(stop), float(value), whole=True))
    return found


def _flat_tiles(sample: np.ndarray, but_zero: bool) -> list[Stretch]:
    steps = len(sample)
    same = np.zeros(sample.shape[::-1], bool)
    same[:, :-1] = (sample[1:] == sample[:-1]).T
    first, last = _runs(same.ravel())
    if but_zero:
        first, last = (ends[sample.T.flat[first] != 0] for ends in (first, last))
    (cell, start), length = np.divmod(first, steps), last - first + 1
    value = sample[start, cell]
    tiles: dict[Stretch, list[int]] = defaultdict(list)
    for i in np.flatnonzero(length >= MIN_STUCK):
        tiles[Stretch(int(start[i]), int(start[i] + length[i]), float(value[i]))].append(cell[i])
    # Anomalies of ice are 0 every summer.
    zeros = np.bincount(cell[(length >= MIN_STUCK) & (value == 0)], minlength=sample.shape[1])
    found = []
    for tile, cells in tiles.items():
        if tile.value == 0 and np.median(zeros[cells]) > MAX_RESTS:
            continue
        if len(cells) >= MIN_STUCK and _differ(sample[:, cells], tile.start, tile.stop, MIN_STUCK):
            usual = np.ones(sample.shape[1], int)
            np.maximum.at(usual, cell[value != tile.value], length[value != tile.value])
            if tile.stop - tile.start >= MIN_STUCK * np.median(usual[cells]):
                found.append(tile)
    return found


def _cut_short(stretch: Stretch, sample: np.ndarray) -> bool:
    """Tell whether all cells come to rest at once and for good, far longer than ever before."""
    start, stop, flat = stretch.start, stretch.stop, _share(sample, stretch.value) >= FLAT
    if not (stretch.whole and start >= WINDOW and stop == len(sample)):
        return False
    starts, stops = _runs(flat[:start])
    size = np.nansum(np.abs(sample[:start] - stretch.value), axis=1)
    # Ice that melts away dwindles first.
    sudden = flat[start : start + MIN_STUCK].any() and size[-WINDOW:].mean() >= size.mean() / 2
    return bool(sudden and stop - start >= max(MIN_STUCK, WINDOW * (stops - starts).max(initial=0)))


def unit_change(sample: np.ndarray) -> tuple[int, str] | None:
    """Return the first step at which the units change, and how, in words.

    A real step moves the mean and leaves the spread. Other units multiply both, or add 273.15.
    """
    sample = _varying(sample)
    if len(sample) < MIN_STEPS or not sample.size:
        return None
    with np.errstate(divide="ignore"):
        logs = np.log(np.abs(sample))
    steps, size = _step_means(logs)
    found = len(size) >= MIN_STEPS and (_factor_by_step(logs, size) or _factor_by_stretch(size))
    if not found:
        return _kelvin_and_celsius(sample)
    factor = float(f"{np.exp(found[1]):.2g}")
    return _kelvin_and_celsius(sample) or (int(steps[found[0]]), f"by a factor of about {factor:g}")


def _step_means(values: np.ndarray) -> tuple[Ints, Floats]:
    """Return the steps with data, and the mean departure of the cells from their own means."""
    present = np.isfinite(values)
    values = np.where(present, values, 0)
    means = values.sum(axis=0, dtype=float) / np.maximum(present.sum(axis=0), 1)
    steps = np.flatnonzero(present.any(axis=1))
    departures = values.sum(axis=1, dtype=float) - np.einsum("ij,j->i", present, means)
    return steps, departures[steps] / present.sum(axis=1)[steps]


def _kelvin_and_celsius(sample: np.ndarray) -> tuple[int, str] | None:
    # No air or sea is between 70 and 170, in either unit.
    celsius, kelvin = np.abs(sample + 15) < 85, np.abs(sample + 15 - ZERO_CELSIUS) < 85
    cold, warm = celsius.any(axis=1), kelvin.any(axis=1)
    if not (cold.any() and warm.any()) or (cold & warm).any():
        return None
    if len(_runs(cold[cold | warm])[0]) > MAX_RESTS:
        return None  # Dry and wet seasons, say.
    parts = [sample[rows][np.isfinite(sample[rows])] for rows in (cold, warm)]
    if min(len(np.unique(part)) for part in parts) < MIN_DISTINCT:
        return None
    neither = np.isfinite(sample).any(axis=1) & ~cold & ~warm
    offset = np.median(parts[1]) - np.median(parts[0])
    if neither.sum() > 1 or abs(offset - ZERO_CELSIUS) > max(np.ptp(part) for part in parts):
        return None
    return int(max(cold.argmax(), warm.argmax())), "by about 273, as between kelvin and Celsius"


def _alike(parts: tuple[Floats, Floats]) -> bool:
    """Tell whether two sets of logarithms have one spread, as they do if only a factor differs."""
    spreads = [np.median(np.abs(part - np.median(part))) for part in parts]
    return bool(max(spreads) < 3 * min(spreads))


def _factor_by_step(logs: np.ndarray, size: Floats) -> tuple[int, float] | None:
    """Find where, and by what log factor, a steady quantity such as pressure changes its size."""
    distance = np.abs(size - size[0])
    other = distance > np.log(MIN_FACTOR)
    if not other.any() or not np.isfinite(logs).mean() > 0.5:
        return None
    parts, jump = (size[other], size[~other]), float(np.median(distance[other]))
    with np.errstate(invalid="ignore"):
        noise = np.nanmedian(np.abs(np.diff(logs, axis=0)))
    if not 0 < STEADY * noise < jump or max(map(np.ptp, parts)) > jump / 4:
        return None
    return (int(other.argmax()), jump) if min(map(len, parts)) < WINDOW or _alike(parts) else None


def _factor_by_stretch(size: Floats) -> tuple[int, float] | None:
    """Do the same for a quantity such as rain, whose size shows only over many steps."""
    # The stretch that differs most from the rest lies between the extremes of the running sum.
    running = np.append(0, np.cumsum(size - size.mean()))
    start, stop = sorted([int(running.argmin()), int(running.argmax())])
    start = 0 if start < WINDOW // 2 else start
    stop = len(size) if len(size) - stop < WINDOW // 2 else stop
    parts = size[start:stop], np.append(size[:start], size[stop:])
    if min(map(len, parts)) < WINDOW:
        return None
    centres = [np.median(part) for part in parts]
    spreads = [np.median(np.abs(p - centre)) for p, centre in zip(parts, centres, strict=True)]
    jump, noise = abs(centres[0] - centres[1]), np.median(np.abs(np.diff(size)))
    if jump < np.log(MIN_FACTOR) + max(spreads) or not _alike(parts):
        return None
    # Growth, a wet season and the decay after an eruption are gradual, or do not keep one size.
    for edge in {start, stop} - {0, len(size)}:
        sides = size[edge - WINDOW // 2 : edge], size[edge : edge + WINDOW // 2]
        if abs(sides[0].mean() - sides[1].mean()) < 0.8 * jump - noise:
            return None
    for part, centre in zip(parts, centres, strict=True):
        drift = np.ptp([np.median(third) for third in np.array_split(part, 3)])
        windows = np.median(part[: len(part) // WINDOW * WINDOW].reshape(-1, WINDOW), axis=1)
        strays = np.mean(np.abs(windows - centre) > jump / 2)
        chance = noise / np.sqrt(len(part))
        if drift > min(jump / 3, jump / 10 + 8 * chance) or strays > 0.05 or jump < 10 * chance:
            return None
    return start or stop, float(jump)
