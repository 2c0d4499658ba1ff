"""Judge a variable's values from one read, and read its damage as missing from then on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from xpcf.core.arrays import Ints
from xpcf.core.damage import FEW, Damage, Screening, described, judge
from xpcf.field.layout import Source
from xpcf.field.passes import Reader, Scan
from xpcf.field.slabs import Ranges, as_floats

Read = TypeVar("Read")

# A code in every cell can hide a lesser one, which only the next read shows.
MAX_ROUNDS = 3


@dataclass(frozen=True)
class Screened:
    """A ``reader`` of the sound values, their ``ranges``, and what was left out."""

    reader: Reader
    ranges: Ranges
    codes: tuple[float, ...]
    count: int
    notes: list[str]


def screen(reader: Reader, read: Callable[[Reader], tuple[Read, Scan]]) -> tuple[Read, Screened]:
    """Call ``read``, and again without the damage if its scan shows any."""
    source, found, notes = reader.source, list[Damage](), []
    result, scan = read(reader)
    before, gaps = int(scan.ranges.missing.sum()), scan.by_step[:, -1]
    while len(found) < MAX_ROUNDS and (damage := _judge(reader)(scan)).found:
        found.append(damage)
        reader = reader.reading(_masked(reader.source.data, damage, source.level, np.float32))
        result, scan = read(reader)
    if count := int(scan.ranges.missing.sum()) - before:
        first = reader.positions[np.argmax(scan.by_step[:, -1] > gaps)]
        notes.append(described(found, count, source.label(first)))
    codes = tuple(value for damage in found for each in damage.found.values() for value in each)
    return result, Screened(reader, scan.ranges, codes if len(codes) <= FEW else (), count, notes)


def scanned(reader: Reader) -> Screened:
    """Call `screen` with reads that do nothing else."""
    return screen(reader, lambda each: (None, each.scan()))[1]


def sound_values(source: Source, part: Any, window: Sequence[Ints | None]) -> Any:
    """Return ``part`` of a variable in float64, with NaN for damage; lazily if it is a dask array.

    ``part`` holds every step, and on each axis of cells those in ``window``, or all.
    """
    steps, level = np.arange(len(part)), source.level
    for axis, wanted in enumerate(window):
        if wanted is not None and level.shape[axis] > 1:
            level = level.take(wanted, axis)
    level = level.reshape(level.shape[: part.ndim - 1])
    reader = Reader(source, steps, 0 * steps, False)
    judged = source.screening > Screening.DECLARED or source.declared.ranges
    if source.local:
        return _mask(part, _judge(reader)(reader.scan()) if judged else None, level, np.float64)
    damage = dask.delayed(_judge(reader))(reader.lazy_scan()) if judged else None
    return _masked(part, damage, level, np.float64)


def _judge(reader: Reader) -> Callable[[Scan], Damage]:
    """Return a function that holds none of the data, since dask may send it to a worker."""
    source, label, positions = reader.source, reader.source.label, reader.positions
    level, count = np.broadcast_to(source.level, source.data.shape[1:]), source.levels
    member = None if source.member is None else source.member[positions]
    about = source.declared, source.screening, repr(source.name)

    def verdict(scan: Scan) -> Damage:
        order = np.argsort(level, axis=None, kind="stable")
        extremes = np.stack([scan.ranges.low, scan.ranges.high])[:, order]
        by_level = (np.split(each, count, axis=1) for each in (scan.by_step[:, :-1], extremes))
        return judge(zip(*by_level, strict=True), *about, lambda i: label(positions[i]), member)

    return verdict


def _masked(data: da.Array, damage: Any, level: Ints, least: type) -> da.Array:
    chunks = [c if n > 1 else 1 for c, n in zip(data.chunks[1:], level.shape, strict=True)]
    levels = da.from_array(level[None], [1, *chunks])
    meta = np.empty((0,) * data.ndim, np.result_type(data.dtype, least))
    return da.map_blocks(_mask, data, damage, levels, least, meta=meta, chunks=data.chunks)


def _mask(block: np.ndarray, damage: Damage | None, level: Ints, least: type) -> np.ndarray:
    """Return a block with NaN for damage, in at least the precision ``least``."""
    values = as_floats(block, least, copy=True)
    if damage and damage.found:
        values[damage.covers(values, level)] = np.nan
    return values
