"""The colour scale of maps, and its bar."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xpcf.errors import InputError
from xpcf.plot import style

OPTIONS = ("cmap", "vmin", "vmax", "levels", "extend", "projection")
HINT = f"Maps take {', '.join(OPTIONS)}; for another size, pass ax= from a figure of your own."
# The room for one label along a bar.
_LABEL_POINTS = 34
_ENDS = ("neither", "both", "min", "max")


def scale(values: np.ndarray, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a colour map and a norm, centred on zero unless ``options`` say otherwise."""
    from matplotlib import colormaps, colors, ticker

    low, high, levels = (options.get(key) for key in ("vmin", "vmax", "levels"))
    limit = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
    if high is None:
        high = -low if low is not None and low < 0 else limit
    if low is None:
        low = -high if high > 0 else -limit
    if not low < high:
        raise InputError(f"vmin must be below vmax, but they are {low:g} and {high:g}.")
    try:
        cmap = colormaps.get_cmap(options.get("cmap") or style.DIVERGING)
    except (TypeError, ValueError) as error:
        raise InputError(f"cmap={options['cmap']!r} is not in matplotlib.colormaps.") from error
    if levels is None:
        return {"cmap": cmap, "norm": colors.Normalize(low, high)}
    if isinstance(levels, int | np.integer) and levels > 1:
        limited = any(options.get(key) is not None for key in ("vmin", "vmax"))
        rounded = ticker.MaxNLocator(int(levels), symmetric=True).tick_values(low, high)
        levels = np.linspace(low, high, levels + 1) if limited else rounded
    if np.ndim(levels) != 1 or len(levels) < 3 or not (np.diff(levels) > 0).all():
        raise InputError("levels takes a number of colours above 1, or their rising boundaries.")
    # Values beyond the boundaries get colours of their own, if the colour map has enough.
    spare: Any = "both" if len(levels) < cmap.N else "neither"
    return {"cmap": cmap, "norm": colors.BoundaryNorm(levels, cmap.N, extend=spare)}


def bar(image: Any, extend: str | None, axes: Sequence[Any], label: str, one_row: bool) -> None:
    """Put a colour bar right of ``axes``."""
    last = axes[-1]
    width, height = style.size_in_points(last)
    if one_row and 0.15 < height / width < 3:  # As tall as the map itself.
        place = {"cax": last.inset_axes((1 + 8 / width, 0, 9 / width, 1))}
    else:
        place = {"ax": list(axes), "shrink": 0.7, "aspect": 25, "pad": 0.02}
        height *= 1 if one_row else 1.6
    drawn = last.figure.colorbar(image, extend=extend, **place)
    drawn.set_label(style.fitted(label, height), fontsize="small")
    drawn.ax.tick_params(labelsize="small")
    drawn.ax.yaxis.get_offset_text().set(fontsize="small", ha="left")


def bar_below(image: Any, extend: str | None, ax: Any, label: str) -> None:
    """Put a colour bar under one map, clear of its labels."""
    ax.apply_aspect()
    width, height = style.size_in_points(ax)
    drop = 42 if ax.get_xlabel() else 24
    place = ax.inset_axes((0.05, -drop / height, 0.9, 6 / height))
    drawn = ax.figure.colorbar(image, place, extend=extend, location="bottom")
    drawn.set_label(style.fitted(label, max(width, 150)), fontsize="small", labelpad=1)
    drawn.ax.tick_params(labelsize="small")
    if hasattr(image.norm, "boundaries"):
        # Each boundary between levels has a tick; keep those that fit, from the middle outward.
        ticks = drawn.get_ticks()
        stride = int(np.ceil(len(ticks) * _LABEL_POINTS / (0.9 * width)))
        if stride > 1:
            drawn.set_ticks(list(ticks[len(ticks) // 2 % stride :: stride]))
    drawn.ax.xaxis.get_offset_text().set(fontsize="small")


def ends(image: Any, values: np.ndarray, options: Mapping[str, Any]) -> str | None:
    """Return which ends of a bar are pointed: as asked, or both if values lie beyond it."""
    if (asked := options.get("extend")) is not None:
        if asked not in _ENDS:
            raise InputError(f"extend={asked!r} cannot be used; pass one of {list(_ENDS)}.")
        return asked
    return "both" if (values < image.norm.vmin).any() or (values > image.norm.vmax).any() else None


def split_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the labels that select from a map, and the options that style it."""
    at = {key: value for key, value in keywords.items() if key not in OPTIONS}
    return at, {key: value for key, value in keywords.items() if key in OPTIONS}
