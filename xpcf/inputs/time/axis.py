"""The periods that a record's samples stand for."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.errors import InputError
from xpcf.inputs.axes import link
from xpcf.inputs.time.bounds import END, START
from xpcf.inputs.time.dates import DAY, Dates, interpret
from xpcf.inputs.time.dims import holds_dates
from xpcf.inputs.time.months import Season

# Counters may be fractional; they are compared to this many parts in one.
_GRAIN = 1000


@dataclass(frozen=True)
class Frequency:
    """The length of a step: ``stride`` years, months, seconds, or thousandths of a counter."""

    unit: str
    stride: int = 1

    def __str__(self) -> str:
        if self.unit == "count":
            return "numbered, without dates"
        if self.unit != "second":
            return f"{self.unit}ly" if self.stride == 1 else f"{self.stride}-{self.unit}ly"
        size, word = next(u for u in _SPANS if self.stride % u[0] == 0)
        return word if self.stride == size else f"{self.stride // size}-{word}"

    @property
    def days(self) -> float:
        """The rough length in days."""
        return self.stride * {"year": 365.0, "month": 30.0}.get(self.unit, 1 / DAY)


_SPANS = ((DAY, "daily"), (3600, "hourly"), (60, "minutely"), (1, "secondly"))
YEARLY, MONTHLY = Frequency("year"), Frequency("month")


@dataclass(frozen=True)
class TimeAxis:
    """The samples of one record, in the order in which they are stored.

    Attributes
    ----------
    owner : str
        Whose axis it is, for messages.
    coord : xarray.DataArray
        The labels as given.
    frequency : Frequency
    count : ndarray of int
        Each sample's period, in the frequency's unit.
    dates : Dates or None
        The middle of each period if it has bounds, otherwise its stamp.
    bounded : bool
        Whether ``dates`` come from bounds.
    labelled : bool
        False if the dimension has no coordinate.
    """

    owner: str
    coord: xr.DataArray
    frequency: Frequency
    count: Ints
    dates: Dates | None
    bounded: bool = False
    labelled: bool = True

    def __len__(self) -> int:
        return len(self.count)

    @property
    def steps(self) -> Ints:
        """Positions in time, such that consecutive periods differ by 1."""
        if self.frequency.unit == "second" and self.frequency.stride <= DAY:
            return self.count // self.frequency.stride
        order = np.argsort(self.count)
        gaps = np.rint(np.diff(self.count[order]) / self.frequency.stride).clip(1)
        return np.append(0, gaps.cumsum()).astype(np.int64)[np.argsort(order)]

    def keys(self, shift: int = 0) -> Ints:
        """Name the period ``shift`` steps after each sample, alike in every calendar."""
        stride = self.frequency.stride
        if self.dates is None or self.frequency.unit != "second":
            return self.count + shift * stride
        moved = self.dates.plus(shift * stride)
        months, day = moved.parts()
        return (31 * months + day) * DAY + moved.seconds % DAY // stride * stride

    @property
    def time(self) -> Floats:
        """Decimal years, or the counter."""
        if self.dates is not None and self.frequency.unit == "second":
            return self.dates.years()
        return self.count / {"year": 1, "month": 12, "count": _GRAIN}[self.frequency.unit]

    @property
    def month(self) -> Ints:
        """The month of each sample from 0, or 0 throughout if a year has one sample at most."""
        if self.dates is None or self.frequency.unit == "year":
            return np.zeros(len(self), np.int64)
        return self.dates.parts()[0] % 12

    @property
    def season(self) -> Season | None:
        """The months that each sample of a yearly record covers, if they are known."""
        return Season.find(self.coord.attrs.get("season")) if self.frequency == YEARLY else None

    @property
    def lost_bounds(self) -> bool:
        """Whether the coordinate points to bounds that did not come with it."""
        return not self.bounded and bool(link(self.coord, "bounds"))

    def label(self, index: int) -> str:
        """Spell the period of one sample."""
        if self.dates is None or self.frequency.unit == "year":
            return f"{self.time[index]:.10g}"
        one = Dates(self.dates.seconds[[index]], self.dates.calendar)
        (months,), (day,) = one.parts()
        text = f"{months // 12:04d}-{months % 12 + 1:02d}"
        if self.frequency.unit == "second":
            text += f"-{day + 1:02d}"
        if self.frequency.days < 1:
            text += " {:02d}:{:02d}".format(*divmod(one.seconds[0] % DAY // 60, 60))
        return text

    @property
    def span(self) -> str:
        """The first and last period, in words."""
        return f"{self.label(int(self.count.argmin()))} to {self.label(int(self.count.argmax()))}"

    def take(self, rows: np.ndarray) -> "TimeAxis":
        """Keep some samples."""
        dates = self.dates and Dates(self.dates.seconds[rows], self.dates.calendar)
        return replace(self, coord=self.coord[rows], count=self.count[rows], dates=dates)

    @property
    def whole(self) -> bool:
        """False for a counter with fractions."""
        return self.frequency.unit != "count" or not (self.count % _GRAIN).any()

    def as_years(self) -> "TimeAxis":
        """Read a counter as years."""
        return replace(self, frequency=YEARLY, count=self.count // _GRAIN)


def read_axis(
    obj: xr.Dataset | xr.DataArray, dim: str, owner: str, expect: Frequency | None = None
) -> TimeAxis:
    """Work out the periods along ``dim``. ``expect`` serves if there are too few to tell."""
    if obj.sizes[dim] == 0:
        raise InputError(f"Too few samples: {owner} has none along {dim!r}; check its selection.")
    dated = [c for c in obj.coords.values() if c.dims == (dim,) and holds_dates(c)]
    coord = dated[0] if dim not in obj.coords and dated else obj[dim]
    known = expect if obj.sizes[dim] < 3 else None
    values = interpret(coord, owner)
    if isinstance(values, Dates):
        bounded = START in obj.coords and obj[START].dims == (dim,)
        edges = (Dates.of(obj[START].values), Dates.of(obj[END].values)) if bounded else None
        axis = _dated_axis(owner, coord, values, edges if _hold(edges, values) else None, known)
    else:
        count = np.rint(values * _GRAIN).astype(np.int64)
        frequency = known if known and known.unit == "count" else Frequency("count", _stride(count))
        axis = TimeAxis(owner, coord, frequency, count, None, labelled=coord.name in obj.coords)
        if axis.whole and _are_years(values, dim):
            axis = axis.as_years()
    _require_distinct(axis, dim)
    return axis


def _hold(edges: tuple[Dates, Dates] | None, stamps: Dates) -> bool:
    """Tell whether bounds still belong to their stamps. Relabelling or resampling parts them."""
    if edges is None or edges[0].calendar != stamps.calendar:
        return False
    start, end = edges[0].seconds, edges[1].seconds
    return bool((abs(2 * stamps.seconds - start - end) <= 1.2 * (end - start)).all())


def _are_years(values: Floats, dim: str) -> bool:
    return "year" in dim.lower() or bool(values.min() >= 1500 and values.max() <= 2500)


def _stride(count: Ints) -> int:
    """Return the usual step. A low quantile sees through gaps, yet not to one stray stamp."""
    steps = np.diff(np.unique(count))
    return int(np.sort(steps)[(len(steps) - 1) // 4]) if steps.size else 1


def _dated_axis(
    owner: str,
    coord: xr.DataArray,
    stamps: Dates,
    edges: tuple[Dates, Dates] | None,
    frequency: Frequency | None,
) -> TimeAxis:
    dates = edges[0].plus((edges[1].seconds - edges[0].seconds) // 2) if edges else stamps
    months, stride = dates.parts()[0], _stride(dates.seconds)
    # A period that spans New Year carries January's year.
    last_day = np.minimum(DAY, (edges[1].seconds - edges[0].seconds) // 2) if edges else 0
    years = (edges[1].plus(-last_day - 1).parts()[0] if edges else months) // 12
    if frequency is None:
        if stride < 27 * DAY:
            frequency = Frequency("second", stride if stride < DAY else round(stride / DAY) * DAY)
        elif stride >= 330 * DAY and len(np.unique(years)) == len(np.unique(months)):
            frequency = YEARLY
        else:
            frequency = Frequency("month", max(int(np.gcd.reduce(months - months[0])), 1))
    if frequency.unit == "month" and not edges:
        # Count several months by the middle one, whether the stamp opens or closes them.
        if not stamps.parts()[1].any():
            months = months + (frequency.stride - 1) // 2
        elif not stamps.plus(DAY).parts()[1].any():
            months = months - frequency.stride // 2
    count = {"year": years, "month": months}.get(frequency.unit, dates.seconds)
    return TimeAxis(owner, coord, frequency, count, dates, bounded=edges is not None)


def _require_distinct(axis: TimeAxis, dim: str) -> None:
    _, first, counts = np.unique(axis.keys(), return_index=True, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"There are duplicate times in {axis.owner}: {axis.label(first[counts > 1][0])} occurs "
            f"{counts[counts > 1][0]} times along {dim!r} ({len(axis) - len(first)} repeats in "
            f"all). Keep one of each, as with .drop_duplicates({dim!r}), or set the true times "
            "with .assign_coords()."
        )
