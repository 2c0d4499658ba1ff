"""Array types and the few linear-algebra steps that every method shares."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
T = TypeVar("T")
# Values that may be copied at one time.
SLAB = 2**18
# A column repeats others if they leave less than this share of it, which a Gram matrix can tell.
REPEATED = 1e-13
# Rounding grows with the square of the weights that part the columns. Past this, it is mended.
WELL_APART = 100
# So many subsets of the samples are remembered, if they hold no more than so many values in all.
MOST_SUBSETS, SUBSET_VALUES = 200, 2**22


def standardize(values: Floats) -> Floats:
    """Give each column mean 0 and variance 1."""
    centred = values - values.mean(axis=0)
    return centred / centred.std(axis=0)


def is_binary(values: ArrayLike) -> bool:
    """Tell whether values are all 0 or 1, but for gaps."""
    values = np.asarray(values, float)
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def gap_patterns(present: Bools) -> tuple[Ints, Ints, Ints]:
    """Return each distinct row's first place, which of them each row is, and their counts."""
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


def as_index(rows: Ints) -> Ints | slice:
    """Return rows as a slice if they are unbroken, since an index array copies."""
    unbroken = len(rows) and rows[0] >= 0 and (rows[1:] - rows[:-1] == 1).all()
    return slice(rows[0], rows[-1] + 1) if unbroken else rows


def picked(values: np.ndarray, index: Ints | slice) -> np.ndarray:
    """Keep part of the last axis. Unlike an index array, take keeps each series together."""
    return values[..., index] if isinstance(index, slice) else values.take(index, axis=-1)


def placed(values: np.ndarray, places: Ints | slice, size: int) -> Floats:
    """Put the last axis of ``values`` at some ``places`` of a longer one, with 0 elsewhere."""
    if values.shape[-1] == size:
        return values
    whole = np.zeros((*values.shape[:-1], size))
    whole[..., places] = values
    return whole


class Subsets(dict[bytes, Any]):
    """Remembers what was made for subsets of the samples, since all cells ask for the same few."""

    def made(self, rows: Bools, size: int, make: Callable[[], T]) -> T:
        """Return what ``make`` gives for these ``rows``, which holds about ``size`` values."""
        if (found := self.get(key := np.packbits(rows).tobytes())) is None:
            found = make()
            if len(self) < min(MOST_SUBSETS, SUBSET_VALUES // max(size, 1)):
                self[key] = found
        return found


def mixed_in_place(columns: Floats, weights: Floats) -> Floats:
    """Overwrite the first columns by ``columns @ weights``; a long record has room for no copy."""
    height, count = max(SLAB // max(len(weights), 1), 1), weights.shape[1]
    for start in range(0, len(columns), height):
        columns[start : start + height, :count] = columns[start : start + height] @ weights
    return columns[:, :count]


def inverse_root(gram: Floats, least: float) -> Floats:
    """Return weights that make orthonormal the columns with this Gram matrix.

    A column is left out if the others leave less than ``least`` of its sum of squares.
    """
    weights = np.zeros(gram.shape)
    if gram.diagonal().max(initial=0) <= least:
        return weights[:, :0]
    triangle, order, rank, _ = lapack.dpstrf(gram, least)
    weights[order[:rank] - 1, :rank] = lapack.dtrtri(np.triu(triangle[:rank, :rank]))[0]
    return weights[:, :rank]


def orthonormal(*groups: Floats) -> Floats:
    """Return an orthonormal basis of the span of some groups of columns, whatever their units."""
    return orthonormal_in_place(np.column_stack(groups).astype(float, copy=False))


def orthonormal_in_place(columns: Floats) -> Floats:
    """Do as `orthonormal`, through the Gram matrix, which is several times faster than a QR."""
    gram = columns.T @ columns
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    gram /= np.outer(norms, norms)
    np.fill_diagonal(gram, np.isfinite(norms))
    weights = inverse_root(gram, REPEATED)
    basis = mixed_in_place(columns, weights / norms[:, None])
    if np.abs(weights).max(initial=0) < WELL_APART:
        return basis
    # A column that only rounding let in has come out far shorter than 1.
    return mixed_in_place(basis, inverse_root(basis.T @ basis, 0.01))


def residual(values: Floats, basis: Floats) -> Floats:
    """Remove from ``values`` their projection on an orthonormal ``basis``."""
    fitted = basis @ (basis.T @ values)
    return np.subtract(values, fitted, out=fitted)


def fill(columns: Floats) -> Floats:
    """Centre each column on the values that it has, and put 0 for the others."""
    present = ~np.isnan(columns)
    filled = np.where(present, columns, 0)
    return filled - present * (filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1))


def lagged_pairs(steps: Ints, lag: int) -> tuple[Ints | slice, Ints | slice]:
    """Return the samples that have another one ``lag`` steps later, and those others."""
    if steps[-1] - steps[0] == len(steps) - 1:
        # Slices spare an unbroken record two copies.
        return slice(-lag), slice(lag, None)
    return np.intersect1d(steps + lag, steps, True, return_indices=True)[1:]


def lagged_products(rows: Floats, steps: Ints, horizon: int) -> Floats:
    """Return, for lags 1 to ``horizon``, the product of each row with its own past."""
    found = np.zeros((horizon, *rows.shape[:-1]))
    for lag in range(1, horizon + 1):
        early, late = lagged_pairs(steps, lag)
        found[lag - 1] = np.vecdot(picked(rows, early), picked(rows, late))
    return found


def autoregress(coefficients: Floats, innovations: Floats) -> Floats:
    """Run an autoregression from rest along the rows; scipy.signal is slow to import."""
    bands = np.repeat(np.append(1, -coefficients)[None], len(innovations), axis=0).T
    columns = innovations.reshape(len(innovations), -1)
    return lapack.dtbtrs(bands, columns, uplo="L", diag="U")[0].reshape(innovations.shape)


def cardinal(values: Floats, knots: ArrayLike, ends: ArrayLike = ()) -> Floats:
    """Evaluate, along a new last axis, the natural splines that are 1 at one knot and 0 at others.

    They run on in straight lines from the outer knots, or from two ``ends`` within those.
    """
    spline = scipy.interpolate.CubicSpline(knots, np.eye(np.size(knots)), bc_type="natural")
    inside = values.clip(*(np.ravel(ends) if np.size(ends) else spline.x[[0, -1]]))
    return spline(inside) + spline(inside, 1) * (values - inside)[..., None]
