"""How well a candidate is pinned down: does it come back when part of the record is left out."""

from dataclasses import replace

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.reductions import Problem, Reduction

FOLDS = 5


def refits(problem: Problem, reduction: Reduction) -> list[Floats]:
    """Repeat a reduction from a fresh start, leaving out each fifth of the record in turn."""
    fold = np.arange(len(problem.steps)) * FOLDS // len(problem.steps)
    found = []
    for left_out in range(FOLDS):
        rest, back = problem.restrict(fold != left_out)
        found.append(back @ reduction.weights(replace(rest, seed=problem.seed + 1 + left_out)))
    return found


def stability(weights: Floats, others: list[Floats]) -> Floats:
    """Return each candidate's median correlation with its best match in the ``others``."""
    # The scores are white, so a correlation of candidates is the cosine of their weights.
    unit = [w / np.linalg.norm(w, axis=0) for w in (weights, *others)]
    return np.median([np.abs(unit[0].T @ other).max(axis=1) for other in unit[1:]], axis=0)
