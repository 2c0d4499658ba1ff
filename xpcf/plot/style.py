"""Colours, labels and canvases that all figures share. Nothing here touches rcParams."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import xarray as xr

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"
CYCLE = (BLUE, ORANGE, GREEN, PURPLE, GREY)
DIVERGING = "RdBu_r"


def text(value: Any, width: int = 60) -> str:
    """Make users' text safe from Matplotlib, which reads $...$ as mathematics."""
    return textwrap.fill(str(value), width).replace("$", r"\$")


def label(variable: xr.DataArray, width: int = 60) -> str:
    """Return a variable's name and units."""
    name, units = variable.attrs.get("long_name", variable.name), variable.attrs.get("units", "1")
    return text(name if units == "1" else f"{name} [{units}]", width)


def new_figure(size: tuple[float, float]) -> Figure:
    """Open a figure."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def canvas(ax: Axes | None, size: tuple[float, float] = (6.0, 3.6)) -> tuple[Figure, Axes]:
    """Return the axes to draw on, new if none are given, and their figure."""
    ax = new_figure(size).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return figure_of(ax), ax


def figure_of(ax: Axes) -> Figure:
    """Return the figure that holds ``ax``, through any subfigures."""
    assert ax.figure is not None
    return ax.figure.figure


def title(ax: Axes, words: str) -> None:
    """Set a title that is already safe."""
    ax.set_title(words, loc="left", fontsize="medium")


def zero_line(ax: Axes, vertical: bool = False) -> None:
    """Mark zero."""
    (ax.axvline if vertical else ax.axhline)(0, color="0.6", linewidth=0.8, zorder=0)


def nothing_found(ax: Axes) -> None:
    """Fill a panel that would show a confounder."""
    ax.text(0.5, 0.5, "No confounder was found", ha="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
