"""Stippling on an even lattice, so that its look and file size do not depend on the grid."""

from typing import Any

import numpy as np

from xpcf.plot import style
from xpcf.plot.cells import Cells

# In points, for small and for large panels: any closer, and the dots would not survive print.
_SPACING = (2.8, 4.0)
# As a share of the spacing. The dots then hide 8% of the colour under them.
_DIAMETER = 0.3
# On colours with less luminance than this, white shows better than black.
_DARK = 0.35


def _lattice(ax: Any, spacing: float) -> np.ndarray:
    """Return staggered rows of points that fill the axes, in data coordinates."""
    columns, rows = np.ceil(style.size_in_points(ax) / spacing / (1, 0.75**0.5)).astype(int)
    row, column = np.indices((rows, columns)).reshape(2, -1)
    shares = np.column_stack([(column + 0.25 + row % 2 / 2) / columns, (row + 0.5) / rows])
    return (ax.transAxes - ax.transData).transform(shares)


def stipple(ax: Any, cells: Cells, significant: np.ndarray, values: np.ndarray, image: Any) -> None:
    """Put dots on the significant cells of ``image``, which shows ``values``."""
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
