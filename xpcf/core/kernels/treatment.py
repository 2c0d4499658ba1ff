"""The treatment's side of a curve: its levels, its basis functions and where it has data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from xpcf.core.arrays import Floats
from xpcf.core.kernels.features import Features, gaussian

MAX_LEVELS, MIN_REPEATS = 10, 5
#: Where `support` is below this many samples, a curve is extrapolation.
MIN_SUPPORT = 5.0
# Each shape dilutes the tests for the past, so they are few.
SAMPLES_PER_SHAPE, MOST_SHAPES = 40, 4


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
    """Count the samples near each of ``values``.

    Parameters
    ----------
    treatment : ndarray, shape (n,)
        The observed treatment.
    values : array_like
        Where to count.

    Returns
    -------
    ndarray
        The number of samples within a quarter of a standard deviation (or of the interquartile
        range, if that is less), and 0 outside the observed range. For a discrete treatment, the
        number of samples at that level.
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
