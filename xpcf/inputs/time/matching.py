"""Match two records by the periods that they cover, and refuse what is ambiguous."""

from dataclasses import replace

import numpy as np

from xpcf.errors import InputError
from xpcf.inputs.calendars import DAY, MONTHS
from xpcf.inputs.members import require_same_run
from xpcf.inputs.tidy import START
from xpcf.inputs.time.axis import Pairing, TimeAxis
from xpcf.inputs.time.bounds import for_pandas, move, moving, on_edges
from xpcf.inputs.time.frequency import MONTHLY, YEARLY, Frequency
from xpcf.inputs.time.years import (
    naming_season,
    same_stamps,
    settle_years,
    single_month,
    stamps_within,
)

_DESCRIPTIONS = ("long_name", "standard_name", "axis")


def match(field: TimeAxis, series: TimeAxis, shift: int = 0) -> Pairing:
    """Pair two records, which must overlap when the series is taken ``shift`` steps later."""
    require_same_run(field.coord, series.coord, field.owner, series.owner)
    given = field, series
    field, series, notes = _reconcile(*_settle(field.periods[0], series.periods[0]))
    if field.frequency == YEARLY:
        field, series, notes = settle_years(field, series)
    pairing = Pairing(given[0].with_periods(field), given[1].with_periods(series), notes)
    if (pairing.rows(shift) < 0).all():
        raise InputError(
            f"There is no shared period: {field.owner} covers {field.span}, and {series.owner} "
            f"{series.span}{f', taken {shift} steps later' if shift else ''}. Samples are matched "
            "by the periods that they cover, so select records that overlap, or mend the labels "
            "with .assign_coords()."
        )
    return pairing


def _reconcile(field: TimeAxis, series: TimeAxis) -> tuple[TimeAxis, TimeAxis, list[str]]:
    """Bring both to one frequency, or say how to."""
    pair, notes = [field, series], []
    bare = [axis for axis in pair if not axis.labelled]
    if bare and (len(field) != len(series) or any(axis.count.min() != 0 for axis in pair)):
        raise InputError(
            f"The dimension {bare[0].coord.name!r} of {bare[0].owner} has no coordinate, and "
            f"samples are never matched by position ({field.owner} has {len(field)}, "
            f"{series.owner} {len(series)}). Label them with .assign_coords()."
        )
    units, frequencies = {a.frequency.unit for a in pair}, (field.frequency, series.frequency)
    if units == {"count"}:
        return field, series, []
    if units == {"count", "year"} and all(axis.whole for axis in pair):
        field, series = (axis if axis.frequency == YEARLY else axis.as_years() for axis in pair)
    elif frequencies == (MONTHLY, YEARLY) and (
        month := single_month(series, field, by_stamp=False)
    ):
        series = series.as_months(month)
    elif frequencies == (YEARLY, MONTHLY) and (month := single_month(field, series, by_stamp=True)):
        if not field.season:
            notes = [f"Each step of {field.owner} was taken for {MONTHS[month - 1]} alone."]
        field = field.as_months(month)
    if field.frequency != series.frequency:
        series = series.in_steps(_known_steps(field))
        field = field.in_steps(_known_steps(series))
    if field.frequency != series.frequency:
        raise InputError(
            f"The frequencies differ: {field.owner} is {field.frequency} ({field.span}), but "
            f"{series.owner} is {series.frequency} ({series.span}). {_how_to_resample(*pair)}"
        )
    return field, series, notes


def _known_steps(axis: TimeAxis) -> Frequency | None:
    """Return the frequency, unless it is of seasons whose stamps do not show where they start."""
    dates = axis.dates
    shown = axis.bounded or (dates and (dates.first_days or dates.last_days))
    return axis.frequency if shown or axis.frequency.unit == "second" else None


def _how_to_resample(*pair: TimeAxis) -> str:
    fine, coarse = sorted(pair, key=lambda axis: axis.frequency.days)
    if undated := [axis for axis in pair if axis.frequency.unit == "count"]:
        return f"Give {undated[0].owner} dates with .assign_coords(), or a DatetimeIndex."
    if coarse.frequency.starts:
        return f"Average {fine.owner} over the periods of {coarse.owner}, and give it their stamps."
    name = fine.coord.name
    call = f'.resample({name}="{_rule(coarse)}").mean()'
    if _stamped_at_end(fine):
        call = move(fine.coord, fine.frequency.days * DAY, "-") + call
    elif fine.origin[0]:
        # The new stamps would go on naming the old bounds.
        call = f'.assign_coords({name}=("{fine.coord.dims[0]}", data["{name}"].to_index())){call}'
    if coarse.season:
        call = f'.pcf.seasonal_mean("{coarse.season}")'
    elif coarse.frequency == YEARLY:
        call = f'.pcf.seasonal_mean("JJA") for a season, or {call} for the year'
        if fine.frequency == MONTHLY:
            call += f". If {coarse.owner} holds one month of each year, name it, as in "
            call += naming_season(coarse, "Dec")
    return f"Average {fine.owner} first: {call}. {for_pandas(fine.coord)}"


def _rule(axis: TimeAxis) -> str:
    unit, stride = axis.frequency.unit, axis.frequency.stride
    if unit == "second":
        return f"{stride // DAY}D" if stride >= DAY else f"{stride / 3600:g}h"
    if unit == "month" and stride == 3:
        return f"QS-{('DEC', 'JAN', 'FEB')[int(np.min(axis.count % 3))]}"
    return {YEARLY: "YS", MONTHLY: "MS"}.get(axis.frequency, f"{stride}MS")


def require_known_periods(axis: TimeAxis, like: TimeAxis | None = None) -> None:
    """Refuse a record whose periods are in doubt.

    New data are taken to be stamped ``like`` the record that was fitted, unless that could put the
    two one step apart.
    """
    if like is not None and like.doubt and _stamped_at_end(axis):
        axis = like
    elif like is not None and (like.doubt or _stamped_alike(axis, like)):
        return
    if axis.doubt:
        raise InputError(f"Cannot tell which periods {axis.owner} covers: {axis.doubt}")


def _stamped_at_end(axis: TimeAxis) -> bool:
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
    return len(edges) == 1 and not (_stamped_at_end(like) or _resampled_late(axis))


def _settle(field: TimeAxis, series: TimeAxis) -> tuple[TimeAxis, TimeAxis]:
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
        if other.bounded and same_stamps(axis, other) and _stamped_at_end(other):
            raise InputError(
                f"Cannot tell which periods {axis.owner} covers: it has no bounds, and the same "
                f"stamps as {other.owner}, whose bounds put each mean before its stamp. Pass it "
                f"as a variable of that Dataset, or {moving(axis.coord, axis.frequency)} "
                + for_pandas(axis.coord)
            )
    return field, series


def _resampled_late(axis: TimeAxis) -> bool:
    """Tell whether a record's doubt comes from bounds that it has, which no other can settle."""
    return bool(axis.doubt) and START in axis.coord.coords


def _same_source(a: TimeAxis, b: TimeAxis) -> bool:
    """Tell whether two records were cut from one, so that their stamps mean the same.

    The name of the bounds alone is no proof: most files call them ``time_bnds``.
    """
    bounds, units = zip(a.origin, b.origin, strict=True)
    if not bounds[0] or bounds[0] != bounds[1]:
        return False
    if any(a.coord.attrs.get(key) != b.coord.attrs.get(key) for key in _DESCRIPTIONS):
        return False
    if bool(a.doubt) != bool(b.doubt) and (_resampled_late(a) or _resampled_late(b)):
        return False
    if all(units):
        return units[0] == units[1] and (stamps_within(a, b) or stamps_within(b, a))
    return same_stamps(a, b)


def _like(axis: TimeAxis, other: TimeAxis) -> TimeAxis:
    """Read a record's stamps as those of ``other`` were read."""
    bounds, stamps = other.bounds, axis.stamps
    if bounds and stamps:
        return axis.with_bounds(bounds.at(stamps))
    return axis if other.doubt else replace(axis, doubt="")
