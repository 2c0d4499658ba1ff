"""The data that a command's options point to, and what summaries and figures call them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import click
import numpy as np
import xarray as xr

from xpcf.core.arrays import as_index
from xpcf.errors import InputError
from xpcf.inputs.area_means import area_mean
from xpcf.inputs.calendars import Season
from xpcf.inputs.collection import Collection, collect
from xpcf.inputs.conventions import data_names, time_dims
from xpcf.inputs.fields import as_dataset, sample_dim
from xpcf.inputs.file_sets import matches, open_fields, open_records, with_labels
from xpcf.inputs.files import open_dataset
from xpcf.inputs.members import require_same_run, run_labels
from xpcf.inputs.series import as_series
from xpcf.inputs.series_files.reader import is_netcdf, read_series
from xpcf.inputs.space.boxes import Outside, box_window
from xpcf.inputs.time.axis import read_axis
from xpcf.options import FieldOptions
from xpcf.proxy.fields import UnreadField

_READER_KEYWORDS = ("table", "time", "dayfirst", "first_year", "decimal", "missing", "winter_year")
_ROLES = {"treatment": "treatment", "outcome": "outcome", "covariate": "covariates"}
_ROLES |= {"mediator": "through", "index": "index"}
# Endings that tell a file's format, and nothing of its series.
_FORMATS = re.compile(r"(\.(txt|data?|ascii|csv|tsv|per|nc4?|zarr))+$", re.IGNORECASE)
_SELF_DESCRIBING = (".nc", ".nc4", ".zarr")


def roles(options: dict[str, Any]) -> dict[str, list[str]]:
    """Return what was typed for each role that a command's series may have."""
    given = {role: options[key] for role, key in _ROLES.items() if key in options}
    return {role: [specs] if isinstance(specs, str) else [*specs] for role, specs in given.items()}


def load(options: dict[str, Any]) -> dict[str, Any]:
    """Turn a command's options into the arguments of the library's function."""
    call, maps = dict(options), "lags" in options
    reader, region = {key: call.pop(key) for key in _READER_KEYWORDS}, call.pop("region")
    period = call.pop("period")
    call["variables"], call["exclude"] = list(call["variables"]) or None, list(call["exclude"])
    call["members"] = list(call["members"]) or None
    specs = roles(call)
    typed = {role: call.pop(f"{role}_name", None) for role in specs}
    names = [name for role in specs for name in _given_names(typed[role], specs[role], role)]
    with _reading(f"The field {' '.join(call['fields'])}"):
        records = open_records(paths) if (paths := call.pop("fields")) else []
        seconds = [n for ds in records for n in ds.data_vars if n == call.get("second_proxy")]
        used = call["variables"] and call["variables"] + seconds
        fields = collect(records if records[1:] else next(iter(records), None), used, call["dim"])

    files, found = _Files(fields, reader | {"screen": call["screen"]}), []
    for role in specs:
        area = _area(call.pop(f"{role}_region", None), call.pop(f"{role}_mask", None))
        read = files.gridded if maps and role == "outcome" else files.series
        found += [(role, spec, *read(spec, role, area)) for spec in specs[role]]
    defaults = default_names([(each[name], files.path(spec)) for _, spec, each, name in found])
    named: dict[str, list[Any]] = {role: [] for role in specs}
    data = _within(period, fields.ds, call["dim"], "the field") if records else fields.ds
    for (role, spec, each, old), name, default in zip(found, names, defaults, strict=True):
        if (new := name or default) != old and new in each.variables:
            raise InputError(f"{new!r} is a coordinate of {spec}; give the {role} another name.")
        each = _within(period, each, call["dim"], f"the {role} {spec}").rename_vars({old: new})
        named[role].append(each if maps and role == "outcome" and each[new].ndim > 1 else each[new])
        renamed = new != old and files.path(spec) is None and spec in data
        if renamed and not maps and data[spec].ndim == each[new].ndim:
            # Under its old name, a curve would take the series for a proxy.
            data = data.drop_vars(spec)
    call |= {_ROLES[role]: series or None for role, series in named.items()}
    call |= {
        role: named[role][0] for role in ("treatment", "outcome") if len(named.get(role, ())) == 1
    }
    indices = call.pop("index", None)
    if len(outcomes := named["outcome"]) > 1:
        call["outcome"] = _several(outcomes)

    if (spec := call.get("second_proxy", "")) and spec not in data:
        second, name = files.series(spec, "second proxy", {})
        call["second_proxy"] = second[name]
        found.append(("second proxy", spec, second, name))
    inputs = [(ds, f"the field {data_names(ds)}") for ds in records]
    inputs += [(each, f"the {role} {spec}") for role, spec, each, _ in found]
    for (ours, owner), (theirs, other) in combinations(inputs, 2):
        require_same_run(ours, theirs, owner, other)
    if not records:
        return call | {"data": indices, "exclude": call["exclude"] or region}
    if region:
        treatment = named.get("treatment", [])[:1]
        for field in UnreadField.of(data, FieldOptions.of(call), treatment).names:
            data = data.isel(box_window(data[field], region))
        call["exclude"].append(Outside(region))
    return call | {"data": Collection(data, notes=fields.notes), "exclude": call["exclude"] or None}


def _several(outcomes: list[Any]) -> list[xr.DataArray]:
    """Return the outcomes as arrays. Those of an ensemble come as Datasets, as grids do."""
    found = [
        each[data_names(each)[0]] if isinstance(each, xr.Dataset) else each for each in outcomes
    ]
    if len(set(names := [each.name for each in found])) < len(names):
        raise InputError(f"The outcomes are named {names}; give each its own --outcome-name.")
    return found


def _within(
    period: tuple[int, int] | None, ds: xr.Dataset, dim: str | None, owner: str
) -> xr.Dataset:
    """Keep the samples from one month to another, counted from year 0. A year goes by its label."""
    if period is None:
        return ds
    dim = sample_dim(ds, dim if dim in ds.dims else None)
    axis, (first, last) = read_axis(ds, dim, owner), period
    if axis.frequency.unit == "count":
        raise InputError(f"--period needs dates or years, and {owner} has only a counter.")
    if axis.frequency.unit == "year":
        inside = (first // 12 <= axis.time) & (axis.time <= last // 12)
    else:
        inside = (first <= axis.months(0)) & (axis.months(0) <= last)
    if not inside.any():
        raise InputError(f"--period leaves nothing of {owner}, which covers {axis.span}.")
    return ds.isel({dim: as_index(np.flatnonzero(inside))})


@dataclass(frozen=True)
class _Files:
    """Finds what ``FILE[:NAME]`` names, as a Dataset and the name of its one variable.

    An ``area`` holds the keywords of `area_mean`, or none.
    """

    fields: Collection
    reader: dict[str, Any]

    def path(self, spec: str) -> str | None:
        """Return the file or glob in ``spec``; None if it names a variable of the fields."""
        known = spec in self.fields.ds or spec in self.fields.sources
        return None if known and not Path(spec).is_file() else split(spec)[0]

    def series(self, spec: str, role: str, area: dict[str, Any]) -> tuple[xr.Dataset, str]:
        """Load a series."""
        with _reading(f"The {role} {spec}"):
            found = as_series(self._open(spec, area, False), self.fields.ds, role).compute()
        return _alone(found), str(found.name)

    def gridded(self, spec: str, role: str, area: dict[str, Any]) -> tuple[xr.Dataset, str]:
        """Open a variable that may have further dimensions, with its grid."""
        with _reading(f"The {role} {spec}"):
            found = self._open(spec, area, True)
            ds = found if isinstance(found, xr.Dataset) else _alone(found.compute())
        return ds, str(data_names(ds)[0])

    def _open(self, spec: str, area: dict[str, Any], gridded: bool) -> xr.Dataset | xr.DataArray:
        path, name = split(spec)
        files = matches(path) or [path]
        if self.path(spec) is None:
            source = self.fields.sources.get(spec)
            ds, name = source.ds if source else self.fields.ds, spec
        elif area or files[1:] or Path(files[0]).is_dir() or _has_more(files[0], name, gridded):
            ds = as_dataset(open_fields(files))
        else:
            return read_series(files[0], name, **self.reader).assign_coords(_run_of(files[0]))
        name = _pick([n for n in data_names(ds) if time_dims(ds[n]) or n == name], name, path)
        alone = ds.drop_vars([other for other in data_names(ds) if other != name])
        if area:
            return area_mean(alone, **area, screen=self.reader["screen"])[name]
        return alone if gridded else ds[name]


def _has_more(path: str, name: str | None, gridded: bool) -> bool:
    """Tell whether a file is to be opened as an array with dimensions besides time."""
    if not (Path(path).is_file() and is_netcdf(Path(path))):
        return False
    ds = open_dataset(path)
    meant = [ds[n] for n in data_names(ds) if name in (None, n) and time_dims(ds[n])]
    return gridded or (bool(meant) and all(each.squeeze().ndim > 1 for each in meant))


def _run_of(path: str) -> dict[str, Any]:
    return run_labels(with_labels(open_dataset(path))) if is_netcdf(Path(path)) else {}


def _alone(array: xr.DataArray) -> xr.Dataset:
    # Under its own name, an array may clash with one of its coordinates.
    return array.drop_vars([array.name], errors="ignore").to_dataset()


def _area(box: dict[str, Any] | None, mask: str | None) -> dict[str, Any]:
    if mask is None:
        return box or {}
    path, name = split(mask)
    with _reading(f"The mask {mask}"):
        ds = open_dataset(Path(path).expanduser())
        maps = [n for n in data_names(ds) if ds[n].ndim]
        return (box or {}) | {"mask": as_dataset(ds)[_pick(maps, name, path)].load()}


def _pick(names: list[Any], name: str | None, path: str) -> str:
    if name not in names and (name or len(names) != 1):
        raise InputError(f"Name one of the variables {names} of {path}, as {path}:NAME.")
    return name or str(names[0])


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OverflowError) as error:  # A damaged block, or a damaged date.
        raise InputError(f"{what} cannot be read ({error}); its file may be damaged.") from error


def split(spec: str) -> tuple[str, str | None]:
    """Separate ``FILE:NAME``. A colon may also follow a drive, or be part of either name."""
    colons = [found.start() for found in re.finditer(r"(?<!^[A-Za-z]):|:(?![\\/])", spec)]
    if not colons or matches(spec):
        return spec, None
    cut = next((at for at in reversed(colons) if matches(spec[:at])), colons[-1])
    return spec[:cut], spec[cut + 1 :]


def _given_names(names: Sequence[str] | None, specs: Sequence[str], role: str) -> list[str]:
    """Return the name that was typed for each series of a role, or an empty one."""
    names = list(names or ())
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
    if country := series.attrs.get("country"):
        title = f"{str(country).replace('_', ' ')} {title.lower()}"
    if Season.find(name) and name.isupper():  # A column of a table of months and seasons.
        return f"{title} {name}", f"{file} {name}"
    if name == Path(path).stem:  # A file that names no column, or is named after its variable.
        return name if Path(path).suffix in _SELF_DESCRIBING else title, file
    return name, f"{file} {name}"
