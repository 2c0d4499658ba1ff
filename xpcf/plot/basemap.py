"""Projections and the bundled coastline. This is the only module that imports cartopy."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from cartopy import crs, feature
from cartopy.io import shapereader
from cartopy.mpl.ticker import LatitudeLocator
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from xpcf.errors import InputError
from xpcf.inputs.space.geometry import eastward
from xpcf.plot import style

GEOGRAPHIC = crs.PlateCarree()
_LINES = {"color": "0.5", "linewidth": 0.3, "alpha": 0.6}
# If the western edge of the data strays from the frame by this share of a map's width, the
# parallels meet the frame too far from the data to be labelled there.
_CURVED = 0.1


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
    pole = (mapping[f"grid_north_pole_{name}"] for name in ("longitude", "latitude"))
    return crs.RotatedPole(*(np.asarray(value).item() for value in pole))


def map_axes(
    ax: Any,
    lat: np.ndarray,
    lon: np.ndarray,
    system: Any = None,
    projection: Any = None,
    left: bool = True,
    bottom: bool = True,
) -> Any:
    """Return map axes in the place of ``ax``, suited to cells that span ``lat`` and ``lon``.

    The parallels are labelled if ``left``, and the meridians if ``bottom``.
    """
    if projection is not None and not isinstance(projection, crs.Projection):
        raise InputError(
            f"projection takes cartopy's, such as cartopy.crs.Robinson(), not {projection!r}."
        )
    if not hasattr(ax, "projection"):
        south, north, west, east = lat.min(), lat.max(), lon.min(), lon.max()
        projection = projection or system or _projection(south, north, west, east)
        figure, place = ax.figure, ax.get_subplotspec() or ax.get_position()
        ax.remove()
        add = figure.add_axes if hasattr(place, "bounds") else figure.add_subplot
        ax = add(place, projection=projection)
        _frame(ax, (west, east, south, north), system, left, bottom)
    width = 0.6 if style.size_in_points(ax).max() > 200 else 0.4
    ax.add_feature(_coastline(), facecolor="none", edgecolor="0.2", linewidth=width, zorder=3)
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


def _frame(
    ax: Any, box: tuple[float, float, float, float], system: Any, left: bool, bottom: bool
) -> None:
    west, east, south, north = box
    ring, centre = east - west > 330, ax.projection.proj4_params
    if ring and isinstance(ax.projection, crs.Stereographic) and abs(centre["lat_0"]) == 90:
        _polar_frame(ax, max(south, 0) if centre["lat_0"] > 0 else min(north, 0), left)
        return
    lon, lat = np.meshgrid(np.linspace(west, east, 91), np.linspace(south, north, 91))
    points = ax.projection.transform_points(system or GEOGRAPHIC, lon.ravel(), lat.ravel())
    x, y = points[np.isfinite(points).all(axis=1), :2].T
    ax.set_global()
    whole = ring and north - south > 140
    if not whole and x.size:
        ax.set_ylim(np.clip([y.min(), y.max()], *ax.projection.y_limits))
        if not ring:
            ax.set_xlim(np.clip([x.min(), x.max()], *ax.projection.x_limits))
    # A label needs about this many points along its edge.
    across, up = np.maximum(style.size_in_points(ax) // (48, 24), 2).astype(int)
    # From the cells, because cartopy takes a map across the date line for a whole turn.
    true = GEOGRAPHIC.transform_points(system or GEOGRAPHIC, lon.ravel(), lat.ravel())[:, 0]
    reach = (0, 360) if ring else np.quantile(eastward(true), [0, 1])
    evenly = MaxNLocator(min(across + 2, 7), steps=[1, 2, 3, 6, 10]).tick_values(*reach)
    meridians: Any = np.unique(np.add(evenly, 180) % 360 - 180)
    parallels = LatitudeLocator(nbins=min(up, 6))
    if whole:  # Meridians crowd together at the foot of a global map.
        meridians = [-180, -90, 0, 90] if across > 4 else [-180, -60, 60]
        parallels, bottom = [-60, -30, 0, 30, 60] if up > 3 else [-45, 0, 45], bottom and across > 4
        foot = ax.projection.transform_points(GEOGRAPHIC, np.array([0, 90]), np.array([-90, -90]))
        bottom = bottom and bool(np.ptp(foot[:, 0]) > 0.01 * np.ptp(ax.get_xlim()))
    edge = np.nan_to_num(points[:: lon.shape[1], 0], posinf=0, neginf=0)
    if left and system is None and not ring and np.ptp(edge) > _CURVED * np.ptp(ax.get_xlim()):
        ticks = np.array(MaxNLocator(min(up, 6), steps=[1, 2, 5, 10]).tick_values(south, north))
        parallels = ticks[abs(ticks - (south + north) / 2) < 0.45 * (north - south)]
        _label_parallels(ax, parallels, west + (east - west) / 25)
        left = False
    sides = ({"left": "y"} if left else {}) | ({"bottom": "x"} if bottom else {})
    lines = ax.gridlines(draw_labels=sides or False, xlocs=meridians, ylocs=parallels, **_LINES)
    lines.x_inline = lines.y_inline = lines.rotate_labels = False
    lines.xlabel_style = lines.ylabel_style = {"size": "x-small" if across < 4 else "small"}


def _polar_frame(ax: Any, edge: float, labelled: bool) -> None:
    """Make a round map out to the latitude ``edge``, with the parallels labelled inside it."""
    centre = ax.projection.proj4_params
    radius = np.hypot(*ax.projection.transform_point(0, edge, GEOGRAPHIC))
    ax.set(xlim=(-radius, radius), ylim=(-radius, radius))
    angles = np.linspace(0, 2 * np.pi, 181)
    rim = Path(0.5 + 0.5 * np.column_stack([np.cos(angles), np.sin(angles)]))
    ax.set_boundary(rim, transform=ax.transAxes)
    reach = 90 - abs(edge)
    step = 30 if reach > 65 else 20 if reach > 55 else 10 if reach > 22 else 5
    parallels = np.sign(centre["lat_0"]) * np.arange(90 - step, abs(edge) + step / 5, -step)
    ax.gridlines(xlocs=range(-180, 180, 60), ylocs=parallels, **_LINES)
    if labelled:
        _label_parallels(ax, parallels, centre["lon_0"] + 30)


def _label_parallels(ax: Any, parallels: np.ndarray, meridian: float) -> None:
    """Write the latitudes inside the map, along one meridian."""
    backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8}
    for parallel in parallels:
        place = ax.projection.transform_point(meridian, parallel, GEOGRAPHIC)
        words = f"{abs(parallel):g}°{'N' * int(parallel > 0)}{'S' * int(parallel < 0)}"
        ax.text(*place, words, size="x-small", ha="center", va="center", bbox=backing, zorder=5)
