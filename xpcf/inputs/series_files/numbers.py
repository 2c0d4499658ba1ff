"""Cells to numbers, whichever decimal mark they use."""

import re
from dataclasses import dataclass

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.errors import InputError

_MISSING = re.compile(r"|#?n[/.]?a\.?|<na>|-?nan|null|none|missing|[-–—]+|\*+|\.+|\?", re.I)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)"
        rf"([{mark}]\d*)?([eEdD][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Column:
    """The cells of one column, with the line on which each stands."""

    name: str
    cells: list[str]
    lines: list[int]
    unit: str = "line"

    def error(self, row: int, problem: str) -> InputError:
        """Return an error that names the line and the value of a cell."""
        return InputError(f"{self.unit} {self.lines[row]}: {self.cells[row]!r} {problem}")


def is_missing(cell: str) -> bool:
    """Tell whether a cell is empty or spells out that there is no value."""
    return bool(_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def decimal_mark(columns: list[Column], usual: str | None) -> str:
    """Find the decimal mark, and refuse a cell such as ``1,234`` that nothing else settles."""
    votes = dict.fromkeys(".,", 0)
    for column in columns:
        for cell in column.cells:
            if not _THOUSANDS_OR_DECIMALS.fullmatch(cell):
                for mark in votes:
                    votes[mark] += mark in cell and bool(_NUMBER[mark].fullmatch(cell))
    found = max(votes, key=votes.__getitem__) if any(votes.values()) else usual
    for column in columns:
        for row, cell in enumerate(column.cells):
            if _THOUSANDS_OR_DECIMALS.fullmatch(cell) and cell[-4] != found:
                raise column.error(
                    row, "may have decimals or thousands. Pass decimal='.' or decimal=','."
                )
    return found or "."


def to_floats(column: Column, mark: str) -> Floats:
    """Convert a column whose decimal mark is known."""
    plain = str.maketrans(dict.fromkeys("., '’", "") | {mark: ".", "d": "e", "D": "e"})
    values = np.full(len(column.cells), np.nan)
    for row, cell in enumerate(column.cells):
        if _NUMBER[mark].fullmatch(cell):
            values[row] = float(cell.translate(plain))
        elif not is_missing(cell):
            raise column.error(
                row, f"is not a number like -1{mark}5. Correct it, or write NA if it is missing."
            )
    return values
