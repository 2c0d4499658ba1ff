"""Recognise a known conversion of units along time, or between the members of an ensemble.

Any other jump may be what is being studied: a dam, a cut in emissions, an eruption.
"""

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.fill_values import ZERO_CELSIUS

# Smaller factors, such as 10 and 24, are those of real events too.
CONVERSIONS = {
    86.4: "kg m-2 s-1 and m a day",
    100: "Pa and hPa, or a share and a percentage",
    1000: "m and mm, or kg and g",
    3600: "per second and per hour",
    86400: "per second and per day",
    1e6: "a share and ppm",
    2.63e6: "per second and per month",
    3.156e7: "per second and per year",
    8.64e7: "m s-1 and mm a day",
    1e9: "a share and ppb",
}
# How far the logarithm of a jump may miss that of its conversion: at least as far as two sources
# of one quantity differ, and in noisy data no further than this share of itself.
LEAST_MISS, MOST_MISS = 0.15, 0.13
# Geopotential is told from a fall to a tenth by its exact factor, and by heights above 100 m.
GRAVITY, GRAVITY_MISS, LEAST_HEIGHT = 9.80665, 0.01, 100
_GEOPOTENTIAL = "by a factor of about 9.81, as between geopotential and its height"
# So many steps show the usual size of a quantity, even of rain.
WINDOW = 10
# Fewer will do for one that varies by less than this share, as pressure does.
STEADY = 0.01
# Files that are joined change units a few times. Seasons and doses switch more often.
MAX_SWITCHES = 5
# Two stretches in one unit, or two models, differ in spread by less than this factor.
UNLIKE = 3

Change = tuple[int, str]


def unit_change(sample: np.ndarray, temperature: bool = True) -> Change | None:
    """Return the first step of (steps, cells) at which the units change, and how, in words."""
    sample = sample[:, np.fmin.reduce(sample) < np.fmax.reduce(sample)]
    if len(sample) < 2 * WINDOW or not sample.size:
        return None
    return (_kelvin_and_celsius(sample) if temperature else None) or _factor(sample)


def unit_change_among(sample: np.ndarray, member: Ints, temperature: bool) -> Change | None:
    """Return the `unit_change` within a member, or between members whose spreads differ too.

    Each has its own mean, so an offset between them does no harm.
    """
    first = None
    for rows in (np.flatnonzero(member == each) for each in np.unique(member)):
        if change := unit_change(own := sample[rows], temperature):
            return int(rows[change[0]]), change[1]
        if len(rows) >= WINDOW and (spread := _movement(own)):
            first = first or (spread, np.nanmedian(own))
            jump, medians = abs(np.log(spread / first[0])), sorted([np.nanmedian(own), first[1]])
            heights = jump > np.log(UNLIKE) and _is_gravity(medians[0], medians[1], LEAST_MISS)
            if words := _GEOPOTENTIAL if heights else _conversion(jump, np.inf):
                return int(rows[0]), words
    return None


def _is_gravity(low: float, high: float, miss: float) -> bool:
    return low > LEAST_HEIGHT and abs(high / low / GRAVITY - 1) < miss


def _conversion(jump: float, miss: float) -> str | None:
    factor = min(CONVERSIONS, key=lambda factor: abs(np.log(factor) - jump))
    words = f"by a factor of about {factor:g}, as between {CONVERSIONS[factor]}"
    return words if abs(np.log(factor) - jump) <= min(miss, MOST_MISS * jump) else None


def _movement(sample: np.ndarray) -> float:
    """Return the mean change from step to step, where there is any."""
    changes = np.abs(np.diff(sample, axis=0))
    return float(changes[changes > 0].mean(dtype=float)) if (changes > 0).any() else 0


def _alike(first: float, second: float) -> bool:
    return max(first, second) < UNLIKE * min(first, second)


def _switches(part: Bools) -> Ints:
    return np.flatnonzero(np.diff(part)) + 1


def _kelvin_and_celsius(sample: np.ndarray) -> Change | None:
    # No air or sea is between 70 and 170, in either unit.
    cold, warm = ((np.abs(sample + 15 - zero) < 85).any(axis=1) for zero in (0, ZERO_CELSIUS))
    steps = np.flatnonzero(np.isfinite(sample).any(axis=1))
    switches = _switches(cold[steps])
    if (cold == warm)[steps].any() or not 0 < len(switches) <= MAX_SWITCHES:
        return None
    celsius, kelvin = sample[cold], sample[warm]
    # A few values near 273 among small ones may be downpours, and a few zeros a failed crop.
    if np.isfinite(kelvin).sum() < WINDOW or not _movement(celsius):
        return None
    fewest = min(len(celsius), len(kelvin))
    if fewest >= WINDOW and not _alike(_movement(celsius), _movement(kelvin)):
        return None
    miss = abs(np.nanmedian(kelvin) - np.nanmedian(celsius) - ZERO_CELSIUS)
    width = max(np.nanmax(part) - np.nanmin(part) for part in (celsius, kelvin))
    # Twelve steps make a year, within which the medians may differ by the whole seasonal cycle.
    if miss > width / np.sqrt(np.clip(fewest / 12, 1, 4)) or width > ZERO_CELSIUS / 2:
        return None
    return int(steps[switches[0]]), "by about 273, as between kelvin and Celsius"


def _factor(sample: np.ndarray) -> Change | None:
    sizes = np.abs(sample, dtype=float)
    steps = np.flatnonzero((sizes > 0).any(axis=1))
    if len(steps) < 2 * WINDOW:
        return None
    size = np.log(np.nanmean(sizes[steps] / np.nanmean(sizes, axis=0), axis=1))
    # Each step of a steady quantity shows its units. The size of rain shows only over a stretch,
    # and the one that differs most from the rest lies between the extremes of the running sum.
    running = np.append(0, np.cumsum(size - size.mean()))
    start, stop = sorted([running.argmin(), running.argmax()])
    stretch = np.zeros(len(size), bool)
    stretch[start * (start >= WINDOW) : stop if stop <= len(size) - WINDOW else None] = True
    for part in (size > (size.min() + size.max()) / 2, stretch):
        switches = _switches(part)
        if 0 < len(switches) <= MAX_SWITCHES and (words := _between(sample[steps], size, part)):
            return int(steps[switches[0]]), words
    return None


def _between(sample: np.ndarray, size: Floats, part: Bools) -> str | None:
    """Name the conversion between some steps and the rest, given the log of each step's size."""
    small, large = sorted([part, ~part], key=lambda rows: np.median(size[rows]))
    centres = [np.median(size[rows]) for rows in (small, large)]
    spreads = [np.median(np.abs(size[r] - c)) for r, c in zip((small, large), centres, strict=True)]
    jump, fewest = centres[1] - centres[0], min(small.sum(), large.sum())
    if jump < np.log(GRAVITY) - GRAVITY_MISS:
        return None
    if fewest < WINDOW:
        words = _conversion(jump, 5 * STEADY) if 0 < max(spreads) < STEADY else None
    else:
        # A real step moves the mean, and other units multiply the changes too. Growth and the
        # decay after an eruption are gradual.
        sides = [(size[:i][-WINDOW // 2 :], size[i:][: WINDOW // 2]) for i in _switches(part)]
        noise = np.median(np.abs(np.diff(size)))
        sudden = min(abs(a.mean() - b.mean()) for a, b in sides) > 0.75 * jump - noise
        changes = _movement(sample[small]) * np.exp(jump), _movement(sample[large])
        if not (sudden and jump > 3 * max(spreads) and _alike(*spreads) and _alike(*changes)):
            return None
        words = _conversion(jump, max(2 * max(spreads), LEAST_MISS))
    height = np.nanmedian(sample[small])
    steady = fewest > 1 and max(spreads) < 5 * STEADY
    heights = steady and _is_gravity(height, height * np.exp(jump), GRAVITY_MISS)
    return _GEOPOTENTIAL if heights else words
