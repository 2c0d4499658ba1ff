"""What a result records of its samples."""

from dataclasses import asdict
from typing import Any

import numpy as np

from xpcf.inputs.time.order import describe
from xpcf.study.study import Study


def _ensemble_report(study: Study) -> dict[str, Any]:
    if (members := study.axis.members) is None:
        return {}
    counts = {"members": study.axis.runs, "forced": study.baseline.forced(study.axis)}
    sizes = {str(dim): size for dim, size in members.grid.sizes.items()}
    return {"ensemble": {key: len(np.unique(v)) for key, v in counts.items()} | {"dims": sizes}}


def study_report(study: Study) -> dict[str, Any]:
    """Describe the samples that were kept, and count the others by reason."""
    periods = {
        term.name: describe(term.pairing.series, term.pairing.rows(term.shift)[study.rows])
        for term in study.playing("treatment", "outcome")
    }
    return _ensemble_report(study) | {
        "samples": len(study.rows),
        "span": describe(study.whole, study.rows),
        "periods": periods,
        "frequency": str(study.axis.frequency),
        "breaks": study.index.breaks,
        "dropped": study.dropped,
        "baseline": asdict(study.baseline),
        "covariates": [term.name for term in study.playing("covariate")],
    }
