"""The figures of an explanation: a series with its parts, maps of trends, and one year's split."""

from collections.abc import Mapping
from string import ascii_lowercase
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.calendars import Dates
from xpcf.inputs.dates import interpret
from xpcf.plot import colours, layers, style
from xpcf.plot.maps import aspect, draw_layer
from xpcf.plot.series import draw_line
from xpcf.plot.style import WIDTH, Figure


def explanation(
    parts: xr.Dataset,
    skill: xr.DataArray,
    trends: xr.Dataset,
    time: str,
    year: int | None,
    ax: Any,
    keywords: Mapping[str, Any],
) -> Figure:
    """Draw a series or maps, whichever ``keywords`` leave. The ``parts`` lie along ``time``."""
    at, options = colours.split_keywords(keywords)
    if time in at:
        raise InputError(f"Choose a time with year=, and not {time}=.")
    picked = {d: i[0] for d, i in layers.locate(parts.residual, at, exact=()).items()}
    picked |= {dim: 0 for dim in map(str, skill.dims) if skill.sizes[dim] == 1}
    picked |= layers.strongest(skill.isel(picked, missing_dims="ignore"))
    words = layers.describe(parts.residual, {d: i for d, i in picked.items() if parts.sizes[d] > 1})
    parts, skill = parts.isel(picked), skill.isel(picked, missing_dims="ignore")
    trends = trends.isel(picked, missing_dims="ignore")
    name = trends.attrs["outcome"] + f" ({', '.join(words)})" * bool(words)
    if year is None and skill.ndim:
        return _trends(skill, trends, name, ax, options)
    units, members = parts.residual.attrs.get("units", ""), set(parts.dims) - {time, *skill.dims}
    name += ", mean of the members" * bool(members)
    anomalies, years = _anomalies(parts.mean(members, keep_attrs=True) if members else parts, time)
    if year is None:
        return _series(anomalies.compute(), float(skill), trends, name, units, ax)
    if year not in years:
        span = f"{years.min():.0f} to {years.max():.0f}"
        raise InputError(f"year={year!r} was not explained; pass one from {span}.")
    split = anomalies.isel({time: years == year}).compute()
    steps = int(split.anomaly.count(time).max())
    usual = int(np.median(np.unique(years, return_counts=True)[1]))
    name += f" in {year}" + f", which has only {steps} of its {usual} steps" * (steps < usual)
    split = split.mean(time)
    if skill.ndim:
        shared = {"vmax": float(abs(split.to_array()).max())} | options
        panels = {key: (skill.copy(data=v.values), units, shared) for key, v in split.items()}
        return _maps(panels, name, ax)
    ax = style.canvas(ax, (4.5, 3.0))
    bars = ax.bar(
        [*map(str, split)], split.to_array().values, color=["0.3", style.BLUE, style.ORANGE]
    )
    ax.bar_label(bars, fmt="%.3g")
    ax.margins(y=0.15)
    ax.set_ylabel(style.text(units))
    style.zero_line(ax)
    return style.finish(ax, style.text(name, 48))


def _anomalies(parts: xr.Dataset, time: str) -> tuple[xr.Dataset, np.ndarray]:
    """Return the anomaly from each month's mean with its two parts, and each step's year."""
    times = interpret(parts[time], "the outcome")
    years, months = (
        (times.years() // 1, times.parts()[0] % 12)
        if isinstance(times, Dates)
        else (times, 0 * times)
    )
    # Yearly stamps may wander between months.
    months = months * (len(np.unique(years)) < len(years))
    groups = parts.residual.groupby(xr.DataArray(months, dims=time, name="_month"))
    residual = (groups - groups.mean()).drop_vars("_month")
    found = {
        "anomaly": parts.explained + residual,
        "explained": parts.explained,
        "residual": residual,
    }
    return xr.Dataset(found), np.asarray(years)


def _axes(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> list[Any]:
    given = style.given_axes(ax)
    if len(given) == rows * columns:
        return given
    if (grid := style.subplots(ax, rows, columns, size)) is None:
        raise InputError(
            f"This figure has {rows * columns} panels; give that many axes, or one subplot."
        )
    return [grid.figure.add_subplot(part) for part in grid]


def _series(
    parts: xr.Dataset, skill: float, trends: xr.Dataset, name: str, units: str, ax: Any
) -> Figure:
    upper, lower = _axes(ax, 2, 1, (WIDTH, 4.8))
    lower.sharex(upper)
    lower.sharey(upper)
    looks = {
        "anomaly": (upper, "0.3"),
        "explained": (upper, style.BLUE),
        "residual": (lower, style.ORANGE),
    }
    for (key, (panel, colour)), value in zip(looks.items(), trends.estimate.values, strict=True):
        label = f"{key}: trend {value:.2g} {trends.estimate.attrs['units']}".replace("-", "−")
        draw_line(panel, parts[key], color=colour, label=style.entry(label))
        panel.set_ylabel(style.text(units))
    upper.set_xlabel("")
    for panel in (upper, lower):
        style.zero_line(panel)
        style.legend_above(panel, 2)
    style.finish(lower, "")
    return style.finish(
        upper, style.text(f"{name}: {max(skill, 0):.0%} of the variance is explained", 90)
    )


def _trends(
    skill: xr.DataArray, trends: xr.Dataset, name: str, ax: Any, options: Mapping[str, Any]
) -> Figure:
    own = {"vmin": 0, "vmax": 1, "cmap": "viridis", "projection": options.get("projection")}
    shared = {"vmax": float(abs(trends.estimate).max())} | dict(options)
    panels = {"skill": (skill, "share of variance", own)}
    for part in trends.part.values:
        panels[f"{part} trend"] = (
            trends.estimate.sel(part=part, drop=True),
            trends.estimate.attrs["units"],
            shared,
        )
    return _maps(panels, name, ax)


def _maps(
    panels: Mapping[Any, tuple[xr.DataArray, str, Mapping[str, Any]]], name: str, ax: Any
) -> Figure:
    """Draw each layer, with its units and options."""
    first, _, options = next(iter(panels.values()))
    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    height = 0.4 + rows * (
        1.1 + min(aspect(first, options.get("projection")), 1) * 0.85 * WIDTH / columns
    )
    axes = _axes(ax, rows, columns, (WIDTH, height))
    for i, (title, (layer, units, options)) in enumerate(panels.items()):
        axes[i] = draw_layer(layer, axes[i], options, True, units)
        axes[i].set_title(f"({ascii_lowercase[i]}) {title}", loc="left", fontsize=9, y=1)
    figure = style.figure_of(axes[0])
    if ax is None:
        figure.suptitle(style.text(name, 90), x=0.01, ha="left", fontsize=11)
    return figure
