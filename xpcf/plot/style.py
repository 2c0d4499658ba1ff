"""Colours, labels and canvases that all figures share. Nothing here touches rcParams."""

import re
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:  # Importing xpcf must not load Matplotlib.
    Axes = Figure = Any

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"
CYCLE = (BLUE, ORANGE, GREEN, PURPLE, GREY)
DIVERGING = "RdBu_r"
NO_DATA = "0.85"  # White is zero, so where there are no data must be grey.
_PRESSURE = ("pa", "hpa", "mb", "mbar", "millibar", "millibars")
_LEVELS = ("level", "lev", "plev", "pressure", "pressure_level", "depth")
# In inches: the text of a journal's page.
WIDTH, HEIGHT = 7.2, 9.0
# The mean width of a letter, as a share of the font's size; what a capital adds to that; and
# the fewest letters to a line.
_LETTER, _CAPITAL, _SHORTEST = 0.52, 0.2, 16
# An axis has room for about this many names.
_NAMES = 50
# Tells the legend under one of our figures from any that a caller adds.
OUR_LEGEND = "xpcf-legend"


def text(value: Any, width: int = 60) -> str:
    """Make users' text safe from Matplotlib, which reads $...$ as mathematics."""
    return textwrap.fill(str(value), width).replace("$", r"\$")


def wrap(words: str, width: float, size: float) -> str:
    """Make words safe, and wrap them to a ``width`` in points for a font of this ``size``."""
    capitals = sum(map(str.isupper, words)) / max(len(words), 1)
    return text(words, max(_SHORTEST, int(width / ((_LETTER + _CAPITAL * capitals) * size))))


def entry(value: Any, width: int = 60) -> str:
    """Make users' text safe for a legend, which hides a name that starts with an underscore."""
    return " " * str(value).startswith("_") + text(value, width)


def sentence(words: str) -> str:
    """Start with a capital."""
    return words[:1].upper() + words[1:]


def label(variable: xr.DataArray, width: int = 60) -> str:
    """Return a variable's name and units."""
    name, units = variable.attrs.get("long_name", variable.name), variable.attrs.get("units", "1")
    return _wrapped(str(name) if units == "1" else f"{name} [{units}]", width)


def interval(table: xr.Dataset) -> str:
    """Return the name of a table's intervals."""
    return f"{100 * table.attrs['confidence']:g}% interval"


def fitted(words: str, points: float) -> str:
    """Make a label safe, and wrap it to a length in points, by choice before its units."""
    return _wrapped(words, max(16, int(points / 4.5)))


def _wrapped(words: str, width: int) -> str:
    parts = [words] if len(words) <= width else re.split(r" (?=\[)", words, maxsplit=1)
    return "\n".join(text(part, width) for part in parts)


def new_figure(size: tuple[float, float]) -> Figure:
    """Open a figure."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def canvas(ax: Axes | None, size: tuple[float, float] = (6.0, 3.6)) -> Axes:
    """Return the axes to draw on, new if none are given."""
    ax = new_figure(size).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def given_axes(ax: Any) -> list[Any]:
    """List the caller's axes: none, one or several."""
    given = [] if ax is None else list(np.ravel(np.array(ax, dtype=object)))
    if not all(hasattr(each, "get_subplotspec") for each in given):
        raise InputError(f"ax takes Matplotlib axes, not {ax!r}.")
    if any(each.figure is None for each in given):
        raise InputError(
            "An earlier figure has taken the place of this ax. To draw on its panels again, pass "
            "those: ax=figure.axes."
        )
    return given


def subplots(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> Any:
    """Return a grid on a new figure or in the place of one subplot; None for any other ``ax``."""
    if not (given := given_axes(ax)):
        return new_figure(size).add_gridspec(rows, columns)
    if len(given) > 1 or given[0].get_subplotspec() is None:
        return None
    if given[0].has_data():
        raise InputError(
            f"This figure has {rows * columns} panels, which would take the place of what this ax "
            "shows. Pass an empty one, or one for each panel."
        )
    spacing = {} if figure_of(given[0]).get_layout_engine() else {"wspace": 0.15, "hspace": 0.4}
    grid = given[0].get_subplotspec().subgridspec(rows, columns, **spacing)
    given[0].remove()
    return grid


def figure_of(ax: Axes) -> Figure:
    """Return the figure that holds ``ax``, through any subfigures."""
    assert ax.figure is not None
    return ax.figure.figure


def finish(ax: Axes, title: str) -> Figure:
    """Set a title that is already safe, and return the figure."""
    ax.set_title(title, loc="left", fontsize="medium")
    return figure_of(ax)


def footnote(ax: Axes, note: str, own: bool) -> None:
    """Write a note under a figure of our ``own``, or else under one of the caller's axes."""
    figure = figure_of(ax)
    if note and own:
        words = wrap(note, figure.get_figwidth() * 72, 8)
        figure.supxlabel(words, x=0.01, ha="left", fontsize=8, color="0.25")
    elif note:
        below: dict[str, Any] = {"xytext": (0, -32 if ax.get_xlabel() else -18), "va": "top"}
        below |= {"xycoords": "axes fraction", "textcoords": "offset points"}
        ax.annotate(wrap(note, size_in_points(ax)[0], 8), (0, 0), fontsize=8, **below)


def thinned(name: Any, step: int) -> str:
    """Name an axis, and say so if only some of its labels fit."""
    return text(str(name) + f" (one in {step} is named)" * (step > 1))


def legend_above(ax: Axes, columns: int, key: dict[str, Any] | None = None) -> None:
    """Put a legend, of ``key`` or of what is labelled, in room made for it above the data."""
    handles, labels = (list(key.values()), list(key)) if key else ax.get_legend_handles_labels()
    width, height = size_in_points(ax)
    columns = columns if width > 4.4 * sum(len(each) + 5 for each in labels[:columns]) else 1
    share = min(0.45, 13 * -(-len(labels) // columns) / height)
    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / (1 - share))
    look: dict[str, Any] = {"frameon": False, "fontsize": "small", "borderaxespad": 0}
    tight: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.4, "labelspacing": 0.2}
    ax.legend(handles, labels, loc="upper left", ncols=columns, **look, **tight)


def zero_line(ax: Axes, vertical: bool = False) -> None:
    """Mark zero."""
    (ax.axvline if vertical else ax.axhline)(0, color="0.6", linewidth=0.8, zorder=0)


def nothing_found(ax: Axes) -> Figure:
    """Fill a panel that would show a confounder, and return the figure."""
    ax.text(0.5, 0.5, "No confounder was found", ha="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return figure_of(ax)


def size_in_points(ax: Axes) -> np.ndarray:
    """Return the width and the height of the axes."""
    return np.multiply(ax.get_position().size, ax.figure.bbox.size) * 72 / figure_of(ax).dpi


def is_vertical(coord: xr.DataArray) -> bool:
    """Tell whether a coordinate is a height, a depth or a pressure."""
    return _points_down(coord) or "positive" in coord.attrs or coord.name in ("height", "altitude")


def _points_down(coord: xr.DataArray) -> bool:
    if "positive" in coord.attrs:
        return str(coord.attrs["positive"]).lower() == "down"
    return str(coord.attrs.get("units")).lower() in _PRESSURE or coord.name in _LEVELS


def dimension(axis: Any, coord: xr.DataArray, names: np.ndarray | None, shown: bool) -> None:
    """Give an axis the ticks of a dimension and, if ``shown``, their labels and its name."""
    from matplotlib.ticker import MaxNLocator

    upright, words = axis.axis_name == "y", label(coord, 40)
    if names is not None:
        step = -(-len(names) // (_NAMES if upright else _NAMES // 3))
        labels = [text(name, 200) for name in names[::step]]
        axis.set_ticks(np.arange(0, len(names), step), labels, rotation=0 if upright else 90)
        words = thinned(coord.name, step) * (step > 1)
    elif coord.dtype.kind in "iu":
        steps = [1, 2, 3, 6, 10] if coord.name == "lag" else [1, 2, 5, 10]
        axis.set_major_locator(MaxNLocator("auto", steps=steps, integer=True, min_n_ticks=1))
    if upright and (names is not None or _points_down(coord)):
        axis.set_inverted(True)
    axis.set_tick_params(labelsize="small", label1On=shown)
    if shown and words:
        words = words.replace("degrees_north", "°N").replace("degrees_east", "°E")
        axis.set_label_text(words, fontsize="small")
