"""Text to named columns. A row of data has a time and numbers; the other lines are notes."""

import csv
import re
from collections import Counter
from itertools import groupby, pairwise
from statistics import mode
from typing import NamedTuple

from xpcf.errors import InputError
from xpcf.inputs.series_files.cells import (
    DATE,
    MISSING,
    MONTH,
    Column,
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
_PHRASE = re.compile(r"\S+(?: \S+)*")
_CELL = re.compile(r"\S(?:[^\s-]|(?<=[eE])-)*")
Spans = tuple[tuple[int, int], ...]


class Row(NamedTuple):
    """A line that is not blank. The text of a comment has blanks for its mark."""

    line: int
    text: str
    cells: list[str]
    comment: bool

    def cell(self, position: int) -> str:
        """Return a cell, which is empty if the row ends before it."""
        return "".join(self.cells[position : position + 1])


Section = tuple[list[Row], list[Row]]  # The lines above a table, and its rows.


def _split_rows(text: str) -> tuple[list[Row], str]:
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


def _positions(rows: list[Row]) -> tuple[int, list[int]]:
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


def _sections(rows: list[Row]) -> tuple[list[Section], str]:
    """Return the tables of a file, and its notes. A stray line stays in, to be refused."""
    at, numeric = _positions(rows)
    rows, footer = _without_psl_frame(rows) if len(numeric) == 13 else (rows, "")
    data = _data_lines(rows, at, numeric)
    sections: list[Section] = []
    between: list[Row] = []
    for row in rows:
        if row.line not in data:
            between.append(row)
            continue
        above, body = sections[-1] if sections else ([], [])
        new = [g for g in between if not g.comment and all(g.cells != a.cells for a in above)]
        parted = body and row.line > body[-1].line + 1
        starts_over = parted and body[0].cell(at) == row.cell(at) != body[-1].cell(at)
        if not sections or starts_over or (new and any(_is_heading(g, at) for g in between)):
            sections.append((between, [row]))
        else:
            body += [*new, row]
        between = []
    if not sections:
        raise InputError(_NO_DATA)
    above, body = sections[0]
    # CRU follows each year's row with a shorter one of coverage.
    odd, even = ([(r.cell(at), len(r.cells) + k) for r in body[k::2]] for k in (0, 1))
    if len(numeric) > 12 and odd == even:
        sections[:1] = [(above, body[::2]), ([], body[1::2])]
    notes = ("#" * row.comment + row.text for row in rows if row.line not in data)
    return sections, "\n".join([*notes, footer])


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


class Table(NamedTuple):
    """The data of a text file, the column that looks most like time, and what the file says."""

    columns: list[Column]
    likely_time: Column
    has_header: bool
    separator: str
    units: dict[str, str]
    notes: str


def read_table(text: str, number: int | None) -> Table:
    """Split a file into columns. Every line from the first row of data to the last must fit."""
    rows, separator = _split_rows(text)
    sections, notes = _sections(rows)
    above, body = _choose_section(sections, number)
    at, numeric = _positions(body)
    spaced, usual = separator == " ", mode(len(row.cells) for row in body[:-1] or body)
    # Between blanks, words after the last number are remarks, unless they name the season.
    width = numeric[-1] + 1 if spaced and not season_of(body[0].cells[-1]) else usual
    found = (tuple(cell.span() for cell in _CELL.finditer(row.text))[:width] for row in body)
    spans = mode([each for each in found if len(each) == width] or [()]) if spaced else ()
    header, units = _header(above, spans, (width, usual), spaced)
    names = _distinct(header or [""] * width)
    width, grid = len(names), []
    across = len(numeric) > 12 and len({row.cell(at) for row in body}) == len(body)
    for row in body:
        cells, rest = row.cells[:width], [cell for cell in row.cells[width:] if cell]
        # The last year of months may stop early. If more than its mean follows, it must line up.
        unfinished = across and row is body[-1]
        remark = rest and (rest[0] == "*" or _is_word(rest[0])) and (spaced or usual <= width)
        # A word in place of the last number, or the reverse, shows that the cells have moved.
        moved = (spaced or rest) and _is_word(cells[-1]) == (len(cells) - 1 in numeric)
        if spans and len(cells) < width:
            cells = _cells_by_position(row.text, spans, unfinished) or cells
        short = len(cells) <= min(numeric[-1], width - 1) and not (unfinished and width <= 14)
        if short or moved or (rest and not remark):
            problem = f"has {len(row.cells)} cells where {width} are expected"
            raise InputError(
                f"line {row.line}: {row.text.strip()[:120]!r} "
                f"{'has a cell out of place' if moved else problem}. "
                "Correct the line, or start it with # if it holds no data."
            )
        grid.append(cells + [""] * (width - len(cells)))
    lines = [row.line for row in body]
    columns = [Column(name, [row[i] for row in grid], lines) for i, name in enumerate(names)]
    kept = [column for column in columns if any(column.cells) or not column.name.isdigit()]
    unit_of = dict(zip(names, units, strict=False))
    return Table(kept, columns[min(at, width - 1)], bool(header), separator, unit_of, notes)


def _is_word(cell: str) -> bool:
    return not (
        re.match(r"([eEdD][-+])?[-+.(]*\d", cell) or MISSING.fullmatch(cell) or is_value(cell)
    )


def _choose_section(sections: list[Section], number: int | None) -> Section:
    if number in range(1, len(sections) + 1) or (number is None and len(sections) == 1):
        return sections[int(number or 1) - 1]
    choices = []
    for i, (above, body) in enumerate(sections, 1):
        title = "".join(f", {' '.join(row.text.split())[:60]!r}" for row in above[-2:-1])
        choices.append(f"table={i} (line {body[0].line}{title})")
    raise InputError(f"the file holds {len(sections)} table(s). Pass {' or '.join(choices)}.")


def _cells_by_position(text: str, spans: Spans, unfinished: bool) -> list[str]:
    """Cut a fixed-width row. One that stops early, or is not flush right, may have lost a cell."""
    edges = [0, *(end for _, end in spans)]
    cells = [text[start:end].ljust(end - start).lstrip() for start, end in pairwise(edges)]
    flush = " " not in "".join(cells) and not text[edges[-1] :].strip()
    return cells if flush and (cells[-1] or unfinished) else []


def _header(
    above: list[Row], spans: Spans, widths: tuple[int, int], spaced: bool
) -> tuple[list[str], list[str]]:
    """Return the column names and the row of units below them; either may be empty."""
    plain = [row for row in above if not row.comment][-3:]
    for rows in (plain, [row for row in above[-2:] if row.comment]):
        fits = [_names(row, spans, widths, spaced) for row in rows]
        timed = [i for i, names in enumerate(fits) if any(map(time_role, names))]
        # "YYYY, MM, DD" may be the units of "Year, Month, Day".
        timed = [i for i in timed if not (i - 1 in timed and {"YYYY", "yyyy", "yr"} & {*fits[i]})]
        if timed or (rows is plain and fits and any(fits[-1][1:]) and (fits[-1][-1] or not spaced)):
            i = timed[-1] if timed else len(rows) - 1
            upper = "".join(row.text for row in above if row.line == rows[i].line - 1)
            return _with_upper(fits[i], upper, spans), fits[-1] if i == len(rows) - 2 else []
    return [], []


def _names(row: Row, spans: Spans, widths: tuple[int, int], spaced: bool) -> list[str]:
    """Return the words of a line as one name for each column, or nothing if they do not fit."""
    # The last of a list of names may be followed by a remark.
    listed = [re.split(r"\.?\s{2,}", name.strip())[0] for name in row.text.split(",")]
    readings = [row.cells, row.text.split(), _PHRASE.findall(row.text)]
    if any(map(DATE.fullmatch, row.cells)):
        return []
    for width in widths:
        for names in filter(None, [listed, *readings] if spaced else readings):
            if len(names) == width - 1 and season_of(names[0]):
                return ["year", *names][: widths[0]]
            if len(names) == width:
                return names[: widths[0]]
            if not (spaced or row.comment) and any(row.cells[1:]):
                return row.cells
    return _names_by_position(row.text, spans)


def _names_by_position(text: str, spans: Spans) -> list[str]:
    """Give each word to the column below it, unless the line reads as a sentence."""
    if not spans or 2 * len(_PHRASE.findall(text)) <= len(text.split()):
        return []
    words: list[list[re.Match[str]]] = [[] for _ in spans]
    for word in re.finditer(r"\S+", text):
        words[spans.index(min(spans, key=lambda s: abs(sum(s) - sum(word.span()))))].append(word)
    names = [text[each[0].start() : each[-1].end()] if each else "" for each in words]
    return [] if any("  " in name for name in names) else names


def _with_upper(names: list[str], upper: str, spans: Spans) -> list[str]:
    """Complete blank or repeated names from the line above them."""
    if not all(names) and (tops := _names_by_position(upper, spans)):
        return [f"{top} {name}".strip() for top, name in zip(tops, names, strict=True)]
    if not spans or len(groups := list(_PHRASE.finditer(upper))) < 2:
        return names
    nearest = [min(groups, key=lambda g: abs(sum(g.span()) - sum(span)))[0] for span in spans]
    return [
        f"{group} {name}" if name and names.count(name) > 1 and not time_role(name) else name
        for group, name in zip(nearest, names, strict=True)
    ]


def _distinct(header: list[str]) -> list[str]:
    """Name repeated columns (CPC's ANOM) after the column they follow, and the rest by number."""
    names: list[str] = []
    group = ""
    for i, name in enumerate(header):
        if header.count(name) == 1:
            group = "" if time_role(name) else name
        elif name and not time_role(name):
            name = f"{group} {name}".strip()
        names.append(name if name and name not in names else f"{name} {i + 1}".strip())
    return names
