"""Second tests of the blocks that entered, against plainer explanations of what they fit."""

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, Ints, fill, orthonormal, residual
from xpcf.core.regression.blocks import BEND, SERIES, Block, complete
from xpcf.core.regression.double_selection import left_after, log_f_tail
from xpcf.core.regression.horizons import overlaps
from xpcf.core.regression.persistence import Noise, fit_noise
from xpcf.core.regression.samples import Samples
from xpcf.core.spectrum import Spectrum

# The level of each of these few tests.
LEVEL = 0.01
# They use no more samples than this, to bound their memory.
MOST_TESTED = 12_000


def shapes_in_white_noise(
    samples: Samples, base: tuple[Floats, ...], shapes: Floats, blocks: list[Block]
) -> set[str]:
    """Return the kinds of seasonal or bent driver that still predict a series once it is whitened.

    Any slow control seems to predict persistent noise, even beside the series' own past.
    """
    last, questions = slice(-MOST_TESTED, None), [(samples.treatment, base)]
    if samples.outcome is not None:
        questions.append((samples.outcome, (*base, samples.treatment, shapes)))
    doubted, kinds = [block for block in blocks if not block.is_past], set()
    for series, groups in questions:
        design = tuple(group[last] for group in groups)
        noise = fit_noise(series[last], design, samples.steps[last])
        basis = noise.basis(*design)
        rest = residual(noise.whiten(series[last]), basis)
        for block in doubted:
            columns = residual(noise.whiten(block.columns[last]), basis)
            sizes = np.unique([min(block.sizes[0], block.size), block.size])
            if _log_pvalues(rest, columns, sizes, samples.spare(basis)).min() < np.log(
                LEVEL / len(doubted)
            ):
                kinds.add(block.kind)
        if all(block.kind in kinds for block in doubted):
            break
    return kinds


def _log_pvalues(series: Floats, columns: Floats, sizes: Ints, dof: int) -> Floats:
    columns = columns / np.linalg.norm(columns, axis=0).clip(np.finfo(float).tiny)
    left = left_after(series[:, None], columns, sizes).ravel()
    return log_f_tail(left[1:] / left[0], sizes, dof)


def bends_beyond_noise(
    samples: Samples, spectrum: Spectrum, rank: int, blocks: list[Block]
) -> bool:
    """Tell whether the bends explain more of either series than noise in the components could.

    Noisy components of skewed sources predict a straight driver along a bend. That noise is
    corrected for later, and to adjust for its bend too would correct for it twice.
    """
    if all(block.kind != BEND for block in blocks):
        return False
    rows, components = complete(blocks, len(samples.steps)), spectrum.vectors[:, :rank]
    series, variances = samples.series[rows], []
    for each in ([block for block in blocks if block.kind != BEND], blocks):
        groups = samples.controls, components, *(block.columns for block in each)
        basis = orthonormal(*groups, through=lambda part: part[rows])
        variances.append(np.sum(residual(series, basis) ** 2, axis=0) / samples.spare(basis))
    shares = spectrum.noise_share[:rank]
    slopes = components[:, : len(shares)].T @ residual(samples.series, samples.controls)
    return bool((variances[0] - variances[1] > shares @ slopes**2 / samples.dof).any())


def whitening_suffices(
    samples: Samples, design: tuple[Floats, ...], shapes: Floats, noise: Noise, blocks: list[Block]
) -> bool:
    """Test that whitening leaves the past nothing to explain, in either series.

    A series is not tested against its own past, with which the controls give it a small false
    link. In its place, the two must have kept the same autocorrelation.
    """
    last = slice(-MOST_TESTED, None)
    steps = samples.steps[last]
    noise = Noise.at(noise.partial, steps)
    basis = noise.basis(*(group[last] for group in design))
    causes = residual(noise.whiten(np.c_[samples.treatment, shapes][last]), basis)
    outcome = residual(noise.whiten(samples.outcome[last]), basis)
    slopes, x, given = np.linalg.lstsq(causes, outcome)[0], causes[:, 0], orthonormal(causes)
    y, dof = residual(outcome, given), samples.spare(basis)
    pair = np.c_[x / np.linalg.norm(x), y / np.linalg.norm(y)]
    apart = np.ptp(overlaps(pair.T, steps, 1)) * np.sqrt(dof / 2)
    logs = [np.log(2) + special.log_ndtr(-apart)]
    # The indices are fitted to the series, which gives them the same false link.
    for block in (b for b in blocks if b.of_components or not b.uses_field):
        for_x = for_y = fill(block.columns[last])
        if block.kind == SERIES and block.size == len(slopes) + 1:
            for_x, for_y = for_x[:, -1:] - for_x[:, :-1] @ slopes[:, None], for_y[:, :-1]
        for series, columns in (
            (x, residual(for_x, basis)),
            (y, residual(residual(for_y, basis), given)),
        ):
            logs.append(_log_pvalues(series, columns, np.array(columns.shape[1:]), dof).item())
    return bool(min(logs) > np.log(LEVEL))
