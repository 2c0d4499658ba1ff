"""The maps of confounders: alone, or on one page with their series and the effects."""

from collections.abc import Hashable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.space.grids import as_given
from xpcf.plot import colours, estimates, layers, style
from xpcf.plot.series import choose_member, draw_members
from xpcf.plot.shapes import cells_of, ticks
from xpcf.plot.style import HEIGHT, WIDTH, Axes, Figure

# What stays legible on one page: maps in all, and confounders.
_MAPS, _CONFOUNDERS = 6, 4
# In inches around a map: for its title, its colour bar, the labels on its left, and a margin.
_ABOVE, _UNDER, _LEFT, _RIGHT = 0.38, 0.8, 0.42, 0.12
# In inches: what the names of plain axes add on the left and below.
_NAMED = 0.3
# In inches: the lowest and the tallest row of maps, a series, and the least for the effects.
_LOWEST, _TALLEST, _SERIES, _EFFECTS = 1.1, 2.5, 0.85, 2.1
# Maps that are taller than this, for their width, count as square.
_SQUARE = 0.7
# The names of places that fit under an axis.
_MOST_NAMES = 20


def loadings(
    maps: xr.Dataset,
    names: Sequence[str],
    variable: str | None,
    confounder: int,
    ax: Axes | None,
    keywords: Mapping[str, Any],
) -> Figure:
    """Draw one variable's loadings on one confounder, on a scale centred on zero.

    ``names`` are the confounders'. ``keywords`` are the options of maps, and labels of a layer.
    """
    at, options = colours.split_keywords(keywords)
    name = next(iter(maps)) if variable is None else variable
    _require(maps, name, confounder)
    if maps.sizes["confounder"] == 0:
        return style.nothing_found(style.canvas(ax))
    layer, where = _layer_of(maps[name].isel(confounder=confounder, drop=True), at)
    if ax is None:
        height = np.clip(5.2 * aspect(layer, options.get("projection")) + 0.8, 2.4, 4.5)
        ax = style.new_figure((6.5, height)).add_subplot()
    ax = draw_layer(layer, ax, options, bar_below=False)
    return style.finish(ax, style.text(f"Regression of {name}{where} on {names[confounder]}", 70))


def _require(maps: xr.Dataset, name: Any, confounder: Any) -> None:
    """Refuse a field or a confounder that is not there."""
    count = maps.sizes["confounder"]
    if name not in maps.data_vars or confounder not in range(max(count, 1)):
        raise InputError(
            f"There is no map of {name!r} for confounder {confounder}; the fields are "
            f"{list(maps)}, and there are {count} confounders, counted from 0."
        )


def _layer_of(field: xr.DataArray, at: Mapping[str, Any]) -> tuple[xr.DataArray, str]:
    """Reduce to the horizontal dimensions, and say which layer that is."""
    field = as_given(field)
    try:
        field = field.sel(at)
    except (KeyError, ValueError) as error:
        raise InputError(f"{at} is not in {field.name!r}, of {dict(field.sizes)}.") from error
    chosen = layers.strongest(field)
    named = layers.describe(field, {dim: i for dim, i in chosen.items() if field.sizes[dim] > 1})
    where = ", ".join([f"{key} = {field[key].values}" for key in at if key in field.coords] + named)
    return field.isel(chosen), f" ({where})" if where else ""


def _is_line(layer: xr.DataArray) -> bool:
    return layer.ndim < 2 and layers.positions(layer)[0] is None


def aspect(layer: xr.DataArray, projection: Any) -> float:
    """Return the height of a layer's drawing over its width."""
    return 0.55 if _is_line(layer) else cells_of(layer).aspect(projection)


def draw_layer(
    layer: xr.DataArray,
    ax: Any,
    options: Mapping[str, Any],
    bar_below: bool,
    legend: str | None = None,
) -> Axes:
    """Draw a layer, by default of loadings, and return the axes that took the place of ``ax``."""
    units = layer.attrs.get("units")
    legend = f"{units or 'change'} per standard deviation" if legend is None else legend
    if _is_line(layer):
        layer = layer.expand_dims("cell") if layer.ndim == 0 else layer
        ax.plot(ticks(layer, layer.dims[0]), layer.values, ".", color=style.BLUE)
        ax.set(xlabel=style.label(layer[layer.dims[0]]), ylabel=style.text(legend, 40))
        names = layers.names(layer, layer.dims[0])
        if names is not None and len(names) <= _MOST_NAMES:
            labels = [style.text(name, 20) for name in names]
            ax.set_xticks(ticks(layer, layer.dims[0]), labels, rotation=45, ha="right")
        elif names is not None:
            ax.set_xlabel(style.text(f"{layer.dims[0]}, numbered in order (too many to name)"))
        style.zero_line(ax)
        return ax
    cells = cells_of(layer)
    ax = cells.axes(ax, options.get("projection"))
    image = cells.paint(ax, layer.values, **colours.scale(layer.values, options))
    extend = colours.ends(image, layer.values, options)
    if bar_below:
        colours.bar_below(image, extend, ax, legend)
    else:
        colours.bar(image, extend, [ax], legend, one_row=True)
    return ax


def overview(
    maps: xr.Dataset,
    series: xr.DataArray,
    effects: Mapping[str, xr.Dataset],
    names: Sequence[str],
    ax: Any,
    variable: Any,
    confounder: Any,
    keywords: Mapping[str, Any],
) -> Figure:
    """Draw the maps and series of confounders, which have ``names``, and the effects.

    ``variable`` and ``confounder`` choose one or several. ``keywords`` are the options of maps,
    each of which may be a dict by field, and labels of layers and of a member.
    """
    given = style.given_axes(ax)
    fields, shown, note = _choose(maps, variable, confounder, 1 if len(given) == 3 else _MAPS)
    at, options = colours.split_keywords(keywords)
    member = {key: at.pop(key) for key in list(at) if key in ("member", *series.dims[:-2])}
    styles = _by_field(options, maps)
    if unknown := [k for k in at if not any(k in as_given(maps[f]).dims for f in fields)]:
        raise InputError(f"There is no {unknown[0]!r} to select in {fields}. {colours.HINT}")
    cut = []
    pairs = [(i, field) for i in shown for field in fields]
    # The more numerous of the two run along the rows.
    for i, field in sorted(pairs, key=lambda p: fields.index(p[1]) * (len(shown) >= len(fields))):
        own = {key: label for key, label in at.items() if key in as_given(maps[field]).dims}
        layer, where = _layer_of(maps[field].isel(confounder=i, drop=True), own)
        cut.append((layer, styles[field], f"{field}{where} on {names[i]}"))
    if shown:  # Before a figure is opened, since the member may not exist.
        choose_member(series.isel(confounder=0), member)

    aspects = [aspect(layer, own.get("projection")) for layer, own, _ in cut] or [0.1]
    plain = any(layers.positions(layer)[0] is None for layer, _, _ in cut)
    axes = _panels(given, aspects, max(len(shown), 1), plain)
    titles = [title for _, _, title in cut] + [style.sentence(names[i]) for i in shown]
    for panel, (layer, own, _) in enumerate(cut):
        placed = not given and axes[panel].get_subplotspec() is None
        below = placed or len(cut) > 1 or len(given) == 1
        axes[panel] = draw_layer(layer, axes[panel], own, below)
        if placed:  # Maps of different shapes hang from one line.
            axes[panel].set_anchor("N")
    for row, i in enumerate(shown):
        drawn = style.canvas(axes[len(cut) + row])
        draw_members(drawn, series.isel(confounder=i), member)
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
    figure = estimates.effects(effects, axes[-1])
    _caption(axes, [*titles, axes[-1].get_title("left")], own=not given)
    style.footnote(axes[-1], note, own=not given)
    return figure


def _choose(
    maps: xr.Dataset, variable: Any, confounder: Any, most: int
) -> tuple[list[Any], list[int], str]:
    """Return the fields and the confounders to show, and a note if others are left out."""
    count = maps.sizes["confounder"]
    fields = list(maps)[:most] if variable is None else np.ravel(variable).tolist()
    room = np.clip(most // max(len(fields), 1), 1, _CONFOUNDERS)
    shown = list(range(count))[:room] if confounder is None else np.ravel(confounder).tolist()
    for field in fields or [None]:
        for i in shown or [0]:
            _require(maps, field, i)
    cuts = [
        f"{len(some)} of {whole} {word}s"
        for some, whole, word, chosen in (
            (fields, len(maps), "field", variable),
            (shown, count, "confounder", confounder),
        )
        if chosen is None and len(some) < whole
    ]
    return fields, shown[: len(shown) * bool(count)], f"Shown: {', '.join(cuts)}." * bool(cuts)


def _by_field(options: Mapping[str, Any], maps: xr.Dataset) -> dict[Hashable, dict[str, Any]]:
    """Give each field its options. Fields differ in units, so an option may be a dict."""
    for key, value in options.items():
        if isinstance(value, Mapping) and (unknown := [f for f in value if f not in maps]):
            raise InputError(f"{key}= names {unknown[0]!r}, but the fields are {list(maps)}.")
    return {
        field: {k: v.get(field) if isinstance(v, Mapping) else v for k, v in options.items()}
        for field in maps
    }


def _caption(axes: list[Any], titles: list[str], own: bool) -> None:
    """Title the panels and, on a figure of their ``own``, letter them and size their words."""
    for i, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        letter = f"({ascii_lowercase[i % 26]}) " * own
        words = style.wrap(letter + title, max(1.1 * style.size_in_points(ax)[0], 140), 9)
        ax.set_title(words, loc="left", fontsize=9 if own else "medium", y=1)
        if own:
            ax.tick_params(labelsize="small")
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set_fontsize("small")


def _panels(given: list[Any], aspects: list[float], rows: int, plain: bool) -> list[Any]:
    """Return axes for maps of these ``aspects``, for ``rows`` of series, and for the effects.

    ``given`` are the caller's axes. ``plain`` tells whether some maps have no positions.
    """
    count = len(aspects)
    if len(given) == count + rows + 1:
        return given
    if len(given) > 1 or (given and given[0].get_subplotspec() is None):
        raise InputError(
            "plot() takes one subplot to divide, three axes for the first confounder in the first "
            f"field, or {count + rows + 1} axes: the maps, the series and the effects."
        )
    columns = 3 if count > 4 or (count == 3 and max(aspects) > _SQUARE) else min(count, 2)
    if given:
        return _divide(given[0], count, columns, rows)
    if count == 1 and aspects[0] > _SQUARE:
        return _divide(style.new_figure((WIDTH, 3.9)).add_subplot(), 1, 1, 1)
    return _new_page(aspects, columns, rows, _NAMED * plain)


def _divide(ax: Any, count: int, columns: int, rows: int) -> list[Any]:
    """Divide the place of one subplot. A lone map goes beside the other panels."""
    figure, place = ax.figure, ax.get_subplotspec()
    ax.remove()
    spacing = {} if figure.figure.get_layout_engine() else {"wspace": 0.6, "hspace": 0.7}
    if count == 1:
        grid = place.subgridspec(2, 2, width_ratios=(1.1, 1), **spacing)
        return [figure.add_subplot(part) for part in (grid[:, 0], grid[0, 1], grid[1, 1])]
    upper, lower = place.subgridspec(2, 1, height_ratios=(3, 2), **spacing)
    above = list(upper.subgridspec(-(-count // columns), columns, **spacing))[:count]
    return [figure.add_subplot(part) for part in above + _lower(lower, rows, spacing)]


def _lower(place: Any, rows: int, spacing: dict[str, float]) -> list[Any]:
    left, right = place.subgridspec(1, 2, width_ratios=(1.5, 1), **spacing)
    return [*left.subgridspec(rows, 1, **spacing), right]


def _new_page(aspects: list[float], columns: int, rows: int, more: float) -> list[Any]:
    """Place the maps by measure: Matplotlib's layout lets axes of fixed shape overlap."""
    starts, below = range(0, len(aspects), columns), max((rows + 1) * _SERIES, _EFFECTS)
    width, around = WIDTH / columns - _LEFT - _RIGHT - more, _ABOVE + _UNDER + more
    tallest = np.clip((HEIGHT - below) / len(starts) - around, _LOWEST, _TALLEST)
    heights = np.array([min(width * max(aspects[i : i + columns]), tallest) for i in starts])
    whole = below + np.sum(heights + around)
    figure: Any = style.new_figure((WIDTH, whole))
    figure.get_layout_engine().set(rect=(0, 0, 1, below / whole))
    bottoms, axes = whole - np.cumsum(heights + around) + _UNDER + more, []
    for row, column in (divmod(i, columns) for i in range(len(aspects))):
        box = column * WIDTH / columns + _LEFT + more, bottoms[row], width, heights[row]
        axes.append(figure.add_axes(np.divide(box, (WIDTH, whole) * 2)))
    return axes + [figure.add_subplot(part) for part in _lower(figure.add_gridspec()[0], rows, {})]
