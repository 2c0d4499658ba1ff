"""Sentences for a methods paragraph on what all analyses share: data, EOFs and controls."""

from typing import Any

from xpcf.core.damage import LEFT_OUT
from xpcf.inputs.time.seasons import FILLED, TOO_GAPPY
from xpcf.results.summaries.facts import (
    baseline_terms,
    forced_signal,
    has_no_field,
    members,
    past,
    shapes,
    steps_tried,
    used_periods,
)
from xpcf.results.summaries.layout import Datasets, Meta, count, listed

Report = dict[str, Any]


def data(datasets: Datasets, meta: Meta) -> list[str]:
    """Describe the samples, their timing, and how anomalies were taken."""
    report, settings = meta["report"], meta["settings"]
    ensemble, season = report.get("ensemble"), settings.get("season")
    pooled = f", pooled over {members(ensemble)}" if ensemble else ""
    fewest, most = _samples_used(datasets, report)
    spans = used_periods(report)
    when = "; ".join(f"{name} {span}" for name, span in spans.items())
    when = next(iter(spans.values())) if len(set(spans.values())) == 1 else when
    said = [
        f"We used xpcf {meta['versions']['xpcf']} on {'up to ' * (fewest < most)}{most:,} samples "
        f"({report['frequency']}, {when}){pooled}."
    ]
    by_step = "event" in report and "steps" in report
    if isinstance(season, dict):
        averaged = {role: name for role, name in season.items() if role != "field" or not by_step}
        seasons = listed([f"{name} for the {role}" for role, name in averaged.items()])
        said.append(f"The data were averaged over {seasons}.")
        said += [f"Only what was new after {season.get('field')} counted."] * (averaged != season)
    elif season:
        which = "outcome's two parts" if "explanation" in report else "data"
        which = "series" if settings.get("field_lag") else which
        said.append(f"The {which} were averaged over {season}.")
    leads = {"field_lag": "the field led the treatment", "lag": "the treatment led the outcome"}
    if has_no_field(report):
        del leads["field_lag"]
    elif season and settings.get("field_lag"):  # It then counts seasons, not years.
        del leads["field_lag"]
        earlier = f"The field came from an earlier season ({report['span']})."
        said.append("The field led by one step." if by_step else earlier)
    if lags := [
        f"{v} by {count(settings[k], 'step')}" for k, v in leads.items() if settings.get(k)
    ]:
        said.append(f"In each sample {listed(lags)}.")
    said += _left_out(report, report["samples"] - most)
    removed = baseline_terms(report)
    whose, verb = "Each member's own" if ensemble else "The", "were" if removed[1:] else "was"
    said.append(f"{whose} {listed(removed)} {verb} removed.")
    if knots := report["baseline"].get("knots"):
        said.append(f"The trend was a natural cubic spline with {len(knots)} knots.")
    if ensemble:
        said.append(f"The forced signal was {forced_signal(report, settings)}.")
    return said


def _samples_used(datasets: Datasets, report: Report) -> tuple[int, int]:
    """Return the fewest and the most samples behind an estimate."""
    if (cells := datasets.get("counts", datasets.get("cells"))) is None:
        return (report.get("dynamics", report)["samples"],) * 2
    counts = cells.counts.sum(report.get("by", [])).values
    return int(counts.min(where=counts > 0, initial=counts.max())), int(counts.max())


def _left_out(report: Report, unused: int) -> list[str]:
    notes = report.get("notes", []) + [
        f"In the field {name!r}, {note}."
        for name, cells in report.get("fields", {}).items()
        for note in cells.get("notes", [])
    ]
    said = [note for note in notes if any(w in note for w in (LEFT_OUT, FILLED, TOO_GAPPY))]
    lost = report["dropped"] | {"without the past or the outcome": unused}
    if dropped := [f"{count(n, 'sample')} {why}" for why, n in lost.items() if n]:
        said.append(f"We left out {listed(dropped)}.")
    return said + report.get("dominant", [])


def eofs(meta: Meta) -> list[str]:
    """Describe how the fields were decomposed, if there were any."""
    fields = meta["report"].get("fields", {})
    if not fields:
        return []
    named = listed([_field(name, cells) for name, cells in fields.items()])
    joint = ", each scaled to unit total variance, were jointly" if len(fields) > 1 else " were"
    said = [
        f"The anomalies of {named}{joint} decomposed into empirical orthogonal functions (EOFs) "
        "and their principal components (PCs)."
    ]
    if any(cells["buckets"] < cells["cells"] for cells in fields.values()):
        said.append(
            "To save memory, the PCs were computed from a random projection of the cells "
            f"(seed {meta['settings']['random_state']})."
        )
    return said


def _field(name: str, cells: Report) -> str:
    used = cells["cells"] - sum(cells[k] for k in ("excluded", "masked", "gappy", "constant"))
    parts = [count(used, "cell"), f"weights: {cells['weights']}"]
    parts += [f"{cells['excluded']:,} more excluded"] * bool(cells["excluded"])
    parts += [f"{cells['gappy']:,} more dropped for gaps"] * bool(cells["gappy"])
    parts += [f"{count(cells['filled'], 'gap')} filled"] * bool(cells["filled"])
    return f"{name} ({'; '.join(parts)})"


def components(report: Report) -> str:
    """Name the PCs that were adjusted for."""
    if "worth" in report:
        return (
            f"all {report['rank']} PCs, with shrinkage since the record is short "
            f"({report['worth']:.0f} effective degrees of freedom)"
        )
    if not report["rank"]:
        return "none of the PCs"
    leading = "PC" if report["rank"] == 1 else f"{report['rank']} PCs"
    return f"the leading {leading} ({report['field_variance']:.1%} of the variance)"


def controls(meta: Meta) -> list[str]:
    """Describe the covariates, the past and the further terms that entered."""
    report = meta["report"]
    dynamics = report.get("dynamics", {})
    terms = [*report["covariates"], *past(report)]
    terms += [f"drivers with {listed(shapes(report))}"] if shapes(report) else []
    said = [f"We also adjusted for {'; '.join(terms)}."] if terms else []
    if dynamics.get("steps_tried") and meta["settings"].get("history") is None:
        tried, needed = steps_tried(report), "" if past(report) else ", and none was needed"
        how = "for whether they predict the treatment or both series (Belloni et al. 2014)"
        how = "for whether they predict the treatment" if "own" in dynamics else how
        said.append(f"Up to {tried} of the past were tested {how}{needed}.")
    if steps := report.get("steps"):
        said.append(f"These adjustments were made on {steps['samples']:,} {steps['unit']}.")
    if steps and "event" not in report:
        said.append(
            "What they left of the treatment within the season, weighted by its persistence, "
            "served as the instrument for its seasonal mean in two-stage least squares."
        )
    return said
