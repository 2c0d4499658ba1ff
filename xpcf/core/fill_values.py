"""Recognise values that are no measurements: undeclared codes, flags and wild values.

Such a value lies beyond a gap that the variable's own tail cannot explain. The more else speaks
against it, the smaller the gap may be. Gaps are measured in *tails*: the distance from the median
to the last value before the gap. Quantiles are of the distinct values, so that the zeros of daily
rain do not shrink them.
"""

import re
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Floats

ZERO_CELSIUS = 273.15
_INTEGER_LIMITS = (32766, 32767, 32768, 65535, 2**31 - 1, 2**31)
# In standardised indices. -9.9 is too common a temperature.
SMALL_CODES = (-9.99, -9.999)
_REPEATED_DIGITS = re.compile(r"9{3,}|8{3,}|7{4,}")

# The least gap, in tails, for (a quantity of either sign, an amount such as rain or runoff). The
# first pair is about 45 standard deviations of a normal series; the others have more against them.
WILD_GAP, REPEATED_GAP, CODE_GAP = (15, 300), (5, 100), (2, 8)
# The gap for a code that repeats or is negative, which a real extreme almost never is.
SURE_CODE_GAP = 0.5
# The gap between a positive quantity and a false zero, in widths of (all data, a typical cell).
# Surface pressure, from Tibet to the sea, leaves 0.9 of the first; Siberia's kelvin 5 of the other.
ZERO_GAP = (0.75, 4)
# Kelvin and pressure stay above this. Their anomalies, and counts made from them, do not.
LEAST_ABSOLUTE = 100
# Fewer distinct values have no spread to judge by: they are counts or categories.
MIN_DISTINCT = 8
# A short record has seen little of its tail: with this many distinct values, gaps must be double,
# and with a third as many, tenfold.
SHORT_RECORD = 60
# More distinct values than this outside the declared range are no flags; the range is wrong.
MAX_FLAGS = 8
# Packing leaves real values this many tails outside their declared range.
ROUNDING = 2e-3
# A value with a larger share of the data is a state, such as "no ice" or "not treated".
MAX_SHARE = 0.1
# The same for zero, except in kelvin and pressure: most things can be switched off.
MAX_ZERO_SHARE = 0.02
# A cell with more distinct values beyond a gap, and at a larger share of steps, really goes there.
MAX_VISITS, MAX_VISIT_SHARE = 4, 0.03


@dataclass(frozen=True)
class Declared:
    """What a variable's attributes say of its values. They may be wrong, or out of date.

    Attributes
    ----------
    ranges : tuple of (float, float)
        The ways to read its valid range.
    absolute : bool
        Whether it is in kelvin or a unit of pressure, where 0 far from the data is a code.
    """

    ranges: tuple[tuple[float, float], ...] = ()
    absolute: bool = False


@dataclass(frozen=True)
class Evidence:
    """As much of a variable as its values are judged by. None of it depends on chunks.

    Attributes
    ----------
    sample : ndarray, shape (steps, some cells)
    by_cell, by_step : ndarray, shape (2, cells) and (2, steps)
        The least and the greatest value.
    """

    sample: np.ndarray
    by_cell: np.ndarray
    by_step: np.ndarray

    @classmethod
    def of_series(cls, values: np.ndarray) -> "Evidence":
        """Return the evidence of one series, which is all of it."""
        ends = [[np.fmin.reduce(values, initial=np.nan)], [np.fmax.reduce(values, initial=np.nan)]]
        return cls(values[:, None], np.array(ends), np.stack([values, values]))

    def negated(self) -> "Evidence":
        """Return the evidence of minus the variable."""
        return Evidence(-self.sample, -self.by_cell[::-1], -self.by_step[::-1])


def looks_like_code(value: float) -> bool:
    """Tell whether people use ``value`` for "missing": -999, -99.9, 1e20, 32767 and the like."""
    size = abs(value)
    if round(float(value), 5) in SMALL_CODES:
        return True
    if not np.isfinite(size) or size < 90:
        return False
    digits = f"{size:.6e}".split("e")[0].replace(".", "").rstrip("0")
    return bool(
        size >= 1e29
        or size in _INTEGER_LIMITS
        or value == -99
        or _REPEATED_DIGITS.fullmatch(digits)
        or (digits == "1" and (size >= 1e6 or value <= -1000))
    )


def stands_apart(code: float, low: float, high: float) -> bool:
    """Tell whether ``code`` is far from data that span ``low`` to ``high`` (NaN if there are none).

    This keeps a real 999.0 hPa from being taken for a code.
    """
    return not (low - abs(code) / 4 <= code <= high + abs(code) / 4)


def mask_codes(values: np.ndarray) -> Floats:
    """Return a float64 copy of ``values`` with undeclared missing-value codes set to NaN.

    Other damage stays, for a study to leave out and report.
    """
    masked = np.array(values, dtype=float)
    finite = masked[np.isfinite(masked)]
    found = damaged_values(Evidence.of_series(finite), Declared())[1]
    masked[np.isin(masked, [value for value in found if looks_like_code(value)])] = np.nan
    return masked


def damaged_values(evidence: Evidence, declared: Declared) -> tuple[tuple[float, float], Floats]:
    """Return the limits that sound values lie strictly between, and the others in the evidence."""
    sampled = _distinct(evidence.sample)
    values = _distinct(sampled, evidence.by_cell, evidence.by_step)
    body = _without_codes(sampled if len(sampled) >= MIN_DISTINCT else values)
    if not body.size:
        return (np.inf if values.size else -np.inf, np.inf), values
    quantiles = np.quantile(body, [0.1, 0.25, 0.5, 0.75, 0.9], method="nearest")
    # A range that misses the middle of the data was written for other units.
    fitting = [r for r in declared.ranges if r[0] <= quantiles[1] and quantiles[3] <= r[1]]
    valid = min(fitting, key=lambda r: r[1] - r[0], default=(-np.inf, np.inf))
    below = _End(-1, evidence.negated(), -values[::-1], -quantiles[::-1], -valid[0], len(body))
    above = _End(1, evidence, values, quantiles, valid[1], len(body))
    low, high = -below.first_damaged(declared), above.first_damaged(declared)
    return (low, high), values[(values <= low) | (values >= high)]


def _distinct(*arrays: np.ndarray) -> Floats:
    values = np.sort(np.concatenate([array[np.isfinite(array)] for array in arrays])).astype(float)
    return values[np.diff(values, prepend=-np.inf) > 0]


def _is_code(value: float) -> bool:
    """Also know the codes of a temperature that has since been converted to Celsius."""
    kelvin = round(value + ZERO_CELSIUS, 3)
    converted = value < 0 and (kelvin == 0 or looks_like_code(kelvin))
    return looks_like_code(value) or converted


def _without_codes(values: Floats) -> Floats:
    while values.size and _is_code(values[0]):
        values = values[1:]
    while values.size and _is_code(values[-1]):
        values = values[:-1]
    return values


@dataclass(frozen=True)
class _End:
    """The upper end of ``sign`` times the variable. All else is multiplied by ``sign`` too."""

    sign: int
    evidence: Evidence
    values: Floats
    quantiles: Floats
    valid: float
    distinct: int

    def first_damaged(self, declared: Declared) -> float:
        """Walk outward from the median, and return the first value that is damaged, or infinity."""
        _, lower, median, upper, _ = self.quantiles
        outer = self.values[self.values >= median]
        edges, values = outer[:-1], outer[1:]
        tails = np.maximum(edges - median, upper - lower)
        outside = values > self.valid + ROUNDING * tails
        flags = outside & (outside.sum() <= MAX_FLAGS)
        crossing = (edges <= 0) & (values > 0)
        for i in np.flatnonzero((values - edges > SURE_CODE_GAP * tails) | flags | crossing):
            value, edge, tail = float(values[i]), float(edges[i]), float(tails[i])
            repeated = self._repeated(value)
            if (
                (flags[i] and repeated)
                or (outside[i] and value - edge > tail)
                or (value == 0 and self._false_zero(edge, tail, declared))
                or (_is_code(self.sign * value) and self._code(value, edge, tail))
                or (self._wild(value, edge, tail) and not self._visited(value))
            ):
                return value
        return np.inf

    def _false_zero(self, edge: float, tail: float, declared: Declared) -> bool:
        """Tell whether zeros are false however many they are: by the units, or as a lost end."""
        if self.sign > 0 or -edge <= max(LEAST_ABSOLUTE, SURE_CODE_GAP * tail):
            return False
        zero = self.evidence.by_step[1] == 0
        lost_end = zero[zero.argmax() :].all() and -edge > ZERO_GAP[1] * self._cell_width(0)
        return bool(declared.absolute or (lost_end and not zero[0]))

    def _code(self, value: float, edge: float, tail: float) -> bool:
        if not stands_apart(value, edge, edge):
            return False
        if self.sign < 0 and edge <= 0 < value:
            return True  # The only negative value of a quantity that has none.
        sure = self.sign * value <= 0 or self._repeated(value)
        least = CODE_GAP[True] * min(self._caution, 3) if self._amount(edge) else CODE_GAP[False]
        return value - edge > tail * (SURE_CODE_GAP if sure else least)

    def _wild(self, value: float, edge: float, tail: float) -> bool:
        if self.distinct < MIN_DISTINCT:
            return False
        far, lower, _, upper, _ = self.quantiles
        gap, amount = value - edge, self._amount(edge)
        # The heavier the tail so far, the farther the next real value may lie.
        heaviness = (tail / (upper - lower)) ** 2
        # What rests at one bound, such as full ice cover, is as skewed as an amount.
        skewed = amount or self._share(self.values[0]) > MAX_SHARE
        least = max(WILD_GAP[skewed or self._lasts(value)], heaviness) * self._caution
        plain_zero = value == 0 and -edge < LEAST_ABSOLUTE
        if (plain_zero and skewed) or self._share(value) > (
            MAX_ZERO_SHARE if plain_zero else MAX_SHARE
        ):
            return value != 0 and gap > tail * least
        repeated = self._repeated(value)
        if edge < 0 and gap > -edge / 2 and (value == 0 or repeated):
            return gap > ZERO_GAP[0] * (edge - far) and gap > ZERO_GAP[1] * self._cell_width(value)
        if repeated and self.sign < 0 and edge == 0 and self._share(0) > MAX_SHARE:
            # Less than no rain, and by more than rounding.
            return gap > max(tail / 10, -3 * self.values[self.values < 0].max(initial=-np.inf))
        if repeated:
            least = np.clip(heaviness, REPEATED_GAP[amount], REPEATED_GAP[True]) * self._caution
        return gap > tail * least

    @property
    def _caution(self) -> float:
        return 1 + min(SHORT_RECORD / self.distinct, 3) ** 2

    def _share(self, value: float) -> float:
        sample = self.evidence.sample
        return float(np.count_nonzero(sample == value) / max(np.isfinite(sample).sum(), 1))

    def _lasts(self, value: float) -> bool:
        """Tell whether a cell moves on beyond ``value`` from one step to the next, as events do."""
        before, after = self.evidence.sample[:-1], self.evidence.sample[1:]
        return bool(((before >= value) & (after >= value) & (before != after)).any())

    def _cell_width(self, value: float) -> float:
        cells = (cell[cell < value] for cell in self.evidence.sample.T)
        widths = [np.ptp(np.quantile(cell, [0.1, 0.9])) for cell in cells if cell.size]
        return float(np.median([width for width in widths if width > 0] or 0))

    def _amount(self, edge: float) -> bool:
        """Tell whether this is the open end of a quantity that starts near zero."""
        start = self.quantiles[0] if self.sign > 0 else self.values[0]
        return bool(-edge / 100 <= start <= edge / (2 if self.sign > 0 else 100))

    def _repeated(self, value: float) -> bool:
        seen = self.evidence.sample, self.evidence.by_cell[1], self.evidence.by_step[1]
        return any(np.count_nonzero(each == value) > 1 for each in seen)

    def _visited(self, value: float) -> bool:
        """Tell whether some cells vary beyond ``value``, as a plateau or a large river does."""
        (low, high), steps = self.evidence.by_cell, self.evidence.by_step[1]
        most = max(MAX_VISITS, MAX_VISIT_SHARE * len(steps))
        visits = len(_distinct(steps[steps >= value])) / max(int((high >= value).sum()), 1)
        return (
            bool(((low >= value) & (low < high)).any())
            or visits > most
            or any(len(_distinct(cell[cell >= value])) > most for cell in self.evidence.sample.T)
        )
