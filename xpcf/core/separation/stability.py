"""How well a candidate is pinned down: does it come back when part of the record is left out."""

from dataclasses import replace

import numpy as np

from xpcf.core.arrays import Bools, Floats
from xpcf.core.separation.methods import Method, Search, lagged_covariances, negentropy

FOLDS = 5


def refits(search: Search, method: Method) -> list[Floats]:
    """Repeat a method from a fresh start, leaving out each fifth of the record in turn."""
    fold = np.arange(len(search.steps)) * FOLDS // len(search.steps)
    found = []
    for left_out in range(FOLDS):
        rest, back = search.restrict(fold != left_out)
        found.append(back @ method.weights(replace(rest, seed=search.seed + 1 + left_out)))
    return found


def stability(weights: Floats, others: list[Floats]) -> Floats:
    """Return each candidate's median correlation with its best match in the ``others``."""
    # The scores are white, so a correlation of candidates is the cosine of their weights.
    unit = [w / np.linalg.norm(w, axis=0) for w in (weights, *others)]
    return np.median([np.abs(unit[0].T @ other).max(axis=1) for other in unit[1:]], axis=0)


def beyond_mixing(search: Search, weights: Floats, stable: Floats) -> Bools:
    """Tell which sources have links to both series too strong to be borrowed from other sources.

    A source lies about twice as far from the truth as from its refits; this allows three times.
    """
    links = np.abs(np.array([search.treatment, search.remainder]) @ search.scores @ weights)
    borrowed = 3 * np.arccos(stable.clip(max=1)) * links.max(axis=1, keepdims=True)
    return np.logical_and(*(links > borrowed))


def shape_identifies(search: Search, weights: Floats, source: int) -> bool:
    """Tell whether an ICA source, or else every other, is further from Gaussian than by chance.

    Among few Gaussian sources, a chance optimum survives leaving out a fifth of the record.
    """
    sources = search.scores @ weights
    memory = np.abs(np.diagonal(lagged_covariances(sources, search.steps)[0])).clip(max=0.99) ** 3
    # Chi-squared with 2 degrees of freedom for a fixed direction; the search adds about k.
    statistic = 2 * len(sources) * negentropy(sources) * (1 - memory) / (1 + memory)
    clear = statistic > search.n_components + 20
    return bool(clear[source] or np.delete(clear, source).all())


def memories_differ(search: Search) -> bool:
    """Tell whether the sources' lag-1 correlations differ by more than chance, as SOBI needs."""
    lagged, k = lagged_covariances(search.leading, search.steps)[0], search.n_components
    mean = np.trace(lagged) / k
    # If they are all alike, this is chi-squared with about k (k + 1) / 2 degrees of freedom.
    statistic = len(search.steps) * np.sum((lagged - mean * np.eye(k)) ** 2) / (1 - mean**2)
    return bool(statistic > k * (k + 1) + 10)
