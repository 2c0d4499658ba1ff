"""Recognise units that change along time."""

import numpy as np

from xpcf.core.arrays import Floats, Ints
from xpcf.core.fill_values import MIN_DISTINCT, ZERO_CELSIUS
from xpcf.core.stretches import MAX_RESTS, MIN_STEPS, WINDOW, runs, varying

# The least factor between two units. Geopotential is 9.81 times its height.
MIN_FACTOR = 8
# A quantity is steady if the factor is this many times its change from step to step.
STEADY = 50
# A change of units in such a quantity must be this many standard errors. The stretch was picked as
# the one that differs most, and chance alone gives it several.
SURE = 7
# Models differ in variability by less than the first factor. The second takes other units.
UNEVEN, OTHER_UNITS = 5, 30


def unit_change_among(sample: np.ndarray, member: Ints) -> tuple[int, str] | None:
    """Return the `unit_change` within a member, or between members whose spreads differ too.

    Each has its own mean, so an offset between them does no harm.
    """
    spreads = {}
    for rows in (np.flatnonzero(member == each) for each in np.unique(member)):
        if change := unit_change(sample[rows]):
            return int(rows[change[0]]), change[1]
        changes = np.abs(np.diff(sample[rows], axis=0))
        if len(rows) >= WINDOW and (moving := changes[changes > 0]).size:
            spreads[int(rows[0])] = float(moving.mean(dtype=float))
    if len(spreads) < 2 or (ratio := max(spreads.values()) / min(spreads.values())) < UNEVEN:
        return None
    if ratio < OTHER_UNITS:
        return unit_change(sample)
    first = next(iter(spreads.values()))
    odd = max(spreads, key=lambda step: abs(np.log(spreads[step] / first)))
    return odd, f"by a factor of about {float(f'{ratio:.2g}'):g}"


def unit_change(sample: np.ndarray) -> tuple[int, str] | None:
    """Return the first step at which the units change, and how, in words.

    A real step moves the mean and leaves the spread. Other units multiply both, or add 273.15.
    """
    sample = varying(sample)
    if len(sample) < MIN_STEPS or not sample.size:
        return None
    steps, size = _log_sizes(sample)
    found = len(size) >= MIN_STEPS and (
        _factor_by_step(sample[steps], size) or _factor_by_stretch(sample[steps], size)
    )
    if not found:
        return _kelvin_and_celsius(sample)
    factor = float(f"{np.exp(found[1]):.2g}")
    return _kelvin_and_celsius(sample) or (int(steps[found[0]]), f"by a factor of about {factor:g}")


def _log_sizes(sample: np.ndarray) -> tuple[Ints, Floats]:
    """Return the steps that are not blank or zero, and the log of their cells' relative size."""
    sizes = np.abs(sample, dtype=float)
    sizes /= np.nanmean(sizes, axis=0)
    steps = np.flatnonzero((sizes > 0).any(axis=1))
    return steps, np.log(np.nanmean(sizes[steps], axis=1))


def _kelvin_and_celsius(sample: np.ndarray) -> tuple[int, str] | None:
    # No air or sea is between 70 and 170, in either unit.
    celsius, kelvin = np.abs(sample + 15) < 85, np.abs(sample + 15 - ZERO_CELSIUS) < 85
    cold, warm = celsius.any(axis=1), kelvin.any(axis=1)
    if not (cold.any() and warm.any()) or (cold & warm).any():
        return None
    if len(runs(cold[cold | warm])[0]) > MAX_RESTS:
        return None  # Dry and wet seasons, say.
    parts = [sample[rows][np.isfinite(sample[rows])] for rows in (cold, warm)]
    # A few values near 273 among small ones may be downpours; the reverse is no weather.
    least = np.clip(parts[0].size, 2, MIN_DISTINCT), MIN_DISTINCT
    if any(len(np.unique(part)) < n for part, n in zip(parts, least, strict=True)):
        return None
    neither = np.isfinite(sample).any(axis=1) & ~cold & ~warm
    offset = np.median(parts[1]) - np.median(parts[0])
    width, gap = max(np.ptp(part) for part in parts), parts[1].min() - parts[0].max()
    if neither.sum() > 1 or not abs(offset - ZERO_CELSIUS) <= width < gap:
        return None
    return int(max(cold.argmax(), warm.argmax())), "by about 273, as between kelvin and Celsius"


def _alike(parts: tuple[Floats, Floats]) -> bool:
    """Tell whether two sets of logarithms have one spread, as they do if only a factor differs."""
    spreads = [np.median(np.abs(part - np.median(part))) for part in parts]
    return bool(max(spreads) < 3 * min(spreads))


def _factor_by_step(sample: np.ndarray, size: Floats) -> tuple[int, float] | None:
    """Find where, and by what log factor, a steady quantity such as pressure changes its size."""
    distance = np.abs(size - size[0])
    other = distance > np.log(MIN_FACTOR)
    if not other.any() or not (sample != 0).mean() > 0.5:
        return None
    parts = size[other], size[~other]
    jump = float(abs(np.median(parts[0]) - np.median(parts[1])))
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = np.abs(np.diff(np.log(np.abs(sample)), axis=0))
    # After a real step from near zero, only the larger part is steady.
    within = [changes[part[1:] & part[:-1]] for part in (other, ~other)]
    noise = max(np.median(c[np.isfinite(c)]) if np.isfinite(c).any() else 0 for c in within)
    if not 0 < STEADY * noise < jump or max(map(np.ptp, parts)) > jump / 4:
        return None
    # A few steps cannot show their spread, so there the factor must be a power of ten.
    decimal = abs(jump - np.log(10) * round(jump / np.log(10))) < 0.05
    few = min(map(len, parts)) < WINDOW
    return (int(other.argmax()), jump) if decimal or (not few and _alike(parts)) else None


def _factor_by_stretch(sample: np.ndarray, size: Floats) -> tuple[int, float] | None:
    """Do the same for a quantity such as rain, whose size shows only over many steps."""
    # The stretch that differs most from the rest lies between the extremes of the running sum.
    running = np.append(0, np.cumsum(size - size.mean()))
    start, stop = sorted([int(running.argmin()), int(running.argmax())])
    start = 0 if start < WINDOW // 2 else start
    stop = len(size) if len(size) - stop < WINDOW // 2 else stop
    parts = size[start:stop], np.append(size[:start], size[stop:])
    if min(map(len, parts)) < WINDOW:
        return None
    centres = [np.median(part) for part in parts]
    spreads = [np.median(np.abs(p - centre)) for p, centre in zip(parts, centres, strict=True)]
    jump, noise = abs(centres[0] - centres[1]), np.median(np.abs(np.diff(size)))
    if jump < np.log(MIN_FACTOR) + max(spreads) or not _alike(parts):
        return None
    # An anomaly that lingers near zero is small too, but its steps are as large as ever.
    stretches = sample[start:stop], np.vstack([sample[:start], sample[stop:]])
    changes = [np.nanmean(np.abs(np.diff(part, axis=0, append=part[-1:]))) for part in stretches]
    if not max(changes) > np.exp(jump / 2) * min(changes):
        return None
    # Growth, a wet season and the decay after an eruption are gradual, or do not keep one size.
    for edge in {start, stop} - {0, len(size)}:
        sides = size[edge - WINDOW // 2 : edge], size[edge : edge + WINDOW // 2]
        if abs(sides[0].mean() - sides[1].mean()) < 0.8 * jump - noise:
            return None
    small, large = sorted(parts, key=np.median)
    if min(map(len, parts)) >= MIN_STEPS and large.min() - small.max() > np.log(MIN_FACTOR):
        return start or stop, float(jump)
    for part, centre in zip(parts, centres, strict=True):
        drift = np.ptp([np.median(third) for third in np.array_split(part, 3)])
        windows = np.median(part[: len(part) // WINDOW * WINDOW].reshape(-1, WINDOW), axis=1)
        strays = np.mean(np.abs(windows - centre) > jump / 2)
        chance = noise / np.sqrt(len(part))
        if drift > min(jump / 3, jump / 10 + 8 * chance) or strays > 0.05:
            return None
    return (start or stop, float(jump)) if jump > SURE * _error(parts) else None


def _error(parts: tuple[Floats, Floats]) -> float:
    """Return the standard error of the difference between two means, allowing for persistence."""
    variance = 0.0
    for part in parts:
        anomalies = part - part.mean()
        # A short stretch shows less persistence than it has.
        lagged = anomalies[1:] @ anomalies[:-1] / (anomalies @ anomalies) + 3 / len(part)
        persistence = np.clip(lagged, 0, 0.98)
        variance += part.var(ddof=1) / len(part) * (1 + persistence) / (1 - persistence)
    return float(np.sqrt(variance))
