"""Give each confounder the sign of a known index."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import xarray as xr

from xpcf.analyses.checks import compare
from xpcf.results.fit import FitFindings

Fit = TypeVar("Fit", bound=FitFindings)


def orient(fit: Fit, index: xr.DataArray) -> Fit:
    """Turn the confounders, or else the best candidate, that fall as ``index`` rises."""
    shown = fit._shown()[1].to_dataset(name="confounders")
    found = compare(replace(fit, _members={**fit._members, "confounders": shown}), index)
    return fit.flip(*np.flatnonzero(found.correlation.values < 0).tolist())
