"""Time bounds, and the doubt about stamps that may mark the ends of their periods."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.calendars import DAY, Dates, locate
from xpcf.inputs.conventions import Labelled, bounds_name, holds_dates, link
from xpcf.inputs.dates import is_forecast_start, resampling_rule
from xpcf.inputs.files import peek
from xpcf.inputs.tidy import END, START, tidied
from xpcf.inputs.time.frequency import YEARLY, Frequency

# A period that reaches less far than this into a month does not count as covering it.
_MARGIN = 5 * DAY
# NOAA PSL's files carry these attributes of time, and stamp each mean at the start of its period.
_PSL_MARKS = {"avg_period", "delta_t", "prev_avg_period"}
# In steps before resampling: more than months of unequal length can move the middle of a period.
_CENTRING = 0.15


@dataclass(frozen=True)
class Bounds:
    """The start and the end of the period that each stamp stands for."""

    stamps: Dates
    start: Dates
    end: Dates

    @classmethod
    def attached(cls, coord: xr.DataArray, stamps: Dates) -> "Bounds | None":
        """Read the bounds that `tidied` or `attach` left on a coordinate."""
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


def find_bounds(coord: xr.DataArray, stamps: Dates) -> Bounds | None:
    """Return the bounds that came with a record or, if they are named but gone, its file's."""
    if attached := Bounds.attached(coord, stamps):
        return attached
    name = bounds_name(coord)
    if not (name and (stored := _stored_time(coord.encoding.get("source"), name))):
        return None
    own, found = stamps.keys(), stored[1].stamps.keys()
    # open_mfdataset names its first file, so the record may go on after that file's last stamp.
    return stored[1].at(stamps) if np.isin(own[own <= found.max()], found).all() else None


def _stored_time(source: object, name: str | None = None) -> tuple[xr.DataArray, Bounds] | None:
    """Return the time coordinate of a file, if it has bounds; those of some ``name``, if given."""
    if not (isinstance(source, str) and Path(source).is_file()):
        return None
    with suppress(InputError, OSError), peek(Path(source)) as ds:
        for coord in tidied(ds).coords.values():
            if coord.ndim == 1 and holds_dates(coord) and bounds_name(coord):
                bounds = Bounds.attached(coord, Dates.of(coord.values))
                if bounds and bounds.hold and name in (None, bounds_name(coord)):
                    return coord, bounds
    return None


def lost_bounds(obj: Labelled, coord: xr.DataArray, stamps: Dates, frequency: Frequency) -> str:
    """Say what settles a record that needs the bounds it names; or nothing, if it does not."""
    name = bounds_name(coord)
    # Resampling drops the encoding. What it stamps on last days may have come from edges too.
    resampled = resampling_rule(coord) and not link(coord, "units")
    doubtful = on_edges(stamps, frequency) or (resampled and on_edges(stamps.plus(DAY), frequency))
    if not name or not doubtful or _PSL_MARKS & set(coord.attrs):
        return ""
    variables = [obj] if isinstance(obj, xr.DataArray) else list(obj.values())
    variables = [v for v in variables if coord.dims[0] in v.dims]
    if variables and all(re.search(r"\btime: point", link(v, "cell_methods")) for v in variables):
        return ""
    if resampled and _like_cmip(coord, variables):
        return ""
    return (
        f"the bounds {name!r} that tell whether its stamps start or end their periods did not "
        f"come with it. Pass the whole Dataset, or {moving(coord, frequency)} If it was "
        "resampled, do either before resampling; or use + now if its stamps lay mid-period."
    )


def _like_cmip(coord: xr.DataArray, variables: list[xr.DataArray]) -> bool:
    """Tell whether a record is described as CMIP and CORDEX ask, who stamp a mean at its middle.

    `resample` leaves nothing else to go by. CESM's history files have no standard names, and CDO
    adds one to their time alone.
    """
    described = (
        "standard_name" in v.attrs or "area:" in link(v, "cell_methods") for v in variables
    )
    marks = coord.attrs.get("standard_name"), coord.attrs.get("axis")
    return marks == ("time", "T") and any(described)


def on_edges(stamps: Dates, frequency: Frequency) -> bool:
    """Tell whether every stamp is the instant at which one period ends and the next starts."""
    if frequency.unit == "second":
        return not (stamps.seconds % min(frequency.stride, DAY)).any()
    return stamps.first_days and not (stamps.seconds % DAY).any()


def moving(coord: xr.DataArray, frequency: Frequency) -> str:
    """Spell the calls that move stamps from the edges of their periods to the inside."""
    return (
        f"move the stamps into their periods: {move(coord, frequency.days * DAY, '-')} if each "
        "marks the end, as in CESM's history files, or else the same with +."
    )


def for_pandas(coord: xr.DataArray) -> str:
    """Say how to apply to a pandas Series the calls that messages spell for xarray."""
    return f'A pandas Series takes .rename_axis("{coord.name}").to_xarray() first.'


def move(coord: xr.DataArray, step: float, sign: str) -> str:
    """Spell the call that moves stamps just off the edges of periods of ``step`` seconds."""
    by = "1h" if step > 3600 else f"{step / 2:.0f}s"
    index = f'data["{coord.name}"].to_index() {sign} pd.Timedelta("{by}")'
    return f'.assign_coords({coord.name}=("{coord.dims[0]}", {index}))'


def resampled_late(coord: xr.DataArray, bounds: Bounds, frequency: Frequency) -> str:
    """Say what settles a record that was resampled while stamped at the end; or else nothing.

    `resample` averages the bounds, which then show where the middle of each group really lay.
    """
    stamps, step = bounds.stamps, float(np.median(bounds.width))
    if not 0 < step < 0.75 * frequency.days * DAY:
        return ""
    start, end = stamps.seconds, stamps.seconds + frequency.stride
    if frequency.unit != "second":
        length = frequency.stride * (12 if frequency.unit == "year" else 1)
        # The first period may start before year 1, which not every calendar has.
        first = (stamps.parts()[0] - (length - 1) * stamps.last_days).clip(12)
        start, end = (Dates.month_starts(first + i, stamps.calendar).seconds for i in (0, length))
    # Either each period took in the last step of the one before, or it is the one before.
    early = (start + end) / 2 - bounds.middle.seconds
    if min(abs(np.median(early - by)) for by in (step, end - start)) > _CENTRING * step:
        return ""
    return _resampled(coord, step)


def resampled_file(obj: Labelled, coord: xr.DataArray, frequency: Frequency, last: int) -> str:
    """Do the same for a record whose bounds were coordinates, which resampling drops unnamed.

    Its file tells how it was stamped. The stamps were not moved since if they keep the file's
    attributes, or if its ``last`` period starts where the file ends.
    """
    if bounds_name(coord) or link(coord, "units") or "season" in coord.attrs:
        return ""
    sources = (each.encoding.get("source") for each in (coord, *obj.coords.values()))
    if not (stored := _stored_time(next(filter(None, sources), None))):
        return ""
    time, bounds = stored
    step, attrs = float(np.median(bounds.width)), time.attrs.copy()
    attrs.pop("bounds", None)
    unmoved = attrs and str(attrs) == str(coord.attrs) and step < 0.75 * frequency.days * DAY
    month = 12 * last if frequency == YEARLY else last - (frequency.stride - 1) // 2
    beyond = bounds.end.first_days and month == bounds.end.parts()[0].max()
    return _resampled(time, step) if bounds.stamped_at_end and (unmoved or beyond) else ""


def _resampled(coord: xr.DataArray, step: float) -> str:
    call = move(coord, step, "-")
    return (
        "it was resampled while its stamps marked the ends of their periods, which puts means "
        f"into the wrong period. Move the stamps first, with {call}, and then resample; or use "
        ".pcf.seasonal_mean()."
    )


def grouped_late(coord: xr.DataArray, years: Ints) -> str:
    """Do the same for a record that was grouped by the years of its stamps."""
    stamps = xr.DataArray([], dims="time", name="time")  # Those that the remedy is to move.
    bounds = Bounds.attached(coord, Dates.month_starts(12 * years.clip(1)))
    return resampled_late(stamps, bounds, YEARLY) if bounds else ""


def require_valid_times(coord: xr.DataArray, frequency: Frequency, owner: str) -> None:
    """Refuse forecasts that are dated by their start alone, and valid in another period."""
    step = coord.coords.get("step", coord.coords.get("forecast_period"))
    if not is_forecast_start(coord) or step is None or step.dtype.kind != "m":
        return
    if (step >= np.timedelta64(round(frequency.days * DAY / 2), "s")).any():
        raise InputError(
            f"The times of {owner} are the starts of forecasts. Select one step, and date it with "
            f'.assign_coords(valid_time=data["{coord.name}"] + data["{step.name}"]).'
        )
