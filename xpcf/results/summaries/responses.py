"""The summary of a response."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.regression.cells import FEWEST_EVENTS, discoveries
from xpcf.plot.layers import clearest
from xpcf.plot.layers import names as place_names
from xpcf.plot.style import interval as level
from xpcf.results.summaries.facts import closing, data_facts, event_basis, used_periods
from xpcf.results.summaries.layout import (
    MOST_ROWS,
    NAMED,
    Datasets,
    Meta,
    Summary,
    Table,
    count,
    interval,
    listed,
    number,
    of_places,
    p_value,
    place_name,
    shortened,
    stretch,
)
from xpcf.results.tables import outcome_name

ASSUMPTION = (
    "Given the past, nothing else moves treatment and outcome within the same step, and the "
    "outcome does not act on the treatment within it. For a common driver at the same time, use "
    "fit() or covariates=."
)
MEDIATED = (
    " For the paths: nothing else drives both a mediator and the outcome within a step, and the "
    "outcome does not act on a mediator within it."
)
NO_POWER = "there is no power: the interval holds both zero and the plain slope"
_BESIDE = ("counts", "samples")
Place = dict[Hashable, int]


def of_response(datasets: Datasets, meta: Meta) -> Summary:
    """Summarise a `ResponseResult`."""
    report, settings, effect = meta["report"], meta["settings"], datasets["effect"]
    rows = [*report.get("by", ()), "lag"]
    places = datasets["counts"].counts.max(rows)
    rate = f"pass at a false discovery rate of {settings['fdr']:g}."
    body: list[str | Table] = _phases(report["phases"]) if "phases" in report else []
    labels = [str(label) for label in effect.get("treatment", xr.DataArray([])).values]
    for name in report["variance_left"]:
        at = {"treatment": labels.index(name)} if labels else {}
        tables = {key: ds for key, ds in datasets.items() if key not in _BESIDE}
        own = {key: ds.isel(at, drop=False) for key, ds in tables.items()}
        text = _meaning(name, own, report)
        if places.size == 1:
            body += [text, *_by_lag(own, rows, "steps" in report)]
        elif places.ndim == 1 and own["effect"].estimate.size <= MOST_ROWS:
            body += [f"{text} At each lag, places {rate}", *_by_place(own, [*places.dims, *rows])]
        elif of_places(places.dims, datasets["area_share"].attrs["weights"]):
            body += [f"{text} At each lag, places {rate}", *_by_count(own, rows, places.dims[0])]
        else:
            body += [f"{text} In each teleconnection map, cells {rate}", *_by_area(own, rows)]
        body += _without_power(own, rows) + _guard(name, own["effect"])
        body += _groups(own["effect"], settings["fdr"]) if rows[1:] else []
        body += _paths(own["pathways"], rows, places.size) if "pathways" in own else []
    facts = data_facts(report, settings)
    if places.ndim:
        facts.insert(1, ("Outcome", _cells(datasets, rows)))
    most = datasets["counts"].counts.sum(rows[:-1]).max().item()
    if most < report["dynamics"]["samples"]:
        span = used_periods(report)[effect.attrs["outcome"]]
        used = f"at most {most:,} have the outcome and its past ({span})"
        facts[0] = facts[0][0], f"{facts[0][1]}; {used}"
    facts.append(("Errors", "robust to uneven variance, and to persistence"))
    treatments = effect.attrs["treatment"]
    outcome = outcome_name(effect.attrs["outcome"], report.get("binary", False))
    title = f"Response of {outcome} to {report.get('phases', {}).get('name', treatments)}"
    assumption = ASSUMPTION + MEDIATED * ("pathways" in datasets)
    if "pathways" in datasets and report["event"]["unit"] == "years":
        assumption += " A mediator has one value a year, and its other months count as direct."
    return Summary(title, body, facts + closing(report, assumption))


def _phases(phases: dict[str, Any]) -> list[str | Table]:
    events = listed([f"{name} ({n})" for name, n in phases["events"].items()])
    text = f"Each phase is compared with {phases['reference']}. The events are: {events}."
    if phases["rare"]:
        text += (
            f" With under {FEWEST_EVENTS} events, {listed(phases['rare'])} got no composite; those "
            "samples were left out."
        )
    return [f"{text} A group or a place needs {FEWEST_EVENTS} events too."]


def _in_units(table: xr.Dataset) -> str:
    units = str(np.asarray(table.estimate.attrs.get("units", table.coords.get("units", ""))))
    return f", in {units}" if units else ""


def _meaning(name: str, own: Datasets, report: dict[str, Any]) -> str:
    """Say what the numbers are, what they rest on, and how sharp they are."""
    others = ", given the other treatments" * (len(report["variance_left"]) > 1)
    if "event" not in report:
        return (
            f"What follows a push of one unit in {name}{others}{_in_units(own['effect'])}. The "
            f"past leaves {report['variance_left'][name]:.0%} of its variance, and the response "
            "rests on that part. An earlier xpcf saved it, so effect is the same as impulse; run "
            "it again for the response to a whole event."
        )
    width = own["effect"].upper - own["effect"].lower
    ratios = (width / (own["unadjusted"].upper - own["unadjusted"].lower)).values
    ratios = ratios[np.isfinite(ratios)]
    what = f"What an event in {name} does{others}, for each unit that it reaches"
    plain, units = "lagged regression", _in_units(own["effect"])
    if "phases" in report:
        what, plain = f"What {name} does beside {report['phases']['reference']}", "composite"
    units = f", as a change in probability{units}" if report["binary"] else units
    text = (
        f"{what}{units}: the {plain}, less what {_removed(report)} put into it. It "
        f"{event_basis(name, report)}."
    )
    if not report["event"]["stepwise"]:
        text += (
            " The outcome has one value a year, so what it did to the treatment in the months "
            "before is neither removed nor tested for; pass it at the treatment's step if you can."
        )
    if ratios.size:
        typical = "Typically its" if ratios.size > 1 else "Its"
        text += f" {typical} interval is {np.median(ratios):.1f} times as wide as the plain one."
    return text


def _removed(report: dict[str, Any]) -> str:
    if not report["dynamics"]["series"]:
        return "the field and any covariates" if report["fields"] else "any covariates"
    stepwise = report["dynamics"]["own"] and report["event"]["stepwise"]
    return "the past and reverse causation" if stepwise else "the past"


def _undecided(own: Datasets) -> xr.DataArray:
    effect, plain = own["effect"], own["unadjusted"].estimate
    return (effect.lower <= plain.clip(max=0)) & (plain.clip(min=0) <= effect.upper)


def _without_power(own: Datasets, rows: list[str]) -> list[str]:
    """Name the lags at which the estimate cannot choose between no effect and the plain one."""
    undecided, where = _undecided(own), ""
    if cells := [dim for dim in undecided.dims if dim not in rows and undecided.sizes[dim] > 1]:
        plain, where = own["unadjusted"].significant, ", in most places that pass unadjusted,"
        undecided = 2 * (undecided & plain).sum(cells) > plain.sum(cells)
    some = undecided.any([dim for dim in undecided.dims if dim != "lag"])
    if not (lags := some.lag.values[some.values].tolist()):
        return []
    when = f"At lag{'s' * (len(lags) > 1)} {stretch(lags)}{' in some groups' * (len(rows) > 1)}"
    return [f"{when}{where} {NO_POWER}. That is no evidence that there is no effect."]


def _groups(effect: xr.Dataset, fdr: float) -> list[str | Table]:
    """Give the test that the groups have equal effects."""
    pvalues = effect.homogeneity.values.reshape(effect.sizes["lag"], -1)
    if pvalues.shape[1] == 1:
        found, what = [p_value(each) for each in pvalues[:, 0]], "p-value for equal effects"
    else:
        found, what = discoveries(pvalues, fdr).sum(axis=1), "places whose groups differ"
    return shortened(
        ["lag", what], len(found), lambda i: [str(effect.lag.values[i]), str(found[i])]
    )


def _paths(table: xr.Dataset, rows: list[str], places: int) -> list[str | Table]:
    def cells(at: Place) -> list[str]:
        row = table.isel(at)
        return _numbers(row.squeeze()) if places == 1 else [f"{int(row.significant.sum()):,}"]

    header = _header(table) if places == 1 else ["places that pass"]
    text = "The direct path holds the mediators fixed. With theirs, it adds up to the total."
    return [text, *_table(table, [*rows, "path"], header, cells)]


def _guard(name: str, effect: xr.Dataset) -> list[str]:
    if not ("guarded" in effect and (cells := int(effect.guarded.sum()))):
        return []
    where = (
        f"In {count(cells, 'place')} (effect.guarded), the" if effect.guarded.size > 1 else "The"
    )
    text = (
        f"{where} outcome jumps with a push in {name} and does not stay with it, as weather does "
        "that forces the sea. So effect rests only on pushes at least two steps before the "
        "outcome, and impulse and cumulative are not to be trusted."
    )
    text += " About 1% of places do so by chance." * (effect.guarded.size > MOST_ROWS)
    lost = (effect.guarded & effect.estimate.isnull()).any()
    return [text + " Where no such push counts, there is no estimate." * bool(lost)]


def _table(
    table: xr.Dataset,
    dims: Sequence[Hashable],
    header: list[str],
    cells: Callable[[Place], list[str]],
) -> list[str | Table]:
    """Give each place along some ``dims`` a row: its labels, and then its ``cells``."""
    named = ((dim, place_names(table.estimate, dim)) for dim in dims)
    labels = [table[dim].values if names is None else names for dim, names in named]
    places = list(np.ndindex(*map(len, labels)))

    def row(i: int) -> list[str]:
        names = (str(each[j]) for each, j in zip(labels, places[i], strict=True))
        return [*names, *cells(dict(zip(dims, places[i], strict=True)))]

    return shortened([*map(str, dims), *header], len(places), row)


def _header(table: xr.Dataset) -> list[str]:
    return ["effect", level(table), "p", *["standardised"] * ("standardised" in table)]


def _numbers(row: xr.Dataset) -> list[str]:
    scaled = [f"{float(row.standardised):.2f}".replace("nan", "-")] if "standardised" in row else []
    return [number(row.estimate), interval(row), p_value(row.pvalue), *scaled]


def _by_lag(own: Datasets, rows: list[str], seasons: bool) -> list[str | Table]:
    effect = own["effect"]
    beside = {key: own[key].estimate for key in ("unadjusted", "impulse", "cumulative")}
    beside |= {"event": own["event"].event} if "event" in own else {}

    def cells(at: Place) -> list[str]:
        return [
            *_numbers(effect.isel(at).squeeze()),
            *(number(v.isel(at).item()) for v in beside.values()),
        ]

    key = [
        f"impulse follows {'the pushes within the season' if seasons else 'a single push'}",
        f"cumulative is its sum over the lags{_in_units(own['cumulative'])}",
        *["event is the treatment's own course"] * ("event" in own),
    ]
    return [*_table(effect, rows, [*_header(effect), *beside], cells), f"Here {'; '.join(key)}."]


def _by_place(own: Datasets, dims: Sequence[Hashable]) -> list[str | Table]:
    effect, undecided = own["effect"], _undecided(own)

    def cells(at: Place) -> list[str]:
        row = effect.isel(at)
        passes = "yes" if row.significant else "no power" if undecided.isel(at) else "no"
        return [*_numbers(row), passes, number(own["unadjusted"].estimate.isel(at))]

    return _table(effect, dims, [*_header(effect), "passes", "unadjusted"], cells)


def _by_count(own: Datasets, rows: list[str], dim: Hashable) -> list[str | Table]:
    """Count the places that pass, and name the clearest."""
    effect = own["effect"]

    def cells(at: Place) -> list[str]:
        both = (own[key].isel(at) for key in ("effect", "unadjusted"))
        return [f"{int(t.significant.sum()):,} of {int(t.estimate.count()):,}" for t in both]

    table = [[str(dim), *rows, *_header(effect), "passes", "unadjusted"]]
    for i in clearest(effect, dim)[: min(NAMED, int(effect.estimate.notnull().any(rows).sum()))]:
        at = {dim: i} | effect.pvalue.isel({dim: i}).argmin(rows)
        row, plain = effect.isel(at), own["unadjusted"].estimate.isel(at)
        labels = [place_name(effect.estimate, dim, i), *(str(row[d].values) for d in rows)]
        table.append([*labels, *_numbers(row), "yes" if row.significant else "no", number(plain)])
    named, size = len(table) - 1, effect.sizes[dim]
    which = f"The {named} clearest of the {size:,} places" if named < size else "The places"
    text = which + f", each at its clearest {listed(rows)}" * (effect.estimate.size > size)
    text += "; effect has all the estimates:"
    return [*_table(effect, rows, ["places that pass", "unadjusted"], cells), text, table]


def _by_area(own: Datasets, rows: list[str]) -> list[str | Table]:
    def cells(at: Place) -> list[str]:
        row, shares = (own[key].isel(at) for key in ("effect", "area_share"))
        passing = row.estimate.values[row.significant.values]
        span = f"{number(passing.min())} to {number(passing.max())}" if passing.size else "-"
        both = float(shares.effect), float(shares.unadjusted)
        return [*("-" if np.isnan(share) else f"{share:.1%}" for share in both), span]

    header = ["area that passes", "unadjusted", "responses that pass"]
    return _table(own["effect"], rows, header, cells)


def _cells(datasets: Datasets, rows: list[str]) -> str:
    counts, estimate = datasets["counts"].counts, datasets["effect"].estimate
    answered = estimate.notnull().any({"treatment", *rows} & set(estimate.dims)).values
    samples = counts.sum(rows[:-1]).max("lag").values
    fates = {
        "empty": samples == 0,
        "constant or too short": (samples > 0) & ~answered,
        "with fewer samples": answered & (samples < samples.max()),
    }
    shape = " x ".join(f"{size} {dim}" for dim, size in counts.sizes.items() if dim not in rows)
    weights = datasets["area_share"].attrs["weights"]
    counted = of_places(counts.max(rows).dims, weights)
    noun, parts = ("place", []) if counted else ("cell", [f"weights: {weights}"])
    parts += [f"{count(int(n.sum()), noun)} {fate}" for fate, n in fates.items() if n.any()]
    return "; ".join([f"{datasets['effect'].attrs['outcome']} ({shape})", *parts])
