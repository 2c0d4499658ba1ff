"""Lines to tables. A row of data has a time and numbers; the other lines are notes."""

import csv
import re
from collections import Counter
from itertools import groupby, pairwise
from typing import NamedTuple

from xpcf.errors import InputError
from xpcf.inputs.series_files.cells import (
    DATE,
    MISSING,
    MONTH,
    is_value,
    mostly,
    season_of,
    time_role,
)

_SEPARATORS = "\t;,| "
_PLAIN = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})
# Spreadsheet errors such as #N/A and #DIV/0! are cells, not comments.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%)+")
# A clock time stays with its date; full fixed-width cells run together, as in -99.9-99.9.
_BLANKS = re.compile(r"\s+(?!\s|\d\d?:\d\d)|(?<=[\d.])(?=-\d+\.(?!\d+\.)|-999)")
_SPELT_DATE = re.compile(
    rf"^( *)((?:(?P<day>\d+) +(?:{MONTH})|(?:{MONTH}) +(?P<later>\d\d?),?) +[12]\d{{3}})(?= )",
    re.I | re.M,
)
_FOOTNOTE_MARK = re.compile(r"(?<=\d)[*#]+$")
_YEAR_FIRST = re.compile(r"[12]\d{3}(\d\d|\d{4}|[.,]\d*)?")
_SUMMARY = re.compile(r"(total|sum|mean|average|trend):?", re.I)
# USGS's RDB tables give the width and type of each column under its name.
_FORMATS = re.compile(r"\d+[sdn]( \d+[sdn])+")
_NO_DATA = "found no row with both a time and a number."
_SAMPLE = 500  # Rows enough to tell the layout.


class Row(NamedTuple):
    """A line that is not blank. The text of a comment has blanks for its mark."""

    line: int
    text: str
    cells: list[str]
    comment: bool

    def cell(self, position: int) -> str:
        """Return a cell, which is empty if the row ends before it."""
        return "".join(self.cells[position : position + 1])


Block = tuple[list[Row], list[Row]]  # The lines above a table, and its rows.


def split_rows(text: str) -> tuple[list[Row], str]:
    """Split lines at the separator that most often yields two values, and return that too."""
    lines = _with_whole_dates(text.translate(_PLAIN)).split("\n")
    sample = [line for line in lines if line.strip(_SEPARATORS) and not _COMMENT.match(line)]
    sample = sample[:: len(sample) // _SAMPLE + 1]
    scores = {s: sum(len(_values(_row(0, x, s))) > 1 for x in sample) for s in _SEPARATORS}
    # Near ties count: a damaged row must not turn "1950;1,5" into comma-separated text.
    separator = next(s for s in _SEPARATORS if scores[s] >= 0.6 * max(scores.values()))
    rows = [_row(number, line, separator) for number, line in enumerate(lines, 1)]
    rows = [row for row in rows if not _FORMATS.fullmatch(" ".join(row.cells).strip())]
    return [row for row in rows if "".join(row.cells).strip("-=_+: ")], separator


def _with_whole_dates(text: str) -> str:
    """Hyphenate a leading 31 Jan 1950 or Jan 31, 1950, unless a header names the parts."""
    firsts = re.findall(r"^[ #%]*([^\W\d]+) ", text, re.M)
    days = [int(found["day"] or found["later"]) for found in _SPELT_DATE.finditer(text)]
    if {"day", "month"} & set(map(time_role, firsts)) or not mostly(day <= 31 for day in days):
        return text
    return _SPELT_DATE.sub(lambda found: found[1] + re.sub("[ ,]", "-", found[2]), text)


def _row(number: int, line: str, separator: str) -> Row:
    if comment := _COMMENT.match(line):
        line = " " * comment.end() + line[comment.end() :]
    if separator == " ":
        cells = [cell.strip('"') for cell in _BLANKS.split(line.strip())]
    else:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return Row(number, line, [_FOOTNOTE_MARK.sub("", c.strip()) for c in cells], bool(comment))


def _values(row: Row) -> list[int]:
    """Return the positions of numbers, dates and missing values, unless all are missing."""
    found = [i for i, cell in enumerate(row.cells) if is_value(cell) or MISSING.fullmatch(cell)]
    return found if any(map(is_value, row.cells)) and not row.comment else []


def positions(rows: list[Row]) -> tuple[int, list[int]]:
    """Return where most rows have their time, and where they have a time or a number."""
    sample = [row for row in rows[:: len(rows) // _SAMPLE + 1] if len(_values(row)) > 1]
    if not sample:
        raise InputError(_NO_DATA if rows else "the file is empty.")
    counts = Counter(i for row in sample for i in _values(row) if row.cells[i] not in "*")
    numeric = sorted(i for i, count in counts.items() if 2 * count >= len(sample)) or [0]

    def likeness(position: int) -> tuple[bool, ...]:
        cells = [row.cell(position) for row in sample]
        years = [int(cell[:4]) for cell in cells if _YEAR_FIRST.fullmatch(cell)]
        # Rainfall may look like years, but it does not count up as they do.
        counting = mostly(abs(a - b) <= 1 for a, b in pairwise(years))
        dated = mostly(map(DATE.fullmatch, cells))
        return dated or 2 * len(years) > len(cells), dated or counting

    return max(numeric, key=likeness), numeric


def find_blocks(rows: list[Row]) -> tuple[list[Block], str]:
    """Return the tables of a file, and its notes. A stray line stays in, to be refused."""
    at, numeric = positions(rows)
    rows, footer = _without_psl_frame(rows) if len(numeric) == 13 else (rows, "")
    data = _data_lines(rows, at, numeric)
    blocks: list[Block] = []
    gap: list[Row] = []
    for row in rows:
        if row.line not in data:
            gap.append(row)
            continue
        above, body = blocks[-1] if blocks else ([], [])
        new = [g for g in gap if not g.comment and all(g.cells != a.cells for a in above)]
        parted = body and row.line > body[-1].line + 1
        starts_over = parted and body[0].cell(at) == row.cell(at) != body[-1].cell(at)
        if not blocks or starts_over or (new and any(_is_heading(g, at) for g in gap)):
            blocks.append((gap, [row]))
        else:
            body += [*new, row]
        gap = []
    if not blocks:
        raise InputError(_NO_DATA)
    above, body = blocks[0]
    # CRU follows each year's row with a shorter one of coverage.
    odd, even = ([(r.cell(at), len(r.cells) + k) for r in body[k::2]] for k in (0, 1))
    if len(numeric) > 12 and odd == even:
        blocks[:1] = [(above, body[::2]), ([], body[1::2])]
    notes = ("#" * row.comment + row.text for row in rows if row.line not in data)
    return blocks, "\n".join([*notes, footer])


def _is_heading(row: Row, at: int) -> bool:
    named = any(time_role(cell.strip(",")) for cell in row.cells[: at + 1])
    return not is_value(row.cell(at)) and (named or mostly(map(season_of, row.cells)))


def _data_lines(rows: list[Row], at: int, numeric: list[int]) -> set[int]:
    """Return the lines of data. Numbers next to them count too: their time may be mistyped."""

    def has_numbers(row: Row) -> bool:
        if row.comment or _is_heading(row, at) or _SUMMARY.fullmatch(row.cells[0]):
            return False
        filled = [cell for cell in map(row.cell, numeric) if not MISSING.fullmatch(cell)]
        count = sum(map(is_value, filled))
        expected = filled if is_value(row.cell(at)) or 0 < count == len(filled) else numeric
        return 2 * count >= len(expected)

    numbers = [row for row in rows if has_numbers(row)]
    timed = (r for r in numbers if _YEAR_FIRST.fullmatch(r.cell(at)) or DATE.fullmatch(r.cell(at)))
    first = next((row.line for row in timed if sum(map(is_value, row.cells)) > 1), rows[-1].line)
    # Numbers above the header, such as the date of an export, belong to the title.
    top = next((row.line for row in rows if row.line < first and _is_heading(row, at)), 0)
    data: set[int] = set()
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1].line - pair[0]):
        run = [row for _, row in pairs if row.line > top]
        if any(re.search(r"\d|^$", row.cell(at)) for row in run):
            data.update(row.line for row in run)
    return data


def _without_psl_frame(rows: list[Row]) -> tuple[list[Row], str]:
    """Cut off NOAA PSL's line of two years, and the footer that opens with the missing code."""
    full = [i for i, row in enumerate(rows) if sum(map(is_value, row.cells)) > 12] or [0]
    texts = [" ".join(row.cells).strip() for row in rows]
    above = [rows[i] for i in range(full[0]) if not re.fullmatch(r"\d{3,4} \d{3,4}", texts[i])]
    for i, code in enumerate(texts[full[-1] + 1 : full[-1] + 3], full[-1] + 1):
        if re.fullmatch(r"(?![12]\d{3}$)-?\d[\d.,eE+]*", code):
            return above + rows[full[0] : i], f"missing value {code}"
    return above + rows[full[0] :], ""
