"""Judge a variable's values from one read, and read its damage as missing from then on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from xpcf.core.arrays import Ints
from xpcf.core.damage import FEW, Damage, described, judge
from xpcf.field.blocks import Ranges
from xpcf.field.evidence import Scan
from xpcf.field.layout import Source
from xpcf.field.passes import Reader

Read = TypeVar("Read")

# A code in every cell and step can hide a lesser one, which only the next read shows.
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
    source, found = reader.source, []
    result, scan = read(reader)
    before = int(scan.ranges.missing.sum())
    step = np.full(len(source.data), -1)
    step[reader.positions] = np.arange(len(reader.positions))
    for _ in range(MAX_ROUNDS):
        damage = _judge(reader)(scan)
        if damage.first is None:
            break
        found.append(damage)
        data = _masked(reader.source.data, damage, step, source.level, np.float32)
        reader = replace(reader, source=replace(source, data=data))
        result, scan = read(reader)
    count, notes = int(scan.ranges.missing.sum()) - before, []
    if found:
        first = source.label(reader.positions[min(damage.first or 0 for damage in found)])
        notes = [described(found, count, first)]
    codes = tuple(value for damage in found for each in damage.found.values() for value in each)
    return result, Screened(reader, scan.ranges, codes if len(codes) <= FEW else (), count, notes)


def scanned(reader: Reader) -> Screened:
    """Call `screen` with reads that do nothing else."""
    return screen(reader, lambda each: (None, each.scan()))[1]


def sound_values(source: Source, part: Any, window: Sequence[Ints | None]) -> Any:
    """Return ``part`` of a variable in float64, with NaN for damage; lazily if it is a dask array.

    ``part`` holds every step, and on each axis of cells those in ``window``, or all.
    """
    if not (source.screening or source.declared.ranges):
        return part.astype(float)
    step, level = np.arange(len(part)), source.level
    for axis, wanted in enumerate(window):
        if wanted is not None and level.shape[axis] > 1:
            level = level.take(wanted, axis)
    level = level.reshape(level.shape[: part.ndim - 1])
    reader = Reader(source, step, 0 * step, False)
    if source.local:
        damage = _judge(reader)(reader.scan())
        return _mask(part, damage, step.reshape(-1, *[1] * level.ndim), level, np.float64)
    return _masked(part, dask.delayed(_judge(reader))(reader.lazy_scan()), step, level, np.float64)


def _judge(reader: Reader) -> Callable[[Scan], Damage]:
    """Return a function that holds none of the data, since dask may send it to a worker."""
    source, label, positions = reader.source, reader.source.label, reader.positions
    level = np.broadcast_to(source.level, source.data.shape[1:])
    member = None if source.member is None else source.member[positions]
    about = source.declared, source.screening, repr(source.name)
    return lambda scan: judge(scan.evidence(level), *about, lambda i: label(positions[i]), member)


def _masked(data: da.Array, damage: Any, step: Ints, level: Ints, least: type) -> da.Array:
    indices = [step.reshape(-1, *[1] * level.ndim), level[None]]
    lazy = [
        da.from_array(i, [c if n > 1 else 1 for c, n in zip(data.chunks, i.shape, strict=True)])
        for i in indices
    ]
    meta = np.empty((0,) * data.ndim, np.result_type(data.dtype, least))
    return da.map_blocks(_mask, data, damage, *lazy, least, meta=meta, chunks=data.chunks)


def _mask(block: np.ndarray, damage: Damage, step: Ints, level: Ints, least: type) -> np.ndarray:
    """Return a block with NaN for damage, in at least the precision ``least``."""
    values = np.ma.filled(block.astype(np.result_type(block.dtype, least)), np.nan)
    if damage.first is not None:
        values[damage.covers(values, step, level)] = np.nan
    return values
