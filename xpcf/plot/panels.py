"""The effect under each adjustment."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ADJUSTMENTS = {"none": "nothing", "selected": "named\nconfounders", "all": "the field"}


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
            "fontsize": "small",
            "bbox": {"facecolor": "white", "linewidth": 0, "pad": 0.5},
        }
        ax.annotate(
            f"{float(row.estimate):.2g}".replace("-", "−"), (float(row.estimate), y), **place
        )
    style.zero_line(ax, vertical=True)
    ax.set_yticks(range(3), ADJUSTMENTS.values())
    ax.set(ylim=(2.5, -0.7), ylabel="adjusted for", xlabel=style.label(table.estimate, 40))
    ax.tick_params(axis="y", length=0)
    ax.ticklabel_format(axis="x", scilimits=(-3, 4))
    style.title(ax, f"Effect, with {100 * table.attrs['confidence']:g}% intervals")
    return figure
