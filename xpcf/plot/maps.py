"""Draw loadings in the way that suits their grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.space.grids import as_given
from xpcf.plot import colours, layers, style
from xpcf.plot.shapes import cells_of, ticks
from xpcf.plot.style import Axes, Figure


def loadings(
    maps: xr.Dataset,
    variable: str | None,
    confounder: int,
    at: dict[str, Any],
    ax: Axes | None,
    names: Sequence[str] | None = None,
    **options: Any,
) -> Figure:
    """Draw one variable's loadings on one confounder, on a scale centred on zero.

    ``names`` are the confounders'. ``options`` are those of `colours.OPTIONS`.
    """
    name = next(iter(maps)) if variable is None else variable
    require(maps, name, confounder)
    if maps.sizes["confounder"] == 0:
        figure, ax = style.canvas(ax)
        style.nothing_found(ax)
        return figure
    layer, where = layer_of(maps[name].isel(confounder=confounder, drop=True), at)
    if ax is None:
        height = np.clip(5.2 * aspect(layer, options.get("projection")) + 0.8, 2.4, 4.5)
        ax = style.new_figure((6.5, height)).add_subplot()
    ax = draw(layer, ax, options)
    subject = (names or style.confounder_names(maps.sizes["confounder"]))[confounder]
    style.title(ax, style.text(f"Regression of {name}{where} on {subject}", 70))
    return style.figure_of(ax)


def require(maps: xr.Dataset, name: Any, confounder: Any) -> None:
    """Refuse a field or a confounder that is not there."""
    count = maps.sizes["confounder"]
    if name not in maps.data_vars or confounder not in range(max(count, 1)):
        raise InputError(
            f"There is no map of {name!r} for confounder {confounder}; the fields are "
            f"{list(maps)}, and there are {count} confounders, counted from 0."
        )


def layer_of(field: xr.DataArray, at: Mapping[str, Any]) -> tuple[xr.DataArray, str]:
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


def draw(layer: xr.DataArray, ax: Any, options: Mapping[str, Any], bar_below: bool = False) -> Axes:
    """Draw a layer of loadings, and return the axes that took the place of ``ax``."""
    units = layer.attrs.get("units")
    legend = f"{units} per standard deviation" if units else "change per standard deviation"
    if _is_line(layer):
        _points(layer, ax, legend)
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


def _points(layer: xr.DataArray, ax: Axes, legend: str) -> None:
    layer = layer.expand_dims("cell") if layer.ndim == 0 else layer
    ax.plot(ticks(layer, layer.dims[0]), layer.values, ".", color=style.BLUE)
    ax.set(xlabel=style.label(layer[layer.dims[0]]), ylabel=style.text(legend, 40))
    style.zero_line(ax)
