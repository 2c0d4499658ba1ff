"""Bring records to one time axis, by the periods that they cover."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.collection.records import Record
from xpcf.inputs.time.axis import Frequency, TimeAxis, read_axis
from xpcf.inputs.time.matching import match


@dataclass(frozen=True)
class Shared:
    """The periods that all records cover: their ``axis``, and the ``records`` cut to them."""

    axis: TimeAxis
    records: list[Record]
    notes: list[str]

    @classmethod
    def of(cls, records: list[Record], dim: str | None, expect: Frequency | None) -> "Shared":
        """Pair the records. One of them gives the labels, and the others lose theirs."""
        axes = [_axis(record, expect) for record in records]
        # Any two may be in doubt about each other, whichever comes first.
        notes = [
            note for pair in combinations(sorted(axes, key=_rank), 2) for note in match(*pair).notes
        ]
        lead = min(axes, key=_rank)
        rows = np.array(
            [np.arange(len(lead)) if a is lead else match(lead, a).rows(0) for a in axes]
        )
        shared = (rows >= 0).all(axis=0)
        if not shared.any():
            spans = "; ".join(f"{axis.owner} covers {axis.span}" for axis in axes)
            raise InputError(f"No period is in all the fields: {spans}. Leave one out.")
        axis, dim = lead.take(np.flatnonzero(shared)), dim or str(lead.coord.dims[0])
        if lost := [f"{len(a) - len(axis):,} of {a.owner}" for a in axes if len(a) > len(axis)]:
            notes.append(
                f"The fields share {len(axis):,} steps, from {axis.span}; the others were left "
                f"out: {', '.join(lost)}."
            )
        cut = [
            _cut(record, own[shared], dim, labelled=each is lead)
            for record, own, each in zip(records, rows, axes, strict=True)
        ]
        return cls(axis, cut, notes)

    def series(self, record: Record, name: str) -> xr.Variable | None:
        """Return a series at the shared periods, with NaN in its gaps; None if it cannot pair."""
        try:
            rows = match(self.axis, _axis(record.only([name]), self.axis.frequency)).rows(0)
        except InputError:
            return None  # It may pair after season=; if not, the analysis that names it says why.
        own, dim = record.ds.variables[name], self.records[0].dim
        values = own.squeeze([d for d in own.dims if d != record.dim])[rows.clip(0)]
        values = values.where(xr.Variable(record.dim, rows >= 0))
        return xr.Variable(dim, values.data, own.attrs, own.encoding)


def _axis(record: Record, expect: Frequency | None) -> TimeAxis:
    return read_axis(record.ds[min(record.names)], record.dim, repr(record.label), expect)


def _rank(axis: TimeAxis) -> tuple[bool, float, bool, bool, str]:
    """Order axes by how well they describe the shared periods, so that a list's order does not.

    Of two calendars, that with fewer days has fewer gaps among the days that both have.
    """
    calendar = axis.dates.calendar if axis.dates and axis.frequency.unit == "second" else None
    shortest = {"360_day": "0", "noleap": "1"}.get(calendar or "", calendar or "standard")
    return bool(axis.doubt), -axis.frequency.days, not axis.season, axis.dates is None, shortest


def _cut(record: Record, rows: Ints, dim: str, labelled: bool) -> Record:
    # A slice is a view of what is in memory, and keeps the chunks of a dask array.
    unbroken = (np.diff(rows) == 1).all()
    ds = record.ds.isel({record.dim: slice(rows[0], rows[-1] + 1) if unbroken else rows})
    if not labelled:
        ds = ds.drop_vars([name for name, c in ds.coords.items() if c.dims == (record.dim,)])
    if dim != record.dim:
        if dim in ds.dims:
            raise InputError(
                f"{dim!r} is the time of one field, but another dimension of {record.label!r}; "
                ".rename() that first."
            )
        ds = ds.drop_vars(dim, errors="ignore").rename({record.dim: dim})
    return replace(record, ds=ds, dim=dim)
