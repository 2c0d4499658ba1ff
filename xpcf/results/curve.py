"""The result of a dose-response estimate."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf.core import kernels
from xpcf.core.arrays import Floats
from xpcf.core.regression.solver import Estimate
from xpcf.errors import InputError
from xpcf.options import treatment_values
from xpcf.plot import estimates
from xpcf.results import tables
from xpcf.results.base import Result
from xpcf.results.summaries.findings import of_curve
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
        first, second = treatment_values(a, "a"), treatment_values(b, "b")
        if np.ndim(a) and np.ndim(b) and len(first) != len(second):
            raise InputError(
                f"a has {len(first)} values and b has {len(second)}; give as many of each, or a "
                "single number for one of them."
            )
        values = np.array(np.broadcast_arrays(first, second))
        table = self._table(values, [1, -1], "difference", a=values[0], b=values[1])
        estimate = self._model.predict(values[0]) - self._model.predict(values[1])
        # An interval is stretched to hold its estimate, so it holds 0 if the fits differ in sign.
        table.pvalue.values[estimate * table.estimate.values < 0] = 1
        table.lower.values = np.minimum(table.lower.values, estimate)
        table.upper.values = np.maximum(table.upper.values, estimate)
        table.estimate.values = estimate
        if self._model.probability:
            table.lower.values, table.upper.values = np.clip([table.lower, table.upper], -1, 1)
        return table if np.ndim(a) or np.ndim(b) else table.isel(contrast=0)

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
        sizes, middle = treatment_values(size, "size"), treatment_values(centre, "centre")
        if np.ndim(centre):
            raise InputError(f"centre={centre!r} cannot be used; pass one number.")
        values = middle + np.outer([1, -1, 0], sizes)
        table = self._table(values, [1, 1, -2], "asymmetry", size=sizes)
        table.attrs["centre"] = middle.item()
        return table if np.ndim(size) else table.isel(contrast=0)

    def _table(self, at: Floats, weights: list[int], quantity: str, **labels: Floats) -> xr.Dataset:
        """Tabulate a weighted sum of the spline's values, for each column of ``at``."""
        spline, curve = self._spline, self._datasets["curve"]
        if "confidence" not in curve.attrs:
            raise InputError(
                "This curve was made with confidence=None, so it has no intervals; run "
                "dose_response again without that, or use predict() for the values alone."
            )
        x, y = curve.treatment.attrs, curve.estimate.attrs
        found = spline.contrast(at, np.array(weights, float))
        hint = " If it is not an anomaly, pass its neutral value as centre=." * ("size" in labels)
        known = np.where(_observed(spline.knots, at, curve.attrs["discrete"], hint), 1, np.nan)
        found = Estimate(found.value, found.stderr * known, found.dof)
        name = tables.outcome_name(y["long_name"], self._model.probability)
        attrs = y | {"long_name": f"{quantity} in {name}"}
        return xr.Dataset(
            tables.columns_of(found, ("contrast",), curve.attrs["confidence"], attrs),
            {name: ("contrast", label, x) for name, label in labels.items()},
            {"treatment": x["long_name"], "outcome": y["long_name"], "quantity": quantity}
            | {key: curve.attrs[key] for key in ("confidence", "band")},
        )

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
        return estimates.curve(
            self._with_seasons(self.curve), self._datasets["samples"].treatment, ax
        )


def _observed(knots: Floats, values: Floats, discrete: bool, hint: str) -> np.ndarray:
    """Tell which columns of ``values`` the data can speak for, and warn of the others."""
    # A value typed as 0.1 must find a level that was stored in single precision.
    seen = (np.abs(values[..., None] - knots) <= 1e-6 * np.ptp(knots)).any(axis=-1)
    where = f"only the values {', '.join(f'{knot:g}' for knot in knots)}"
    if not discrete:
        seen |= (knots[0] < values) & (values < knots[-1])
        where = f"values from {knots[0]:g} to {knots[-1]:g}"
    if not seen.all():
        warnings.warn(
            f"The treatment takes {where}, so there is no interval at {values[~seen][0]:g}.{hint}",
            stacklevel=4,
        )
    return np.asarray(seen.all(axis=0))
