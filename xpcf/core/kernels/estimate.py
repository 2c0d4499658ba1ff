"""From samples to a curve: the steps of each method, in order."""

import json
from dataclasses import replace

import numpy as np

from xpcf.core.arrays import standardize
from xpcf.core.kernels import bands
from xpcf.core.kernels.bridge import Bridge, FirstStage, safe_anchor
from xpcf.core.kernels.curve import Curve
from xpcf.core.kernels.features import gaussian_features, linear_features, spread
from xpcf.core.kernels.inputs import Tuning
from xpcf.core.kernels.regression import Design, Problem, adjustment_basis, regress
from xpcf.core.kernels.treatment import find_levels

METHODS = ("backdoor", "skpv", "spmmr", "kpv", "pmmr", "unadjusted")
TWO = 0.01
IW = 1.0
OW = 2.0


def estimate_curve(method, data, *, tuning=Tuning(), confidence=0.95, seed=0):
    """Estimate a curve."""
    n, scale = len(data.outcome), data.outcome.std()
    y = standardize(data.outcome)
    calendar = data.controls[:, : data.nuisance]
    none = np.empty((n, 0))
    proxy, adjust = {
        "unadjusted": (none, [calendar]),
        "backdoor": (data.leading, [data.controls, data.linear, data.leading]),
    }.get(method, (data.proxy, [data.controls]))
    problem = Problem(
        data.treatment,
        y,
        find_levels(data.treatment),
        proxy,
        adjustment_basis(*adjust),
        data.steps,
        seed,
    )
    fit = regress(problem, tuning, whiten=method == "backdoor")
    design, coefficients = fit.design, fit.ridge.coefficients
    kernels, penalties = dict(design.kernels), dict(fit.ridge.penalties)
    share = bound = np.nan
    k = design.curve.values.shape[1]
    penalty = fit.ridge.diagonal
    if method in ("backdoor", "unadjusted"):
        instruments = fit.noise.whiten(design.matrix)
        normal = instruments.T @ instruments + np.diag(penalty)
    else:
        base = regress(replace(problem, proxy=none), Tuning())
        if method.startswith("s"):
            name, points = "outcome", (y - base.fitted)[:, None] * scale
            share, bound = np.var(y - fit.fitted), np.abs(y - fit.fitted).max() * scale
        else:
            name, points = "second_proxy", data.second_proxy
        kernels[name] = gaussian_features(
            points, tuning.bandwidth.get(name, OW * spread(points)), tuning, seed
        )
        narrow = {"treatment": min(design.curve.bandwidth, IW * spread(data.treatment))}
        stage = FirstStage.fit(
            Design.build(replace(problem, proxy=none), narrow, tuning),
            np.hstack([linear_features(points), kernels[name].values]),
            design.proxy,
            tuning,
        )
        bridge = Bridge.build(fit, y, stage, two_stage=method.endswith("kpv"))
        un = base.design.curve.values @ base.design.split(base.ridge.coefficients)[0]
        anchor = tuning.regularization.get("anchor") or (
            safe_anchor(bridge, fit, un) if name == "outcome" else TWO
        )
        coefficients = bridge.solve(np.array([anchor]))[:, 0]
        penalties |= {"first_stage": stage.penalty, "anchor": anchor}
        instruments, normal, penalty = (
            bridge.predicted + anchor * design.matrix,
            bridge.matrix(anchor),
            penalty * anchor**2,
        )
    margin = np.full((k, k), np.nan)
    if confidence is not None:
        margin = bands.margin(
            problem,
            design,
            coefficients,
            instruments=instruments,
            normal=normal,
            penalty=penalty,
            filtered=fit.noise if method == "backdoor" else None,
            calendar=adjustment_basis(calendar),
            confidence=confidence,
        )
    c = coefficients[:k] * scale
    c[0] += data.outcome.mean()
    settings = {
        "bandwidth": {a: b.bandwidth for a, b in kernels.items()},
        "regularization": penalties,
        "tolerance": tuning.tolerance,
        "max_rank": tuning.max_rank,
        "rank": {a: b.values.shape[1] for a, b in kernels.items()},
        "kernel_error": {a: b.error for a, b in kernels.items()},
    }
    terms = design.curve
    return Curve(
        terms.centres,
        terms.bandwidth,
        terms.weights @ c,
        terms.weights @ margin * scale,
        "confidence" if method in ("backdoor", "unadjusted") else "variability",
        float(share),
        float(bound),
        json.dumps(settings),
    )
