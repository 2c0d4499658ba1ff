"""The summary of a response."""

import numpy as np
import xarray as xr

from xpcf.plot.layers import names
from xpcf.results.summaries.facts import closing, data_facts
from xpcf.results.summaries.layout import (
    Groups,
    Meta,
    Summary,
    Table,
    count,
    interval,
    number,
    p_value,
)

MOST_ROWS = 25
ASSUMPTION = (
    "Given the past, nothing else moves treatment and outcome within the same step, and the "
    "outcome does not act on the treatment within it. For a common driver at the same time, use "
    "fit() or covariates=."
)


def of_response(groups: Groups, meta: Meta) -> Summary:
    """Summarise a `ResponseResult`."""
    report, settings, effect = meta["report"], meta["settings"], groups["effect"]
    places = groups["counts"].counts.isel(lag=0, drop=True)
    blocks: list[str | Table] = []
    for i, (name, share) in enumerate(report["variance_left"].items()):
        own = {
            key: ds.isel(treatment=i, missing_dims="ignore")
            for key, ds in groups.items()
            if key != "samples"
        }
        units = own["effect"].estimate.attrs.get("units", own["effect"].coords.get("units", ""))
        others = (
            " and the other treatments leave" if len(report["variance_left"]) > 1 else " leaves"
        )
        text = f"What follows a push of one unit in {name}"
        text += f", in {np.asarray(units)}" if units else ""
        text += (
            f". The past{others} {share:.0%} of its variance, and the response rests on that part."
        )
        rate = f"pass at a false discovery rate of {settings['fdr']:g}."
        if places.size == 1:
            blocks += [text, _by_lag(own)]
        elif places.ndim == 1 and own["effect"].estimate.size <= MOST_ROWS:
            blocks += [f"{text} At each lag, places {rate}", _by_place(own, str(places.dims[0]))]
        else:
            blocks += [f"{text} In each teleconnection map, cells {rate}", _by_area(own)]
    facts = data_facts(report, settings)
    if places.ndim:
        facts.insert(1, ("Outcome", _cells(groups)))
    if (most := int(groups["counts"].counts.max())) < report["dynamics"]["samples"]:
        facts[0] = facts[0][0], f"{facts[0][1]}; at most {most:,} have the outcome and its past"
    facts.append(("Errors", "robust to uneven variance, and to persistence"))
    title = f"Response of {effect.attrs['outcome']} to {effect.attrs['treatment']}"
    return Summary(title, blocks, facts + closing(report, ASSUMPTION))


def _shown(table: xr.Dataset) -> np.ndarray:
    return np.unique(np.linspace(0, table.sizes["lag"] - 1, MOST_ROWS).round().astype(int))


def _by_lag(groups: Groups) -> Table:
    level = f"{100 * groups['effect'].attrs['confidence']:g}% interval"
    table = [["lag", "response", level, "p", "cumulative", level, "unadjusted"]]
    for i in _shown(groups["effect"]):
        row, total, plain = (
            groups[key].isel(lag=i).squeeze() for key in ("effect", "cumulative", "unadjusted")
        )
        cells = [number(row.estimate), interval(row), p_value(row.pvalue)]
        cells += [number(total.estimate), interval(total), number(plain.estimate)]
        table.append([str(row.lag.item()), *cells])
    return table


def _by_place(groups: Groups, dim: str) -> Table:
    effect = groups["effect"]
    level = f"{100 * effect.attrs['confidence']:g}% interval"
    labels = effect[dim].values if (named := names(effect.estimate, dim)) is None else named
    table = [[dim, "lag", "response", level, "p", "passes", "unadjusted"]]
    for place, lag in np.ndindex(effect.sizes[dim], effect.sizes["lag"]):
        row, plain = (
            groups[key].isel({dim: place, "lag": lag}) for key in ("effect", "unadjusted")
        )
        cells = [number(row.estimate), interval(row), p_value(row.pvalue)]
        cells += ["yes" if row.significant else "no", number(plain.estimate)]
        table.append([str(labels[place]), str(row.lag.item()), *cells])
    return table


def _by_area(groups: Groups) -> Table:
    table = [["lag", "area that passes", "unadjusted", "responses that pass"]]
    for i in _shown(groups["effect"]):
        row, shares = (groups[key].isel(lag=i) for key in ("effect", "area_share"))
        passing = row.estimate.values[row.significant.values]
        span = f"{number(passing.min())} to {number(passing.max())}" if passing.size else "-"
        areas = [
            "-" if np.isnan(shares[key]) else f"{float(shares[key]):.1%}"
            for key in ("effect", "unadjusted")
        ]
        table.append([str(row.lag.item()), *areas, span])
    return table


def _cells(groups: Groups) -> str:
    counts, estimate = groups["counts"].counts, groups["effect"].estimate
    answered = (
        estimate.notnull().any([d for d in ("treatment", "lag") if d in estimate.dims]).values
    )
    samples = counts.max("lag").values
    fates = {
        "empty": samples == 0,
        "constant or too short": (samples > 0) & ~answered,
        "with fewer samples": answered & (samples < samples.max()),
    }
    shape = " x ".join(f"{size} {dim}" for dim, size in counts.sizes.items() if dim != "lag")
    parts = [
        f"{count(int(cells.sum()), 'cell')} {fate}" for fate, cells in fates.items() if cells.any()
    ]
    weights = f"weights: {groups['area_share'].attrs['weights']}"
    return "; ".join([f"{groups['effect'].attrs['outcome']} ({shape})", weights, *parts])
