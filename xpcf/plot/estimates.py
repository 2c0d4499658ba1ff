"""Figures of one panel, each from a table of estimates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.kernels import BACK_DOOR, SINGLE_PROXY, UNADJUSTED
from xpcf.errors import InputError
from xpcf.inputs.calendars import Dates
from xpcf.inputs.dates import interpret
from xpcf.plot import style
from xpcf.plot.style import Axes, Figure

FIELD, KNOWN, PAST = "the field", "any covariates\nand the past", "the field's\npast only"
# An axis has room for so many labels upright, and for so many letters side by side.
_UPRIGHT, _LETTERS = 50, 85


def effect_rows(
    table: xr.Dataset, named: bool, given_past: xr.Dataset | None, field: bool
) -> dict[str, xr.Dataset]:
    """Label a fit's estimates by what they are adjusted for. ``named`` confounders get a row."""
    labels = {"none": "nothing", "selected": "named\nconfounders", "all": FIELD if field else KNOWN}
    rows = {
        text: table.sel(adjustment=key)
        for key, text in labels.items()
        if named or key != "selected"
    }
    return rows if given_past is None else rows | {PAST: given_past}


def effects(rows: Mapping[str, xr.Dataset], ax: Axes | None) -> Figure:
    """Draw the estimate and interval of each of the `effect_rows`."""
    ax = style.canvas(ax, (5.0, 2.6))
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
    for y, (label, row) in enumerate(rows.items()):
        value, colour = float(row.estimate), style.BLUE if label in (FIELD, KNOWN) else style.GREY
        # It answers another question, and must not look like a second opinion.
        other = label == PAST
        ax.plot([row.lower, row.upper], [y, y], ":" if other else "-", color=colour, linewidth=2)
        ax.plot(value, y, "o", color=colour, markerfacecolor="white" if other else colour)
        words = f"{value:.2g}".replace("-", "−") + ", driver left in" * other
        # The longer words run toward the middle, clear of the labels and of the page's edge.
        side = ("left" if value < np.mean(ax.get_xlim()) else "right") if other else "center"
        above = {"xytext": ({"left": -12, "right": 12, "center": 0}[side], 6), "ha": side}
        look: dict[str, Any] = {"color": colour, "fontsize": "small", "bbox": backing, **above}
        ax.annotate(words, (value, y), textcoords="offset points", **look)
    style.zero_line(ax, vertical=True)
    ax.set_yticks(range(len(rows)), rows)
    table = next(iter(rows.values()))
    ax.set(
        ylim=(len(rows) - 0.5, -0.7), ylabel="adjusted for", xlabel=style.label(table.estimate, 40)
    )
    ax.tick_params(axis="y", length=0)
    ax.ticklabel_format(axis="x", scilimits=(-3, 4))
    return style.finish(ax, f"Effect{_when(table)}, with {style.interval(table)}s")


def _when(table: xr.Dataset) -> str:
    return f" ({when})" if (when := table.attrs.get("when")) else ""


def effect_by(table: xr.Dataset, overall: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw the effect in each group, over the pooled effect.

    ``table`` lies along ``window`` or one or two dimensions of groups, of which empty ones are NaN.
    """
    dims, interval = table.estimate.dims, style.interval(overall)
    ax = style.canvas(ax, (7.2 if table.estimate.size > 16 else 5.5, 3.5))
    if dims == ("window",):
        own = _windows(ax, table)
    else:
        own = _points(ax, *_places(ax, table), style.BLUE)
    key = {style.text(f"each {dims[-1]}, {interval}"): own}
    key[f"pooled, {interval}"] = _pooled(ax, overall)
    words = style.text("Effect by " + " and ".join(map(str, dims)) + _when(overall))
    if np.isfinite(p := float(table.homogeneity)):
        words += "; test of equal effects: " + ("p < 0.001" if p < 0.001 else f"p = {p:.2g}")
    return _finish(ax, overall, words, key)


def among_members(
    table: xr.Dataset, overall: xr.Dataset, observed: xr.Dataset, ax: Axes | None
) -> Figure:
    """Draw an observed effect at its rank among the effects of an ensemble's members.

    ``table`` lies along the members' dimensions, and ``overall`` is pooled over them.
    """
    if observed.estimate.ndim:
        raise InputError(f"The observed effect must be one number, not {dict(observed.sizes)}.")
    units = [each.estimate.attrs.get("units") for each in (overall, observed)]
    if None not in units and units[0] != units[1]:
        raise InputError(
            f"The members' effect is in {units[0]!r}, but the observed one is in {units[1]!r}; "
            "convert the series, set their units attributes to match, and fit again."
        )
    values = _values(table)
    values = values[:, np.argsort(values[0])[: np.isfinite(values[0]).sum()]]
    count, below = values.shape[1], int((values[0] < float(observed.estimate)).sum())
    ax = style.canvas(ax, (7.2 if count > 16 else 5.5, 3.5))
    places = np.arange(count) + (np.arange(count) >= below)
    key = {f"members, {style.interval(overall)}": _points(ax, places, values, style.BLUE)}
    key["pooled"] = _pooled(ax, overall)
    seen = _points(ax, np.array([below]), _values(observed), style.ORANGE, "D", 6)
    key[f"observed, {style.interval(observed)}"] = seen
    ax.set(xticks=[], xlim=(-1, count + 1), xlabel="members, in order of their effect")
    rank = {0: f"below all {count}", count: f"above all {count}"}.get(below)
    rank = rank or f"above {below} of {count}"
    return _finish(ax, overall, f"The observed effect{_when(overall)} is {rank} members", key)


def _values(table: xr.Dataset) -> np.ndarray:
    """Return the estimates and the two ends of their intervals, as three rows."""
    return table[["estimate", "lower", "upper"]].to_dataarray().values.reshape(3, -1)


def _places(ax: Axes, table: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Label the axis with the groups, and return their places along it and their values."""
    values, dims = _values(table), table.estimate.dims
    labels = [str(label) for label in table[dims[0]].values]
    places = ticks = np.arange(values.shape[1], dtype=float)
    if len(dims) > 1:  # Each model's members stand together under its name.
        known = np.isfinite(values[0])
        models = np.repeat(np.arange(len(labels)), len(known) // len(labels))[known]
        filled, models = np.unique(models, return_inverse=True)
        values, places = values[:, known], np.arange(len(models)) + models
        ticks = np.bincount(models, places) / np.bincount(models)
        labels = [labels[i] for i in filled]
        for edge in places[1:][np.diff(models) > 0] - 1:
            ax.axvline(edge, color="0.85", linewidth=0.6, zorder=0)
    longest = max(map(len, labels)) + 1
    slots = (places[-1] + 1) / np.diff(ticks).min(initial=places[-1] + 1)
    upright = longest > 3 and longest * slots > _LETTERS
    # Names of models cannot be guessed from their neighbours, so none is left out.
    room = _UPRIGHT if upright else _LETTERS / longest
    step = 1 if len(dims) > 1 else int(np.ceil(slots / room))
    shown = [style.text(label, 200) for label in labels[::step]]
    ax.set_xticks(ticks[::step], shown, rotation=90 if upright else 0, fontsize="small")
    within = [
        f"; in each, {d} runs from {table[d].values[0]} to {table[d].values[-1]}" for d in dims
    ]
    ax.set_xlabel(style.thinned(f"{dims[0]}{''.join(within[1:])}", step))
    ax.set_xlim(-0.7, places[-1] + 0.7)
    return places, values


def _points(
    ax: Axes, x: np.ndarray, values: np.ndarray, colour: str, marker: str = "o", size: float = 4
) -> Any:
    ax.vlines(x, values[1], values[2], color=colour, linewidth=size / 3.5)
    return ax.plot(x, values[0], marker, color=colour, markersize=size)[0]


def _windows(ax: Axes, table: xr.Dataset) -> Any:
    times = interpret(table["window"], "the windows")
    x = times.years() if isinstance(times, Dates) else times
    estimate, lower, upper = _values(table)
    ax.set_xlabel(table["window"].attrs.get("long_name", "middle of the window"))
    ax.ticklabel_format(axis="x", useOffset=False)
    if len(x) == 1:
        return _points(ax, x, _values(table), style.BLUE)
    ax.margins(x=0)
    band = ax.fill_between(x, lower, upper, color=style.BLUE, alpha=0.22, linewidth=0)
    return band, ax.plot(x, estimate, color=style.BLUE)[0]


def _pooled(ax: Axes, table: xr.Dataset) -> Any:
    """Draw one effect and its interval across the panel."""
    ends = float(table.lower), float(table.upper)
    band = ax.axhspan(*ends, color=style.GREY, alpha=0.18, linewidth=0, zorder=0)
    return band, ax.axhline(float(table.estimate), color=style.GREY, ls="--", lw=1, zorder=1)


def _finish(ax: Axes, overall: xr.Dataset, title: str, key: dict[str, Any]) -> Figure:
    style.zero_line(ax)
    ax.set_ylabel(style.label(overall.estimate, 36))
    ax.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
    style.legend_above(ax, len(key), key)
    return style.finish(ax, title)


def effect_by_rank(path: xr.Dataset, rank: int, ax: Axes | None) -> Figure:
    """Draw the effect as more components are adjusted for."""
    ax = style.canvas(ax)
    interval = style.interval(path)
    band: dict[str, Any] = {"color": style.BLUE, "alpha": 0.2, "linewidth": 0, "label": interval}
    ax.fill_between(path["rank"], path.lower, path.upper, **band)
    ax.plot(path["rank"], path.estimate, color=style.BLUE)
    ax.plot(rank, path.estimate.sel(rank=rank), "o", color=style.ORANGE, label="rank used")
    style.zero_line(ax)
    ax.set(xlabel="PCs adjusted for", ylabel=style.label(path.estimate, 36))
    ax.margins(x=0.01)
    ax.legend(frameon=False)
    return style.finish(ax, f"Effect against rank{_when(path)}")


def sensitivity(table: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw contours of the effect against the strength of a missed confounder."""
    ax = style.canvas(ax, (5.4, 4.6))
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
    return style.finish(ax, f"The effect{_when(table)}, given a confounder outside the field")


def placebo(table: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw the estimate among the effects of surrogate treatments."""
    ax = style.canvas(ax)
    ax.hist(table["null"], bins=35, color="0.75", label="surrogate treatments")
    real = f"real treatment (p = {float(table.pvalue):.2g})"
    ax.axvline(float(table.estimate), color=style.BLUE, linewidth=2, label=real)
    ax.set(xlabel=style.label(table.estimate), ylabel="draws")
    ax.margins(y=0.25)
    ax.legend(loc="upper left", framealpha=0.9, edgecolor="none")
    return style.finish(ax, f"Placebo test{_when(table)}")


def curve(table: xr.Dataset, observed: xr.DataArray, ax: Axes | None) -> Figure:
    """Draw the curve, its band and the unadjusted curve; grey marks where data are few."""
    ax = style.canvas(ax, (6.0, 4.0))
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
    label = _method_name(table.attrs["method"])
    ax.plot(x, table.estimate, "o" if points else "-", color=style.BLUE, label=label)
    if SINGLE_PROXY in table:
        label = _method_name(SINGLE_PROXY)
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
    return style.finish(ax, f"Dose-response curve{_when(table)}")


def _method_name(method: str) -> str:
    plain = {BACK_DOOR: "adjusted", UNADJUSTED: "unadjusted"}
    return plain.get(method, f"adjusted by {method.upper()}")


def causal_diagram(
    chosen: xr.Dataset, effect: xr.Dataset, spread: dict[str, float], ax: Axes | None
) -> Figure:
    """Draw the confounders, the two series and the standardised coefficient of each arrow."""
    count = chosen.sizes["component"]
    ax = style.canvas(ax, (max(5.5, 2.0 * count), 3.2))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    nodes = {
        role: node(ax, x, 0.15, style.text(effect.attrs[role], 16), "solid")
        for role, x in (("treatment", 0.14), ("outcome", 0.86))
    }
    for i in range(count):
        hidden = node(ax, (i + 0.5) / count, 0.88, f"confounder {i}", "dashed")
        for role, end in nodes.items():
            value = float(chosen[f"{role}_coefficient"][i]) / spread[role]
            arrow(ax, hidden, end, f"{value:.2f}", style.GREY, 0.5 if count == 1 else 0.17)
    scale = spread["treatment"] / spread["outcome"]
    value, lower, upper = (scale * float(effect[name]) for name in ("estimate", "lower", "upper"))
    words = f"{value:.2f} ({lower:.2f} to {upper:.2f})"
    arrow(ax, nodes["treatment"], nodes["outcome"], words, style.BLUE, 0.5)
    return style.finish(ax, f"Causal graph{_when(effect)}, with standardised coefficients")


def node(ax: Axes, x: float, y: float, name: str, outline: str) -> Any:
    """Draw a name in a box."""
    box = {"boxstyle": "round,pad=0.5", "fc": "white", "ec": "0.2", "ls": outline}
    return ax.text(x, y, name, ha="center", va="center", bbox=box)


def arrow(ax: Axes, cause: Any, effect: Any, words: str, colour: str, along: float) -> None:
    """Join two nodes, with some ``words`` so far ``along``."""
    start, end = cause.get_position(), effect.get_position()
    ends = {"patchA": cause.get_bbox_patch(), "patchB": effect.get_bbox_patch()}
    ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, **ends}, zorder=4)
    x, y = np.add(start, along * np.subtract(end, start))
    backing = {"fc": "white", "ec": "none", "pad": 1.5}
    ax.text(x, y, words, color=colour, ha="center", va="center", bbox=backing, zorder=5)
