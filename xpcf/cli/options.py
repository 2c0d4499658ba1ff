"""The options that the analyses share."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from xpcf.options import FieldOptions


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
    """Steps and ranges of them, such as ``0-3,6,12`` or ``-6-12``."""

    name = "0-3,6"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[int]:
        """Return every step."""
        parts = [
            re.fullmatch(r" *(-?\d{1,6}) *(?:- *(-?\d{1,6}) *)?", part) for part in value.split(",")
        ]
        spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if len(spans) < len(parts) or not all(spans):
            self.fail(f"{value!r} is not a list of steps and ranges, such as 0-3,6.", param, ctx)
        return [lag for span in spans for lag in span]


class Period(click.ParamType):
    """Two years or months, such as ``1950-2019`` or ``1979-03,2020-02``. Either may be open."""

    name = "1950-2019"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, int]:
        """Return the first and the last month, counted from January of year 0."""
        end = r" *(?:(\d{4})(?:-(0[1-9]|1[0-2]))?)? *"
        if found := re.fullmatch(f"{end}[-–,:/]{end}", value):
            first = 12 * int(found[1] or 0) + int(found[2] or 1) - 1
            last = 12 * int(found[3] or 9999) + int(found[4] or 12) - 1
            if first <= last:
                return first, last
        self.fail(f"{value!r} is not a period such as 1950-2019 or 1979-03,2020-02.", param, ctx)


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
_FDR = _option("--fdr", default=0.1, doc="The false discovery rate of each map.")
_CAUSAL = [
    _option(
        "--covariate",
        "covariates",
        multiple=True,
        doc="A measured confounder; may repeat.",
        **_SERIES,
    ),
    _option(
        "--treatment-name",
        multiple=True,
        metavar="TEXT",
        doc="What summaries and figures call the treatment; one for each, in order.",
    ),
    _option("--covariate-name", multiple=True, metavar="TEXT", doc="Likewise for the covariates."),
    _option("--treatment-region", type=Box(), doc="Average a gridded treatment over this box."),
    _option("--treatment-mask", doc="Average a gridded treatment over this mask.", **_SERIES),
    _option(
        "--history",
        type=int,
        doc="Earlier steps to adjust for; 0 for none.  [default: from the data]",
    ),
    _option("--rank", type=int, doc="PCs to adjust for.  [default: from the data]"),
]
PAIR = [
    _option("--treatment", required=True, doc=f"{_FILE}.", **_SERIES),
    _option("--outcome", required=True, doc="Likewise.", **_SERIES),
    _option("--lag", default=0, doc="Steps by which the treatment leads the outcome."),
    _option("--field-lag", default=0, doc=_LEADS),
    *_CAUSAL,
]
PUSH = [
    _option("--treatment", required=True, multiple=True, doc=f"{_FILE}; may repeat.", **_SERIES),
    _option("--outcome", required=True, multiple=True, doc="Likewise, or one grid.", **_SERIES),
    _option(
        "--lags", type=Lags(), default="0", doc="Steps from treatment to outcome, such as -6-12."
    ),
    _option("--through", multiple=True, doc="A mediator; may repeat.", **_SERIES),
    _option(
        "--reference",
        metavar="NUMBER",
        doc="Read the treatment's numbers as phases, and compare the others with this one.",
    ),
    _option(
        "--by",
        multiple=True,
        metavar="NAME",
        doc="A response for each season, month or dimension of members.",
    ),
    _FDR,
    _option("--field-lag", default=1, doc=_LEADS),
    *_CAUSAL,
]
SPLIT = [
    _option(
        "--outcome",
        required=True,
        multiple=True,
        doc=f"{_FILE}; may repeat. Or one grid.",
        **_SERIES,
    ),
    _option(
        "--index",
        multiple=True,
        doc="A series to explain it by, in place of a field; may repeat.",
        **_SERIES,
    ),
    _option("--lags", type=Lags(), default="0", doc="Steps by which the data lead, such as 0-6."),
    _FDR,
]
_OPTIONS = [
    _option(
        "--outcome-name",
        multiple=True,
        metavar="TEXT",
        doc="What summaries and figures call the outcome; one for each, in order.",
    ),
    _option("--outcome-region", type=Box(), doc="Average a gridded outcome over this box."),
    _option("--outcome-mask", doc="Average a gridded outcome over this mask.", **_SERIES),
    _option(
        "--variable",
        "variables",
        multiple=True,
        metavar="NAME",
        doc="A field to use; may repeat.  [default: all]",
    ),
    _option("--dim", metavar="NAME", doc="The sample dimension.  [default: time]"),
    _option(
        "--members",
        multiple=True,
        metavar="NAME",
        doc="A dimension to pool; may repeat.  [default: found]",
    ),
    _option(
        "--forced",
        metavar="NAME,...",
        doc="Labels whose members share a forced signal; '' if all do.  [default: found]",
        callback=lambda _, __, text: None if text is None else re.findall(r"[^,]+", text),
    ),
    _option(
        "--season",
        type=Seasons(),
        doc="A season; or, but in explain, several: field=MAM,treatment=OND,outcome=JFM.",
    ),
    _option("--period", type=Period(), doc="Use only these years, or months: 1979-03,2020-02."),
    _option("--region", type=Box(), doc="Use only this box of the field."),
    _option(
        "--exclude", type=Box(), multiple=True, doc="Leave out a box of the field; may repeat."
    ),
    _option(
        "--detrend/--no-detrend",
        default=True,
        callback=lambda ctx, _, wanted: wanted and (ctx.meta.get("trend") or True),
        doc="Remove a smooth trend, and an ensemble's forced signal.",
    ),
    _option(
        "--linear-trend",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=lambda ctx, _, wanted: ctx.meta.update(trend=wanted and "linear"),
        doc="Let that trend be a line.",
    ),
    _option("--deseason/--no-deseason", default=True, doc="Remove the seasonal cycle."),
    _option(
        "--max-gaps", default=FieldOptions.max_gaps, doc="The share of gaps that a cell may have."
    ),
    _option(
        "--screen/--no-screen",
        default=True,
        doc="Read codes such as -999 as missing, and refuse a change of units.",
    ),
    _option(
        "--buckets",
        type=int,
        doc="Sums that the cells are compressed to.  [default: from the length]",
    ),
    _option("--confidence", default=0.95, doc="The level of the intervals."),
    _option("--random-state", default=0, doc="Seed."),
    _option("--table", type=int, doc="Series files: which of several tables, from 1."),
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
    fields = click.argument("fields", metavar="[FIELD]...", nargs=-1)
    return lambda command: reduce(lambda f, add: add(f), [fields, *own, *_OPTIONS][::-1], command)


def group_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--by`` and ``--window``."""
    doc = "Also give the effect by season, month or a dimension of members; --plot then draws it."
    by = _option("--by", multiple=True, metavar="NAME", doc=doc)
    window = _option("--window", type=int, doc="Likewise, in running windows of so many steps.")
    return by(window(command))
