"""Save figures under a mark, so that only a figure of xpcf's own is ever replaced."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from xpcf.results.files import file_obstacle, write_safely

_CREATOR = "Drawn by xpcf"
_JPEG = {"pil_kwargs": {"comment": _CREATOR}}
_MARKED: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": _CREATOR}},
    **{suffix: {"metadata": {"Creator": _CREATOR}} for suffix in (".pdf", ".svg", ".eps")},
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
}
SUFFIXES = tuple(_MARKED)


def figure_obstacle(target: Path) -> str | None:
    """Say why a figure may not replace ``target``."""
    return file_obstacle(target, _is_marked, "marked as a figure of xpcf")


def _is_marked(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and _CREATOR.encode() in file.read_bytes()


def save_figure(draw: Callable[[], Any], path: Path) -> None:
    """Draw a figure, with no display, and save it."""
    import matplotlib

    matplotlib.use("agg")
    figure, suffix = draw(), path.suffix.lower()
    settings = {"format": suffix[1:], "dpi": 200, "bbox_inches": "tight", **_MARKED[suffix]}
    # In memory first: the PDF writer hides a full disk behind an error of its own.
    drawn = io.BytesIO()
    figure.savefig(drawn, **settings)
    write_safely(path, lambda draft: draft.write_bytes(drawn.getvalue()), figure_obstacle)
