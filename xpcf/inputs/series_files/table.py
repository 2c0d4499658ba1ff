"""Text to named columns: find the separator, the rows of data, and the header above them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from xpcf.errors import InputError
from xpcf.inputs.series_files.dates import is_date
from xpcf.inputs.series_files.labels import centre_month, time_role
from xpcf.inputs.series_files.numbers import Column, is_missing, is_number
from xpcf.inputs.time.months import month_number

_SEPARATORS = "\t;,| "
_PLAIN = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})
# Spreadsheet errors such as #N/A and #DIV/0! are cells, not comments.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%)+")
# A clock time stays with its date; full fixed-width fields run together, as in -99.9-99.9.
_BLANKS = re.compile(r"\s+(?!\s|\d\d?:\d\d)|(?<=[\d.])(?=-\d+\.)")
_SUMMARY = re.compile(r"(total|sum|mean|average):?", re.I)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str
    comment: bool

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {self.text.strip()[:120]!r} {problem}")


@dataclass(frozen=True)
class Table:
    """The data of a text file, and what the file says about them."""

    columns: list[Column]
    has_header: bool
    separator: str
    units: dict[str, str]
    notes: str


def split_table(text: str) -> Table:
    """Split a file into columns. Every line from the first row of data to the last must fit."""
    lines = re.split(r"\r\n|\r|\n", text.translate(_PLAIN))
    separator = _separator(lines)
    rows = [_row(number, line, separator) for number, line in enumerate(lines, 1)]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError("the file is empty.")
    numeric = _numeric_positions(rows)
    rows, footer = _without_psl_frame(rows) if len(numeric) == 13 else (rows, "")
    start, stop = _extent(rows, numeric)
    body = [row for row in rows[start:stop] if not row.comment]

    width = Counter(len(row.cells) for row in body[:-1] or body).most_common(1)[0][0]
    header, units = _header(rows[:start], width, separator)
    grid = _rectangle(body, len(header) or width, numeric, separator)
    numbers = [row.line for row in body]
    names = _distinct(header or [""] * width)
    columns = [
        Column(name, list(cells), numbers)
        for name, label, cells in zip(names, header or names, zip(*grid, strict=True), strict=True)
        if any(cells) or (header and label)
    ]
    notes = "\n".join([*(row.text for row in rows[:start] + rows[stop:]), footer])
    return Table(columns, bool(header), separator, dict(zip(names, units, strict=False)), notes)


def _row(number: int, line: str, separator: str) -> _Row:
    comment = _COMMENT.match(line)
    content = line[comment.end() :] if comment else line
    if separator == " ":
        cells = [cell.strip('"') for cell in _BLANKS.split(content.strip())]
    else:
        try:
            cells = next(csv.reader([content], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            cells = [content]
    return _Row(number, [cell.strip() for cell in cells], line, bool(comment))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _separator(lines: list[str]) -> str:
    """Return the separator that most often yields two values, by precedence where they tie."""
    lines = [line for line in lines if line.strip(_SEPARATORS) and not _COMMENT.match(line)]
    sample = lines[:: len(lines) // 200 + 1]

    def score(separator: str) -> int:
        rows = (_row(0, line, separator).cells for line in sample)
        return sum(
            any(map(_is_value, cells)) and sum(_is_value(c) or is_missing(c) for c in cells) > 1
            for cells in rows
        )

    scores = {separator: score(separator) for separator in _SEPARATORS}
    # Near ties count: a damaged row must not turn "1950;1,5" into comma-separated text.
    return next(s for s in _SEPARATORS if scores[s] > 0.6 * max(scores.values()) - 0.1)


def _numeric_positions(rows: list[_Row]) -> list[int]:
    """Return the positions at which most rows of data have a number or a date."""
    rows = [row for row in rows if not row.comment]
    found = [
        [i for i, cell in enumerate(row.cells) if _is_value(cell)]
        for row in rows[:: len(rows) // 2000 + 1]
    ]
    found = [positions for positions in found if len(positions) > 1]
    if not found:
        raise InputError("found no row with both a time and a number.")
    counts = Counter(i for positions in found for i in positions)
    return sorted(i for i, count in counts.items() if 2 * count >= len(found)) or [0]


def _without_psl_frame(rows: list[_Row]) -> tuple[list[_Row], str]:
    """Cut off NOAA PSL's line of two years, and the footer that opens with the missing code."""
    full = [i for i, row in enumerate(rows) if sum(map(_is_value, row.cells)) > 12] or [0]
    texts = [" ".join(row.cells).strip() for row in rows]
    above = [rows[i] for i in range(full[0]) if not re.fullmatch(r"\d{3,4} \d{3,4}", texts[i])]
    for i, code in enumerate(texts[full[-1] + 1 : full[-1] + 3], full[-1] + 1):
        if is_number(code) and not re.fullmatch(r"[12]\d{3}", code):
            return above + rows[full[0] : i], f"missing value {code}"
    return above + rows[full[0] :], ""


def _extent(rows: list[_Row], numeric: list[int]) -> tuple[int, int]:
    """Return where the data start and stop. Damaged rows at either end count as data."""

    def leads_with_value(row: _Row) -> bool:
        return len(row.cells) > numeric[0] and _is_value(row.cells[numeric[0]])

    def is_data(row: _Row) -> bool:
        if row.comment or any(map(time_role, row.cells)) or _SUMMARY.fullmatch(row.cells[0]):
            return False
        cells = [c for i, c in enumerate(row.cells) if i in numeric and not is_missing(c)]
        count = sum(map(_is_value, cells))
        if leads_with_value(row):
            return 2 * count >= len(cells)
        return 2 * count >= len(numeric) or 0 < count == len(cells)

    # A lone date or number above the header, as in "Exported,2020-02-03", belongs to the title.
    title = takewhile(lambda row: not is_data(row) or sum(map(_is_value, row.cells)) < 2, rows)
    top = max((i for i, row in enumerate(title) if any(map(time_role, row.cells))), default=0)
    start = next(
        (i for i in range(top, len(rows)) if is_data(rows[i]) and leads_with_value(rows[i])), None
    )
    if start is None:
        raise InputError("found no row with both a time and a number.")
    while start and is_data(rows[start - 1]):
        start -= 1
    return start, next(i + 1 for i in reversed(range(len(rows))) if is_data(rows[i]))


def _header(above: list[_Row], width: int, separator: str) -> tuple[list[str], list[str]]:
    """Return the column names and the row of units below them; either may be empty."""
    plain = [row for row in above if not row.comment]
    for row in reversed(plain or above[-2:]):
        names = row.cells
        if separator == " " and len(names) > width:
            names = re.split(r"\s{2,}", row.text.strip("#% \t"))
        if len(names) == width - 1 and (month_number(names[0]) or centre_month(names[0])):
            names = ["year", *names]
        if any(map(time_role, names)) and not any(map(is_date, names)):
            is_table_row = separator != " " and not row.comment and sum(map(bool, names)) > 1
            if len(names) == width or is_table_row:
                below = [other for other in plain if other.line > row.line]
                if len(below) > 1 or any(is_number(c) for other in below for c in other.cells[1:]):
                    continue
                return names, below[0].cells if below and len(below[0].cells) == width else []
    names = plain[-1].cells if plain else []
    if separator == " ":
        return names if len(names) == width else [], []
    return names if any(names[1:]) else [], []


def _rectangle(body: list[_Row], width: int, numeric: list[int], separator: str) -> list[list[str]]:
    """Pad the rows that may be short, and refuse those in which cells may have shifted."""
    needed = width if separator == " " else min(numeric[-1] + 1, width)
    for row in body:
        # A year of 12 months may be unfinished.
        unfinished = row is body[-1] and width == len(numeric) == 13
        if any(row.cells[width:]) or (len(row.cells) < needed and not unfinished):
            raise row.error(
                f"has {len(row.cells)} cells where {width} are expected. "
                "Correct the line, or start it with # if it holds no data."
            )
    return [(row.cells + [""] * width)[:width] for row in body]


def _distinct(header: list[str]) -> list[str]:
    """Name blank columns by position, and repeated ones (CPC's ANOM) after their neighbour."""
    names: list[str] = []
    for i, name in enumerate(header):
        if name and i and header.count(name) > 1 and header.count(header[i - 1]) == 1:
            name = f"{header[i - 1]} {name}"
        names.append(name if name and name not in names else f"{name} {i + 1}".strip())
    return names
