"""Ways to turn principal components into candidate confounders.

A method takes a `Search` and returns weights: ``search.scores @ weights`` are its candidates.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, lagged_pairs, residual

SOBI_LAGS = (1, 2, 3, 4, 6, 8, 12)
# Sources that can be separated are found well within this; the others would take forever.
ICA_STOP = {"max_iter": 100, "tol": 2e-4}
# The most passes of each iterative rotation, and the change at which it stops.
JACOBI_SWEEPS, JACOBI_ANGLE = 20, 1e-3
VARIMAX_STEPS, VARIMAX_GAIN = 500, 1e-10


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
        """Limit the search to some samples; also return the map from its weights to ours."""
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
    from sklearn import decomposition, exceptions  # Slower to import than most fits are to run.

    rng, rotations = np.random.default_rng(search.seed), []
    with warnings.catch_warnings():
        # Gaussian sources never converge, which the stability of the result reports.
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        for contrast in [_skewness, *[_log_cosh] * search.restarts]:
            start = rng.standard_normal((search.n_components,) * 2)
            model = decomposition.FastICA(whiten=False, fun=contrast, w_init=start, **ICA_STOP)
            rotations.append(model.fit(search.leading).components_.T)
    return search.embed(max(rotations, key=lambda r: negentropy(search.leading @ r).sum()))


def _skewness(sources: Floats) -> tuple[Floats, Floats]:
    return sources**2, 2 * sources.mean(axis=-1)


def _log_cosh(sources: Floats) -> tuple[Floats, Floats]:
    # The same as scikit-learn's own, which loops over the sources.
    slopes = np.tanh(sources, out=sources)
    return slopes, 1 - np.vecdot(slopes, slopes) / slopes.shape[-1]


def negentropy(sources: Floats) -> Floats:
    """Measure how far each column is from Gaussian, by one even and one odd moment."""
    even = np.log(np.cosh(sources.clip(-700, 700))).mean(axis=0) - 0.37457
    odd = (sources * np.exp(-(sources**2) / 2)).mean(axis=0)
    return 79.047 * even**2 + 7.4129 * odd**2  # Hyvärinen's (1998) approximation.


def lagged_covariances(scores: Floats, steps: Ints) -> Floats:
    """Return symmetric covariances at `SOBI_LAGS`, from pairs that truly lie so far apart.

    Each is scaled by the share of samples that have a partner, so thin lags count for little.
    """
    matrices = []
    for lag in SOBI_LAGS:
        early, late = lagged_pairs(steps, lag)
        product = scores[early].T @ scores[late] / len(steps)
        matrices.append((product + product.T) / 2)
    return np.array(matrices)


def sobi(search: Search) -> Floats:
    """Rotate to components that are uncorrelated at several lags (second-order separation)."""
    matrices = lagged_covariances(search.leading, search.steps)
    # Long lags are noisy where memory is short, so they get less say.
    return search.embed(joint_diagonalizer(matrices / np.reshape(SOBI_LAGS, (-1, 1, 1)) ** 1.5))


def joint_diagonalizer(matrices: Floats) -> Floats:
    """Return the rotation that makes a stack of symmetric matrices most nearly diagonal.

    This is the method of Cardoso and Souloumiac, started from the eigenvectors of their sum.
    """
    rotation = np.linalg.eigh(matrices.sum(axis=0))[1]
    stack = rotation.T @ matrices @ rotation
    for _ in range(JACOBI_SWEEPS):
        largest = 0.0
        for i, j in combinations(range(len(rotation)), 2):
            spread, off = stack[:, i, i] - stack[:, j, j], 2 * stack[:, i, j]
            angle = np.arctan2(2 * spread @ off, spread @ spread - off @ off) / 4
            largest = max(largest, abs(angle))
            if abs(angle) > JACOBI_ANGLE:
                cos, sin = np.cos(angle), np.sin(angle)
                givens, pair = np.array([[cos, -sin], [sin, cos]]), slice(i, j + 1, j - i)
                stack[:, :, pair] = stack[:, :, pair] @ givens
                stack[:, pair, :] = givens.T @ stack[:, pair, :]
                rotation[:, pair] = rotation[:, pair] @ givens
        if largest <= JACOBI_ANGLE:
            break
    return rotation


def varimax(search: Search) -> Floats:
    """Rotate to the most localised maps, whose squared loadings vary most."""
    loadings = search.patterns[: search.n_components].T
    rotation, criterion = np.eye(loadings.shape[1]), 0.0
    for _ in range(VARIMAX_STEPS):
        rotated = loadings @ rotation
        squares = rotated**2
        left, singular, right = np.linalg.svd(loadings.T @ (rotated * (squares - squares.mean(0))))
        rotation, previous, criterion = left @ right, criterion, singular.sum()
        if criterion <= previous * (1 + VARIMAX_GAIN):
            break
    return search.embed(rotation)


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
