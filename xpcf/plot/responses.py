"""Choose the figure for a response, and draw its maps and sections."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xpcf.plot import colours, intervals, layers
from xpcf.plot.cells import cells_of
from xpcf.plot.sheets import Sheet, arrange
from xpcf.plot.stipples import stipple
from xpcf.plot.views import LEADING, View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What stays legible on one page: panels in all, panels side by side, and rows of names.
_PANELS, _ABREAST, _NAMES = 12, 4, 40


def response(
    effect: xr.Dataset,
    unadjusted: xr.Dataset | None,
    ax: Any,
    at: Mapping[str, Any],
    **style: Any,
) -> Figure:
    """Draw a response as lag curves, maps, a forest plot, profiles or a section.

    Parameters
    ----------
    effect, unadjusted : xarray.Dataset
        ``estimate``, ``lower``, ``upper`` and ``significant``, along ``lag``, perhaps
        ``treatment``, and the outcome's own dimensions. Maps do not show ``unadjusted``.
    ax : matplotlib Axes, a sequence of them, or None
        One for each panel, or one subplot to divide.
    at : mapping
        One label or several for any dimension. Numbers other than lags select the nearest. The
        dimensions that are left decide the kind of figure.
    **style
        The `colours.OPTIONS`, for maps and sections.

    Returns
    -------
    matplotlib.figure.Figure
    """
    colours.check(style)
    view = View.of(effect, unadjusted, at, headed=ax is None)
    estimate, (treatments, lags) = view.effect.estimate, view.shape
    if not view.dims:
        return intervals.lag_curves(view, ax, None)
    dim, mapped = view.dims[0], layers.positions(estimate)[0] is not None
    names = layers.names(estimate, dim)
    listed = names is not None and len(names) <= _NAMES
    if len(view.dims) == 2 or (mapped and not listed):
        return _maps(view.thinned(_PANELS // treatments), ax, style)
    if names is None and layers.is_numeric(estimate, dim):
        return _maps(view, ax, style) if lags > _ABREAST else intervals.profiles(view, ax)
    names = estimate[dim].values.astype(str) if names is None else names
    if lags > _ABREAST and treatments * len(names) <= _PANELS:
        return intervals.lag_curves(view, ax, names)
    return intervals.forest(view.thinned(_ABREAST), ax, names)


def _maps(view: View, ax: Any, style: Mapping[str, Any]) -> Figure:
    """Draw a stippled panel for each lag, or a section with the lags along it."""
    table, projection = view.effect[["estimate", "significant"]], style.get("projection")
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
        scale = colours.scale(values, style)
        for lag, panel in enumerate(range(group * count, (group + 1) * count)):
            drawn = cells.axes(sheet.axes[panel], projection, *sheet.outer(panel, shared=True))
            image = cells.paint(drawn, values[lag], **scale)
            stipple(drawn, cells, significant[lag], values[lag], image)
            sheet.axes[panel] = drawn
            titles.append(view.title(group, None if section else lag))
        one_row = count == 1 or (sheet.divided and sheet.rows == 1)
        extend = colours.ends(image, values, style)
        colours.bar(image, extend, sheet.group(group), view.label(group), one_row)
    marked = (table.significant & np.isfinite(table.estimate)).any()
    rate = f"significant at a false discovery rate of {100 * view.effect.attrs['fdr']:g}%."
    note = f"Dots: {rate}" if marked else f"No cell is {rate}"
    return sheet.finish(view, titles, note)
