"""Sort a study's samples into groups: by member, season, month, label or stretch of time."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.series import as_series
from xpcf.inputs.space.grids import clean
from xpcf.inputs.time.axis import TimeAxis
from xpcf.inputs.time.calendars import DAY
from xpcf.inputs.time.matching import match
from xpcf.study.terms import on_members

SEASONS = ("DJF", "MAM", "JJA", "SON")
MOST_GROUPS = 500
_RESERVED = ("estimate", "stderr", "lower", "upper", "pvalue", "homogeneity", "samples")


@dataclass(frozen=True)
class Grouping:
    """Each sample's ``group``, or -1, as a flat position in a ``grid`` that holds the labels."""

    group: Ints
    grid: xr.DataArray

    @classmethod
    def of(cls, given: Any, axis: TimeAxis, shift: int) -> "Grouping":
        """Read the argument of ``effect_by``. The treatment lies ``shift`` steps after ``axis``."""
        members = axis.members
        known = [*members.dims, *members.grid.coords] if members else []
        names = [given] if isinstance(given, str) else given
        if isinstance(given, xr.DataArray | pd.Series):
            found = _by_labels(given, axis, shift)
        elif (
            members and isinstance(names, list | tuple) and names and all(n in known for n in names)
        ):
            if set(names) == set(members.dims):
                found = cls(axis.runs, members.grid)
            else:
                found = _by_members(list(dict.fromkeys(names)), axis)
        elif isinstance(given, str) and given in ("season", "month"):
            found = _by_calendar(given, axis, shift)
        else:
            raise InputError(
                f"Cannot group by {given!r:.60}. Pass one of "
                f"{list(dict.fromkeys([*known, 'season', 'month']))}, a DataArray or pandas Series "
                "of labels along time, or window=."
            )
        if found.grid.size > MOST_GROUPS:
            raise InputError(
                f"There are {found.grid.size:,} groups, and the limit is {MOST_GROUPS}. Sort "
                "continuous labels into classes first, as pandas.qcut does."
            )
        return found


def _grouping(group: Ints, coords: dict[Hashable, Any]) -> Grouping:
    nothing = np.broadcast_to(np.int8(0), [len(labels) for labels in coords.values()])
    return Grouping(group, xr.DataArray(nothing, coords, tuple(coords)))


def _by_members(names: list[Hashable], axis: TimeAxis) -> Grouping:
    assert axis.members is not None
    codes, labels = zip(*(pd.factorize(axis.members.along(n)) for n in names), strict=True)
    group = np.ravel_multi_index(codes, [len(each) for each in labels], mode="clip")
    group = np.where(np.min(codes, axis=0) < 0, -1, group)
    return _grouping(group[axis.runs], dict(zip(names, labels, strict=True)))


def _by_calendar(name: str, axis: TimeAxis, shift: int) -> Grouping:
    if axis.frequency.unit not in ("month", "second"):
        raise InputError(
            f"The samples are {axis.frequency}, so they have no {name}. Fit monthly or daily data, "
            "or compare fits with different season=."
        )
    keys = axis.keys(shift)
    month = (keys if axis.frequency.unit == "month" else keys // (31 * DAY)) % 12
    found, group = np.unique(
        month if name == "month" else (month + 1) % 12 // 3, return_inverse=True
    )
    return _grouping(group, {name: found + 1 if name == "month" else np.array(SEASONS)[found]})


def _by_labels(given: xr.DataArray | pd.Series, axis: TimeAxis, shift: int) -> Grouping:
    flat = given if isinstance(given, pd.Series) else given.values.ravel()
    codes, found = pd.factorize(flat, sort=True)
    labels = clean(xr.DataArray(np.array(list(found)))).values
    name = "group" if given.name in (None, *_RESERVED) else str(given.name)
    if isinstance(given, pd.Series):
        coded = as_series(pd.Series(codes, given.index), xr.Dataset(), "labels")
    else:
        coded = xr.DataArray(codes.reshape(given.shape), given.coords, given.dims)
    if (members := axis.members) and set(coded.dims) <= set(members.dims):
        places, stored = (
            members.among(coded, "the labels")[axis.runs],
            coded.transpose(*members.dims, missing_dims="ignore").values.ravel(),
        )
    else:
        coded, own, order = on_members(coded, axis, "labels", "the labels")
        places, stored = match(axis, own, shift).rows(shift), coded.values.ravel()[order]
    return _grouping(np.where(places >= 0, stored[places], -1).astype(np.int64), {name: labels})


def windows(axis: TimeAxis, length: int) -> tuple[list[Ints], xr.DataArray, Ints]:
    """Return running windows as groups 0 and 1, their middles, and stretches that do not overlap.

    The windows move by one step, or by more if there would be over `MOST_GROUPS`.
    """
    periods = axis.periods[0]
    steps, own, before = (
        axis.steps - axis.steps.min(),
        periods.steps - periods.steps.min(),
        length // 2,
    )
    span = int(steps.max()) + 1
    middles = np.flatnonzero((own >= before) & (own - before + length <= span))
    if not middles.size:
        raise InputError(
            f"window={length} does not fit: the samples span {span} {axis.frequency.steps}."
        )
    middles = middles[:: -(-len(middles) // MOST_GROUPS)]
    coord = clean(periods.coord[middles])
    label = xr.Variable("window", coord.values, coord.attrs | {"long_name": "middle of the window"})
    starts = own[middles] - before
    outside = [((steps < start) | (steps >= start + length)).astype(np.int8) for start in starts]
    stretches = steps * min(max(round(span / length), 2), MOST_GROUPS) // span
    return outside, _grouping(steps, {"window": label}).grid, stretches
