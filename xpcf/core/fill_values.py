"""Recognise the codes that stand for "missing" in a file that does not declare them.

A code has the digits of one, and also lies beyond a break at one end of the data. Breaks are
measured in *tails*: the distance from the median to the last value before the break. The median is
that of the distinct values, so that the zeros of daily rain do not shrink it.
"""

import re

import numpy as np

from xpcf.core.arrays import Floats

ZERO_CELSIUS = 273.15
# In standardised indices. -9.9 is too common a temperature.
SMALL_CODES = (-9.99, -9.999)
_INTEGER_LIMITS = (32766, 32767, 32768, 65535, 2**31 - 1, 2**31)
_REPEATED_DIGITS = re.compile(r"9{3,}|8{3,}|7{4,}")
# The least break for a code that is negative or repeats, and for any other. A lone 99.9 mm may lie
# several tails beyond the next downpour.
SURE_BREAK, LONE_BREAK = 0.5, 8
# Losses and populations reach round numbers, but stay below this size.
HUGE = 1e15
# A huge value this many times all the rest was a code before its units were converted.
HUGE_RATIO = 1e6


def distinct(*arrays: np.ndarray) -> Floats:
    """Return the finite values of some arrays, each once and in order."""
    values = np.sort(np.concatenate([array[np.isfinite(array)] for array in arrays])).astype(float)
    return values[np.diff(values, prepend=-np.inf) > 0]


def stands_apart(code: float, low: float, high: float) -> bool:
    """Tell whether ``code`` is far from data that span ``low`` to ``high``.

    This keeps a real 999.0 hPa from being taken for a code.
    """
    return not (low - abs(code) / 4 <= code <= high + abs(code) / 4)


def mask_codes(values: np.ndarray) -> Floats:
    """Return a float64 copy of ``values`` with its codes set to NaN."""
    masked = np.array(values, dtype=float)
    masked[np.isin(masked, find_codes(distinct(masked), masked))] = np.nan
    return masked


def find_codes(values: Floats, *seen: np.ndarray) -> Floats:
    """Return the codes among `distinct` values. One repeats if it does so in any of ``seen``."""
    sizes = np.sort(np.abs(values[values != 0]))
    leaps = sizes[1:][(sizes[1:] >= HUGE) & (sizes[1:] / HUGE_RATIO > sizes[:-1])]
    huge = np.abs(values) >= leaps.min(initial=np.inf)
    body, suspects = values[~huge], []
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while body.size and _has_digits_of_code(body[end]):
            suspects.append(body[end])
            body = body[rest]
    repeats = [any(np.count_nonzero(each == value) > 1 for each in seen) for value in suspects]
    codes = [v for v, again in zip(suspects, repeats, strict=True) if _is_code(v, again, body)]
    return np.sort(np.append(values[huge], codes))


def _has_digits_of_code(value: float) -> bool:
    """Also know the codes of a temperature that has since been converted to Celsius."""
    kelvin = [round(value + zero, 3) for zero in (ZERO_CELSIUS, 273.16, 273)]
    return kelvin[0] == 0 or any(map(_is_customary, [value, *kelvin]))


def _is_customary(value: float) -> bool:
    size = abs(value)
    if size < 90:
        return round(value, 5) in SMALL_CODES
    digits = f"{size:.6e}".split("e")[0].replace(".", "").rstrip("0")
    return bool(
        size >= 1e29
        or round(size, 2) in _INTEGER_LIMITS  # float32 keeps two decimals of 32767 - 273.15.
        or value == -99
        or _REPEATED_DIGITS.fullmatch(digits)
        or (digits == "1" and (size >= HUGE or value <= -1e10))
    )


def _is_code(value: float, repeats: bool, body: Floats) -> bool:
    if body.size and value < 0 <= body[0]:
        return True
    if body.size and not stands_apart(value, body[0], body[-1]):
        return False
    if len(body) < 2:  # With no spread to judge by, 0 and 999 may be "off" and "on".
        return value < 0 or value >= HUGE
    edge = body[0] if value < body[0] else body[-1]
    least = SURE_BREAK if repeats or value < 0 else LONE_BREAK
    return bool(abs(value - edge) > least * abs(edge - np.median(body)))
