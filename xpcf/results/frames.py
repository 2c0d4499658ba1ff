"""One table from several results."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from xpcf.errors import InputError
from xpcf.results.base import Result
from xpcf.results.summaries.facts import used_periods
from xpcf.results.tables import GIVEN_PAST

_NAMES = ["result", "quantity", "treatment", "outcome", "lag"]
_NUMBERS = ["estimate", "stderr", "lower", "upper", "pvalue", "significant", "unadjusted"]
_NUMBERS += ["standardised", "guarded", "homogeneity", "skill"]
_FACTS = ["units", "confidence", "samples", "span", "field"]
_TABLES = {"fit": "effects", "response": "effect", "curve": "curve", "explanation": "trends"}
# The start of a text that a spreadsheet would run. A signed number or a lone sign is no formula.
_FORMULA = re.compile(r"^(?![+-][\d.]*$)(?=\s*[=+@-])")


class Table(pd.DataFrame):
    """A DataFrame whose names stay text in a spreadsheet. They may come from anyone's files."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def to_csv(self, *args: Any, **kwargs: Any) -> str | None:
        """Do as pandas does, but put an apostrophe before a text that looks like a formula."""
        cells = pd.DataFrame(self).replace(_FORMULA, "'", regex=True)
        labels = {"index": _as_text, "columns": _as_text}
        return cells.rename(**labels).rename_axis(**labels).to_csv(*args, **kwargs)


def _as_text(label: Any) -> Any:
    return _FORMULA.sub("'", label) if isinstance(label, str) else label


def table(results: Mapping[Any, Any] | Iterable[Any] | Result | xr.Dataset) -> pd.DataFrame:
    """Gather results in one table, with a row for each estimate.

    Parameters
    ----------
    results : list or dict
        Fits, curves, and responses and explanations of series or stations.
        Also tables of effects, such as
        ``response.cumulative``, ``response.effect.sel(lat=50, lon=0)`` or ``fit.effects``. A fit
        with an ``effect_given_past`` has a row for that too, and a curve one for each point.

    Returns
    -------
    pandas.DataFrame
        ``result`` is the key or the place in the list. ``quantity``, ``treatment``, ``outcome``,
        ``lag`` and any further dimensions say what is estimated; a curve has the treatment's value
        in ``at``. Then come ``estimate, stderr, lower, upper, pvalue``, the ``unadjusted``
        estimate, ``units, confidence, samples, span`` and ``field``. Empty columns are left out.
        Its ``to_csv`` writes a name such as ``=1+1`` as ``'=1+1``, which no spreadsheet runs.
    """
    if isinstance(results, Result | xr.Dataset) or not isinstance(results, Iterable):
        results = [results]
    named = results.items() if isinstance(results, Mapping) else enumerate(results)
    parts = [_rows(key, result) for key, result in named]
    if not parts:
        raise InputError("There are no results to put in a table; pass a list or a dict of them.")
    frame = pd.concat(parts, ignore_index=True)
    others = [name for name in frame if name not in _NAMES + _NUMBERS + _FACTS]
    frame = frame[[name for name in _NAMES + others + _NUMBERS + _FACTS if name in frame]]
    # Rows without a count would make floats of the others.
    return Table(frame.astype({name: "Int64" for name in ("lag", "samples") if name in frame}))


def _rows(key: Any, result: Any) -> pd.DataFrame:
    if isinstance(result, Result) and result.kind in _TABLES:
        ds, facts = _of_result(key, result)
    elif isinstance(result, xr.Dataset) and {"estimate", "lower", "upper"} <= set(result):
        ds, facts = result, {}
    else:
        raise InputError(
            f"Result {key!r} is a {type(result).__name__}, which holds no estimate. A table takes "
            "fits, responses, curves, explanations, and tables such as result.effect."
        )
    described = {name: ds.attrs.get(name) for name in ("treatment", "outcome", "confidence")}
    described |= {"quantity": ds.attrs.get("quantity", "effect")}
    described |= {"units": ds.estimate.attrs.get("units")} | facts
    ds = ds[[name for name in [*_NUMBERS, "samples"] if name in ds]]
    # Labels stay, but not what merely describes them, such as bounds or a station's height.
    kept = [n for n, c in ds.coords.items() if n in ds.dims or c.dtype.kind in "OUT" or not c.ndim]
    kept += [
        name for name, coord in ds.coords.items() if coord.dims == ("contrast",) or name == "events"
    ]
    ds = ds.drop_vars([name for name in ds.coords if name not in kept]).expand_dims("_row")
    frame = ds.to_dataframe(ds.estimate.dims).reset_index().drop(columns="_row")
    filling = {k: v for k, v in described.items() if v is not None and k not in frame}
    return frame.assign(**filling, result=[key] * len(frame)).dropna(axis=1, how="all")


def _of_result(key: Any, result: Result) -> tuple[xr.Dataset, dict[str, Any]]:
    """Return a result's estimates beside the unadjusted ones, and what holds for all of them."""
    report, datasets, ds = result.report, result._datasets, result._dataset(_TABLES[result.kind])
    facts = {
        "lag": result.settings.get("lag"),
        "samples": report.get("dynamics", report)["samples"],
        "span": next(iter(used_periods(report).values())),
        "field": ", ".join(report.get("fields", ())) or report.get("proxy"),
    }
    if result.kind == "fit":
        plain = ds.estimate.sel(adjustment="none", drop=True)
        found = [ds.sel(adjustment="all", drop=True)]
        if "effect_given_past" in datasets:
            found.append(datasets["effect_given_past"])
        names = ["effect", GIVEN_PAST][: len(found)]
        both = xr.concat(found, "quantity").assign_coords(quantity=names)
        return both.assign(unadjusted=plain), facts
    if result.kind == "curve":
        facts |= {k: datasets["samples"][k].attrs["long_name"] for k in ("treatment", "outcome")}
        return ds.rename(treatment="at"), facts | {"quantity": "mean outcome"}
    if result.kind == "explanation":
        if (cells := datasets["cells"]).skill.ndim > 1:
            raise InputError(f"Result {key!r} is a map. Pass result.trends, or some of its cells.")
        ds = ds if cells.skill.ndim else ds.drop_vars("significant")
        return ds.assign(skill=cells.skill, samples=cells.counts), _within(facts, cells.counts)
    counts = datasets["counts"].counts
    own = counts.ndim - len(report.get("by", ()))
    if own > 2:
        raise InputError(
            f"Result {key!r} is a map. Pass some of its cells, as in result.effect.sel(lat=50, "
            "lon=0, method='nearest'), or result.effect for a row for every cell."
        )
    ds = ds.drop_vars("significant") if own == 1 else ds
    ds = ds.assign(unadjusted=datasets["unadjusted"].estimate, samples=counts)
    return ds, _within(facts, counts)


def _within(facts: dict[str, Any], counts: xr.DataArray) -> dict[str, Any]:
    """Say that the span only bounds the rows, if those differ in their samples."""
    return facts | {"span": "within " * bool(counts.min() < counts.max()) + facts["span"]}
