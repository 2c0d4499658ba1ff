"""Means that are stamped at the start of the next period, once their bounds have been lost.

A DataArray does not keep its Dataset's bounds, and without them 1 February could be January.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from xpcf.errors import InputError
from xpcf.inputs.axes import link
from xpcf.inputs.files import open_dataset
from xpcf.inputs.time.axis import MONTHLY, YEARLY, TimeAxis, read_axis
from xpcf.inputs.time.bounds import END, with_periods
from xpcf.inputs.time.dates import DAY, Dates, interpret


def settle(field: TimeAxis, series: TimeAxis) -> tuple[TimeAxis, TimeAxis, list[str]]:
    """Return two axes whose periods can be compared, and notes on what had to be assumed."""
    pair = _share_bounds(field, series)
    late = [_stamped_late(axis) for axis in pair]
    # Two records from one model share the shift, so they pair rightly.
    if late[0] == late[1] and all(_in_doubt(axis) for axis in pair):
        return *pair, []
    for axis in pair:
        require_known_periods(axis)
    notes = [
        f"The stamps of {axis.owner} were taken to open their periods; its time bounds were lost."
        for axis, verdict in zip(pair, late, strict=True)
        if verdict is None and axis.frequency == MONTHLY
    ]
    return *pair, notes


def require_known_periods(axis: TimeAxis, like: TimeAxis | None = None) -> None:
    """Refuse a record that has lost its bounds and is stamped late, or is ``like`` one that was."""
    if _stamped_late(axis) or (like is not None and _in_doubt(axis) and _shifted(like)):
        raise InputError(
            f"The means of {axis.owner} seem to be stamped at the end of their periods, and the "
            f"bounds {link(axis.coord, 'bounds')!r} that would tell did not come with them. Pass "
            "the whole Dataset instead; or, if the stamps are right, remove 'bounds' from the "
            f"attributes of {axis.coord.name!r}."
        )


def _in_doubt(axis: TimeAxis) -> bool:
    """Tell whether bounds were lost, and every stamp lies on the edge between two periods."""
    if not axis.lost_bounds or axis.dates is None:
        return False
    months, day = axis.dates.parts()
    if axis.frequency.unit == "second":
        return not (axis.dates.seconds % min(axis.frequency.stride, DAY)).any()
    new_year = axis.frequency.unit != "year" or not (months % 12).any()
    return bool(new_year and not day.any() and not (axis.dates.seconds % DAY).any())


def _stamped_late(axis: TimeAxis) -> bool | None:
    """Tell whether stamps close their periods, from the record's own file if possible."""
    if not _in_doubt(axis):
        return False
    source = axis.coord.encoding.get("source")
    if source and Path(source).is_file():
        with open_dataset(source) as stored:
            ds, name = with_periods(stored), axis.coord.name
            if END in ds.coords and name in ds.coords:
                return bool((ds[name] == ds[END]).all())
    whole_years = axis.count.min() % 12 == 1 and axis.count.max() % 12 == 0
    return True if axis.frequency == MONTHLY and whole_years else None


def _stamps(axis: TimeAxis) -> list[tuple[str | None, int]]:
    """Return the stamps in a form that is equal whatever their resolution."""
    dates = interpret(axis.coord, axis.owner)
    assert isinstance(dates, Dates)
    return [(dates.calendar, second) for second in dates.seconds.tolist()]


def _shifted(axis: TimeAxis) -> bool:
    """Tell whether bounds put a record's samples in other periods than its stamps would."""
    if not axis.bounded:
        return False
    stamps = axis.coord.reset_coords(drop=True)
    bare = read_axis(stamps, str(stamps.dims[0]), axis.owner, axis.frequency)
    return bool((bare.keys() != axis.keys()).any())


def _share_bounds(field: TimeAxis, series: TimeAxis) -> tuple[TimeAxis, TimeAxis]:
    """Lend bounds to a record that was cut from the same file and lost them on the way."""
    if field.bounded == series.bounded or field.dates is None or series.dates is None:
        return field, series
    lender, other = (field, series) if field.bounded else (series, field)
    stamps = {stamp: i for i, stamp in enumerate(_stamps(lender))}
    rows = np.array([stamps.get(stamp, -1) for stamp in _stamps(other)])
    if (rows < 0).any() or not _shifted(lender):
        return field, series
    twins = len(other) == len(lender) and not other.lost_bounds
    same_file = other.lost_bounds and link(other.coord, "bounds") == link(lender.coord, "bounds")
    if lender.frequency == YEARLY:
        # Stamps that agree once a year are no accident.
        same_file = same_file or twins
    elif _stamped_late(other) is False:
        same_file = False
    if same_file:
        borrowed = replace(lender.take(rows), owner=other.owner)
        return (field, borrowed) if field.bounded else (borrowed, series)
    if twins:
        raise InputError(
            f"The stamps of {other.owner} equal those of {lender.owner}, whose bounds put each "
            f"mean in the period before its stamp. If {other.owner} is stamped the same way, pass "
            "it as a variable of that Dataset. If its stamps open their periods, pass its whole "
            "record, not one cut to the same stamps."
        )
    return field, series
