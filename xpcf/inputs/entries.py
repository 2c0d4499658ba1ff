"""Take a list, dict or DataTree apart into records, and name every field and series."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pandas as pd
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.conventions import bounds_of, data_names, is_ensemble, quantities, sample_dims
from xpcf.inputs.fields import as_dataset, sample_dim
from xpcf.inputs.series import as_series
from xpcf.inputs.space.geometry import area_names


@dataclass(frozen=True)
class Record:
    """The variables ``names`` of one entry, which lie along ``dim``, with their grid in ``ds``."""

    ds: xr.Dataset
    names: list[str]
    dim: str
    label: str

    def is_series(self, name: str) -> bool:
        """Tell whether a variable has one value a step."""
        return self.ds[name].size == self.ds.sizes[self.dim]

    def only(self, names: list[str]) -> "Record":
        """Keep some variables, and of the rest what describes their cells."""
        ds = self.ds
        cells = {d for name in names for d in ds[name].dims} - {self.dim}
        bounds = [found.name for c in ds.coords if (found := bounds_of(ds, c)) is not None]
        about = [
            n for n in (*bounds, *area_names(ds)) if cells & set(ds[n].dims) and n not in names
        ]
        # open_mfdataset repeats the description of the grid along time.
        grid = {n: ds.variables[n].isel({self.dim: 0}, missing_dims="ignore") for n in about}
        kept = ds[names].drop_vars(about, errors="ignore").assign(grid)
        return Record(kept, names, self.dim, names[0] if len(names) == 1 else self.label)


def records(data: Any, dim: str | None) -> list[Record]:
    """Return a record for each time axis of each entry, with names that no other has.

    The key of a dict names an entry's only field. Other variables keep their names, unless two
    have the same: those take their key, or in a list their position.
    """
    entries = [(key, ds, _time_dims(ds, dim)) for key, ds in _entries(data)]
    repeats = _repeated_series(entries)
    counts = Counter(name for *_, timed in entries for name in timed)
    counts.subtract(name for _, name in repeats)
    keyed = isinstance(data, Mapping) and not isinstance(data, xr.DataTree)
    found: list[Record] = []
    for position, (key, ds, timed) in enumerate(entries, 1):
        if not timed and not isinstance(data, xr.DataTree):
            raise InputError(
                f"Entry {key or position} of the data has no time axis among {dict(ds.sizes)}. If "
                "it has one, pass its name as dim=. Cell areas go into the Dataset of their field."
            )
        timed = {name: along for name, along in timed.items() if (position, name) not in repeats}
        main = [name for name, along in timed.items() if _has_cells(ds[name], along)] or [*timed]
        names = {}
        for name in timed:
            if key and main == [name] and (counts[name] > 1 or keyed):
                names[name] = key
            elif counts[name] > 1:
                names[name] = f"{key}_{name}" if key else f"{name}_{position}"
            else:
                names[name] = str(name)
        _require_free(list(names.values()), {*ds.variables, *ds.dims} - set(timed), found)
        ds = ds.rename_vars(names)
        for along in dict.fromkeys(timed.values()):
            own = [names[name] for name in timed if timed[name] == along]
            found.append(Record(ds, own, along, key or min(own)))
    if not found:
        raise InputError("The data hold no variable with a time axis; pass at least one field.")
    return found


def _entries(data: Any) -> list[tuple[str, xr.Dataset]]:
    if isinstance(data, xr.DataTree):
        nodes = [node for node in data.subtree if node.data_vars]
        paths = [
            node.relative_to(data).replace("/", "_") if node is not data else "" for node in nodes
        ]
        return [(path, as_dataset(_of_node(node))) for path, node in zip(paths, nodes, strict=True)]
    pairs = data.items() if isinstance(data, Mapping) else (("", each) for each in data)
    return [(str(key), as_dataset(_labelled(each))) for key, each in pairs]


def _repeated_series(
    entries: list[tuple[str, xr.Dataset, dict[Hashable, str]]],
) -> set[tuple[int, Hashable]]:
    """Find the series that a Dataset has in common with an earlier one, by position and name."""
    series = [
        (position, ds[name].reset_coords(drop=True))
        for position, (_, ds, timed) in enumerate(entries, 1)
        for name in timed
        if ds[name].ndim == 1 and len(timed) > 1
    ]
    return {
        (j, b.name)
        for (_, a), (j, b) in combinations(series, 2)
        if a.name == b.name and a.equals(b)
    }


def _labelled(entry: Any) -> Any:
    if isinstance(entry, xr.DataTree) and entry.is_leaf:
        return _of_node(entry)
    return as_series(entry, xr.Dataset(), "series") if isinstance(entry, pd.Series) else entry


def _of_node(node: xr.DataTree) -> xr.Dataset:
    """Add the bounds, areas and positions of a node's parents; xarray hands down only indexes."""
    ds = node.to_dataset()
    for parent in (each.to_dataset() for each in node.parents):
        about = parent.drop_vars(set(quantities(parent)) - set(area_names(parent)))
        about = about.drop_vars([name for name in about.variables if name in ds.variables])
        fits = [n for n, v in about.variables.items() if v.ndim and set(v.dims) & set(ds.dims)]
        ds = ds.assign({name: about.variables[name] for name in fits})
        ds = ds.set_coords([name for name in fits if name in about.coords])
    return ds


def _time_dims(ds: xr.Dataset, dim: str | None) -> dict[Hashable, str]:
    """Return the sample dimension of each variable that has one."""
    names, areas = data_names(ds), area_names(ds)
    # A lone variable is the field, whatever it is called.
    names = [name for name in names if name not in areas] or names
    found = {
        name: [dim] if dim and dim in ds[name].dims else sample_dims(ds[name]) for name in names
    }
    return {
        name: sample_dim(ds[[name]], None) if dims[1:] else dims[0]
        for name, dims in found.items()
        if dims
    }


def _has_cells(variable: xr.DataArray, dim: str) -> bool:
    return any(
        n > 1 and d != dim and not is_ensemble(variable, d) for d, n in variable.sizes.items()
    )


def _require_free(names: list[str], own: set[Hashable], others: list[Record]) -> None:
    taken = own | {name for record in others for name in record.names}
    for name in names:
        if name in taken or names.count(name) > 1 or "/" in name:
            raise InputError(
                f"{name!r} cannot name a field or series: it is taken, or holds a slash, which "
                "files cannot store. Pass a dict that gives each a name of its own."
            )
