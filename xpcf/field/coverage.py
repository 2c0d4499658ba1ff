"""Sketch a variable, and decide which of its cells and steps have enough data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpcf.core.arrays import Bools, Floats
from xpcf.errors import InputError
from xpcf.field.hashing import Hashing
from xpcf.field.passes import Reader
from xpcf.field.screening import screen

# By default a cell is dropped if more than this share of its steps is missing.
MAX_CELL_GAPS = 0.2
# If gaps leave less than this share of the cells, the few that pass no longer stand for the field.
LEAST_USABLE = 0.1


def max_step_gaps(max_gaps: float) -> float:
    """Return the share of cells that a step may miss: half, or well over what a cell may."""
    return max(0.5, max_gaps + (1 - max_gaps) / 4)


@dataclass(frozen=True)
class Coverage:
    """What the first pass learnt about one variable.

    Attributes
    ----------
    reader : Reader
        Reads any damage as missing.
    codes : tuple of float
        The damaged values, if they are few.
    hashing : Hashing
        With unusable cells left out.
    steps : ndarray of bool
        The samples that hold enough data.
    usable, constant : ndarray of bool
        For each cell.
    reference : ndarray
        A value that each cell takes, to subtract before summing in float32.
    means : ndarray or None
        Seasonal means, if gaps needed them.
    counts : dict
        Cells by what became of them, the numbers of values damaged and filled, and notes.
    """

    reader: Reader
    codes: tuple[float, ...]
    hashing: Hashing
    steps: Bools
    usable: Bools
    constant: Bools
    reference: np.ndarray
    means: Floats | None
    counts: dict[str, Any]


def sketch_variable(
    reader: Reader, hashing: Hashing, seasons: int, aside: Bools, max_gaps: float
) -> tuple[Floats, Coverage]:
    """Sketch a variable. Clean data take one read; damage and scattered gaps add one each.

    Gaps at the samples that are set ``aside`` cost no cell its place.
    """
    sketch, screened = screen(reader, lambda each: each.sketch(hashing))
    reader, ranges = screened.reader, screened.ranges
    weights = np.broadcast_to(hashing.weights, hashing.shape).ravel()
    wanted = ~np.isnan(weights)
    steps = sketch.missing < np.count_nonzero(weights > 0)
    gaps = ranges.missing - np.count_nonzero(~steps)
    seen = wanted & ~np.isnan(ranges.high)
    usable = seen & (gaps <= max_gaps * steps.sum())
    if aside.any() and (seen & ~usable).any():
        others = replace(reader, positions=reader.positions[aside], season=reader.season[aside])
        own = gaps - others.scan().ranges.missing + np.count_nonzero(~steps & aside)
        usable = seen & (own <= max_gaps * np.count_nonzero(steps & ~aside))
    constant = usable & (ranges.low == ranges.high)
    if usable.sum() < LEAST_USABLE * seen.sum():
        typical = np.median(gaps[seen]) / steps.sum()
        raise InputError(
            f"The field {reader.source.name!r} has too many gaps: {(seen & ~usable).sum():,} of "
            f"its {seen.sum():,} cells miss more than {max_gaps:.0%} of the steps, and a typical "
            f"one {typical:.0%}. Raise max_gaps=, select a period with fuller coverage, or leave "
            "those cells out with exclude=."
        )
    _require_signal(reader.source.name, wanted, seen, usable, ~constant & (weights > 0))
    means = None
    if (gaps[seen] > 0).any():
        hashing = replace(hashing, weights=np.where(usable, weights, np.nan).reshape(hashing.shape))
        sketch, means = reader.sketch_filled(hashing, seasons)
        steps &= sketch.missing <= max_step_gaps(max_gaps) * np.count_nonzero(
            usable & (weights > 0)
        )
    counts = {
        "cells": len(weights),
        "excluded": int((~wanted).sum()),
        "masked": int((wanted & ~seen).sum()),
        "gappy": int((seen & ~usable).sum()),
        "constant": int(constant.sum()),
        "filled": 0 if means is None else int(sketch.missing[steps & ~aside].sum()),
        "damaged": screened.count,
        "notes": screened.notes,
    }
    reference = np.nan_to_num(ranges.high)
    return sketch.values, Coverage(
        reader, screened.codes, hashing, steps, usable, constant, reference, means, counts
    )


def _require_signal(name: str, wanted: Bools, seen: Bools, usable: Bools, varying: Bools) -> None:
    if not wanted.any():
        problem = "every cell is excluded; pass a smaller exclude="
    elif not seen.any():
        problem = "all of its values are missing; check the selection and mask that made it"
    elif not (usable & varying).any():
        problem = "no cell with any weight varies in time; pick another field with variables="
    else:
        return
    raise InputError(f"The field {name!r} is empty: {problem}.")
