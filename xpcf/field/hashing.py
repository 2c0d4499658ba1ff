"""Sum cells into buckets with random signs: the sketch, its size and its limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError
from xpcf.field.layout import Strip

MAX_SKETCH_BYTES = 2 * 2**30


def allot(
    samples: int, cells: Sequence[int], buckets: int | None, pooled: bool = False
) -> list[int]:
    """Share the buckets among variables, and refuse a sketch past the limit.

    Short records can afford more buckets, and ``pooled`` members soon make a very long one. A
    variable with few cells keeps them all.
    """
    if buckets is None:
        least = 4096 if samples <= 2**15 else 1024 if pooled and samples > 2**16 else 2048
        buckets = min(max(2**23 // samples, least), 2**15)
    shares = [0] * len(cells)
    for done, i in enumerate(np.argsort(cells, kind="stable")):
        shares[i] = min(cells[i], max((buckets - sum(shares)) // (len(cells) - done), 1))
    size = 8 * samples * sum(shares)
    if size > MAX_SKETCH_BYTES:
        raise InputError(
            f"{samples:,} samples (steps times members) by {sum(shares):,} buckets take "
            f"{size / 2**30:.2f} GiB, over the limit of {MAX_SKETCH_BYTES // 2**30} GiB. Select or "
            f"average to fewer steps, or pass buckets={MAX_SKETCH_BYTES // (8 * samples)} or less."
        )
    return shares


@dataclass(frozen=True)
class Hashing:
    """Where each cell of one variable goes in the sketch. See `Source` for the fields it shares.

    Each level has buckets of its own, so that it can be rescaled after the read.
    """

    weights: Floats
    order: tuple[Ints, ...]
    buckets: int
    seed: int
    levels: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the grid."""
        return np.broadcast_shapes(*(axis.shape for axis in self.order))

    @property
    def exact(self) -> bool:
        """Whether every cell has a bucket to itself."""
        return self.buckets >= math.prod(self.shape)

    @property
    def groups(self) -> list[slice]:
        """The buckets of each level. If there are too few, levels share them."""
        count = min(self.levels, self.buckets)
        size = min(self.buckets, math.prod(self.shape)) // count
        return [slice(i * size, (i + 1) * size) for i in range(count)]

    def matrix(self, strip: Strip | None = None) -> sparse.csc_array:
        """Return the buckets-by-cells matrix of a strip, or of the whole grid.

        Each column has one entry, so ``indices`` and ``data`` hold each cell's bucket and gain.
        """
        strip = strip or Strip([], [(slice(None),)], self.shape)
        index = np.sum([strip.take(axis) for axis in self.order], axis=0)
        bucket, gain = index, np.nan_to_num(strip.take(self.weights))
        if not self.exact:
            count, size = len(self.groups), self.groups[0].stop
            group = index // (math.prod(self.shape) // self.levels) % count
            # Each run of cells goes once round the buckets, so all fill evenly.
            shift = _mix(index // size, self.seed + 1) % np.uint64(size)
            bucket = group * size + (index + shift.astype(np.int64)) % size
            gain = np.where(_mix(index, self.seed) >> np.uint64(63), gain, -gain)
        parts = gain, bucket.astype(np.int32), np.arange(len(index) + 1, dtype=np.int32)
        return sparse.csc_array(parts, shape=(self.buckets, len(index)))


def _mix(index: Ints, seed: int) -> np.ndarray:
    """Hash integers with the SplitMix64 finaliser, so that any tile can find its own share."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    z = index.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
