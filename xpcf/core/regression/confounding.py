"""Test whether adjusting moves the slope by more than chance."""

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.regression.effect import Adjustment
from xpcf.core.regression.persistence import fit_noise
from xpcf.core.regression.samples import Samples
from xpcf.core.regression.solver import Estimate, solve

# Two slopes that differ by less than this share are one.
ROUNDING = 1e-9


def confounding_pvalue(samples: Samples, plain: Estimate, adjustment: Adjustment) -> float:
    """Test whether the effect lies further than chance from the ``plain`` slope of ``samples``."""
    fitted = solve(samples.treatment, samples.outcome, samples.controls, samples.absorbed.leverage)
    effect = adjustment.effect
    first, second = fitted.weights * fitted.errors, np.zeros(len(samples.steps))
    second[adjustment.regression.rows] = adjustment.influence
    # What single samples do not show of either error, such as persistence, counts in full.
    unseen = (max(e.stderr**2 - v @ v, 0) for e, v in ((plain, first), (effect, second)))
    stderr = np.sqrt(np.sum((first - second) ** 2) + sum(unseen))
    stderr = max(stderr, ROUNDING * abs(plain.value))
    return float(
        np.exp(Estimate(plain.value - effect.value, stderr, min(plain.dof, effect.dof)).log_pvalue)
    )


def field_pvalue(samples: Samples, components: Floats, ranks: set[int]) -> float:
    """Test whether adjusting for the leading ``components`` moves the static slope.

    Nothing here is fitted to the two series, so the test holds for any way of naming the
    confounder. With several ``ranks`` the smallest p-value gets Bonferroni's correction.
    """
    noise = fit_noise(samples.outcome, np.c_[samples.controls, samples.treatment], samples.steps)
    x, y = noise.whiten(samples.series).T
    plain = solve(x, y, noise.basis(samples.controls))
    logs = []
    for rank in ranks:
        full = solve(
            x, y, noise.basis(samples.controls, components[:, :rank]), samples.absorbed.leverage
        )
        # Chance enters twice: through the outcome's noise, which the two slopes weigh differently,
        # and through the field's part of the outcome.
        through_noise = (plain.weights - full.weights) * full.errors
        through_field = plain.weights * (plain.residuals - full.residuals)
        through_field /= np.sqrt(1 - samples.absorbed.share)
        variance = through_noise @ through_noise + through_field @ through_field
        variance *= _memory_factor(through_noise + through_field, samples)
        dof = len(x) - full.leverage.sum()
        logs.append(Estimate(plain.value - full.value, float(np.sqrt(variance)), dof).log_pvalue)
    return min(1.0, len(logs) * float(np.exp(min(logs))))


def _memory_factor(influence: Floats, samples: Samples) -> float:
    """Return how much autocorrelation that survived whitening inflates the variance of a sum."""
    ones = np.ones(len(influence))
    weights = fit_noise(influence, ones[:, None], samples.steps).innovation_weights(ones)
    return max(1.0, float(np.mean(weights**2)))
