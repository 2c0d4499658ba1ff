"""A table to named columns. Cells and names go by their order, or else by their position."""

import re
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

from xpcf.errors import InputError
from xpcf.inputs.series_files.cells import DATE, MISSING, Column, is_value, season_of, time_role
from xpcf.inputs.series_files.rows import Block, Row, find_blocks, positions, split_rows

_PHRASE = re.compile(r"\S+(?: \S+)*")
_CELL = re.compile(r"\S(?:[^\s-]|(?<=[eE])-)*")
Spans = tuple[tuple[int, int], ...]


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
    rows, separator = split_rows(text)
    blocks, notes = find_blocks(rows)
    above, body = _choose_block(blocks, number)
    at, numeric = positions(body)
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


def _choose_block(blocks: list[Block], number: int | None) -> Block:
    if number in range(1, len(blocks) + 1) or (number is None and len(blocks) == 1):
        return blocks[int(number or 1) - 1]
    choices = []
    for i, (above, body) in enumerate(blocks, 1):
        title = "".join(f", {' '.join(row.text.split())[:60]!r}" for row in above[-2:-1])
        choices.append(f"table={i} (line {body[0].line}{title})")
    raise InputError(f"the file holds {len(blocks)} table(s). Pass {' or '.join(choices)}.")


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
