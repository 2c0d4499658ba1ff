"""The linear analysis: adjust for the field, then name the confounders."""

from dataclasses import asdict, replace

import numpy as np
import xarray as xr

from xpcf.analyses.confounders import candidate_count, candidate_table, pose_search
from xpcf.analyses.effect import effect_given_past, estimate_effect
from xpcf.analyses.posing import correction_report, dynamics_report, field_report, field_share, pose
from xpcf.analyses.timing import Field
from xpcf.core.arrays import residual
from xpcf.core.naming import METHODS, GradientSettings, Namer, Tester
from xpcf.core.regression.confounding import confounding_pvalue, field_pvalue
from xpcf.core.regression.effect import least_squares
from xpcf.core.regression.solver import Estimate
from xpcf.options import FitOptions, record
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.fit import FitFindings
from xpcf.study.overlap import check_overlap

# The test of the effect is a second chance to name a confounder, so it must pass by this factor.
SECOND_CHANCE = 10


def fit(field: Field, series: list[xr.DataArray], options: FitOptions) -> FitFindings:
    """Estimate the effect of the first series on the second, and name their confounders."""
    study, components = pose(field, series, options)
    samples, k = study.samples, candidate_count(study, components, options)
    notes = [*study.notes, *check_overlap(study, components, "treatment", "outcome")]

    # The effect comes from the whole subspace, so it does not depend on naming the confounder.
    adjustment = estimate_effect(study, components, options)
    effect, bare = adjustment.effect, replace(samples, controls=study.calendar)
    notes += components.notes()
    plain = least_squares(bare, components.adjusted[:, :0])
    moved = confounding_pvalue(bare, plain, adjustment)
    confounding = field_pvalue(samples, components.spectrum.vectors, {k, components.rank or k})
    if not (adjustment.dynamics.blocks or study.covariates.size):
        # Whitening can hide a slow confounder from the first test.
        confounding = min(confounding, SECOND_CHANCE * moved)

    with_maps = options.method in METHODS and METHODS[options.method].needs_maps
    search = pose_search(study, components, effect.value, k, options.random_state, with_maps)
    tester, wanted = Tester(samples, effect.value, options.selection), options.n_confounders
    gradient = options.gradient or GradientSettings()
    found = Namer(
        search, tester, confounding, options.threshold, options.selection, wanted, gradient
    ).candidates(options.method)
    chosen = found.order[found.passed[found.order]] if wanted is None else found.order[:wanted]
    weights = found.weights[:, chosen]
    confounders = search.scores @ weights

    effects = {"none": plain, "selected": least_squares(samples, confounders), "all": effect}
    rows, level = Estimate.stack([*effects.values()]), options.confidence
    ranks = range(len(adjustment.path.value))
    members = {
        "effects": tables.effects(rows, study, level, {"adjustment": [*effects]}),
        "effect_by_rank": tables.effects(adjustment.path, study, level, {"rank": ranks}),
        "components": candidate_table(study, components, search, found, chosen, effect.value),
        "confounders": tables.confounders(confounders, chosen, study),
        "loadings": components.loadings(weights),
    }
    # A long record has room for few copies of its components.
    del search, tester
    if not chosen.size:
        best = found.order[:1]
        maps = components.loadings(found.weights[:, best])
        members["best_candidate"] = maps.assign_coords(component=("confounder", best))
    share = field_share(study, components, options)
    if share and (other := effect_given_past(study, components, options)) is not None:
        table = tables.effects(other, study, level)
        members["effect_given_past"] = table.assign_attrs(quantity=tables.GIVEN_PAST)
    settings = components.field.settings | record(options)
    if found.descent is not None:
        loss = ("step", found.descent.loss, {"converged": int(found.descent.converged)})
        members["descent"], settings["gradient"] = xr.Dataset({"loss": loss}), asdict(gradient)
        if not found.descent.converged:
            notes.append("The descent had not converged; raise steps in xpcf.GradientSettings.")
    spreads = residual(np.c_[samples.treatment, samples.outcome], study.calendar).std(axis=0)
    report = field_report(study, components) | {
        "method": found.method,
        "reason": found.reason,
        "confounding_pvalue": moved,
        "field_pvalue": confounding,
        "field_share": share,
        "dynamics": dynamics_report(adjustment.dynamics, adjustment.regression),
        "dof": effect.dof,
        "partial_autocorrelations": adjustment.regression.noise.partial.tolist(),
        "spread": dict(zip(("treatment", "outcome"), spreads, strict=True)),
        "notes": notes,
    }
    report |= correction_report(adjustment)
    members["samples"] = tables.samples(study, components.adjusted)
    patterns = components.patterns(weights, study.design)
    meta = metadata(settings, report)
    return FitFindings(meta, members, study.detached(), adjustment.regression, patterns)
