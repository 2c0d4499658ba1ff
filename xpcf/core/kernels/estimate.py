"""From samples to a curve: the steps of each method, in order."""

import json
from typing import Any

import numpy as np

from xpcf.core.arrays import Floats, orthonormal, residual, standardize
from xpcf.core.kernels import bands
from xpcf.core.kernels.bridge import single_proxy_bridge, two_proxy_bridge
from xpcf.core.kernels.curve import Curve
from xpcf.core.kernels.design import Problem, adjustment_basis
from xpcf.core.kernels.features import gaussian_features, linear_features, spread
from xpcf.core.kernels.inputs import AUTOMATIC, CurveData, Tuning
from xpcf.core.kernels.regression import Fit, regress
from xpcf.core.kernels.smoother import Smoother
from xpcf.core.kernels.treatment import MIN_REPEATS, find_levels
from xpcf.errors import InputError

METHODS = ("backdoor", "skpv", "spmmr", "kpv", "pmmr", "unadjusted")
# Samples needed beyond one for each linear adjustment.
MIN_SAMPLES = 15
# A proxy with more dimensions than this also gets a one-dimensional summary.
FEW_DIMENSIONS = 3
INDEX = True


def estimate_curve(
    method: str,
    data: CurveData,
    *,
    tuning: Tuning = AUTOMATIC,
    confidence: float | None = 0.95,
    seed: int = 0,
) -> Curve:
    """Estimate how the mean outcome responds to setting the treatment.

    Parameters
    ----------
    method : {"backdoor", "skpv", "spmmr", "kpv", "pmmr", "unadjusted"}
        The back door takes the proxy to be the confounder. SKPV and SPMMR allow for noise in the
        proxy if the outcome has none; KPV and PMMR allow for both, given a second proxy.
    data : CurveData
    tuning : Tuning, optional
        Settings to fix.
    confidence : float or None, optional
        The level of the pointwise band; None skips it.
    seed : int, optional
        Chooses the kernels' centres and, in a long record, the samples that bandwidths are tried on.

    Returns
    -------
    Curve

    Raises
    ------
    InputError
        If there are too few samples, or the adjustments leave the treatment no variation.
    """
    if method not in METHODS:
        raise InputError(f"method is {method!r}; choose from {', '.join(METHODS)}.")
    if confidence is not None and not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence!r}; give a level such as 0.95, or None.")
    problem = _pose(method, data, seed)

    note, two_stage = "", method in ("skpv", "kpv")
    residual_share = noise_bound = np.nan
    if method in ("backdoor", "unadjusted"):
        # Whitening changes what a regression converges to unless it has adjusted for everything.
        fit = regress(problem, tuning, whiten=method == "backdoor")
    elif method in ("kpv", "pmmr"):
        if data.second_proxy is None:
            raise InputError(f"method {method!r} needs a second proxy; give one, or use 'skpv'.")
        fit = two_proxy_bridge(problem, data.second_proxy, tuning, two_stage=two_stage)
    else:
        fit, errors, note = single_proxy_bridge(problem, tuning, two_stage=two_stage)
        residual_share, noise_bound = (
            min(fit.ridge.variance, 1),
            problem.scale * np.abs(errors).max(),
        )

    terms = fit.design.curve
    coefficients = problem.scale * fit.ridge.coefficients[: terms.size]
    coefficients[0] += data.outcome.mean()
    margin = np.full((terms.size, terms.size), np.nan)
    if confidence is not None:
        margin = bands.margin(problem, fit, data.controls[:, : data.nuisance], confidence)
    return Curve(
        centres=terms.centres,
        bandwidth=float(terms.bandwidth),
        coefficients=terms.weights @ coefficients,
        margin=problem.scale * terms.weights @ margin,
        band_kind="confidence" if method in ("backdoor", "unadjusted") else "variability",
        residual_share=float(residual_share),
        noise_bound=float(noise_bound),
        note=note,
        settings_json=json.dumps(_settings(fit, tuning), default=float),
    )


def _pose(method: str, data: CurveData, seed: int) -> Problem:
    """Choose what a method adjusts for, and how."""
    proxy = index = np.empty((len(data.steps), 0))
    levels = find_levels(data.treatment)
    if method == "unadjusted":
        adjust = adjustment_basis(data.controls[:, : data.nuisance])
    elif method == "backdoor":
        adjust = adjustment_basis(data.controls, data.linear, data.leading)
    else:
        adjust = adjustment_basis(data.controls)
    _check_samples(data, levels, adjust)

    treatment = standardize(data.treatment)[:, None]
    if method == "backdoor":
        proxy = data.leading
        if INDEX and data.linear.shape[1] > max(proxy.shape[1], 1):
            # What the field predicts of the treatment is where a confounder does its harm.
            components = linear_features(data.linear)
            smoother, controls = _predictor(data, components, treatment)
            propensity = linear_features(residual(smoother(treatment), controls))
            proxy = np.hstack([proxy, propensity * (spread(proxy) or 1.0)])
    elif method != "unadjusted":
        proxy = data.proxy
        if proxy.shape[1] > FEW_DIMENSIONS:
            # Shrinking many features alike would hand the confounder's effect to the treatment.
            kernel = gaussian_features(proxy, spread(proxy), AUTOMATIC, seed)
            features = np.hstack([linear_features(proxy), kernel.values])
            smoother, controls = _predictor(data, features, treatment)
            index = residual(smoother.held_out(treatment), controls)
    outcome, scale = standardize(data.outcome), float(data.outcome.std())
    return Problem(data.treatment, outcome, scale, levels, proxy, index, adjust, data.steps, seed)


def _predictor(data: CurveData, features: Floats, target: Floats) -> tuple[Smoother, Floats]:
    """Return a regression on the features and the controls, and a basis of the controls."""
    controls = orthonormal(np.column_stack([np.ones(len(target)), adjustment_basis(data.controls)]))
    return Smoother.fit(controls, features, target), controls


def _check_samples(data: CurveData, levels: Floats, adjust: Floats) -> None:
    n, q = adjust.shape
    if n < q + MIN_SAMPLES:
        raise InputError(
            f"There are {n} samples, and a curve with {q} adjustments needs {q + MIN_SAMPLES}. "
            "Use a longer record, a lower rank or fewer covariates."
        )
    for name, values in (("treatment", data.treatment), ("outcome", data.outcome)):
        if np.ptp(values) == 0:
            raise InputError(f"The {name} is {values[0]:g} in every sample; give one that varies.")
    indicators = data.treatment[:, None] == levels
    counts = indicators.sum(axis=0)
    if (counts < MIN_REPEATS).any():
        raise InputError(
            f"The treatment is {levels[counts.argmin()]:g} in only {counts.min()} samples, and each "
            f"level needs {MIN_REPEATS}. Use a longer record or a less extreme threshold."
        )
    contrasts = adjustment_basis(indicators * 1.0 if levels.size else data.treatment[:, None])
    left = residual(contrasts, adjust / np.sqrt(n)) / np.sqrt(n)
    if np.linalg.svd(left, compute_uv=False).min() < 1e-4:
        raise InputError(
            "The adjustments determine the treatment exactly, so its effect cannot be told from "
            "theirs. Lower the rank, or take the treatment out of the field and the covariates."
        )


def _settings(fit: Fit, tuning: Tuning) -> dict[str, Any]:
    kernels = fit.design.kernels
    return {
        "bandwidth": {name: kernel.bandwidth for name, kernel in kernels.items()},
        "regularization": fit.ridge.penalties,
        "tolerance": tuning.tolerance,
        "max_rank": int(tuning.max_rank),
        "rank": {name: len(kernel.centres) for name, kernel in kernels.items()},
        "kernel_error": {name: kernel.error for name, kernel in kernels.items()},
    }
