"""What goes wrong between members: records that repeat, units that differ, labels that cross."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.errors import InputError
from xpcf.inputs.members import require_same_run
from xpcf.inputs.time.axis import TimeAxis

# So many steps in a row show a record's spread and, if most of them differ, that it is a copy.
STRETCH = 12
# Changes agree if they do so to this share of a large one, which rounding does not reach.
ALIKE = 0.002
# Models differ in variability by less than the first factor. The second takes other units.
UNEVEN, OTHER_UNITS = 5, 30


def repeats(values: Floats, member: Ints, cycle: int) -> Bools:
    """Find the rows that an earlier member has too, at any time and up to a climatology.

    Scenarios share their history, and the segments of a control run may overlap. Clustered errors
    allow for the first, but in a short record the PCs would use up the samples that are distinct.
    """
    if len(values) < STRETCH + cycle:
        return np.zeros(len(values), bool)
    changes = values[cycle:] - values[:-cycle]
    grain = ALIKE * np.quantile(abs(changes), 0.9, axis=0)
    stretches = sliding_window_view(
        np.rint(changes / np.where(grain, grain, 1)) + 0, STRETCH, axis=0
    )
    # Categories and the zeros of rain agree by chance.
    distinct = np.count_nonzero(np.diff(np.sort(stretches), axis=2), axis=2).max(axis=1) + 1
    rows = stretches.reshape(len(stretches), -1)
    _, first, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    copied = (member[first[same]] < member[: len(rows)]) & (distinct > STRETCH // 2)
    return np.convolve(copied, np.ones(STRETCH + cycle)) > 0


def check_spreads(record: Floats, axis: TimeAxis, owner: str) -> list[str]:
    """Refuse members in different units, and note those that vary far less than others."""
    if axis.members is None:
        return []
    # Changes from step to step, which a scenario's warming hardly touches.
    changes = pd.Series(record).groupby(axis.runs).diff().groupby(axis.runs)
    spreads = changes.std()[changes.count() >= STRETCH]
    if spreads.empty or spreads.max() <= UNEVEN * spreads.min():
        return []
    least, most = (axis.members.label(int(m)) for m in (spreads.idxmin(), spreads.idxmax()))
    if spreads.min() == 0:
        return [f"In {least}, {owner} does not vary. If that member is blank, leave it out."]
    ratio = float(f"{spreads.max() / spreads.min():.2g}")
    found = f"In {most}, {owner} varies {ratio:g} times as much as in {least}"
    if ratio >= OTHER_UNITS:
        raise InputError(
            f"{found}, so their units seem to differ. Convert all the members to one unit, or "
            "divide each by its own standard deviation."
        )
    return [f"{found}; check their units. Members that vary more count for more."]


def check_labels(series: xr.DataArray, axis: TimeAxis, owner: str) -> list[str]:
    """Refuse a series of another run, and note one whose members may not be the field's."""
    require_same_run(axis.coord, series, axis.owner, owner)
    if axis.members is None:
        return []
    places = axis.members.among(series, owner)
    if places.min() >= 0 or len(set(places[places >= 0])) == series.size // series.shape[-1]:
        return []
    return [
        f"Members were paired by their labels, and both the field and {owner} have some that the "
        "other lacks. Check that they are numbered alike."
    ]
