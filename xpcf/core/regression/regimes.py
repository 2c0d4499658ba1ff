"""Choose the design that a record gets: its controls, and how its memory and PCs are treated.

Where persistence sits in the noise alone, whitening the static regression is right and efficient.
Where it sits in the state, the regression must hold the past instead: it is then a lag-augmented
local projection (Jordà 2005; Montiel Olea and Plagborg-Møller 2021).
"""

from dataclasses import replace

import numpy as np
from scipy import special

from xpcf.core.arrays import Floats, fill, lagged_products, orthonormal, residual
from xpcf.core.regression.admission import foretold
from xpcf.core.regression.candidates import (
    BEND,
    FIELD,
    MEMORY,
    SENSITIVITY,
    SERIES,
    TIERS,
    Candidate,
    Past,
    depth,
    offer_past,
    offer_shapes,
)
from xpcf.core.regression.design import Adjustment, Design, Terms
from xpcf.core.regression.selection import CHEAP, FEWEST_DOF, log_pvalue, select
from xpcf.core.spectrum import Spectrum
from xpcf.errors import InputError

# So many PCs stand for a field that is not adjusted for in full, but at most one for every so many
# degrees of freedom: while a short record's controls are chosen, and untested in a response.
LEADING, DOF_PER_LEADING, DOF_PER_UNTESTED = 10, 5, 12
# This many PCs below a gap show how whitening amplifies the noise of the cells.
NOISE_SAMPLE = 50
# The level of the second tests. They use no more samples than this, to bound their memory.
RETEST_LEVEL, MOST_RETESTED = 0.01, 12_000


def design_for_effect(
    base: Design,
    causes: Floats,
    outcome: Floats,
    spectrum: Spectrum,
    rank: int | None,
    past: Past,
    history: int | None,
    bends: bool = True,
    untested: int = 0,
) -> Design:
    """Choose the design for one outcome. Without a ``rank``, the PCs are to be shrunk.

    ``causes`` holds the treatment, and then any functions of it through which it may act. So many
    ``untested`` steps of the two series' past enter in any case, and at a lag at least one.
    """
    untested = max(untested, int(past.horizon > 0))
    if rank is None:
        rank = min(LEADING, base.dof // DOF_PER_LEADING, len(spectrum))
        base = replace(base, adjustment=Adjustment.SHRUNK)
    design, chosen = base.given(spectrum.vectors[:, :rank]), []
    steps = depth(len(outcome)) if history is None else history
    if steps:
        offered = _offer_past(design, past, steps, spectrum, rank, history, untested)
        # The errors of a later outcome overlap, and would let in controls that only fit them.
        tested = None if past.horizon else outcome
        chosen = _select_for_effect(design, causes, tested, spectrum, past, offered, history, bends)
        chosen = [each if each.is_past else _beyond(each, design.components) for each in chosen]
    if not (steps and (history or untested)):
        static = _with(design, [each for each in chosen if not each.is_past], steps)
        static = static.whitened_for(outcome, causes)
        earlier = [each for each in chosen if each.is_past]
        if not earlier or (static.order and _whitening_suffices(static, causes, outcome, earlier)):
            return _with_noise(static, [], spectrum)
    design = replace(_with(design, chosen, steps), holds_past=True)
    return _with_noise(design, chosen, spectrum)


def _beyond(shape: Candidate, components: Floats) -> Candidate:
    """Take the straight part out of a driver's shape.

    It would stand in for the PCs where they are left out: in the effect by rank, and in measuring a
    confounder's strength.
    """
    return replace(shape, make=lambda size: residual(shape.make(size), components))


def designs_for_response(
    base: Design,
    treatments: Floats,
    spectrum: Spectrum,
    most: int,
    exact: bool,
    past: Past,
    history: int | None,
) -> tuple[Design, Design, Floats]:
    """Choose what all outcomes share, from what predicts the treatments.

    It has the ``most`` PCs if that is ``exact``, or if they stand above a gap. Otherwise it may
    take more of the field than its leading PCs. Second comes a lean design without those parts,
    and third what each foretells of each treatment, of shape (parts, samples).
    """
    vectors, (n, count) = spectrum.vectors, treatments.shape
    least = most if exact or spectrum.closed else min(most, LEADING, base.dof // DOF_PER_UNTESTED)
    leading, steps = base.given(vectors[:, :least]), depth(n) if history is None else history
    untested = own_steps(n, history, past.yearly)
    offered = _offer_past(leading, past, steps, spectrum, most, history, untested)
    if sizes := tuple(size - least for size in sorted({*TIERS, most}) if least < size <= most):
        offered.append(Candidate("rank", 1, lambda size: vectors[:, least : least + size], sizes))
    chosen = select(leading, treatments, count, False, offered)
    further = sum(each.size for each in chosen if each.kind == "rank")
    design = base.given(vectors[:, : least + further])
    chosen = [replace(each, sizes=(each.size,)) for each in chosen if each.kind != "rank"]
    if steps:
        # Only now, since they may hold no PC that is not adjusted for.
        chosen += _unless(history, offer_shapes(design, spectrum, past, treatments, True))
        chosen = select(design, treatments, count, False, chosen)
    design = _with_noise(_with(design, chosen, steps), chosen, spectrum)
    parts = [each.columns for each in chosen if each.of_field]
    parts += [vectors[:, least : least + further]] * bool(further)
    if not design.terms.series:
        design, parts = design.with_persistence_of(treatments[design.rows]), []
    design = replace(design, holds_past=bool(design.terms.series))
    if spectrum.closed or history or not parts:
        return design, design, np.empty((0, n))
    offered += offer_shapes(leading.given(None), spectrum, past, treatments, False)
    few = [each for each in offered if not each.of_field and each.kind != "rank"]
    few = select(leading, treatments, count, False, few)
    lean = replace(_with_noise(_with(leading, few, steps), few, spectrum), holds_past=True)
    # A varying memory holds an index of the field as well, which the lean design's lacks.
    parts += [each.columns for each in chosen if each.kind.endswith(MEMORY)]
    return design, lean, foretold(lean, treatments, parts)


def own_steps(samples: int, history: int | None, yearly: bool) -> int:
    """Return how many earlier steps of a response's treatments and outcome enter untested.

    Little of the climate is remembered for more than a year, and years are few.
    """
    return (1 if yearly else -(-depth(samples) // 2)) if history is None else history


def _offer_past(
    design: Design,
    past: Past,
    steps: int,
    spectrum: Spectrum,
    rank: int,
    history: int | None,
    untested: int,
) -> list[Candidate]:
    """Offer the past. All of a given ``history`` enters, and ``untested`` steps of the series.

    Errors at a lag rest on a treatment that its past leaves white, and those steps cost little.
    """
    n = len(design.steps)
    offered = offer_past(past, min(steps, n), spectrum, rank)
    for i, each in enumerate(offered):
        cheap = each.step == 1 or each.present.mean() >= 1 - CHEAP
        if history or (each.kind == SERIES and each.step <= untested and cheap):
            offered[i] = each.entered()
    if history:
        complete = int(np.logical_and.reduce([design.rows, *(c.present for c in offered)]).sum())
        spent = n - design.dof + sum(each.size for each in offered)
        if complete - spent < FEWEST_DOF // 2:
            raise InputError(
                f"history={history} asks for too much: {complete} of the {n} samples have that "
                f"much of a past, and the regression has {spent} terms. Lower history= or rank=, "
                "or leave them out."
            )
    return offered


def _unless(history: int | None, offered: list[Candidate]) -> list[Candidate]:
    """Offer no more of the past than a given ``history``."""
    return [each for each in offered if not (history and each.is_past)]


def _with(design: Design, chosen: list[Candidate], steps: int) -> Design:
    """Add candidates, on the samples that have them."""
    design = design.adding(*(each.columns for each in chosen if not each.is_past))
    entered = {a.kind: tuple(sorted({b.step for b in chosen if b.kind == a.kind})) for a in chosen}
    earlier = np.hstack([design.earlier, *(each.columns for each in chosen if each.is_past)])
    design = replace(design, earlier=earlier, terms=Terms(**entered, steps_tried=steps))
    return design.take(np.logical_and.reduce([design.rows, *(each.present for each in chosen)]))


def _with_noise(design: Design, chosen: list[Candidate], spectrum: Spectrum) -> Design:
    """Say how much of each PC is noise. That leaves part of a driver unadjusted; a gap shows it."""
    if not (spectrum.eigengap and design.components.size):
        return design
    below = spectrum.vectors[design.rows, spectrum.eigengap : spectrum.eigengap + NOISE_SAMPLE]
    noise = spectrum.noise_share * np.sum(design.prepare(below) ** 2) / below.shape[1]
    padded = np.pad(noise, (0, design.earlier.shape[1]))
    earlier = [padded[: each.size] * (each.kind == FIELD) for each in chosen if each.is_past]
    return replace(design, noise=np.concatenate([*earlier, noise]), adjustment=Adjustment.CORRECTED)


def _select_for_effect(
    design: Design,
    causes: Floats,
    outcome: Floats | None,
    spectrum: Spectrum,
    past: Past,
    offered: list[Candidate],
    history: int | None,
    bends: bool,
) -> list[Candidate]:
    """Select among the candidates, and doubt a driver that varies or bends."""
    series, pair = causes, causes[:, :1]
    if outcome is not None:
        x, y = design.given(None).residuals_given(np.c_[causes[:, 0], outcome], design.components).T
        series, pair = np.c_[causes, outcome], np.c_[pair, outcome - x @ y / (x @ x) * pair[:, 0]]
    offered = offered + _unless(history, offer_shapes(design, spectrum, past, pair, bends))
    chosen = select(design, series, 1, outcome is not None, offered)
    shapes = [each for each in chosen if not each.is_past and each.kind != SENSITIVITY]
    real = _shapes_in_white_noise(design, causes, outcome, shapes)
    chosen = [each for each in chosen if each not in shapes or each.kind in real]
    straight = [each for each in chosen if each.kind != BEND]
    if spectrum.eigengap and len(straight) < len(chosen):
        pair = causes[:, :1] if outcome is None else np.c_[causes[:, 0], outcome]
        return chosen if _bends_beyond_noise(design, pair, spectrum, straight, chosen) else straight
    return chosen


def _latest(design: Design) -> tuple[Design, slice]:
    n = len(design.steps)
    return design.take(np.arange(n) >= n - MOST_RETESTED), slice(-MOST_RETESTED, None)


def _shapes_in_white_noise(
    design: Design, causes: Floats, outcome: Floats | None, shapes: list[Candidate]
) -> set[str]:
    """Return the kinds of varying or bent driver that still predict a series once it is whitened.

    Any slow control seems to predict persistent noise, even beside the series' own past.
    """
    (design, last), kinds = _latest(design), set[str]()
    questions = [(design, causes[last, 0])]
    if outcome is not None:
        questions.append((design.adding(causes[last]), outcome[last]))
    for given, series in questions:
        if doubted := [each for each in shapes if each.kind not in kinds]:
            white = given.whitened_for(series)
            for each in doubted:
                rest, columns = white.residuals(series), white.residuals(each.columns[last])
                log = log_pvalue(rest, columns, [each.sizes[0], each.size], white.dof)
                kinds |= {each.kind} if log < np.log(RETEST_LEVEL / len(shapes)) else set()
    return kinds


def _bends_beyond_noise(
    design: Design,
    series: Floats,
    spectrum: Spectrum,
    straight: list[Candidate],
    bent: list[Candidate],
) -> bool:
    """Tell whether the bends explain more of either series than noise in the PCs could.

    Noisy PCs of skewed sources predict a straight driver along a bend. That noise is corrected for
    later, and to adjust for its bend too would correct for it twice.
    """
    designs = (_with(design, chosen, 0) for chosen in (straight, bent))
    before, after = (each.variance(series[each.rows]) for each in designs)
    shares = spectrum.noise_share[: design.components.shape[1]]
    slopes = design.components[:, : len(shares)].T @ design.given(None).residuals(series)
    return bool((before - after > shares @ slopes**2 / design.dof).any())


def _whitening_suffices(
    static: Design, causes: Floats, outcome: Floats, earlier: list[Candidate]
) -> bool:
    """Test that whitening leaves the past nothing to explain, in either series.

    A series is not tested against its own past, with which the controls give it a small false
    link. In its place, the two must have kept the same autocorrelation.
    """
    design, last = _latest(static)
    causes, outcome = design.residuals(causes[last]), design.residuals(outcome[last])
    slopes, x, given = np.linalg.lstsq(causes, outcome)[0], causes[:, 0], orthonormal(causes)
    y = residual(outcome, given)
    pair = np.array([x / np.linalg.norm(x), y / np.linalg.norm(y)])
    apart = np.ptp(lagged_products(pair, design.steps, 1)) * np.sqrt(design.dof / 2)
    logs = [np.log(2) + special.log_ndtr(-apart)]
    for each in earlier:
        for_x = for_y = residual(fill(each.columns[last]), design.basis)
        if each.kind == SERIES and each.size == len(slopes) + 1:
            for_x, for_y = for_x[:, -1:] - for_x[:, :-1] @ slopes[:, None], for_y[:, :-1]
        for series, columns in ((x, for_x), (y, residual(for_y, given))):
            logs.append(log_pvalue(series, columns, [columns.shape[1]], design.dof))
    return bool(min(logs) > np.log(RETEST_LEVEL))
