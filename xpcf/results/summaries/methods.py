"""A paragraph for a paper's methods section, from what a result records."""

import re
from importlib.resources import files

from xpcf.core import kernels
from xpcf.core.regression.candidates import SERIES
from xpcf.results.summaries.explanations import CAVEAT, by_indices, model
from xpcf.results.summaries.facts import has_no_field
from xpcf.results.summaries.layout import Datasets, Meta, listed, pair, stretch
from xpcf.results.summaries.preparation import Report, components, controls, data, eofs

_NAMING = {
    "pca": "the unrotated PCs",
    "pls": "the partial least squares patterns of the two series",
    "shared": "the patterns of the field most linked to both series",
    "ica": "the PCs rotated by independent component analysis (Hyvärinen and Oja 2000)",
    "sobi": "the PCs rotated to be uncorrelated at several lags (Cardoso and Souloumiac 1996)",
    "varimax": "the varimax-rotated PCs",
    "gd": "combinations of PCs fitted by gradient descent",
}
_CURVES = {
    "backdoor": "kernel ridge regression on the treatment and the proxy, averaged over the proxy",
    "skpv": "a regularised form of the single-proxy method SKPV (Xu and Gretton 2023)",
    "spmmr": "a regularised form of the single-proxy method SPMMR (Xu and Gretton 2023)",
    "kpv": "a regularised form of the two-proxy method KPV (Mastouri et al. 2021)",
    "pmmr": "a regularised form of the two-proxy method PMMR (Mastouri et al. 2021)",
    "unadjusted": "kernel ridge regression, with no adjustment for confounders",
}
_ASSUMES = "records every common driver of the two series, and nothing that either causes"
_WITHOUT_FIELD = (
    "A causal reading assumes that these controls hold every common driver of the two series, and "
    "nothing that either causes."
)


def methods_text(kind: str, datasets: Datasets, meta: Meta) -> str:
    """Return the paragraph for a kind of result, and then the works that it cites."""
    paragraph = " ".join([*data(datasets, meta), *_KINDS[kind](datasets, meta)])
    cited = [work for words, work in references().items() if words in paragraph]
    return "\n\n".join([paragraph, *["\n".join(["References", *cited])] * bool(cited)])


def references() -> dict[str, str]:
    """Return the works in the package's list, by the words that cite them."""
    text = files("xpcf").joinpath("references.md").read_text("utf-8")
    return dict(re.findall(r"^- \*\*(.+?):\*\* (.+)$", text, re.MULTILINE))


def _level(meta: Meta) -> str:
    return f"{100 * meta['settings']['confidence']:g}%"


def _binary(report: Report) -> list[str]:
    said = "The outcome is 0 or 1, so an effect is a change in probability (a linear model of it)."
    return [said] * report.get("binary", False)


def _corrected(report: Report) -> list[str]:
    return ["The estimate was corrected for noise in the PCs."] * report.get("corrected", False)


def _mostly_field(x: str, report: Report, other: bool = False) -> list[str]:
    if not report.get("field_share"):
        return []
    second = (
        f"A second estimate, adjusted only for the field one step earlier, is the effect of "
        f"{'an event in ' * ('event_given_past' in report)}{x} together with the pattern that goes "
        "with it; it does not remove a driver in the field."
    )
    return [
        f"The field accounts for {report['field_share']:.0%} of the variance of {x}, so this is "
        "the effect of the part that the field does not hold.",
        *[second] * other,
    ]


def _of_fit(datasets: Datasets, meta: Meta) -> list[str]:
    report, (x, y) = meta["report"], pair(datasets)
    order = len(report["partial_autocorrelations"])
    allowed = ["uneven variance", *[f"autoregressive noise of order {order}"] * bool(order)]
    interval = f"The effect's {_level(meta)} confidence interval allows for {listed(allowed)}."
    if has_no_field(report):
        asked = f"We regressed {y} (the outcome) on {x} (the treatment)."
        return [asked, *controls(meta), interval, *_binary(report), _WITHOUT_FIELD]
    return [
        *eofs(meta),
        "Taking the field as a proxy for hidden common drivers (Mankovich et al. 2024), we "
        f"estimated the effect of {x} (the treatment) on {y} (the outcome) by linear regression, "
        f"adjusting for {components(report)}.",
        *controls(meta),
        *_corrected(report),
        interval,
        *_binary(report),
        *_mostly_field(x, report, "effect_given_past" in datasets),
        *_naming(datasets, meta),
        f"A causal reading assumes that the field {_ASSUMES}.",
    ]


def _naming(datasets: Datasets, meta: Meta) -> list[str]:
    report, settings, table = meta["report"], meta["settings"], datasets["components"]
    named, passed = int(table.selected.sum()), int((table.role == "confounder").sum())
    chosen = ", a choice made from the data" * (settings["method"] == "auto")
    rule = "" if settings["selection"] == "calibrated" else f" (rule {settings['selection']!r})"
    found = f"{passed or 'none'} passed at a threshold of {settings['threshold']:g}{rule}"
    if settings["n_confounders"] is not None:
        found += f", and we chose to keep {named}"
    said = [
        f"The candidates for the common drivers were {_NAMING[report['method']]}{chosen}; {found}."
    ]
    if named:
        signs = (
            "with a sign of our choosing" if "flipped" in report else "rising with the treatment"
        )
        said.append(f"Maps are regressions of the field on each standardised driver, {signs}.")
    return said


def _of_curve(datasets: Datasets, meta: Meta) -> list[str]:
    report, (x, y) = meta["report"], pair(datasets)
    estimator, band = kernels.METHODS[report["method"]], datasets["curve"].attrs["band"]
    said = [
        *eofs(meta) * estimator.adjusts,
        f"We estimated the mean of {y} (the outcome) at each value of {x} (the treatment) by "
        f"{_CURVES[report['method']]}.",
    ]
    if "event" in report:
        said += _event(meta, report["event"]["guarded"], "")
        said.append("What the instrument left of the treatment was the proxy (a control function).")
    elif has_no_field(report):
        said += controls(meta)
    elif estimator.adjusts:
        second = f", and the second proxy was {report['second_proxy']}" * estimator.two_proxies
        said.append(f"The proxy for hidden common drivers was {report['proxy']}{second}.")
        if estimator.back_door and "rank" in report:
            said.append(f"The curve was adjusted linearly for {components(report)}.")
        said += [*controls(meta), *_corrected(report), *_mostly_field(x, report)]
    tuned = {"bandwidth": "bandwidths", "regularization": "penalties"}
    given = [name for key, name in tuned.items() if meta["settings"][key]]
    how = f"set by us for some {listed(given)}, and otherwise " if given else ""
    said.append(f"The kernels' bandwidths and penalties were {how}chosen from the data.")
    if meta["settings"]["confidence"] is not None:
        caveat = ", which shows sampling error and not bias" * (band != kernels.CONFIDENCE)
        said.append(f"The curve has a pointwise {_level(meta)} {band} band{caveat}.")
    if not estimator.instrument:
        said.append(
            "Tests of linearity, contrasts and asymmetry used unsmoothed cubic splines in the "
            "treatment, with the same adjustment, and allow for uneven variance and persistence."
        )
    said += ["The curve is a probability, and was cut off at 0 and 1."] * report.get(
        "binary", False
    )
    if estimator.adjusts and has_no_field(report):
        said.append(_WITHOUT_FIELD)
    elif estimator.adjusts:
        exact = ", and that treatment and driver determine the outcome" * estimator.single_proxy
        said.append(f"A causal reading assumes that the proxy {_ASSUMES}{exact}.")
    return said


def _event(meta: Meta, guarded: bool, where: str) -> list[str]:
    """Describe the instrument of an event."""
    report, event = meta["report"], meta["report"]["event"]
    given = "its past" if has_no_field(report) else components(report)
    said = [
        f"The treatment's innovations were found by adjusting it for {given}.",
        *controls(meta),
        *_corrected(report),
    ]
    if "rank" in event:
        said.append(
            f"Of the field, the leading {event['rank']} PCs always entered, and the other terms "
            "only where they also predicted the outcome."
        )
    if event["steps"] > 1:
        said.append(
            f"The innovations of the last {event['steps']} {event['unit']}, weighted by the "
            "treatment's response to them, served as its instrument in two-stage least squares."
        )
    if guarded:
        said.append(
            "Where the outcome seemed to act on the treatment, only innovations at least two steps "
            f"before it were used (after Frankignoul et al. 1998).{where}"
        )
    return said


def _parts(datasets: Datasets, report: Report) -> list[str]:
    """Describe any phases, groups and paths."""
    said = []
    if phases := report.get("phases"):
        events = listed([f"{n} of {name}" for name, n in phases["events"].items()])
        said.append(
            f"The treatments were indicators of the phases of {phases['name']}, against "
            f"{phases['reference']}; the events numbered {events}."
        )
    if report.get("by"):
        said.append(
            f"Each {listed(report['by'])} had a slope of its own, and their equality was tested "
            "with an allowance for the error of the variances (Welch 1951)."
        )
    if "pathways" in datasets:
        said.append(
            f"The paths through {listed([str(m) for m in datasets['pathways'].path.values[2:]])} "
            "(after Kretschmer et al. 2021) came from a joint regression on the treatment and on "
            "the mediators' present and past, with the mediators' innovations as their "
            "instruments. That assumes that nothing else drives both a mediator "
            "and the outcome within a step."
        )
    return said


def _of_response(datasets: Datasets, meta: Meta) -> list[str]:
    report, settings, effect = meta["report"], meta["settings"], datasets["effect"]
    lags, treatments = [int(lag) for lag in effect.lag], list(report["variance_left"])
    when, units = stretch(lags), effect.lag.attrs.get("units", "steps")
    each = "each of " * (len(treatments) > 1) + listed(treatments)
    others = ", given the others," * (len(treatments) > 1)
    sources = "Jordà 2005" + "; Montiel Olea and Plagborg-Møller 2021" * bool(
        report["dynamics"][SERIES]
    )
    asked = (
        f"We estimated the response of {effect.attrs['outcome']} (the outcome) to one unit of "
        f"{each} (the treatment){others} at lag{'s' * (len(lags) > 1)} {when} (in {units}), with "
        f"one regression for each lag (local projections; {sources})"
    )
    if "event" in report:
        guarded = int(effect.guarded.sum())
        where = f" In {guarded:,} of {effect.guarded.size:,} cases it did." * (guarded > 0)
        said = [*eofs(meta), f"{asked}.", *_event(meta, guarded > 0, where)]
    else:
        said = [*eofs(meta), f"{asked}, adjusting for {components(report)}.", *controls(meta)]
        said += _corrected(report)
    said += _parts(datasets, report) + _binary(report)
    by = report.get("by", [])
    if report["dynamics"]["own"] and lags[-1]:
        said.append("The small-sample bias was corrected (after Herbst and Johannsen 2024).")
    said.append(
        f"The {_level(meta)} confidence intervals allow for uneven variance and persistence."
    )
    if datasets["counts"].counts.max(["lag", *by]).size > 1:
        said.append(
            f"Significance was judged at a false discovery rate of {settings['fdr']:g}, over all "
            "places at each lag (Benjamini and Hochberg 1995; Wilks 2016)."
        )
    return [
        *said,
        "A causal reading assumes that, given these controls, nothing else moves treatment and "
        "outcome within the same step, and that the outcome does not act on the treatment in it.",
    ]


def _of_explanation(datasets: Datasets, meta: Meta) -> list[str]:
    name, report = datasets["trends"].attrs["outcome"], meta["report"]
    return [
        *([] if by_indices(report) else eofs(meta)),
        f"We split {name} into a residual and the part that goes with "
        f"{listed([*report['fields']])} (dynamical adjustment; Sippel et al. 2019), by "
        f"{model(report, meta['settings'])}.",
        "The penalty was chosen for each place and block from the other blocks, by generalised "
        "cross-validation.",
        "The coefficients were learnt on those anomalies, and applied with the predictors' trends "
        "left in.",
        f"The {_level(meta)} confidence intervals of the linear trends allow for persistence and, "
        "by a jackknife over the blocks, for errors in the coefficients.",
        CAVEAT,
    ]


def _of_proxies(datasets: Datasets, meta: Meta) -> list[str]:
    return [
        *eofs(meta),
        "The PCs serve as proxies for hidden common drivers (Mankovich et al. 2024).",
    ]


_KINDS = {
    "fit": _of_fit,
    "curve": _of_curve,
    "response": _of_response,
    "explanation": _of_explanation,
    "proxies": _of_proxies,
}
