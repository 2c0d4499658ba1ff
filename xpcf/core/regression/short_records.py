"""The effect in a record too short to span its field: every component is adjusted for in part."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from xpcf.core.regression.blocks import Past
from xpcf.core.regression.dynamics import Dynamics
from xpcf.core.regression.effect import Adjustment, pose_regression
from xpcf.core.regression.samples import Samples
from xpcf.core.regression.solver import LAG_COST, Estimate, sandwich_dof
from xpcf.core.spectrum import DEFAULT_CANDIDATES, RESOLVED, Spectrum
from xpcf.core.variance_components import weigh

# The past and the noise are judged beside one component for every so many degrees of freedom.
DOF_PER_COMPONENT = 5


def leading_count(samples: Samples, spectrum: Spectrum) -> int:
    """Return how many components stand for the field while the other controls are chosen."""
    return min(DEFAULT_CANDIDATES, samples.dof // DOF_PER_COMPONENT, len(spectrum))


def adjust_in_part(
    samples: Samples, spectrum: Spectrum, dynamics: Dynamics, past: Past
) -> Adjustment:
    """Estimate the effect by `weigh`, on what whitening and the controls leave of the field."""
    leading = spectrum.vectors[:, : leading_count(samples, spectrum)]
    regression = pose_regression(samples, leading, dynamics, past)
    posed, noise, vectors = regression.samples, regression.noise, spectrum.vectors[regression.rows]
    free = linalg.null_space(noise.basis(posed.controls, posed.absorbed.columns(len(vectors))).T)
    white = free.T @ noise.whiten(vectors)
    rotation, singular, _ = np.linalg.svd(white * np.sqrt(spectrum.energy))
    energy = np.append(singular**2, np.zeros(len(rotation) - len(singular)))
    energy[energy < RESOLVED * energy[0]] = 0
    axes = free @ rotation
    x, y = noise.whiten(posed.series).T @ axes
    found = weigh(x, y, energy)

    # The model takes the noise to be even. The sandwich says how far that understates the error.
    weights, kept = axes @ found.weights, found.outcome_kept
    errors = axes @ (kept * (y - found.value[-1] * x)) / np.sqrt(np.maximum(axes**2 @ kept, 1e-8))
    squares, even = weights**2, max(np.mean(errors**2), np.finfo(float).tiny)
    from_noise = min(even * squares.sum() / max(found.stderr[-1] ** 2, np.finfo(float).tiny), 1)
    factor = 1 + from_noise * (squares @ errors**2 / (even * squares.sum()) - 1)
    factor *= 1 + LAG_COST * len(noise.partial) / len(x)
    dof = sandwich_dof(squares, errors**2, len(errors) - len(x) + 1, len(errors))
    dof /= max(from_noise, 1e-3) ** 2
    path = Estimate(found.value, found.stderr * np.sqrt(factor), np.minimum(found.dof, dof))

    # The checks need whole components, so they get those that were discounted most.
    discount = 1 - np.minimum(found.treatment_kept, kept)
    shares = (rotation.T @ white) ** 2
    order = np.argsort(-(discount @ shares) / np.maximum(shares.sum(axis=0), RESOLVED))
    count = min(round(discount.sum()), len(x) // 2)
    regression = replace(
        regression, components=posed.absorbed.remove(vectors[:, np.sort(order[:count])])
    )
    rank, worth = len(found.value) - 1, float(discount.sum())
    return Adjustment(regression, dynamics, path, rank, weights * errors, worth=worth)
