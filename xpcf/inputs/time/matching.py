"""Match two records by calendar period, never by position, and refuse what is ambiguous."""

from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.time.axis import MONTHLY, YEARLY, Frequency, TimeAxis
from xpcf.inputs.time.dates import DAY
from xpcf.inputs.time.stamps import settle

_MONTHS = "January February March April May June July August September October November December"


@dataclass(frozen=True)
class Pairing:
    """Two records whose periods can be compared, and notes on any convention that this rests on."""

    field: TimeAxis
    series: TimeAxis
    notes: list[str]

    def rows(self, shift: int) -> Ints:
        """Find the series' sample ``shift`` steps after each of the field's; -1 if it has none."""
        keys, wanted = self.series.keys(), self.field.keys(shift)
        order = np.argsort(keys)
        nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        return np.where(keys[nearest] == wanted, nearest, -1)


def match(field: TimeAxis, series: TimeAxis, shift: int = 0) -> Pairing:
    """Pair two records, which must overlap when the series is taken ``shift`` steps later."""
    field, series, notes = settle(field, series)
    field, series = _reconcile(field, series)
    notes += _check_years(field, series) if field.frequency == YEARLY else []
    pairing = Pairing(field, series, notes)
    if (pairing.rows(shift) < 0).all():
        raise InputError(
            f"There is no shared period: {field.owner} covers {field.span}, and {series.owner} "
            f"{series.span}{f', taken {shift} steps later' if shift else ''}. Samples are matched "
            "by their labels, so select records that overlap, or mend the labels with "
            ".assign_coords()."
        )
    return pairing


def _reconcile(field: TimeAxis, series: TimeAxis) -> tuple[TimeAxis, TimeAxis]:
    """Bring both to one frequency, or say how to."""
    pair = [field, series]
    bare = [axis for axis in pair if not axis.labelled]
    if bare and (len(field) != len(series) or any(axis.count.min() != 0 for axis in pair)):
        raise InputError(
            f"The dimension {bare[0].coord.name!r} of {bare[0].owner} has no coordinate, and "
            f"samples are never matched by position ({field.owner} has {len(field)}, "
            f"{series.owner} {len(series)}). Label them with .assign_coords()."
        )
    if {axis.frequency.unit for axis in pair} == {"count"}:
        return field, series
    if {axis.frequency.unit for axis in pair} == {"count", "year"} and all(a.whole for a in pair):
        field, series = (axis if axis.frequency == YEARLY else axis.as_years() for axis in pair)
    if field.frequency != series.frequency:
        raise InputError(
            f"The frequencies differ: {field.owner} is {field.frequency} ({field.span}), but "
            f"{series.owner} is {series.frequency} ({series.span}). {_how_to_resample(*pair)}"
        )
    return field, series


def _how_to_resample(*pair: TimeAxis) -> str:
    fine, coarse = sorted(pair, key=lambda axis: axis.frequency.days)
    if undated := [axis for axis in pair if axis.frequency.unit == "count"]:
        return f"Give {undated[0].owner} dates with .assign_coords(), or a DatetimeIndex."
    call = f'.resample({fine.coord.dims[0]}="{_rule(coarse.frequency)}").mean()'
    if coarse.frequency == YEARLY:
        call = f'.pcf.seasonal_mean("JJA") for a season, or {call} for the year'
    return f"Average {fine.owner} first: {call}; or pick single steps of it with .sel()."


def _rule(frequency: Frequency) -> str:
    if frequency.unit == "second":
        stride = frequency.stride
        return f"{stride // DAY}D" if stride >= DAY else f"{stride / 3600:g}h"
    return {YEARLY: "YS", MONTHLY: "MS"}.get(frequency, f"{frequency.stride}MS")


def _stamp(axis: TimeAxis) -> tuple[int, int] | None:
    """Return the usual month and day, from 1, of a yearly record whose periods are not known."""
    if axis.dates is None or axis.bounded:
        return None
    months, day = axis.dates.parts()
    return int(np.median(months % 12)) + 1, int(np.median(day)) + 1


def _check_years(*pair: TimeAxis) -> list[str]:
    """Refuse yearly means whose winters could be paired off by one."""
    for axis, other in (pair, pair[::-1]):
        stamp, partner = _stamp(axis), _stamp(other)
        if stamp is not None and _may_open_winter(stamp, partner, other):
            dim = axis.coord.dims[0]
            raise InputError(
                f"The yearly values of {axis.owner} are stamped in {_MONTHS.split()[stamp[0] - 1]}"
                f" and those of {other.owner} are not, so winters could be paired off by one year."
                f" Label {axis.owner} by January's year: .assign_coords({dim}=data[{dim!r}].dt.year"
                " + 1) if each stamp opens a winter, or the same without + 1 if it does not."
            )
    bare, dated = sorted(pair, key=lambda axis: axis.dates is not None)
    if dated.dates is None or bare.dates is not None or "season" in bare.coord.attrs:
        return []
    return [
        f"The bare years of {bare.owner} were paired by calendar year, a winter carrying "
        f"January's: {dated.label(0)} with the stamp {str(dated.coord.values[0])[:10]}."
    ]


def _may_open_winter(
    stamp: tuple[int, int], partner: tuple[int, int] | None, other: TimeAxis
) -> bool:
    month, day = stamp
    if month < 10 or (partner is not None and partner[0] >= 7):
        return False
    # 1 January also labels whole years, so it is weak evidence of a winter.
    winter = partner != (1, 1) and _in_winter(other)
    # The last day of November or December closes an autumn or a year.
    return winter or (month >= 11 and day < 30) or stamp == (10, 1)


def _in_winter(axis: TimeAxis) -> bool:
    if axis.dates is None:
        return "DJ" in str(axis.coord.attrs.get("season", "")).upper()
    month = np.median((axis.dates.parts()[0] + 1) % 12)
    return bool(month <= 3)
