"""A small causal effect variational autoencoder (Louizos et al. 2017), as a baseline.

A Gaussian latent generates the proxy, the treatment and, with the treatment, the outcome. The
curve is the outcome's decoder averaged over the samples' posterior latents.
"""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.example_libraries.optimizers import OptimizerState, adam
from jax.scipy.stats import norm

from xpcf.core.arrays import Floats

Layers = list[tuple[Array, Array]]
Networks = dict[str, Layers]

LATENTS, HIDDEN, BATCH, RATE = 2, 32, 128, 3e-3


def network(key: Array, inputs: int, outputs: int) -> Layers:
    """Start a network that gives a mean and a standard deviation for each output."""
    shapes = list(pairwise([inputs, HIDDEN, HIDDEN, 2 * outputs]))
    return [
        (jax.random.normal(part, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for part, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]


def gaussian(layers: Layers, *inputs: Array) -> tuple[Array, Array]:
    """Return a network's means and standard deviations."""
    hidden = jnp.hstack(inputs)
    for weights, bias in layers[:-1]:
        hidden = jax.nn.elu(hidden @ weights + bias)
    mean, scale = jnp.split(hidden @ layers[-1][0] + layers[-1][1], 2, axis=1)
    return mean, jax.nn.softplus(scale) + 0.01


def negative_elbo(networks: Networks, key: Array, w: Array, a: Array, y: Array) -> Array:
    mean, scale = gaussian(networks["encoder"], w, a, y)
    z = mean + scale * jax.random.normal(key, mean.shape)
    likelihood = (
        norm.logpdf(w, *gaussian(networks["proxy"], z)).sum()
        + norm.logpdf(a, *gaussian(networks["treatment"], z)).sum()
        + norm.logpdf(y, *gaussian(networks["outcome"], z, a)).sum()
    )
    divergence = ((mean**2 + scale**2 - 1) / 2 - jnp.log(scale)).sum()
    return (divergence - likelihood) / len(y)


@partial(jax.jit, static_argnames="steps")
def fit_and_predict(key: Array, w: Array, a: Array, y: Array, at: Array, steps: int) -> Array:
    keys, d = jax.random.split(key, 6), w.shape[1]
    networks = {
        "encoder": network(keys[0], d + 2, LATENTS),
        "proxy": network(keys[1], LATENTS, d),
        "treatment": network(keys[2], LATENTS, 1),
        "outcome": network(keys[3], LATENTS + 1, 1),
    }
    start, update, current = adam(RATE)

    def step(i: int, state: OptimizerState) -> OptimizerState:
        batch_key, noise_key = jax.random.split(jax.random.fold_in(keys[4], i))
        rows = jax.random.randint(batch_key, (BATCH,), 0, len(y))
        gradient = jax.grad(negative_elbo)(current(state), noise_key, w[rows], a[rows], y[rows])
        return update(i, gradient, state)

    networks = current(jax.lax.fori_loop(0, steps, step, start(networks)))
    mean, scale = gaussian(networks["encoder"], w, a, y)
    z = mean + scale * jax.random.normal(keys[5], mean.shape)
    return jax.vmap(lambda v: gaussian(networks["outcome"], z, jnp.full_like(a, v))[0].mean())(at)


def cevae_curve(
    treatment: Floats, outcome: Floats, proxy: Floats, at: Floats, *, steps: int, seed: int
) -> Floats:
    """Estimate the dose-response curve at the treatment values ``at``."""
    w = (proxy - proxy.mean(axis=0)) / proxy.std(axis=0).max()
    a, grid = ((values - treatment.mean()) / treatment.std() for values in (treatment, at))
    y = (outcome - outcome.mean()) / outcome.std()
    curve = fit_and_predict(jax.random.key(seed), w, a[:, None], y[:, None], grid, steps)
    return outcome.mean() + outcome.std() * np.asarray(curve, dtype=float)
