"""The options that the analyses share, and the data that they name."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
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
from xpcf.inputs.series_files.reader import is_netcdf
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


class Lags(click.ParamType):
    """Steps and ranges of them, such as ``0-3,6,12``."""

    name = "0-3,6"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[int]:
        """Return every step."""
        parts = [
            re.fullmatch(r" *(\d{1,6}) *(?:- *(\d{1,6}) *)?", part) for part in value.split(",")
        ]
        spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if len(spans) < len(parts) or not all(spans):
            self.fail(f"{value!r} is not a list of steps and ranges, such as 0-3,6.", param, ctx)
        return [lag for span in spans for lag in span]


class Seasons(click.ParamType):
    """One season, or pairs of a role and its season."""

    name = "JJA"

    def convert(self, value: Any, param: Any, ctx: Any) -> str | dict[str, str]:
        """Return a name or a dict, as ``season=`` takes them."""
        pairs = [[word.strip() for word in part.split("=")] for part in value.split(",")]
        if "=" in value and ({len(pair) for pair in pairs} != {2} or len(dict(pairs)) < len(pairs)):
            self.fail(
                f"{value!r} must name each role once, as in field=MAM,outcome=JFM.", param, ctx
            )
        return dict(pairs) if "=" in value else value


def _option(*names: str, doc: str, **settings: Any) -> Any:
    return click.option(*names, help=doc, **settings)


_SERIES = {"metavar": "FILE[:NAME]"}
_FILE = "A series file and its column, or a variable of FIELD"
_LEADS = "Steps by which the field leads the treatment."
PAIR = [
    _option("--treatment", required=True, doc=f"{_FILE}.", **_SERIES),
    _option("--outcome", required=True, doc="Likewise.", **_SERIES),
    _option("--lag", default=0, doc="Steps by which the treatment leads the outcome."),
    _option("--field-lag", default=0, doc=_LEADS),
]
PUSH = [
    _option("--treatment", required=True, multiple=True, doc=f"{_FILE}; may repeat.", **_SERIES),
    _option("--outcome", required=True, doc="Likewise, or a file with a grid.", **_SERIES),
    _option("--lags", type=Lags(), default="0", doc="Steps from the push to the outcome."),
    _option("--fdr", default=0.1, doc="The false discovery rate of each map."),
    _option("--field-lag", default=1, doc=_LEADS),
]
_OPTIONS = [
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
    _option(
        "--season",
        type=Seasons(),
        doc="Average over a season, or over several, as in field=MAM,treatment=OND,outcome=JFM.",
    ),
    _option("--region", type=Box(), doc="Use only this box of the field."),
    _option(
        "--exclude", type=Box(), multiple=True, doc="Leave out a box of the field; may repeat."
    ),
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
        "--progress/--no-progress",
        default=None,
        doc="A progress bar.  [default: on long work in a terminal]",
    ),
]


def data_options(own: list[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the fields, a command's ``own`` options and the shared ones to it."""
    fields = click.argument("fields", metavar="FIELD...", nargs=-1, required=True)
    return lambda command: reduce(lambda f, add: add(f), [fields, *own, *_OPTIONS][::-1], command)


def load(options: dict[str, Any]) -> dict[str, Any]:
    """Turn a command's options into the arguments of the library's function."""
    call, push = dict(options), "lags" in options
    reader, region = {key: call.pop(key) for key in _READER_KEYWORDS}, call.pop("region")
    # For a pair, one name is the season of the field too, and what is yearly keeps its months.
    season = call.pop("season") if isinstance(call["season"], str) and not push else None
    with _reading(f"The field {' '.join(call['fields'])}"):
        whole = _open(call.pop("fields"))

    def series(spec: str, role: str, box: Any = None) -> xr.DataArray:
        with _reading(f"The {role} {spec}"):
            found = as_series(_series(spec, whole, box, reader), whole, role).compute()
        yearly = read_axis(found, str(found.dims[0]), spec).frequency == YEARLY
        return seasonal_mean(found, season) if season and not yearly else found

    specs, box = call["treatment"] if push else [call["treatment"]], call.pop("treatment_region")
    treatments = [series(spec, "treatment", box) for spec in specs]
    call["treatment"] = treatments if treatments[1:] else treatments[0]
    spec, box = call["outcome"], call.pop("outcome_region")
    if push and not box:
        with _reading(f"The outcome {spec}"):
            call["outcome"] = _series(spec, whole, None, reader, gridded=True)
    else:
        call["outcome"] = series(spec, "outcome", box)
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


def _series(
    spec: str, fields: xr.Dataset, box: Any, reader: dict[str, Any], gridded: bool = False
) -> Any:
    """Return a series or, if it may be ``gridded``, a Dataset with one variable and its grid."""
    path, name = split(spec)
    files = matches(path) or [path]
    if spec in fields and not Path(spec).is_file():
        ds, name = fields, spec
    elif (
        box or len(files) > 1 or Path(files[0]).is_dir() or (gridded and is_netcdf(Path(files[0])))
    ):
        ds = _open(files)
    else:
        return read_series(files[0], name, **reader)
    names = [n for n in data_names(ds) if time_dims(ds[n]) or n == name]
    if name not in names and (name or len(names) != 1):
        raise InputError(f"Name one of the variables {names} of {path}, as {path}:NAME.")
    name = name or str(names[0])
    alone = ds.drop_vars([other for other in data_names(ds) if other != name])
    return area_mean(alone, **box)[name] if box else alone if gridded else ds[name]
