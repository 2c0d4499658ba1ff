"""The summaries of a fit and a curve."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.core import kernels
from xpcf.core.separation import METHODS, STABLE
from xpcf.plot.style import interval as level
from xpcf.results.summaries.facts import (
    ASSUMPTION,
    GUARDED,
    WITHOUT_FIELD,
    closing,
    data_facts,
    event_basis,
    has_no_field,
    past,
)
from xpcf.results.summaries.layout import (
    MOST_ROWS,
    Datasets,
    Meta,
    Summary,
    Table,
    count,
    interval,
    listed,
    number,
    p_value,
    pair,
    shortened,
    statement,
)
from xpcf.results.tables import outcome_name

# So many points give the shape of a curve that has too many to list.
CURVE_ROWS = 7
LONE_SERIES = (
    "The proxy is a single series, so nothing tells how noisy it is. The back door takes it to be "
    "exact; SKPV takes the outcome to be free of noise instead. Where the two curves differ by "
    "more than the band, trust neither: use a field, or a second_proxy= with method='kpv'."
)


def of_fit(datasets: Datasets, meta: Meta) -> Summary:
    """Summarise a `FitResult`."""
    report, settings, effects = meta["report"], meta["settings"], datasets["effects"]
    x, y = pair(datasets)
    effect = effects.sel(adjustment="all")
    chosen = datasets["components"].sel(component=datasets["confounders"].component.values)
    alone, binary = has_no_field(report), report.get("binary", False)
    given = listed(_adjusted(report)) or "trend and season" if alone else "the field"
    noun = "change in probability" if binary else "effect"
    lead = f"Adjusted for {given}, the {noun} is {statement(effect)}."
    lead += f" Unadjusted, it is {number(effects.estimate.sel(adjustment='none'))}."
    body: list[str | Table] = [lead]
    body += [] if alone else _confounders(chosen, report, settings, "best_candidate" in datasets)
    body.append(_by_adjustment(effects, report, chosen.sizes["component"]))
    apart = abs(effects.estimate.sel(adjustment="selected") - effect.estimate) > 2 * effect.stderr
    if chosen.sizes["component"] and apart:
        body.append("Quote the last row: the named confounders alone leave out part of the field.")
    if report.get("field_share"):
        body.append(_for_an_index(x, report, datasets.get("effect_given_past")))

    memory = len(report["partial_autocorrelations"])
    errors = "the past takes up the persistence" if past(report) else "no persistence found"
    errors = f"allow for persistence (AR({memory}) noise)" if memory else errors
    errors += "; robust to uneven variance"
    method = f"{METHODS[report['method']].title} ({report['method']}), {report['reason']}"
    facts = [*[("Method", method)] * (not alone), *data_facts(report, settings), ("Errors", errors)]
    if flipped := [str(i) for i in report.get("flipped", ())]:
        which = f"confounder {listed(flipped)}" if chosen.sizes["component"] else "best candidate"
        facts.insert(1, ("Sign", f"turned for {which}"))
    facts += closing(report, WITHOUT_FIELD if alone else ASSUMPTION)
    return Summary(f"Effect of {x} on {outcome_name(y, binary)}", body, facts)


def _adjusted(report: dict[str, Any]) -> list[str]:
    """Name all that a fit's effect is adjusted for, but its baseline."""
    parts = (
        [count(report["rank"], "PC") + " in part" * ("worth" in report)] if "rank" in report else []
    )
    parts += [count(len(report["covariates"]), "covariate")] * bool(report["covariates"])
    return parts + ["the past"] * bool(past(report))


def _mostly_field(x: str, share: float) -> str:
    return f"The field accounts for most of the treatment: {share:.0%} of the variance of {x}."


def _for_an_index(x: str, report: dict[str, Any], other: xr.Dataset | None) -> str:
    """Say that the field holds most of the treatment, and give the answer for an index of it."""
    text = f"{_mostly_field(x, report['field_share'])} The effect is that of the rest."
    if other is None:
        return f"{text} If {x} is an index of the field, use response()."
    guarded = report.get("event_given_past", {}).get("guarded", False)
    return (
        f"{text} Given only the field's past (effect_given_past), it is {statement(other)}. That "
        "does not remove a driver in the field, and suits only a treatment that is an index of "
        "the field." + f" {GUARDED}" * guarded
    )


def _by_adjustment(effects: xr.Dataset, report: dict[str, Any], named: int) -> Table:
    covariates = [count(len(report["covariates"]), "covariate")] * bool(report["covariates"])
    confounders = [count(named, "named confounder")] * bool(named)
    names = {
        "none": "nothing",
        "selected": listed(confounders + covariates) or "nothing (no named confounder)",
        "all": f"{listed(_adjusted(report)) or 'nothing'} (the effect)",
    }
    if has_no_field(report) and not (covariates and past(report)):
        del names["selected"]
    scale = report["spread"]["treatment"] / report["spread"]["outcome"]
    table = [["adjusted for", "estimate", "std. error", level(effects), "p", "standardised"]]
    for key, name in names.items():
        row = effects.sel(adjustment=key)
        cells = [number(row.estimate), number(row.stderr), interval(row), p_value(row.pvalue)]
        table.append([name, *cells, f"{float(row.estimate) * scale:.2f}"])
    return table


def _confounders(
    chosen: xr.Dataset, report: dict[str, Any], settings: dict[str, Any], drawn: bool
) -> list[str | Table]:
    named, pvalue = chosen.sizes["component"], report["confounding_pvalue"]
    moved, test = pvalue <= settings["threshold"], f"p = {p_value(pvalue)}".replace("= <", "< ")
    verdict = f"Adjusting moves the slope by {'more' if moved else 'no more'} than chance ({test})"
    if named == 0:
        way = "plot()" if drawn else "n_confounders=1"
        advice = f"The effect is adjusted all the same; {way} shows the best candidate"
        others = ["the covariates"] * bool(report["covariates"])
        others += ["the past"] * bool(past(report))
        if report.get("field_pvalue", pvalue) <= settings["threshold"]:
            advice = "The field moves it, but no single candidate carries that; try method='shared'"
        elif moved and others:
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
        stability = f"{float(row.stability):.2f}"
        table.append([str(i), str(row.role.item()), p_value(row.pvalue), *shares, stability])
    return [text, table]


def of_curve(datasets: Datasets, meta: Meta, spline: kernels.Spline | None) -> Summary:
    """Summarise a `CurveResult`."""
    report, settings, curve = meta["report"], meta["settings"], datasets["curve"]
    x, y = pair(datasets)
    band = "no band"
    if settings["confidence"] is not None:
        band = f"{100 * settings['confidence']:g}% {curve.attrs['band']} band"
    others = [name for name in (kernels.SINGLE_PROXY, "unadjusted") if name in curve]
    mean = f"probability of {y}" if report.get("binary") else f"mean {y}"

    def cells(i: int) -> list[str]:
        row = curve.isel(treatment=i)
        at, estimate, lower, upper, *beside = (
            f"{float(row[name]):.5g}"
            for name in ("treatment", "estimate", "lower", "upper", *others)
        )
        edges = "-" if np.isnan(row.lower) else f"{lower} to {upper}"
        return [at, estimate, edges, *beside, f"{float(row.support):.0f}"]

    header, size = [x, mean, band, *others, "samples nearby"], curve.sizes["treatment"]
    body = shortened(header, size, cells, size if size <= MOST_ROWS else CURVE_ROWS)
    body = [LONE_SERIES, *body] if kernels.SINGLE_PROXY in curve else body
    if share := report.get("field_share"):
        lead = (
            f"{_mostly_field(x, share)} This curve is for the part that the field does not hold. "
            "If the treatment is an index of the field, let the field lead with field_lag=1."
        )
        body.insert(0, lead)
    if event := report.get("event"):
        lead = f"This is the curve of a whole event in {x}. It {event_basis(x, report)}."
        body.insert(0, lead + f" {GUARDED}" * event["guarded"])
    if spline is not None and not np.isnan(spline.linearity):
        body.append(_linearity(spline.linearity, settings["confidence"] or 0.95))
    proxies = "; second proxy ".join(filter(None, (report["proxy"], report["second_proxy"])))
    facts = [
        ("Method", report["method"]),
        *[("Proxy", proxies)] * bool(proxies),
        *data_facts(report, settings),
    ]
    widths = ", ".join(f"{name} {number(v)}" for name, v in report["tuning"]["bandwidth"].items())
    facts.append(("Smoothing", f"bandwidths: {widths}" if widths else "none"))
    if settings["confidence"] is not None and curve.attrs["band"] != kernels.CONFIDENCE:
        facts.append(("Band", "shows sampling error only; the true curve may lie outside it"))
    assumption = ASSUMPTION.replace("field records", "proxy records")
    assumption = WITHOUT_FIELD if has_no_field(report) else assumption
    if "noise_bound" in report:
        noise = (
            f"treatment and proxy leave {report['residual_share']:.0%} of the outcome's variance; "
            f"the largest residual is {number(report['noise_bound'])}, which bias_bound() scales"
        )
        facts.append(("Determinism", noise))
        assumption += " The outcome is a function of treatment and confounder, with no noise."
    if not kernels.METHODS[report["method"]].adjusts:
        assumption = "There is no confounder."
    return Summary(f"Dose-response curve of {y} on {x}", body, facts + closing(report, assumption))


def _linearity(pvalue: float, confidence: float) -> str:
    test = f"p-value against a straight line: {p_value(pvalue)}"
    if pvalue < 1 - confidence:
        return f"The response is not a straight line ({test})."
    return f"The response cannot be told from a straight line ({test}); a weak bend may be missed."
