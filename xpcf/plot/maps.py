"""Draw loadings in the way that suits their grid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf.errors import InputError
from xpcf.plot import colours, layers, style
from xpcf.plot.cells import cells_of, ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def loadings(
    maps: xr.Dataset,
    variable: str | None,
    confounder: int,
    at: dict[str, Any],
    ax: Axes | None,
    **options: Any,
) -> Figure:
    """Draw one variable's loadings on one confounder, on a scale centred on zero.

    ``options`` are ``cmap``, ``vmin``, ``vmax``, ``levels`` and ``projection``.
    """
    colours.check(options)
    name = next(iter(maps)) if variable is None else variable
    count = maps.sizes["confounder"]
    if name not in maps or confounder not in range(max(count, 1)):
        raise InputError(
            f"There is no map of {name!r} for confounder {confounder}; the fields are "
            f"{list(maps)}, and there are {count} confounders, counted from 0."
        )
    if count == 0:
        figure, ax = style.canvas(ax)
        style.nothing_found(ax)
        return figure
    layer, where = _layer(maps[name].isel(confounder=confounder, drop=True), at)
    ax = style.new_figure((6.5, 4.5)).add_subplot() if ax is None else ax
    units = layer.attrs.get("units")
    legend = f"{units} per standard deviation" if units else "per standard deviation"
    if layer.ndim < 2 and layers.positions(layer)[0] is None:
        _points(layer, ax, legend)
    else:
        ax = _map(layer, ax, legend, options)
    subject = "the confounder" if count == 1 else f"confounder {confounder}"
    style.title(ax, style.text(f"Regression of {name}{where} on {subject}"))
    return style.figure_of(ax)


def _layer(field: xr.DataArray, at: dict[str, Any]) -> tuple[xr.DataArray, str]:
    """Reduce to the horizontal dimensions, and say which layer that is."""
    try:
        field = field.sel(at)
    except (KeyError, ValueError) as error:
        raise InputError(f"{at} is not in {field.name!r}, of {dict(field.sizes)}.") from error
    chosen = layers.strongest(field)
    named = layers.describe(field, {dim: i for dim, i in chosen.items() if field.sizes[dim] > 1})
    where = ", ".join([f"{key} = {field[key].values}" for key in at if key in field.coords] + named)
    return field.isel(chosen), f" ({where})" if where else ""


def _map(layer: xr.DataArray, ax: Any, legend: str, options: Mapping[str, Any]) -> Axes:
    cells = cells_of(layer)
    ax = cells.axes(ax, options.get("projection"))
    image = cells.paint(ax, layer.values, **colours.scale(layer.values, options))
    colours.bar(image, layer.values, [ax], legend, one_row=True)
    return ax


def _points(layer: xr.DataArray, ax: Axes, legend: str) -> None:
    layer = layer.expand_dims("cell") if layer.ndim == 0 else layer
    ax.plot(ticks(layer, layer.dims[0]), layer.values, ".", color=style.BLUE)
    ax.set(xlabel=style.label(layer[layer.dims[0]]), ylabel=style.text(legend, 40))
    style.zero_line(ax)
