"""The parts of a summary, and how they and their numbers are written."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot.layers import describe, names
from xpcf.plot.sheets import listed as listed

Datasets = Mapping[str, xr.Dataset]
Meta = Mapping[str, dict[str, Any]]
Table = list[list[str]]
WIDTH, MOST_ROWS = 96, 25
# Of more places than a table holds, so many are named.
NAMED = 10


@dataclass(frozen=True)
class Summary:
    """A title, then paragraphs and tables (whose first row is a header), then labelled facts."""

    title: str
    body: Sequence[str | Table]
    facts: Sequence[tuple[str, str]]

    def text(self) -> str:
        """Render for a terminal."""
        parts = [self.title]
        for part in self.body:
            parts.append(textwrap.fill(part, WIDTH) if isinstance(part, str) else _columns(part))
        indent = max(len(label) for label, _ in self.facts) + 2
        wrap = partial(textwrap.fill, width=WIDTH, subsequent_indent=" " * indent)
        facts = (wrap(text, initial_indent=label.ljust(indent)) for label, text in self.facts)
        return "\n\n".join([*parts, "\n".join(facts)])

    def html(self) -> str:
        """Render for a notebook. Everything is escaped, so users' names stay text."""
        parts = [f"<p><strong>{escape(self.title)}</strong></p>"]
        for part in self.body:
            if isinstance(part, str):
                parts.append(f"<p>{escape(part)}</p>")
            else:
                rows = [_row(part[0], "th", "th"), *(_row(row, "td", "td") for row in part[1:])]
                parts.append(f"<table>{''.join(rows)}</table>")
        parts.append(f"<table>{''.join(_row(fact, 'th', 'td') for fact in self.facts)}</table>")
        # The classes keep MathJax from reading a $ in a name as mathematics.
        opening = '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">'
        return f"{opening}{''.join(parts)}</div>"


def _columns(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return textwrap.indent("\n".join(lines), "  ")


def _row(cells: Sequence[str], first: str, others: str) -> str:
    style = 'style="text-align:left;vertical-align:top"'
    pairs = ((others if i else first, escape(cell)) for i, cell in enumerate(cells))
    return f"<tr>{''.join(f'<{tag} {style}>{cell}</{tag}>' for tag, cell in pairs)}</tr>"


def number(value: Any) -> str:
    """Write three significant digits."""
    return "-" if np.isnan(value) else f"{float(value):.3g}"


def p_value(value: Any) -> str:
    """Write a p-value."""
    return "-" if np.isnan(value) else "<1e-10" if value < 1e-10 else f"{float(value):.2g}"


def count(n: int, noun: str) -> str:
    """Write a number of things."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def interval(row: xr.Dataset) -> str:
    """Write the interval of one estimate."""
    return f"{number(row.lower)} to {number(row.upper)}"


def statement(row: xr.Dataset) -> str:
    """Write one estimate with its units and its interval."""
    units = row.estimate.attrs.get("units")
    size = number(row.estimate) + (f" {units}" if units not in (None, "1") else "")
    doubt = ", which cannot be told from zero" if row.lower <= 0 <= row.upper else ""
    return f"{size}, with a {100 * row.attrs['confidence']:g}% interval from {interval(row)}{doubt}"


def pair(datasets: Datasets) -> list[str]:
    """Return the names of the treatment and the outcome."""
    return [datasets["samples"][role].attrs["long_name"] for role in ("treatment", "outcome")]


def stretch(steps: Sequence[int]) -> str:
    """Write increasing numbers, with three or more in a row as a range."""
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
    parts = ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run) for run in runs)
    return listed([each for part in parts for each in part])


def shortened(
    header: list[str], size: int, row: Callable[[int], list[str]], most: int = MOST_ROWS
) -> list[str | Table]:
    """Make a table of ``size`` rows or, with a word of it, of the ``most`` that it has room for."""
    shown = np.unique(np.linspace(0, size - 1, most).round().astype(int))
    note = f"These are {len(shown)} of its {size:,} rows, evenly spaced."
    return [[header, *map(row, shown)], *[note] * (size > most)]


def of_places(dims: Sequence[Any], weights: str) -> bool:
    """Tell whether an outcome's cells are to be counted, like stations, having no area."""
    return len(dims) == 1 and weights.startswith("equal")


def place_name(cells: xr.DataArray, dim: Any, index: int) -> str:
    """Name one of such places, by its position if it has no other name."""
    named = names(cells, dim)
    return ", ".join(describe(cells, {dim: index})) if named is None else str(named[index])
