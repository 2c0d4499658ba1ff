"""Seasonal values, and the year under which a file lists a winter."""

import numpy as np
import pandas as pd

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError


def unknown_winter(what: str) -> InputError:
    """Return the error for winters that may be listed under either of their years."""
    return InputError(
        f"cannot tell whether the file lists {what} under the year of January or of December. "
        "Pass winter_year='january' or winter_year='december'."
    )


def misfits(values: Floats, years: Ints, monthly: Floats, months: np.ndarray) -> Floats:
    """Return how far ``values`` typically lie from the mean and from the total of ``months``.

    ``monthly`` has a row for each of ``years``. Month 0 is that row's January and -1 the December
    before. Both distances are NaN if there is nothing to compare.
    """
    record = pd.Series(monthly.ravel(), (12 * years[:, None] + np.arange(12)).ravel())
    wanted = 12 * years[:, None] + months
    span = record.reindex(wanted.ravel()).to_numpy().reshape(wanted.shape)
    errors = abs(np.column_stack([span.mean(axis=1), span.sum(axis=1)]) - values[:, None])
    errors = errors[np.isfinite(errors).all(axis=1)]
    return np.median(errors, axis=0) if len(errors) else np.full(2, np.nan)


def infer_winter_year(values: Floats, years: Ints, monthly: Floats, season: range) -> str | None:
    """Return ``"january"`` or ``"december"`` if that reading clearly fits the months best."""
    months = np.array(season)
    january, december, same_year = (
        misfits(values, years, monthly, reading).min()
        for reading in (months, months + 12, months % 12)
    )
    if 3 * january < december and 3 * january < same_year:
        return "january"
    if 3 * december < january and 3 * december < same_year:
        return "december"
    return None
