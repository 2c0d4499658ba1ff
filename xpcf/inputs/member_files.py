"""Files that hold one member of an ensemble each, or a part of one."""

from collections.abc import Collection
from typing import Any

import xarray as xr

from xpcf.inputs.axes import data_names, is_ensemble, sample_dims
from xpcf.inputs.doubled import undoubled
from xpcf.inputs.members import run_labels

# CMIP's files name their run in these attributes alone; CMIP5 spells two of them otherwise.
_ATTRIBUTES = {
    "model_id": "source_id",
    "source_id": "source_id",
    "experiment_id": "experiment_id",
    "realization": "member",
    "variant_label": "member",
}
_HISTORIES = ("historical", "esm-hist", "esmHistorical")
Run = tuple[tuple[str, Any], ...]


def with_labels(ds: xr.Dataset) -> xr.Dataset:
    """Make coordinates of the attributes that name a file's run."""
    # Observations and forcings have a source_id too, and go with any run.
    if str(ds.attrs.get("activity_id")).endswith("4MIPs"):
        return ds
    stated = {name: str(ds.attrs[key]) for key, name in _ATTRIBUTES.items() if key in ds.attrs}
    if any(size > 1 and is_ensemble(ds, dim) for dim, size in ds.sizes.items()):
        stated.pop("member", None)  # concat keeps the attributes of the first.
    return ds.assign_coords({name: label for name, label in stated.items() if name not in ds})


def by_run(parts: list[xr.Dataset]) -> dict[Run, list[xr.Dataset]]:
    """Sort files by the labels that all have. A run's history goes before each of its scenarios."""
    labels = [run_labels(part) for part in parts]
    names = [name for name in labels[0] if all(name in each for each in labels)]
    runs: dict[Run, list[xr.Dataset]] = {}
    for part, each in zip(parts, labels, strict=True):
        runs.setdefault(tuple((name, each[name]) for name in names), []).append(part)
    for history in [run for run in runs if any(label in _HISTORIES for _, label in run)]:
        kept = {pair for pair in history if pair[1] not in _HISTORIES}
        later = [run for run in runs if kept <= set(run) and _follows(runs[run], runs[history])]
        earlier = runs.pop(history) if later else []
        for run in later:
            both = {n: f"{a}+{b}" for (n, a), (_, b) in zip(history, run, strict=True) if a != b}
            runs[run] = [_without(part, both).assign_coords(both) for part in earlier + runs[run]]
    return runs


def _follows(later: list[xr.Dataset], earlier: list[xr.Dataset]) -> bool:
    a, b = (
        [part.get_index(dim) for part in parts for dim in _times(part)]
        for parts in (earlier, later)
    )
    return bool(a and b) and min(each.min() for each in b) > max(each.min() for each in a)


def _without(ds: xr.Dataset, labels: Collection[str]) -> xr.Dataset:
    return ds.squeeze([name for name in labels if name in ds.dims]).drop_vars(labels)


def _times(ds: xr.Dataset) -> set[str]:
    return {dim for name in data_names(ds) for dim in sample_dims(ds[name])}


def as_ensemble(runs: dict[Run, xr.Dataset]) -> xr.Dataset:
    """Join members on one grid, padding the shorter. A ValueError says that they do not fit."""
    labels, records = [dict(run) for run in runs], list(runs.values())
    names = [name for name in labels[0] if len({each[name] for each in labels}) > 1]
    records = [_without(ds, names) for ds in records]
    first, dim, times = records[0], "simulation" if names[1:] else names[0], _times(records[0])
    timed = [name for name in first.data_vars if times.intersection(first[name].dims)]
    whole = xr.concat(records, dim, timed, coords="minimal", compat="override", join="outer")
    whole = undoubled(whole)
    if any(whole.sizes[d] != n for ds in records for d, n in ds.sizes.items() if d not in times):
        raise ValueError("the grids of the members differ")
    coords = {name: [each[name] for each in labels] for name in names}
    if names[1:]:
        coords[dim] = [" ".join(str(each[name]) for name in names) for each in labels]
    return whole.assign_coords({name: (dim, values) for name, values in coords.items()})
