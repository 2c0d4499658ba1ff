"""The effect of the treatment on the outcome, with errors that allow for persistence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from xpcf.core.arrays import Bools, Floats, fill, orthonormal, residual, side_by_side
from xpcf.core.regression.blocks import Past
from xpcf.core.regression.dynamics import Dynamics
from xpcf.core.regression.horizons import overlaps, restoring_weights
from xpcf.core.regression.noisy_components import NoisyComponents
from xpcf.core.regression.persistence import Noise, fit_noise
from xpcf.core.regression.samples import Samples
from xpcf.core.regression.solver import Estimate, solve, solve_partialled, with_absorbed
from xpcf.core.spectrum import SPARE_DOF, Spectrum

# This many components below a gap show how whitening amplifies the noise of the cells.
NOISE_SAMPLE = 50
# Noise under this share of the components' variance is ignored. As in Fuller's estimator, the
# correction never takes more than the second share.
NEGLIGIBLE_NOISE, MOST_NOISE = 0.01, 0.9
# Past so many samples less is ignored, since the bias stays while the standard error shrinks.
PRECISE_FROM = 500


@dataclass(frozen=True)
class Correction:
    """What noisy components or a short record add to a slope, and to its variance."""

    shift: float = 0.0
    variance: float = 0.0

    @classmethod
    def between(cls, plain: Estimate, effect: Estimate) -> "Correction":
        """Return what takes a ``plain`` slope to the ``effect``. It never narrows the interval."""
        return cls(effect.value - plain.value, max(effect.stderr**2 - plain.stderr**2, 0))


@dataclass(frozen=True)
class Regression:
    """The regression behind an effect: enough to question it without the field.

    Attributes
    ----------
    rows : ndarray of bool
        Which of a study's samples it uses.
    samples : Samples
        Those, with every control but the field at its own time. At a lag, the outcome holds the
        small multiples of its earlier values that `restoring_weights` asks for.
    components : ndarray
    noise : Noise
    holds_past : bool
        Whether the controls hold the past, in which case nothing is whitened.
    """

    rows: Bools
    samples: Samples
    components: Floats
    noise: Noise
    holds_past: bool = False

    def basis(self) -> Floats:
        """Return an orthonormal basis of the whitened controls and components."""
        return self.noise.basis(self.samples.controls, self.components)

    def plain(self, basis: Floats) -> Estimate:
        """Return the slope of the whitened series given their `basis`, with no correction."""
        x, y = self.noise.whiten(self.samples.series).T
        return solve(x, y, basis, self.samples.absorbed.leverage).estimate(len(self.noise.partial))


def least_squares(samples: Samples, adjustment: Floats) -> Estimate:
    """Return the ordinary least-squares slope, with an error that allows for persistence."""
    x, y, basis = samples.treatment, samples.outcome, orthonormal(samples.controls, adjustment)
    absorbed = samples.absorbed.leverage
    fitted, noise = solve(x, y, basis, absorbed), fit_noise(y, (basis, x), samples.steps)
    if not noise.partial.size:
        return fitted.estimate()
    white = solve(noise.whiten(x), noise.whiten(y), noise.basis(basis), absorbed)
    weights = noise.innovation_weights(fitted.weights)
    estimate = replace(white, value=fitted.value, weights=weights).estimate()
    # The error now leans on the fitted memory, which only the independent samples pin down.
    independent = float(len(weights) * (fitted.weights @ fitted.weights) / (weights @ weights))
    return replace(estimate, dof=min(estimate.dof, max(independent, 3)))


@dataclass(frozen=True)
class Adjustment:
    """The effect, as a growing number of principal components is adjusted for.

    Attributes
    ----------
    regression : Regression
        At ``rank``. Its controls and its noise model serve every rank alike.
    dynamics : Dynamics
    path : Estimate
        The effect at rank 0, 1, 2, ..., or at ``rank`` alone.
    rank : int
    influence : ndarray
        What each of the regression's samples adds to the error of the effect.
    corrected : bool
        Whether the noise in the components was large enough to correct for.
    worth : float or None
        If each component is adjusted for only in part, the sum of those parts.
    """

    regression: Regression
    dynamics: Dynamics
    path: Estimate
    rank: int
    influence: Floats
    corrected: bool = False
    worth: float | None = None

    @property
    def effect(self) -> Estimate:
        """The estimate at ``rank``."""
        return self.path[min(self.rank, len(self.path.value) - 1)]


def pose_regression(
    samples: Samples, components: Floats, dynamics: Dynamics, past: Past
) -> Regression:
    """Add the blocks to the controls and, in a static regression, model the noise."""
    n = len(samples.steps)
    rows = dynamics.complete(n)
    samples = samples.given(dynamics.columns(n), rows)
    absorbed, noise = samples.absorbed, dynamics.noise
    if not rows.all():
        components = components[rows]
        absorbed.remove(components, out=components)
    if noise is None and dynamics.static:
        design = samples.controls, samples.treatment, components
        noise = fit_noise(samples.outcome, design, samples.steps)
    if past.horizon and not dynamics.static:
        basis = orthonormal(samples.controls, components)
        shares = overlaps(basis.T, samples.steps, past.horizon).sum(axis=1)
        shares += absorbed.overlaps(samples.steps, past.horizon)
        weights = restoring_weights(shares / samples.spare(basis))
        earlier = [past.series(back - past.horizon)[rows, -1] for back in range(1, len(weights))]
        restored = absorbed.remove(fill(np.transpose(earlier)) @ weights[1:])
        samples = replace(samples, outcome=samples.outcome + restored)
    noise = noise or Noise.at(np.empty(0), samples.steps)
    return Regression(rows, samples, components, noise, not dynamics.static)


def adjust(
    samples: Samples,
    spectrum: Spectrum,
    rank: int,
    last: int | None,
    dynamics: Dynamics,
    past: Past,
) -> Adjustment:
    """Estimate the effect at ``rank`` and, with the same controls and noise, at 0 to ``last``."""
    regression = pose_regression(samples, spectrum.vectors[:, :rank], dynamics, past)
    noise, rows, posed = regression.noise, regression.rows, regression.samples
    ranks = range(rank, rank + 1)
    if last is not None:
        ranks = range(max(rank, min(last, posed.dof - 2 * SPARE_DOF)) + 1)
    noisy = NoisyComponents.of(spectrum, dynamics)
    exact = noisy.exact(samples, rows) if noisy.earlier else posed
    controls = noise.basis(exact.controls)
    series = residual(noise.whiten(posed.series), controls)
    white = side_by_side(
        *noisy.columns(ranks[-1]),
        through=lambda part: residual(noise.whiten(posed.absorbed.remove(part[rows])), controls),
    )
    directions, corrected = _directions(white, noisy, ranks[-1], regression, series[:, 0])
    first = len(directions) - ranks[-1] + ranks[0]
    left, path = residual(series, directions[:first].T), []
    leverage = sum(np.einsum("ij,ij->i", part, part) for part in (controls, directions[:first].T))
    for each, direction in zip(ranks, [np.zeros(len(series)), *directions[first:]], strict=True):
        left, leverage = left - np.outer(direction, direction @ series), leverage + direction**2
        whole = with_absorbed(leverage, posed.absorbed.leverage)
        fitted = solve_partialled(left[:, 0], left[:, 1], whole, *series.T)
        path.append(fitted.estimate(len(noise.partial)))
        if each == rank:
            influence = fitted.weights * fitted.errors
    return Adjustment(regression, dynamics, Estimate.stack(path), rank, influence, corrected)


def _directions(
    white: Floats, noisy: NoisyComponents, rank: int, regression: Regression, x: Floats
) -> tuple[Floats, bool]:
    """Orthonormalise whitened components in order, as rows, and correct for their noise."""
    error, spectrum = np.zeros(white.shape[1]), noisy.spectrum
    if gap := spectrum.gap:
        below = regression.noise.whiten(spectrum.vectors[regression.rows, gap : gap + NOISE_SAMPLE])
        error = noisy.shares(rank)
        some = error > 0
        gain = np.mean(np.sum(below**2, axis=0))
        error[some] = _correctable(gain * error[some], white[:, some], x) if some.any() else 0
    # The ridge lets a covariate repeat a component.
    root = linalg.cholesky(white.T @ white + np.diag(1e-12 - error))
    directions = blas.dtrsm(1.0, root, white, side=1, overwrite_b=True) if white.size else white
    return directions.T, bool(error.any())


def _correctable(error: Floats, components: Floats, x: Floats) -> Floats:
    """Return how much of the components' sums of squares to discount as measurement error.

    Noise in the components leaves part of the confounder unadjusted, and whitening amplifies it.
    """
    rest = residual(components, x[:, None] / np.linalg.norm(x))
    share = np.linalg.eigvalsh(np.linalg.pinv(rest.T @ rest) * np.sqrt(np.outer(error, error)))
    if np.median(share) < NEGLIGIBLE_NOISE * min(PRECISE_FROM / len(x), 1):
        return np.zeros_like(error)
    return error * min(1, MOST_NOISE / share.max())
