"""Judge from an ensemble's series which members share a forced signal.

``left`` has the shape (series, steps, members), with the treatment first and NaN where a member has
no sample. It is what remains once each of the members' ``groups`` has lost its mean at every step.
"""

import numpy as np

from xpcf.core.arrays import Floats, Ints

_TINY = np.finfo(float).tiny
# Forced signals are mostly slow, so they show best in means over this many stretches of time.
STRETCHES = 24
# Standard errors by which a finer grouping must leave less variance. It costs samples, no more.
FINER_BY = 2.5
# Or its groups differ in their variability, by so many times what chance gives. A joint mean of
# unlike models would carry the weather of each into the others.
UNEQUAL_BY = 4
# Up to so many shared signals are sought. Each must pass what chance gives by this factor.
MOST_SIGNALS, MARGIN = 3, 1.3
# In a random walk, each direction between members holds about twice the variance of the next.
DROP = 2
# Standard errors by which a part that members share must differ from their weather.
UNLIKE = 4.0


def gain(joint: Floats, left: Floats, groups: Ints) -> float:
    """Return how far beyond chance a grouping suits the data better than a ``joint`` mean."""
    members, count = len(groups), len(np.unique(groups))
    if count == 1:  # It only leaves some members out.
        return 0.0
    before, after = (np.nanmean(_stretches(each) ** 2, axis=(1, 2)) for each in (joint, left))
    chance = 2 * (count - 1) / (members - 1) / (members - count) / min(left.shape[1], STRETCHES)
    less = np.log(before.clip(_TINY) / after.clip(_TINY)).max() - FINER_BY * np.sqrt(chance)
    changes = np.abs(np.diff(left[0], axis=0))
    sums, counts = (
        np.bincount(groups, np.nansum(each, axis=0)) for each in (changes, changes >= 0)
    )
    spreads = np.log((sums / counts.clip(1)).clip(_TINY))[groups]
    chance = (count - 1) * members / (members - count) / max(counts.sum(), 1)
    return float(max(less, spreads.var() - UNEQUAL_BY * chance))


def holds_forced_signal(left: Floats, groups: Ints, bends: int = 0) -> bool:
    """Tell whether members still share something at equal times, other than their weather.

    Scenarios with one history, and the leads of a hindcast, share weather. That does no harm, and
    shows in a shared part that has the memory of the rest, and the same link between the series.
    The ``bends`` of each member's own trend use up as many stretches.
    """
    # Beside much shorter members, the long ones would stand out as a pattern of their own.
    lengths = np.isfinite(left[0]).sum(axis=0)
    left, groups = left[..., 2 * lengths > lengths.max()], groups[2 * lengths > lengths.max()]
    slow = np.nan_to_num(_stretches(left, STRETCHES + bends)[0])
    # Models differ in their variance.
    sizes = np.bincount(groups, np.sum(slow**2, axis=0)) / np.bincount(groups).clip(1)
    scale = 1 / np.sqrt(np.where(sizes > 0, sizes, 1))[groups]
    slow, left = slow * scale, np.nan_to_num(left) * scale
    _, singular, directions = np.linalg.svd(slow, full_matrices=False)
    free = len(groups) - len(np.unique(groups))
    for count in range(1, min(free // 2, len(slow) // 2, MOST_SIGNALS) + 1):
        # Weather that lasts for decades leaves few independent stretches. The power is tuned
        # for false alarms, since most of that memory lies in the directions that are set aside.
        memory = _correlations((slow @ directions[count:].T)[None])[0]
        memory = min(max(memory, 0) + 1 / np.sqrt(len(slow) * (free - count)), 0.99)
        independent = (len(slow) - bends) * ((1 - memory) / (1 + memory)) ** 3
        # Marchenko and Pastur's bound on the variance in any direction, for unrelated members.
        usual = np.sum(singular[count:] ** 2) / (free - count)
        bound = max((1 + np.sqrt(free / independent)) ** 2 * usual, DROP * singular[count] ** 2)
        if singular[count - 1] ** 2 > MARGIN * bound:
            shared = left @ directions[:count].T
            return _unlike(shared, left - shared @ directions[:count], free - count)
    return False


def _stretches(left: Floats, count: int = STRETCHES) -> Floats:
    starts = np.unique(np.arange(count) * left.shape[1] // count)
    sums = np.add.reduceat(np.nan_to_num(left), starts, axis=1)
    counts = np.add.reduceat(1.0 * np.isfinite(left), starts, axis=1)
    return sums / np.where(counts > 0, counts, np.nan)


def _correlations(series: Floats) -> Floats:
    """Correlate the treatment with its own last step, and with any outcome."""
    x = series[0]
    pairs = [(x[1:], x[:-1]), *((x, y) for y in series[1:])]
    found = [np.vdot(a, b) / max(np.linalg.norm(a) * np.linalg.norm(b), _TINY) for a, b in pairs]
    return np.clip(found, -0.999, 0.999)


def _unlike(shared: Floats, rest: Floats, members: int) -> bool:
    """Compare the `_correlations` by Fisher's z; the ``rest`` is worth so many ``members``."""
    first, second = _correlations(shared), _correlations(rest)
    # Memory makes each less certain, and the link between two series most.
    variances = np.append(1, np.full(len(first) - 1, 1 + second[0] ** 2)) / (1 - second[0] ** 2)
    variances *= (1 / shared.shape[2] + 1 / members) / np.count_nonzero(shared[0, :, 0])
    return bool(((np.arctanh(first) - np.arctanh(second)) ** 2 > UNLIKE**2 * variances).any())
