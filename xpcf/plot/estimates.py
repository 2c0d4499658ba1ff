"""Effects side by side: by adjustment, by group, and an observed one among a model's members."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.calendars import Dates
from xpcf.inputs.dates import interpret
from xpcf.plot import style
from xpcf.plot.style import Axes, Figure

FIELD, PAST = "the field", "the field's\npast only"
_COLUMNS = ["estimate", "lower", "upper"]
# An axis has room for so many labels upright, and for so many letters side by side.
_UPRIGHT, _LETTERS = 50, 85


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
    style.title(ax, f"Effect, with {style.interval(table)}s")
    return figure


def effect_by(table: xr.Dataset, overall: xr.Dataset, ax: Axes | None) -> Figure:
    """Draw the effect in each group, over the pooled effect.

    ``table`` lies along ``window`` or one or two dimensions of groups, of which empty ones are NaN.
    """
    dims, interval = table.estimate.dims, style.interval(overall)
    figure, ax = style.canvas(ax, (7.2 if table.estimate.size > 16 else 5.5, 3.5))
    if dims == ("window",):
        own = _windows(ax, table)
    else:
        own = _points(ax, *_places(ax, table), style.BLUE)
    key = {style.text(f"each {dims[-1]}, {interval}"): own}
    key[f"pooled, {interval}"] = _level(ax, overall, style.GREY, "--")
    words = style.text("Effect by " + " and ".join(map(str, dims)))
    if np.isfinite(p := float(table.homogeneity)):
        words += "; test of equal effects: " + ("p < 0.001" if p < 0.001 else f"p = {p:.2g}")
    _finish(ax, overall, words, key)
    return figure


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
    figure, ax = style.canvas(ax, (7.2 if count > 16 else 5.5, 3.5))
    places = np.arange(count) + (np.arange(count) >= below)
    key = {f"members, {style.interval(overall)}": _points(ax, places, values, style.BLUE)}
    key["pooled"] = _level(ax, overall, style.GREY, "--")
    seen = _points(ax, np.array([below]), _values(observed), style.ORANGE, "D", 6)
    key[f"observed, {style.interval(observed)}"] = seen
    ax.set(xticks=[], xlim=(-1, count + 1), xlabel="members, in order of their effect")
    rank = {0: f"below all {count}", count: f"above all {count}"}.get(below)
    rank = rank or f"above {below} of {count}"
    _finish(ax, overall, f"The observed effect is {rank} members", key)
    return figure


def _values(table: xr.Dataset) -> np.ndarray:
    """Return the estimates and the two ends of their intervals, as three rows."""
    return np.array(
        [table[name].transpose(*table.estimate.dims).values.ravel() for name in _COLUMNS]
    )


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
    ax.set(xlim=(-0.7, places[-1] + 0.7), xlabel=style.text(dims[0]))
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


def _level(ax: Axes, table: xr.Dataset, colour: str, dashes: str) -> Any:
    """Draw one effect and its interval across the panel."""
    ends = float(table.lower), float(table.upper)
    band = ax.axhspan(*ends, color=colour, alpha=0.18, linewidth=0, zorder=0)
    return band, ax.axhline(float(table.estimate), color=colour, ls=dashes, lw=1, zorder=1)


def _finish(ax: Axes, overall: xr.Dataset, title: str, key: dict[str, Any]) -> None:
    style.zero_line(ax)
    ax.set_ylabel(style.label(overall.estimate, 36))
    ax.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
    style.legend_above(ax, len(key), key)
    style.title(ax, title)
