"""Responses with their intervals, beside the unadjusted ones: curves, profiles and forest plots."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot import style
from xpcf.plot.sheets import HEIGHT, WIDTH, Sheet
from xpcf.plot.style import Figure
from xpcf.plot.views import View

_LOOKS = {"adjusted": (style.BLUE, "o", "-"), "unadjusted": (style.ORANGE, "s", "--")}
# A curve with more points than this is too crowded for markers.
_MARKED = 25


def lag_curves(view: View, ax: Any, names: np.ndarray | None) -> Figure:
    """Draw the response against lag, for each treatment and each of the named places."""
    (treatments, lags), places = view.shape, [""] if names is None else list(names)
    groups, count = (1, treatments) if names is None else (treatments, len(places))
    columns = {4: 2 if groups == 1 else 4, 5: 3, 6: 3, 9: 3}.get(count, min(count, 4))
    rows = groups * -(-count // columns)
    width = WIDTH if columns > 1 else 5.5 if lags > 1 else 4.4
    size = (width, 3.4 if rows == 1 else 1.3 + 1.6 * rows)
    sheet, titles = Sheet(ax, groups, count, columns, size), []
    for panel, (treatment, place) in enumerate(np.ndindex(treatments, len(places))):
        drawn, (left, bottom) = sheet.axes[panel], sheet.outer(panel)
        part = view.isel(treatment=treatment, **{str(dim): place for dim in view.dims})
        key = _pair(drawn, part) if lags == 1 else _bands(drawn, part, "lag", False, bottom)
        if place:
            drawn.sharey(sheet.axes[panel - place])
        _value_axis(drawn.yaxis, view.label(treatment), left or names is None)
        titles.append(view.title(treatment, 0 if lags == 1 else None, places[place]))
    return sheet.finish(view, titles, key=key)


def profiles(view: View, ax: Any) -> Figure:
    """Draw the response along one numeric dimension, in a panel for each treatment and lag."""
    (treatments, lags), dim = view.shape, view.dims[0]
    upright = style.is_vertical(view.effect[dim])
    columns = 2 if lags == 4 and treatments == 1 and not upright else lags
    rows = treatments * -(-lags // columns)
    height = min(HEIGHT, 1.3 + rows * (2.6 if upright or rows == 1 else 1.8))
    size = (WIDTH if columns > 1 else 4.5 if upright else 5.5, height)
    sheet, titles = Sheet(ax, treatments, lags, columns, size), []
    for panel, (treatment, lag) in enumerate(np.ndindex(view.shape)):
        drawn, (left, bottom) = sheet.axes[panel], sheet.outer(panel)
        part = view.isel(treatment=treatment, lag=lag)
        key = _bands(drawn, part, dim, upright, left if upright else bottom)
        if lag:
            (drawn.sharex if upright else drawn.sharey)(sheet.axes[panel - lag])
        axis, shown = (drawn.xaxis, bottom) if upright else (drawn.yaxis, left)
        _value_axis(axis, view.label(treatment), shown)
        titles.append(view.title(treatment, lag))
    return sheet.finish(view, titles, key=key)


def forest(view: View, ax: Any, names: np.ndarray) -> Figure:
    """Draw a row for each named place, in a panel for each treatment and lag."""
    treatments, lags = view.shape
    groups, count = (1, treatments * lags) if treatments * lags < 5 else view.shape
    columns = min(count, 4)
    height = 0.7 + groups * -(-count // columns) * (0.8 + max(0.8, 0.21 * len(names)))
    size = (WIDTH if columns > 1 else 5.5, min(height, HEIGHT * groups))
    sheet, titles = Sheet(ax, groups, count, columns, size), []
    for panel, (treatment, lag) in enumerate(np.ndindex(view.shape)):
        drawn, (left, bottom) = sheet.axes[panel], sheet.outer(panel)
        tables, key = _tables(view.isel(treatment=treatment, lag=lag)), {}
        for i, (kind, table) in enumerate(tables.items()):
            rows = np.arange(len(names)) + 0.36 * (i - (len(tables) - 1) / 2)
            key[f"{kind}, {style.interval(table)}"] = _rows(drawn, rows, table, kind)
        key[f"not significant (FDR {100 * view.effect.attrs['fdr']:g}%)"] = _sample(
            style.GREY, "o", "none", "white"
        )
        for row in range(1, len(names), 2):
            drawn.axhspan(row - 0.5, row + 0.5, color="0.955", linewidth=0, zorder=-1)
        style.zero_line(drawn, vertical=True)
        drawn.set_ylim(len(names) - 0.5, -0.5)
        style.dimension(drawn.yaxis, view.effect[view.dims[0]], names, left)
        drawn.tick_params(axis="y", length=0)
        drawn.spines["left"].set_visible(False)
        if lag:
            drawn.sharex(sheet.axes[panel - lag])
        _value_axis(drawn.xaxis, view.label(treatment), bottom)
        titles.append(view.title(treatment, lag))
    return sheet.finish(view, titles, key=key)


def _tables(view: View) -> dict[str, xr.Dataset]:
    both = zip(_LOOKS, (view.effect, view.unadjusted), strict=True)
    return {kind: table for kind, table in both if table is not None}


def _bands(ax: Any, view: View, dim: Hashable, upright: bool, labelled: bool) -> dict[str, Any]:
    """Draw curves with their bands along ``dim``, and return the legend's entries."""
    key = {}
    for kind, table in _tables(view).items():
        table, (colour, marker, dashes) = table.sortby(dim), _LOOKS[kind]
        along, first = table[dim].values, kind == "adjusted"
        fill = ax.fill_betweenx if upright else ax.fill_between
        shade = {"color": colour, "alpha": 0.25 if first else 0.1, "linewidth": 0}
        band = fill(along, table.lower.values, table.upper.values, zorder=1 + first / 2, **shade)
        points = (along, table.estimate.values)[:: -1 if upright else 1]
        look = {"color": colour, "linestyle": dashes, "markersize": 3, "zorder": 2 + first}
        (line,) = ax.plot(*points, marker=marker if len(along) <= _MARKED else "", **look)
        line.set(label=kind, linewidth=1.5 if first else 1.1)
        key[f"{kind}, {style.interval(table)}"] = (band, line)
    style.zero_line(ax, vertical=upright)
    ax.margins(**{"y" if upright else "x": 0.02})
    style.dimension(ax.yaxis if upright else ax.xaxis, table[dim], None, labelled)
    return key


def _pair(ax: Any, view: View) -> dict[str, Any]:
    """Draw one lag as points with intervals, and return the legend's entries."""
    tables, key = _tables(view), {}
    for x, (kind, table) in enumerate(tables.items()):
        (colour, marker, _), value = _LOOKS[kind], table.estimate.item()
        ax.vlines(x, table.lower.values, table.upper.values, color=colour, linewidth=1.8)
        ax.plot(x, value, marker, color=colour, label=kind)
        place = {"xytext": (8, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(f"{value:.3g}".replace("-", "−"), (x, value), color=colour, size=9, **place)
        key[f"{kind}, {style.interval(table)}"] = _sample(colour, marker, "-", colour)
    style.zero_line(ax)
    ax.set_xlim(-0.7, len(tables) - 0.3)
    ax.set_xticks(range(len(tables)), list(tables), fontsize="small")
    return key


def _rows(ax: Any, rows: np.ndarray, table: xr.Dataset, kind: str) -> Any:
    """Draw an interval and a point in each row, and return the legend's entry."""
    colour, marker, _ = _LOOKS[kind]
    ax.hlines(rows, table.lower.values, table.upper.values, color=colour, linewidth=1.2)
    faces = np.where(table.significant.values, colour, "white")
    look = {"edgecolors": colour, "linewidths": 1, "zorder": 3, "label": kind}
    ax.scatter(
        table.estimate.values, rows, 18 if marker == "o" else 13, faces, marker=marker, **look
    )
    return _sample(colour, marker, "-", colour)


def _sample(colour: str, marker: str, dashes: str, face: str) -> Any:
    from matplotlib.lines import Line2D

    return Line2D([], [], color=colour, ls=dashes, marker=marker, mfc=face, markersize=4.5)


def _value_axis(axis: Any, label: str, shown: bool) -> None:
    axis.axes.spines[["top", "right"]].set_visible(False)
    axis.axes.ticklabel_format(axis=axis.axis_name, scilimits=(-3, 4), useOffset=False)
    axis.set_tick_params(labelsize="small", label1On=shown)
    axis.get_offset_text().set(fontsize="small", visible=shown)
    if shown:
        length = style.size_in_points(axis.axes)[int(axis.axis_name == "y")]
        axis.set_label_text(style.fitted(label, length), fontsize="small")
