"""What a result records of its samples."""

from dataclasses import asdict
from typing import Any

import numpy as np

from xpcf.core.arrays import Bools
from xpcf.inputs.time.years import describe
from xpcf.study.study import Study
from xpcf.study.terms import Term

# Up to so many samples, and one in so many, carry an estimate if they hold this share of a series'
# variance and each lies so many standard deviations of the others out.
FEW, MOST, EXTREME = 10, 0.5, 5


def _ensemble_report(study: Study) -> dict[str, Any]:
    if (members := study.axis.members) is None:
        return {}
    runs, baseline = np.unique(study.axis.runs), study.baseline
    groups = len({baseline.groups[run] for run in runs}) if baseline.groups else 1
    forced = groups if study.background.fixed_effects.shared.size else 0
    sizes = {str(dim): size for dim, size in members.grid.sizes.items()}
    return {"ensemble": {"members": len(runs), "forced": forced, "dims": sizes}}


def dominant_samples(study: Study, term: Term) -> list[str]:
    """Say so if a few extreme samples hold most of a series' variance."""
    values = term.values[study.rows]
    squares = np.nan_to_num(study.anomalies(values) ** 2)
    top = np.argsort(-squares)[: min(FEW, len(squares) // FEW)]
    usual = (squares.sum() - squares[top].sum()) / (np.isfinite(values).sum() - len(top))
    top = np.sort(top[squares[top] > EXTREME**2 * usual])
    if not (share := squares[top].sum() / squares.sum()) > MOST:
        return []
    own, rows = term.pairing.series, term.pairing.rows(term.shift)[study.rows[top]]
    dates = [
        own.label(i) + (f" of {own.members.label(own.runs[i])}" if own.members else "")
        for i in rows
    ]
    return [
        f"The estimate rests on {len(top)} extreme sample{'s' * (len(top) > 1)}, with {share:.0%} "
        f"of the variance of {term.name}: {'; '.join(dates)}."
    ]


def periods(study: Study, used: Bools | slice = slice(None)) -> dict[str, str]:
    """Give the span of each series in some of the samples."""
    return {
        term.name: describe(term.pairing.series, term.pairing.rows(term.shift)[study.rows[used]])
        for term in [*study.playing("treatment", "outcome"), *study.playing("mediator")]
    }


def study_report(study: Study) -> dict[str, Any]:
    """Describe the samples that were kept, and count the others by reason."""
    series = study.playing("treatment", "outcome")
    return _ensemble_report(study) | {
        "dominant": [each for term in series for each in dominant_samples(study, term)],
        "binary": any(term.binary for term in study.playing("outcome")),
        "samples": len(study.rows),
        "span": describe(study.whole, study.rows),
        "periods": periods(study),
        "frequency": str(study.axis.frequency),
        "breaks": study.index.breaks,
        "dropped": study.dropped,
        "baseline": asdict(study.baseline),
        "covariates": [term.name for term in study.playing("covariate")],
    }
