"""How much of a series is left once the field is adjusted for."""

import numpy as np

from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.fixed_effects import Background
from xpcf.core.regression.persistence import fit_noise
from xpcf.core.regression.samples import Samples

# Shares of a series' variance, left by the whole field, under which a fit stops and warns.
REFUSE_BELOW, WARN_BELOW = 0.015, 0.05


def surviving_share(
    series: Floats, controls: Floats, adjustment: Floats, absorbed: int = 0
) -> float:
    """Return the variance left by ``controls`` and ``adjustment`` over that left by the first.

    All of them have lost ``absorbed`` degrees of freedom already.
    """
    variances = []
    for basis in (orthonormal(controls, adjustment), orthonormal(controls)):
        variances.append(
            np.sum(residual(series, basis) ** 2) / (len(series) - absorbed - basis.shape[1])
        )
    return float(min(variances[0] / variances[1], 1))


def left_by_components(samples: Samples, components: Floats) -> float:
    """Return the treatment's `surviving_share` for orthonormal components, without a copy."""
    rest, shared = residual(samples.treatment, samples.controls), components.T @ samples.controls
    sizes, axes = np.linalg.eigh(np.eye(len(shared)) - shared @ shared.T)
    new, dof = sizes > 1e-10, samples.dof
    explained = np.sum((rest @ components @ axes[:, new]) ** 2 / sizes[new])
    return float(np.clip((1 - explained / (rest @ rest)) * dof / (dof - new.sum()), 0, 1))


def beyond_field(series: Floats, background: Background, components: Floats, steps: Ints) -> float:
    """Return the share of a series that lies outside the field, using nearly all its components.

    Many persistent components explain any persistent series by chance, so a small share must
    hold after whitening too.
    """
    dof, controls = len(series) - background.rank, background.basis
    deep = components[:, : dof - max(dof // 5, 6)]
    rest = background.remove(series)
    left = rest @ rest - np.sum((deep.T @ rest) ** 2)
    share = float(max(left, 0) / (dof - deep.shape[1]) / (rest @ rest / dof))
    if not REFUSE_BELOW / 100 < share < WARN_BELOW:
        return share
    rest, controls, deep = map(fit_noise(rest, controls, steps).whiten, (rest, controls, deep))
    return max(share, surviving_share(rest, controls, deep, background.absorbed.rank))
