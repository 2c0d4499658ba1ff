"""Files that hold one member of an ensemble each."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from xpcf.inputs.axes import data_names, is_ensemble, sample_dims

# CMIP's files name their member in these attributes alone.
_ATTRIBUTES = {"source_id": "source_id", "variant_label": "member"}


def member_labels(ds: xr.Dataset) -> dict[str, Any]:
    """Return what a file says of the member that it holds."""
    stated = {name: str(ds.attrs[key]) for key, name in _ATTRIBUTES.items() if key in ds.attrs}
    single = [name for name, coord in ds.coords.items() if coord.size == 1]
    return stated | {str(name): ds[name].item() for name in single if is_ensemble(ds, name)}


def as_ensemble(records: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join members on one grid, padding the shorter. A ValueError says that they do not fit."""
    labels = [member_labels(ds) for ds in records]
    names = [n for n in labels[0] if len({each.get(n) for each in labels}) > 1]
    if not names or any(each.keys() != labels[0].keys() for each in labels):
        raise ValueError("they do not all name their member in the same way")
    records = [ds.squeeze([n for n in names if n in ds.dims]) for ds in records]
    records = [ds.drop_vars(names, errors="ignore") for ds in records]
    first, dim = records[0], "simulation" if names[1:] else names[0]
    times = {d for name in data_names(first) for d in sample_dims(first[name])}
    xr.align(*records, join="exact", exclude=times, copy=False)
    timed = [name for name in first.data_vars if times.intersection(first[name].dims)]
    whole = xr.concat(records, dim, timed, coords="minimal", compat="override", join="outer")
    coords = {name: [each[name] for each in labels] for name in names}
    if names[1:]:
        coords[dim] = [" ".join(str(each[name]) for name in names) for each in labels]
    return whole.assign_coords({name: (dim, values) for name, values in coords.items()})
