"""The effect under each adjustment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FIELD, PAST = "the field", "the field's\npast only"


def effect_rows(
    table: xr.Dataset, named: bool, given_past: xr.Dataset | None
) -> dict[str, xr.Dataset]:
    """Label a fit's estimates by what they are adjusted for. ``named`` confounders get a row."""
    labels = {"none": "nothing", "selected": "named\nconfounders", "all": FIELD}
    rows = {
        text: table.sel(adjustment=key)
        for key, text in labels.items()
        if named or key != "selected"
    }
    return rows if given_past is None else rows | {PAST: given_past}


def effects(rows: Mapping[str, xr.Dataset], ax: Axes | None) -> Figure:
    """Draw the estimate and interval of each of the `effect_rows`."""
    figure, ax = style.canvas(ax, (5.0, 2.6))
    for y, (label, row) in enumerate(rows.items()):
        colour = style.BLUE if label in (FIELD, PAST) else style.GREY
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
    ax.set_yticks(range(len(rows)), rows)
    table = rows[FIELD]
    ax.set(
        ylim=(len(rows) - 0.5, -0.7), ylabel="adjusted for", xlabel=style.label(table.estimate, 40)
    )
    ax.tick_params(axis="y", length=0)
    ax.ticklabel_format(axis="x", scilimits=(-3, 4))
    style.title(ax, f"Effect, with {100 * table.attrs['confidence']:g}% intervals")
    return figure
