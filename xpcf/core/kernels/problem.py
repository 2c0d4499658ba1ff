"""What each method adjusts for, and whether the samples can bear it."""

import numpy as np

from xpcf.core.arrays import Floats, orthonormal, residual, standardize
from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.kernels.design import Problem, adjustment_basis
from xpcf.core.kernels.features import gaussian_features, linear_features, spread
from xpcf.core.kernels.inputs import AUTOMATIC, CurveData
from xpcf.core.kernels.methods import Estimator
from xpcf.core.kernels.smoother import Smoother
from xpcf.core.kernels.treatment import MIN_REPEATS, find_levels
from xpcf.errors import InputError

# Samples needed beyond one for each linear adjustment.
MIN_SAMPLES = 15
# A bridge's proxy with more dimensions than this also gets a one-dimensional summary.
FEW_DIMENSIONS = 3


def pose(estimator: Estimator, data: CurveData, seed: int) -> Problem:
    """Turn the samples into the regression problem that an estimator starts from."""
    n, levels = len(data.steps), find_levels(data.treatment)
    controls = data.controls if estimator.adjusts else data.controls[:, : data.nuisance]
    confounders = (data.linear, data.leading) if estimator.back_door else ()
    adjust = adjustment_basis(data.fixed_effects, controls, *confounders)
    _check_samples(data, levels, adjust)
    known = orthonormal(
        np.column_stack([np.ones(n), adjustment_basis(data.fixed_effects, controls)])
    )

    proxy = index = np.empty((n, 0))
    if estimator.back_door:
        proxy = _kernel_confounders(data, known)
    elif estimator.adjusts:
        proxy = data.proxy
        if proxy.shape[1] > FEW_DIMENSIONS:
            index = _proxy_index(data, known, seed)
        else:
            _check_samples(data, levels, adjustment_basis(data.fixed_effects, controls, proxy))

    # Measured against a large seasonal cycle, any outcome would seem nearly deterministic.
    tilted = data.outcome + data.correction.shift * data.treatment
    outcome = data.fixed_effects.remove(tilted - tilted.mean())
    dof = n - known.shape[1] - data.fixed_effects.rank
    scale = float(np.linalg.norm(residual(outcome, known)) / np.sqrt(dof))
    scale = max(scale, 1e-3 * float(outcome.std()))
    return Problem(
        data.treatment,
        outcome / scale,
        scale,
        levels,
        proxy,
        index,
        adjust,
        data.steps,
        seed,
        data.fixed_effects,
        np.sqrt(data.correction.variance) / scale,
    )


def _kernel_confounders(data: CurveData, known: Floats) -> Floats:
    """Add to the leading confounders what the whole field predicts of the treatment.

    That prediction is the direction in which a confounder that acts nonlinearly does most harm.
    """
    if data.linear.shape[1] <= max(data.leading.shape[1], 1):
        return data.leading
    treatment = standardize(data.treatment)[:, None]
    smoother = Smoother.fit(known, linear_features(data.linear), treatment, data.fixed_effects)
    propensity = linear_features(residual(data.fixed_effects.remove(smoother(treatment)), known))
    return np.hstack([data.leading, propensity * (spread(data.leading) or 1.0)])


def _proxy_index(data: CurveData, known: Floats, seed: int) -> Floats:
    """Predict each sample's treatment from its proxy, by kernel regression on the other samples.

    Shrinking hundreds of features alike would hand the confounder's effect to the treatment.
    """
    kernel = gaussian_features(data.proxy, spread(data.proxy), AUTOMATIC, seed)
    features = np.hstack([linear_features(data.proxy), kernel.values])
    treatment = standardize(data.treatment)[:, None]
    smoother = Smoother.fit(known, features, treatment, data.fixed_effects)
    return residual(data.fixed_effects.remove(smoother.held_out(treatment)), known)


def _check_samples(data: CurveData, levels: Floats, adjust: Floats) -> None:
    n, q = len(adjust), adjust.shape[1] + data.fixed_effects.rank
    if n < q + MIN_SAMPLES:
        raise InputError(
            f"There are {n} samples, and a curve with these adjustments needs {q + MIN_SAMPLES}. "
            "Use a longer record, a lower rank or fewer covariates."
        )
    for name, values in (("treatment", data.treatment), ("outcome", data.outcome)):
        if np.ptp(values) == 0:
            raise InputError(f"The {name} is {values[0]:g} in every sample; give one that varies.")
    indicators = data.treatment[:, None] == levels
    counts = indicators.sum(axis=0)
    if (counts < MIN_REPEATS).any():
        raise InputError(
            f"The treatment is {levels[counts.argmin()]:g} in only {counts.min()} samples, and "
            f"each level needs {MIN_REPEATS}. Use a longer record or a less extreme threshold."
        )
    terms = indicators * 1.0 if levels.size else data.treatment[:, None]
    contrasts = data.fixed_effects.remove(adjustment_basis(FixedEffects(), terms))
    left = residual(contrasts, adjust / np.sqrt(n)) / np.sqrt(n)
    if np.linalg.svd(left, compute_uv=False).min() < 1e-4:
        raise InputError(
            "The proxy and covariates determine the treatment exactly, so its effect cannot be "
            "told from theirs. Lower the rank, or take the treatment out of them."
        )
