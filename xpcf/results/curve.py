"""The result of a dose-response estimate."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf import plot
from xpcf.core import kernels
from xpcf.errors import InputError
from xpcf.options import treatment_values
from xpcf.results.base import Result
from xpcf.results.summaries.curve import of_curve
from xpcf.results.summaries.layout import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CurveResult(Result):
    """The mean outcome that each value of the treatment would bring about.

    Made by `xpcf.dose_response`. It is frozen and in memory.
    """

    kind = "curve"
    _model: kernels.Curve

    @property
    def curve(self) -> xr.Dataset:
        """``estimate, lower, upper, unadjusted`` and ``support``, along ``treatment``.

        ``attrs["band"]`` is ``"confidence"``, or ``"variability"`` if the band leaves out a bias:
        that of regularisation, or of noise in a lone series. With such a series as the proxy, the
        back door has ``skpv`` beside it. ``support`` counts the samples near each value.
        """
        return self._member("curve")

    @property
    def samples(self) -> xr.Dataset:
        """The values that entered the fit, labelled by the field's time."""
        return self._member("samples")

    @property
    def tuning(self) -> dict[str, Any]:
        """The ``bandwidth`` and ``regularization`` used, and each kernel's rank and error."""
        return self.report["tuning"]

    def _summary(self) -> Summary:
        return of_curve(self._members, self._meta)

    def predict(self, values: ArrayLike) -> xr.DataArray:
        """Evaluate the curve.

        Parameters
        ----------
        values : array_like
            Treatment values. Beyond the observed range the curve is extrapolation.

        Returns
        -------
        xarray.DataArray
            The mean outcome along ``treatment``, or along the dimension of a DataArray.
        """
        at, curve = treatment_values(values, "values"), self._members["curve"]
        estimate = self._model.predict(at)
        if isinstance(values, xr.DataArray) and values.ndim == 1:
            coords, dims = values.coords, values.dims
            return xr.DataArray(estimate, coords, dims, "estimate", curve.estimate.attrs)
        coord = {"treatment": ("treatment", at, curve.treatment.attrs)}
        found = xr.DataArray(estimate, coord, "treatment", "estimate", curve.estimate.attrs)
        return found[0] if np.ndim(values) == 0 else found

    def bias_bound(self, xi: float) -> float:
        """Bound the bias that noise in the outcome gives SKPV and SPMMR.

        Parameters
        ----------
        xi : float
            Ξ of Xu and Gretton: how badly the outcome may blur the confounder. It is at least 1
            and cannot be estimated from the data.

        Returns
        -------
        float
            MΞ in the outcome's units, where M is the largest residual of the outcome.
        """
        if "noise_bound" not in self._meta["report"]:
            raise InputError(f"The bias bound needs method={kernels.named('single_proxy')}.")
        if not (isinstance(xi, Real) and 0 < float(xi) < np.inf):
            raise InputError(f"xi={xi!r} cannot be used; pass a positive number.")
        return self._meta["report"]["noise_bound"] * float(xi)

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the curve, its band and the unadjusted curve, marking where it is extrapolation.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot.curve(self.curve, self._members["samples"].treatment, ax)
