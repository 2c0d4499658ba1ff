"""Keep yearly records in causal order, though they are paired by the years that they carry."""

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.time.axis import YEARLY, TimeAxis
from xpcf.inputs.time.matching import Pairing


def describe(axis: TimeAxis, rows: Ints) -> str:
    """Name the season, if it is known, and the first and last period of some samples.

    Negative ``rows``, which `Pairing.rows` gives for absent samples, are left out.
    """
    rows = np.asarray(rows)
    span = axis.take(rows if rows.dtype == bool else rows[rows >= 0]).span
    return f"{axis.season} {span}" if axis.season else span


def require_causal_order(treatment: Pairing, outcome: Pairing, field_lag: int, lag: int) -> None:
    """Refuse an outcome that ends before its treatment starts, or a field that starts after it.

    Periods that share a month, such as NDJFM and DJF or a year and its summer, may come in any
    order. Both pairings are against the field.
    """
    if YEARLY not in (treatment.series.frequency, outcome.series.frequency):
        return
    field, cause, effect = (_months(a) for a in (treatment.field, treatment.series, outcome.series))
    needed = {}
    if field and cause and field.start >= cause.stop + 12 * field_lag:
        needed["field_lag"] = (field.start - cause.stop) // 12 + 1
    if cause and effect and cause.start >= effect.stop + 12 * lag:
        needed["lag"] = (cause.start - effect.stop) // 12 + 1
    if needed:
        call = ", ".join(f"{name}={value}" for name, value in needed.items())
        raise InputError(f"The seasons are not in causal order. Pass {call}.")


def _months(axis: TimeAxis) -> range | None:
    return axis.season.months if axis.season else None
