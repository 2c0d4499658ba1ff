"""The facts that every summary gives: samples, fields and controls."""

from typing import Any

from xpcf.core.regression import candidates as kinds
from xpcf.results.summaries.layout import Meta, Summary, count, listed, stretch

ASSUMPTION = (
    "The field records every common cause of the two series, and nothing that either causes. "
    "No test can tell a cause from a step in their teleconnection (a mediator) or a response to "
    "both: use field_lag= and exclude=."
)
WITHOUT_FIELD = (
    "The covariates and the past hold every common cause of the two series, and nothing that "
    "either causes."
)
GUARDED = (
    "The outcome seems to act on the treatment, so only pushes at least two steps before it count."
)
_VARYING = {
    kinds.SEASON: "follows the season",
    kinds.TIME: "changes over the record",
    kinds.GROUP: "differs between members",
}
_CELL_FATES = {
    "excluded": "excluded",
    "masked": "masked",
    "gappy": "dropped for gaps",
    "constant": "constant",
}


def of_proxies(meta: Meta) -> Summary:
    """Summarise a `Proxies`."""
    facts = data_facts(meta["report"], meta["settings"])
    notes = [("Note", note) for note in meta["report"].get("notes", [])]
    return Summary("A field reduced to its EOFs and PCs", [], facts + notes)


def data_facts(report: dict[str, Any], settings: dict[str, Any]) -> list[tuple[str, str]]:
    """Describe the data and what was adjusted for."""
    samples = f"{report['samples']:,} kept, {report['frequency']}, {report['span']}"
    samples += f", with {count(report['breaks'], 'break')}" if report["breaks"] else ""
    if report["dropped"]:
        samples += "; dropped: " + ", ".join(f"{n:,} {why}" for why, n in report["dropped"].items())
    facts = [("Samples", samples)]
    if "ensemble" in report:
        facts.append(("Ensemble", _ensemble(report, settings)))
    periods = report.get("periods", {})
    if set(periods.values()) - {report["span"]}:
        facts.append(("Series", "; ".join(f"{name}: {span}" for name, span in periods.items())))
    pairs = {"lag": "the treatment leads the outcome", "field_lag": "the field leads the treatment"}
    pairs = {"lag": pairs["lag"]} if has_no_field(report) else pairs
    if lags := [
        f"{text} by {count(settings[key], 'step')}"
        for key, text in pairs.items()
        if settings.get(key)
    ]:
        facts.append(("Lags", "; ".join(lags)))
    facts += [("Field", _field(name, cells)) for name, cells in report.get("fields", {}).items()]
    facts.append(("Controls", ", ".join(baseline_terms(report) + report.get("covariates", []))))
    if "dynamics" in report:
        facts += _dynamics_facts(report)
    if steps := report.get("steps"):
        facts.append(("Season", f"adjusted step by step, on {steps['samples']:,} {steps['unit']}"))
    elif settings.get("season") and "dynamics" in report:
        facts.append(("Season", "one value a year, so the months before it are not adjusted for"))
    if "worth" in report:
        parts = f"all {report['rank']} EOFs, each in part, together worth {report['worth']:.0f}"
        facts.append(("Rank", f"{parts} (the record is too short to adjust for them in full)"))
    elif "rank" in report:
        why = "from the record's length and the eigenvalues"
        why = "as many as predict the treatment" if "own" in report.get("dynamics", {}) else why
        why = "up to a gap in the eigenvalues" if report["gap"] == report["rank"] else why
        why = why if settings.get("rank") is None else "as requested"
        share = f"holding {report['field_variance']:.1%} of the field's variance"
        share += "; corrected for noise in the PCs" * report.get("corrected", False)
        facts.append(("Rank", f"{count(report['rank'], 'EOF')} ({why}), {share}"))
    if "rank" in (event := report.get("event", {})):
        places = f" (in {count(event['admitted'], 'place')})" if "admitted" in event else ""
        text = f"takes the first {count(event['rank'], 'EOF')}, and the rest of the field that is "
        facts.append(("Event", f"{text}named above only where it predicts the outcome{places}"))
    if "overlap" in report:
        facts.append(
            ("Overlap", f"{report['overlap']:.0%} of the treatment's variance survives adjustment")
        )
    return facts


def has_no_field(report: dict[str, Any]) -> bool:
    """Tell whether a result is of series alone, with None as its data."""
    return report.get("fields") == {}


def used_periods(report: dict[str, Any]) -> dict[str, str]:
    """Return each series' span in the samples that were used. Older results know only more."""
    return report.get("used") or report.get("periods") or {"": report["span"]}


def in_season(name: str, span: str) -> str:
    """Put before a name any season that a ``span`` of its samples starts with."""
    article, rest = ("the ", name[4:]) if name.startswith("the ") else ("", name)
    return f"{article}{span.split()[0]} {rest}".strip() if span[:1].isalpha() else name


def seasons(report: dict[str, Any]) -> tuple[str, str]:
    """Return the seasons of the treatment and of the outcome, as far as they are known."""
    spans = [*report.get("periods", {}).values()] or [""]
    return in_season("", spans[0]), in_season("", spans[-1])


def event_basis(name: str, report: dict[str, Any]) -> str:
    """Say how much of a treatment the response to an event rests on."""
    event = report["event"]
    over = f"the last {event['steps']} {event['unit']}" if event["steps"] > 1 else "the same step"
    return (
        f"rests on the {event['share'][name]:.0%} of the variance of {name} that its own pushes "
        f"made, in {over}"
    )


def baseline_terms(report: dict[str, Any]) -> list[str]:
    """Name what was removed to leave anomalies."""
    baseline = report["baseline"]
    trend = "smooth trend" if baseline.get("knots") else "linear trend"
    return ["mean", *[trend] * baseline["trend"], *["seasonal cycle"] * baseline["season"]]


def members(ensemble: dict[str, Any]) -> str:
    """Write how many members there are and, if along two dimensions, how they are laid out."""
    shape = " x ".join(f"{size} {dim}" for dim, size in ensemble["dims"].items())
    return count(ensemble["members"], "member") + f" ({shape})" * (len(ensemble["dims"]) > 1)


def forced_signal(report: dict[str, Any], settings: dict[str, Any]) -> str:
    """Say how the forced signal was removed, or why it was not."""
    if not (groups := report["ensemble"]["forced"]):
        why = "the members share too few periods" if settings["detrend"] else "detrend=False"
        return f"not removed{' beyond that trend' * bool(settings['detrend'])} ({why})"
    by = listed(report["baseline"].get("forced") or ["models"])
    within = f", within {groups} groups of members ({by})" * (groups > 1)
    own = ", with a strength of its own in each member" * bool(
        report.get("dynamics", {}).get(kinds.SENSITIVITY)
    )
    return f"removed as the ensemble mean at each step{within}{own}"


def _ensemble(report: dict[str, Any], settings: dict[str, Any]) -> str:
    own, forced = listed(baseline_terms(report)), forced_signal(report, settings)
    return f"{members(report['ensemble'])}, each with its own {own}; forced signal {forced}"


def _dynamics_facts(report: dict[str, Any]) -> list[tuple[str, str]]:
    dynamics, found = report["dynamics"], shapes(report)
    if not dynamics["steps_tried"]:
        return [("Past", "not adjusted for: this is the static model")]
    parts = past(report) or [f"none needed ({steps_tried(report)} tried)"]
    if dynamics["samples"] < report["samples"]:
        parts.append(f"{dynamics['samples']:,} samples have that past")
    return [
        ("Past", "; ".join(parts)),
        *[("Driver", f"{listed(found)}; allowed for")] * bool(found),
    ]


def past(report: dict[str, Any]) -> list[str]:
    """Name what entered of the past."""
    dynamics, stepwise = report.get("dynamics", {}), report.get("event", {}).get("stepwise", True)
    entered = {
        "the outcome": list(range(1, dynamics.get("own", 0) + 1)) * stepwise,
        "the treatment" if "own" in dynamics else "treatment and outcome": dynamics.get(
            kinds.SERIES
        ),
        "the covariates": dynamics.get(kinds.COVARIATES),
        "the field": dynamics.get(kinds.FIELD),
    }
    parts = [f"{name}, {_back(steps, report)} back" for name, steps in entered.items() if steps]
    parts += ["the outcome's last season"] * (not stepwise)
    if scales := [str(kinds.TIMESCALES[i - 1]) for i in dynamics.get(kinds.SLOW, ())]:
        parts.append(f"the field, averaged over {listed(scales)} {_unit(report)}s")
    varies = [words for kind, words in _VARYING.items() if dynamics.get(kind + kinds.MEMORY)]
    return parts + [f"a memory that {listed(varies)}"] * bool(varies)


def shapes(report: dict[str, Any]) -> list[str]:
    """Name the ways in which the driver's action was allowed to vary."""
    dynamics = report.get("dynamics", {})
    varies = [words for kind, words in _VARYING.items() if dynamics.get(kind)]
    found = [f"a strength that {listed(varies)}"] * bool(varies)
    return found + ["a nonlinear action"] * bool(dynamics.get(kinds.BEND))


def steps_tried(report: dict[str, Any]) -> str:
    """Write how far back the past was searched."""
    return count(report["dynamics"]["steps_tried"], _unit(report))


def _unit(report: dict[str, Any]) -> str:
    """Name the step of the past, which in a season is not that of the samples."""
    return report.get("steps", {}).get("unit", "steps").removesuffix("s")


def _back(steps: list[int], report: dict[str, Any]) -> str:
    return f"{stretch(steps)} {_unit(report)}{'s' * (list(steps) != [1])}"


def _field(name: str, cells: dict[str, Any]) -> str:
    shape = " x ".join(f"{size} {dim}" for dim, size in cells["shape"].items())
    parts = [f"{cells[key]:,} cells {fate}" for key, fate in _CELL_FATES.items() if cells[key]]
    parts += [f"{count(cells['filled'], 'gap')} filled"] if cells["filled"] else []
    if "screened" not in cells:  # The notes of older results do not name the values.
        parts += [f"{code:g} read as missing" for code in cells["codes"]]
    parts += cells.get("notes", [])
    if cells["buckets"] < cells["cells"]:
        parts.append(f"compressed to {cells['buckets']:,} series")
    return "; ".join([f"{name} ({shape or 'a series'})", f"weights: {cells['weights']}", *parts])


def closing(report: dict[str, Any], assumption: str) -> list[tuple[str, str]]:
    """Return the notes, and what the result assumes."""
    return [*(("Note", note) for note in report["notes"]), ("Assumes", assumption)]
