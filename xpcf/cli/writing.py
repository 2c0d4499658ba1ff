"""What a command prints and saves."""

import json
import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
import xarray as xr

from xpcf.cli import figures
from xpcf.errors import InputError
from xpcf.interface.fit_result import FitResult
from xpcf.interface.proxies import Proxies
from xpcf.plot import effect_by
from xpcf.results.curve import CurveResult
from xpcf.results.files import check_target, located, netcdf_obstacle, zarr_obstacle
from xpcf.results.response import ResponseResult
from xpcf.results.summaries.layout import p_value

Result = FitResult | CurveResult | ResponseResult | Proxies
MOST_PLACES = 1000
PATH = click.Path(path_type=Path)

force_option = click.option("--force", is_flag=True, help="Replace an earlier result or figure.")


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--plot``, ``--json`` and ``--force`` to a command."""
    plot = click.option("--plot", type=PATH, help="Save the figure: .png, .pdf or .svg.")
    as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not the summary.")
    return plot(as_json(force_option(command)))


def check(output: Path | None, plot: Path | None, force: bool, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, files that cannot or must not be written."""
    if plot and plot.suffix.lower() not in figures.SUFFIXES:
        raise InputError(f"The figure {plot} must end in one of {', '.join(figures.SUFFIXES)}.")
    taken = {located(name) for name in inputs}
    result_obstacle = zarr_obstacle if output and _is_zarr(output) else netcdf_obstacle
    for path, obstacle in ((output, result_obstacle), (plot, figures.figure_obstacle)):
        if path is None:
            continue
        if located(path) in taken:
            raise InputError(f"{path} is already an input or output; choose another name.")
        target = check_target(path, obstacle)
        if target.exists() and not force:
            raise InputError(f"{path} exists; choose another name, or pass --force to replace it.")
        taken.add(target)


def _is_zarr(output: Path) -> bool:
    return output.suffix.lower() == ".zarr"


def deliver(
    result: Result,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
    grouping: dict[str, Any] | None = None,
) -> None:
    """Save a result and its figure, then print it. It is printed even if it cannot be saved.

    ``grouping`` holds the keywords of a fit's ``effect_by``, if that is wanted too.
    """
    if plot and isinstance(result, Proxies):
        raise InputError("A reduced field has no figure; leave out --plot.")
    if grouping and not isinstance(result, FitResult):
        raise InputError(f"--by and --window need the result of a fit, not a {result.kind}.")
    content, text, draw = _content(result), repr(result), getattr(result, "plot", None)
    try:
        if output:
            (result.to_zarr if _is_zarr(output) else result.to_netcdf)(output)
        if grouping and isinstance(result, FitResult):
            table = result.effect_by(**grouping)
            draw = partial(effect_by, table, result.effect, None)
            rows, pvalue = table.drop_vars("homogeneity"), float(table.homogeneity)
            content |= {"effect_by": _records(rows), "homogeneity": pvalue}
            frame = rows.reset_coords(drop=True).to_dataframe()
            text += f"\n\n{frame.to_string(float_format='{:.3g}'.format)}"
            text += f"\n\nThe p-value for equal effects is {p_value(pvalue)}."
        if plot and draw:
            figures.save_figure(draw, plot)
    finally:
        click.echo(json.dumps(_without_nan(content), indent=2) if as_json else text)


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
        for name in ["effect", "unadjusted", "cumulative"] * listed + ["area_share"]:
            content[name] = _records(getattr(result, name))
    extras = {"report": result.report, "settings": result.settings, "versions": result.versions}
    return content | extras


def _without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
