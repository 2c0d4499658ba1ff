"""The linear analysis: adjust for the field, then name the confounders."""

from dataclasses import asdict, replace

import numpy as np
import xarray as xr

from xpcf.analyses.confounders import candidate_count, candidate_table, pose_search
from xpcf.analyses.posing import Field, decompose, field_report, line_up
from xpcf.core.arrays import residual
from xpcf.core.naming import METHODS, GradientSettings, Namer, Tester
from xpcf.core.regression.confounding import confounding_pvalue
from xpcf.core.regression.effect import Adjustment, adjust, least_squares
from xpcf.core.regression.solver import Estimate
from xpcf.core.spectrum import MAX_RANK
from xpcf.options import FitOptions, record
from xpcf.proxy.components import Components
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.fit import FitFindings
from xpcf.study.overlap import check_overlap
from xpcf.study.study import Study


def estimate_effect(study: Study, components: Components) -> Adjustment:
    """Estimate the effect at every rank up to the chosen one, and about as far again."""
    spectrum, rank = components.spectrum, components.rank
    last = max(rank, min(2 * rank + 5, study.dof // 2, MAX_RANK, len(spectrum)))
    return adjust(study.samples, spectrum.vectors, rank, last, spectrum.noise_share)


def fit(field: Field, series: list[xr.DataArray], options: FitOptions) -> FitFindings:
    """Estimate the effect of the first series on the second, and name their confounders."""
    study, components = decompose(field, line_up(field, series, options), options)
    samples, k = study.samples, candidate_count(study, components, options)
    overlap = check_overlap(study, components, "treatment", "outcome")
    notes = [*study.notes, *overlap, *components.notes()]

    # The effect comes from the whole subspace, so it does not depend on naming the confounder.
    adjustment = estimate_effect(study, components)
    effect = adjustment.effect
    confounding = confounding_pvalue(
        samples, components.spectrum.vectors, {k, components.rank or k}
    )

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

    effects = {
        "none": least_squares(replace(samples, controls=study.calendar), confounders[:, :0]),
        "selected": least_squares(samples, confounders),
        "all": effect,
    }
    rows, level = Estimate.stack([*effects.values()]), options.confidence
    ranks = range(len(adjustment.path.value))
    members = {
        "effects": tables.effects(rows, study, level, adjustment=[*effects]),
        "effect_by_rank": tables.effects(adjustment.path, study, level, rank=ranks),
        "components": candidate_table(study, components, search, found, chosen, effect.value),
        "confounders": tables.confounders(confounders, chosen, study),
        "loadings": components.loadings(weights),
        "samples": tables.samples(study, adjustment.regression.components),
    }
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
        "confounding_pvalue": confounding,
        "dof": effect.dof,
        "partial_autocorrelations": adjustment.regression.noise.partial.tolist(),
        "corrected": adjustment.corrected,
        "spread": dict(zip(("treatment", "outcome"), spreads, strict=True)),
        "notes": notes,
    }
    patterns = components.patterns(weights, study.design)
    meta = metadata(settings, report)
    return FitFindings(meta, members, study.detached(), adjustment.regression, patterns)
