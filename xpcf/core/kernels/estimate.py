"""From samples to a curve: the steps of each method, in order."""

import json
from typing import Any

import numpy as np

from xpcf.core.kernels import bands
from xpcf.core.kernels.bridge import single_proxy_bridge, two_proxy_bridge
from xpcf.core.kernels.curve import Curve
from xpcf.core.kernels.inputs import AUTOMATIC, CurveData, Tuning
from xpcf.core.kernels.posing import pose
from xpcf.core.kernels.regression import Fit, regress
from xpcf.errors import InputError

METHODS = ("backdoor", "skpv", "spmmr", "kpv", "pmmr", "unadjusted")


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
        Chooses the kernels' centres and, in a long record, the samples to try bandwidths on.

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
    problem = pose(method, data, seed)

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


def _settings(fit: Fit, tuning: Tuning) -> dict[str, Any]:
    kernels = fit.kernels
    return {
        "bandwidth": {name: kernel.bandwidth for name, kernel in kernels.items()},
        "regularization": fit.ridge.penalties,
        "tolerance": tuning.tolerance,
        "max_rank": int(tuning.max_rank),
        "rank": {name: len(kernel.centres) for name, kernel in kernels.items()},
        "kernel_error": {name: kernel.error for name, kernel in kernels.items()},
    }
