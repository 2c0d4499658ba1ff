"""Array types and the few linear-algebra steps that every method shares."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import lapack

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def standardize(values: Floats) -> Floats:
    """Give each column mean 0 and variance 1."""
    centred = values - values.mean(axis=0)
    return centred / centred.std(axis=0)


def orthonormal(*groups: Floats) -> Floats:
    """Return an orthonormal basis of the span of some groups of columns, whatever their units."""
    # One copy, in Fortran order, is factorised in place: a long record has room for few.
    columns = np.ascontiguousarray(np.vstack([group.T for group in groups]), float).T
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    columns /= np.where(norms > 0, norms, 1)
    basis, triangle = linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)
    if basis.size == 0 or (len(triangle) == len(norms) and lapack.dtrcon(triangle)[0] > 1e-7):
        return basis
    left, singular, _ = np.linalg.svd(triangle, full_matrices=False)
    return basis @ left[:, singular > 1e-8 * singular[0]]


def residual(values: Floats, basis: Floats) -> Floats:
    """Remove from ``values`` their projection on an orthonormal ``basis``."""
    fitted = basis @ (basis.T @ values)
    return np.subtract(values, fitted, out=fitted)


def fill(columns: Floats) -> Floats:
    """Centre each column on the values that it has, and put 0 for the others."""
    present = ~np.isnan(columns)
    filled = np.where(present, columns, 0)
    return filled - present * (filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1))


def autoregress(coefficients: Floats, innovations: Floats) -> Floats:
    """Run an autoregression from rest along the rows; scipy.signal is slow to import."""
    bands = np.repeat(np.append(1, -coefficients)[None], len(innovations), axis=0).T
    columns = innovations.reshape(len(innovations), -1)
    return lapack.dtbtrs(bands, columns, uplo="L", diag="U")[0].reshape(innovations.shape)
