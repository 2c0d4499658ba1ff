"""The kernel analysis: a dose-response curve, adjusted through a proxy."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.fit import estimate_effect
from xpcf.analyses.kernel_proxy import SECOND, KernelProxy, second_proxy
from xpcf.analyses.posing import Field, decompose, field_report, line_up
from xpcf.core import kernels, naming
from xpcf.core.arrays import orthonormal, residual
from xpcf.errors import InputError
from xpcf.inputs.series import as_series
from xpcf.options import CurveOptions, record, treatment_values
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitFindings
from xpcf.study.overlap import check_overlap
from xpcf.study.study import Study
from xpcf.study.terms import Term

GRID_POINTS = 101


def dose_response(
    field: Field, ds: xr.Dataset, series: list[xr.DataArray], second: Any, options: CurveOptions
) -> CurveResult:
    """Estimate a curve with a field, or series of ``ds``, as the proxy."""
    others, estimator = second_proxy(second, ds, field.axis, field.settings), options.estimator
    if all(grid.size == 1 and grid.name in ds for grid in field.grids):
        names = [str(grid.name) for grid in field.grids]
        others += [Term.of(as_series(name, ds, "proxy"), field.axis, "proxy") for name in names]
        study = line_up(field, series, options, others)
        proxy = KernelProxy.of_series(study.columns("proxy"))
        return _estimate(study, proxy, options, field.settings, {"proxy": ", ".join(names)})

    study, components = decompose(field, line_up(field, series, options, others), options)
    # The single-proxy methods are meant for an outcome that the confounder all but determines.
    roles = ["treatment"] if estimator.single_proxy else ["treatment", "outcome"]
    notes = check_overlap(study, components, *roles) if estimator.adjusts else []
    notes += components.notes() if estimator.back_door else []
    effect = estimate_effect(study, components).effect.value
    proxy = KernelProxy.of_field(study, components, effect, options.random_state)
    report = {"proxy": "the field's principal components", "notes": notes}
    return _estimate(
        study, proxy, options, field.settings, field_report(study, components) | report
    )


def curve_of_fit(fit: FitFindings, options: CurveOptions) -> CurveResult:
    """Estimate a curve on the samples of a fit, with its confounders as the proxy."""
    found, method = fit.confounders.values, naming.METHODS[fit.method]
    if found.shape[1] == 0 and options.estimator.instrument:
        raise InputError(
            f"The fit found no confounder to serve as the proxy of {options.method!r}; fit again "
            f"with n_confounders=1, or use method={kernels.BACK_DOOR!r}."
        )
    second = second_proxy(options.second_proxy, xr.Dataset(), fit._study.whole, fit.settings)
    study = fit._study.adding(second)
    adjusted = fit._regression.components[study.rows] * np.sqrt(len(found))
    fitted = method.fitted and not method.descends
    proxy = KernelProxy.of_confounders(found[study.rows], adjusted, fitted)
    kept = ("fields", "rank", "gap", "field_variance", "overlap", "notes", "periods")
    report = {key: value for key, value in fit.report.items() if key in kept}
    report["proxy"] = f"the {found.shape[1]} confounder(s) of a fit"
    return _estimate(study, proxy, options, fit.settings, report)


def _estimate(
    study: Study,
    proxy: KernelProxy,
    options: CurveOptions,
    settings: dict[str, Any],
    report: dict[str, Any],
) -> CurveResult:
    """Fit the adjusted and the unadjusted curve."""
    samples, seed, second = study.samples, options.random_state, study.playing(SECOND)
    nuisance = orthonormal(residual(study.design, orthonormal(study.design[:, :1])).round(10))
    data = kernels.CurveData(
        treatment=samples.treatment,
        outcome=samples.outcome,
        **vars(proxy),
        second_proxy=study.columns(SECOND) if second else None,
        controls=np.hstack([nuisance, study.covariates]),
        steps=samples.steps,
        nuisance=nuisance.shape[1],
    )
    model = plain = kernels.estimate_curve(
        options.method, data, tuning=options.tuning, confidence=options.confidence, seed=seed
    )
    if options.estimator.adjusts:
        plain = kernels.estimate_curve(kernels.UNADJUSTED, data, confidence=None, seed=seed)

    grid = np.linspace(samples.treatment.min(), samples.treatment.max(), GRID_POINTS)
    at = model.levels if model.levels.size else grid
    at = at if options.at is None else treatment_values(options.at, "at=")
    curve = tables.curve(model, at, study, unadjusted=plain)
    curve.attrs["method"] = options.method
    if options.confidence is not None:
        curve.attrs["confidence"] = options.confidence

    notes = [*study.notes, *report.get("notes", []), model.note]
    report = (
        report
        | tables.study_report(study)
        | {
            "periods": report.get("periods") or tables.study_report(study)["periods"],
            "notes": [note for note in notes if note],
            "method": options.method,
            "tuning": model.settings,
            "second_proxy": ", ".join(term.name for term in second) or None,
        }
    )
    if options.estimator.single_proxy:
        report |= {"residual_share": model.residual_share, "noise_bound": model.noise_bound}
    members = {"curve": curve, "samples": tables.samples(study)}
    return CurveResult(metadata(settings | record(options), report), members, model)
