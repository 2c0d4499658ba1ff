"""What a command prints and saves."""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from xpcf.api import CurveResult, FitResult, Proxies
from xpcf.errors import InputError
from xpcf.results.files import write_safely

Result = FitResult | CurveResult | Proxies
PATH = click.Path(path_type=Path)
FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")

force_option = click.option("--force", is_flag=True, help="Overwrite files that exist.")


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--plot``, ``--json`` and ``--force`` to a command."""
    plot = click.option("--plot", type=PATH, help="Save the figure: .png, .pdf or .svg.")
    as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not the summary.")
    return plot(as_json(force_option(command)))


def check(output: Path | None, plot: Path | None, force: bool, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, files that cannot or must not be written."""
    if plot and plot.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"The figure {plot} must end in one of {', '.join(FIGURE_SUFFIXES)}.")
    taken = {Path(name).resolve() for name in inputs}
    for path in filter(None, (output, plot)):
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or output; choose another name.")
        if path.is_dir() and path.suffix != ".zarr":
            raise InputError(f"{path} is a folder; pass the name of a file.")
        if path.exists() and not force:
            raise InputError(
                f"{path} exists; choose another name, or pass --force to overwrite it."
            )
        if not path.resolve().parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist; create it first.")
        taken.add(path.resolve())


def deliver(result: Result, output: Path | None, plot: Path | None, as_json: bool) -> None:
    """Print a result, then save it and its figure."""
    click.echo(json.dumps(_content(result), indent=2) if as_json else repr(result))
    if output:
        (result.to_zarr if output.suffix == ".zarr" else result.to_netcdf)(output)
    if plot:
        if isinstance(result, Proxies):
            raise InputError("A reduced field has no figure; leave out --plot.")
        import matplotlib

        matplotlib.use("agg")
        figure = result.plot()
        write_safely(plot, lambda draft: figure.savefig(draft, dpi=200, bbox_inches="tight"))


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
    extras = {"report": result.report, "settings": result.settings, "versions": result.versions}
    return _without_nan(content | extras)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
