"""The kernel analysis: a dose-response curve, adjusted through a proxy."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.effect import field_past
from xpcf.analyses.kernel_proxy import SECOND, KernelProxy, second_proxy
from xpcf.analyses.posing import decompose, dynamics_report, field_report, line_up
from xpcf.analyses.timing import Field, Timing
from xpcf.core import kernels, naming, spectrum
from xpcf.core.arrays import Floats, Ints, orthonormal, residual, standardize
from xpcf.core.regression.blocks import Past
from xpcf.core.regression.dynamics import choose_dynamics
from xpcf.core.regression.effect import Correction, Regression, adjust, pose_regression
from xpcf.core.regression.persistence import Noise
from xpcf.core.regression.solver import solve
from xpcf.errors import InputError
from xpcf.inputs.series import as_series
from xpcf.inputs.time.labels import gathered
from xpcf.options import CurveOptions, record, treatment_values
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitFindings
from xpcf.study.overlap import check_overlap
from xpcf.study.past import past_of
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
        return _estimate(study, *_from_series(study, options), options, field.settings)

    study, components = decompose(
        field, line_up(field, series, timing, options.lag, others), options
    )
    # The single-proxy methods are meant for an outcome that the confounder all but determines.
    estimator = options.estimator
    roles = ["treatment"] if estimator.single_proxy else ["treatment", "outcome"]
    notes = check_overlap(study, components, *roles) if estimator.adjusts else []
    notes += components.notes() if estimator.back_door else []
    shapes = kernels.shapes(_own(study, "treatment"))
    past = past_of(study, partial(field_past, study, components), shapes)
    regression, correction, report = _pose(
        study, components.spectrum, components.rank, past, options, bend=True
    )
    posed, white = regression.samples, regression.noise.whiten
    basis = regression.noise.basis(posed.controls, regression.components)
    slope = solve(white(posed.treatment), white(posed.outcome), basis).value
    proxy = KernelProxy.of_field(study, components, slope, options.random_state)
    report |= field_report(study, components)
    report |= {"proxy": "the field's PCs", "notes": notes}
    return _estimate(study, proxy, regression, correction, report, options, field.settings)


def _from_series(
    study: Study, options: CurveOptions
) -> tuple[KernelProxy, Regression, Correction, Report]:
    """Let measured series stand where a field's components would."""
    values = study.columns("proxy")
    scaled = study.background.remove(standardize(values))
    found = spectrum.decompose(scaled, len(values) - study.background.rank)
    weights = np.linalg.lstsq(scaled, found.vectors)[0] / values.std(axis=0)[:, None]
    past = past_of(
        study,
        lambda step, count: study.anomalies(study.columns("proxy", -step)) @ weights[:, :count],
        kernels.shapes(_own(study, "treatment")),
    )
    # The kernel bends with the proxy already.
    regression, correction, report = _pose(
        study, found, min(len(found), study.dof // 2), past, options, bend=False
    )
    report["proxy"] = ", ".join(term.name for term in study.playing("proxy"))
    return KernelProxy.of_series(values), regression, correction, report


def _pose(
    study: Study, modes: spectrum.Spectrum, rank: int, past: Past, options: CurveOptions, bend: bool
) -> tuple[Regression, Correction, Report]:
    """Choose the further controls. Only the back door looks for them unasked."""
    samples, estimator = study.samples, options.estimator
    history = options.history if estimator.back_door else (options.history or 0) * estimator.adjusts
    treatment = _own(study, "treatment")
    shapes = kernels.shapes(treatment)(treatment)
    dynamics = choose_dynamics(samples, modes, rank, past, history, shapes, bend)
    regression = pose_regression(samples, modes.vectors[:, :rank], dynamics, past)
    correction = Correction()
    if estimator.back_door and modes.gap:
        # Left in the noise, the curve's bends would hide how far whitening amplifies the cells'.
        bends = residual(shapes, orthonormal(np.ones(len(shapes)), treatment))
        straight = samples.given(bends, np.ones(len(bends), bool))
        line = adjust(straight, modes, rank, None, dynamics, past)
        correction = line.regression.correction(line.effect) if line.corrected else correction
    report = {"dynamics": dynamics_report(dynamics, regression)}
    return regression, correction, report | {"corrected": bool(correction.shift)}


def curve_of_fit(fit: FitFindings, options: CurveOptions) -> CurveResult:
    """Estimate a curve on the samples of a fit, with its confounders as the proxy."""
    axis, method = fit._study.whole, naming.METHODS[fit.method]
    found = gathered(axis, fit.confounders)
    if found.shape[1] == 0 and options.estimator.instrument:
        raise InputError(
            f"The fit found no confounder to serve as the proxy of {options.method!r}; fit again "
            f"with n_confounders=1, or use method={kernels.BACK_DOOR!r}."
        )
    timing = Timing.of(axis, options)
    second = second_proxy(options.second_proxy, xr.Dataset(), axis, fit.settings, timing)
    study = fit._study.adding(second)
    adjusted = gathered(axis, fit.samples.principal_components)[study.rows]
    fitted = method.fitted and not method.descends
    proxy = KernelProxy.of_confounders(found[study.rows], adjusted, fitted)
    kept = ["fields", "gap", "overlap", "notes", "periods"]
    kept += [] if "worth" in fit.report else ["rank", "field_variance"]
    regression, correction = None, Correction()
    if options.estimator.back_door or (options.estimator.adjusts and options.history):
        regression, kept = _on_rows(fit._regression, study.rows), [*kept, "dynamics"]
    if options.estimator.back_door and fit.report["corrected"]:
        correction, kept = fit._regression.correction(fit._estimate), [*kept, "corrected"]
    report = {key: value for key, value in fit.report.items() if key in kept}
    report["proxy"] = f"the {found.shape[1]} confounder(s) of a fit"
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
    report = tables.study_report(study) | report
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
