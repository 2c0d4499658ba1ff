"""The effect of a fit by member, season, label or running window. The field is not read."""

from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.timing import Timing
from xpcf.core.regression.groups import FEWEST, Groups
from xpcf.core.regression.solver import Estimate
from xpcf.errors import InputError
from xpcf.options import Question, check_integer
from xpcf.results import tables
from xpcf.results.fit import FitFindings
from xpcf.study.groups import Grouping, windows


def effect_by(fit: FitFindings, given: Any, window: int | None) -> xr.Dataset:
    """Tabulate the effect by group, with the p-value of there being no difference."""
    if (given is None) == (window is None):
        raise InputError("Pass either a group, as in effect_by('season'), or window=.")
    check_integer("window", window, 2, optional=True)
    study, rows = fit._study, fit._regression.design.rows
    model = Groups(fit._regression, fit._estimate, study.background.take(rows))
    shift = Timing.of(study.whole, Question.of(fit.settings)).field_shift
    if window is None:
        grouping = Grouping.of(given, study.axis, shift)
        group, grid = grouping.group[rows], grouping.grid
        estimates, homogeneity = model.estimate(group, grid.size)
        counts = np.bincount(group[group >= 0], minlength=grid.size)
    else:
        outside, grid, stretches = windows(study.axis, window, shift)
        estimates = Estimate.stack([model.estimate(each[rows], 2)[0][0] for each in outside])
        homogeneity = model.estimate(stretches[rows], int(stretches.max()) + 1)[1]
        counts = np.array([np.count_nonzero(each[rows] == 0) for each in outside])
    if np.isnan(estimates.value).all():
        raise InputError(
            f"No group has an effect: each needs {FEWEST} samples in which the treatment varies, "
            f"and the largest has {counts.max(initial=0)}. Use fewer groups, or a longer window."
        )
    table = tables.effects_on(grid, estimates, study, fit.settings["confidence"])
    test = {"long_name": "p-value for equal effects"}
    return table.assign(
        samples=grid.copy(data=counts.reshape(grid.shape)), homogeneity=((), homogeneity, test)
    )
