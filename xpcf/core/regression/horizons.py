"""The bias of a projection over several steps, and its correction (Herbst and Johannsen 2024).

The pushes that follow a treatment lie in the outcome's error. Controls that persist take up part
of them, so each response falls short by a share of the responses at the lags before it.
"""

import numpy as np

from xpcf.core.arrays import Floats, Ints


def overlaps(rows: Floats, steps: Ints, horizon: int) -> Floats:
    """Return, for lags 1 to ``horizon``, the product of each orthonormal row with its own past."""
    found = np.zeros((horizon, *rows.shape[:-1]))
    for lag in range(1, horizon + 1):
        if steps[-1] - steps[0] == len(steps) - 1:
            # Slices spare an unbroken record two copies.
            found[lag - 1] = np.vecdot(rows[..., :-lag], rows[..., lag:])
        else:
            _, early, late = np.intersect1d(steps + lag, steps, True, return_indices=True)
            found[lag - 1] = np.vecdot(rows[..., early], rows[..., late])
    return found


def restoring_weights(shares: Floats) -> Floats:
    """Return the weights on the outcomes 0, 1, 2, ... steps earlier that undo the bias.

    ``shares`` are the `overlaps` of all controls together, over the degrees of freedom. Further
    axes stand for further regressions.
    """
    weights = np.ones((len(shares) + 1, *shares.shape[1:]))
    for back in range(1, len(weights)):
        weights[back] = np.sum(shares[:back] * weights[back - 1 :: -1], axis=0)
    return weights
