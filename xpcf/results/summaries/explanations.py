"""The summary of an explanation."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from xpcf.plot.style import interval as level
from xpcf.results.summaries.facts import data_facts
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
    stretch,
)

CAVEAT = (
    "This is a decomposition, not a causal effect: whatever goes with the predictors counts as "
    "explained. A forced change of the circulation counts as circulation, so the residual is not "
    "all of the forced response."
)
# Under this share, a cell is said to be unexplained. Under the second, more than chance went wrong.
NO_SKILL, HARMFUL = 0.02, -0.1


def of_explanation(datasets: Datasets, meta: Meta) -> Summary:
    """Summarise an `ExplainResult`."""
    report, settings = meta["report"], meta["settings"]
    cells, trends = datasets["cells"], datasets["trends"]
    name, fields = trends.attrs["outcome"], listed([*report["fields"]])
    known = cells.area.where(cells.skill.notnull(), 0)
    skill, where = float(cells.skill.weighted(known).mean()), " on average" * (cells.skill.size > 1)
    text = f"Out of sample, {max(skill, 0):.0%} of the variance of the anomalies goes with "
    text += f"{fields}{where}. "
    if skill < HARMFUL:
        text += f"The skill is {skill:.2f}, so the residual is noisier than the outcome itself. "
    elif skill < NO_SKILL:
        text += "That is as good as none. "
    units = trends.estimate.attrs["units"]
    body: list[str | Table] = [f"{text}The trends are {'in ' * (' / ' in units)}{units}."]
    if cells.skill.size == 1:
        body.append(_by_part(trends.squeeze([*cells.dims])))
    elif cells.skill.ndim == 1 and cells.skill.size <= MOST_ROWS:
        body.append(_by_place(cells.skill, trends, range(cells.skill.size)))
    elif of_places(cells.skill.dims, cells.area.attrs["weights"]):
        best = np.argsort(-cells.skill.values)[:NAMED]
        text = (
            f"The {NAMED} best explained of the {cells.skill.size:,} places; trends has them all:"
        )
        body += [_by_area(trends, known, True), text, _by_place(cells.skill, trends, best)]
    else:
        body.append(_by_area(trends, known, False))
    facts = data_facts(report, settings)
    if by_indices(report):
        facts = [(key, text) for key, text in facts if key != "Field"]
    if cells.skill.ndim:
        shape = " x ".join(f"{size} {dim}" for dim, size in cells.sizes.items())
        lacking = count(int(cells.skill.isnull().sum()), "place")
        facts.insert(1, ("Outcome", f"{name} ({shape}); {lacking} empty, constant or too short"))
    if (most := int(cells.counts.max())) < report["samples"]:
        facts.insert(1, ("Gaps", f"{name} has no more than {most:,} of these samples"))
    facts += [
        ("Model", model(report, settings)),
        ("Errors", "allow for persistence, and for errors in the coefficients"),
    ]
    facts += [("Note", note) for note in report["notes"]]
    return Summary(f"The part of {name} that goes with {fields}", [*body, CAVEAT], facts)


def by_indices(report: dict[str, Any]) -> bool:
    """Tell whether the predictors are series, and no field."""
    return not any(cells["shape"] for cells in report["fields"].values())


def model(report: dict[str, Any], settings: dict[str, Any]) -> str:
    """Describe the regression in a phrase."""
    found, lags = report["explanation"], settings["lags"]
    what = "the indices" if by_indices(report) else f"{found['pcs']} PCs"
    when = f" at lag{'s' * (len(lags) > 1)} {stretch(lags)} ({found['lag_unit']})" * (lags != [0])
    how = ", with coefficients that may follow the season" * found["seasonal"]
    return (
        f"ridge regression on {what}{when}{how}; learnt on all the {found['unit']} that the "
        f"outcome has, with each of {found['blocks']} blocks held out in turn"
    )


def _by_part(trends: xr.Dataset) -> Table:
    rows = (trends.sel(part=part) for part in trends.part.values)
    table = [[str(r.part.item()), number(r.estimate), interval(r), p_value(r.pvalue)] for r in rows]
    return [["part", "trend", level(trends), "p"], *table]


def _by_place(skill: xr.DataArray, trends: xr.Dataset, places: Iterable[int]) -> Table:
    (dim,), parts = skill.dims, [str(part) for part in trends.part.values]
    table = [[str(dim), "skill", *parts, f"the residual's {level(trends)}"]]
    for i in places:
        name = place_name(skill, dim, i)
        row = trends.isel({dim: i})
        share = "-" if np.isnan(skill[i]) else f"{float(skill[i]):.2f}"
        table.append([name, share, *map(number, row.estimate.values), interval(row.isel(part=-1))])
    return table


def _by_area(trends: xr.Dataset, areas: xr.DataArray, counted: bool) -> Table:
    means = trends[["estimate", "significant"]].astype(float).weighted(areas).mean(areas.dims)
    rows = zip(trends.part.values, means.estimate.values, means.significant.values, strict=True)
    passing = "places that pass" if counted else "area that passes"
    header = [
        "part",
        "mean trend",
        f"{passing} at a false discovery rate of {trends.attrs['fdr']:g}",
    ]
    return [header, *([str(part), number(mean), f"{share:.1%}"] for part, mean, share in rows)]
