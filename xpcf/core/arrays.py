"""Array types and the few linear-algebra steps that every method shares."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def standardize(values: Floats) -> Floats:
    """Give each column mean 0 and variance 1."""
    centred = values - values.mean(axis=0)
    return centred / centred.std(axis=0)


def orthonormal(columns: Floats) -> Floats:
    """Return an orthonormal basis of the span of ``columns``, whatever their units."""
    norms = np.linalg.norm(columns, axis=0)
    left, singular, _ = np.linalg.svd(columns / np.where(norms > 0, norms, 1), full_matrices=False)
    return left[:, singular > 1e-8 * singular.max(initial=0)]


def residual(values: Floats, basis: Floats) -> Floats:
    """Remove from ``values`` their projection on an orthonormal ``basis``."""
    return values - basis @ (basis.T @ values)
