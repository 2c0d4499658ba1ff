"""The result of `xpcf.response`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf.plot.responses import response
from xpcf.results.base import Result
from xpcf.results.summaries.findings import of_response
from xpcf.results.summaries.layout import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ResponseResult(Result):
    """What follows a push of one unit in a treatment, at each lag and in each place.

    Made by `xpcf.response`. It is frozen and in memory; what it holds are plain xarray objects.
    """

    kind = "response"

    @property
    def effect(self) -> xr.Dataset:
        """``estimate, stderr, lower, upper, pvalue`` and ``significant``, given the past.

        They lie along any ``treatment``, then ``lag`` and the outcome's own dimensions.
        ``significant`` holds the false discovery rate over the cells of each lag and treatment.
        """
        return self._dataset("effect")

    @property
    def unadjusted(self) -> xr.Dataset:
        """The same for the plain lagged regression on each treatment alone."""
        return self._dataset("unadjusted")

    @property
    def cumulative(self) -> xr.Dataset:
        """The same for the sum of `effect` over every lag from 0, whether asked for or not."""
        return self._dataset("cumulative")

    @property
    def counts(self) -> xr.DataArray:
        """The number of samples behind `effect`, at each lag and in each cell."""
        return self._dataset("counts").counts

    @property
    def area_share(self) -> xr.Dataset:
        """For each of the three tables, the share of the area with a response that passes."""
        return self._dataset("area_share")

    @property
    def samples(self) -> xr.Dataset:
        """The treatments and covariates that entered, labelled by the field's time."""
        return self._dataset("samples")

    def _summary(self) -> Summary:
        return of_response(self._datasets, self._meta)

    def plot(self, *, cumulative: bool = False, ax: Any = None, **keywords: Any) -> "Figure":
        """Draw lag curves, stippled maps or a forest plot, as the dimensions suggest.

        Parameters
        ----------
        cumulative : bool
            Draw `cumulative` in place of `effect`.
        ax : matplotlib Axes or a sequence of them, optional
            A subplot to divide, or axes for each panel.
        **keywords
            One label or several for any dimension, such as ``lag=[0, 3]`` or ``lat=50, lon=200``.
            Maps also take ``cmap``, ``vmin``, ``vmax``, ``levels``, ``extend`` and ``projection``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        both = {"adjusted": self.effect, "unadjusted": self.unadjusted}
        return response({"adjusted": self.cumulative} if cumulative else both, ax, keywords)
