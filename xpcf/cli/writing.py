"""What a command prints and saves."""

import hashlib
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
import xarray as xr

from xpcf.errors import InputError
from xpcf.interface.fit_result import FitResult
from xpcf.interface.proxies import Proxies
from xpcf.plot.estimates import effect_by
from xpcf.results import files
from xpcf.results.curve import CurveResult
from xpcf.results.explanation import ExplainResult
from xpcf.results.response import ResponseResult
from xpcf.results.summaries.layout import p_value

Result = FitResult | CurveResult | ResponseResult | ExplainResult | Proxies
MOST_PLACES = 1000
PATH = click.Path(path_type=Path)
# A figure carries a checksum, so that only one that is as xpcf drew it is ever replaced.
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

force_option = click.option("--force", is_flag=True, help="Replace an earlier result or figure.")
year_option = click.option("--year", type=int, help="Let --plot draw the split of this year.")


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--plot``, ``--json`` and ``--force`` to a command."""
    plot = click.option("--plot", type=PATH, help="Save the figure: .png, .pdf or .svg.")
    as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not the summary.")
    return plot(as_json(force_option(command)))


def check(output: Path | None, plot: Path | None, force: bool, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, files that cannot or must not be written."""
    if plot and plot.suffix.lower() not in _MARKED:
        raise InputError(f"The figure {plot} must end in one of {', '.join(_MARKED)}.")
    taken = {files.located(name) for name in inputs}
    result_obstacle = files.zarr_obstacle if _is_zarr(output) else files.netcdf_obstacle
    for path, obstacle in ((output, result_obstacle), (plot, _figure_obstacle)):
        if path is None:
            continue
        if files.located(path) in taken:
            raise InputError(f"{path} is already an input or output; choose another name.")
        target = files.check_target(path, obstacle)
        if target.exists() and not force:
            raise InputError(f"{path} exists; choose another name, or pass --force to replace it.")
        taken.add(target)


def _is_zarr(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".zarr"


def deliver(
    result: Result,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
    by: tuple[str, ...] = (),
    window: int | None = None,
    year: int | None = None,
) -> None:
    """Save a result and its figure, then print it. It is printed even if it cannot be saved.

    ``by`` and ``window`` ask for a fit's ``effect_by`` too, and ``year`` for that figure of an
    explanation.
    """
    grouping = by or window is not None
    if plot and isinstance(result, Proxies):
        raise InputError("A reduced field has no figure; leave out --plot.")
    if grouping and not isinstance(result, FitResult):
        raise InputError(f"--by and --window need the result of a fit, not a {result.kind}.")
    if year is not None and not (plot and isinstance(result, ExplainResult)):
        raise InputError("--year needs --plot, and the result of explain.")
    content, text, draw = _content(result), repr(result), getattr(result, "plot", None)
    if isinstance(result, ResponseResult) and result.pathways is not None:
        draw = result.plot_pathways
    if isinstance(result, ExplainResult):
        draw = partial(result.plot, year=year)
    try:
        if output:
            (result.to_zarr if _is_zarr(output) else result.to_netcdf)(output)
        if grouping and isinstance(result, FitResult):
            table = result.effect_by(by[0] if len(by) == 1 else list(by) or None, window=window)
            draw = partial(effect_by, table, result.effect, None)
            rows, pvalue = table.drop_vars("homogeneity"), float(table.homogeneity)
            content |= {"effect_by": _records(rows), "homogeneity": pvalue}
            frame = rows.reset_coords(drop=True).to_dataframe()
            text += f"\n\n{frame.to_string(float_format='{:.3g}'.format)}"
            text += f"\n\nThe p-value for equal effects is {p_value(pvalue)}."
        if plot and draw:
            _save_figure(draw, plot)
    finally:
        if as_json:  # JSON has no NaN.
            content = json.loads(json.dumps(content), parse_constant=lambda _: None)
        click.echo(json.dumps(content, indent=2) if as_json else text)


def _records(table: xr.Dataset) -> list[dict[str, Any]]:
    frame = table.reset_coords(drop=True).to_dataframe().reset_index()
    options = {"double_precision": 15, "date_format": "iso", "default_handler": str}
    return json.loads(frame.to_json(orient="records", **options))


def _content(result: Result) -> Any:
    content: dict[str, Any] = {"kind": result.kind}
    if isinstance(result, FitResult):
        effects = result.effects.to_dataframe().to_dict("index")
        table = result.components.drop_dims(result.confounders.dims[:-1])
        chosen = table.sel(component=result.confounders.component.values).to_dataframe()
        content |= {
            "effect": effects["all"],
            "effects": effects,
            "confounders": chosen.to_dict("records"),
        }
        content["units"] = result.effect.estimate.attrs.get("units")
    elif isinstance(result, CurveResult):
        content["curve"] = result.curve.to_dataframe().reset_index().to_dict("list")
    elif isinstance(result, ResponseResult):
        # A map is for --output; here it is summed up by the share of its area that passes.
        listed = result.counts.isel(lag=0).size <= MOST_PLACES
        for name in ["effect", "unadjusted", "impulse", "cumulative"] * listed + ["area_share"]:
            content[name] = _records(getattr(result, name))
        if listed and result.pathways is not None:
            content["pathways"] = _records(result.pathways)
        if result.event is not None:
            content["event"] = _records(result.event.to_dataset())
    elif isinstance(result, ExplainResult) and result.skill.size <= MOST_PLACES:
        content["trends"] = _records(result.trends.assign(skill=result.skill))
    if isinstance(result, ResponseResult | ExplainResult) and not {"effect", "trends"} & {*content}:
        content["left_out"] = f"the estimates, for over {MOST_PLACES:,} places; use --output"
    extras = {"report": result.report, "settings": result.settings, "versions": result.versions}
    return content | extras


def _figure_obstacle(target: Path) -> str | None:
    """Say why a figure may not replace ``target``."""
    return files.file_obstacle(target, _is_own, "a figure as xpcf drew it")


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


def _save_figure(draw: Callable[[], Any], path: Path) -> None:
    """Draw a figure, with no display, and save it."""
    import matplotlib

    matplotlib.use("agg")
    figure, suffix = draw(), path.suffix.lower()
    settings = {"format": suffix[1:], "dpi": 200, "bbox_inches": "tight", **_MARKED[suffix]}
    # In memory first: the PDF writer hides a full disk behind an error of its own.
    drawn = io.BytesIO()
    figure.savefig(drawn, **settings)
    content = _signed(drawn.getvalue())
    files.write_safely(path, lambda draft: draft.write_bytes(content), _figure_obstacle)
