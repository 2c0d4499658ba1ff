"""Keep yearly records in causal order, though they are paired by the years that they carry."""

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.time.axis import YEARLY, TimeAxis
from xpcf.inputs.time.matching import Pairing
from xpcf.inputs.time.months import MONTHS
from xpcf.inputs.time.years import months_of

_EXAMPLE_YEAR = 2000


def describe(axis: TimeAxis, rows: Ints) -> str:
    """Name the season, if it is known, and the first and last period of some samples.

    Negative ``rows``, which `Pairing.rows` gives for absent samples, are left out.
    """
    rows = np.asarray(rows)
    span = axis.take(rows if rows.dtype == bool else rows[rows >= 0]).span
    return f"{axis.season} {span}" if axis.season else span


def require_causal_order(
    treatment: Pairing, outcome: Pairing, field_lag: int, lag: int, keyword: str = "lag"
) -> None:
    """Refuse an outcome that ends before its treatment starts, or a field that starts after it.

    Periods that share a month, such as NDJFM and DJF or a year and its summer, may come in any
    order. Both pairings are against the field.
    """
    if YEARLY not in (treatment.series.frequency, outcome.series.frequency):
        return
    if treatment.series.frequency != outcome.series.frequency:
        _require_one_unit(treatment, outcome, field_lag, lag)
    field, cause = _months(treatment, field_lag)
    effect = _months(outcome, field_lag + lag)[1]
    faults, needed = [], {}
    if field.start >= cause.stop:
        faults.append(f"{_when(treatment.field, field)} follows {_when(treatment.series, cause)}")
        needed["field_lag"] = field_lag + (field.start - cause.stop) // 12 + 1
    if cause.start >= effect.stop:
        faults.append(f"{_when(outcome.series, effect)} precedes {_when(treatment.series, cause)}")
        step = 12 if outcome.series.frequency == YEARLY else 1
        needed[keyword] = lag + (cause.start - effect.stop) // step + 1
    if faults:
        call = ", ".join(f"{name}={value}" for name, value in needed.items())
        raise InputError(
            f"Paired by year, with a winter carrying January's, {' and '.join(faults)}. Pass "
            f"{call}, and leave the years as they are. If these are not the records' months, "
            "correct the attribute 'season' of their time coordinates."
        )


def steps_between(treatment: Pairing, outcome: Pairing, field_lag: int, lag: int) -> int:
    """Count the outcome's earlier steps that the treatment can have touched.

    That is ``lag``, unless seasons carry other years than their order in time suggests.
    """
    if YEARLY not in (treatment.series.frequency, outcome.series.frequency):
        return lag
    cause, effect = _months(treatment, field_lag)[1], _months(outcome, field_lag + lag)[1]
    return (effect.stop - 1 - cause.start) // (12 if outcome.series.frequency == YEARLY else 1)


def _require_one_unit(treatment: Pairing, outcome: Pairing, field_lag: int, lag: int) -> None:
    """Refuse lags that would count years for one series and months for the other."""
    for pairing, shift in ((treatment, field_lag), (outcome, field_lag + lag)):
        if shift and pairing.series.frequency == YEARLY:
            raise InputError(
                f"The lags would count years for {pairing.series.owner}, but months for the other "
                "series. Pass both with all their months, or both with one value a year."
            )


def _months(pairing: Pairing, shift: int) -> tuple[range, range]:
    """Return the months of a field's sample and of its partner, counted in the former's year."""
    if pairing.field.frequency != YEARLY:
        month = int(pairing.field.count[0] % 12)
        return range(month, month + 1), range(month + shift, month + shift + 1)
    months = months_of(pairing.series)
    return months_of(pairing.field), range(months.start + 12 * shift, months.stop + 12 * shift)


def _when(axis: TimeAxis, months: range) -> str:
    """Name a record with its months, such as "the outcome (Dec 1999 to Feb 2000)"."""
    ends = dict.fromkeys((months[0], months[-1]))
    spelt = [f"{MONTHS[month % 12][:3]} {_EXAMPLE_YEAR + month // 12}" for month in ends]
    known = axis.season or axis.frequency != YEARLY
    return f"{axis.owner} ({'say ' if known else 'by its stamps, about '}{' to '.join(spelt)})"
