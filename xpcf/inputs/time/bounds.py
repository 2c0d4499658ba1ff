"""Time bounds: from a Dataset, from the coordinates that carry them, or from a record's file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.axes import Labelled, bounds_name, bounds_of, link
from xpcf.inputs.files import open_dataset
from xpcf.inputs.repeated import unrepeated
from xpcf.inputs.time.calendars import DAY, Dates, locate
from xpcf.inputs.time.dates import time_coordinate
from xpcf.inputs.time.decoding import decoded
from xpcf.inputs.time.dims import holds_dates, is_encoded, time_dims

START, END = "period_start", "period_end"
_USUAL_NAMES = ("time_bnds", "time_bounds", "time_bound")
# A period that reaches less far than this into a month does not count as covering it.
_MARGIN = 5 * DAY


@dataclass(frozen=True)
class Origin:
    """The name of the bounds that a coordinate points to, and the units in which it was stored."""

    bounds: str = ""
    units: str = ""

    @classmethod
    def of(cls, coord: xr.DataArray) -> "Origin":
        """Read both from the attributes or the encoding."""
        return cls(bounds_name(coord), link(coord, "units"))


NO_ORIGIN = Origin()


@dataclass(frozen=True)
class Bounds:
    """The start and the end of the period that each stamp stands for."""

    stamps: Dates
    start: Dates
    end: Dates

    @classmethod
    def attached(cls, coord: xr.DataArray, stamps: Dates) -> "Bounds | None":
        """Read the bounds that `with_periods` or `attach` left on a coordinate."""
        edges = [coord.coords[name] for name in (START, END) if name in coord.coords]
        if len(edges) < 2 or not all(e.dims == coord.dims and holds_dates(e) for e in edges):
            return None
        if any(edge.isnull().any() for edge in edges):
            return None
        start, end = (Dates.of(edge.values) for edge in edges)
        # xarray converts stamps to another calendar, but not their bounds.
        return cls(stamps.in_calendar(start.calendar), start, end)

    def attach(self, coord: xr.DataArray) -> xr.DataArray:
        """Return the coordinate with these bounds beside it."""
        edges = {START: self.start, END: self.end}
        return coord.assign_coords({name: (coord.dims, e.values) for name, e in edges.items()})

    @property
    def width(self) -> Ints:
        """The length of each period in seconds."""
        return self.end.seconds - self.start.seconds

    @property
    def middle(self) -> Dates:
        """The middle of each period."""
        return self.start.plus(self.width // 2)

    @property
    def months(self) -> tuple[Ints, Ints]:
        """The first and the last month of each period, from January of year 0."""
        margin = np.minimum(_MARGIN, self.width // 2)
        return self.start.plus(margin).parts()[0], self.end.plus(-margin).parts()[0]

    @property
    def hold(self) -> bool:
        """Whether each period holds its stamp, or nearly. Relabelling or resampling parts them."""
        return bool((abs(self.stamps.seconds - self.middle.seconds) <= 0.6 * self.width).all())

    @property
    def guessed(self) -> bool:
        """Whether they were drawn round the stamps, as by cf_xarray, and mislead about months."""
        stamps, width = self.stamps.seconds, self.width
        if self.start.first_days or (width.max() < 27 * DAY and not np.ptp(width)):
            return False
        halfway = abs(2 * self.end.seconds[:-1] - stamps[:-1] - stamps[1:]) <= 120
        # A selection has lost the neighbours that show this.
        centred = (abs(stamps - self.middle.seconds) < DAY) & (abs(width / DAY - 30) <= 1)
        return bool(centred.all() or 2 * halfway.sum() > len(halfway))

    @property
    def stamped_at_end(self) -> bool:
        """Whether each stamp is the instant at which the next period starts."""
        closed = (self.stamps.seconds == self.end.seconds) & (self.width > 0)
        # A model's first period is often cut short, and stamped otherwise.
        return bool(closed.mean() > 0.5)

    def at(self, stamps: Dates) -> "Bounds":
        """Return the bounds of other stamps of the same record, which may reach beyond these."""
        stamps = stamps.in_calendar(self.stamps.calendar)
        rows = locate(stamps.seconds, self.stamps.seconds)
        edges = []
        for edge in (self.start, self.end):
            beyond = stamps.plus(int(np.median(edge.seconds - self.stamps.seconds)))
            if edge.first_days and np.median(self.width) >= 27 * DAY:
                beyond = Dates.month_starts(beyond.plus(_MARGIN).parts()[0], stamps.calendar)
            seconds = np.where(rows < 0, beyond.seconds, edge.seconds[rows])
            edges.append(Dates(seconds, stamps.calendar))
        return Bounds(stamps, *edges)


def with_periods(ds: xr.Dataset) -> xr.Dataset:
    """Attach time bounds as ``period_start`` and ``period_end``, which a DataArray keeps."""
    for dim in ds.dims:
        coord = time_coordinate(ds, dim)
        bounds = bounds_of(ds, coord.name) if holds_dates(coord) or is_encoded(coord) else None
        if dim == "year" and not holds_dates(coord):
            # groupby("time.year") averages the bounds, and drops the time that named them.
            bounds = next((ds[name] for name in _USUAL_NAMES if name in ds.variables), None)
        source = ds.encoding.get("source")
        if source and bounds is None and not bounds_name(coord) and time_dims(ds, [dim]):
            # Resampling leaves the name of the file on the Dataset alone.
            ds = ds.copy()
            ds[dim].encoding.setdefault("source", source)
        if bounds is None or bounds.ndim != 2 or dim not in bounds.dims or not bounds.size:
            continue
        bounds = bounds.transpose(dim, ...).compute()
        if bounds.isnull().any():
            continue
        if bounds.dtype.kind in "fiu":
            try:
                bounds = decoded(bounds, {**coord.encoding, **coord.attrs, **bounds.attrs})
            except (ValueError, OverflowError):
                continue  # Reading the stamps will say what is wrong with their units.
        if holds_dates(bounds):
            edges = np.sort(bounds.values, axis=1)
            ds = ds.assign_coords({START: (dim, edges[:, 0]), END: (dim, edges[:, -1])}).copy()
            if name := ds[coord.name].encoding.pop("bounds", None):
                ds[coord.name].attrs["bounds"] = name  # Resampling keeps no encoding.
            return ds
    return ds


def find_bounds(obj: Labelled, coord: xr.DataArray, stamps: Dates) -> Bounds | None:
    """Return the bounds that came with a record or, if they are named but gone, its file's."""
    if isinstance(obj, xr.Dataset) and START not in obj.coords:
        coord = with_periods(obj)[coord.name]
    return Bounds.attached(coord, stamps) or _from_file(coord, stamps)


def stored_time(source: object, name: str | None = None) -> tuple[xr.DataArray, Bounds] | None:
    """Return the time coordinate of a file, if it has bounds; those of some ``name``, if given."""
    if not (isinstance(source, str) and Path(source).is_file()):
        return None
    with suppress(InputError), open_dataset(source) as ds:
        for coord in with_periods(unrepeated(ds)).coords.values():
            if coord.ndim == 1 and holds_dates(coord) and bounds_name(coord):
                bounds = Bounds.attached(coord, Dates.of(coord.values))
                if bounds and bounds.hold and name in (None, bounds_name(coord)):
                    return coord, bounds
    return None


def _from_file(coord: xr.DataArray, stamps: Dates) -> Bounds | None:
    name = bounds_name(coord)
    if not (name and (stored := stored_time(coord.encoding.get("source"), name))):
        return None
    own, found = stamps.keys(), stored[1].stamps.keys()
    # open_mfdataset names its first file, so the record may go on after that file's last stamp.
    return stored[1].at(stamps) if np.isin(own[own <= found.max()], found).all() else None
