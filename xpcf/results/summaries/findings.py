"""The summaries of a fit, a curve and a response."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.core import kernels
from xpcf.core.separation import METHODS, STABLE
from xpcf.plot.layers import names as place_names
from xpcf.plot.style import interval as level
from xpcf.results.summaries.facts import ASSUMPTION, closing, data_facts, past
from xpcf.results.summaries.layout import (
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
    statement,
)

LONE_SERIES = (
    "The proxy is a single series, so nothing tells how noisy it is. The back door takes it to be "
    "exact; SKPV takes the outcome to be free of noise instead. Where the two curves differ by "
    "more than the band, trust neither: use a field, or a second_proxy= with method='kpv'."
)
MOST_ROWS = 25
RESPONSE_ASSUMPTION = (
    "Given the past, nothing else moves treatment and outcome within the same step, and the "
    "outcome does not act on the treatment within it. For a common driver at the same time, use "
    "fit() or covariates=."
)


def of_fit(datasets: Datasets, meta: Meta) -> Summary:
    """Summarise a `FitResult`."""
    report, settings, effects = meta["report"], meta["settings"], datasets["effects"]
    x, y = pair(datasets)
    effect = effects.sel(adjustment="all")
    chosen = datasets["components"].sel(component=datasets["confounders"].component.values)
    body: list[str | Table] = [f"Adjusted for the field, the effect is {statement(effect)}."]
    if report.get("field_share"):
        body = _two_questions(x, report["field_share"], effect, datasets.get("effect_given_past"))
    body.append(_by_adjustment(effects, report, chosen.sizes["component"]))
    apart = abs(effects.estimate.sel(adjustment="selected") - effect.estimate) > 2 * effect.stderr
    if chosen.sizes["component"] and apart:
        body.append("Quote the last row: the named confounders alone leave out part of the field.")
    body += _confounders(chosen, report, settings, "best_candidate" in datasets)

    memory = len(report["partial_autocorrelations"])
    errors = "the past takes up the persistence" if past(report) else "no persistence found"
    errors = f"allow for persistence (AR({memory}) noise)" if memory else errors
    errors += "; robust to uneven variance"
    method = f"{METHODS[report['method']].title} ({report['method']}), {report['reason']}"
    facts = [("Method", method), *data_facts(report, settings), ("Errors", errors)]
    if flipped := [str(i) for i in report.get("flipped", ())]:
        which = f"confounder {listed(flipped)}" if chosen.sizes["component"] else "best candidate"
        facts.insert(1, ("Sign", f"turned for {which}"))
    return Summary(f"Effect of {x} on {y}", body, facts + closing(report, ASSUMPTION))


def _mostly_field(x: str, share: float) -> str:
    return f"The field accounts for most of the treatment: {share:.0%} of the variance of {x}."


def _two_questions(
    x: str, share: float, effect: xr.Dataset, other: xr.Dataset | None
) -> list[str | Table]:
    """Say that the field holds most of the treatment, and what each estimate then means."""
    answer = "has too few samples here" if other is None else f"is {statement(other)}"
    return [
        f"{_mostly_field(x, share)} So check which question is yours.",
        f"Adjusted for the field at the same time, the effect is {statement(effect)}. It answers: "
        f"does the part of {x} that the field does not hold matter? Quote it if the field drives "
        "the treatment.",
        f"Adjusted for the field's past only (the step before), the effect {answer}. It answers: "
        f"what follows a push in {x}, with the pattern that goes with it? Quote it if the "
        "treatment is an index of the field.",
    ]


def _by_adjustment(effects: xr.Dataset, report: dict[str, Any], named: int) -> Table:
    covariates = [count(len(report["covariates"]), "covariate")] * bool(report["covariates"])
    confounders = [count(named, "named confounder")] * bool(named)
    components = count(report["rank"], "PC") + " in part" * ("worth" in report)
    names = {
        "none": "nothing",
        "selected": listed(confounders + covariates) or "nothing (no named confounder)",
        "all": listed([components, *covariates, *["the past"] * bool(past(report))])
        + " (the effect)",
    }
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
    table = [[x, f"mean {y}", band, *others, "samples nearby"]]
    for i in _some(curve.sizes["treatment"], 7):
        row = curve.isel(treatment=i)
        at, estimate, lower, upper, *beside = (
            f"{float(row[name]):.5g}"
            for name in ("treatment", "estimate", "lower", "upper", *others)
        )
        edges = "-" if np.isnan(row.lower) else f"{lower} to {upper}"
        table.append([at, estimate, edges, *beside, f"{float(row.support):.0f}"])
    body: list[str | Table] = [LONE_SERIES, table] if kernels.SINGLE_PROXY in curve else [table]
    if share := report.get("field_share"):
        lead = (
            f"{_mostly_field(x, share)} This curve is for the part that the field does not hold. "
            "If the treatment is an index of the field, let the field lead with field_lag=1."
        )
        body.insert(0, lead)
    if spline is not None and not np.isnan(spline.linearity):
        body.append(_linearity(spline.linearity, settings["confidence"] or 0.95))
    proxies = "; second proxy ".join(filter(None, (report["proxy"], report["second_proxy"])))
    facts = [("Method", report["method"]), ("Proxy", proxies), *data_facts(report, settings)]
    widths = ", ".join(f"{name} {number(v)}" for name, v in report["tuning"]["bandwidth"].items())
    facts.append(("Smoothing", f"bandwidths: {widths}" if widths else "none"))
    if settings["confidence"] is not None and curve.attrs["band"] != kernels.CONFIDENCE:
        facts.append(("Band", "shows sampling error only; the true curve may lie outside it"))
    assumption = ASSUMPTION.replace("field records", "proxy records")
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


def of_response(datasets: Datasets, meta: Meta) -> Summary:
    """Summarise a `ResponseResult`."""
    report, settings, effect = meta["report"], meta["settings"], datasets["effect"]
    places = datasets["counts"].counts.isel(lag=0, drop=True)
    body: list[str | Table] = []
    others = " and the other treatments leave" if len(report["variance_left"]) > 1 else " leaves"
    tables = {key: datasets[key] for key in ("effect", "unadjusted", "cumulative", "area_share")}
    for i, (name, share) in enumerate(report["variance_left"].items()):
        own = {key: ds.isel(treatment=i, missing_dims="ignore") for key, ds in tables.items()}
        units = own["effect"].estimate.attrs.get("units", own["effect"].coords.get("units", ""))
        size = f", in {np.asarray(units)}" if units else ""
        text = (
            f"What follows a push of one unit in {name}{size}. The past{others} {share:.0%} of "
            "its variance, and the response rests on that part."
        )
        rate = f"pass at a false discovery rate of {settings['fdr']:g}."
        if places.size == 1:
            body += [text, _by_lag(own)]
        elif places.ndim == 1 and own["effect"].estimate.size <= MOST_ROWS:
            body += [f"{text} At each lag, places {rate}", _by_place(own, str(places.dims[0]))]
        else:
            body += [f"{text} In each teleconnection map, cells {rate}", _by_area(own)]
    facts = data_facts(report, settings)
    if places.ndim:
        facts.insert(1, ("Outcome", _cells(datasets)))
    if (most := int(datasets["counts"].counts.max())) < report["dynamics"]["samples"]:
        facts[0] = facts[0][0], f"{facts[0][1]}; at most {most:,} have the outcome and its past"
    facts.append(("Errors", "robust to uneven variance, and to persistence"))
    title = f"Response of {effect.attrs['outcome']} to {effect.attrs['treatment']}"
    return Summary(title, body, facts + closing(report, RESPONSE_ASSUMPTION))


def _some(size: int, most: int = MOST_ROWS) -> np.ndarray:
    """Return evenly spaced rows of a table."""
    return np.unique(np.linspace(0, size - 1, most).round().astype(int))


def _by_lag(datasets: Datasets) -> Table:
    kinds, ends = ("effect", "cumulative", "unadjusted"), level(datasets["effect"])
    table = [["lag", "response", ends, "p", "cumulative", ends, "unadjusted"]]
    for i in _some(datasets["effect"].sizes["lag"]):
        row, total, plain = (datasets[key].isel(lag=i).squeeze() for key in kinds)
        cells = [number(row.estimate), interval(row), p_value(row.pvalue)]
        cells += [number(total.estimate), interval(total), number(plain.estimate)]
        table.append([str(row.lag.item()), *cells])
    return table


def _by_place(datasets: Datasets, dim: str) -> Table:
    effect = datasets["effect"]
    labels = effect[dim].values if (named := place_names(effect.estimate, dim)) is None else named
    table = [[dim, "lag", "response", level(effect), "p", "passes", "unadjusted"]]
    for place, lag in np.ndindex(effect.sizes[dim], effect.sizes["lag"]):
        row, plain = (ds.isel({dim: place, "lag": lag}) for ds in (effect, datasets["unadjusted"]))
        cells = [number(row.estimate), interval(row), p_value(row.pvalue)]
        cells += ["yes" if row.significant else "no", number(plain.estimate)]
        table.append([str(labels[place]), str(row.lag.item()), *cells])
    return table


def _by_area(datasets: Datasets) -> Table:
    table = [["lag", "area that passes", "unadjusted", "responses that pass"]]
    for i in _some(datasets["effect"].sizes["lag"]):
        row, shares = (datasets[key].isel(lag=i) for key in ("effect", "area_share"))
        passing = row.estimate.values[row.significant.values]
        span = f"{number(passing.min())} to {number(passing.max())}" if passing.size else "-"
        both = float(shares.effect), float(shares.unadjusted)
        areas = ["-" if np.isnan(share) else f"{share:.1%}" for share in both]
        table.append([str(row.lag.item()), *areas, span])
    return table


def _cells(datasets: Datasets) -> str:
    counts, estimate = datasets["counts"].counts, datasets["effect"].estimate
    answered = estimate.notnull().any({"treatment", "lag"} & set(estimate.dims)).values
    samples = counts.max("lag").values
    fates = {
        "empty": samples == 0,
        "constant or too short": (samples > 0) & ~answered,
        "with fewer samples": answered & (samples < samples.max()),
    }
    shape = " x ".join(f"{size} {dim}" for dim, size in counts.sizes.items() if dim != "lag")
    parts = [f"{count(int(n.sum()), 'cell')} {fate}" for fate, n in fates.items() if n.any()]
    weights = f"weights: {datasets['area_share'].attrs['weights']}"
    return "; ".join([f"{datasets['effect'].attrs['outcome']} ({shape})", weights, *parts])
