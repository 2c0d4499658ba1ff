"""The effect in a record too short to span its field: every PC is adjusted for in part.

The model is one of two-trait variance components in the field's eigenbasis. The treatment and
``outcome - effect * treatment`` are each their own white noise, plus a part from the field whose
variance follows a power of the eigenvalue. Only the field's parts are correlated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Floats
from xpcf.core.regression.design import Design
from xpcf.core.regression.solver import LAG_COST, Estimate, Solution, sandwich_dof
from xpcf.core.spectrum import RESOLVED, Spectrum

# The grid and its prior weights, tuned for coverage and error on drivers planted in real fields.
# A series' variance from the field, over its own. The two ends stand for "none" and "all".
RATIOS, RATIO_PRIOR = 3.0 ** np.arange(-3, 5), np.array([2, 1, 1, 2, 2, 1.5, 1, 0.5])
# A random pattern of cells has power 1; a broad pattern has more, and a quiet place has less.
POWERS, POWER_PRIOR = np.array([0.5, 1, 1.4, 2]), np.array([0.3, 6, 2, 1])
# One shared driver makes the field's parts perfectly correlated, and several do so in part.
CORRELATIONS, CORRELATION_PRIOR = np.array([-1, -0.55, 0.55, 1]), np.array([2, 1, 1, 2])
# For each correlation, the relative spread of the confounding about its value on the grid. It
# fills the gaps between ratios, and for the partial correlations also reaches down to none.
SLACK = np.array([0.27, 0.6, 0.6, 0.27])[:, None]
# How many components are expected to stand out from the power law, and by what variances,
# as multiples of all of a series' own noise.
STANDOUTS, STANDOUT_RATIOS = 1.0, np.array([0.1, 0.4, 1.6])
# One standout can hide another until it has been discounted.
ROUNDS = 3
# Keeps logarithms finite for series without noise. The series are scaled to unit size.
FLOOR = 1e-30


@dataclass(frozen=True)
class Weighing:
    """The effect, and how the coordinates were weighed for it.

    Attributes
    ----------
    value, stderr, dof : ndarray, shape (k + 1,)
        The estimate when the leading 0, 1, ..., k components count as the field. Each keeps the
        prior that it has in the last entry, which is the effect.
    weights : ndarray, shape (nu,)
        ``weights @ outcome`` is the effect, and ``weights @ treatment`` is 1.
    treatment_kept, outcome_kept : ndarray, shape (nu,)
        The share of each coordinate's variance that is the series' own noise.
    """

    value: Floats
    stderr: Floats
    dof: Floats
    weights: Floats
    treatment_kept: Floats
    outcome_kept: Floats


class _Grid(NamedTuple):
    """Models on axes (power, two ratios, correlation, coordinate), for own noises of variance 1."""

    prior: Floats
    x_variance: Floats
    y_variance: Floats
    confounding: Floats  # The slope of y on x that the field alone produces.
    precision: Floats  # Of y given x.


def shrunk_effect(
    design: Design, treatment: Floats, outcome: Floats, spectrum: Spectrum
) -> tuple[Solution, Estimate, Floats, float]:
    """Estimate the effect by `weigh`, on what whitening and the controls leave of the field.

    Also return the effect by rank, the PCs that were discounted most, and the sum of the discounts.
    """
    vectors, fixed = spectrum.vectors[design.rows], design.fixed_effects
    terms = fixed.dense(len(vectors))
    terms = design.whitening.whiten(terms) if design.whitening else terms
    free = linalg.null_space(np.c_[design.given(None).basis, terms].T, RESOLVED**0.5)
    white = free.T @ design.prepare(vectors)
    rotation, singular, _ = np.linalg.svd(white * np.sqrt(spectrum.energy))
    energy = np.append(singular**2, np.zeros(len(rotation) - len(singular)))
    energy[energy < RESOLVED * energy[0]] = 0
    axes = free @ rotation
    x, y = design.prepare(np.c_[treatment - treatment.mean(), outcome - outcome.mean()]).T @ axes
    found = weigh(x, y, energy)

    # The model takes the noise to be even. The sandwich says how far that understates the error.
    weights, kept = axes @ found.weights, found.outcome_kept
    errors = axes @ (kept * (y - found.value[-1] * x)) / np.sqrt(np.maximum(axes**2 @ kept, 1e-8))
    squares, even = weights**2, max(np.mean(errors**2), np.finfo(float).tiny)
    from_noise = min(even * squares.sum() / max(found.stderr[-1] ** 2, np.finfo(float).tiny), 1)
    influence = weights * errors
    influence *= np.sqrt(fixed.clustering(influence)) if fixed else 1
    factor = 1 + from_noise * (influence @ influence / (even * squares.sum()) - 1)
    factor *= 1 + LAG_COST * design.order / len(x)
    dof = sandwich_dof(squares, errors**2, len(errors) - len(x) + 1, len(errors))
    dof /= max(from_noise, 1e-3) ** 2
    path = Estimate(found.value, found.stderr * np.sqrt(factor), np.minimum(found.dof, dof))
    effect = path[-1]
    influence *= min(effect.stderr / max(np.linalg.norm(influence), np.finfo(float).tiny), 1)
    further = max(effect.stderr**2 - influence @ influence, 0)

    discount = 1 - np.minimum(found.treatment_kept, kept)
    shares = (rotation.T @ white) ** 2
    order = np.argsort(-(discount @ shares) / np.maximum(shares.sum(axis=0), RESOLVED))
    most = vectors[:, np.sort(order[: min(round(discount.sum()), len(x) // 2)])]
    return Solution(effect.value, effect.dof, influence, further), path, most, float(discount.sum())


def weigh(treatment: Floats, outcome: Floats, energy: Floats) -> Weighing:
    """Estimate the effect, discounting each coordinate by the field's share in it.

    Parameters
    ----------
    treatment, outcome : ndarray, shape (nu,)
        Coordinates in the field's complete eigenbasis, after all controls have been removed.
    energy : ndarray, shape (nu,)
        Descending eigenvalues, ending in zeros where the field has fewer components.

    Returns
    -------
    Weighing
    """
    start = treatment @ outcome / (treatment @ treatment)
    rest = outcome - start * treatment
    x_scale, y_scale = np.linalg.norm(treatment), np.linalg.norm(rest)
    x, y = treatment / x_scale, rest / (y_scale or 1)
    energy = energy / (energy[0] or 1)
    grid = _grid(energy)
    regular = _regular(grid, x, y, energy)
    fits = _Fits(grid, x, y, partial(_running_sums, regular, int(np.sum(energy > 0))))
    value = fits.mean(fits.value)
    stderr = np.sqrt(fits.mean(fits.variance + (fits.value - value) ** 2))
    return Weighing(
        value=start + value * y_scale / x_scale,
        stderr=stderr * y_scale / x_scale,
        dof=fits.dof,
        weights=regular * fits.weights(grid, x, y) / x_scale,
        treatment_kept=np.minimum(regular * fits.final_mean(1 / grid.x_variance), 1),
        outcome_kept=np.minimum(regular * fits.final_mean(1 / grid.y_variance), 1),
    )


def _grid(energy: Floats) -> _Grid:
    shape = energy ** POWERS[:, None]
    field = RATIOS[:, None] * (shape / np.maximum(shape.mean(axis=1), FLOOR)[:, None])[:, None]
    a, b = field[:, :, None, None], field[:, None, :, None]
    confounding = CORRELATIONS[:, None] * (np.sqrt(a * b) / (1 + a))
    prior = np.einsum("p,a,b,c->pabc", POWER_PRIOR, RATIO_PRIOR, RATIO_PRIOR, CORRELATION_PRIOR)
    precision = 1 / (1 + b - confounding**2 * (1 + a))
    return _Grid(prior[..., None], 1 + a, 1 + b, confounding, precision)


def _whole_sums(regular: Floats, factor: Floats, terms: Floats, plain: float) -> Floats:
    return np.tensordot(factor, (regular * terms)[:, None], 1)


def _running_sums(regular: Floats, k: int, factor: Floats, terms: Floats, plain: float) -> Floats:
    """Sum ``factor * terms`` for ranks 0 to ``k``; beyond the rank the factor is ``plain``."""
    sums = np.zeros((*factor.shape[:-1], k + 1))
    np.cumsum(factor[..., :k] * (regular * terms)[:k], axis=-1, out=sums[..., 1:])
    if plain:
        sums += plain * np.append(np.cumsum(terms[::-1])[::-1], 0)[: k + 1]
    return sums


class _Fits:
    """Generalised least squares under every model, with a last axis for the rank.

    The effect has a flat prior and the two spreads have Jeffreys's. The outcome's spread also
    scales the confounding, so it solves a quadratic, and is integrated out by Laplace's method.
    """

    def __init__(
        self, grid: _Grid, x: Floats, y: Floats, total: Callable[[Floats, Floats, float], Floats]
    ) -> None:
        w, c, ones = grid.precision, grid.confounding, np.ones_like(x)
        self.dof = dof = np.maximum(total(ones, ones, 1) - 1, 1)
        self.x_spread = sx = np.sqrt((total(1 / grid.x_variance, x * x, 1) + FLOOR) / (dof + 1))
        xx, xy, yy = total(w, x * x, 1) + FLOOR, total(w, x * y, 1), total(w, y * y, 1)
        cx, cy = total(w * c, x * x, 0) / sx, total(w * c, x * y, 0) / sx
        # Of the regressor c * x, the part along x biases the slope; the rest tests the model.
        self.xx, self.slope, self.bias = xx, xy / xx, cx / xx
        size = np.maximum(total(w * c * c, x * x, 0) / sx**2 - self.bias * cx, 0)
        cross = cy - self.bias * xy
        self.shrink = shrink = 1 / (1 + SLACK**2 * size)
        self.linear = linear = cross * shrink
        square = np.maximum(yy - self.slope * xy - SLACK**2 * cross * linear, FLOOR)
        self.root = np.sqrt(linear**2 + 4 * dof * square)
        self.y_spread = sy = np.maximum((self.root - linear) / (2 * dof), FLOOR)
        curvature = self.root / sy
        self.value = self.slope - self.bias * (sy * shrink + SLACK**2 * linear)
        self.variance = sy**2 * (1 / xx + self.bias**2 * shrink * (SLACK**2 + shrink / curvature))
        log = total(np.log(w / grid.x_variance), ones, 0) - np.log(xx * curvature / shrink)
        log = (log + linear / sy - size * shrink) / 2 - (dof + 1) * np.log(sx) - dof * np.log(sy)
        odds = grid.prior * np.exp(np.maximum(log - log.max(axis=(0, 1, 2, 3)), -200))
        self.posterior = odds / odds.sum(axis=(0, 1, 2, 3))

    def mean(self, values: Floats) -> Floats:
        """Average over the models, at each rank."""
        return np.sum(self.posterior * values, axis=(0, 1, 2, 3))

    def final_mean(self, values: Floats) -> Floats:
        """Average over the models at the last rank, for each coordinate."""
        return np.sum(self.posterior[..., -1:] * values, axis=(0, 1, 2, 3))

    def weights(self, grid: _Grid, x: Floats, y: Floats) -> Floats:
        """Average the gradients in ``y`` of the models' values, which are homogeneous in it."""
        parts = self.xx, self.slope, self.bias, self.shrink, self.linear, self.root
        xx, slope, bias, shrink, linear, root = (part[..., -1:] for part in parts)
        d_cross = (grid.confounding / self.x_spread[..., -1:] - bias) * x
        d_square = 2 * (y - slope * x - SLACK**2 * linear * d_cross)
        d_spread = (d_square - self.y_spread[..., -1:] * shrink * d_cross) / root
        gradient = x / xx - bias * shrink * (d_spread + SLACK**2 * d_cross)
        return self.final_mean(grid.precision * gradient)


def _regular(grid: _Grid, x: Floats, y: Floats, energy: Floats) -> Floats:
    """Return the probability that each coordinate follows the power law; it counts for as much."""
    variance = grid.x_variance.reshape(-1, len(x))
    odds = STANDOUTS * np.sqrt(energy) / max(np.sqrt(energy).sum(), 1)
    regular, value = np.ones(len(x)), 0.0
    for done in range(ROUNDS):
        if done:
            fits = _Fits(grid, x, y, partial(_whole_sums, regular))
            value = fits.mean(fits.value)[0]
        in_x, in_y = (_standing_out(z, variance, regular) for z in (x, y - value * x))
        regular = 1 / (1 + odds * (in_x + in_y + in_x * in_y) / 3)
    return regular


def _standing_out(series: Floats, variance: Floats, regular: Floats) -> Floats:
    """Return each coordinate's Bayes factor for a variance of its own, given all the others."""
    others = regular * (1 - np.eye(len(series)))
    count, rest = others.sum(axis=1), series**2 / variance @ others.T + FLOOR
    log = np.log(np.outer(POWER_PRIOR, RATIO_PRIOR).reshape(-1, 1))
    log = log - (count * np.log(rest) + np.log(variance) @ others.T) / 2
    # Student's predictive density, first under the power law and then with each added variance.
    scale = rest * (variance + np.append(0, len(series) * STANDOUT_RATIOS)[:, None, None])
    log = log - (np.log(scale) + (count + 1) * np.log1p(series**2 / scale)) / 2
    density = np.exp(log - log.max(axis=(0, 1))).sum(axis=1)
    return density[1:].mean(axis=0) / (density[0] + FLOOR)
