"""Low-rank features of Gaussian kernels and of their products."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import linalg

from xpcf.core.arrays import Floats, Ints
from xpcf.core.kernels.inputs import Tuning

# Centres and bandwidths are chosen on this many samples, so that their cost does not grow with n.
TUNING_SAMPLES = 2000


@dataclass(frozen=True)
class Features:
    """Principal components of a centred Gaussian kernel.

    Attributes
    ----------
    values : ndarray, shape (n, rank)
        ``gaussian(points, centres, bandwidth) @ weights - offset``.
    error : float
        Largest error in the kernel matrix of the samples that the centres were drawn from.
    """

    values: Floats
    centres: Floats
    bandwidth: float
    weights: Floats
    offset: Floats
    error: float


def gaussian(points: Floats, centres: Floats, bandwidth: float) -> Floats:
    """Return the kernel between each point and each centre (both in rows)."""
    return np.exp(
        scipy.spatial.distance.cdist(points, centres, "sqeuclidean") / (-2 * bandwidth**2)
    )


def spread(points: Floats) -> float:
    """Return the root mean square distance of the rows from their mean."""
    return float(np.sqrt(points.var(axis=0).sum()))


def linear_features(points: Floats) -> Floats:
    """Return the features of a centred linear kernel whose diagonal averages 1."""
    return (points - points.mean(axis=0)) / (spread(points) or 1.0)


def tuning_rows(n: int, seed: int) -> Ints:
    """Return at most `TUNING_SAMPLES` rows, in order; random, so as not to alias the seasons."""
    return np.sort(np.random.default_rng(seed).permutation(n)[:TUNING_SAMPLES])


def gaussian_features(points: Floats, bandwidth: float, tuning: Tuning, seed: int) -> Features:
    """Approximate the kernel of ``points``, shape (n, d), by a Nyström expansion."""
    extremes = np.append(points[:, :3].argmin(axis=0), points[:, :3].argmax(axis=0))
    candidates = points[np.union1d(tuning_rows(len(points), seed), extremes)]
    pivots, factor, error = _pivoted_cholesky(candidates, bandwidth, tuning, seed)
    centred = factor - factor.mean(axis=0)
    variances, rotation = np.linalg.eigh(centred.T @ centred / len(centred))
    rotation = rotation[:, variances > 1e-14][:, ::-1]
    weights = linalg.solve_triangular(factor[pivots].T, rotation)
    values = gaussian(points, candidates[pivots], bandwidth) @ weights
    offset = values.mean(axis=0)
    values -= offset
    return Features(values, candidates[pivots], bandwidth, weights, offset, error)


def strongest_pairs(left: Floats, right: Floats, tuning: Tuning) -> tuple[Ints, Ints]:
    """Return the pairs of columns whose products carry the product of two kernels."""
    variances = np.outer(left.var(axis=0), right.var(axis=0))
    order = np.argsort(-variances, axis=None)[: tuning.max_rank // 3]
    return np.divmod(order[variances.flat[order] > tuning.tolerance], right.shape[1])


def _pivoted_cholesky(
    points: Floats, bandwidth: float, tuning: Tuning, seed: int
) -> tuple[list[int], Floats, float]:
    """Return pivots, a factor ``F`` with ``F @ F.T`` near the kernel, and the largest error."""
    n = len(points)
    # Pivoting on the largest error alone spends the rank on outliers in many dimensions.
    priority = np.random.default_rng(seed).uniform(0.1, 1, n)
    factor = np.empty((min(n, tuning.max_rank), n))
    errors = np.ones(n)
    pivots: list[int] = []
    while len(pivots) < len(factor) and errors.max() > tuning.tolerance:
        rank, pivot = len(pivots), int(np.argmax(errors * priority))
        column = gaussian(points[[pivot]], points, bandwidth)[0]
        factor[rank] = (column - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(errors[pivot])
        errors -= factor[rank] ** 2
        pivots.append(pivot)
    return pivots, factor[: len(pivots)].T, max(float(errors.max()), 0.0)
