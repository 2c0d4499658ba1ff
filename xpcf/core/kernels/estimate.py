"""From samples to a curve: the steps of each method, in order."""

import json
from typing import Any

import numpy as np

from xpcf.core.kernels.bridge import single_proxy_bridge, two_proxy_bridge
from xpcf.core.kernels.curve import CONFIDENCE, VARIABILITY, Curve
from xpcf.core.kernels.inference import Errors, fit_spline, margin
from xpcf.core.kernels.methods import AUTOMATIC, Tuning, choose
from xpcf.core.kernels.model import KernelFit, regress
from xpcf.core.kernels.problem import CurveData, Problem


def estimate_curve(
    method: str,
    data: CurveData,
    *,
    tuning: Tuning = AUTOMATIC,
    confidence: float | None = 0.95,
    tests: bool = True,
    seed: int = 0,
) -> Curve:
    """Estimate how the mean outcome responds to setting the treatment.

    The ``method`` is one of `METHODS`. A ``confidence`` of None skips the pointwise band, and
    ``tests`` prepares contrasts and the test of a straight line, if the method has them. The
    ``seed`` chooses the kernels' centres and, in a long record, the samples to try bandwidths on.
    """
    estimator = choose(method, data.second_proxy is not None)
    problem = Problem.of(estimator, data, seed)

    note, two_stage = "", estimator.two_stage
    residual_share = noise_bound = np.nan
    if estimator.instrument is None:
        # Whitening changes what a regression converges to unless it has adjusted for everything.
        fit = regress(problem, tuning, whiten=estimator.adjusts and not data.holds_past)
    elif estimator.two_proxies:
        assert data.second_proxy is not None
        fit = two_proxy_bridge(problem, data.second_proxy, tuning, two_stage=two_stage)
    else:
        fit, misses, note = single_proxy_bridge(problem, tuning, two_stage=two_stage)
        residual_share = min(fit.ridge.variance, 1)
        noise_bound = problem.scale * np.abs(misses).max()

    terms = fit.model.curve
    coefficients = problem.scale * fit.ridge.coefficients[: terms.size]
    coefficients[0] += data.outcome.mean()
    band = np.full((terms.size, terms.size), np.nan)
    spline, tests = None, tests and estimator.instrument is None
    if tests or confidence is not None:
        errors = Errors(fit, data.controls[:, : data.nuisance])
        spline = fit_spline(errors) if tests else None
        if confidence is not None:
            band = margin(errors, confidence)
    return Curve(
        centres=terms.centres,
        bandwidth=float(terms.bandwidth),
        coefficients=terms.weights @ coefficients,
        margin=problem.scale * terms.weights @ band,
        band_kind=VARIABILITY if estimator.instrument else CONFIDENCE,
        residual_share=float(residual_share),
        noise_bound=float(noise_bound),
        note=note,
        settings_json=json.dumps(_settings(fit, tuning), default=float),
        spline=spline,
    )


def _settings(fit: KernelFit, tuning: Tuning) -> dict[str, Any]:
    kernels = fit.kernels
    return {
        "bandwidth": {name: kernel.bandwidth for name, kernel in kernels.items()},
        "regularization": fit.ridge.penalties,
        "tolerance": tuning.tolerance,
        "max_rank": int(tuning.max_rank),
        "rank": {name: len(kernel.centres) for name, kernel in kernels.items()},
        "kernel_error": {name: kernel.error for name, kernel in kernels.items()},
    }
