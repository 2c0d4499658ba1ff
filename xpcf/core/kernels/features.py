"""Basis functions: low-rank features of Gaussian kernels, and the terms of a treatment's curve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import linalg

from xpcf.core.arrays import Floats, Ints
from xpcf.core.kernels.methods import Tuning

# Centres and bandwidths are chosen on this many samples, so that their cost does not grow with n.
TUNING_SAMPLES = 2000
MAX_LEVELS, MIN_REPEATS = 10, 5
#: Where `support` is below this many samples, a curve is extrapolation.
MIN_SUPPORT = 5.0
# Each shape dilutes the tests for the past, so they are few.
SAMPLES_PER_SHAPE, MOST_SHAPES = 40, 4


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


def find_levels(treatment: Floats) -> Floats:
    """Return the values of a binary treatment or one of a few repeated levels; else nothing."""
    levels, counts = np.unique(treatment, return_counts=True)
    repeated = len(levels) <= MAX_LEVELS and counts.min() >= MIN_REPEATS
    return levels.astype(float) if len(levels) <= 2 or repeated else np.empty(0)


def typical_spread(treatment: Floats) -> float:
    """Return the standard deviation, or less where a long tail makes most of it."""
    # Distinct values, since most of a rainfall record may be zero.
    return float(min(treatment.std(), np.ptp(np.quantile(np.unique(treatment), [0.25, 0.75]))))


def support(treatment: Floats, values: ArrayLike) -> Floats:
    """Count the observed treatments near each of ``values``; 0 outside their range.

    Near is within a quarter of the `typical_spread` or, for a discrete treatment, at that level.
    """
    values, ordered = np.asarray(values, dtype=float), np.sort(treatment)
    scale = typical_spread(ordered)
    slack = 1e-6 * scale
    reach = slack if find_levels(ordered).size else scale / 4
    counts = ordered.searchsorted(values + reach, "right") - ordered.searchsorted(values - reach)
    inside = (values >= ordered[0] - slack) & (values <= ordered[-1] + slack)
    return np.where(inside, counts, 0.0)


def shapes(treatment: Floats) -> Callable[[Floats], Floats]:
    """Return a few functions that, with a straight line, come near most curves in a treatment."""
    if (levels := find_levels(treatment)).size:
        return lambda values: basis(values, levels, 0)[:, 2:]
    count = min(len(treatment) // SAMPLES_PER_SHAPE, MOST_SHAPES)
    centres = np.quantile(np.unique(treatment), (np.arange(count) + 0.5) / max(count, 1))
    return lambda values: gaussian(values[:, None], centres[:, None], treatment.std())


def basis(values: Floats, centres: Floats, bandwidth: float) -> Floats:
    """Evaluate the functions that a curve is a sum of, one to a column.

    They are a constant, a line and a Gaussian at each centre. With a bandwidth of 0 the centres
    are levels, and each function is 1 at its own level and falls straight to 0 at the next.
    """
    if bandwidth == 0:
        hats = [np.interp(values, centres, row, np.nan, np.nan) for row in np.eye(len(centres))]
        return np.column_stack(hats)
    bumps = gaussian(values[:, None], centres[:, None], bandwidth)
    return np.column_stack([np.ones(len(values)), (values - centres[0]) / bandwidth, bumps])


@dataclass(frozen=True)
class TreatmentTerms:
    """The regressors that make up a curve.

    Attributes
    ----------
    values : ndarray, shape (n, k)
        ``basis(treatment, centres, bandwidth) @ weights``: a constant, then centred columns.
    free : int
        How many of the first columns go unpenalised.
    """

    values: Floats
    free: int
    centres: Floats
    bandwidth: float
    weights: Floats

    @property
    def size(self) -> int:
        """The number of terms."""
        return self.values.shape[1]

    @property
    def metric(self) -> Floats:
        """The matrix of the quadratic form that gives a curve's mean square over the samples."""
        return self.values.T @ self.values / len(self.values)

    @classmethod
    def discrete(cls, treatment: Floats, levels: Floats) -> "TreatmentTerms":
        """Give each level a mean of its own."""
        indicators = basis(treatment, levels, 0)
        contrasts = linalg.helmert(len(levels)).T
        centred = contrasts - indicators.mean(axis=0) @ contrasts
        weights = np.column_stack([np.ones(len(levels)), centred])
        return cls(indicators @ weights, len(levels), levels, 0.0, weights)

    @classmethod
    def continuous(cls, treatment: Floats, kernel: Features) -> "TreatmentTerms":
        """Add a kernel's features to a straight line, which is never shrunk."""
        centres, scale = kernel.centres[:, 0], treatment.std()
        weights = linalg.block_diag(1, kernel.bandwidth / scale, kernel.weights)
        weights[0, 1:] = np.append((centres[0] - treatment.mean()) / scale, -kernel.offset)
        line = (treatment - treatment.mean()) / scale
        values = np.column_stack([np.ones(len(line)), line, kernel.values])
        return cls(values, 2, centres, kernel.bandwidth, weights)
