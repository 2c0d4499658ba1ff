"""The figure of a response: stippled maps or sections, or intervals beside the unadjusted ones."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.conventions import NAME_AND_UNITS
from xpcf.plot import colours, layers, overlay, style
from xpcf.plot.shapes import Cells, cells_of
from xpcf.plot.sheets import LEADING, Sheet, View, arrange, by_treatment, listed
from xpcf.plot.style import HEIGHT, WIDTH, Figure

# What stays legible on one page: panels in all, panels side by side, and rows of names.
_PANELS, _ABREAST, _NAMES = 12, 4, 40
# Between stipples, in points, on small and on large panels: any closer would not survive print.
_SPACING = (2.8, 4.0)
# As a share of the spacing. The dots then hide 8% of the colour under them.
_DIAMETER = 0.3
# On colours with less luminance than this, white shows better than black.
_DARK = 0.35
_LOOKS = {"adjusted": (style.BLUE, "o", "-"), "unadjusted": (style.ORANGE, "s", "--")}
_LOOKS |= dict.fromkeys(("impulse", "cumulative"), _LOOKS["adjusted"])
# A curve with more points than this is too crowded for markers.
_MARKED = 25
# Maps that share a colour scale let it end at this quantile of their sizes.
_SCALED = 0.995
# A forest plot grows wider for names with more letters.
_NAME_LETTERS, _LETTER_INCHES = 16, 0.07
# The entries of a legend, and the line of each table if other responses may join them.
Drawn = tuple[dict[str, Any], list[Any]]


def response(tables: Mapping[str, xr.Dataset], ax: Any, keywords: Mapping[str, Any]) -> Figure:
    """Draw the ``tables`` of a `View` as lag curves, maps, a forest plot, profiles or a section.

    ``keywords`` are the options of maps, labels to select, and the ``label`` of a curve. The
    dimensions that are left decide the kind.
    """
    at, options = colours.split_keywords(keywords)
    label = at.pop("label", None)
    view = View.of(tables, at)
    estimate, (treatments, lags) = view.effect.estimate, view.shape

    def thinned(most: int) -> View:
        if label is not None:
            raise InputError(
                "label= names a curve, and this figure has none. Select one place, as with lat= "
                "and lon=, or leave label= out."
            )
        step = 1 if "lag" in at else -(-lags // max(most, 1))
        return view.only("lag", np.arange(0, lags, step), "lags")

    if not view.dims:
        return _lag_curves(view, ax, None, label)
    dim, mapped = view.dims[0], layers.positions(estimate)[0] is not None
    names = layers.names(estimate, dim)
    listed = names is not None and len(names) <= _NAMES
    if len(view.dims) == 2 or (mapped and not listed):
        return _maps(thinned(_PANELS // treatments), ax, options)
    if names is None and layers.is_numeric(estimate, dim):
        return _maps(thinned(lags), ax, options) if lags > _ABREAST else _profiles(view, ax, label)
    names = estimate[dim].values.astype(str) if names is None else names
    if (lags > _ABREAST or label is not None) and treatments * len(names) <= _PANELS:
        return _lag_curves(view, ax, names, label)
    chosen = any(dim in estimate[key].dims for key in at if key in estimate.coords)
    # To leave out the groups with the weakest effects would hide how far they differ.
    groups = "homogeneity" in view.effect and dim not in view.effect.homogeneity.dims
    view = thinned(_ABREAST)
    kept = np.sort(layers.clearest(view.effect, dim)[: None if chosen or groups else _NAMES])
    return _forest(view.only(dim, kept, "places, the clearest"), ax, names[kept])


def in_panels(
    tables: Mapping[str, xr.Dataset], dims: list[str], ax: Any, keywords: Mapping[str, Any]
) -> Figure:
    """Do as `response`, but give each label of some ``dims`` its own panels, on one scale."""
    at = {key: label for key, label in keywords.items() if key in ("treatment", *dims)}
    rest = {key: value for key, value in keywords.items() if key not in at}
    folded = {kind: _folded(by_treatment(table), dims, at) for kind, table in tables.items()}
    first = next(iter(folded.values()))
    if first.sizes["treatment"] > _PANELS:
        raise InputError(
            f"That makes {first.sizes['treatment']} rows of panels, and a figure holds {_PANELS}. "
            f"Select some labels of {dims}, as in {dims[-1]}=[...]."
        )
    if len(set(first["units"].values)) == 1 and not {"vmin", "vmax"} & rest.keys():
        rest["vmax"] = float(np.nanquantile(abs(first.estimate), _SCALED))
    return response(folded, ax, rest)


def _folded(table: xr.Dataset, dims: list[str], at: Mapping[str, Any]) -> xr.Dataset:
    """Select ``at``, and make a treatment of each combination of the labels that are left."""
    table = table.isel(layers.locate(table.estimate, at, exact=("treatment", *dims)))
    cause, every = listed([str(name) for name in table.treatment.values]), ["treatment", *dims]
    named = every if table.sizes["treatment"] > 1 else dims
    flat = table.drop_vars("guarded", errors="ignore").stack(panel=every, create_index=False)
    names = [", ".join(map(str, row)) for row in zip(*(flat[d].values for d in named), strict=True)]
    flat = flat.drop_vars(every, errors="ignore").rename(panel="treatment")
    return flat.assign_coords(treatment=names).assign_attrs(cause=cause)


def _maps(view: View, ax: Any, options: Mapping[str, Any]) -> Figure:
    """Draw a stippled panel for each lag, or a section with the lags along it."""
    table, projection = view.effect[["estimate", "significant"]], options.get("projection")
    section = len(view.dims) == 1 and layers.positions(table.estimate)[0] is None
    if section:
        table = table.transpose("treatment", ..., "lag")
    # Scattered cells are drawn if they have an estimate in any panel, so all have one frame.
    cells = cells_of(table.estimate.max("treatment" if section else LEADING, keep_attrs=True))
    groups, count = view.shape[0], 1 if section else view.shape[1]
    sheet = Sheet(view, ax, groups, count, *arrange(groups, count, cells.aspect(projection)))
    overlay.claim(sheet.axes, ["a map"] * len(sheet.axes), joins=True)
    titles = []
    for group in range(groups):
        part = table.isel(treatment=group)
        values = part.estimate.values.reshape(count, -1)
        significant = part.significant.values.reshape(count, -1).astype(bool)
        scale = colours.scale(values, options)
        for lag, panel in enumerate(range(group * count, (group + 1) * count)):
            drawn = cells.axes(sheet.axes[panel], projection, *sheet.outer(panel, shared=True))
            image = cells.paint(drawn, values[lag], **scale)
            _stipple(drawn, cells, significant[lag], values[lag], image)
            sheet.axes[panel] = drawn
            titles.append(view.title(group, None if section else lag))
        one_row = count == 1 or (sheet.divided and sheet.rows == 1)
        extend = colours.ends(image, values, options)
        row = sheet.axes[group * count : (group + 1) * count]
        colours.bar(image, extend, row, sheet.label(group), one_row)
    marked = (table.significant & np.isfinite(table.estimate)).any()
    rate = f"significant at a false discovery rate of {100 * view.effect.attrs['fdr']:g}%."
    note = f"Dots: {rate}" if marked else f"No cell is {rate}"
    return sheet.finish(titles, note)


def _stipple(
    ax: Any, cells: Cells, significant: np.ndarray, values: np.ndarray, image: Any
) -> None:
    """Put dots on the significant cells of ``image``, which shows ``values``.

    They lie on an even lattice, so that their look and file size do not depend on the grid.
    """
    spacing = float(np.clip(style.size_in_points(ax).max() / 55, *_SPACING))
    points, cell = cells.sample(ax, _lattice(ax, spacing))
    under = values.ravel()[cell]
    marked = significant.ravel()[cell] & np.isfinite(under)
    dark = image.to_rgba(under)[:, :3] @ (0.299, 0.587, 0.114) < _DARK
    size = _DIAMETER * spacing * (2.2 if cells.stations else 1)  # A station has only one dot.
    look = {"markersize": size, "markeredgewidth": 0, "zorder": image.get_zorder() + 0.5}
    for colour, shown in (("black", marked & ~dark), ("white", marked & dark)):
        (dots,) = ax.plot(*points[shown].T, "o", color=colour, scalex=False, scaley=False, **look)
        dots.set(label="_stippling", in_layout=False)


def _lattice(ax: Any, spacing: float) -> np.ndarray:
    """Return staggered rows of points that fill the axes, in data coordinates."""
    columns, rows = np.ceil(style.size_in_points(ax) / spacing / (1, 0.75**0.5)).astype(int)
    row, column = np.indices((rows, columns)).reshape(2, -1)
    shares = np.column_stack([(column + 0.25 + row % 2 / 2) / columns, (row + 0.5) / rows])
    return (ax.transAxes - ax.transData).transform(shares)


def _lag_curves(view: View, ax: Any, names: np.ndarray | None, label: Any) -> Figure:
    """Draw the response against lag, for each treatment and each of the named places."""
    (treatments, lags), places = view.shape, [""] if names is None else list(names)
    groups, count = (1, treatments) if names is None else (treatments, len(places))
    columns = {4: 2 if groups == 1 else 4, 5: 3, 6: 3, 9: 3}.get(count, min(count, 4))
    rows = groups * -(-count // columns)
    width = WIDTH if columns > 1 else 5.5 if lags > 1 else 4.4
    sheet = Sheet(view, ax, groups, count, columns, (width, 3.4 if rows == 1 else 1.3 + 1.6 * rows))
    draw = _pair if lags == 1 else partial(_bands, dim="lag", upright=False)
    along = "single values" if lags == 1 else f"curves along {style.label(view.effect.lag)}"
    return _fill(sheet, draw, along, False, places, label)


def _profiles(view: View, ax: Any, label: Any) -> Figure:
    """Draw the response along one numeric dimension, in a panel for each treatment and lag."""
    (treatments, lags), dim = view.shape, view.dims[0]
    upright = style.is_vertical(view.effect[dim])
    columns = 2 if lags == 4 and treatments == 1 and not upright else lags
    rows = treatments * -(-lags // columns)
    height = min(HEIGHT, 1.3 + rows * (2.6 if upright or rows == 1 else 1.8))
    size = (WIDTH if columns > 1 else 4.5 if upright else 5.5, height)
    sheet = Sheet(view, ax, treatments, lags, columns, size)
    draw, along = partial(_bands, dim=dim, upright=upright), style.label(view.effect[dim])
    return _fill(sheet, draw, f"curves along {along}", upright, None, label)


def _forest(view: View, ax: Any, names: np.ndarray) -> Figure:
    """Draw a row for each named place, in a panel for each treatment and lag."""
    treatments, lags = view.shape
    groups, count = (1, treatments * lags) if treatments * lags < 5 else view.shape
    columns = min(count, 4)
    height = 0.7 + groups * -(-count // columns) * (0.8 + max(0.8, 0.21 * len(names)))
    longer = max(*map(len, names), _NAME_LETTERS) - _NAME_LETTERS
    size = ((WIDTH if columns > 1 else 5.5) + _LETTER_INCHES * longer, height)
    sheet = Sheet(view, ax, groups, count, columns, size)
    return _fill(sheet, partial(_rows, names=names), None, True)


def _fill(
    sheet: Sheet,
    draw: Callable[..., Any],
    along: str | None,
    upright: bool,
    places: list[str] | None = None,
    label: Any = None,
) -> Figure:
    """Have ``draw`` fill a panel for each treatment and lag, or each treatment and place.

    Other responses may join those that lie ``along`` the same words; it is None for rows of places.
    A treatment's panels share the axis of values, which is horizontal if they are ``upright``.
    With a ``label``, or beside an earlier response, the main table is drawn alone.
    """
    view, several = sheet.view, len(sheet.axes) > 1
    (treatments, lags), apart = view.shape, bool(places) and NAME_AND_UNITS in view.effect.coords
    dims, count = (view.dims, len(places)) if places else (("lag",), lags)
    panels = list(np.ndindex(treatments, count))
    titles = [
        view.title(t, 0 if lags == 1 else None, places[i]) if places else view.title(t, i)
        for t, i in panels
    ]
    frames = [(along or "rows of places") + f" for {title!r}" * several for title in titles]
    overlay.claim(sheet.axes, frames, along is not None)
    if beside := label is not None or any(map(overlay.lines, sheet.axes)):
        view = replace(view, tables={"": view.effect})
    for panel, (treatment, i) in enumerate(panels):
        ax, (left, bottom) = sheet.axes[panel], sheet.outer(panel)
        part = view.isel({"treatment": treatment, **dict.fromkeys(dims, i)})
        shared = ax.get_shared_x_axes() if upright else ax.get_shared_y_axes()
        # Before it draws, so that the axis spans the values of all of them.
        if i and not apart and len(shared.get_siblings(ax)) == 1:
            (ax.sharex if upright else ax.sharey)(sheet.axes[panel - i])
        key, lines = draw(ax, part, left if upright else bottom)
        heading = ", ".join(filter(None, [view.heading, titles[panel] * (not several)]))
        for line, (kind, table) in zip(lines, part.tables.items(), strict=False):
            name = heading + ", unadjusted" * (kind == "unadjusted" and len(lines) > 1)
            name, units = name if label is None else str(label), str(table["units"].item())
            overlay.mark(line, overlay.Mark(name, heading, view.effect.attrs["quantity"], units))
            line.set_label(style.entry(kind or name))
        axis, outer = (ax.xaxis, bottom) if upright else (ax.yaxis, left)
        _value_axis(axis, sheet.label(treatment), outer or count == 1 or apart)
    figure = sheet.finish(titles, key=() if beside else key)
    for ax in sheet.axes * beside:
        overlay.finish(
            ax, ax.xaxis if upright else ax.yaxis, style.interval(view.effect), not several
        )
    return figure


def _bands(ax: Any, view: View, labelled: bool, dim: Hashable, upright: bool) -> Drawn:
    """Draw curves with their bands along ``dim``."""
    key: dict[str, Any] = {}
    for kind, table in view.tables.items():
        table, (colour, marker, dashes) = (
            table.sortby(dim),
            _LOOKS.get(kind) or overlay.next_look(ax),
        )
        along, first = table[dim].values, not key
        fill = ax.fill_betweenx if upright else ax.fill_between
        shade = {"color": colour, "alpha": 0.25 if first else 0.1, "linewidth": 0}
        band = fill(along, table.lower.values, table.upper.values, zorder=1 + first / 2, **shade)
        points = (along, table.estimate.values)[:: -1 if upright else 1]
        look = {"color": colour, "linestyle": dashes, "markersize": 3, "zorder": 2 + first}
        (line,) = ax.plot(*points, marker=marker if len(along) <= _MARKED else "", **look)
        line.set_linewidth(1.5 if first else 1.1)
        key[f"{kind}, {style.interval(table)}"] = (band, line)
    style.zero_line(ax, vertical=upright)
    ax.margins(**{"y" if upright else "x": 0.02})
    style.dimension(ax.yaxis if upright else ax.xaxis, table[dim], None, labelled)
    return key, [line for _, line in key.values()]


def _pair(ax: Any, view: View, labelled: bool) -> Drawn:
    """Draw one lag as points with intervals."""
    key, points, start = {}, [], len(overlay.lines(ax))
    for x, (kind, table) in enumerate(view.tables.items(), start):
        (colour, marker, _), value = (
            _LOOKS.get(kind) or overlay.next_look(ax),
            table.estimate.item(),
        )
        ax.vlines(x, table.lower.values, table.upper.values, color=colour, linewidth=1.8)
        points += ax.plot(x, value, marker, color=colour)
        place = {"xytext": (8, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(f"{value:.3g}".replace("-", "−"), (x, value), color=colour, size=9, **place)
        key[f"{kind}, {style.interval(table)}"] = _sample(colour, marker, "-", colour)
    style.zero_line(ax)
    ax.set_xlim(-0.7, x + 0.7)
    names = [kind for kind in view.tables if kind]
    ax.set_xticks(range(len(names)), names, fontsize="small")
    return key, points


def _rows(ax: Any, view: View, labelled: bool, names: np.ndarray) -> Drawn:
    """Draw intervals and points in a row for each name."""
    key = {}
    for i, (kind, table) in enumerate(view.tables.items()):
        colour, marker, _ = _LOOKS[kind]
        rows = np.arange(len(names)) + 0.36 * (i - (len(view.tables) - 1) / 2)
        ax.hlines(rows, table.lower.values, table.upper.values, color=colour, linewidth=1.2)
        faces = np.where(table.significant.values, colour, "white")
        look = {"marker": marker, "edgecolors": colour, "linewidths": 1, "zorder": 3, "label": kind}
        ax.scatter(table.estimate.values, rows, 18 if marker == "o" else 13, faces, **look)
        key[f"{kind}, {style.interval(table)}"] = _sample(colour, marker, "-", colour)
    for row in range(1, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.955", linewidth=0, zorder=-1)
    style.zero_line(ax, vertical=True)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_yticks(range(len(names)), [style.text(name, 200) for name in names])
    ax.tick_params(axis="y", length=0, labelsize="small", labelleft=labelled)
    ax.spines["left"].set_visible(False)
    hollow = _sample(style.GREY, "o", "none", "white")
    return key | {f"not significant (FDR {100 * view.effect.attrs['fdr']:g}%)": hollow}, []


def _sample(colour: str, marker: str, dashes: str, face: str) -> Any:
    from matplotlib.lines import Line2D

    return Line2D([], [], color=colour, ls=dashes, marker=marker, mfc=face, markersize=4.5)


def _value_axis(axis: Any, label: str, shown: bool) -> None:
    axis.axes.spines[["top", "right"]].set_visible(False)
    axis.axes.ticklabel_format(axis=axis.axis_name, scilimits=(-3, 4), useOffset=False)
    axis.set_tick_params(labelsize="small", label1On=shown)
    axis.get_offset_text().set(fontsize="small", visible=shown)
    if shown:
        length = style.size_in_points(axis.axes)[int(axis.axis_name == "y")]
        axis.set_label_text(style.fitted(label, length), fontsize="small")
