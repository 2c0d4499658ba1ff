"""The three scores that Mankovich et al. (2024) use to compare methods."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf.errors import InputError

__all__ = ["absolute_correlation", "absolute_error", "error_ratio"]


def absolute_correlation(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Measure how well a series is recovered, whatever its sign and scale.

    Parameters
    ----------
    estimate, truth : array_like
        One series each. Two DataArrays are matched by their labels.

    Returns
    -------
    float
        The absolute Pearson correlation.
    """
    if isinstance(estimate, xr.DataArray) and isinstance(truth, xr.DataArray):
        estimate, truth = xr.align(estimate, truth, join="inner")
    first, second = np.squeeze(np.asarray(estimate)), np.squeeze(np.asarray(truth))
    if first.ndim != 1 or first.shape != second.shape:
        raise InputError(
            f"Expected two series of one length, got shapes {first.shape} and {second.shape}; "
            "pick one confounder with .isel(confounder=0)."
        )
    return float(abs(np.corrcoef(first, second)[0, 1]))


def absolute_error(estimate: float, truth: float) -> float:
    """Measure how far an estimated effect is from the true one.

    Parameters
    ----------
    estimate, truth : float
        The two effects.

    Returns
    -------
    float
        The absolute difference.
    """
    return abs(float(estimate) - float(truth))


def error_ratio(estimate: float, baseline: float, truth: float) -> float:
    """Compare the error of an estimated effect with that of a baseline.

    Parameters
    ----------
    estimate, baseline, truth : float
        The three effects.

    Returns
    -------
    float
        Below 1 where ``estimate`` is the better; infinite where only the baseline is exact.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(absolute_error(estimate, truth), absolute_error(baseline, truth)))
