"""The series, the effects, and the three-panel figure of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.time.dates import Dates, interpret
from xpcf.plot import maps, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ADJUSTMENTS = {"none": "nothing", "selected": "named\nconfounders", "all": "the field"}


def draw_series(ax: Axes, series: xr.DataArray, **line: Any) -> None:
    """Draw a series against decimal years or its counter, leaving gaps open."""
    coord = series[series.dims[0]]
    times = interpret(coord, "the series")
    x = times.years() if isinstance(times, Dates) else times
    steps = np.diff(x)
    gaps = np.flatnonzero(steps > 1.6 * np.quantile(steps, 0.25)) + 1
    width = 1.3 if len(x) < 300 else 0.6
    marker: dict[str, Any] = {"marker": ".", "markersize": 2} if gaps.size else {}
    x, y = np.insert(x, gaps, np.nan), np.insert(series.values, gaps, np.nan)
    ax.plot(x, y, linewidth=width, **marker, **line)
    ax.set_xlabel("year" if isinstance(times, Dates) else style.text(coord.name))
    ax.set_ylabel("standard deviations")
    ax.margins(x=0.01)
    ax.ticklabel_format(useOffset=False)


def confounders(series: xr.DataArray, ax: Axes | None) -> Figure:
    """Draw the leading confounders against time."""
    figure, ax = style.canvas(ax, (6.5, 2.8))
    count = series.sizes["confounder"]
    if count == 0:
        style.nothing_found(ax)
        return figure
    for i, colour in zip(range(count), style.CYCLE, strict=False):
        draw_series(ax, series.isel(confounder=i), color=colour, label=str(i), zorder=9 - i)
    style.zero_line(ax)
    if count > 1:
        ax.legend(title="confounder", ncols=5, frameon=False, fontsize="small")
    first = "The confounder" if int(series.attrs.get("of", 1)) == 1 else "Confounder 0"
    style.title(ax, first if count == 1 else "The confounders")
    return figure


def effects(table: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw each adjustment's estimate and interval."""
    figure, ax = style.canvas(ax, (5.0, 2.6))
    for y, key in enumerate(ADJUSTMENTS):
        row, colour = table.sel(adjustment=key), style.BLUE if key == "all" else style.GREY
        ax.plot([row.lower, row.upper], [y, y], color=colour, linewidth=2)
        ax.plot(row.estimate, y, "o", color=colour)
        place: dict[str, Any] = {
            "xytext": (0, 6),
            "textcoords": "offset points",
            "ha": "center",
            "color": colour,
        }
        ax.annotate(f"{float(row.estimate):.2g}", (float(row.estimate), y), **place)
    style.zero_line(ax, vertical=True)
    ax.set_yticks(range(3), ADJUSTMENTS.values())
    ax.set(ylim=(2.5, -0.7), ylabel="adjusted for", xlabel=style.label(table.estimate, 40))
    ax.tick_params(axis="y", length=0)
    ax.ticklabel_format(axis="x", scilimits=(-3, 4))
    style.title(ax, f"Effect, with {100 * table.attrs['confidence']:g}% intervals")
    return figure


def overview(loadings: xr.Dataset, series: xr.DataArray, table: xr.Dataset, ax: Any) -> Figure:
    """Draw the first confounder's map and series, and the effects."""
    given = [] if ax is None else list(np.ravel(np.array(ax, dtype=object)))
    first, second, third = given if len(given) == 3 else _three_panels(given)
    figure = maps.loadings(loadings, None, 0, {}, first)
    leading = series.isel(confounder=slice(1)).assign_attrs(of=series.sizes["confounder"])
    confounders(leading, second)
    effects(table, third)
    if not given:
        drawn = next(each for each in figure.axes if each not in (second, third))
        titled = [each for each in (drawn, second, third) if each.get_title("left")]
        for letter, each in zip("abc", titled, strict=False):
            style.title(each, f"({letter}) {each.get_title('left')}")
    return figure


def _three_panels(given: list[Axes]) -> list[Axes]:
    """Divide the place of one subplot, or a new figure."""
    whole = given[0] if given else style.new_figure((10.5, 4.8)).add_subplot()
    figure, place = whole.figure, whole.get_subplotspec()
    if len(given) > 1 or place is None:
        raise InputError("plot() takes one subplot to divide, or three axes to draw on.")
    whole.remove()
    grid = place.subgridspec(2, 2, width_ratios=(1.25, 1), wspace=0.05 if not given else 0.6)
    return [figure.add_subplot(part) for part in (grid[:, 0], grid[0, 1], grid[1, 1])]
