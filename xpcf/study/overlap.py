"""Refuse a field that contains the treatment or the outcome, and warn if it nearly does."""

import contextlib
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.regression.design import Design
from xpcf.core.regression.diagnostics import REFUSE_BELOW, WARN_BELOW, beyond_field
from xpcf.errors import InputError, OverlapWarning
from xpcf.inputs.conventions import LATITUDE, LONGITUDE, find
from xpcf.inputs.space.boxes import Range, box_mask
from xpcf.proxy.components import Components
from xpcf.study.study import Study

# A series is traced to its cells through this many modes; fewer would agree by chance.
FEWEST_MODES, MOST_MODES = 10, 30
# The cosines at which it is taken for one cell, and for the mean of its box.
SAME_CELL, SAME_BOX = 1 - 1e-9, 0.98
# A series of which the field leaves less than this share is made of it, but for rounding.
MADE_OF = 1e-4
REMEDY = (
    "Leave its region out, with a margin, as in exclude={'lat': (-10, 10), 'lon': (160, 280)}, or "
    "let the field lead with field_lag=."
)


def check_overlap(study: Study, components: Components, *roles: str) -> list[str]:
    """Check the terms that have these roles, and return the warnings as notes."""
    notes = []
    for term in study.playing(*roles) if components.field.grids else ():
        values, what = term.values[study.rows], f"the {term.role} {term.name!r}"
        share = beyond_field(study.plain_design, values, components.spectrum.vectors)
        found = f"only {share:.1%} of its variance lies outside the field"
        source = _source(term.box, values, components)
        if source or share < REFUSE_BELOW:
            raise InputError(
                f"The field contains {what}: {source or found}. Adjusting for the field would "
                f"remove the very variation that shows the effect. {REMEDY}"
            )
        if share < WARN_BELOW:
            notes.append(
                f"The field nearly contains {what}: {found}. If the two measure the same thing, "
                f"the effect is not to be trusted. {REMEDY}"
            )
            warnings.warn(notes[-1], OverlapWarning, stacklevel=_callers_level())
    return notes


def part_of_field(
    design: Design, values: Floats, box: dict[str, Range] | None, components: Components
) -> str:
    """Say how a series is made of the field's own cells, if it is."""
    share = beyond_field(design, values, components.spectrum.vectors)
    return _source(box, values, components) or "it is a sum of its values" * (share < MADE_OF)


def _callers_level() -> int:
    """Count the frames up to the user's, which depends on the interface."""
    ours = str(Path(__file__).parents[1]), contextlib.__file__
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return [file.startswith(ours) for file in files].index(False)


def _source(box: dict[str, Range] | None, values: Floats, components: Components) -> str:
    """Say which cell or box of the field a series is. A short record hides that from a fit."""
    modes, field = components.modes, components.field
    if len(modes) < FEWEST_MODES:
        return ""
    k = min(len(modes), MOST_MODES)
    loadings = modes.vectors[:, :k].T @ values
    for grid, cells, maps in zip(
        field.grids, field.reduction.variables, components.leading_maps(k), strict=True
    ):
        if (_cosines(loadings, maps) > SAME_CELL).any():
            return f"it is a cell of {grid.name!r}"
        if box and all(find(grid, rule) is not None for rule in (LATITUDE, LONGITUDE)):
            inside = box_mask(grid, box).set_dims(grid.sizes).values.ravel()
            inside = inside & (cells.gain != 0)
            mean = maps[:, inside] @ cells.gain[inside, None] ** 2
            # Unscaled, any two series that load on the first mode would agree.
            size = np.sqrt(modes.energy[:k])
            if _cosines(loadings / size, mean / size[:, None])[0] > SAME_BOX:
                return f"it is a mean over cells of {grid.name!r}"
    return ""


def _cosines(vector: Floats, columns: np.ndarray) -> Floats:
    sizes = np.sqrt(np.einsum("ij,ij->j", columns, columns, dtype=float) * (vector @ vector))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.abs(np.einsum("i,ij->j", vector, columns, dtype=float)) / sizes
