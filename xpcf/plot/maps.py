"""Draw loadings in the way that suits their grid."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.axes import ROTATED_LATITUDE, ROTATED_LONGITUDE, find
from xpcf.inputs.space.positions import centres, degrees, eastward
from xpcf.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def loadings(
    maps: xr.Dataset, variable: str | None, confounder: int, at: dict[str, Any], ax: Axes | None
) -> Figure:
    """Draw one variable's loadings on one confounder, on a scale centred on zero."""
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
    ax, image = _draw(layer, ax)
    units = layer.attrs.get("units")
    legend = style.text(
        f"{units} per standard deviation" if units else "per standard deviation", 40
    )
    if image is None:
        ax.set_ylabel(legend)
    else:
        ax.set_facecolor("0.85")  # White is zero, so where there are no data must be grey.
        if hasattr(ax, "projection") and not 0.3 < ax.get_data_ratio() < 3:
            ax.figure.colorbar(image, ax=ax, label=legend, shrink=0.7)
        else:  # As tall as the map itself.
            ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label=legend)
    subject = "the confounder" if count == 1 else f"confounder {confounder}"
    style.title(ax, style.text(f"Regression of {name}{where} on {subject}"))
    return style.figure_of(ax)


def _positions(field: xr.DataArray) -> tuple[Any, Any, dict[Any, Any] | None]:
    """Return latitude and longitude in degrees, or None; and the pole if they are rotated."""
    try:
        lat, lon = centres(field)
    except InputError:  # Named like positions, but not in degrees: draw them as plain axes.
        lat = lon = None
    if lat is not None and lon is not None and lat.ndim and lon.ndim:
        return lat, lon, None
    poles = [c.attrs for c in field.coords.values() if "grid_north_pole_latitude" in c.attrs]
    y, x = find(field, ROTATED_LATITUDE), find(field, ROTATED_LONGITUDE)
    if poles and y is not None and x is not None:
        return degrees(y), degrees(x), poles[0]
    return None, None, None


def _layer(field: xr.DataArray, at: dict[str, Any]) -> tuple[xr.DataArray, str]:
    """Reduce to the horizontal dimensions, and say which layer that is."""
    try:
        field = field.sel(at)
    except (KeyError, ValueError) as error:
        raise InputError(f"{at} is not in {field.name!r}, of {dict(field.sizes)}.") from error
    shown = list(at)
    lat, lon, _ = _positions(field)
    kept = field.squeeze().dims[-2:] if lat is None else {*lat.dims, *lon.dims}
    for dim in [d for d in field.dims if d not in kept]:
        strength = (field**2).sum([d for d in field.dims if d != dim])
        shown += [str(dim)] if field.sizes[dim] > 1 else []
        field = field.assign_coords({dim: field[dim]}).isel({dim: int(strength.values.argmax())})
    where = ", ".join(f"{dim} = {field[dim].values}" for dim in shown)
    return field, f" ({where})" if where else ""


def _draw(layer: xr.DataArray, ax: Any) -> tuple[Any, Any]:
    limit = float(np.abs(layer).max()) or 1.0
    colours = {"cmap": style.DIVERGING, "vmin": -limit, "vmax": limit, "rasterized": True}
    lat, lon, pole = _positions(layer)
    if lat is None:
        return ax, _without_geography(layer, ax, colours)
    from xpcf.plot import basemap  # Importing xpcf must not load cartopy.

    system = pole and basemap.rotated_pole(pole)
    colours["transform"] = system or basemap.GEOGRAPHIC
    if lat.ndim == lon.ndim == 1 and lat.dims != lon.dims and min(layer.shape) > 1:
        (y, rows), (x, columns) = (
            np.unique(v, return_index=True) for v in (lat.values, eastward(lon.values).round(5))
        )
        values = layer.transpose(*lat.dims, *lon.dims).values[np.ix_(rows, columns)]
        # Edges, not centres: the cells of a global grid then meet with no seam.
        y, x = _edges(y).clip(-90, 90), _edges(x)
        ax = basemap.map_axes(ax, y, x, system)
        return ax, ax.pcolormesh(x, y, values, **colours)
    y, x = (c.set_dims(layer.sizes).values for c in (lat, lon))
    x, placed = eastward(x), np.isfinite(x) & (np.abs(y) <= 90)
    if layer.ndim == 2 and min(layer.shape) > 10 and placed.all() and np.ptp(x) < 300:
        ax = basemap.map_axes(ax, y, x)
        return ax, ax.pcolormesh(x, y, layer.values, shading="nearest", **colours)
    # Stations, meshes, and global grids with folds that a quadrilateral mesh would smear.
    placed &= np.isfinite(layer.values)
    x, y, few = x[placed], y[placed], placed.sum() < 500
    margin = np.array([[-1], [1]]) * (5 if few else 0.5)
    ax = basemap.map_axes(ax, (y + margin).clip(-90, 90), x + margin)
    size, rim = np.clip(6e4 / len(x), 1.5, 70), 0.5 if few else 0
    dots = {"s": size, "edgecolors": "0.2", "linewidths": rim, "zorder": 4 if few else 2}
    return ax, ax.scatter(x, y, c=layer.values[placed], **dots, **colours)


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _without_geography(layer: xr.DataArray, ax: Axes, colours: dict[str, Any]) -> Any:
    layer = layer.expand_dims("cell") if layer.ndim == 0 else layer
    ticks = [
        layer[d].values if layer[d].dtype.kind in "fiu" else np.arange(layer.sizes[d])
        for d in layer.dims
    ]
    ax.set_xlabel(style.label(layer[layer.dims[-1]]))
    if layer.ndim == 1:
        ax.plot(ticks[0], layer.values, ".", color=style.BLUE)
        style.zero_line(ax)
        return None
    ax.set_ylabel(style.label(layer[layer.dims[0]]))
    return ax.pcolormesh(ticks[1], ticks[0], layer.values, shading="nearest", **colours)
