"""The causal diagram of a fit, with its coefficients."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot import style
from xpcf.plot.style import Axes, Figure


def graph(
    chosen: xr.Dataset, effect: xr.Dataset, spread: dict[str, float], ax: Axes | None
) -> Figure:
    """Draw the confounders, the two series and the standardised coefficient of each arrow."""
    count = chosen.sizes["component"]
    figure, ax = style.canvas(ax, (max(5.5, 2.0 * count), 3.2))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    nodes = {
        role: _node(ax, x, 0.15, style.text(effect.attrs[role], 16), "solid")
        for role, x in (("treatment", 0.14), ("outcome", 0.86))
    }
    for i in range(count):
        hidden = _node(ax, (i + 0.5) / count, 0.88, f"confounder {i}", "dashed")
        for role, node in nodes.items():
            value = float(chosen[f"{role}_coefficient"][i]) / spread[role]
            _arrow(ax, hidden, node, f"{value:.2f}", style.GREY, 0.5 if count == 1 else 0.17)
    scale = spread["treatment"] / spread["outcome"]
    value, lower, upper = (scale * float(effect[name]) for name in ("estimate", "lower", "upper"))
    words = f"{value:.2f} ({lower:.2f} to {upper:.2f})"
    _arrow(ax, nodes["treatment"], nodes["outcome"], words, style.BLUE, 0.5)
    style.title(ax, "Causal graph, with standardised coefficients")
    return figure


def _node(ax: Axes, x: float, y: float, name: str, outline: str) -> Any:
    box = {"boxstyle": "round,pad=0.5", "fc": "white", "ec": "0.2", "ls": outline}
    return ax.text(x, y, name, ha="center", va="center", bbox=box)


def _arrow(ax: Axes, cause: Any, effect: Any, words: str, colour: str, along: float) -> None:
    start, end = cause.get_position(), effect.get_position()
    ends = {"patchA": cause.get_bbox_patch(), "patchB": effect.get_bbox_patch()}
    ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, **ends}, zorder=4)
    x, y = np.add(start, along * np.subtract(end, start))
    backing = {"fc": "white", "ec": "none", "pad": 1.5}
    ax.text(x, y, words, color=colour, ha="center", va="center", bbox=backing, zorder=5)
