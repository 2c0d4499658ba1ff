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
from xpcf.results import contrasts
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
        return self._dataset("curve")

    @property
    def samples(self) -> xr.Dataset:
        """The values that entered the fit, labelled by the field's time."""
        return self._dataset("samples")

    @property
    def tuning(self) -> dict[str, Any]:
        """The ``bandwidth`` and ``regularization`` used, and each kernel's rank and error."""
        return self.report["tuning"]

    def _summary(self) -> Summary:
        return of_curve(self._datasets, self._meta, self._model.spline)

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
        at, curve = treatment_values(values, "values"), self._datasets["curve"]
        estimate = self._model.predict(at)
        if isinstance(values, xr.DataArray) and values.ndim == 1:
            coords, dims = values.coords, values.dims
            return xr.DataArray(estimate, coords, dims, "estimate", curve.estimate.attrs)
        coord = {"treatment": ("treatment", at, curve.treatment.attrs)}
        found = xr.DataArray(estimate, coord, "treatment", "estimate", curve.estimate.attrs)
        return found[0] if np.ndim(values) == 0 else found

    def contrast(self, a: ArrayLike, b: ArrayLike) -> xr.Dataset:
        """Compare the mean outcome at two values of the treatment: f(a) - f(b).

        The estimate is read off the curve. The interval and the p-value also allow for what
        smoothing has rounded off, so the interval need not be centred on the estimate.

        Parameters
        ----------
        a, b : float or array_like
            Treatment values: two numbers, two lists of one length, or a list and a number.

        Returns
        -------
        xarray.Dataset
            ``estimate, stderr, lower, upper`` and ``pvalue``; for lists, along ``contrast``.
            Beyond the observed range, or between the levels of a discrete treatment, there is
            only an estimate, and a warning.

        Raises
        ------
        InputError
            If the method is not the back door or ``"unadjusted"``, or ``confidence`` was None.
        """
        return contrasts.difference(self._model, self._spline, self._datasets["curve"], a, b)

    def asymmetry(self, size: ArrayLike, *, centre: float = 0.0) -> xr.Dataset:
        """Add the responses to two opposite departures: f(size) + f(-size) - 2 f(0).

        It is 0 if they mirror each other, as El Niño's and La Niña's would on a straight line.
        Smoothing rounds off a kink, so this is estimated without it, and is often larger than the
        plotted curve suggests.

        Parameters
        ----------
        size : float or array_like
            How far the treatment departs from ``centre``, in its own units.
        centre : float, optional
            The neutral value of a treatment that is not an anomaly.

        Returns
        -------
        xarray.Dataset
            The table of `contrast`, with the same limits.
        """
        return contrasts.asymmetry(self._spline, self._datasets["curve"], size, centre)

    @property
    def linearity(self) -> float:
        """The p-value against a straight line; NaN if the treatment has only two values.

        A small value is evidence of a bend; a large one does not show that there is none. Only
        the back door and ``"unadjusted"`` have this test, and other methods raise `InputError`.
        """
        return self._spline.linearity

    @property
    def _spline(self) -> kernels.Spline:
        if self._model.spline is not None:
            return self._model.spline
        method = self._meta["report"]["method"]
        if kernels.METHODS[method].instrument:
            raise InputError(
                f"method={method!r} has a bias of unknown size, so its contrasts and bends cannot "
                f"be tested. Use method={kernels.BACK_DOOR!r}, or predict() for the values alone."
            )
        raise InputError(
            "This curve was saved by xpcf 0.1.0, without what its contrasts and bends are tested "
            "with; run dose_response again, or use predict() for the values alone."
        )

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
        return plot.curve(self.curve, self._datasets["samples"].treatment, ax)
