"""The summary of a linear fit."""

from typing import Any

import xarray as xr

from xpcf.core.regression.candidates import COVARIATES, FIELD, SERIES
from xpcf.core.separation import METHODS, STABLE
from xpcf.results.summaries.facts import ASSUMPTION, closing, data_facts
from xpcf.results.summaries.layout import (
    Groups,
    Meta,
    Summary,
    Table,
    count,
    interval,
    listed,
    number,
    p_value,
    statement,
)


def of_fit(groups: Groups, meta: Meta) -> Summary:
    """Summarise a `FitResult`."""
    report, settings, effects = meta["report"], meta["settings"], groups["effects"]
    x, y = (groups["samples"][role].attrs["long_name"] for role in ("treatment", "outcome"))
    effect = effects.sel(adjustment="all")
    chosen = groups["components"].sel(component=groups["confounders"].component.values)
    blocks: list[str | Table] = [f"Adjusted for the field, the effect is {statement(effect)}."]
    if report.get("field_share"):
        blocks = _two_questions(x, report["field_share"], effect, groups.get("effect_given_past"))
    blocks.append(_table(effects, report, chosen.sizes["component"]))
    apart = abs(effects.estimate.sel(adjustment="selected") - effect.estimate) > 2 * effect.stderr
    if chosen.sizes["component"] and apart:
        blocks.append(
            "Quote the last row: the named confounders alone leave out part of the field."
        )
    blocks += _confounder_blocks(chosen, report, settings, "best_candidate" in groups)

    memory = len(report["partial_autocorrelations"])
    errors = "the past takes up the persistence" if _holds_past(report) else "no persistence found"
    errors = f"allow for persistence (AR({memory}) noise)" if memory else errors
    errors += "; robust to uneven variance"
    method = f"{METHODS[report['method']].title} ({report['method']}), {report['reason']}"
    facts = [("Method", method), *data_facts(report, settings), ("Errors", errors)]
    if flipped := [str(i) for i in report.get("flipped", ())]:
        which = f"confounder {listed(flipped)}" if chosen.sizes["component"] else "best candidate"
        facts.insert(1, ("Sign", f"turned for {which}"))
    return Summary(f"Effect of {x} on {y}", blocks, facts + closing(report, ASSUMPTION))


def _holds_past(report: dict[str, Any]) -> bool:
    return any(report.get("dynamics", {}).get(kind) for kind in (SERIES, COVARIATES, FIELD))


def _two_questions(
    x: str, share: float, effect: xr.Dataset, other: xr.Dataset | None
) -> list[str | Table]:
    """Say that the field holds most of the treatment, and what each estimate then means."""
    answer = "has too few samples here" if other is None else f"is {statement(other)}"
    return [
        f"The field accounts for most of the treatment: {share:.0%} of the variance of {x}. "
        "So check which question is yours.",
        f"Adjusted for the field at the same time, the effect is {statement(effect)}. It answers: "
        f"does the part of {x} that the field does not hold matter? Quote it if the field drives "
        "the treatment.",
        f"Adjusted for the field's past only (the step before), the effect {answer}. It answers: "
        f"what follows a push in {x}, with the pattern that goes with it? Quote it if the "
        "treatment is an index of the field.",
    ]


def _table(effects: xr.Dataset, report: dict[str, Any], named: int) -> Table:
    covariates = [count(len(report["covariates"]), "covariate")] * bool(report["covariates"])
    confounders = [count(named, "named confounder")] * bool(named)
    components = count(report["rank"], "PC") + " in part" * ("worth" in report)
    names = {
        "none": "nothing",
        "selected": listed(confounders + covariates) or "nothing (no named confounder)",
        "all": listed([components, *covariates, *["the past"] * _holds_past(report)])
        + " (the effect)",
    }
    scale = report["spread"]["treatment"] / report["spread"]["outcome"]
    level = f"{100 * effects.attrs['confidence']:g}% interval"
    table = [["adjusted for", "estimate", "std. error", level, "p", "standardised"]]
    for key, name in names.items():
        row = effects.sel(adjustment=key)
        cells = [number(row.estimate), number(row.stderr), interval(row), p_value(row.pvalue)]
        table.append([name, *cells, f"{float(row.estimate) * scale:.2f}"])
    return table


def _confounder_blocks(
    chosen: xr.Dataset, report: dict[str, Any], settings: dict[str, Any], drawn: bool
) -> list[str | Table]:
    named, pvalue = chosen.sizes["component"], report["confounding_pvalue"]
    moved, test = pvalue <= settings["threshold"], f"p = {p_value(pvalue)}".replace("= <", "< ")
    verdict = f"Adjusting moves the slope by {'more' if moved else 'no more'} than chance ({test})"
    if named == 0:
        way = "plot()" if drawn else "n_confounders=1"
        advice = f"The effect is adjusted all the same; {way} shows the best candidate"
        if report.get("field_pvalue", pvalue) <= settings["threshold"]:
            advice = "The field moves it, but no single candidate carries that; try method='shared'"
        elif moved and (_holds_past(report) or report["covariates"]):
            others = ["the covariates"] * bool(report["covariates"]) + ["the past"] * _holds_past(
                report
            )
            advice = f"That may come from {' or '.join(others)}, and not from the field at the time"
        return [f"No confounder was found. {verdict}. {advice}."]
    how = "found" if settings["n_confounders"] is None else "requested"
    if not moved and (chosen.role == "confounder").any():
        verdict = f"The link to both series is clear, but the slope may move by chance ({test})"
    text = f"{count(named, 'confounder')} {how}. {verdict}."
    if (chosen.role != "confounder").any():
        text += " Those whose role is not 'confounder' have not passed a test."
    if (chosen.stability < STABLE - 0.05).any():
        text += " A stability under 0.9 means that the map changes with the sample."
    table = [["confounder", "role", "p", "share of bias", "share of field", "stability"]]
    for i in range(named):
        row = chosen.isel(component=i)
        shares = [f"{float(row[name]):.0%}" for name in ("bias_share", "variance_share")]
        table.append(
            [
                str(i),
                str(row.role.item()),
                p_value(row.pvalue),
                *shares,
                f"{float(row.stability):.2f}",
            ]
        )
    return [text, table]
