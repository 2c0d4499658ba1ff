"""Find the groups of an ensemble's members that share a forced signal."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from xpcf.core.arrays import Floats, Ints
from xpcf.core.forced_signal import gain, holds_forced_signal
from xpcf.errors import InputError
from xpcf.inputs.time.baseline import Baseline
from xpcf.study.study import Study

# A group may be named by so many labels, as by model, scenario and physics.
MOST_LABELS = 3
_SHARED = "the members still share a signal at equal times, which would pass for an effect"


def with_forced_signal(study: Study, names: list[str] | None) -> Study:
    """Group the members by the labels ``names`` or, by default, as the series call for."""
    labels, whole = study.labels, study.baseline
    bends = len(whole.knots[1:-1])
    if names is not None:
        study = study.under(whole.grouped(study.axis, labels, names))
        if not holds_forced_signal(*_left(study), bends):
            return study
        note = f"With forced={names}, {_SHARED}, unless it is their own weather."
        return replace(study, notes=(*study.notes, note))
    if whole.groups or not whole.sharing(study.axis).size:
        return study

    sets = (names for k in range(MOST_LABELS + 1) for names in combinations(labels, k))
    distinct: dict[tuple[int, ...], Baseline] = {}
    for baseline in (whole.grouped(study.whole, labels, names, strict=False) for names in sets):
        if baseline.sharing(study.axis).size:
            distinct.setdefault(baseline.groups, baseline)
    joint, *finer = distinct.values()
    tried = [(0.0, study.under(joint))]
    for grouped in map(study.under, finer):
        # A grouping may leave some samples alone, so it is compared on the others.
        (left, groups), (before, _) = _left(grouped), _left(replace(grouped, baseline=joint))
        tried.append((gain(before, left, groups), grouped))
    for _, grouped in sorted(tried, key=lambda each: -each[0]):
        if not holds_forced_signal(*_left(grouped), bends):
            return grouped
    raise InputError(
        f"However they are grouped by {list(labels)}, {_SHARED}. Single runs of several models do "
        "so. Label the members that share a forced signal, two or more to a group, and pass that "
        "coordinate as forced=; or, if all share one, pass forced=[]."
    )


def _left(study: Study) -> tuple[Floats, Ints]:
    """Return what the baseline leaves of the series, restored to size, and the members' groups."""
    background, (periods, step) = study.background, study.axis.periods
    series = np.c_[study.columns("treatment")[:, :1], study.columns("outcome")]
    present, member = np.unique(study.axis.runs, return_inverse=True)
    left = np.full((series.shape[1], len(periods), len(present)), np.nan)
    left[:, step, member] = background.remove(series).T / np.sqrt(
        1 - background.fixed_effects.sharing
    )
    return left, np.array(study.baseline.groups)[present]
