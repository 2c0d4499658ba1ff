"""What a cell may hold: a number, a date, the name of a time or a season, or nothing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.errors import InputError
from xpcf.inputs.calendars import MONTHS, Season, month_number

MISSING = re.compile(r"|#?n[/.]?a\.?|<na>|-?nan|null|none|missing|[-–—]+|\*+|\.+|\?", re.I)
_NUMBERS = {
    mark: rf"[-+]?(?=[{mark}]?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)"
    rf"(?:[{mark}]\d*)?(?:[eEdD][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_NUMBER = re.compile("|".join(_NUMBERS.values()))
MONTH = "|".join(name[:length] for name in MONTHS for length in range(3, len(name) + 1))
_PART = rf"(\d{{1,4}}|{MONTH})(?:st|nd|rd|th)?"
_BETWEEN = r"(?:[-/., ]+|(?<=\d{4})m|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_CLOCK = r"\d\d?(?::\d\d){0,2}(?:\.\d+)? ?(?:[ap]m)? ?(?:z|utc|gmt)?(?:[-+]\d\d:?(?:\d\d)?)?"
# What is no number, and has two or three parts of a date and perhaps a clock time.
DATE = re.compile(
    rf"(?!(?:{_NUMBER.pattern}|\d+[., ]+\d+|\D*)$)"
    rf"{_PART}{_BETWEEN}{_PART}(?:{_BETWEEN}{_PART})?"
    rf"(?:[t ]({_CLOCK}))?",
    re.I,
)
_TIME_NAMES = {
    "date": "date dates datetime timestamp datum fecha yyyymm yyyymmdd",
    "year": "year years yr yyyy jahr año année år water_year model_year calendar_year",
    "month": "month mon mo mth monat mes mois",
    "day": "day dy dd tag día jour",
    "hour": "hour hr hh",
    "season": "season seas",
    "time": "time valid_time decimal decimal_date decimal_year",
}
_ROLES = {name: role for role, names in _TIME_NAMES.items() for name in names.split()}


@dataclass(frozen=True)
class Column:
    """The cells of one column, with the line on which each stands."""

    name: str
    cells: list[str]
    lines: list[int]
    unit: str = "line"

    def require(self, sound: Iterable[object], problem: str) -> None:
        """Raise an error that names the line and the value of the first cell that is not sound."""
        for line, cell, ok in zip(self.lines, self.cells, sound, strict=True):
            if not ok:
                raise InputError(f"{self.unit} {line}: {cell!r} {problem}")


def mostly(flags: Iterable[object]) -> bool:
    """Tell whether more than half hold, so that a mistyped cell does not change its column."""
    return sum(1 if flag else -1 for flag in flags) > 0


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number or a date."""
    return bool(_NUMBER.fullmatch(cell) or DATE.fullmatch(cell))


def split_units(name: str) -> tuple[str, str]:
    """Split ``"rain (mm)"`` or ``"rain [mm]"`` into the name and the units, if any."""
    match = re.fullmatch(r"(.+?) ?[(\[](?!(?!1\W)[\d.]+%?[)\]])([^()\[\]]+)[)\]]", name)
    return (match[1], match[2]) if match else (name, "")


def time_role(name: str) -> str | None:
    """Return the part of a time, such as ``"year"``, that a column of this name holds."""
    return _ROLES.get(split_units(name)[0].casefold().replace(" ", "_"))


def season_of(label: str) -> Season | None:
    """Read ``"Jan"``, ``"DJF"`` or ``"DECJAN"``. Two initials, such as ``"ND"``, are words."""
    first = month_number(label[:3])
    if first and month_number(label[3:]) == first % 12 + 1:
        return Season(first, 2)
    return Season.find(label) if len(label) > 2 else None


def middle_month(label: str, length: int = 3) -> int | None:
    """Return 1 to 12 for the middle month of a season of that length, or the later one of two."""
    season = season_of(label)
    return season.months[length // 2] % 12 + 1 if season and season.length == length else None


def to_floats(columns: list[Column], mark: str | None, usual: str | None) -> Floats:
    """Convert columns. Without a decimal ``mark``, cells other than ``1,234`` must show it."""
    if mark is None:
        doubtful = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}").fullmatch
        clear = [cell for column in columns for cell in column.cells if not doubtful(cell)]
        votes = [m for c in clear for m in ".," if m in c and re.fullmatch(_NUMBERS[m], c)]
        mark = max(".,", key=votes.count) if votes else usual
        for column in columns:
            settled = (not doubtful(cell) or cell[-4] == mark for cell in column.cells)
            column.require(settled, "may have decimals or thousands. Pass decimal='.' or ','.")
    number = re.compile(_NUMBERS[mark := mark or "."]).fullmatch
    problem = f"is not a number like -1{mark}5. Correct it, or write NA if it is missing."
    for column in columns:
        column.require((number(c) or MISSING.fullmatch(c) for c in column.cells), problem)
    plain = str.maketrans(dict.fromkeys("., '’", "") | {mark: ".", "d": "e", "D": "e"})
    cells = [[c.translate(plain) if number(c) else "nan" for c in col.cells] for col in columns]
    return np.array(cells, dtype=float).T
