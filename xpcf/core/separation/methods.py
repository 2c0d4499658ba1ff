"""Ways to turn principal components into candidate confounders.

A method takes a `Search` and returns weights: ``search.scores @ weights`` are its candidates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, residual
from xpcf.core.separation.rotations import (
    independent_rotation,
    joint_diagonalizer,
    varimax_rotation,
)

SOBI_LAGS = (1, 2, 3, 4, 6, 8, 12)


@dataclass(frozen=True)
class Search:
    """What a method may look at.

    Attributes
    ----------
    scores : ndarray, shape (n, k)
        Principal components, uncorrelated and of variance 1.
    energy : ndarray, shape (k,)
        Their variances in the field.
    patterns : ndarray, shape (j, cells)
        Weighted maps of the first ``j >= n_components`` of them; only varimax needs any cells.
    n_components : int
        How many candidates to make.
    closed : bool
        Whether those components hold all of the signal, with only noise after them.
    treatment, outcome : ndarray, shape (n,)
        Standardised anomalies.
    remainder : ndarray, shape (n,)
        The outcome less the estimated effect of the treatment, standardised.
    steps : ndarray of int, shape (n,)
    seed, restarts : int
        For the methods that start at random.
    """

    scores: Floats
    energy: Floats
    patterns: Floats
    n_components: int
    closed: bool
    treatment: Floats
    outcome: Floats
    remainder: Floats
    steps: Ints
    seed: int
    restarts: int = 3

    @property
    def leading(self) -> Floats:
        """The components that a rotation mixes."""
        return self.scores[:, : self.n_components]

    def embed(self, rotation: Floats) -> Floats:
        """Turn weights on `leading` into weights on `scores`."""
        return np.eye(self.scores.shape[1], self.n_components) @ rotation

    def restrict(self, rows: Bools) -> tuple["Search", Floats]:
        """Pose the search on some samples; also return the map from its weights to ours."""
        k = min(self.scores.shape[1], self.n_components + 20)
        amplitude = np.sqrt(self.energy[:k])
        field = self.scores[rows, :k] * amplitude
        left, singular, right = np.linalg.svd(field - field.mean(axis=0), full_matrices=False)
        keep = int((singular > 1e-8 * singular[0]).sum())
        singular, right = singular[:keep] / np.sqrt(rows.sum()), right[:keep]
        back = np.eye(self.scores.shape[1], k) @ (amplitude[:, None] * right.T / singular)
        j = min(len(self.patterns), k)
        directions = right[: self.n_components, :j] / amplitude[:j]
        restricted = replace(
            self,
            scores=left[:, :keep] * np.sqrt(rows.sum()),
            energy=singular**2,
            patterns=singular[: self.n_components, None] * directions @ self.patterns[:j],
            n_components=min(self.n_components, keep),
            treatment=self.treatment[rows],
            outcome=self.outcome[rows],
            remainder=self.remainder[rows],
            steps=self.steps[rows],
            restarts=1,
        )
        return restricted, back


def pca(search: Search) -> Floats:
    """Keep the principal components as they are."""
    return search.embed(np.eye(search.n_components))


def pls(search: Search) -> Floats:
    """Find the two patterns that covary most with the pair of series (PLS-SVD)."""
    amplitude = np.sqrt(search.energy)[:, None]
    pair = np.column_stack([search.treatment, search.outcome])
    left = np.linalg.svd(amplitude * (search.scores.T @ pair), full_matrices=False)[0]
    return (amplitude * left)[:, : search.n_components]


def shared(search: Search) -> Floats:
    """Add the field's projection of the treatment to its projection of the rest of the outcome.

    Further modes repeat that in what the earlier ones leave.
    """
    k = search.scores.shape[1]
    # Where signal and noise separate, every signal component is as trustworthy as any other.
    trust = np.arange(k) < search.n_components if search.closed else search.energy
    trust = trust[:, None] / trust.max()
    pair = search.scores.T @ np.column_stack([search.treatment, search.remainder])
    modes = np.empty((k, 0))
    for _ in range(search.n_components):
        projections = residual(trust * residual(pair, modes), modes)
        sizes = np.linalg.norm(projections, axis=0)
        if sizes.min() > 1e-9 * np.linalg.norm(pair):
            first, second = (projections / sizes).T
            mode = first + np.copysign(1, first @ second) * second
        else:  # Nothing of the series is left; go on with what is left of the field.
            free = int(np.argmax(trust[:, 0] * (1 - np.sum(modes**2, axis=1))))
            mode = residual(np.eye(1, k, free)[0], modes)
        modes = np.column_stack([modes, mode / np.linalg.norm(mode)])
    return modes


def ica(search: Search) -> Floats:
    """Rotate to the most independent components: the best of a few FastICA runs.

    One run follows skewness. The usual contrast is even, so it can mistake the difference of two
    skewed sources for a source, and such a mixture passes every test for a confounder.
    """
    rng = np.random.default_rng(search.seed)
    k = search.n_components
    rotations = [
        independent_rotation(search.leading, skewed, rng.standard_normal((k, k)))
        for skewed in [True, *[False] * search.restarts]
    ]
    return search.embed(max(rotations, key=lambda r: negentropy(search.leading @ r).sum()))


def negentropy(sources: Floats) -> Floats:
    """Measure how far each column is from Gaussian, by one even and one odd moment."""
    even = (np.logaddexp(sources, -sources) - np.log(2)).mean(axis=0) - 0.37457
    odd = (sources * np.exp(-(sources**2) / 2)).mean(axis=0)
    return 79.047 * even**2 + 7.4129 * odd**2  # Hyvärinen's (1998) approximation.


def lagged_covariances(scores: Floats, steps: Ints) -> Floats:
    """Return symmetric covariances at `SOBI_LAGS`, from pairs that truly lie so far apart.

    Each is scaled by the share of samples that have a partner, so thin lags count for little.
    """
    matrices = []
    for lag in SOBI_LAGS:
        _, early, late = np.intersect1d(steps + lag, steps, assume_unique=True, return_indices=True)
        product = scores[early].T @ scores[late] / len(steps)
        matrices.append((product + product.T) / 2)
    return np.array(matrices)


def sobi(search: Search) -> Floats:
    """Rotate to components that are uncorrelated at several lags (second-order separation)."""
    matrices = lagged_covariances(search.leading, search.steps)
    # Long lags are noisy where memory is short, so they get less say.
    return search.embed(joint_diagonalizer(matrices / np.reshape(SOBI_LAGS, (-1, 1, 1)) ** 1.5))


def varimax(search: Search) -> Floats:
    """Rotate to the most localised maps."""
    return search.embed(varimax_rotation(search.patterns[: search.n_components].T))


@dataclass(frozen=True)
class Method:
    """A way to make candidates, and what the rest of the package must know of it.

    Attributes
    ----------
    weights : callable
    title : str
    fitted : bool
        Whether it is fitted to the two series, so that ordinary tests do not apply.
    ranked : bool
        Whether it returns its best candidate first.
    separates : bool
        Whether it estimates separate sources, each with traces of the others.
    descends : bool
        Whether gradient descent goes on from the weights.
    needs_maps : bool
    most : int or None
        The most candidates that it can make.
    """

    weights: Callable[[Search], Floats]
    title: str
    fitted: bool = False
    ranked: bool = False
    separates: bool = False
    descends: bool = False
    needs_maps: bool = False
    most: int | None = None


METHODS = {
    "pca": Method(pca, "unrotated EOFs"),
    "pls": Method(pls, "partial least squares", fitted=True, most=2),
    "shared": Method(shared, "the pattern most linked to both series", fitted=True, ranked=True),
    "ica": Method(ica, "EOFs rotated to independent components", separates=True),
    "sobi": Method(sobi, "EOFs rotated to differ in persistence", separates=True),
    "varimax": Method(varimax, "varimax-rotated EOFs", needs_maps=True),
    "gd": Method(ica, "gradient descent", fitted=True, ranked=True, descends=True),
}
