"""The first steps of every analysis: line the series up, and bring the field to their samples."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import xarray as xr

from xpcf.analyses.timing import Field, Timing
from xpcf.core.regression.design import Adjustment, Design
from xpcf.core.regression.diagnostics import surviving_share
from xpcf.core.regression.effect import Effect
from xpcf.core.spectrum import check_components
from xpcf.field.scheduling import scheduler
from xpcf.inputs.series import as_many, as_series
from xpcf.inputs.time.years import require_causal_order
from xpcf.options import Question
from xpcf.proxy.components import Components
from xpcf.proxy.fields import UnreadField
from xpcf.proxy.reduced import ReducedField
from xpcf.study.forced import with_forced_signal
from xpcf.study.past import rows_of_past
from xpcf.study.report import study_report
from xpcf.study.study import Study
from xpcf.study.terms import Term

# If the field leaves less than this share of the treatment, the question may be the wrong one.
MOSTLY_FIELD = 0.5


def gather(ds: xr.Dataset, treatment: Any, outcome: Any, covariates: Any) -> list[xr.DataArray]:
    """Return the treatment, the outcome and then any covariates, not yet loaded."""
    pair = [as_series(treatment, ds, "treatment"), as_series(outcome, ds, "outcome")]
    return pair + as_many(covariates, ds, "covariate")


def loaded(series: list[xr.DataArray]) -> list[xr.DataArray]:
    """Read the series once, since a season pairs them with the field more often than that."""
    return [each.compute(scheduler=scheduler()) for each in series]


def line_up(
    field: Field, series: list[xr.DataArray], timing: Timing, lag: int, others: Iterable[Term] = ()
) -> Study:
    """Put the series of `gather` on the field's axis. Covariates keep step with the treatment."""
    treatment = timing.term(series[0], field.axis, "treatment")
    outcome = timing.term(series[1], field.axis, "outcome", lag)
    require_causal_order(
        treatment.pairing, outcome.pairing, treatment.shift, outcome.shift - treatment.shift
    )
    covariates = [timing.term(each, field.axis, "covariate") for each in series[2:]]
    return study_of(field, [treatment, outcome, *covariates, *others])


def study_of(field: Field, terms: list[Term]) -> Study:
    """Keep the field's samples at which every term has a value."""
    dropped = field.dropped if isinstance(field, ReducedField) else {}
    study = Study.of(field.axis, field.baseline, terms, dropped)
    return with_forced_signal(study, field.settings.get("forced"))


def decompose(field: Field, study: Study, question: Question) -> tuple[Study, Components]:
    """Return the components on a study's samples, and the study less those where there are none."""
    earlier = rows_of_past(study, question.history)
    if isinstance(field, UnreadField):
        check_components("rank", question.rank, study.dof, sum(field.buckets(len(study.rows))))
        reason, field = field.absence, field.reduce(study.rows, earlier, study.baseline)
        study = study.keep(field.reduction.kept, reason)
    samples = study.whole, study.baseline, study.rows, earlier
    return study, Components.of(field, *samples, study.dof, question.rank)


def field_report(study: Study, components: Components, question: Question) -> dict[str, Any]:
    """Describe the samples, the field, and what adjusting leaves of the treatment."""
    x, design = study.pair[0], study.design
    rest = design.residuals_given(x, components.adjusted)
    left = min(float(rest @ rest / max(design.dof - components.rank, 1) / design.variance(x)), 1.0)
    overlap = left * surviving_share(study.plain_design, x, study.covariates)
    share = 1 - left if left < MOSTLY_FIELD and not question.field_lag else None
    return study_report(study) | components.report() | {"overlap": overlap, "field_share": share}


def design_report(design: Design) -> dict[str, Any]:
    """Say which further controls entered, and how many samples have them."""
    return {"dynamics": asdict(design.terms) | {"samples": len(design.steps)}}


def effect_report(effect: Effect) -> dict[str, Any]:
    """Say whether the PCs were corrected for noise, or adjusted for in part."""
    adjustment = effect.regression.design.adjustment
    report: dict[str, Any] = {"corrected": adjustment is Adjustment.CORRECTED}
    if adjustment is Adjustment.SHRUNK:
        report |= {"rank": effect.rank, "worth": effect.effective_rank, "field_variance": 1.0}
    return report
