"""Several responses on one axis, each in its own colour and under its own name."""

from typing import Any, NamedTuple

from xpcf.errors import InputError
from xpcf.plot import style

# The attributes in which a line keeps its `Mark`, and an axis what it is a panel of.
_MARK, _FRAME = "xpcf_response", "xpcf_frame"
# Once the colours have run out, these markers and dashes tell the rounds apart.
_ROUNDS = (("o", "-"), ("^", "--"), ("D", ":"), ("v", "-."))
# So many letters to a line keep a legend within the narrowest figure.
_LEGEND_LETTERS = 44


class Mark(NamedTuple):
    """What a line shows. The ``name`` is for a legend, and the ``heading`` for a title."""

    name: str
    heading: str
    quantity: str
    units: str


def claim(axes: list[Any], frames: list[str], joins: bool) -> None:
    """Refuse axes on which an earlier response would take on the wrong words.

    The ``frames`` name what each panel shows, along what. Unless it ``joins``, they must be new.
    """
    for ax, frame in zip(axes, frames, strict=True):
        if (earlier := getattr(ax, _FRAME, None)) and not (joins and earlier == frame):
            raise InputError(
                f"This ax shows {earlier}, and cannot also show {frame}. Responses share an axis "
                "as curves along the same steps, or as single values; select one place in each."
            )
    for ax, frame in zip(axes, frames, strict=True):
        setattr(ax, _FRAME, frame)


def mark(line: Any, shown: Mark) -> None:
    """Let a later call know what a line shows."""
    setattr(line, _MARK, shown)


def lines(ax: Any) -> list[Any]:
    """List the lines of responses on an axis."""
    return [line for line in ax.lines if hasattr(line, _MARK)]


def next_look(ax: Any) -> tuple[str, str, str]:
    """Return the colour that an axis has used least, with a marker and dashes."""
    uses = [line.get_color() for line in lines(ax)].count
    colour = min(style.CYCLE, key=uses)
    return colour, *_ROUNDS[uses(colour) % len(_ROUNDS)]


def finish(ax: Any, values: Any, interval: str, plain: bool) -> None:
    """Name every line in the legend, and keep only what holds for all in the other words.

    ``values`` is the axis of values. A ``plain`` title is no panel's, and may be replaced.
    """
    marks = [getattr(line, _MARK) for line in lines(ax)]
    _, headings, quantities, units = (set(each) for each in zip(*marks, strict=True))
    quantity = marks[0].quantity if len(quantities) == 1 else "response"
    names = [m.name + f" [{m.units}]" * bool(m.units and len(units) > 1) for m in marks]
    names = [style.entry(name, _LEGEND_LETTERS) for name in names]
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
        style.finish(ax, f"{style.sentence(quantity)}s, with {interval}s")
    elif len(headings) > 1 and ax.figure.get_suptitle():
        ax.figure.suptitle(f"{style.sentence(quantity)}s", x=0.01, ha="left", fontsize=11)
