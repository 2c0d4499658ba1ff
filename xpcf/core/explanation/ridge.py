"""Ridge regression that predicts each block of years from the others.

Each cell chooses its own shrinkage, by generalised cross-validation on those other years.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, as_index, orthonormal, residual
from xpcf.core.spectrum import MIN_DOF, RESOLVED

# The penalties on offer, over the largest eigenvalue. The last leaves nothing explained.
PENALTIES = np.append(np.logspace(-7, 1.5, 27), np.inf)
# A fit may take this share of the degrees of freedom. Beyond it, cross-validation is unstable.
MOST_FITTED = 0.8
# An outcome's lag-1 correlation is rounded to one of these.
PERSISTENCES = np.linspace(0, 0.98, 50)
# The predictors' spectra are judged on so many samples.
JUDGED = 2000


class Axes(NamedTuple):
    """The principal axes of the scaled predictors, on the samples that are learnt from.

    Attributes
    ----------
    weights : ndarray, shape (p, k)
        What makes orthonormal series of them.
    kept : ndarray, shape (penalties, k)
        The share of each that a penalty keeps.
    spent : ndarray, shape (penalties, persistences)
        The degrees of freedom that a fit takes.
    """

    weights: Floats
    kept: Floats
    spent: Floats

    @classmethod
    def of(cls, predictors: Floats, gram: Floats, scale: Floats) -> "Axes":
        """Decompose the ``gram`` matrix of the ``predictors``, each times its ``scale``."""
        energy, axes = np.linalg.eigh(gram * np.outer(scale, scale))
        real = energy > RESOLVED * energy[-1]
        energy, weights = energy[real], scale[:, None] * axes[:, real] / np.sqrt(energy[real])
        series = predictors[:JUDGED] @ weights
        kept = energy / (energy + PENALTIES[:, None] * energy.max(initial=0).clip(RESOLVED))
        # Noise that persists goes by chance with slow predictors, so those cost more.
        power, rho = np.abs(np.fft.fft(series, axis=0)) ** 2, PERSISTENCES[:, None]
        red = (1 - rho**2) / (1 + rho**2 - 2 * rho * np.cos(2 * np.pi * np.fft.fftfreq(len(power))))
        cost = red @ power / power.sum(axis=0).clip(np.finfo(float).tiny)
        return cls(weights, kept, kept @ cost.clip(1).T)


def _persistence(columns: Floats, sizes: Floats) -> Ints:
    """Return the place in `PERSISTENCES` of columns with these sums of squares."""
    found = np.einsum("ij,ij->j", columns[1:], columns[:-1]) / sizes.clip(np.finfo(float).tiny)
    return np.searchsorted(PERSISTENCES[:-1], found)


@dataclass(frozen=True)
class Fold:
    """What is learnt from, for one block.

    Attributes
    ----------
    held, learnt : ndarray of bool
    baseline : ndarray, shape (learnt, q)
        Orthonormal on those samples alone, so that the block has no say in it.
    overlap : ndarray, shape (p, q)
        Its products with the predictors.
    models : list of Axes
    """

    held: Bools
    learnt: Bools
    baseline: Floats
    overlap: Floats
    models: list[Axes]


@dataclass(frozen=True)
class HeldOutRidge:
    """Predictors, and how they are learnt from.

    Attributes
    ----------
    anomalies, predictors : ndarray, shape (n, p)
        As they are learnt from, and as the result is applied to them.
    baseline : ndarray, shape (n, q)
        Fitted without a penalty, and left out of the prediction.
    scales : ndarray, shape (models, p)
        A cell takes the predictors times one of these rows. A small factor shrinks a slope more.
    blocks : ndarray of int
    """

    anomalies: Floats
    predictors: Floats
    baseline: Floats
    scales: Floats
    blocks: Ints

    def folds(self, present: Bools) -> list[Fold]:
        """Prepare each block for outcomes that are ``present`` at some samples."""
        found = []
        for block in np.unique(self.blocks[present]):
            learnt = present & (self.blocks != block)
            if (
                learnt.any()
                and learnt.sum() - (basis := orthonormal(self.baseline[learnt])).shape[1] >= MIN_DOF
            ):
                columns = self.anomalies[learnt]
                overlap, columns = columns.T @ basis, residual(columns, basis)
                gram = columns.T @ columns
                models = [Axes.of(columns, gram, scale) for scale in self.scales]
                found.append(Fold(self.blocks == block, learnt, basis, overlap, models))
        return found

    def predict(self, outcomes: Floats, folds: list[Fold], trends: Floats) -> tuple[Floats, Floats]:
        """Return what is explained of some columns of anomalies, which are 0 in their gaps.

        Also return the variance that errors in the slopes give its trend, by a jackknife over the
        blocks, given the predictors' own ``trends``.
        """
        found, products = np.full(outcomes.shape, np.nan), self.anomalies.T @ outcomes
        drifts = np.zeros((max(len(folds), 1), outcomes.shape[1]))
        for fold, drift in zip(folds, drifts, strict=False):
            rest = outcomes[fold.learnt]
            fitted = fold.baseline.T @ rest
            rest -= fold.baseline @ fitted
            held = as_index(np.flatnonzero(fold.held))
            own = products - self.anomalies[held].T @ outcomes[held] - fold.overlap @ fitted
            dof = len(rest) - fold.baseline.shape[1]
            sizes = np.einsum("ij,ij->j", rest, rest)
            given = sizes, _persistence(rest, sizes), dof
            fits = [_best(axes, own, *given) for axes in fold.models]
            best = np.argmin([error for error, _ in fits], axis=0)
            slopes = np.empty(own.shape)
            for i, (axes, (_, on_axes)) in enumerate(zip(fold.models, fits, strict=True)):
                slopes[:, best == i] = axes.weights @ on_axes[:, best == i]
            found[held], drift[:] = self.predictors[held] @ slopes, trends @ slopes
        return found, (len(drifts) - 1) * drifts.var(axis=0)


def _best(
    axes: Axes, products: Floats, size: Floats, persistence: Ints, dof: int
) -> tuple[Floats, Floats]:
    """Return each outcome's least error of cross-validation, and its slopes on the axes there."""
    slopes, spent = axes.weights.T @ products, axes.spent[:, persistence] / dof
    left = size - (2 * axes.kept - axes.kept**2) @ slopes**2
    errors = np.where(spent < MOST_FITTED, left / (1 - spent.clip(max=MOST_FITTED)) ** 2, np.inf)
    return errors.min(axis=0), axes.kept[errors.argmin(axis=0)].T * slopes
