"""Recognise stretches of time in which values are stuck."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.fill_values import MIN_DISTINCT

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
# Steps whose median shows the usual size of a quantity, even of rain.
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
    sample = varying(sample)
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
        rests = len(runs(inside)[0])
        # Chunks begin and end together; cells freeze and thaw one after another.
        ragged, often = len(stretches) > 2 * rests + 1, rests > MAX_RESTS
        low, high = np.nanmin(sample), np.nanmax(sample)
        at_end = min(value - low, high - value) <= (high - low) / 100
        natural = at_end and (often or not _together(held, stretches))
        if ragged or natural or (value == 0 and (rests_at_zero or often)):
            stretches = [s for s in stretches if _cut_short(s, sample)]
        stuck += stretches
    return stuck


def _together(held: Bools, stretches: list[Stretch]) -> bool:
    """Tell whether cells take and leave a value only where the stretches begin and end."""
    changes = (held[1:] != held[:-1]).sum(axis=1)
    ends = {end - 1 for stretch in stretches for end in (stretch.start, stretch.stop)}
    return bool(changes[list(ends & set(range(len(changes))))].sum() >= FLAT * changes.sum())


def _share(sample: np.ndarray, value: float | np.ndarray) -> Floats:
    """Return the share of each step's cells that hold ``value``."""
    return (sample == value).sum(axis=1) / np.maximum(np.isfinite(sample).sum(axis=1), 1)


def varying(sample: np.ndarray) -> np.ndarray:
    """Return a copy without the cells that are constant or blank."""
    return sample[:, np.fmin.reduce(sample) < np.fmax.reduce(sample)]


def runs(mask: Bools) -> tuple[Ints, Ints]:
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
        for start, stop in zip(*runs(share > usual + (1 - usual) / 4), strict=True):
            least = FLAT if stop - start >= MIN_STUCK else 1
            if np.median(share[start:stop]) >= least and _differ(sample, start, stop, MIN_DISTINCT):
                found.append(Stretch(int(start), int(stop), float(value), whole=True))
    return found


def _flat_tiles(sample: np.ndarray, but_zero: bool) -> list[Stretch]:
    steps = len(sample)
    same = np.zeros(sample.shape[::-1], bool)
    same[:, :-1] = (sample[1:] == sample[:-1]).T
    first, last = runs(same.ravel())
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
    """Tell whether all cells fall to zero at once, as where a file is cut short."""
    start, stop, share = stretch.start, stretch.stop, _share(sample, stretch.value)
    if stretch.value != 0 or not (stretch.whole and start >= WINDOW and stop - start >= MIN_STUCK):
        return False
    # The step before may be the one in which a file was cut.
    others = np.append(share[: start - 1], share[stop:])
    starts, stops = runs(others >= (FLAT + np.median(others)) / 2)
    size = np.nansum(np.abs(sample[:start] - stretch.value), axis=1)
    # Ice that melts away dwindles first, and rain that stops for long has paused before.
    sudden = share[start + 1] >= FLAT and size[-MIN_STUCK:].mean() >= size.mean() / 2
    return bool(sudden and stop - start >= WINDOW * (stops - starts).max(initial=0))
