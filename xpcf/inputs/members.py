"""The members of an ensemble: which dimensions count them, and how two arrays' members pair."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    Data,
    Labelled,
    data_names,
    is_ensemble,
    is_stacked,
    spatial_dims,
)
from xpcf.inputs.space.grids import clean, labels_of

# Results have a dimension with such a name before that of the runs.
_MODEL_WORDS = re.compile(
    r"(^|_)(model|source|[gr]cm|esm|experiment|scenario|ssp|rcp)s?(_|$)", re.I
)


def member_dims(ds: xr.Dataset, dim: str, treatment: xr.DataArray | None) -> list[Hashable]:
    """List the dimensions besides time that fields and ``treatment`` share.

    With no treatment yet, they are known by their names or from the series in ``ds``.
    """
    timed = [ds[name] for name in data_names(ds) if dim in ds[name].dims]
    if not timed:
        return []
    field = max(timed, key=lambda variable: variable.ndim)
    free = [d for d in field.dims if d not in (dim, *spatial_dims(field, dim)) and ds.sizes[d] > 1]
    if treatment is not None:
        return [d for d in free if d in treatment.dims]
    series = [v for v in timed if v.ndim < field.ndim and set(v.dims) <= {dim, *free}]
    on_grid = bool(spatial_dims(field, dim)) or len(series) > 1
    return [d for d in free if is_ensemble(ds, d) or (on_grid and any(d in v.dims for v in series))]


@dataclass(frozen=True, eq=False)
class Members:
    """The dimensions that are pooled, with their labels. Members are numbered in their flat order.

    Attributes
    ----------
    grid : xarray.DataArray
        It holds no data. Any models come before the dimension of their runs.
    """

    grid: xr.DataArray

    @classmethod
    def of(cls, obj: xr.Dataset | xr.DataArray, dims: Sequence[Hashable]) -> "Members | None":
        """Remember the labels along ``dims``; None if there are no such dimensions."""
        if not dims:
            return None
        dims = sorted(
            dims, key=lambda d: (not names_models(d), is_ensemble(obj, d), obj.sizes[d], str(d))
        )
        return cls(labels_of(_without_scalars(obj), dims))

    def labelled_by(self, other: xr.DataArray) -> "Members":
        """Return the members of another array, along the same dimensions in the same order."""
        return Members(labels_of(_without_scalars(other), self.dims))

    def __len__(self) -> int:
        return self.grid.size

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The names of the dimensions."""
        return self.grid.dims

    def first(self, data: Data) -> Data:
        """Return one member of ``data``, which shows the others' grid and times."""
        dims = [d for d in self.dims if d in data.dims]
        labels = [name for name, coord in data.coords.items() if set(coord.dims) & set(dims)]
        return data.drop_vars(labels).isel(dict.fromkeys(dims, 0))

    def along(self, name: Hashable) -> np.ndarray:
        """Return each member's value of a coordinate, or its position along a dimension."""
        return self._flat(self.grid[name].variable)

    def _flat(self, variable: xr.Variable) -> np.ndarray:
        return variable.set_dims(self.grid.sizes).values.ravel()

    @property
    def labels(self) -> dict[str, np.ndarray]:
        """Each member's place along every dimension, and its value of every coordinate."""
        return {str(name): self.along(name) for name in (*self.dims, *self.grid.coords)}

    def labels_in(self, other: xr.DataArray, owner: str) -> dict[str, np.ndarray]:
        """Return the `labels` that another array gives these members."""
        places = self.among(other, owner)
        return {name: values[places] for name, values in self.labelled_by(other).labels.items()}

    def label(self, member: int) -> str:
        """Name one member."""
        return ", ".join(f"{d} {self.along(d)[member]}" for d in self.dims)

    def among(self, other: xr.DataArray, owner: str) -> Ints:
        """Return each member's flat position among those of ``other``; -1 if it has none.

        An index decides or, failing that, all the labels that both have. None may contradict it.
        """
        shared = [
            name
            for name, coord in self.grid.coords.items()
            if name in other.coords and set(other[name].dims) <= set(self.dims)
            if set(coord.dims) <= set(other.dims)
            if not (name in self.dims and is_stacked(other, name))
        ]
        places = {d: xr.Variable(d, self._along(other, d, shared, owner)) for d in self.dims}
        rows = np.array([self._flat(each) for each in places.values()])
        paired = rows.min(axis=0) >= 0
        for name in shared:
            ours = self.along(name).astype(object)
            theirs = self._flat(clean(other[name]).isel(places, missing_dims="ignore"))
            differ = paired & pd.notna(ours) & pd.notna(theirs) & (ours != theirs.astype(object))
            if differ.any():
                raise InputError(
                    f"The members of {owner} cannot be paired with the field's: {name} is "
                    f"{theirs[differ][0]} where the field's is {ours[differ][0]}. Drop the label "
                    "that is wrong with .drop_vars(), and the others will decide."
                )
        flat = np.ravel_multi_index(rows, [other.sizes.get(d, 1) for d in self.dims], mode="clip")
        return np.where(paired, flat, -1)

    def _along(self, other: xr.DataArray, dim: Hashable, shared: list, owner: str) -> Ints:
        size = self.grid.sizes[dim]
        if dim not in other.dims:
            return np.zeros(size, np.int64)
        names = [n for n in shared if self.grid[n].dims == other[n].dims == (dim,)]
        names = [dim] if dim in names else names
        if names:
            own, given = (
                pd.MultiIndex.from_arrays([clean(each[name]).values for name in names])
                for each in (self.grid, other)
            )
            if own.equals(given):
                return np.arange(size)
            if own.is_unique and given.is_unique and own.isin(given).any():
                return given.get_indexer(own)
        elif other.sizes[dim] == size:
            return np.arange(size)
        raise InputError(
            f"The members of {owner} cannot be paired with the field's: along {dim!r} it has "
            f"{_listed(other, dim, names)}, and the field has {_listed(self.grid, dim, names)}. "
            "Give both the same distinct labels with .assign_coords()."
        )


def names_models(name: Hashable) -> bool:
    """Tell whether a label is named like a model or a scenario."""
    return bool(_MODEL_WORDS.search(str(name)))


def _without_scalars(obj: Labelled) -> Labelled:
    return obj.drop_vars([name for name, coord in obj.coords.items() if not coord.ndim])


def _listed(obj: xr.DataArray, dim: Hashable, names: list[Hashable]) -> str:
    if not names:
        return f"{obj.sizes[dim]} members"
    labels = zip(*(obj[name].values[:4].tolist() for name in names), strict=True)
    return ", ".join(" ".join(map(repr, each)) for each in labels) + ", ..." * (obj.sizes[dim] > 4)


def run_labels(obj: Labelled) -> dict[str, Any]:
    """Return the member, model and experiment of data that have only one of them."""
    # ERA5's expver tells how final the values are.
    single = [name for name, coord in obj.coords.items() if coord.size == 1 and name != "expver"]
    return {str(n): clean(obj[n]).values.item() for n in single if is_ensemble(obj, n)}


def require_same_run(ours: Labelled, theirs: Labelled, owner: str, other: str) -> None:
    """Refuse two records that say they are of different members, models or experiments."""
    for name, own in run_labels(ours).items():
        given = clean(theirs[name]).values.ravel().tolist() if name in theirs.coords else []
        for label in given:
            # "historical+ssp245" goes with either of its parts.
            a, b = (set(str(each).split("+")) for each in (own, label))
            if own != label and not (a <= b or b <= a):
                raise InputError(
                    f"The runs differ: {owner} is of {name} {own}, but {other} is of {name} "
                    f"{label}. Take both from one run or, if the mixture is meant, remove that "
                    f"label from one: with .drop_vars({name!r}), or from its files."
                )


def require_members(variable: xr.DataArray, members: Members | None, owner: str) -> None:
    """Refuse a variable that lacks one of the dimensions that are pooled."""
    if members and (lacking := [d for d in members.dims if d not in variable.dims]):
        raise InputError(
            f"The field has members along {lacking[0]!r}, but {owner} has not. Pass one that "
            f"has them too, or take one member or .mean({lacking[0]!r}) of all the others."
        )
