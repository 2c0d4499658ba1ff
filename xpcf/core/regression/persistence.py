"""The error of a regression that leaves the memory of its treatments in."""

from dataclasses import replace

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.regression.design import Design

_TINY = np.finfo(float).tiny
# Residuals show less memory than the noise has: they lose about so many of the record's
# independent samples. Tuned for coverage on autoregressions.
LOST_SAMPLES = 12


class Innovations:
    """Shares an error out among the innovations of persistent treatments, which are uncorrelated.

    One model of each treatment so serves any number of outcomes. A treatment may come as one
    column of the ``causes`` for each of some groups, which is 0 outside it.

    Attributes
    ----------
    independent : ndarray
        For each column, how many of the samples are.
    """

    def __init__(self, design: Design, causes: Floats) -> None:
        split = causes.reshape(n := len(causes), len(design.persistence), -1)
        groups = (split != 0).any(axis=1).T if split.shape[-1] > 1 else np.ones((1, n), bool)
        whole = split.sum(axis=-1)
        whole = np.linalg.pinv(design.residuals(whole - whole.mean(axis=0)))
        self.squares = (whole[:, None] * groups).reshape(-1, n) ** 2
        self.counts = np.tile(groups.sum(axis=1).clip(1), len(whole))
        self.parts, independent = [], []
        for memory, each in zip(design.persistence, whole, strict=True):
            innovations = replace(design, whitening=memory).residuals(each)
            for inside in groups:
                self.parts.append((memory, innovations, inside))
                own, spread = each * inside, memory.innovation_weights(each * inside)
                independent.append(max(inside.sum() * (own @ own) / max(spread @ spread, _TINY), 3))
        self.independent = np.array(independent)

    def __call__(self, errors: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each innovation's influence, the sum of their squares, and the variance's factor.

        The ``errors`` have shape (series, 1, samples).
        """
        influence = np.empty((len(errors), *self.squares.shape))
        for i, (memory, innovations, inside) in enumerate(self.parts):
            own = errors[:, 0] if inside.all() else errors[:, 0] * inside
            np.multiply(innovations, memory.innovation_weights(own.T).T, out=influence[:, i])
        size = np.vecdot(influence, influence)
        inflation = size / np.maximum(errors[:, 0] ** 2 @ self.squares.T, _TINY)
        lost = LOST_SAMPLES * np.maximum(inflation - 1, 0) / self.counts
        return influence, size, inflation * (1 + lost)
