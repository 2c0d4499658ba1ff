"""The kernel analysis: a dose-response curve, adjusted through a proxy."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.curve_controls import Controls, short_rank, tilt
from xpcf.analyses.effect import field_past
from xpcf.analyses.kernel_proxy import SECOND, KernelProxy, second_proxy
from xpcf.analyses.posing import correction_report, decompose, field_report, field_share, line_up
from xpcf.analyses.timing import Field, Timing
from xpcf.core import kernels, naming, spectrum
from xpcf.core.arrays import Floats, Ints, orthonormal, residual, standardize
from xpcf.core.regression.effect import Correction, Regression
from xpcf.core.regression.persistence import Noise
from xpcf.core.regression.short_records import leading_count
from xpcf.errors import InputError
from xpcf.inputs.series import as_series
from xpcf.inputs.time.labels import gathered
from xpcf.options import CurveOptions, record, treatment_values
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitFindings
from xpcf.results.summaries.layout import count
from xpcf.study.overlap import check_overlap
from xpcf.study.past import past_of
from xpcf.study.report import study_report
from xpcf.study.study import Study

GRID_POINTS = 101
Report = dict[str, Any]


def dose_response(
    field: Field, ds: xr.Dataset, series: list[xr.DataArray], second: Any, options: CurveOptions
) -> CurveResult:
    """Estimate a curve with a field, or series of ``ds``, as the proxy."""
    timing = Timing.of(field.axis, options)
    field = timing.field(field)
    others = second_proxy(second, ds, field.axis, field.settings, timing)
    if all(grid.size == 1 and grid.name in ds for grid in field.grids):
        names = [str(grid.name) for grid in field.grids]
        others += [timing.term(as_series(name, ds, "proxy"), field.axis, "proxy") for name in names]
        study = line_up(field, series, timing, options.lag, others)
        return _from_series(study, options, field.settings)

    study, components = decompose(
        field, line_up(field, series, timing, options.lag, others), options
    )
    # The single-proxy methods are meant for an outcome that the confounder all but determines.
    estimator = options.estimator
    roles = ["treatment"] if estimator.single_proxy else ["treatment", "outcome"]
    notes = check_overlap(study, components, *roles) if estimator.adjusts else []
    notes += components.notes() if estimator.back_door else []
    report = field_report(study, components) | {"proxy": "the field's PCs", "notes": notes}
    if estimator.adjusts:
        report["field_share"] = field_share(study, components, options)

    modes, shapes = components.spectrum, kernels.shapes(_own(study, "treatment"))
    past = past_of(study, partial(field_past, study, components), shapes)
    in_part = estimator.back_door and options.rank is None and modes.too_short
    rank = leading_count(study.samples, modes) if in_part else components.rank
    controls = Controls.choose(study, modes, rank, past, options, bend=True)
    if in_part:
        components = replace(components, rank=min(components.rank, short_rank(controls.regression)))
    proxy = KernelProxy.of_field(study, components, controls.slope, options.random_state)
    correction, report = Correction(), report | controls.report()
    if in_part or (estimator.back_door and modes.gap):
        line = controls.straight_line(in_part)
        report |= correction_report(line)
        if in_part or line.corrected:
            correction = tilt(line.regression, line.effect, proxy)
    return _estimate(study, proxy, controls.regression, correction, report, options, field.settings)


def _from_series(study: Study, options: CurveOptions, settings: dict[str, Any]) -> CurveResult:
    """Let measured series stand where a field's components would."""
    values = study.columns("proxy")
    scaled = study.background.remove(standardize(values))
    found = spectrum.decompose(scaled, len(values) - study.background.rank)
    weights = np.linalg.lstsq(scaled, found.vectors)[0] / values.std(axis=0)[:, None]
    past = past_of(
        study,
        lambda step, size: study.anomalies(study.columns("proxy", -step)) @ weights[:, :size],
        kernels.shapes(_own(study, "treatment")),
    )
    # The kernel bends with the proxy already.
    rank = min(len(found), study.dof // 2)
    controls = Controls.choose(study, found, rank, past, options, bend=False)
    report = controls.report() | {"proxy": ", ".join(term.name for term in study.playing("proxy"))}
    proxy = KernelProxy.of_series(values)
    return _estimate(study, proxy, controls.regression, Correction(), report, options, settings)


def curve_of_fit(fit: FitFindings, options: CurveOptions) -> CurveResult:
    """Estimate a curve on the samples of a fit, with its confounders as the proxy."""
    axis, method, estimator = fit._study.whole, naming.METHODS[fit.method], options.estimator
    found = gathered(axis, fit.confounders)
    if found.shape[1] == 0 and estimator.instrument:
        raise InputError(
            f"The fit found no confounder to serve as the proxy of {options.method!r}; fit again "
            f"with n_confounders=1, or use method={kernels.BACK_DOOR!r}."
        )
    timing = Timing.of(axis, options)
    second = second_proxy(options.second_proxy, xr.Dataset(), axis, fit.settings, timing)
    study = fit._study.adding(second)
    adjusted = gathered(axis, fit.samples.principal_components)[study.rows]
    kept, in_part = ["fields", "gap", "overlap", "notes", "periods"], "worth" in fit.report
    kept += ["field_share"] * estimator.adjusts
    if estimator.back_door or not in_part:
        kept += ["rank", "field_variance", "worth", *["corrected"] * estimator.back_door]
    regression, correction = None, Correction()
    if estimator.back_door or (estimator.adjusts and options.history):
        regression, kept = _on_rows(fit._regression, study.rows), [*kept, "dynamics"]
    if estimator.back_door and in_part:
        adjusted = adjusted[:, : short_rank(fit._regression)]
    fitted = method.fitted and not method.descends
    proxy = KernelProxy.of_confounders(found[study.rows], adjusted, fitted)
    if regression and estimator.back_door and (in_part or fit.report["corrected"]):
        correction = tilt(regression, fit._estimate, proxy)
    report = {key: value for key, value in fit.report.items() if key in kept}
    report["proxy"] = f"the {count(found.shape[1], 'confounder')} of a fit"
    return _estimate(study, proxy, regression, correction, report, options, fit.settings)


def _on_rows(regression: Regression, rows: Ints) -> Regression:
    """Keep the samples of a fit's regression at which a second proxy has values too."""
    kept = np.isin(np.flatnonzero(regression.rows), rows)
    if len(rows) == len(regression.rows):
        return regression
    samples = regression.samples.given(np.empty((len(kept), 0)), kept)
    noise = Noise.at(regression.noise.partial, samples.steps)
    components = regression.components[kept]
    return Regression(regression.rows[rows], samples, components, noise, regression.holds_past)


def _own(study: Study, role: str) -> Floats:
    """Return a series in its own values. In an ensemble, `Study.samples` has only anomalies."""
    return study.columns(role)[:, 0]


def _estimate(
    study: Study,
    proxy: KernelProxy,
    regression: Regression | None,
    correction: Correction,
    report: Report,
    options: CurveOptions,
    settings: dict[str, Any],
) -> CurveResult:
    """Fit the adjusted curve, and those to compare it with."""
    samples, second = study.samples, study.playing(SECOND)
    nuisance = orthonormal(residual(study.design, orthonormal(study.design[:, :1])).round(10))
    static = data = kernels.CurveData(
        treatment=_own(study, "treatment"),
        outcome=_own(study, "outcome"),
        **vars(proxy),
        second_proxy=study.columns(SECOND) if second else None,
        controls=np.hstack([nuisance, study.covariates]),
        steps=samples.steps,
        nuisance=nuisance.shape[1],
        absorbed=samples.absorbed,
    )
    if regression is not None and (regression.holds_past or regression.samples.dof < samples.dof):
        data = static.posed_as(regression)
    estimate = partial(
        kernels.estimate_curve, confidence=None, tests=False, seed=options.random_state
    )
    model = plain = estimate(
        options.method,
        replace(data, correction=correction),
        tuning=options.tuning,
        confidence=options.confidence,
        tests=True,
    )
    if options.estimator.adjusts:
        plain = estimate(kernels.UNADJUSTED, static)
    others = {"unadjusted": plain}
    if options.estimator.back_door and len(study.playing("proxy")) == 1:
        # Nothing tells how noisy a lone series is. The two methods make opposite guesses.
        model = replace(model, band_kind=kernels.VARIABILITY)
        others[kernels.SINGLE_PROXY] = estimate(kernels.SINGLE_PROXY, data, tuning=options.tuning)

    grid = np.linspace(static.treatment.min(), static.treatment.max(), GRID_POINTS)
    at = model.levels if model.levels.size else grid
    at = at if options.at is None else treatment_values(options.at, "at=")
    curve = tables.curve(model, at, study, **others)
    curve.attrs["method"] = options.method
    if options.confidence is not None:
        curve.attrs["confidence"] = options.confidence

    notes = [*study.notes, *report.get("notes", []), model.note]
    report = study_report(study) | report
    report |= {
        "notes": [note for note in dict.fromkeys(notes) if note],
        "method": options.method,
        "tuning": model.settings,
        "second_proxy": ", ".join(term.name for term in second) or None,
    }
    if options.estimator.single_proxy:
        report |= {"residual_share": model.residual_share, "noise_bound": model.noise_bound}
    members = {"curve": curve, "samples": tables.samples(study)}
    return CurveResult(metadata(settings | record(options), report), members, model)
