"""Several responses on one axis, each in its own colour and under its own name."""

from typing import Any

import xarray as xr

from xpcf.plot import style

# The attribute of a line that holds the heading, the units and the kind of its response.
_MARK = "xpcf_response"


def mark(line: Any, heading: str, table: xr.Dataset, kind: str) -> None:
    """Let a later call know what a line shows."""
    setattr(line, _MARK, (heading, str(table["units"].item()), kind))


def lines(ax: Any) -> list[Any]:
    """List the lines of responses on an axis."""
    return [line for line in ax.lines if hasattr(line, _MARK)]


def next_colour(ax: Any) -> str:
    """Return the colour that an axis has used least."""
    return min(style.CYCLE, key=[line.get_color() for line in lines(ax)].count)


def finish(ax: Any, values: Any, table: xr.Dataset, plain: bool) -> None:
    """Name every line in the legend, and keep only what holds for all in the other words.

    ``values`` is the axis of values. A ``plain`` title is no panel's, and may be replaced.
    """
    marks = [getattr(line, _MARK) for line in lines(ax)]
    headings, units, _ = (dict.fromkeys(each) for each in zip(*marks, strict=True))
    quantity, names = table.attrs["quantity"], []
    for heading, own, kind in marks:
        name = {"adjusted": heading, "unadjusted": f"{heading}, unadjusted"}.get(kind, kind)
        names.append(style.entry(name + f" [{own}]" * bool(own and len(units) > 1)))
    others = ax.get_legend_handles_labels()
    others = [pair for pair in zip(*others, strict=True) if pair[0] not in lines(ax)]
    handles, labels = zip(*zip(lines(ax), names, strict=True), *others, strict=True)
    ax.legend(handles, labels, frameon=False, fontsize="small")
    for outdated in [each for each in ax.figure.legends if each.get_gid() == style.OUR_LEGEND]:
        outdated.remove()
    if len(headings) + len(units) > 2 and values.get_label_text():
        shared = "".join(f" [{each}]" for each in units if each and len(units) == 1)
        values.set_label_text(style.text(quantity + shared), fontsize="small")
    if len(headings) > 1 and plain:
        style.finish(ax, f"{style.sentence(quantity)}s, with {style.interval(table)}s")
