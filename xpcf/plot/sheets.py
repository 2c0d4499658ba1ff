"""The panels of a response's figure: the part that they show, their places, and their words."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any, Self

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.plot import layers, style
from xpcf.plot.style import HEIGHT, WIDTH, Figure, wrap

LEADING = ("treatment", "lag")


@dataclass(frozen=True)
class View:
    """Tables along treatment, lag and at most two dimensions of the outcome.

    ``tables`` has the main one first, and any to set beside it. ``where`` names what was selected,
    and ``left_out`` what did not fit.
    """

    tables: dict[str, xr.Dataset]
    where: str
    left_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, tables: Mapping[str, xr.Dataset], at: Mapping[str, Any]) -> Self:
        """Select ``at``, and then the strongest layer along each further dimension."""
        tables = {kind: by_treatment(table) for kind, table in tables.items()}
        effect = next(iter(tables.values()))
        picked = layers.locate(effect.estimate, at, exact=LEADING)
        # Labels keep their place on a dimension that has none of its own.
        counters = {dim: effect[dim] for dim in picked if len(picked[dim]) == 1}
        part = effect.estimate.assign_coords(counters).isel(picked)
        if at and not part.notnull().any():
            raise InputError(f"There is no estimate at {dict(at)}; choose a place that has data.")
        single = {d: 0 for d in part.dims if d not in LEADING and part.sizes[d] == 1}
        words = layers.describe(part, {dim: 0 for dim in single if dim in picked})
        part = part.isel(single)
        # Treatments have different units, and each should count the same.
        largest = abs(part).max(part.dims[1:]).broadcast_like(part)
        layer = layers.strongest(part / largest, LEADING)
        where = ", ".join(words + layers.describe(part, layer))
        return cls(tables, f" ({where})" if where else "").isel(picked).isel(single | layer)

    @property
    def effect(self) -> xr.Dataset:
        """The main table."""
        return next(iter(self.tables.values()))

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The outcome's dimensions that are left."""
        return self.effect.estimate.dims[2:]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of treatments and of lags."""
        return self.effect.sizes["treatment"], self.effect.sizes["lag"]

    def isel(self, indices: Mapping[Any, Any]) -> Self:
        """Index every table."""
        return replace(self, tables={k: table.isel(indices) for k, table in self.tables.items()})

    def only(self, dim: Hashable, kept: np.ndarray, which: str) -> Self:
        """Keep some places along a dimension, and say ``which`` if that leaves any out."""
        if len(kept) == (size := self.effect.sizes[dim]):
            return self
        note = f"Shown: {len(kept)} of {size:,} {which}; choose others with {dim}=[...]."
        return replace(self.isel({dim: kept}), left_out=(*self.left_out, note))

    @property
    def heading(self) -> str:
        """What responds to what, and where."""
        attrs, pushed = self.effect.attrs, [str(name) for name in self.effect.treatment.values]
        word, quantity = "in" if "events" in self.effect.coords else "to", attrs["quantity"]
        cause = f"{attrs.get('season', '')} {attrs.get('cause', listed(pushed))}".strip()
        return f"{quantity.capitalize()} of {attrs['outcome']}{self.where} {word} {cause}"

    def title(self, treatment: int, lag: int | None = None, place: str = "") -> str:
        """Return what sets one panel apart from the others."""
        words = [str(self.effect.treatment.values[treatment]) if self.shape[0] > 1 else "", place]
        if lag is not None:
            steps, units = int(self.effect.lag[lag]), str(self.effect.lag.attrs.get("units", ""))
            if units[:1].isdigit():
                units = f"× {units}"
            elif abs(steps) == 1:
                units = units.removesuffix("s")
            # Seasons at lag 0 may lie in two years, and the heading names them.
            elif units == "years" and not steps:
                units = ""
            alone = not (units or steps) and self.shape[1] == 1
            words.append(f"lag {steps} {units}".strip() * (not alone))
        return ", ".join(filter(None, words))


def listed(words: Sequence[str]) -> str:
    """Join words as a sentence would."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def by_treatment(table: xr.Dataset) -> xr.Dataset:
    """Give one treatment the dimension and the coordinate of units that several have."""
    if "treatment" not in table.dims:
        name = table.coords.get("treatment", table.attrs["treatment"])
        table = table.drop_vars("treatment", errors="ignore").expand_dims(
            treatment=[str(np.asarray(name))]
        )
    units = table.coords.get("units", table.estimate.attrs.get("units", ""))
    units = np.broadcast_to(np.asarray(units), table.sizes["treatment"])
    return table.assign_coords(units=("treatment", units)).transpose(*LEADING, ...)


class Sheet:
    """``groups`` of ``count`` panels in ``columns``. Each group starts a new row."""

    def __init__(
        self, view: View, ax: Any, groups: int, count: int, columns: int, size: tuple[float, float]
    ) -> None:
        given = style.given_axes(ax)
        self.own, self.rows = ax is None, -(-count // columns)
        self.divided = self.own or len(given) != groups * count
        self.view, self.count, self.columns = view, count, columns
        self.axes: list[Any] = given
        if not self.divided:
            return
        options = {"projection": getattr(given[0], "projection", None)} if given else {}
        if (grid := style.subplots(ax, groups * self.rows, columns, size)) is None:
            raise InputError(
                f"This figure has {groups * count} panels, but ax holds {len(given)} axes; give "
                "one subplot to divide or one for each panel, or select panels as with lag=[0, 3]."
            )
        self.axes = [
            grid.figure.add_subplot(grid[group * self.rows + i // columns, i % columns], **options)
            for group, i in np.ndindex(groups, count)
        ]

    def label(self, treatment: int) -> str:
        """Return the quantity, in full if no heading names it, and its units."""
        effect = self.view.effect
        name, units = effect.attrs["quantity"], str(effect["units"].values[treatment])
        name = name if self.own else effect.estimate.attrs.get("long_name", name)
        return name + ("" if units in ("", "1") else f" [{units}]")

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

    def finish(self, titles: list[str], note: str = "", key: Any = ()) -> Figure:
        """Write the heading, the panels' letters and titles, and a note or a legend of ``key``."""
        view, figure = self.view, style.figure_of(self.axes[0])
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
        last = self.axes[-1 - (self.count - 1) % self.columns if self.divided else -1]
        if not (key and self.own):
            style.footnote(last, " ".join(filter(None, (note, *view.left_out))), self.own)
        if key:
            look: dict[str, Any] = {"frameon": False, "fontsize": "small"}
            handles, labels = list(key.values()), list(key)
            if self.own:
                columns = len(key) if whole > 4.5 * sum(len(each) + 9 for each in key) else 2
                # Matplotlib would lay a footnote over the legend.
                look |= {"title": wrap(" ".join(view.left_out), whole, 8), "title_fontsize": 8}
                look |= {"loc": "outside lower center", "ncols": columns}
                figure.legend(handles, labels, **look).set_gid(style.OUR_LEGEND)
            else:
                self.axes[0].legend(handles, labels, **look)
        return figure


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
