"""The result of `xpcf.explain`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf.plot.explanations import explanation
from xpcf.results.base import Result
from xpcf.results.summaries.explanations import of_explanation
from xpcf.results.summaries.facts import in_season
from xpcf.results.summaries.layout import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ExplainResult(Result):
    """The part of an outcome that goes with a field, and the rest. It is no causal effect.

    Made by `xpcf.explain`. It is frozen; what it holds are plain xarray objects.
    """

    kind = "explanation"

    @property
    def explained(self) -> xr.DataArray:
        """The anomaly that the field accounts for, with its trend. It is lazy if the outcome was.

        Each value was predicted without the block of years that it lies in.
        """
        return self._datasets["parts"].explained.copy()

    @property
    def residual(self) -> xr.DataArray:
        """The outcome less `explained`. It keeps the mean and the seasonal cycle."""
        return self._datasets["parts"].residual.copy()

    @property
    def skill(self) -> xr.DataArray:
        """The share of the variance about the smooth trend that is explained; near 0 if none is."""
        return self._dataset("cells").skill

    @property
    def trends(self) -> xr.Dataset:
        """``estimate, stderr, lower, upper, pvalue, significant`` of the trend per decade.

        They lie along ``part``, which is ``"total"``, ``"explained"`` and ``"residual"``.
        """
        return self._dataset("trends")

    @property
    def counts(self) -> xr.DataArray:
        """The number of samples behind `skill` and `trends`, in each cell."""
        return self._dataset("cells").counts

    def _summary(self) -> Summary:
        return of_explanation(self._datasets, self._meta)

    def plot(self, *, year: int | None = None, ax: Any = None, **keywords: Any) -> "Figure":
        """Draw a series with its two parts, or maps of the skill and of the three trends.

        Parameters
        ----------
        year : int, optional
            Draw that year's anomaly and its two parts instead.
        ax : matplotlib Axes or a sequence of them, optional
            A subplot to divide, or axes for each panel.
        **keywords
            A label for any dimension but time, such as ``lat=50, lon=10``; members are averaged
            unless one is chosen. Maps also take ``cmap``, ``vmin``, ``vmax``, ``levels``,
            ``extend`` and ``projection``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        time, parts = self._meta["report"]["explanation"]["dim"], self._datasets["parts"]
        trends = self.trends
        trends.attrs["outcome"] = in_season(trends.attrs["outcome"], self._meta["report"]["span"])
        return explanation(parts, self.skill, trends, time, year, ax, keywords)
