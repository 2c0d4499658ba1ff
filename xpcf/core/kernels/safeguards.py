"""How far a single-proxy bridge may be trusted beyond the plain regression.

Noise in the proxy makes the regression correct too little, and the bridge makes up for that. But
the bridge cannot tell that from noise in the outcome, for which it overshoots without limit.
Each rule here compares two regressions: ``plain`` uses the proxy and ``blind`` does not.
"""

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats
from xpcf.core.kernels.design import Problem
from xpcf.core.kernels.regression import Fit

# Even with an exact proxy, a correction enlarged by less than 100% is better than none.
ENLARGEMENT = 0.6
# Shares of unexplained variance that count as hardly any noise, and as hardly anything else.
NEARLY_DETERMINISTIC, NEARLY_NOISE = 0.05, 0.99
# Deviance that a proxy must save to be clearly of use; about three standard errors.
CLEAR_EVIDENCE = 9.0
# The treatment's range is cut into at most this many parts of at least this many samples.
MAX_BINS, MIN_BIN = 12, 40


def drowned(plain: Fit, blind: Fit) -> bool:
    """Tell whether the outcome is so noisy that adjusting would add more error than it removes."""
    evidence = blind.ridge.deviance - plain.ridge.deviance
    return blind.ridge.variance > NEARLY_NOISE and evidence < CLEAR_EVIDENCE


def reach(problem: Problem, plain: Fit, blind: Fit) -> float:
    """Return how far, as a root mean square, the bridge's curve may lie from the regression's."""
    enlargement = ENLARGEMENT
    explained = blind.ridge.variance - plain.ridge.variance
    if plain.ridge.variance < NEARLY_DETERMINISTIC and explained > 0:
        # At a fixed treatment, what is not noise comes from the confounder. The regression
        # explains only part of that, and its correction falls short in the same proportion.
        noise = noise_ceiling(problem.treatment, problem.restored(problem.outcome - blind.fitted))
        enlargement = max(enlargement, (blind.ridge.variance - noise) / explained - 1)
    correction = np.sqrt(np.mean((plain.curve - blind.curve) ** 2))
    error = np.sqrt(
        plain.ridge.variance * max(plain.curve_uncertainty - blind.curve_uncertainty, 0)
    )
    return max(enlargement * correction - 2 * error, 0.0)


def noise_ceiling(treatment: Floats, residuals: Floats) -> float:
    """Bound the variance of additive noise by that of the residuals where they are smallest."""
    count = int(np.clip(len(treatment) // MIN_BIN, 1, MAX_BINS))
    bins = np.array_split(residuals[np.argsort(treatment, kind="stable")], count)
    # An upper confidence limit in every bin, since the smallest of several is biased low.
    return min(part @ part / special.chdtri(len(part), 0.999) for part in bins)
