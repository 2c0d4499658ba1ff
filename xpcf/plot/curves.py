"""The figure of a dose-response curve."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.kernels import BACK_DOOR, SINGLE_PROXY, UNADJUSTED
from xpcf.plot import style
from xpcf.plot.style import Axes, Figure


def _label(method: str) -> str:
    plain = {BACK_DOOR: "adjusted", UNADJUSTED: "unadjusted"}
    return plain.get(method, f"adjusted by {method.upper()}")


def curve(table: xr.Dataset, observed: xr.DataArray, ax: Axes | None) -> Figure:
    """Draw the curve, its band and the unadjusted curve; grey marks where data are few."""
    figure, ax = style.canvas(ax, (6.0, 4.0))
    table = table.sortby("treatment")
    x, points = table.treatment.values, table.attrs["discrete"] or table.sizes["treatment"] < 4
    if "confidence" in table.attrs:
        band = f"{100 * table.attrs['confidence']:g}% {table.attrs['band']} band"
        if points:
            ax.vlines(x, table.lower, table.upper, color=style.BLUE, alpha=0.4, lw=4, label=band)
        else:
            ax.fill_between(
                x, table.lower, table.upper, color=style.BLUE, alpha=0.2, lw=0, label=band
            )
    label = _label(table.attrs["method"])
    ax.plot(x, table.estimate, "o" if points else "-", color=style.BLUE, label=label)
    if SINGLE_PROXY in table:
        label = _label(SINGLE_PROXY)
        ax.plot(x, table[SINGLE_PROXY], "^" if points else "-.", color="0.15", label=label)
    if table.attrs["method"] != UNADJUSTED:
        ax.plot(
            x, table.unadjusted, "s" if points else "--", color=style.ORANGE, label="unadjusted"
        )
    floor = ax.get_xaxis_transform()
    thin = table.support.values < table.support.attrs["extrapolation_below"]
    if points:
        ax.set_xticks(x)
        ax.margins(x=0.2)
    else:
        used = observed.values[np.isfinite(observed.values)]
        rug = np.quantile(used, np.linspace(0, 1, min(used.size, 300)), method="nearest")
        ax.vlines(rug, 0, 0.025, transform=floor, color="0.3", linewidth=0.4)
        ax.margins(x=0)
    if thin.any():
        grey: dict[str, Any] = {"color": "0.92", "zorder": 0, "label": "few data: extrapolation"}
        ax.fill_between(x, 0, 1, thin | np.append(thin[1:], False), transform=floor, **grey)
    ax.set(xlabel=style.label(table.treatment), ylabel="mean " + style.label(table.estimate, 40))
    ax.legend(frameon=False)
    style.title(ax, "Dose-response curve")
    return figure
