"""The shapes that cells are drawn in, and which cell lies under a point of the drawing."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpcf.inputs.space.geometry import eastward, on_sphere
from xpcf.plot import layers, style

# Fewer scattered places than this are drawn as stations, each with an outline.
_STATIONS = 500
# Scattered cells' markers add up to this many times the map's area, so that they leave no holes.
_COVER = 2.6


@dataclass
class Cells:
    """A layer's cells. ``index`` holds the place of each drawn cell in the flattened layer.

    ``stations`` are a few separate places. ``margin`` is room for markers, in degrees.
    """

    y: np.ndarray
    x: np.ndarray
    index: np.ndarray
    pole: dict[Any, Any] | None = None
    stations: bool = False
    margin: float = 0

    @property
    def system(self) -> Any:
        """The coordinate system of ``x`` and ``y``."""
        from xpcf.plot import basemap  # Importing xpcf must not load cartopy.

        return basemap.rotated_pole(self.pole) if self.pole else basemap.GEOGRAPHIC

    def axes(self, ax: Any, projection: Any, left: bool = True, bottom: bool = True) -> Any:
        """Return axes for these cells in the place of ``ax``, labelled on the given sides."""
        from xpcf.plot import basemap

        system = self.system if self.pole else None
        margin = np.array([-self.margin, self.margin])
        lat, lon = np.add.outer(self.y, margin).clip(-90, 90), np.add.outer(self.x, margin)
        return basemap.map_axes(ax, lat, lon, system, projection, left, bottom)

    def aspect(self, projection: Any) -> float:
        """Return the drawing's height over its width."""
        from matplotlib.figure import Figure

        return float(self.axes(Figure().add_subplot(), projection).get_data_ratio())

    def paint(self, ax: Any, values: np.ndarray, **colours: Any) -> Any:
        """Colour the cells. They are rasterised, to keep vector files small."""
        ax.set_facecolor(style.NO_DATA)
        return self._paint(ax, values.ravel()[self.index], rasterized=True, **colours)

    def _paint(self, ax: Any, values: np.ndarray, **colours: Any) -> Any:
        return ax.pcolormesh(self.x, self.y, values, transform=self.system, **colours)

    def sample(self, ax: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where a dot may go, given a lattice of ``points``, and the cell under each."""
        raise NotImplementedError

    def _unproject(self, ax: Any, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the points that lie on the globe, and their latitudes and longitudes."""
        x, y = self.system.transform_points(ax.projection, *points.T)[:, :2].T
        back = ax.projection.transform_points(self.system, x, y)[:, :2]
        on = np.linalg.norm(back - points, axis=1) < 1e-3 * np.ptp(ax.get_xlim())
        return points[on], y[on], self.x.min() + (x[on] - self.x.min()) % 360


class Boxes(Cells):
    """Rows and columns between the edges ``y`` and ``x``."""

    def sample(self, ax: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Look the points up between the edges."""
        points, y, x = self._unproject(ax, points)
        cell = np.pad(self.index, 1, constant_values=-1)[
            np.searchsorted(self.y, y, "right"), np.searchsorted(self.x, x, "right")
        ]
        return points[cell >= 0], cell[cell >= 0]


class Image(Boxes):
    """Two dimensions without positions."""

    def __init__(self, layer: xr.DataArray) -> None:
        # Height goes upward, wherever the array has it.
        self.dims = layer.dims[:: -1 if style.is_vertical(layer[layer.dims[1]]) else 1]
        self.layer = layer
        super().__init__(*_boxes(layer, self.dims, [ticks(layer, dim) for dim in self.dims]))

    def axes(self, ax: Any, projection: Any, left: bool = True, bottom: bool = True) -> Any:
        """Label ``ax`` with the two dimensions."""
        ax.set(ylim=self.y[[0, -1]], xlim=self.x[[0, -1]])
        for axis, dim, shown in zip((ax.yaxis, ax.xaxis), self.dims, (left, bottom), strict=True):
            style.dimension(axis, self.layer[dim], layers.names(self.layer, dim), shown)
        return ax

    def aspect(self, projection: Any) -> float:
        """Return a usual shape, since the axes have different units."""
        return 0.62

    def _paint(self, ax: Any, values: np.ndarray, **colours: Any) -> Any:
        return ax.pcolormesh(self.x, self.y, values, **colours)

    def _unproject(self, ax: Any, points: np.ndarray) -> tuple[np.ndarray, ...]:
        return points, points[:, 1], points[:, 0]


class Curvilinear(Cells):
    """Rows and columns with their centres at ``y`` and ``x``."""

    def sample(self, ax: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take the nearest cell, within the grid's outline."""
        from matplotlib.path import Path

        points, y, x = self._unproject(ax, points)
        both = np.stack([self.x, self.y], axis=-1)
        outline = Path(np.concatenate([both[0], both[:, -1], both[-1, ::-1], both[::-1, 0]]))
        inside = outline.contains_points(np.column_stack([x, y]))
        _, cell = _nearest(on_sphere(self.y, self.x).reshape(-1, 3), on_sphere(y, x)[inside])
        return points[inside], self.index.ravel()[cell]


class Scattered(Cells):
    """Stations, meshes, and global grids with folds that a quadrilateral mesh would smear."""

    def _size(self, ax: Any) -> float:
        """Return a marker's area, in square points."""
        area = np.prod(style.size_in_points(ax))
        return float(np.clip(_COVER * area / len(self.x), 0.5, np.clip(area / 600, 25, 70)))

    def _paint(self, ax: Any, values: np.ndarray, **colours: Any) -> Any:
        few = self.stations
        dots = {"edgecolors": "0.2", "linewidths": 0.5 if few else 0, "zorder": 4 if few else 2}
        colours |= {"transform": self.system, "rasterized": not few}
        return ax.scatter(self.x, self.y, self._size(ax), values, **dots, **colours)

    def sample(self, ax: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take each marker's centre if there are few, or else the points that markers cover."""
        centres = ax.projection.transform_points(self.system, self.x, self.y)[:, :2]
        seen = np.isfinite(centres).all(axis=1)
        if self.stations or len(self.x) < len(points) / 4:
            return centres[seen], self.index[seen]
        points = self._unproject(ax, points)[0]
        distance, cell = _nearest(centres[seen], points)
        radius = self._size(ax) ** 0.5 / 2 * np.ptp(ax.get_xlim()) / style.size_in_points(ax)[0]
        return points[distance <= radius], self.index[seen][cell[distance <= radius]]


def cells_of(layer: xr.DataArray) -> Cells:
    """Return the shapes that suit a layer's grid. Scattered cells that are NaN are left out."""
    lat, lon, pole = layers.positions(layer)
    if lat is None:
        return Image(layer)
    if lat.ndim == lon.ndim == 1 and lat.dims != lon.dims and min(layer.shape) > 1:
        centres = [lat.values, eastward(lon.values).round(5)]
        y, x, index = _boxes(layer, (*lat.dims, *lon.dims), centres)
        return Boxes(y.clip(-90, 90), x, index, pole)
    y, x = (c.set_dims(layer.sizes).values for c in (lat, lon))
    x, placed = eastward(x), np.isfinite(x) & (np.abs(y) <= 90)
    index = np.arange(layer.size).reshape(layer.shape)
    if layer.ndim == 2 and min(layer.shape) > 10 and placed.all() and np.ptp(x) < 300:
        return Curvilinear(y, x, index, pole)
    known = placed & np.isfinite(layer.values)
    placed = known if known.any() else placed
    few = bool(placed.sum() < _STATIONS)
    return Scattered(y[placed], x[placed], index[placed], pole, few, 5 if few else 0.5)


def ticks(layer: xr.DataArray, dim: Hashable) -> np.ndarray:
    """Return where a dimension's labels lie on a plain axis."""
    return layer[dim].values if layers.is_numeric(layer, dim) else np.arange(layer.sizes[dim])


def _boxes(
    layer: xr.DataArray, dims: tuple[Hashable, ...], centres: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (y, rows), (x, columns) = (np.unique(each, return_index=True) for each in centres)
    index = xr.Variable(layer.dims, np.arange(layer.size).reshape(layer.shape)).transpose(*dims)
    # Edges, not centres: the cells of a global grid then meet with no seam.
    return _edges(y), _edges(x), index.values[np.ix_(rows, columns)]


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _nearest(centres: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree

    return KDTree(centres, balanced_tree=False).query(points)
