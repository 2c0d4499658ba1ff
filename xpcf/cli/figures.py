"""Save figures with a checksum, so that only one that is as xpcf drew it is ever replaced."""

import hashlib
import io
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from xpcf.results.files import file_obstacle, write_safely

# The zeros hold the place of the checksum, so that a PDF's offsets stay right.
_CREATOR = "Drawn by xpcf " + "0" * 16
_MARK = re.compile(rb"(Drawn by xpcf )[0-9a-f]{16}")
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
    return file_obstacle(target, _is_own, "a figure as xpcf drew it")


def _is_own(file: Path) -> bool:
    content = file.read_bytes()
    return bool(_MARK.search(content)) and content == _signed(content)


def _signed(content: bytes) -> bytes:
    """Write into a figure's mark the checksum of all the rest."""
    before, words, after = _MARK.split(content, maxsplit=1)
    png = content.startswith(b"\x89PNG")  # There, the mark is followed by a CRC of its own.
    after = after[4:] if png else after
    mark = words + hashlib.sha256(before + after).hexdigest()[:16].encode()
    crc = zlib.crc32(b"tEXtSoftware\0" + mark).to_bytes(4) if png else b""
    return before + mark + crc + after


def save_figure(draw: Callable[[], Any], path: Path) -> None:
    """Draw a figure, with no display, and save it."""
    import matplotlib

    matplotlib.use("agg")
    figure, suffix = draw(), path.suffix.lower()
    settings = {"format": suffix[1:], "dpi": 200, "bbox_inches": "tight", **_MARKED[suffix]}
    # In memory first: the PDF writer hides a full disk behind an error of its own.
    drawn = io.BytesIO()
    figure.savefig(drawn, **settings)
    write_safely(path, lambda draft: draft.write_bytes(_signed(drawn.getvalue())), figure_obstacle)
