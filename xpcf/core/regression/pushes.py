"""Choose the controls that all cells of a response share, from what predicts the treatments."""

from dataclasses import replace

import numpy as np

from xpcf.core.regression.blocks import SERIES, TIERS, Block, Past, depth
from xpcf.core.regression.double_selection import CHEAP, Selection
from xpcf.core.regression.dynamics import Dynamics, offer_past, offer_shapes, require_room
from xpcf.core.regression.samples import Samples
from xpcf.core.spectrum import Spectrum

# So many components enter untested, but at most one for every so many degrees of freedom.
LEADING, DOF_PER_COMPONENT = 10, 12
# The kind of the block that offers the other components.
_RANK = "rank"


def own_steps(samples: int, history: int | None) -> int:
    """Return how many earlier steps of treatments and outcome enter untested."""
    return -(-depth(samples) // 2) if history is None else history


def choose_for_treatments(
    samples: Samples, spectrum: Spectrum, most: int, past: Past, history: int | None, exact: bool
) -> tuple[Dynamics, int]:
    """Return the blocks, and a number of components: the ``most`` if that is ``exact``."""
    n, vectors = len(samples.steps), spectrum.vectors
    untested = min(most, LEADING, samples.dof // DOF_PER_COMPONENT)
    least = most if exact or spectrum.closed else untested

    def choose(offered: list[Block], rank: int) -> list[Block]:
        base = samples.controls, vectors[:, :rank]
        return Selection(samples, base, np.empty((n, 0))).choose(offered)

    offered = offer_past(samples, spectrum, most, past, history)
    for i, block in enumerate(offered):
        # The errors rest on a treatment that its past leaves white, and these steps cost little.
        if block.kind == SERIES and block.step <= own_steps(n, history):
            cheap = block.step == 1 or np.isnan(block.make(1)).mean() <= CHEAP
            offered[i] = replace(block, size=block.sizes[-1]) if cheap else block
    if history:
        require_room(offered, samples, least, history)
    if sizes := tuple(size - least for size in sorted({*TIERS, most}) if least < size <= most):
        offered.append(Block(_RANK, 1, lambda size: vectors[:, least : least + size], sizes, True))
    chosen = choose(offered, least)
    rank = least + sum(block.size for block in chosen if block.kind == _RANK)
    chosen = [replace(block, sizes=(block.size,)) for block in chosen if block.kind != _RANK]
    if history != 0:
        # Only now, since their indices may hold no component that is not adjusted for.
        chosen = choose(chosen + offer_shapes(samples, spectrum, rank, past, True), rank)
    return Dynamics(chosen, False, depth(n) if history is None else history), rank
