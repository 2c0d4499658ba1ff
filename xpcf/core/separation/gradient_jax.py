"""The losses of GD-PCF and the compiled loop that minimises them.

Weights are (component, latent) with unit columns, so that white scores give latents of variance 1.
In `pcf_loss` the latents are ordered: instrument, cause of the outcome only, confounders.
"""

from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from xpcf.core.arrays import Floats, Ints

Loss = Callable[..., Array]

# In standard deviations: narrow enough to see the edge of a skewed or bounded density.
DENSITY_BANDWIDTH = 0.3
# A series can be constant within a batch, as rainfall is in a dry spell.
TINY = 1e-12


def unit(weights: Array) -> Array:
    """Scale each column to length 1."""
    return weights / jnp.linalg.norm(weights, axis=0)


def gaussian_kernels(columns: Array, bandwidth: float) -> Array:
    """Return the Gram matrix of each column, as (column, sample, sample)."""
    series = columns.T / bandwidth
    return jnp.exp(-0.5 * (series[:, :, None] - series[:, None, :]) ** 2)


def hsic(columns: Array) -> Array:
    """Return the normalised HSIC of every pair of standardised columns."""
    kernels = gaussian_kernels(columns, 1.0)
    means = kernels.mean(axis=2, keepdims=True)
    centred = kernels - means - means.mT + means.mean(axis=1, keepdims=True)
    products = jnp.einsum("aij,bij->ab", centred, centred)
    norms = jnp.sqrt(jnp.diag(products) + TINY)
    return products / jnp.outer(norms, norms)


def entropy(columns: Array) -> Array:
    """Sum the kernel density estimates of the entropy of each column, up to a constant."""
    density = gaussian_kernels(columns, DENSITY_BANDWIDTH).mean(axis=2)
    return -jnp.log(density).mean(axis=1).sum()


def ridge_residual(causes: Array, target: Array, ridge: float) -> Array:
    """Return the residual of ridge regression with an intercept."""
    causes, target = causes - causes.mean(axis=0), target - target.mean()
    factor = cho_factor(causes.T @ causes + ridge * jnp.eye(causes.shape[1]))
    return target - causes @ cho_solve(factor, causes.T @ target)


def kernel_ridge_residual(causes: Array, target: Array, ridge: float) -> Array:
    """Return leave-one-out residuals under a constant, plus a linear, plus a Gaussian kernel.

    In-sample residuals would be near zero for any causes, since a batch is easily interpolated.
    """
    size, width = causes.shape
    inner = causes @ causes.T
    distances = jnp.diag(inner)[:, None] + jnp.diag(inner) - 2 * inner
    kernel = 1 + inner + jnp.exp(-0.5 * distances / width)
    inverse = cho_solve(cho_factor(kernel + size * ridge * jnp.eye(size)), jnp.eye(size))
    return inverse @ target / jnp.diag(inverse)


def information_loss(weights: Array, scores: Array) -> Array:
    """Estimate the mutual information of a full set of sources, up to a constant."""
    weights = unit(weights)
    return entropy(scores @ weights) - jnp.linalg.slogdet(weights).logabsdet


def pcf_loss(
    regress: Callable[[Array, Array, float], Array],
    weights: Array,
    scores: Array,
    treatment: Array,
    outcome: Array,
    *,
    other_sources: Array,
    ridge: float,
    error_weight: float,
    independence_weight: float,
    information_weight: float,
) -> Array:
    """Weigh the regressions' error, violations of the graph, and mixing in the confounders."""
    weights = unit(weights)
    latents = scores @ weights
    confounders = latents[:, 2:]
    miss_x = regress(jnp.column_stack([latents[:, 0], confounders]), treatment, ridge)
    miss_y = regress(jnp.column_stack([treatment, latents[:, 1], confounders]), outcome, ridge)

    # The treatment is a collider, so the instrument is independent of the outcome only given the
    # treatment and the confounders together: hence the residual of the full model.
    noise = miss_y / jnp.sqrt(miss_y.var() + TINY)
    table = hsic(jnp.column_stack([latents, treatment, noise]))
    dependence = jnp.triu(table[:-2, :-2], 1).sum() + table[1, -2] + table[0, -1]
    # Entropy alone would push a Gaussian confounder toward any other source. With the volume it
    # is the confounders' mutual information with the other sources, up to a constant.
    volume = jnp.linalg.slogdet(jnp.column_stack([weights[:, 2:], other_sources])).logabsdet
    return (
        error_weight * jnp.log(jnp.mean(miss_x**2 + miss_y**2) + TINY)
        + independence_weight * jnp.log(dependence + TINY)
        + information_weight * (entropy(confounders) - volume)
    )


# Made once, because the compiled loop is cached on the identity of its loss.
linear_loss = partial(pcf_loss, ridge_residual)
nonlinear_loss = partial(pcf_loss, kernel_ridge_residual)


def minimize(
    loss: Loss,
    start: Floats,
    data: tuple[Floats, ...],
    batches: Ints,
    rate: float,
    **options: float | Floats,
) -> tuple[Floats, Floats]:
    """Take one gradient step on ``loss(weights, *batch, **options)`` for each row of ``batches``.

    Returns the weights after each step, and the loss before it.
    """
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        path, history = _loop(loss, start, data, batches, rate, options)
        return np.array(path), np.array(history)


@partial(jax.jit, static_argnames="loss")
def _loop(
    loss: Loss,
    start: Array,
    data: tuple[Array, ...],
    batches: Array,
    rate: float,
    options: Mapping[str, Array],
) -> tuple[Array, Array]:
    def step(weights: Array, rows: Array) -> tuple[Array, tuple[Array, Array]]:
        value, slope = jax.value_and_grad(loss)(weights, *(d[rows] for d in data), **options)
        weights = unit(weights - rate * slope)
        return weights, (weights, value)

    return jax.lax.scan(step, unit(start), batches)[1]
