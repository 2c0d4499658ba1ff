"""Where the panels of a fit's figure go: maps above, then the series beside the effects."""

from typing import Any

import numpy as np

from xpcf.errors import InputError
from xpcf.plot import style
from xpcf.plot.sheets import HEIGHT, WIDTH

# In inches around a map: for its title, its colour bar, the labels on its left, and a gap.
_ABOVE, _UNDER, _LEFT, _RIGHT = 0.38, 0.8, 0.42, 0.12
# In inches: what the names of plain axes add on the left and below.
_NAMED = 0.3
# In inches: the lowest and the tallest row of maps, a series, and the least for the effects.
_LOWEST, _TALLEST, _SERIES, _EFFECTS = 1.1, 2.5, 0.85, 2.1
# Maps that are taller than this, for their width, count as square.
_SQUARE = 0.7


def panels(given: list[Any], aspects: list[float], rows: int, plain: bool) -> list[Any]:
    """Return axes for maps of these ``aspects``, for ``rows`` of series, and for the effects.

    ``given`` are the caller's axes. ``plain`` tells whether some maps have no positions.
    """
    count = len(aspects)
    if not all(hasattr(each, "get_subplotspec") for each in given):
        raise InputError(f"ax takes Matplotlib axes, not {given[0]!r}.")
    if len(given) == count + rows + 1:
        return given
    if len(given) > 1 or (given and given[0].get_subplotspec() is None):
        raise InputError(
            "plot() takes one subplot to divide, three axes for the first confounder in the first "
            f"field, or {count + rows + 1} axes: the maps, the series and the effects."
        )
    columns = 3 if count > 4 or (count == 3 and max(aspects) > _SQUARE) else min(count, 2)
    if given:
        return _divide(given[0], count, columns, rows)
    if count == 1 and aspects[0] > _SQUARE:
        return _divide(style.new_figure((WIDTH, 3.9)).add_subplot(), 1, 1, 1)
    return _new_page(aspects, columns, rows, _NAMED * plain)


def _divide(ax: Any, count: int, columns: int, rows: int) -> list[Any]:
    """Divide the place of one subplot. A lone map goes beside the other panels."""
    figure, place = ax.figure, ax.get_subplotspec()
    ax.remove()
    gaps = {} if figure.figure.get_layout_engine() else {"wspace": 0.6, "hspace": 0.7}
    if count == 1:
        grid = place.subgridspec(2, 2, width_ratios=(1.1, 1), **gaps)
        return [figure.add_subplot(part) for part in (grid[:, 0], grid[0, 1], grid[1, 1])]
    upper, lower = place.subgridspec(2, 1, height_ratios=(3, 2), **gaps)
    maps = list(upper.subgridspec(-(-count // columns), columns, **gaps))[:count]
    return [figure.add_subplot(part) for part in maps + _lower(lower, rows, gaps)]


def _lower(place: Any, rows: int, gaps: dict[str, float]) -> list[Any]:
    left, right = place.subgridspec(1, 2, width_ratios=(1.5, 1), **gaps)
    return [*left.subgridspec(rows, 1, **gaps), right]


def _new_page(aspects: list[float], columns: int, rows: int, more: float) -> list[Any]:
    """Place the maps by measure: Matplotlib's layout lets axes of fixed shape overlap."""
    starts, below = range(0, len(aspects), columns), max((rows + 1) * _SERIES, _EFFECTS)
    width, around = WIDTH / columns - _LEFT - _RIGHT - more, _ABOVE + _UNDER + more
    tallest = np.clip((HEIGHT - below) / len(starts) - around, _LOWEST, _TALLEST)
    heights = np.array([min(width * max(aspects[i : i + columns]), tallest) for i in starts])
    whole = below + np.sum(heights + around)
    figure: Any = style.new_figure((WIDTH, whole))
    figure.get_layout_engine().set(rect=(0, 0, 1, below / whole))
    bottoms, axes = whole - np.cumsum(heights + around) + _UNDER + more, []
    for row, column in (divmod(i, columns) for i in range(len(aspects))):
        box = column * WIDTH / columns + _LEFT + more, bottoms[row], width, heights[row]
        axes.append(figure.add_axes(np.divide(box, (WIDTH, whole) * 2)))
    return axes + [figure.add_subplot(part) for part in _lower(figure.add_gridspec()[0], rows, {})]
