"""Projections and the bundled coastline. This is the only module that imports cartopy."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from cartopy import crs, feature
from cartopy.io import shapereader
from cartopy.mpl.ticker import LongitudeLocator
from matplotlib.path import Path

GEOGRAPHIC = crs.PlateCarree()


@cache
def _coastline() -> feature.ShapelyFeature:
    # cartopy's own would be downloaded when the figure is drawn.
    reader = shapereader.Reader(str(files("xpcf.plot") / "coastline" / "ne_110m_coastline.shp"))
    try:
        return feature.ShapelyFeature(list(reader.geometries()), GEOGRAPHIC)
    finally:
        reader.close()


def rotated_pole(mapping: dict[Any, Any]) -> crs.RotatedPole:
    """Return the coordinate system of a CF grid mapping."""
    return crs.RotatedPole(
        mapping["grid_north_pole_longitude"], mapping["grid_north_pole_latitude"]
    )


def map_axes(ax: Any, lat: np.ndarray, lon: np.ndarray, system: Any = None) -> Any:
    """Return map axes in the place of ``ax``, suited to cells that span ``lat`` and ``lon``."""
    if not hasattr(ax, "projection"):
        south, north, west, east = lat.min(), lat.max(), lon.min(), lon.max()
        projection = system or _projection(south, north, west, east)
        figure, place = ax.figure, ax.get_subplotspec() or ax.get_position()
        ax.remove()
        add = figure.add_axes if hasattr(place, "bounds") else figure.add_subplot
        ax = add(place, projection=projection)
        _frame(ax, (west, east, south, north), system)
    ax.add_feature(_coastline(), facecolor="none", edgecolor="0.2", linewidth=0.6, zorder=3)
    return ax


def _projection(south: float, north: float, west: float, east: float) -> crs.Projection:
    middle = ((west + east) / 2 + 180) % 360 - 180
    poleward = south >= 0 or north <= 0
    if east - west > 330:
        if poleward and max(north, -south) > 80:
            return crs.NorthPolarStereo() if north > 0 else crs.SouthPolarStereo()
        return crs.Robinson(180) if north - south > 140 else crs.PlateCarree(180)
    if poleward and max(north, -south) > 65 and east - west <= 180:
        return crs.LambertAzimuthalEqualArea(middle, (south + north) / 2)
    return crs.PlateCarree(middle)


def _frame(ax: Any, box: tuple[float, float, float, float], system: Any) -> None:
    west, east, south, north = box
    labels: Any = {"bottom": "x", "left": "y"}
    meridians = LongitudeLocator(nbins=3) if east - west < north - south else None
    if isinstance(ax.projection, crs.Robinson):
        ax.set_global()
        meridians = [-180, -90, 0, 90]
    else:
        edge = np.linspace(0, 1, 181)
        lon = west + (east - west) * np.concatenate([edge, edge, 0 * edge, 0 * edge + 1])
        lat = south + (north - south) * np.concatenate([0 * edge, 0 * edge + 1, edge, edge])
        x, y = ax.projection.transform_points(system or GEOGRAPHIC, lon, lat)[:, :2].T
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    if isinstance(ax.projection, crs.Stereographic):
        radius = np.abs([*ax.get_xlim(), *ax.get_ylim()]).max()
        ax.set(xlim=(-radius, radius), ylim=(-radius, radius))
        angles = np.linspace(0, 2 * np.pi, 181)
        rim = Path(0.5 + 0.5 * np.column_stack([np.cos(angles), np.sin(angles)]))
        ax.set_boundary(rim, transform=ax.transAxes)
        labels = False
    elif isinstance(ax.projection, crs.PlateCarree) and east - west > 330:
        ax.set_xlim(-180, 180)
    lines = ax.gridlines(
        draw_labels=labels, xlocs=meridians, color="0.5", linewidth=0.3, alpha=0.6, x_inline=False
    )
    lines.y_inline, lines.rotate_labels = False, False
    lines.xlabel_style = lines.ylabel_style = {"size": "small"}
