"""Settle, between two records, the periods that one of them cannot tell on its own."""

from dataclasses import replace

import numpy as np

from xpcf.errors import InputError
from xpcf.inputs.time.axis import YEARLY, TimeAxis
from xpcf.inputs.time.bounds import START
from xpcf.inputs.time.calendars import DAY
from xpcf.inputs.time.end_stamps import for_pandas, moving, on_edges

_DESCRIPTIONS = ("long_name", "standard_name", "axis")


def require_known_periods(axis: TimeAxis, like: TimeAxis | None = None) -> None:
    """Refuse a record whose periods are in doubt.

    New data are taken to be stamped ``like`` the record that was fitted, unless that could put the
    two one step apart.
    """
    if like is not None and like.doubt and stamped_at_end(axis):
        axis = like
    elif like is not None and (like.doubt or _stamped_alike(axis, like)):
        return
    if axis.doubt:
        raise InputError(f"Cannot tell which periods {axis.owner} covers: {axis.doubt}")


def stamped_at_end(axis: TimeAxis) -> bool:
    """Tell whether bounds show that the stamps name the periods after their own."""
    bounds = axis.bounds
    if not (bounds and bounds.stamped_at_end):
        return False
    # Some files end a period with its last sample, which still lies in it.
    if axis.frequency.days == 1:
        return bool((bounds.stamps.seconds // DAY > axis.steps).any())
    return on_edges(bounds.stamps, axis.frequency)


def _stamped_alike(axis: TimeAxis, like: TimeAxis) -> bool:
    """Tell whether stamps in doubt sit as those of ``like`` do, which name their own periods."""
    edges = {bool(each.stamps and on_edges(each.stamps, each.frequency)) for each in (axis, like)}
    return len(edges) == 1 and not (stamped_at_end(like) or _resampled_late(axis))


def settle(field: TimeAxis, series: TimeAxis) -> tuple[TimeAxis, TimeAxis]:
    """Return two records whose periods are known, or are in doubt by the same amount."""
    if field.dates is None and series.dates is None and field.doubt and series.doubt:
        return field, series
    if field.dates is None or series.dates is None:
        for axis in (field, series):
            # Only on New Year's Day does it change the year whether a stamp starts or ends one.
            if not (axis.dates and axis.frequency == YEARLY and (axis.dates.parts()[0] % 12).all()):
                require_known_periods(axis)
        return field, series
    if field.bounded and series.bounded:
        return field, series
    if _same_source(field, series):
        return _like(field, series), _like(series, field)
    for axis, other in ((field, series), (series, field)):
        require_known_periods(axis)
        if other.bounded and same_stamps(axis, other) and stamped_at_end(other):
            raise InputError(
                f"Cannot tell which periods {axis.owner} covers: it has no bounds, and the same "
                f"stamps as {other.owner}, whose bounds put each mean before its stamp. Pass it "
                f"as a variable of that Dataset, or {moving(axis.coord, axis.frequency)} "
                + for_pandas(axis.coord)
            )
    return field, series


def same_stamps(a: TimeAxis, b: TimeAxis) -> bool:
    """Tell whether two records have the same dates for labels, in any order."""
    return len(a) == len(b) and stamps_within(a, b)


def stamps_within(part: TimeAxis, whole: TimeAxis) -> bool:
    """Tell whether every stamp of one record is a stamp of the other."""
    some, every = part.stamps, whole.stamps
    if some is None or every is None or some.calendar != every.calendar:
        return False
    return bool(np.isin(some.seconds, every.seconds).all())


def _resampled_late(axis: TimeAxis) -> bool:
    """Tell whether a record's doubt comes from bounds that it has, which no other can settle."""
    return bool(axis.doubt) and START in axis.coord.coords


def _same_source(a: TimeAxis, b: TimeAxis) -> bool:
    """Tell whether two records were cut from one, so that their stamps mean the same.

    The name of the bounds alone is no proof: most files call them ``time_bnds``.
    """
    if not a.origin.bounds or a.origin.bounds != b.origin.bounds:
        return False
    if any(a.coord.attrs.get(key) != b.coord.attrs.get(key) for key in _DESCRIPTIONS):
        return False
    if bool(a.doubt) != bool(b.doubt) and (_resampled_late(a) or _resampled_late(b)):
        return False
    if a.origin.units and b.origin.units:
        return a.origin.units == b.origin.units and (stamps_within(a, b) or stamps_within(b, a))
    return same_stamps(a, b)


def _like(axis: TimeAxis, other: TimeAxis) -> TimeAxis:
    """Read a record's stamps as those of ``other`` were read."""
    bounds, stamps = other.bounds, axis.stamps
    if bounds and stamps:
        return axis.with_bounds(bounds.at(stamps))
    return axis if other.doubt else replace(axis, doubt="")
