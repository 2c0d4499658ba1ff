"""An outcome with any dimensions besides time, which is paired with a field but not loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.core.damage import Screening
from xpcf.errors import InputError
from xpcf.field.passes import Reader
from xpcf.field.transposing import Kernel, over_cells
from xpcf.inputs.calendars import month_starts
from xpcf.inputs.conventions import NAME_AND_UNITS, data_names, time_dims
from xpcf.inputs.fields import as_dataset, cell_weights, field_names, sample_dim
from xpcf.inputs.members import require_members, require_same_run, run_labels
from xpcf.inputs.series import as_many, as_series
from xpcf.inputs.sources import pooled_source, sound_series
from xpcf.inputs.space.grids import grid_of
from xpcf.inputs.time.axis import MONTHLY, Pairing, TimeAxis, read_axis
from xpcf.inputs.time.matching import match, require_known_periods
from xpcf.study.terms import Term, pooled_like

# The dimension along which several named series are stacked.
PLACE = "outcome"
# The attribute of such a stack that holds each series' own attributes, packing and run.
_OWN = "xpcf_series"
RESERVED = (
    *("lag", "treatment", "counts"),
    *("estimate", "stderr", "lower", "upper", "pvalue", "significant", "guarded", "standardised"),
)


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
    own = [(each.encoding | each.attrs, run_labels(each)) for each in series]
    # Series that were picked from one grid each carry their own position.
    series = [each.drop_vars([n for n, c in each.coords.items() if not c.ndim]) for each in series]
    try:
        xr.align(*series, join="exact", copy=False)
        alike = len({frozenset(each.dims) for each in series}) == 1
    except ValueError:
        alike = False
    series = series if alike else _stamped_alike(series)
    try:
        whole = xr.concat(series, names, join="outer", coords="minimal", compat="no_conflicts")
    except xr.MergeError as error:
        raise InputError(
            f"The outcomes {list(names)} have coordinates that disagree, as members in two orders "
            "do. Put them in one order, .drop_vars() those, or ask for one outcome at a time."
        ) from error
    if whole.ndim > 1 + max(each.ndim for each in series):
        raise InputError(f"The outcomes lie along {whole.dims[1:]}; give them one time dimension.")
    units = {each.attrs.get("units") for each in series}
    if len(units) > 1:
        named = [f"{each.name} [{each.attrs.get('units', 'no units')}]" for each in series]
        whole = whole.assign_coords({NAME_AND_UNITS: (PLACE, named)})
    whole.attrs = {"units": units.pop()} if len(units) == 1 and None not in units else {}
    whole.attrs[_OWN] = own
    return whole.rename("the outcomes")


def judged_apart(
    ds: xr.Dataset, name: str, axis: TimeAxis, screening: Screening
) -> tuple[xr.Dataset, Screening, list[str]]:
    """Judge each of several named series alone, and say what screening is left to do."""
    stack, parts, notes = ds[name].drop_encoding(), [], []
    if _OWN not in stack.attrs:
        return ds, screening, []
    one = axis.members.first(stack) if axis.members else stack
    dim = str(next(iter(time_dims(one)), one.dims[-1]))
    label = read_axis(one, dim, name, axis.frequency).label
    for place, series, (attrs, run) in zip(
        stack[PLACE].values, stack, stack.attrs[_OWN], strict=True
    ):
        owner = f"the outcome {str(place)!r}"
        require_same_run(axis.coord, xr.Dataset(coords=run), axis.owner, owner)
        sound, found = sound_series(series.assign_attrs(attrs), dim, screening, owner, label)
        parts.append(sound.values)
        notes += found
    return ds.assign({name: stack.copy(data=np.stack(parts))}), Screening.DECLARED, notes


def _stamped_alike(series: list[xr.DataArray]) -> list[xr.DataArray]:
    """Label monthly series by their months. Others must agree on the stamp of each period."""
    dims = [next(iter(time_dims(each)), str(each.dims[-1])) for each in series]
    axes = [read_axis(s, d, f"the outcome {s.name!r}") for s, d in zip(series, dims, strict=True)]
    if all(axis.frequency == MONTHLY for axis in axes):
        return [_by_month(*each) for each in zip(series, dims, axes, strict=True)]
    stamps = {stamp for axis in axes for stamp in map(str, axis.coord.to_index())}
    periods = np.unique(np.concatenate([axis.keys() for axis in axes]))
    if len({axis.frequency for axis in axes}) > 1 or len(stamps) != len(periods):
        raise InputError(
            f"The outcomes {[each.name for each in series]} differ in their frequency or time "
            "stamps. Give them the same ones, or ask for one outcome at a time."
        )
    return series


def _by_month(series: xr.DataArray, dim: str, axis: TimeAxis) -> xr.DataArray:
    require_known_periods(axis)
    bare = series.drop_vars([name for name, coord in series.coords.items() if dim in coord.dims])
    return bare.rename({dim: "time"}).assign_coords(time=month_starts(axis.count))


@dataclass(frozen=True)
class Outcome:
    """The variable ``name`` of ``ds``, whose time ``dim`` is paired with a field's.

    ``stored`` says where the paired samples lie in it, counted member by member. ``notes`` say
    what was done to it before.
    """

    ds: xr.Dataset
    name: str
    dim: str
    pairing: Pairing
    stored: Ints
    screening: Screening
    notes: list[str]

    @classmethod
    def of(
        cls,
        ds: xr.Dataset,
        name: str,
        axis: TimeAxis,
        shift: int,
        screening: Screening,
        notes: list[str],
    ) -> "Outcome":
        """Check the variable and read its periods, but none of its values."""
        owner = "the outcome" + f" {name!r}" * (name not in ("outcome", "the outcomes"))
        require_members(ds[name], axis.members, owner)
        one = axis.members.first(ds) if axis.members else ds
        own, variable = axis.coord.dims[0], one[name]
        dim = str(variable.dims[0]) if variable.ndim == 1 else None
        dim = sample_dim(one, dim or (str(own) if own in variable.dims else None))
        field_names(one, dim, name)
        if clash := [each for each in RESERVED if each in (*variable.dims, *variable.coords)]:
            raise InputError(f"Results use the name {clash[0]!r}; .rename() it in the outcome.")
        times, stored = pooled_like(axis, read_axis(variable, dim, owner, axis.frequency), ds[name])
        return cls(ds, name, dim, match(axis, times, shift), stored, screening, notes)

    @property
    def _single(self) -> xr.Dataset:
        members = self.pairing.series.members
        return members.first(self.ds) if members else self.ds

    @property
    def grid(self) -> xr.DataArray:
        """Its dimensions, coordinates and units without time."""
        return grid_of(self._single[self.name], self.dim)

    @property
    def units(self) -> str:
        """Its units, if it has any."""
        return str(self.ds[self.name].attrs.get("units", ""))

    def areas(self) -> tuple[Floats, str]:
        """Return each cell's relative area, and where that comes from."""
        (roots,), (origin,) = cell_weights(self._single, [self.name], self.dim, "area", None)
        return np.broadcast_to(roots**2, self.grid.shape or 1).ravel(), origin

    def as_terms(self, axis: TimeAxis, shift: int) -> list[Term]:
        """Return it as series if it is one, or several named ones; else nothing."""
        variable = self.ds[self.name]
        if self.grid.dims not in ((), (PLACE,)):
            return []
        series = (
            [v.rename(v[PLACE].item()) for v in variable.transpose(PLACE, ...)]
            if self.grid.dims
            else [variable]
        )
        return [Term.of(each, axis, "outcome", shift, self.screening) for each in series]

    def over_cells(
        self, kernel: Kernel, positions: Ints, progress: bool | None
    ) -> tuple[Floats, list[str]]:
        """Apply ``kernel`` to the samples at ``positions``, and note what was left out."""
        variable, members = self.ds[self.name], self.pairing.series.members
        source, places = pooled_source(variable, self.dim, members, np.ones(1), self.screening)
        reader = Reader(source, places[self.stored[positions]], 0 * positions, progress)
        found, damage = over_cells(reader, kernel)
        return found, self.notes + [f"In {self.name}, {note}." for note in damage]
