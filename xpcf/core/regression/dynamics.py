"""Choose what a regression adjusts for beyond the field at the same time.

Where persistence sits in the noise alone, whitening the static regression is right and efficient.
Where it sits in the state, the regression must hold the past instead: it is then a lag-augmented
local projection (Jordà 2005; Montiel Olea and Plagborg-Møller 2021).
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xpcf.core.arrays import Bools, Floats, fill, residual
from xpcf.core.regression import blocks as offers
from xpcf.core.regression.blocks import BEND, KINDS, SERIES, Block, Past
from xpcf.core.regression.double_selection import (
    CHEAP,
    FEWEST_DOF,
    Selection,
)
from xpcf.core.regression.persistence import Noise, fit_noise
from xpcf.core.regression.retests import (
    bends_beyond_noise,
    shapes_in_white_noise,
    whitening_suffices,
)
from xpcf.core.regression.samples import Samples
from xpcf.core.spectrum import Spectrum
from xpcf.errors import InputError

# With ``history`` given, so many components enter for each step; indices stand for the rest.
GIVEN_SIZE = 10


@dataclass(frozen=True)
class Dynamics:
    """The blocks that entered.

    Attributes
    ----------
    blocks : list of Block
    static : bool
        Whether the regression is to be whitened, or else holds the past.
    steps_tried : int
    noise : Noise or None
        The model of the noise, if choosing has fitted it already.
    """

    blocks: list[Block] = field(default_factory=list)
    static: bool = True
    steps_tried: int = 0
    noise: Noise | None = None

    def columns(self, samples: int) -> Floats:
        """Return the blocks side by side."""
        return np.hstack([np.empty((samples, 0)), *(block.columns for block in self.blocks)])

    def report(self) -> dict[str, Any]:
        """List the steps or harmonics of each kind that entered."""
        entered = {kind: sorted({b.step for b in self.blocks if b.kind == kind}) for kind in KINDS}
        return entered | {"steps_tried": self.steps_tried}

    def complete(self, samples: int) -> Bools:
        """Tell which samples have all of the past that entered."""
        return offers.complete(self.blocks, samples)


def _index_weights(samples: Samples, spectrum: Spectrum, rank: int) -> Floats:
    """Weigh the components to predict the treatments, and the outcome less their effect."""
    series, components = samples.series, spectrum.vectors[:, :rank]
    if samples.outcome is not None:
        rest = residual(residual(series, samples.controls), components)
        series[:, -1] -= series[:, :-1] @ np.linalg.lstsq(rest[:, :-1], rest[:, -1])[0]
    return offers.index_weights(series, components, spectrum.energy[:rank], samples)


def offer_shapes(
    samples: Samples, spectrum: Spectrum, rank: int, past: Past, bend: bool
) -> list[Block]:
    """List the seasonal and bent drivers that may enter, given ``rank`` components."""
    if not rank:
        return []
    components, sizes = spectrum.vectors[:, :rank], offers.tiers(rank, spectrum.closed)
    indices = components @ _index_weights(samples, spectrum, rank)
    return offers.shape_blocks(samples, components, indices, past.phase, sizes, bend)


def offer_past(
    samples: Samples, spectrum: Spectrum, rank: int, past: Past, history: int | None
) -> list[Block]:
    """List the earlier steps that may enter; those that must have a size."""
    # Above a gap the components are few, and their noise can be corrected for one by one.
    few = spectrum.closed or rank <= offers.TIERS[0]
    weights = None if few else _index_weights(samples, spectrum, rank)
    n = len(samples.steps)
    steps = offers.depth(n) if history is None else min(history, n)
    earlier = offers.past_blocks(past, steps, offers.tiers(rank, spectrum.closed), weights)
    if history:
        earlier = [replace(block, sizes=(_given_size(block),)) for block in earlier]
    for i, block in enumerate(earlier):
        # One step makes the errors of a projection uncorrelated, and costs next to nothing.
        if history or (past.horizon and (block.kind, block.step) == (SERIES, 1)):
            earlier[i] = replace(block, size=block.sizes[-1])
    return earlier


def _given_size(block: Block) -> int:
    return max(size for size in block.sizes if size <= max(GIVEN_SIZE, block.sizes[0]))


def choose_dynamics(
    samples: Samples,
    spectrum: Spectrum,
    rank: int,
    past: Past,
    history: int | None,
    shapes: Floats | None = None,
    bend: bool = True,
) -> Dynamics:
    """Choose the blocks, given ``rank`` components and any ``shapes`` of the treatment."""
    if history == 0:
        return Dynamics()
    n, components = len(samples.steps), spectrum.vectors[:, :rank]
    shapes = np.empty((n, 0)) if shapes is None else samples.absorbed.remove(shapes)
    if past.horizon:
        # The errors of a later outcome overlap, and would let in blocks that only fit them.
        present = past.series(0)[:, -1]
        known = np.isnan(present).mean() < CHEAP
        samples = replace(samples, outcome=fill(present) if known else None)
    offered = offer_past(samples, spectrum, rank, past, history)
    offered += offer_shapes(samples, spectrum, rank, past, bend)
    if history:
        require_room(offered, samples, rank, history)
    steps = history or offers.depth(n)
    base = samples.controls, components
    chosen = Selection(samples, base, shapes).choose(offered)
    earlier = [block for block in chosen if block.is_past]
    if len(earlier) < len(chosen):
        kinds = shapes_in_white_noise(samples, base, shapes, chosen)
        chosen = [block for block in chosen if block.is_past or block.kind in kinds]
    if spectrum.gap and not bends_beyond_noise(samples, spectrum, rank, chosen):
        chosen = [block for block in chosen if block.kind != BEND]
    if history or past.horizon:
        return Dynamics(chosen, False, steps)
    static = Dynamics([block for block in chosen if not block.is_past], True, steps)
    if not earlier:
        return static
    # The first step is tested even if it did not enter: whitening implies a past of its own.
    first = [replace(b, size=b.sizes[0]) for b in offered if b.is_past and b.step == 1]
    del offered
    design = samples.controls, static.columns(n), components
    noise = fit_noise(samples.outcome, (*design, samples.treatment, shapes), samples.steps)
    if noise.partial.size and whitening_suffices(samples, design, shapes, noise, earlier + first):
        return replace(static, noise=noise)
    return Dynamics(chosen, False, steps)


def require_room(offered: list[Block], samples: Samples, rank: int, history: int) -> None:
    """Refuse a ``history`` whose blocks leave too few samples."""
    n, given = len(samples.steps), Dynamics([block for block in offered if block.size])
    complete = int(given.complete(n).sum())
    spent = n - samples.dof + rank + sum(block.size for block in given.blocks)
    if complete - spent < FEWEST_DOF // 2:
        raise InputError(
            f"history={history} asks for too much: {complete} of the {n} samples have that much "
            f"of a past, and the regression has {spent} terms. Lower history= or rank=, or leave "
            "them out."
        )
