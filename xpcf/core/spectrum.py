"""Principal components of a matrix, and how many of them to use."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from xpcf.core.arrays import Bools, Floats, Ints, as_index
from xpcf.core.fixed_effects import Background
from xpcf.core.threads import Threads, blas_threads
from xpcf.errors import InputError

# The default rank grows past this only while signal leaks.
MAX_RANK = 300
# A leak of this over the root of the degrees of freedom biases the effect by a third of its error.
LEAK = 0.3
# At a gap the eigenvalues drop by this factor, which neighbours in a red spectrum seldom do.
GAP_DROP = 1.5
# Cell noise of uneven size reaches this far past the edge that even noise would have.
EDGE_ALLOWANCE = 1.4
# A noise floor cannot be told from signal on fewer degrees of freedom, or columns, than these.
FLOOR_DOF, FLOOR_COLUMNS = 10, 20
# Degrees of freedom that must remain for the effect and its error: always, and by default.
SPARE_DOF, DEFAULT_SPARE_DOF = 4, 6
# A source with less than this share of the first one's variance is not its equal.
COMPARABLE = 1e-3
# Shares of the first eigenvalue: what a Gram matrix resolves, and where rounded data may end.
RESOLVED, ROUNDING = 1e-11, 1e-6
# Past this many samples, enough components can be afforded to close the leak.
SHORT_RECORD = 200
# Components that take no more than this share of the degrees of freedom cost little precision.
CHEAP_SHARE = 0.2
DEFAULT_CANDIDATES, MAX_SOURCES = 10, 50
MIN_SAMPLES, MIN_DOF = 10, 8
# Components kept for later use: all of a small matrix, and twice MAX_RANK of a large one.
KEEP_ALL_UP_TO, KEEP_OF_LARGE = 1024, 600
# Up to this size it is faster to find every eigenvector, and takes little memory.
SOLVE_ALL_UP_TO = 1600


@dataclass(frozen=True)
class Spectrum:
    """The leading principal components of a samples-by-columns matrix.

    Attributes
    ----------
    vectors : ndarray, shape (n, k)
        Orthonormal time series.
    energy : ndarray, shape (k,)
        The sum of squares that each explains.
    total : float
        The sum of squares of the whole matrix.
    dof : int
        Samples, less what was fitted to remove mean, trend and season.
    columns : int
        Columns that vary.
    """

    vectors: Floats
    energy: Floats
    total: float
    dof: int
    columns: int

    def __len__(self) -> int:
        return len(self.energy)

    def scores(self, rank: int) -> Floats:
        """Return the leading components, each at its size in the field."""
        return self.vectors[:, :rank] * np.sqrt(self.energy[:rank])

    @cached_property
    def eigengap(self) -> int:
        """How many components stand clear of a flat noise floor; 0 if there is no such gap.

        A large drop alone is not enough: below El Niño lies more climate, not noise. What remains
        must also end where the Marchenko-Pastur law says that pure noise would.
        """
        most = min(len(self) - 1, MAX_RANK, self.dof - FLOOR_DOF, self.columns - FLOOR_COLUMNS)
        ranks = np.arange(1, most + 1)
        clear = self.energy[ranks - 1] >= GAP_DROP * self.energy[ranks]
        return int(ranks[clear & self._only_noise_after(ranks)].max(initial=0))

    def _only_noise_after(self, ranks: Ints) -> Bools:
        short, long = np.sort([self.dof - ranks, self.columns - ranks], axis=0)
        level = (self.total - np.append(0, self.energy.cumsum())[ranks]) / short
        return self.energy[ranks] <= EDGE_ALLOWANCE * level * (1 + np.sqrt(short / long)) ** 2

    def leak(self, rank: int | Ints) -> Floats:
        """Return the share of a typical cell's variance that gets past ``rank`` components.

        It is counted per degree of freedom, as it bears on the effect, and bias grows with it.
        """
        left = 1 - np.append(0, self.energy.cumsum())[rank] / self.total
        return np.maximum(left, 0) * self.dof / (self.dof - rank)

    @property
    def closed(self) -> bool:
        """Whether a few sources of comparable strength make up all of the signal."""
        return (
            0 < self.eigengap <= MAX_SOURCES
            and self.energy[self.eigengap - 1] > COMPARABLE * self.energy[0]
        )

    @property
    def too_short(self) -> bool:
        """Whether the samples are too few to adjust in full for a spectrum without a gap.

        A few components are cheap, and a flat spectrum tells nothing of where a driver lies.
        """
        if self.eigengap or len(self.vectors) > SHORT_RECORD or len(self) <= CHEAP_SHARE * self.dof:
            return False
        return self.columns < FLOOR_COLUMNS or not self._only_noise_after(np.array([0]))[0]

    @property
    def noise_share(self) -> Floats:
        """For each component above the gap, the share of its variance that is cell noise."""
        eigengap = self.eigengap
        noise = max(self.total - self.energy[:eigengap].sum(), 0) / (self.columns - eigengap)
        return noise / self.energy[:eigengap]

    def leaks(self, rank: int) -> bool:
        """Tell whether far more signal gets past ``rank`` components than the default allows."""
        if self.eigengap or not 0 < rank < len(self) or self._only_noise_after(np.array([rank]))[0]:
            return False
        return bool(self.leak(rank) > 2 * LEAK / np.sqrt(self.dof))

    def default_rank(self) -> int:
        """Return how many components the effect should adjust for.

        Without a gap it is a third of the samples, and more while climate signal still leaks past
        that could bias the effect by a third of its standard error.
        """
        least = min(len(self.vectors) // 3, self.dof // 2, MAX_RANK, len(self))
        most = min(2 * self.dof // 3, self.dof - DEFAULT_SPARE_DOF, KEEP_OF_LARGE, len(self))
        if self.eigengap or most <= least or self._only_noise_after(np.array([least]))[0]:
            return self.eigengap or least
        ranks = np.arange(least, most + 1)
        return int(ranks[self.leak(ranks) <= LEAK / np.sqrt(self.dof)].min(initial=most))

    def default_candidates(self) -> int:
        """Return how many components to search for confounders."""
        return self.eigengap if self.closed else min(DEFAULT_CANDIDATES, self.default_rank())


def require_samples(n: int, fitted: int, which: str) -> None:
    """Refuse ``n`` samples if too few remain after ``fitted`` terms for mean, trend and season."""
    if n < MIN_SAMPLES:
        raise InputError(
            f"Too few samples: {n} {which}, and at least {MIN_SAMPLES} are needed. "
            "Use a longer record."
        )
    if n - fitted < MIN_DOF:
        raise InputError(
            f"Too few samples: {n} {which}; mean, trend, season and covariates use up {fitted}, "
            f"and {MIN_DOF} must remain. Use a longer record or fewer covariates, or pass "
            "detrend='linear', or deseason=False if the data are anomalies."
        )


def check_components(keyword: str, wanted: int | None, dof: int, available: int) -> None:
    """Refuse more components than the field has, or than leave room to estimate an effect."""
    most = min(dof - SPARE_DOF, available)
    if wanted is not None and wanted > most:
        cause = (
            f"the samples leave {dof} degrees of freedom"
            if most < available
            else "the field offers no more"
        )
        raise InputError(
            f"{keyword}={wanted} asks for too many components: at most {most} are possible, since "
            f"{cause}. Pass {keyword}={most} or less, or leave it out."
        )


def decompose(anomalies: Floats, dof: int) -> Spectrum:
    """Find the principal components of ``anomalies`` through the smaller of its Gram matrices."""
    return _decompose(anomalies, dof)[0]


def _decompose(anomalies: Floats, dof: int) -> tuple[Spectrum, Floats | None]:
    """Also return the weights that make the components of the columns, if those are the fewer."""
    if not anomalies.size:
        return Spectrum(anomalies, np.empty(0), 0.0, dof, 0), None
    wide = anomalies.shape[0] <= anomalies.shape[1]
    gram = anomalies @ anomalies.T if wide else anomalies.T @ anomalies
    sizes = np.einsum("ij,ij->j", anomalies, anomalies) if wide else gram.diagonal()
    total, columns = float(gram.trace()), int((sizes > 1e-12 * sizes.max()).sum())
    energy, axes = _leading(gram, len(gram) if len(gram) <= KEEP_ALL_UP_TO else KEEP_OF_LARGE)
    keep = min(_numerical_rank(Spectrum(axes, energy, total, dof, columns)), dof)
    weights = None if wide else axes[:, :keep] / np.sqrt(energy[:keep])
    vectors = axes[:, :keep].copy() if weights is None else anomalies @ weights
    vectors *= (signs := _signs(vectors))
    found = Spectrum(vectors, energy[:keep], total, dof, columns)
    return found, None if weights is None else weights * signs


def _leading(gram: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues, in descending order, and their vectors."""
    if len(gram) <= SOLVE_ALL_UP_TO:
        energy, axes = np.linalg.eigh(gram)
    else:
        with blas_threads(Threads.BOTH):
            subset = len(gram) - count, len(gram) - 1
            energy, axes = linalg.eigh(gram.T, subset_by_index=subset, overwrite_a=True)
    return energy[::-1][:count], axes[:, ::-1][:, :count]


def restrict(whole: Spectrum, rows: Ints, background: Background) -> tuple[Spectrum, Floats]:
    """Redo a decomposition on some ``rows``, less their own ``background``.

    Also return the new vectors as combinations of the old, before that removal.
    """
    amplitude = np.sqrt(whole.energy)
    anomalies = background.remove(whole.vectors[as_index(rows)])
    anomalies *= amplitude
    part, weights = _decompose(anomalies, len(rows) - background.rank)
    beyond = max(whole.total - whole.energy.sum(), 0) * part.dof / whole.dof
    weights = anomalies.T @ part.vectors / part.energy if weights is None else weights
    part = replace(part, total=part.total + beyond, columns=whole.columns)
    return part, amplitude[:, None] * weights


def fix_signs(vectors: Floats) -> Floats:
    """Sign each column so that its largest entry is positive, whatever the solver chose."""
    return vectors * _signs(vectors)


def _signs(vectors: Floats) -> Floats:
    return np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1.0, -1.0)


def _numerical_rank(spectrum: Spectrum) -> int:
    """Count components, leaving out those that only hold the rounding of a low-rank field.

    Rounding is flat. After one huge component, such as a bad cell makes, lies the whole climate.
    """
    energy = spectrum.energy[spectrum.energy > RESOLVED * spectrum.energy[0]]
    ranks = np.arange(1, min(len(energy), spectrum.dof, spectrum.columns))
    ranks = ranks[energy[ranks] < np.minimum(ROUNDING * energy[0], COMPARABLE * energy[ranks - 1])]
    return int(ranks[spectrum._only_noise_after(ranks)].min(initial=len(energy)))
