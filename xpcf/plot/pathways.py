"""The paths of a response to one series, as a diagram with the numbers on its arrows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot import layers, style
from xpcf.plot.estimates import arrow, node
from xpcf.plot.style import Figure


def diagram(table: xr.Dataset, ax: Any, at: Mapping[str, Any]) -> Figure:
    """Draw a table along ``path``: the total, the direct path, and then each mediator's.

    Of the other labels that ``at`` leaves, those with the largest total are drawn.
    """
    table = table.isel(layers.locate(table.estimate, at, exact=table.estimate.dims))
    total = abs(table.standardised.isel(path=0)).fillna(0)
    place = dict(zip(total.dims, np.unravel_index(total.values.argmax(), total.shape), strict=True))
    where = ", ".join(f"{dim} {table[dim].values[place[dim]]}" for dim in total.dims)
    table = table.isel(place)
    where += f"; the largest of {total.size} totals" * (total.size > 1)
    names = table.attrs | ({"treatment": table.treatment.item()} if "treatment" in place else {})
    names["treatment"] = f"{names.get('season', '')} {names['treatment']}".strip()
    count = table.sizes["path"] - 2
    ax = style.canvas(ax, (6.5, 1.9 + 1.15 * count))
    ax.set(xlim=(0, 1), ylim=(-0.45, count + 0.5))
    ax.set_axis_off()
    cause, effect = (
        node(ax, x, 0, style.text(names[role], 16), "solid")
        for role, x in (("treatment", 0.08), ("outcome", 0.92))
    )
    arrow(ax, cause, effect, f"direct: {_standardised(table.isel(path=1))}", style.BLUE, 0.5)
    for i in range(1, count + 1):
        path = table.isel(path=i + 1)
        between = node(ax, 0.5, i, style.text(path.path.item(), 24), "solid")
        arrow(ax, cause, between, _number(path.to_mediator), style.GREY, 0.55)
        arrow(ax, between, effect, _number(path.from_mediator), style.GREY, 0.45)
        above = {"xytext": (0, 17), "textcoords": "offset points", "ha": "center"}
        ax.annotate(f"this path: {_standardised(path)}", (0.5, i), color=style.BLUE, **above)
    ax.text(0.5, -0.4, f"total: {_standardised(table.isel(path=0))}", ha="center", weight="bold")
    return style.finish(
        ax, style.text(f"Standardised paths, with {style.interval(table)}s ({where})", 80)
    )


def _number(value: Any) -> str:
    return f"{float(value):.2f}".replace("-", "−")


def _standardised(row: xr.Dataset) -> str:
    scale = row.standardised / row.estimate
    value, lower, upper = (_number(scale * row[name]) for name in ("estimate", "lower", "upper"))
    return f"{value} ({lower} to {upper})"
