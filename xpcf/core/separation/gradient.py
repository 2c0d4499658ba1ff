"""GD-PCF: confounders fitted to the causal graph by stochastic gradient descent."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

import numpy as np

from xpcf.core.arrays import Floats, Ints, standardize
from xpcf.errors import InputError

# A step holds several matrices of batch x batch.
DEFAULT_BATCH_LIMIT = 100
BATCH_LIMIT = 2000
# The pass that separates the sources before roles are given to them.
SEPARATION_STEPS = 600
SEPARATION_BATCH = 50
SEPARATION_RATE = 0.03


@dataclass(frozen=True, kw_only=True)
class GradientSettings:
    """Settings of GD-PCF. The defaults are those of Mankovich et al. (2024), where they give one.

    The loss is
    ``error_weight * log(MSE) + independence_weight * log(HSIC) + information_weight * MI``.

    Parameters
    ----------
    steps : int
        Number of gradient steps, at least 10.
    learning_rate : float
        Multiplies the gradient in each step.
    batch_size : int, optional
        Samples in each step, from 10 to 2000; a shorter record is used whole. By default a tenth
        of the record, but at least 25 and at most 100. Time and memory grow with its square.
    ridge : float
        Penalty in the regressions of treatment and outcome. In kernel ridge regression it is
        multiplied by the batch size.
    error_weight : float
        Weight of the mean squared error of those regressions (the paper's gamma).
    independence_weight : float
        Weight of the dependences that the causal graph forbids (the paper's eta).
    information_weight : float
        Weight of the mutual information between the confounders and the other sources, which is
        estimated from their entropy. The paper has no such term: 0 gives its loss, started from
        the ICA sources unrefined.
    nonlinear : bool
        Use kernel ridge regression, so that confounders may act nonlinearly on both series.

    Raises
    ------
    InputError
        If a setting has the wrong type or is out of range.
    """

    steps: int = 3000
    learning_rate: float = 0.001
    batch_size: int | None = None
    ridge: float = 0.01
    error_weight: float = 1.0
    independence_weight: float = 1.0
    information_weight: float = 1.0
    nonlinear: bool = False

    def __post_init__(self) -> None:
        self._accept("steps", int, "an integer of at least 10", 10)
        if self.batch_size is not None:
            wanted = f"None or an integer from 10 to {BATCH_LIMIT}"
            self._accept("batch_size", int, wanted, 10, BATCH_LIMIT + 1)
        for name in ("learning_rate", "ridge"):
            self._accept(name, float, "a finite number above 0", np.nextafter(0, 1))
        for name in ("error_weight", "independence_weight", "information_weight"):
            self._accept(name, float, "a finite number of at least 0", 0)
        if not isinstance(self.nonlinear, bool):
            raise InputError(f"nonlinear must be True or False, but is {self.nonlinear!r}.")
        if self.error_weight == self.independence_weight == 0:
            raise InputError(
                "error_weight and independence_weight are both 0, so the loss ignores the "
                "treatment and the outcome. Make at least one of them positive."
            )

    def _accept(self, name: str, kind: type, wanted: str, low: float, high: float = inf) -> None:
        """Check a number, and store it as a built-in type so that it can be saved as JSON."""
        value = getattr(self, name)
        fits = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
        if not (fits and low <= value < high):
            raise InputError(f"{name} must be {wanted}, but is {value!r}.")
        object.__setattr__(self, name, kind(value))

    def batch_for(self, n_samples: int) -> int:
        """Return the batch size that a record of ``n_samples`` gets."""
        default = min(max(n_samples // 10, 25), DEFAULT_BATCH_LIMIT)
        return min(self.batch_size or default, n_samples)


@dataclass(frozen=True)
class Descent:
    """The end of a descent.

    Attributes
    ----------
    weights : ndarray of shape (components, confounders)
        ``scores @ weights`` are the confounders, of variance 1 and arbitrary sign, best first.
    loss : ndarray of shape (steps,)
        The loss on each step's batch.
    converged : bool
        Whether the confounders had stopped moving. It does not say that they are the true ones.
    """

    weights: Floats
    loss: Floats
    converged: bool


def descend(
    scores: Floats,
    treatment: Floats,
    outcome: Floats,
    start: Floats,
    *,
    settings: GradientSettings,
    seed: int,
    n_confounders: int = 1,
) -> Descent:
    """Fit confounders, an instrument and a cause of the outcome as combinations of ``scores``.

    Parameters
    ----------
    scores : ndarray of shape (samples, components)
        White principal components.
    treatment, outcome : ndarray of shape (samples,)
        With mean 0 and variance 1.
    start : ndarray of shape (components, components)
        The rotation that makes independent sources of ``scores``, with its columns in any order.
    settings : GradientSettings
        The loss and the steps.
    seed : int
        Fixes the batches.
    n_confounders : int
        How many confounders to fit. That many are returned whether or not the data hold them.

    Returns
    -------
    Descent

    Raises
    ------
    InputError
        If there are too few components, or the descent diverges.
    """
    n, k = scores.shape
    if n_confounders < 1:
        raise InputError(f"GD-PCF needs n_confounders of at least 1, but got {n_confounders}.")
    if k < n_confounders + 2:
        raise InputError(
            f"GD-PCF fits an instrument and a cause of the outcome beside {n_confounders} "
            f"confounder(s), so it needs {n_confounders + 2} components, but has {k}. "
            "Raise n_components, lower n_confounders, or use method='ica'."
        )
    # Importing JAX takes a second, which no other method should pay.
    from xpcf.core.separation import gradient_jax

    rng = np.random.default_rng(seed)
    if settings.information_weight > 0:
        # ICA often leaves an instrument mixed with a cause of the outcome. The mixture passes
        # every test for a confounder, and no descent from it finds the true one.
        batches = _batches(rng, n, min(n, SEPARATION_BATCH), SEPARATION_STEPS)
        path, _ = gradient_jax.minimize(
            gradient_jax.information_loss, start, (scores,), batches, SEPARATION_RATE
        )
        start = _unit(path[-SEPARATION_STEPS // 5 :].mean(axis=0))

    sources = scores @ start
    best = _rank(sources, treatment, outcome, settings.nonlinear)[:n_confounders]
    path, loss = gradient_jax.minimize(
        gradient_jax.nonlinear_loss if settings.nonlinear else gradient_jax.linear_loss,
        start @ _roles(sources, treatment, outcome, best),
        (scores, treatment, outcome),
        _batches(rng, n, settings.batch_for(n), settings.steps),
        settings.learning_rate,
        other_sources=np.delete(start, best, axis=1),
        ridge=settings.ridge,
        error_weight=settings.error_weight,
        independence_weight=settings.independence_weight,
        information_weight=settings.information_weight,
    )
    return _conclude(path[:, :, 2:], loss, settings)


def _unit(weights: Floats) -> Floats:
    return weights / np.linalg.norm(weights, axis=0)


def _batches(rng: np.random.Generator, n: int, size: int, steps: int) -> Ints:
    # A sample drawn twice in one batch would look like dependence.
    return np.array([rng.choice(n, size, replace=False) for _ in range(steps)])


def _roles(sources: Floats, treatment: Floats, outcome: Floats, confounders: Ints) -> Floats:
    """Combine the sources into a first instrument, cause of the outcome, and confounders."""
    to_treatment = np.linalg.lstsq(sources, treatment)[0]
    to_outcome = np.linalg.lstsq(np.column_stack([sources, treatment]), outcome)[0][:-1]
    to_treatment[confounders] = to_outcome[confounders] = 0
    return np.column_stack([to_treatment, to_outcome, np.eye(sources.shape[1])[:, confounders]])


def _rank(sources: Floats, treatment: Floats, outcome: Floats, nonlinear: bool) -> Ints:
    """Order the sources by the weaker of their links to the two series, strongest first."""
    on_treatment = _dependence(sources, treatment, nonlinear)
    on_outcome = _dependence(np.column_stack([sources, treatment]), outcome, nonlinear)[:-1]
    return np.argsort(-np.minimum(on_treatment, on_outcome))


def _dependence(causes: Floats, target: Floats, nonlinear: bool) -> Floats:
    """Return the Wald statistic of each cause given all the others, in an additive model."""
    terms = causes[:, :, None]
    if nonlinear:
        terms = np.concatenate([terms, np.exp(-((terms - [-1, 0, 1]) ** 2))], axis=2)
    n, k, width = terms.shape
    design = standardize(terms.reshape(n, -1))
    # A penalty worth one sample keeps this defined when terms outnumber samples.
    inverse = np.linalg.inv(design.T @ design + np.eye(k * width))
    slopes = inverse @ (design.T @ target)
    variance = target @ (target - design @ slopes) / n
    covariances = np.einsum("iaib->iab", inverse.reshape(k, width, k, width))
    slopes = slopes.reshape(k, width)
    return np.einsum("ia,iab,ib->i", slopes, np.linalg.inv(covariances), slopes) / variance


def _conclude(path: Floats, loss: Floats, settings: GradientSettings) -> Descent:
    """Average the last fifth of the steps, and compare that with the fifth before."""
    if not (np.isfinite(loss).all() and np.isfinite(path).all()):
        raise InputError(
            "GD-PCF diverged: its loss is no longer finite. In GradientSettings, lower "
            f"learning_rate (now {settings.learning_rate:g}) "
            f"or raise ridge (now {settings.ridge:g})."
        )
    window = settings.steps // 5
    before, last = path[-2 * window : -window].mean(axis=0), path[-window:].mean(axis=0)
    # Unit vectors cannot blow up. They scatter instead, which shortens their mean.
    if np.linalg.norm(last, axis=0).min() < 0.9:
        raise InputError(
            "GD-PCF diverged: the confounders jump about from step to step. In GradientSettings, "
            f"lower learning_rate (now {settings.learning_rate:g})."
        )
    drift = np.linalg.norm(_unit(last) - _unit(before), axis=0).max()
    # Scaled by the distance the steps could cover, lest a short or slow run pass for a settled one.
    tolerance = 0.1 * min(window * settings.learning_rate, 1)
    return Descent(_unit(last), loss, converged=bool(drift < tolerance))
