"""Panels in rows and columns, on a new figure or on the caller's axes, and the words on them."""

from string import ascii_lowercase
from typing import Any

import numpy as np

from xpcf.errors import InputError
from xpcf.plot import style
from xpcf.plot.style import Figure
from xpcf.plot.views import View

# In inches: the text of a journal's page.
WIDTH, HEIGHT = 7.2, 9.0
# The mean width of a letter, as a share of the font's size.
_LETTER = 0.52


class Sheet:
    """``groups`` of ``count`` panels in ``columns``. Each group starts a new row."""

    def __init__(
        self, ax: Any, groups: int, count: int, columns: int, size: tuple[float, float]
    ) -> None:
        given = style.given_axes(ax)
        self.own, self.rows = ax is None, -(-count // columns)
        self.divided = self.own or len(given) != groups * count
        self.count, self.columns = count, columns
        self.axes: list[Any] = given
        if self.own:
            figure, options = style.new_figure(size), {}
            grid = figure.add_gridspec(groups * self.rows, columns)
        elif not self.divided:
            return
        elif len(given) == 1 and given[0].get_subplotspec() is not None:
            figure, options = given[0].figure, {"projection": getattr(given[0], "projection", None)}
            gaps = {} if figure.figure.get_layout_engine() else {"wspace": 0.15, "hspace": 0.4}
            grid = given[0].get_subplotspec().subgridspec(groups * self.rows, columns, **gaps)
            given[0].remove()
        else:
            raise InputError(
                f"This figure has {groups * count} panels, but ax holds {len(given)} axes; give "
                "one subplot to divide or one for each panel, or select panels as with lag=[0, 3]."
            )
        self.axes = [
            figure.add_subplot(grid[group * self.rows + i // columns, i % columns], **options)
            for group, i in np.ndindex(groups, count)
        ]

    def group(self, number: int) -> list[Any]:
        """Return the axes of one group."""
        return self.axes[number * self.count : (number + 1) * self.count]

    def outer(self, panel: int, shared: bool = False) -> tuple[bool, bool]:
        """Tell whether a panel needs labels on its left, and below it.

        With ``shared``, all groups have the same horizontal axis, which is labelled once.
        """
        if not self.divided:
            return True, True
        group, i = divmod(panel, self.count)
        followed = (group + 1) * self.count < len(self.axes)
        covered = shared and followed and self.count % self.columns == 0
        return i % self.columns == 0, i + self.columns >= self.count and not covered

    def finish(self, view: View, titles: list[str], note: str = "", key: Any = ()) -> Figure:
        """Write the heading, the panels' letters and titles, and a note or a legend of ``key``."""
        figure = style.figure_of(self.axes[0])
        several, whole = len(self.axes) > 1, figure.get_figwidth() * 72
        for i, (ax, title) in enumerate(zip(self.axes, titles, strict=True)):
            # Panels grow by about this much when the figure is laid out.
            room, size = 1.15 * style.size_in_points(ax)[0], 9 if several else 10
            if several:
                letter = ascii_lowercase[i % 26] * (i // 26 + 1)
                words = wrap(f"({letter}) {title}{'' if self.own else view.where}", room, size)
            else:
                parts = [wrap(part, room, size) for part in (view.heading, title) if part]
                words = (",\n" if "\n" in wrap(", ".join(parts), room, size) else ", ").join(parts)
            # Matplotlib lifts a title over an axis' "1e-6"; cartopy's search fails without labels.
            height = 1 if hasattr(ax, "projection") else None
            ax.set_title(words, loc="left", fontsize=size, y=height, pad=4 if several else 6)
        if self.own and several:
            figure.suptitle(wrap(view.heading, whole, 11), x=0.01, ha="left", fontsize=11)
        if note and self.own:
            figure.supxlabel(wrap(note, whole, 8), x=0.01, ha="left", fontsize=8, color="0.25")
        elif note:
            ax = self.axes[-1 - (self.count - 1) % self.columns if self.divided else -1]
            below = {"xytext": (0, -32 if ax.get_xlabel() else -18), "textcoords": "offset points"}
            words = wrap(note, style.size_in_points(ax)[0], 8)
            ax.annotate(words, (0, 0), xycoords="axes fraction", va="top", fontsize=8, **below)
        if key:
            look: dict[str, Any] = {"frameon": False, "fontsize": "small"}
            handles, labels = list(key.values()), list(key)
            if self.own:
                columns = len(key) if whole > 4.5 * sum(len(each) + 9 for each in key) else 2
                figure.legend(handles, labels, loc="outside lower center", ncols=columns, **look)
            else:
                self.axes[0].legend(handles, labels, **look)
        return figure


def wrap(words: str, width: float, size: float) -> str:
    """Make words safe, and wrap them to a ``width`` in points for a font of this ``size``."""
    return style.text(words, max(18, int(width / (_LETTER * size))))


def arrange(groups: int, count: int, aspect: float) -> tuple[int, tuple[float, float]]:
    """Return the columns and the figure's size for panels whose height over width is ``aspect``."""
    beside, above, around = 1.35, 0.27, 0.8  # Inches for labels, colour bars, titles and notes.

    def plan(columns: int) -> tuple[float, int, tuple[float, float]]:
        rows = groups * -(-count // columns)
        tallest = min(3.8, max(1.0, (HEIGHT - around) / rows - above))
        width = min((WIDTH - beside) / columns, tallest / aspect)
        size = max(4.5, columns * width + beside), rows * (width * aspect + above) + around
        # Large panels are good; empty places, a tall figure and a group in several rows are not.
        filled = groups * count / (rows * columns)
        split = 0.75 if groups > 1 and columns < count else 1
        return width * filled * split / max(size[1], 4) ** 0.9, columns, size

    return max(map(plan, range(1, min(count, 4) + 1)))[1:]
