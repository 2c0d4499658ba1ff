"""An outcome with any dimensions besides time, which is paired with a field but not loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError
from xpcf.field.passes import Reader
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import as_dataset, cell_weights, field_names, sample_dim
from xpcf.inputs.series import as_many, as_series
from xpcf.inputs.sources import as_source
from xpcf.inputs.space.grids import grid_of
from xpcf.inputs.time.axis import TimeAxis, read_axis
from xpcf.inputs.time.matching import Pairing, match

# The dimension along which several named series are stacked.
PLACE = "outcome"
_RESERVED = ("lag", "treatment", "estimate", "stderr", "lower", "upper", "pvalue", "significant")


def as_outcome(given: Any, ds: xr.Dataset) -> tuple[xr.Dataset, str]:
    """Return a Dataset that holds the outcome and describes its grid, and the outcome's name."""
    if isinstance(given, str) and given in ds.data_vars:
        return ds.drop_vars([name for name in data_names(ds) if name != given]), given
    if isinstance(given, xr.Dataset) and len(names := data_names(given)) == 1:
        return as_outcome(str(names[0]), as_dataset(given))
    if isinstance(given, xr.Dataset | Mapping | pd.DataFrame | list | tuple):
        given = _stacked(as_many(given, ds, "outcome"))
    if not isinstance(given, xr.DataArray):
        given = as_series(given, ds, "outcome")
    name = "outcome" if given.name is None else str(given.name)
    # Under its own name, an array may clash with one of its coordinates.
    return as_dataset(given.drop_vars(name, errors="ignore").rename(name)), name


def _stacked(series: list[xr.DataArray]) -> xr.DataArray:
    if not series:
        raise InputError("There is no outcome; pass at least one series.")
    names = pd.Index([each.name for each in series], name=PLACE)
    whole = xr.concat(series, names, join="outer", coords="minimal", compat="no_conflicts")
    if whole.ndim > 2:
        raise InputError(f"The outcomes lie along {whole.dims[1:]}; give them one time dimension.")
    units = {each.attrs.get("units") for each in series}
    whole.attrs = {"units": units.pop()} if len(units) == 1 and None not in units else {}
    return whole.rename("the outcomes")


@dataclass(frozen=True)
class Outcome:
    """The variable ``name`` of ``ds``, whose time ``dim`` is paired with a field's."""

    ds: xr.Dataset
    name: str
    dim: str
    pairing: Pairing

    @classmethod
    def of(cls, ds: xr.Dataset, name: str, axis: TimeAxis, shift: int) -> "Outcome":
        """Check the variable and read its periods, but none of its values."""
        own, variable = axis.coord.dims[0], ds[name]
        dim = str(variable.dims[0]) if variable.ndim == 1 else None
        dim = sample_dim(ds, dim or (str(own) if own in variable.dims else None))
        field_names(ds, dim, name)
        if clash := [each for each in _RESERVED if each in (*variable.dims, *variable.coords)]:
            raise InputError(f"Results use the name {clash[0]!r}; .rename() it in the outcome.")
        owner = "the outcome" + f" {name!r}" * (name not in ("outcome", "the outcomes"))
        return cls(
            ds, name, dim, match(axis, read_axis(variable, dim, owner, axis.frequency), shift)
        )

    @property
    def grid(self) -> xr.DataArray:
        """Its dimensions, coordinates and units without time."""
        return grid_of(self.ds[self.name], self.dim)

    @property
    def units(self) -> str:
        """Its units, if it has any."""
        return str(self.ds[self.name].attrs.get("units", ""))

    def areas(self) -> tuple[Floats, str]:
        """Return each cell's relative area, and where that comes from."""
        (roots,), (origin,) = cell_weights(self.ds, [self.name], self.dim, "area", None)
        return np.broadcast_to(roots**2, self.grid.shape or 1).ravel(), origin

    def reader(self, positions: Ints, progress: bool | None) -> Reader:
        """Return what reads the samples at ``positions``."""
        source = as_source(self.ds[self.name], self.dim, np.ones(1))
        return Reader(source, positions, 0 * positions, progress)
