"""The verdict on a variable's values: one rule for fields, series and means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.fill_values import Declared, Evidence, damaged_values
from xpcf.core.stretches import Stretch, stuck_stretches
from xpcf.core.unit_changes import unit_change, unit_change_among
from xpcf.errors import InputError

# More distinct values than this are counted, and not listed.
MAX_LISTED = 8


@dataclass(frozen=True)
class Damage:
    """What to leave out of a variable.

    Attributes
    ----------
    limits : ndarray, shape (levels, 2)
        Sound values lie strictly between these.
    values : tuple of float
        The values beyond the limits that were seen, unless there are many.
    stuck : tuple of (int, Stretch)
        Each with its level.
    first : int or None
        The first step with damage; None if there is none.
    """

    limits: Floats
    values: tuple[float, ...]
    stuck: tuple[tuple[int, Stretch], ...]
    first: int | None

    def covers(self, values: np.ndarray, step: Ints, level: Ints | int) -> Bools:
        """Tell which values are damaged. Their ``step`` and ``level`` broadcast against them."""
        damaged = (values <= self.limits[level, 0]) | (values >= self.limits[level, 1])
        for where, stretch in self.stuck:
            damaged |= stretch.covers(values, step) & (level == where)
        return damaged


def judge(
    levels: Sequence[Evidence],
    declared: Declared,
    owner: str,
    label: Callable[[int], str],
    member: Ints | None = None,
) -> Damage:
    """Find the damage in a variable, and refuse one whose units change.

    ``label`` spells a step. In an ensemble, ``member`` says whose each step is.
    """
    limits, values, stuck, steps = [], set(), [], []
    for level, evidence in enumerate(levels):
        (low, high), found = damaged_values(evidence, declared)
        sample = evidence.sample
        sample = np.where((sample <= low) | (sample >= high), np.nan, sample)
        for stretch in stuck_stretches(sample):
            sample[stretch.covers(sample, np.arange(len(sample))[:, None])] = np.nan
            stuck.append((level, stretch))
            steps.append(stretch.start)
        if change := unit_change(sample) if member is None else unit_change_among(sample, member):
            raise InputError(
                f"The units of {owner} seem to change at {label(change[0])}: its values jump "
                f"{change[1]}. Convert all of it to one unit, or select one part."
            )
        limits.append((low, high))
        values.update(found[: MAX_LISTED + 1].tolist())
        beyond = (evidence.by_step[0] <= low) | (evidence.by_step[1] >= high)
        steps += np.flatnonzero(beyond)[:1].tolist()
    listed = tuple(sorted(values)) if len(values) <= MAX_LISTED else ()
    return Damage(np.array(limits), listed, tuple(stuck), min(steps, default=None))
