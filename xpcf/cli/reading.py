"""The options that `xpcf fit` and `xpcf curve` share, and the data that they name."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import as_dataset, field_names, sample_dim
from xpcf.inputs.files import open_fields
from xpcf.inputs.series import as_series
from xpcf.inputs.series_files import read_series
from xpcf.inputs.space.means import area_mean
from xpcf.inputs.space.regions import Outside, box_window
from xpcf.inputs.time.axis import YEARLY, read_axis
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.time.seasons import seasonal_mean

_READER_KEYWORDS = ("time", "dayfirst", "first_year", "decimal", "missing", "winter_year")


class Box(click.ParamType):
    """Four degrees, such as ``50,60,-10,15``."""

    name = "S,N,W,E"

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, tuple[float, float]]:
        """Return the box as the library takes it."""
        try:
            south, north, west, east = map(float, value.split(","))
        except ValueError:
            self.fail(f"{value!r} is not south,north,west,east in degrees.", param, ctx)
        return {"lat": (south, north), "lon": (west, east)}


def _option(*names: str, doc: str, **settings: Any) -> Any:
    return click.option(*names, help=doc, **settings)


_SERIES = {"metavar": "FILE[:NAME]"}
_OPTIONS = [
    click.argument("fields", metavar="FIELD...", nargs=-1, required=True),
    _option(
        "--treatment",
        required=True,
        doc="A series file and its column, or a variable of FIELD.",
        **_SERIES,
    ),
    _option("--outcome", required=True, doc="Likewise.", **_SERIES),
    _option(
        "--covariate",
        "covariates",
        multiple=True,
        doc="A measured confounder; may repeat.",
        **_SERIES,
    ),
    _option("--treatment-region", type=Box(), doc="Average a gridded treatment over this box."),
    _option("--outcome-region", type=Box(), doc="Average a gridded outcome over this box."),
    _option(
        "--variable",
        "variables",
        multiple=True,
        metavar="NAME",
        doc="A field to use; may repeat.  [default: all]",
    ),
    _option("--dim", metavar="NAME", doc="The sample dimension.  [default: time]"),
    _option("--season", metavar="JJA", doc="Average this season of all that is not yet yearly."),
    _option("--region", type=Box(), doc="Use only this box of the field."),
    _option(
        "--exclude", type=Box(), multiple=True, doc="Leave out a box of the field; may repeat."
    ),
    _option("--lag", default=0, doc="Steps by which the treatment leads the outcome."),
    _option("--field-lag", default=0, doc="Steps by which the field leads the treatment."),
    _option(
        "--history",
        type=int,
        doc="Earlier steps to adjust for; 0 for none.  [default: from the data]",
    ),
    _option("--rank", type=int, doc="Components to adjust for.  [default: from the data]"),
    _option("--detrend/--no-detrend", default=True, doc="Remove a linear trend."),
    _option("--deseason/--no-deseason", default=True, doc="Remove the seasonal cycle."),
    _option("--buckets", type=int, doc="The width of the sketch.  [default: from the length]"),
    _option("--confidence", default=0.95, doc="The level of the intervals."),
    _option("--random-state", default=0, doc="Seed."),
    _option("--time", metavar="NAME", doc="Series files: the column of dates."),
    _option("--dayfirst/--monthfirst", default=None, doc="Series files: how to read 01/02/2000."),
    _option(
        "--first-year", type=int, doc="Series files: the earliest that a two-digit year means."
    ),
    _option("--decimal", type=click.Choice([".", ","]), doc="Series files: the decimal mark."),
    _option("--missing", type=float, doc="Series files: a further missing-value code."),
    _option(
        "--winter-year",
        type=click.Choice(["january", "december"]),
        doc="Series files: whose year a winter is listed under.",
    ),
    _option("--scheduler", metavar="ADDRESS", doc="A dask scheduler whose workers see the files."),
    _option(
        "--progress/--no-progress", default=None, doc="A progress bar.  [default: on long work]"
    ),
]


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load(options: dict[str, Any]) -> dict[str, Any]:
    """Turn a command's options into the arguments of `xpcf.fit` or `xpcf.dose_response`."""
    call = dict(options)
    reader = {key: call.pop(key) for key in _READER_KEYWORDS}
    season, region = call.pop("season"), call.pop("region")
    with _reading(f"The field {' '.join(call['fields'])}"):
        whole = _open(call.pop("fields"))

    def series(spec: str, role: str, box: Any = None) -> xr.DataArray:
        with _reading(f"The {role} {spec}"):
            found = as_series(_series(spec, whole, box, reader), whole, role).compute()
        yearly = read_axis(found, str(found.dims[0]), spec).frequency == YEARLY
        return seasonal_mean(found, season) if season and not yearly else found

    for role in ("treatment", "outcome"):
        call[role] = series(call[role], role, call.pop(f"{role}_region"))
    call["covariates"] = [series(spec, "covariate") for spec in call["covariates"]] or None
    call["variables"], call["exclude"] = list(call["variables"]) or None, list(call["exclude"])
    data = whole
    if spec := call.get("second_proxy"):
        call["second_proxy"] = spec if spec in whole else series(spec, "second proxy")
    if season or region:
        dim = sample_dim(whole, call["dim"])
        if region:
            for name in field_names(whole, dim, call["variables"]):
                data = data.isel(box_window(data[name], region))
            call["exclude"].append(Outside(region))
        if season and read_axis(data, dim, "the field").frequency != YEARLY:
            data, call["dim"] = seasonal_mean(data, season, dim=dim), "year"
    return call | {"data": data, "exclude": call["exclude"] or None}


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OverflowError) as error:  # A damaged block, or a damaged date.
        raise InputError(f"{what} cannot be read ({error}); its file may be damaged.") from error


def matches(pattern: str) -> list[str]:
    """List the files that a path or glob names. A quoted ``~`` is the home folder too."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))  # noqa: PTH110, PTH207


def split(spec: str) -> tuple[str, str | None]:
    """Separate ``FILE:NAME``. A colon may also follow a drive, or be part of either name."""
    colons = [found.start() for found in re.finditer(r"(?<!^[A-Za-z]):|:(?![\\/])", spec)]
    if not colons or matches(spec):
        return spec, None
    cut = next((at for at in reversed(colons) if matches(spec[:at])), colons[-1])
    return spec[:cut], spec[cut + 1 :]


def _open(patterns: Iterable[str]) -> xr.Dataset:
    return as_dataset(open_fields(path for each in patterns for path in matches(each) or [each]))


def _series(spec: str, fields: xr.Dataset, box: Any, reader: dict[str, Any]) -> xr.DataArray:
    path, name = split(spec)
    files = matches(path) or [path]
    if spec in fields and not Path(spec).is_file():
        ds, name = fields, spec
    elif box or len(files) > 1 or Path(files[0]).is_dir():
        ds = _open(files)
    else:
        return read_series(files[0], name, **reader)
    names = [n for n in data_names(ds) if time_dims(ds[n]) or n == name]
    if name not in names and (name or len(names) != 1):
        raise InputError(f"Name one of the variables {names} of {path}, as {path}:NAME.")
    name = name or str(names[0])
    if box is None:
        return ds[name]
    others = [other for other in data_names(ds) if other != name]
    return area_mean(ds.drop_vars(others), **box)[name]
