"""The verdict on a variable's values: which are no measurements, and why."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.fill_values import ZERO_CELSIUS, distinct, find_codes
from xpcf.core.unit_changes import unit_change, unit_change_among
from xpcf.errors import InputError

# Every note on values that were left out has these words.
LEFT_OUT = "read as missing"
_KELVIN = ("k", "degk", "deg_k", "kelvin", "degrees_k")
_CELSIUS = ("degc", "deg_c", "°c", "c", "celsius", "degrees_c", "degree_celsius", "degrees_celsius")
_PRESSURE = ("pa", "pascal", "pascals", "hpa", "mb", "mbar", "millibar", "millibars")
# Kelvin and pressure stay above this. Their anomalies, and counts made from them, do not.
LEAST_ABSOLUTE = 100
# So many distinct values may be flags or slips. More are data.
FEW = 8
# Packing leaves real values this share of the quartiles' distance outside their declared range.
ROUNDING = 2e-3
# The least break, in tails, before a few wild values, and before many. The first is about 45
# standard deviations of normal values.
WILD_BREAK, WILDER_BREAK = 15, 1000
# A value with a larger share of the data is a state, such as "not treated".
RARE = 0.1
# Cells are stuck if this many keep one value for this many steps, in fewer than so many spells.
STUCK = 4


class Screening(IntEnum):
    """What may be left out. Each includes the ones before it."""

    DECLARED = 0
    CODES = 1
    WILD = 2

    @classmethod
    def of(cls, screen: bool, only_adjusts: bool = False) -> "Screening":
        """Read the keyword. Wild values may be the events under study, except in a proxy."""
        if screen not in (True, False):
            raise InputError(f"screen={screen!r} is not known; pass True or False.")
        return (cls.WILD if only_adjusts else cls.CODES) if screen else cls.DECLARED


@dataclass(frozen=True)
class Declared:
    """A variable's units, and the ways to read its valid range. Both may be out of date."""

    ranges: tuple[tuple[float, float], ...] = ()
    units: str = ""


@dataclass(frozen=True)
class Damage:
    """What to leave out of a variable.

    Attributes
    ----------
    rules : ndarray, shape (3, levels)
        Sound values lie strictly between the first two, and are not the third.
    found : dict
        The values that were seen, by the reason against them. Empty if there is no damage.
    """

    rules: Floats
    found: dict[str, list[float]]

    def covers(self, values: np.ndarray, level: Ints | int) -> Bools:
        """Tell which values are damaged. Their ``level`` broadcasts against them."""
        low, high, stuck = self.rules[:, level]
        return (values <= low) | (values >= high) | (values == stuck)


def described(damages: Sequence[Damage], count: int, first: str) -> str:
    """Say what was left out, how often, from when, and why."""
    reasons = dict.fromkeys(reason for damage in damages for reason in damage.found)
    values = sorted({v for damage in damages for each in damage.found.values() for v in each})
    what = " and ".join(f"{v:g}" for v in values) if len(values) <= 2 else "some values"
    where = f"at {first}" if count == 1 else f"{count:,} values, the first at {first}"
    verb = "was" if len(values) == 1 else "were"
    return f"{what} {verb} {LEFT_OUT} ({where}), being {' or '.join(reasons)}"


def judge(
    levels: Iterable[tuple[np.ndarray, np.ndarray]],
    declared: Declared,
    screening: Screening,
    owner: str,
    label: Callable[[int], str],
    member: Ints | None = None,
) -> Damage:
    """Find the damage in a variable, and refuse one whose units change.

    Each level gives a sample, (steps, some cells), and the extremes of all its cells, (2, cells).
    Neither depends on chunks. ``label`` spells a step. In an ensemble, ``member`` says whose it is.
    """
    rules, found = [], dict[str, list[float]]()
    for sample, extremes in levels:
        values = distinct(sample, extremes)
        sound, reasons = _sound(values, sample, extremes, declared, screening)
        if screening >= Screening.CODES:
            _require_one_unit(_only(sound, sample), declared.units, owner, label, member)
        stuck = []
        if screening >= Screening.WILD:
            reasons["far from all the rest"] = wild = _wild(sound, sample, extremes)
            sound = sound[~np.isin(sound, wild)]
            reasons["stuck in many cells at once"] = stuck = _stuck(_only(sound, sample))
        low = values[values < sound.min(initial=np.inf)].max(initial=-np.inf)
        high = values[values > sound.max(initial=-np.inf)].min(initial=np.inf)
        rules.append((low, high, max(stuck, default=np.nan)))
        for reason, bad in reasons.items():
            if len(bad):
                found.setdefault(reason, []).extend(map(float, bad[: FEW + 1]))
    return Damage(np.transpose(rules), found)


def _sound(
    values: Floats,
    sample: np.ndarray,
    extremes: np.ndarray,
    declared: Declared,
    screening: Screening,
) -> tuple[Floats, dict[str, Any]]:
    """Split distinct values into those that may be measurements, and the others by reason."""
    zero = -ZERO_CELSIUS if declared.units in _CELSIUS else 0
    rules: dict[str, Callable[[Floats], Floats]] = {}
    if screening >= Screening.CODES:
        rules["a missing-value code"] = lambda v: find_codes(v, sample, *extremes)
    rules["outside the valid range"] = lambda v: _invalid(v, declared.ranges)
    if screening >= Screening.CODES and declared.units in (*_KELVIN, *_CELSIUS, *_PRESSURE):
        rules["impossible in its units"] = lambda v: _false_zeros(v, zero)
    reasons = {}
    for reason, rule in rules.items():
        reasons[reason] = rule(values)
        values = values[~np.isin(values, reasons[reason])]
    return values, reasons


def _only(sound: Floats, sample: np.ndarray) -> np.ndarray:
    low, high = sound.min(initial=np.inf), sound.max(initial=-np.inf)
    return np.where((low <= sample) & (sample <= high), sample, np.nan)


def _require_one_unit(
    sample: np.ndarray, units: str, owner: str, label: Callable[[int], str], member: Ints | None
) -> None:
    warmth = units in ("", *_KELVIN, *_CELSIUS)
    if change := (
        unit_change(sample, warmth) if member is None else unit_change_among(sample, member, warmth)
    ):
        raise InputError(
            f"The units of {owner} seem to change at {label(change[0])}: its values jump "
            f"{change[1]}. Convert all of it to one unit or, if the jump is real, pass "
            "screen=False."
        )


def _invalid(values: Floats, ranges: Sequence[tuple[float, float]]) -> Floats:
    """Return the values outside the valid range, unless the data show that range to be wrong."""
    if not (values.size and ranges):
        return values[:0]
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    # A range that misses the middle of the data was written for other units.
    fitting = [r for r in ranges if r[0] <= lower and upper <= r[1]]
    low, high = min(fitting, key=lambda r: r[1] - r[0], default=(-np.inf, np.inf))
    slack, invalid = ROUNDING * (upper - lower), []
    for sign, end in ((-1, low), (1, high)):
        outward = np.sort(sign * values)
        inside, outside = np.split(outward, [outward.searchsorted(sign * end + slack, "right")])
        if len(outside) > FEW:  # The data run on, so only what lies beyond a break is a flag.
            edges = np.append(inside[-1], outside[:-1])
            outside = outside[np.cumsum(outside - edges > edges - sign * median) > 0]
        invalid.append(sign * outside)
    return np.concatenate(invalid)


def _false_zeros(values: Floats, zero: float) -> Floats:
    """Return the values up to an absolute zero from which the rest keep well away."""
    above = values[values > zero + 0.01] - zero
    low, high = np.quantile(above, [0.01, 0.99]) if above.size else (0, 0)
    # Surface pressure, from Tibet to the sea, leaves a break of about its own width.
    absolute = low > max(LEAST_ABSOLUTE, 0.75 * (high - low))
    return values[: (len(values) - len(above)) * absolute]


def _wild(values: Floats, sample: np.ndarray, extremes: np.ndarray) -> Floats:
    """Return the values beyond a break that the tail cannot explain, and that no cell lives in."""
    if len(values) < FEW**2:
        return values[:0]
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    wild, (low, high) = [_false_zeros(values, 0)], extremes
    for sign, inner in ((-1, high), (1, low)):
        outer = np.sort(sign * values[sign * values >= sign * median])
        tails = np.maximum(outer[:-1] - sign * median, upper - lower)
        few = (np.arange(len(tails), 0, -1) <= FEW) & (len(low) >= FEW)
        # The heavier the tail so far, the farther the next real value may lie.
        least = np.maximum(np.where(few, WILD_BREAK, WILDER_BREAK), (tails / (upper - lower)) ** 2)
        lived_in = outer[1:] <= np.max(sign * inner[low < high], initial=-np.inf)
        beyond = sign * outer[1:][np.cumsum((np.diff(outer) > least * tails) & ~lived_in) > 0]
        wild += [beyond] * bool(np.isin(sample, beyond).mean() < RARE)
    return distinct(*wild)


def _stuck(sample: np.ndarray) -> list[float]:
    """Return any value that many cells suddenly share, as in an absent chunk."""
    if len(sample) < STUCK**2:
        return []
    changes = np.abs(np.diff(sample, axis=0))
    starts = sliding_window_view(changes == 0, STUCK - 1, axis=0).all(axis=2)
    held = np.logical_or.reduce(
        [np.pad(starts, ((i, STUCK - 1 - i), (0, 0))) for i in range(STUCK)]
    )
    # A cell that often stands still shows nothing by doing so.
    lively = ((changes == 0) & ~held[1:]).sum(axis=0) < (changes > 0).sum(axis=0) / 10
    sample, held = sample[:, lively], held[:, lively]
    held |= (sample == sample[:, :1]).all(axis=1, keepdims=True)
    values, counts = np.unique(sample[held], return_counts=True)
    for value in values[np.argsort(-counts)[:FEW]]:
        steps = (held & (sample == value)).sum(axis=1) >= STUCK
        spells = np.count_nonzero(np.diff(steps, prepend=False) & steps)
        # A variable rests at its bounds, such as no rain or the freezing point.
        if 0 < spells < STUCK and np.nanmin(sample) < value < np.nanmax(sample):
            return [value]
    return []
