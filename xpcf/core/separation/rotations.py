"""Three orthogonal rotations: FastICA, Jacobi joint diagonalisation and varimax."""

import warnings
from itertools import combinations

import numpy as np

from xpcf.core.arrays import Floats

# Sources that can be separated are found well within this; the others would take forever.
ICA_STOP = {"max_iter": 100, "tol": 2e-4}


def independent_rotation(scores: Floats, skewed: bool, start: Floats) -> Floats:
    """Run symmetric FastICA on white ``scores``, with skewness or log cosh as the contrast."""
    from sklearn import decomposition, exceptions  # Slower to import than most fits are to run.

    contrast = _skewness if skewed else "logcosh"
    with warnings.catch_warnings():
        # Gaussian sources never converge, which the stability of the result reports.
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        model = decomposition.FastICA(whiten=False, fun=contrast, w_init=start, **ICA_STOP)
        return model.fit(scores).components_.T


def _skewness(sources: Floats) -> tuple[Floats, Floats]:
    return sources**2, 2 * sources.mean(axis=-1)


def joint_diagonalizer(matrices: Floats, sweeps: int = 20, tolerance: float = 1e-3) -> Floats:
    """Return the rotation that makes a stack of symmetric matrices most nearly diagonal.

    This is the method of Cardoso and Souloumiac, started from the eigenvectors of their sum.
    """
    rotation = np.linalg.eigh(matrices.sum(axis=0))[1]
    stack = rotation.T @ matrices @ rotation
    for _ in range(sweeps):
        largest = 0.0
        for i, j in combinations(range(len(rotation)), 2):
            spread, off = stack[:, i, i] - stack[:, j, j], 2 * stack[:, i, j]
            angle = np.arctan2(2 * spread @ off, spread @ spread - off @ off) / 4
            largest = max(largest, abs(angle))
            if abs(angle) > tolerance:
                cos, sin = np.cos(angle), np.sin(angle)
                givens, pair = np.array([[cos, -sin], [sin, cos]]), slice(i, j + 1, j - i)
                stack[:, :, pair] = stack[:, :, pair] @ givens
                stack[:, pair, :] = givens.T @ stack[:, pair, :]
                rotation[:, pair] = rotation[:, pair] @ givens
        if largest <= tolerance:
            break
    return rotation


def varimax_rotation(loadings: Floats, iterations: int = 500, tolerance: float = 1e-10) -> Floats:
    """Return the rotation that maximises the variance of squared ``loadings`` (cells by modes)."""
    rotation, criterion = np.eye(loadings.shape[1]), 0.0
    for _ in range(iterations):
        rotated = loadings @ rotation
        squares = rotated**2
        left, singular, right = np.linalg.svd(loadings.T @ (rotated * (squares - squares.mean(0))))
        rotation, previous, criterion = left @ right, criterion, singular.sum()
        if criterion <= previous * (1 + tolerance):
            break
    return rotation
