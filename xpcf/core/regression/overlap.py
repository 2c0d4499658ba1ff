"""How much of a series is left once the field is adjusted for."""

import numpy as np

from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.regression.persistence import fit_noise

# Shares of a series' variance, left by the whole field, under which a fit stops and warns.
REFUSE_BELOW, WARN_BELOW = 0.015, 0.05


def surviving_share(series: Floats, controls: Floats, adjustment: Floats) -> float:
    """Return the variance left by ``controls`` and ``adjustment`` over that left by the first."""
    variances = []
    for basis in (orthonormal(controls, adjustment), orthonormal(controls)):
        variances.append(np.sum(residual(series, basis) ** 2) / (len(series) - basis.shape[1]))
    return float(min(variances[0] / variances[1], 1))


def left_by_components(series: Floats, controls: Floats, components: Floats) -> float:
    """Return `surviving_share` for orthonormal components, without a copy of them."""
    rest, shared = residual(series, controls), components.T @ controls
    sizes, axes = np.linalg.eigh(np.eye(len(shared)) - shared @ shared.T)
    new, dof = sizes > 1e-10, len(series) - controls.shape[1]
    explained = np.sum((rest @ components @ axes[:, new]) ** 2 / sizes[new])
    return float(np.clip((1 - explained / (rest @ rest)) * dof / (dof - new.sum()), 0, 1))


def beyond_field(series: Floats, controls: Floats, components: Floats, steps: Ints) -> float:
    """Return the share of a series that lies outside the field, using nearly all its components.

    Many persistent components explain any persistent series by chance, so a small share must
    hold after whitening too.
    """
    dof = len(series) - controls.shape[1]
    deep = components[:, : dof - max(dof // 5, 6)]
    rest = residual(series, controls)
    left = rest @ rest - np.sum((deep.T @ rest) ** 2)
    share = float(max(left, 0) / (dof - deep.shape[1]) / (rest @ rest / dof))
    if not REFUSE_BELOW / 100 < share < WARN_BELOW:
        return share
    noise = fit_noise(series, controls, steps)
    return max(share, surviving_share(*map(noise.whiten, (series, controls, deep))))
