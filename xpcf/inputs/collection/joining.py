"""The ``data`` of a call: one Dataset of the fields, and each variable as it was given."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.collection.grids import merged
from xpcf.inputs.collection.periods import Shared
from xpcf.inputs.collection.records import Record, records
from xpcf.inputs.fields import Names, as_dataset
from xpcf.inputs.time.axis import Frequency, TimeAxis

Fields: TypeAlias = (
    "xr.Dataset | xr.DataArray | xr.DataTree | Sequence[Any] | Mapping[str, Any] | Collection"
)


@dataclass(frozen=True)
class Collection:
    """Fields on one time axis.

    Attributes
    ----------
    ds : xarray.Dataset
        The fields at the periods that they share, and the series that pair with those.
    sources : dict
        The record of each variable, with its own time axis. Empty if one Dataset was given.
    notes : list of str
        What the reader should know about how the fields were paired.
    """

    ds: xr.Dataset
    sources: Mapping[str, Record] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def named(self, given: Any) -> Any:
        """Replace a name, or each in a list or dict, by the variable with all of its periods."""
        if isinstance(given, list | tuple):
            return [self.named(each) for each in given]
        if isinstance(given, dict):
            return {
                key: self.named(each) if isinstance(each, str) else each
                for key, each in given.items()
            }
        if not (self.sources and isinstance(given, str)):
            return given
        if given in self.sources:
            return self.sources[given].ds[given]
        if given not in self.ds.variables:
            raise _not_found(given, self.sources)
        return given

    def with_grid(self, given: Any) -> Any:
        """Do as `named`, but give a field as a Dataset that describes its cells too."""
        record = self.sources.get(given) if isinstance(given, str) else None
        return record.only([given]).ds if record else self.named(given)


def collect(
    data: Fields,
    variables: Names | None = None,
    dim: str | None = None,
    expect: Frequency | None = None,
) -> Collection:
    """Join what a user passes as ``data``, without reading it.

    Only the fields in ``variables`` bear on the shared periods. ``expect`` is their frequency, if
    they may be too short to tell.
    """
    if isinstance(data, Collection):
        return data
    if isinstance(data, xr.Dataset) or not isinstance(data, list | tuple | Mapping | xr.DataTree):
        return Collection(as_dataset(data))  # type: ignore[arg-type]
    found = records(data, dim)
    sources = {name: record for record in found for name in record.names}
    if dim is not None and all(record.dim != dim for record in found):
        raise InputError(f"dim={dim!r} is not in the data; pass one of {[r.dim for r in found]}.")
    wanted = _wanted(sources, variables)
    used = [r.only(names) for r in found if (names := [n for n in r.names if n in wanted])]
    shared = Shared.of(used, dim, expect)
    series = {
        name: values
        for name, record in sources.items()
        if name not in wanted and record.is_series(name)
        if (values := shared.series(record, name)) is not None
    }
    ds = merged(shared.records, set(sources)).assign(series)
    return Collection(ds, sources, shared.notes)


def like_fitted(
    data: Fields, names: Iterable[Hashable], fitted: TimeAxis
) -> xr.Dataset | xr.DataArray:
    """Join new data for a fit of the fields ``names``. One Dataset or array stays as it is."""
    if isinstance(data, xr.Dataset | xr.DataArray):
        return data
    return collect(data, [str(name) for name in names], None, fitted.frequency).ds


def _wanted(sources: Mapping[str, Record], variables: Names | None) -> list[str]:
    if variables is None:
        return [name for name in sources if not sources[name].is_series(name)] or list(sources)
    wanted = [variables] if isinstance(variables, str) else list(variables)
    if not wanted:
        raise _not_found(wanted, sources)
    for name in wanted:
        if not isinstance(name, str) or name not in sources:
            raise _not_found(getattr(name, "name", name), sources)
    return wanted


def _not_found(name: Any, sources: Mapping[str, Record]) -> InputError:
    return InputError(
        f"{name!r} is not in the data, whose fields and series are named {list(sources)}. To name "
        "them yourself, pass a dict."
    )
