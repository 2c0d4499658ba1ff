"""Recognise missing-value codes that a file does not declare."""

import re

import numpy as np

from xpcf.core.arrays import Floats

_INTEGER_LIMITS = (32766, 32767, 32768, 65535, 2**31 - 1, 2**31)
_REPEATED_DIGITS = re.compile(r"9{3,}|8{3,}|7{4,}")


def looks_like_code(value: float) -> bool:
    """Tell whether people use ``value`` for "missing": -999, -99.9, 1e20, 32767 and the like."""
    size = abs(value)
    if not np.isfinite(size) or size < 90:
        return False
    digits = f"{size:.6e}".split("e")[0].replace(".", "").rstrip("0")
    return bool(
        size >= 1e29
        or size in _INTEGER_LIMITS
        or value == -99
        or _REPEATED_DIGITS.fullmatch(digits)
        or (digits == "1" and (size >= 1e7 or value <= -1000))
    )


def stands_apart(code: float, low: float, high: float) -> bool:
    """Tell whether ``code`` is far from data that span ``low`` to ``high`` (NaN if there are none).

    This keeps a real 999.0 hPa from being taken for a code.
    """
    return not (low - abs(code) / 4 <= code <= high + abs(code) / 4)


def mask_codes(values: np.ndarray) -> Floats:
    """Return a float64 copy of ``values`` with undeclared missing-value codes set to NaN."""
    masked = np.array(values, dtype=float)
    rest = masked[np.isfinite(masked)]
    suspects: list[float] = []
    while rest.size and (found := [v for v in (rest.min(), rest.max()) if looks_like_code(v)]):
        suspects += found
        rest = rest[~np.isin(rest, found)]
    low, high = (rest.min(), rest.max()) if rest.size else (np.nan, np.nan)
    masked[np.isin(masked, [code for code in suspects if stands_apart(code, low, high)])] = np.nan
    return masked
