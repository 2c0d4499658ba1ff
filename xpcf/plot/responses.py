"""Choose the figure for a response, and draw its maps and sections."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot import colours, intervals, layers, style
from xpcf.plot.shapes import Cells, cells_of
from xpcf.plot.sheets import Sheet, arrange
from xpcf.plot.style import Figure
from xpcf.plot.views import LEADING, View

# What stays legible on one page: panels in all, panels side by side, and rows of names.
_PANELS, _ABREAST, _NAMES = 12, 4, 40
# Between stipples, in points, on small and on large panels: any closer would not survive print.
_SPACING = (2.8, 4.0)
# As a share of the spacing. The dots then hide 8% of the colour under them.
_DIAMETER = 0.3
# On colours with less luminance than this, white shows better than black.
_DARK = 0.35


def response(
    effect: xr.Dataset,
    unadjusted: xr.Dataset | None,
    ax: Any,
    at: Mapping[str, Any],
    **options: Any,
) -> Figure:
    """Draw a response as lag curves, maps, a forest plot, profiles or a section.

    ``at`` selects labels, and the dimensions that are left decide the kind of figure. ``options``
    are those of `colours.OPTIONS`, for maps and sections.
    """
    view = View.of(effect, unadjusted, at, headed=ax is None)
    estimate, (treatments, lags) = view.effect.estimate, view.shape
    if not view.dims:
        return intervals.lag_curves(view, ax, None)
    dim, mapped = view.dims[0], layers.positions(estimate)[0] is not None
    names = layers.names(estimate, dim)
    listed = names is not None and len(names) <= _NAMES
    if len(view.dims) == 2 or (mapped and not listed):
        return _maps(view.thinned(_PANELS // treatments), ax, options)
    if names is None and layers.is_numeric(estimate, dim):
        return _maps(view, ax, options) if lags > _ABREAST else intervals.profiles(view, ax)
    names = estimate[dim].values.astype(str) if names is None else names
    if lags > _ABREAST and treatments * len(names) <= _PANELS:
        return intervals.lag_curves(view, ax, names)
    return intervals.forest(view.thinned(_ABREAST), ax, names)


def _maps(view: View, ax: Any, options: Mapping[str, Any]) -> Figure:
    """Draw a stippled panel for each lag, or a section with the lags along it."""
    table, projection = view.effect[["estimate", "significant"]], options.get("projection")
    section = len(view.dims) == 1 and layers.positions(table.estimate)[0] is None
    if section:
        table = table.transpose("treatment", ..., "lag")
    # Scattered cells are drawn if they have an estimate in any panel, so all have one frame.
    cells = cells_of(table.estimate.max("treatment" if section else LEADING, keep_attrs=True))
    groups, count = view.shape[0], 1 if section else view.shape[1]
    sheet = Sheet(ax, groups, count, *arrange(groups, count, cells.aspect(projection)))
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
        colours.bar(image, extend, sheet.group(group), view.label(group), one_row)
    marked = (table.significant & np.isfinite(table.estimate)).any()
    rate = f"significant at a false discovery rate of {100 * view.effect.attrs['fdr']:g}%."
    note = f"Dots: {rate}" if marked else f"No cell is {rate}"
    return sheet.finish(view, titles, note)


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
