"""Figures of the diagnostics."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot import style
from xpcf.plot.style import Axes, Figure


def effect_by_rank(path: xr.Dataset, rank: int, ax: Axes | None) -> Figure:
    """Draw the effect as more components are adjusted for."""
    figure, ax = style.canvas(ax)
    interval = style.interval(path)
    band: dict[str, Any] = {"color": style.BLUE, "alpha": 0.2, "linewidth": 0, "label": interval}
    ax.fill_between(path["rank"], path.lower, path.upper, **band)
    ax.plot(path["rank"], path.estimate, color=style.BLUE)
    ax.plot(rank, path.estimate.sel(rank=rank), "o", color=style.ORANGE, label="rank used")
    style.zero_line(ax)
    ax.set(xlabel="PCs adjusted for", ylabel=style.label(path.estimate, 36))
    ax.margins(x=0.01)
    ax.legend(frameon=False)
    style.title(ax, "Effect against rank")
    return figure


def sensitivity(table: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw contours of the effect against the strength of a missed confounder."""
    figure, ax = style.canvas(ax, (5.4, 4.6))
    marks = [table.robustness_value, table.found_treatment_r2, table.found_outcome_r2]
    reach = np.clip(1.4 * np.nanmax(marks), 0.1, 0.95)
    effect = table.estimate.sel(treatment_r2=slice(reach), outcome_r2=slice(reach))
    x, y, z = 100 * effect.treatment_r2, 100 * effect.outcome_r2, effect.values.T
    lines = ax.contour(x, y, z, colors=style.GREY, linewidths=0.6, linestyles="solid")
    ax.clabel(lines, fmt="%.2g", fontsize="small")
    ax.contour(x, y, z, [0], colors=style.ORANGE, linewidths=2)
    even = 100 * float(table.robustness_value)
    ax.plot(even, even, "o", color=style.ORANGE, label=f"explains it away ({even:.0f}% of each)")
    if not np.isnan(table.found_treatment_r2):
        found = [100 * min(float(share), reach) for share in marks[1:]]
        ax.plot(*found, "D", color=style.BLUE, label="as strong as the one found", clip_on=False)
    ax.set_xlabel("share of the treatment that it explains (%)")
    ax.set_ylabel("share of the outcome that it explains (%)")
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False, fontsize="small"
    )
    style.title(ax, "The effect, if a confounder outside the field were adjusted for")
    return figure


def placebo(table: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw the estimate among the effects of surrogate treatments."""
    figure, ax = style.canvas(ax)
    ax.hist(table["null"], bins=35, color="0.75", label="surrogate treatments")
    real = f"real treatment (p = {float(table.pvalue):.2g})"
    ax.axvline(float(table.estimate), color=style.BLUE, linewidth=2, label=real)
    ax.set(xlabel=style.label(table.estimate), ylabel="draws")
    ax.margins(y=0.25)
    ax.legend(loc="upper left", framealpha=0.9, edgecolor="none")
    style.title(ax, "Placebo test")
    return figure
