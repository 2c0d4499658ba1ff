"""The kernel analysis: a dose-response curve, adjusted through a proxy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.alignment import (
    decompose,
    design_report,
    effect_report,
    field_report,
    line_up,
    loaded,
)
from xpcf.analyses.effect import rank_of
from xpcf.analyses.events import event_effect
from xpcf.analyses.kernel_proxy import SECOND, KernelProxy, second_proxy
from xpcf.analyses.seasons import Steps, in_steps
from xpcf.analyses.timing import Field, Timing
from xpcf.core import kernels, separation, spectrum
from xpcf.core.arrays import Floats, orthonormal, residual, standardize
from xpcf.core.kernels.problem import MIN_SAMPLES
from xpcf.core.regression.design import Adjustment, Design
from xpcf.core.regression.effect import Correction, Regression, estimate_effect
from xpcf.core.regression.regimes import design_for_effect
from xpcf.core.regression.solver import Estimate
from xpcf.core.threads import Threads, blas_threads
from xpcf.errors import InputError
from xpcf.inputs.series import as_series
from xpcf.inputs.time.labels import gathered
from xpcf.options import CurveOptions, record, treatment_values
from xpcf.proxy.components import Components
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitFindings
from xpcf.results.summaries.layout import count
from xpcf.study.overlap import check_overlap
from xpcf.study.past import field_past, past_of
from xpcf.study.report import periods, study_report
from xpcf.study.study import FittedModel, Study

GRID_POINTS = 101
# In a short record, a curve's bends are adjusted for one PC to every so many degrees of freedom.
DOF_PER_COMPONENT = 3
Report = dict[str, Any]


@blas_threads(Threads.NUMPY)
def dose_response(
    field: Field, ds: xr.Dataset, series: list[xr.DataArray], second: Any, options: CurveOptions
) -> CurveResult:
    """Estimate a curve with a field, or series of ``ds``, as the proxy."""
    timing, series = Timing.for_field(field, options), loaded(series)
    # Only the back door looks for a past unasked.
    estimator = options.estimator
    asked = options if estimator.back_door else replace(options, history=0)
    field, steps = in_steps(field, series, timing, asked)
    others = second_proxy(second, ds, field.axis, field.settings, timing)
    if not field.grids and estimator.instrument:
        raise InputError(
            f"method={options.method!r} needs a proxy; pass a field or series as the data."
        )
    if all(grid.size == 1 and grid.name in ds for grid in field.grids):
        names = [str(grid.name) for grid in field.grids]
        others += [timing.term(as_series(name, ds, "proxy"), field.axis, "proxy") for name in names]
        study = line_up(field, series, timing, options.lag, others)
        curve = _of_event(field, study, None, steps, options)
        return curve or _from_series(study, steps, options, field.settings)

    study = line_up(field, series, timing, options.lag, others)
    study, components = decompose(field, study, replace(options, rank=None) if steps else options)
    if curve := _of_event(field, study, components, steps, options):
        return curve
    # The single-proxy methods are meant for an outcome that the confounder all but determines.
    roles = ["treatment"] if estimator.single_proxy else ["treatment", "outcome"]
    notes = check_overlap(study, components, *roles) if estimator.adjusts else []
    notes += components.notes() if estimator.back_door and not steps else []
    report = field_report(study, components, options) | {"proxy": "the field's PCs", "notes": notes}
    if not estimator.adjusts:
        del report["field_share"]

    modes, earlier = components.spectrum, field_past(study, components)
    rank = rank_of(components, options) if estimator.back_door else components.rank
    line = steps.effect(study, options) if steps else None
    regression = line.regression if line else _regression(study, modes, rank, earlier, options)
    design, slope = regression.design, regression.given(regression.design.components).solve().value
    if design.adjustment.in_part:
        components = replace(components, rank=min(components.rank, _affordable(design)))
    proxy = KernelProxy.of_field(study, components, slope, options.random_state)
    if estimator.back_door and design.adjustment is not Adjustment.FULL and not line:
        # The slope that a fit would have, but beside some bends, which would pass for noise.
        x = regression.treatment
        bends = residual(kernels.shapes(x)(x), orthonormal(np.ones(len(x)), x - x.mean()))
        line = estimate_effect(replace(regression, design=design.adding(bends)), modes)
    report |= design_report(design) | (effect_report(line) if line else {})
    report |= steps.report(study, line) if steps and line else {}
    straight = (line.regression, line.solution.estimate) if line else None
    return _estimate(study, proxy, regression, straight, report, options, field.settings)


def _of_event(
    field: Field,
    study: Study,
    components: Components | None,
    steps: Steps | None,
    options: CurveOptions,
) -> CurveResult | None:
    """Estimate the curve of a whole event, if the field leads and a push outlasts its step.

    What the instrument leaves of the treatment holds all of the confounding. To adjust for that is
    the control-function form of two-stage least squares.
    """
    if not (options.field_lag and options.estimator.back_door):
        return None
    if components is None:
        study, components = decompose(
            field, study, replace(options, rank=None) if steps else options
        )
    event = event_effect(study, components, steps, options)
    if event.report["event"]["steps"] == 1 and not steps:
        return None
    if np.isnan(event.estimate.value):
        raise InputError(
            "No push of the treatment is left to show its effect. Use a longer record, or let an "
            "event start earlier by leaving the field's season out of season=."
        )
    rest, (x, y) = standardize(event.rest[:, None]), study.pair
    design = replace(study.design.given(rest), holds_past=True).with_persistence_of(x)
    line, report = (
        Regression(design, x, y),
        event.report | {"proxy": "the treatment's past" * bool(field.grids)},
    )
    study = replace(study, terms=tuple(term for term in study.terms if term.role != "proxy"))
    straight, proxy = (line, event.estimate), KernelProxy(rest, rest, rest)
    return _estimate(study, proxy, line, straight, report, options, field.settings)


def _regression(
    study: Study,
    modes: spectrum.Spectrum,
    rank: int | None,
    earlier: Callable[[int, int], Floats],
    options: CurveOptions,
    bends: bool = True,
) -> Regression:
    """Choose a curve's further controls. Only the back door looks for them unasked."""
    estimator, history, (x, y) = options.estimator, options.history, study.pair
    history = history if estimator.back_door else (history or 0) * estimator.adjusts
    shapes = kernels.shapes(x)
    past, causes = past_of(study, earlier, shapes), np.c_[x, shapes(x)]
    design = design_for_effect(study.design, causes, y, modes, rank, past, history, bends)
    return Regression.of(design, x, y, past)


def _affordable(design: Design) -> int:
    """Return how many whole PCs a curve can afford in a short record."""
    dof = design.given(None).dof
    return max(min(dof // DOF_PER_COMPONENT, dof - MIN_SAMPLES), 0)


def _from_series(
    study: Study, steps: Steps | None, options: CurveOptions, settings: dict[str, Any]
) -> CurveResult:
    """Let measured series stand where a field's components would."""
    values = study.columns("proxy")
    scaled = study.background.remove(standardize(values))
    found = spectrum.decompose(scaled, len(values) - study.background.rank)
    weights = np.linalg.lstsq(scaled, found.vectors)[0] / values.std(axis=0)[:, None]

    def earlier(step: int, size: int) -> Floats:
        return study.anomalies(study.columns("proxy", -step)) @ weights[:, :size]

    proxy, names = KernelProxy.of_series(values), [term.name for term in study.playing("proxy")]
    line, rank = steps.effect(study, options) if steps else None, min(len(found), study.dof // 2)
    if line:
        regression = line.regression
    else:
        # The kernel bends with the proxy already.
        regression = _regression(study, found, rank, earlier, options, bends=False)
    report = design_report(regression.design) | {"proxy": ", ".join(names)}
    if not names:
        # The covariates are all there is, and may act along a curve too.
        proxy, report["fields"] = replace(proxy, leading=standardize(study.covariates)), {}
    report |= {"steps": steps.report(study, line)["steps"]} if steps and line else {}
    straight = (line.regression, line.solution.estimate) if line else None
    return _estimate(study, proxy, regression, straight, report, options, settings)


@blas_threads(Threads.NUMPY)
def curve_of_fit(fit: FitFindings, model: FittedModel, options: CurveOptions) -> CurveResult:
    """Estimate a curve on the samples of a fit, with its confounders as the proxy."""
    axis, method, estimator = model.study.whole, separation.METHODS[fit.method], options.estimator
    found = gathered(axis, fit.confounders)
    if found.shape[1] == 0 and estimator.instrument:
        raise InputError(
            f"The fit found no confounder to serve as the proxy of {options.method!r}; fit again "
            f"with n_confounders=1, or use method={kernels.BACK_DOOR!r}."
        )
    timing = Timing.of(axis, options)
    second = second_proxy(options.second_proxy, xr.Dataset(), axis, fit.settings, timing)
    study = model.study.adding(second)
    adjusted = gathered(axis, fit.samples.principal_components)[study.rows]
    design = model.regression.design
    in_part = design.adjustment.in_part
    kept = ["fields", "gap", "overlap", "notes", "periods"]
    kept += ["field_share"] * estimator.adjusts
    if estimator.back_door or not in_part:
        kept += ["rank", "field_variance", "worth", *["corrected", "steps"] * estimator.back_door]
    regression, straight = None, None
    if estimator.back_door or (estimator.adjusts and options.history):
        # A second proxy may lack some of the samples.
        regression, kept = model.regression.within(study.rows), [*kept, "dynamics", "used"]
    if estimator.back_door and in_part:
        adjusted = adjusted[:, : _affordable(design)]
    fitted = method.fitted and not method.descends
    proxy = KernelProxy.of_confounders(found[study.rows], adjusted, fitted)
    if regression and estimator.back_door and design.adjustment is not Adjustment.FULL:
        straight = regression, model.effect
    report = {key: value for key, value in fit.report.items() if key in kept}
    report["proxy"] = f"the {count(found.shape[1], 'confounder')} of a fit" * bool(fit.loadings)
    return _estimate(study, proxy, regression, straight, report, options, fit.settings)


def _estimate(
    study: Study,
    proxy: KernelProxy,
    regression: Regression | None,
    straight: tuple[Regression, Estimate] | None,
    report: Report,
    options: CurveOptions,
    settings: dict[str, Any],
) -> CurveResult:
    """Fit the adjusted curve, with the slope of any ``straight`` line, and others beside it."""
    design, second, columns = study.design, study.playing(SECOND), study.background.columns
    nuisance = orthonormal(residual(columns, orthonormal(columns[:, :1])).round(10))
    static = data = kernels.CurveData(
        treatment=study.pair[0],
        outcome=study.pair[1],
        **vars(proxy),
        second_proxy=study.columns(SECOND) if second else None,
        controls=np.hstack([nuisance, study.covariates]),
        steps=design.steps,
        nuisance=nuisance.shape[1],
        fixed_effects=design.fixed_effects,
    )
    if regression is not None and (regression.design.holds_past or regression.design.terms):
        data = static.adjusted_like(_as_observed(regression, study))
    correction = Correction()
    if straight is not None:
        line = _as_observed(straight[0], study)
        columns = np.hstack([proxy.linear, proxy.leading])[line.design.rows]
        correction = line.given(columns).correction(straight[1])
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

    model = replace(model, probability=study.outcome.binary)
    others = {name: replace(each, probability=model.probability) for name, each in others.items()}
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
        "used": report.get("used") or periods(study, np.isin(static.steps, data.steps)),
        "second_proxy": ", ".join(term.name for term in second) or None,
    }
    if options.estimator.single_proxy:
        report |= {"residual_share": model.residual_share, "noise_bound": model.noise_bound}
    datasets = {"curve": curve, "samples": tables.samples(study)}
    return CurveResult(metadata(settings | record(options), report), datasets, model)


def _as_observed(regression: Regression, study: Study) -> Regression:
    """Undo any instrument: a curve is of the series themselves, and takes only its slope."""
    if regression.design.adjustment is not Adjustment.INSTRUMENTED:
        return regression
    return Regression(regression.design, *(each[regression.design.rows] for each in study.pair))
