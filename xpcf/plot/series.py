"""Confounders against time, for one record or for the members of an ensemble."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.calendars import Dates
from xpcf.inputs.dates import interpret
from xpcf.plot import layers, style
from xpcf.plot.style import Axes, Figure

# More confounders than this in one panel cannot be told apart.
MOST = len(style.CYCLE)


def choose_member(series: xr.DataArray, at: Mapping[str, Any]) -> tuple[dict[Hashable, int], str]:
    """Return the place and the name of the first member that has the labels ``at``, and values.

    Time is the last dimension of ``series``. ``member`` stands for the one before it.
    """
    dims = series.dims[:-1]
    if at and not dims:
        raise InputError(f"{dict(at)} cannot be selected: this is one record, not an ensemble.")
    used = series.notnull().any(series.dims[-1:])
    wanted = {str(dims[-1]) if k == "member" and k not in dims else k: v for k, v in at.items()}
    allowed = used.copy()
    for dim, places in layers.locate(used, wanted, exact=wanted).items():
        allowed[{dim: np.setdiff1d(np.arange(used.sizes[dim]), places)}] = False
    if not allowed.any():
        raise InputError(f"No sample of {dict(at)} entered the fit; choose another member.")
    first = np.unravel_index(allowed.values.argmax(), allowed.shape)
    place = dict(zip(dims, map(int, first), strict=True))
    return place, ", ".join(f"{dim} {used[dim].values[i]}" for dim, i in place.items())


def draw_line(ax: Axes, series: xr.DataArray, **line: Any) -> tuple[np.ndarray, np.ndarray]:
    """Draw one series, leaving gaps open. Return its times, and where the gaps were put in."""
    coord = series[series.dims[-1]]
    times = interpret(coord, "the series")
    x = times.years() if isinstance(times, Dates) else times
    steps = np.diff(x)
    gaps = np.flatnonzero(steps > 1.6 * np.quantile(steps, 0.25)) + 1
    x, y = np.insert(x, gaps, np.nan), np.insert(series.values, gaps, np.nan)
    ax.set_xlabel("year" if isinstance(times, Dates) else style.text(coord.name))
    ax.set_ylabel("standard deviations")
    ax.margins(x=0.01)
    ax.ticklabel_format(useOffset=False)
    ax.locator_params(axis="x", steps=[1, 2, 5, 10])
    known = np.pad(np.isfinite(y), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]  # A line cannot show these.
    marker: dict[str, Any] = {"marker": "." * bool(alone.any()), "ms": 2, "markevery": alone}
    ax.plot(x, y, linewidth=1.3 if len(x) < 300 else 0.6, **marker, **line)
    return x, gaps


def draw_members(ax: Axes, series: xr.DataArray, at: Mapping[str, Any]) -> None:
    """Draw a series or, of an ensemble, one member over the range of all."""
    place, name = choose_member(series, at)
    x, gaps = draw_line(ax, series.isel(place), color=style.BLUE, label=style.entry(name))
    style.zero_line(ax)
    if place:
        rows = series.values.reshape(-1, series.shape[-1])
        low, high = (np.insert(end.reduce(rows), gaps, np.nan) for end in (np.fmin, np.fmax))
        label = f"range of {np.isfinite(rows).any(axis=1).sum()} members"
        ax.fill_between(x, low, high, color="0.82", linewidth=0.3, zorder=-1, label=label)


def confounders(
    series: xr.DataArray, names: Sequence[str], ax: Axes | None, at: Mapping[str, Any]
) -> Figure:
    """Draw the leading confounders against time. ``at`` chooses the member of an ensemble."""
    count, size = series.sizes["confounder"], (6.5, 2.8)
    if count == 0:
        return style.nothing_found(style.canvas(ax, size))
    place, member = choose_member(series.isel(confounder=0), at)
    ax = style.canvas(ax, size)
    if count == 1:
        draw_members(ax, series.isel(confounder=0), at)
        title = style.sentence(names[0])
    else:
        for i, (name, colour) in enumerate(zip(names, style.CYCLE, strict=False)):
            own = series.isel(place).isel(confounder=i)
            draw_line(ax, own, color=colour, label=name, zorder=9 - i)
        style.zero_line(ax)
        which = "The confounders" if count <= MOST else f"The first {MOST} of {count} confounders"
        title = style.text(f"{which} in {member}" if member else which)
    if count > 1 or place:
        style.legend_above(ax, 2 if any("(" in name for name in names[:MOST]) else 3)
    return style.finish(ax, title)


def comparison(
    series: xr.DataArray, table: xr.Dataset, ax: Axes | None, at: Mapping[str, Any]
) -> Figure:
    """Draw an index beside the confounder that agrees with it best, in the member ``at``."""
    if series.sizes["confounder"] == 0:
        return confounders(series, [], ax, at)
    best = int(np.abs(table.correlation.values).argmax())
    found, r = series.isel(confounder=best), float(table.correlation[best])
    index = table["index"].broadcast_like(found).transpose(*found.dims)
    place, member = choose_member(index, at)
    ax = style.canvas(ax, (6.5, 3.0))
    name = table["index"].attrs["long_name"] + (", reversed" if r < 0 else "")
    label = style.entry(f"confounder {best}" + (f" in {member}" if member else ""))
    draw_line(ax, found.isel(place), color=style.BLUE, label=label)
    known = np.sign(r) * index.isel(place)
    draw_line(ax, known, color=style.ORANGE, ls="--", label=style.entry(name))
    style.zero_line(ax)
    style.legend_above(ax, 2)
    over, share = " over all members" * bool(place), float(table.variance_explained)
    return style.finish(ax, f"r = {r:.2f}{over}; all confounders explain {share:.0%} of the index")
