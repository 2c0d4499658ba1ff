"""The linear analysis: adjust for the field, then name the confounders."""

from dataclasses import asdict

import numpy as np
import xarray as xr

from xpcf.analyses.alignment import design_report, effect_report, field_report
from xpcf.analyses.confounders import candidate_count, candidate_table, search_for
from xpcf.analyses.effect import align, effect_given_past, effect_of
from xpcf.analyses.timing import Field
from xpcf.core.regression.diagnostics import confounding_pvalue, field_pvalue
from xpcf.core.regression.effect import Regression, least_squares
from xpcf.core.regression.solver import Estimate
from xpcf.core.separation import METHODS, ConfounderFinder, GradientSettings, Tester
from xpcf.core.threads import Threads, blas_threads
from xpcf.options import FitOptions, record
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.fit import FitFindings
from xpcf.study.overlap import check_overlap
from xpcf.study.report import periods
from xpcf.study.study import FittedModel

# The test of the effect is a second chance to name a confounder, so it must pass by this factor.
SECOND_CHANCE = 10


@blas_threads(Threads.NUMPY)
def fit(field: Field, series: list[xr.DataArray], options: FitOptions) -> FitFindings:
    """Estimate the effect of the first series on the second, and name their confounders."""
    study, components, steps = align(field, series, options)
    static, k = Regression(study.design, *study.pair), candidate_count(study, components, options)
    notes = [*study.notes, *check_overlap(study, components, "treatment", "outcome")]

    # The effect comes from the whole subspace, so it does not depend on naming the confounder.
    adjusted = effect_of(study, components, steps, options, path=True)
    effect, design = adjusted.solution.estimate, adjusted.regression.design
    notes += [] if steps else components.notes()
    plain = least_squares(study.plain_design, *study.pair)
    moved = confounding_pvalue(Regression(study.plain_design, *study.pair), plain, adjusted)
    confounding = field_pvalue(static, components.spectrum.vectors, {k, components.rank or k})
    if not (design.terms or study.covariates.size):
        # Whitening can hide a slow confounder from the first test.
        confounding = min(confounding, SECOND_CHANCE * moved)

    with_maps = bool(k) and options.method in METHODS and METHODS[options.method].needs_maps
    search = search_for(study, components, effect.value, k, options.random_state, with_maps)
    tester, wanted = Tester(static, effect.value, options.selection), options.n_confounders
    gradient = options.gradient or GradientSettings()
    found = ConfounderFinder(
        search, tester, confounding, options.threshold, options.selection, wanted, gradient
    ).candidates(options.method)
    chosen = found.order[found.passed[found.order]] if wanted is None else found.order[:wanted]
    weights = found.weights[:, chosen]
    confounders = search.scores @ weights

    selected = least_squares(study.design.given(confounders), *study.pair)
    effects = {"none": plain, "selected": selected, "all": effect}
    rows, level = Estimate.stack([*effects.values()]), options.confidence
    ranks = range(len(adjusted.by_rank.value))
    datasets = {
        "effects": tables.effects(rows, study, level, {"adjustment": [*effects]}),
        "effect_by_rank": tables.effects(adjusted.by_rank, study, level, {"rank": ranks}),
        "components": candidate_table(study, components, search, found, chosen, effect.value),
        "confounders": tables.confounders(confounders, chosen, study),
        "loadings": components.loadings(weights),
    }
    # A long record has room for few copies of its components.
    del search, tester
    if k and not chosen.size:
        best = found.order[:1]
        maps = components.loadings(found.weights[:, best])
        datasets["best_candidate"] = maps.assign_coords(component=("confounder", best))
    report = field_report(study, components, options)
    if report["field_share"] and (other := effect_given_past(study, components, steps, options)):
        table = tables.effects(other.estimate, study, level)
        datasets["effect_given_past"] = table.assign_attrs(quantity=tables.GIVEN_PAST)
        report["event_given_past"] = other.report["event"]
    settings = components.field.settings | record(options)
    if found.descent is not None:
        loss = ("step", found.descent.loss, {"converged": int(found.descent.converged)})
        datasets["descent"], settings["gradient"] = xr.Dataset({"loss": loss}), asdict(gradient)
        if not found.descent.converged:
            notes.append("The descent had not converged; raise steps in xpcf.GradientSettings.")
    spreads = study.plain_design.residuals(np.column_stack(study.pair)).std(axis=0)
    report |= {
        "method": found.method,
        "reason": found.reason,
        "confounding_pvalue": moved,
        "field_pvalue": confounding,
        "dof": effect.dof,
        "partial_autocorrelations": design.whitening.partial.tolist() if design.whitening else [],
        "spread": dict(zip(("treatment", "outcome"), spreads, strict=True)),
        "notes": notes,
        "used": periods(study, design.rows),
    }
    report |= design_report(design) | effect_report(adjusted)
    report |= steps.report(study, adjusted) if steps else {}
    datasets["samples"] = tables.samples(study, components.adjusted)
    patterns = components.patterns(weights, study.background.columns)
    meta, model = (
        metadata(settings, report),
        FittedModel(study.detached(), adjusted.regression, effect),
    )
    return FitFindings(meta, datasets, model, patterns)
