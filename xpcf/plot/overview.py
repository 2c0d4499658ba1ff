"""The figure of a fit: each confounder's map in each field, its series, and the effects."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.space.renaming import as_given
from xpcf.plot import colours, layers, maps, page, panels, style
from xpcf.plot.series import choose_member, draw_members, member_keywords
from xpcf.plot.sheets import wrap

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What stays legible on one page: maps in all, and confounders.
_MAPS, _CONFOUNDERS = 6, 4


def overview(
    loadings: xr.Dataset,
    series: xr.DataArray,
    effects: Mapping[str, xr.Dataset],
    ax: Any,
    names: Sequence[str] | None = None,
    variable: Any = None,
    confounder: Any = None,
    **keywords: Any,
) -> Figure:
    """Draw the maps and series of confounders, which have ``names``, and the effects.

    ``variable`` and ``confounder`` choose one or several. ``keywords`` are the options of maps,
    each of which may be a dict by field, and labels of layers and of a member.
    """
    given = [] if ax is None else list(np.ravel(np.array(ax, dtype=object)))
    count = series.sizes["confounder"]
    names = style.confounder_names(count) if names is None else names
    fields, shown, note = _choose(loadings, variable, confounder, 1 if len(given) == 3 else _MAPS)
    at, options = colours.split_keywords(keywords)
    member = {key: at.pop(key) for key in list(at) if key in member_keywords(series)}
    styles = _by_field(options, loadings)
    if unknown := [k for k in at if not any(k in as_given(loadings[f]).dims for f in fields)]:
        raise InputError(f"There is no {unknown[0]!r} to select in {fields}. {colours.HINT}")
    cut = []
    pairs = [(i, field) for i in shown for field in fields]
    # The more numerous of the two run along the rows.
    for i, field in sorted(pairs, key=lambda p: fields.index(p[1]) * (len(shown) >= len(fields))):
        own = {key: label for key, label in at.items() if key in as_given(loadings[field]).dims}
        layer, where = maps.layer_of(loadings[field].isel(confounder=i, drop=True), own)
        cut.append((layer, styles[field], f"{field}{where} on {names[i]}"))
    if shown:  # Before a figure is opened, since the member may not exist.
        choose_member(series.isel(confounder=0), member)

    aspects = [maps.aspect(layer, own.get("projection")) for layer, own, _ in cut] or [0.1]
    plain = any(layers.positions(layer)[0] is None for layer, _, _ in cut)
    axes = page.panels(given, aspects, max(len(shown), 1), plain)
    titles = [title for _, _, title in cut] + [style.sentence(names[i]) for i in shown]
    for panel, (layer, own, _) in enumerate(cut):
        placed = not given and axes[panel].get_subplotspec() is None
        below = placed or len(cut) > 1 or len(given) == 1
        axes[panel] = maps.draw(layer, axes[panel], own, below)
        if placed:  # Maps of different shapes hang from one line.
            axes[panel].set_anchor("N")
    for row, i in enumerate(shown):
        drawn = style.canvas(axes[len(cut) + row])[1]
        draw_members(drawn, series.isel(confounder=i), member, style.BLUE)
        if series.ndim > 2 and row == 0:
            style.legend_above(drawn, 2)
        if len(shown) > 1:
            drawn.set_ylabel("std. dev.")
        if row < len(shown) - 1 and len(given) < 2:
            drawn.set_xlabel("")
            drawn.tick_params(labelbottom=False)
    if not shown:
        style.nothing_found(axes[0])
        axes[1].set_axis_off()
        axes = axes[2:]
    figure = panels.effects(effects, axes[-1])
    _caption(axes, [*titles, axes[-1].get_title("left")], own=not given)
    if note and not given:
        figure.supxlabel(note, x=0.01, ha="left", fontsize=8, color="0.25")
    return figure


def _choose(
    loadings: xr.Dataset, variable: Any, confounder: Any, most: int
) -> tuple[list[Any], list[int], str]:
    """Return the fields and the confounders to show, and a note if others are left out."""
    count = loadings.sizes["confounder"]
    fields = list(loadings)[:most] if variable is None else np.ravel(variable).tolist()
    room = np.clip(most // max(len(fields), 1), 1, _CONFOUNDERS)
    shown = list(range(count))[:room] if confounder is None else np.ravel(confounder).tolist()
    for field in fields or [None]:
        for i in shown or [0]:
            maps.require(loadings, field, i)
    cuts = [
        f"{len(some)} of {whole} {word}s"
        for some, whole, word, chosen in (
            (fields, len(loadings), "field", variable),
            (shown, count, "confounder", confounder),
        )
        if chosen is None and len(some) < whole
    ]
    return fields, shown[: len(shown) * bool(count)], f"Shown: {', '.join(cuts)}." * bool(cuts)


def _by_field(options: Mapping[str, Any], loadings: xr.Dataset) -> dict[Hashable, dict[str, Any]]:
    """Give each field its options. Fields differ in units, so an option may be a dict."""
    for key, value in options.items():
        if isinstance(value, Mapping) and (unknown := [f for f in value if f not in loadings]):
            raise InputError(f"{key}= names {unknown[0]!r}, but the fields are {list(loadings)}.")
    return {
        field: {k: v.get(field) if isinstance(v, Mapping) else v for k, v in options.items()}
        for field in loadings
    }


def _caption(axes: list[Any], titles: list[str], own: bool) -> None:
    """Title the panels and, on a figure of their ``own``, letter them and size their words."""
    for i, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        letter = f"({ascii_lowercase[i % 26]}) " * own
        words = wrap(letter + title, max(1.1 * style.size_in_points(ax)[0], 140), 9)
        ax.set_title(words, loc="left", fontsize=9 if own else "medium", y=1)
        if own:
            ax.tick_params(labelsize="small")
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set_fontsize("small")
