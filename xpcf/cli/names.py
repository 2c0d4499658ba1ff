"""What summaries and figures call the series of a command."""

import re
from collections.abc import Sequence
from pathlib import Path

import click
import xarray as xr

from xpcf.inputs.calendars import Season

# Endings that tell a file's format, and nothing of its series.
_FORMATS = re.compile(r"(\.(txt|data?|ascii|csv|tsv|per|nc4?|zarr))+$", re.IGNORECASE)
_SELF_DESCRIBING = (".nc", ".nc4", ".zarr")


def given_names(names: Sequence[str] | str | None, specs: Sequence[str], role: str) -> list[str]:
    """Return the name that was typed for each series of a role, or an empty one."""
    names = [names] if isinstance(names, str) else list(names or ())
    if names and len(names) != len(specs):
        raise click.UsageError(
            f"There are {len(specs)} of --{role} and {len(names)} of --{role}-name; give a name "
            'for each, in order, or "" to keep its own.'
        )
    return [name.strip() for name in names] or [""] * len(specs)


def default_names(series: Sequence[tuple[xr.DataArray, str | None]]) -> list[str]:
    """Name series, each given with its file if it has one of its own.

    Each takes the first of its `_candidates` that no other has in the same place.
    """
    table = [_candidates(*each) for each in series]
    return [
        next((n for i, n in enumerate(row) if sum(n == other[i] for other in table) == 1), row[0])
        for row in table
    ]


def _candidates(series: xr.DataArray, path: str | None) -> tuple[str, str]:
    """Return the most telling name, and one that says which file it is from."""
    name = str(series.name)
    if path is None:
        return name, name
    file = _FORMATS.sub("", Path(path).name)
    title = str(series.attrs.get("long_name", "")).strip() or file
    if Season.find(name) and name.isupper():  # A column of a table of months and seasons.
        return f"{title} {name}", f"{file} {name}"
    if name == Path(path).stem:  # A file that names no column, or is named after its variable.
        return name if Path(path).suffix in _SELF_DESCRIBING else title, file
    return name, f"{file} {name}"
