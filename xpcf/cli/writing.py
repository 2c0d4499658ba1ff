"""What a command prints and saves."""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from xpcf.api import CurveResult, FitResult, Proxies, ResponseResult
from xpcf.cli import figures
from xpcf.errors import InputError
from xpcf.results.files import check_target, located, netcdf_obstacle, zarr_obstacle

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


def deliver(result: Result, output: Path | None, plot: Path | None, as_json: bool) -> None:
    """Save a result and its figure, then print it. It is printed even if it cannot be saved."""
    if plot and isinstance(result, Proxies):
        raise InputError("A reduced field has no figure; leave out --plot.")
    try:
        if output:
            (result.to_zarr if _is_zarr(output) else result.to_netcdf)(output)
        if plot:
            figures.save_figure(result, plot)
    finally:
        click.echo(json.dumps(_content(result), indent=2) if as_json else repr(result))


def _content(result: Result) -> Any:
    content: dict[str, Any] = {"kind": result.kind}
    if isinstance(result, FitResult):
        effects = result.effects.to_dataframe().to_dict("index")
        table = result.components.drop_vars("scores").drop_dims(
            str(result.confounders.dims[0]), errors="ignore"
        )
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
            table = getattr(result, name).reset_coords(drop=True).to_dataframe().reset_index()
            content[name] = json.loads(
                table.to_json(orient="records", double_precision=15, default_handler=str)
            )
    extras = {"report": result.report, "settings": result.settings, "versions": result.versions}
    return _without_nan(content | extras)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
