"""What a linear fit found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf import plot
from xpcf.core.regression.effect import Regression
from xpcf.proxy.components import Patterns
from xpcf.results.base import Result
from xpcf.results.summaries.fit import of_fit
from xpcf.results.summaries.layout import Summary
from xpcf.study.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class FitFindings(Result):
    """What a fit found. `xpcf.FitResult` adds the questions that can be put to it."""

    kind = "fit"
    _study: Study
    _regression: Regression
    _patterns: Patterns

    @property
    def effect(self) -> xr.Dataset:
        """Scalars ``estimate, stderr, lower, upper, pvalue``, in outcome per treatment units."""
        return self.effects.sel(adjustment="all", drop=True)

    @property
    def effects(self) -> xr.Dataset:
        """The same along ``adjustment``: ``"none"``, ``"selected"`` and ``"all"`` (`effect`)."""
        return self._member("effects")

    @property
    def effect_by_rank(self) -> xr.Dataset:
        """The same along ``rank``, the number of principal components adjusted for."""
        return self._member("effect_by_rank")

    @property
    def effect_given_past(self) -> xr.Dataset | None:
        """If the field holds most of the treatment, the effect given only the field's past."""
        return self._member("effect_given_past") if "effect_given_past" in self._members else None

    @property
    def confounders(self) -> xr.DataArray:
        """The confounders, best first: of mean 0 and variance 1, rising with the treatment."""
        return self._member("confounders").confounders

    @property
    def loadings(self) -> xr.Dataset:
        """Each field's regression on each confounder, in its units per standard deviation."""
        return self._member("loadings")

    @property
    def components(self) -> xr.Dataset:
        """Every candidate: scores, coefficients, p-values, share of the bias, role, stability."""
        return self._member("components")

    @property
    def samples(self) -> xr.Dataset:
        """The values that entered the fit, labelled by the field's time."""
        return self._member("samples")

    @property
    def loss(self) -> xr.DataArray | None:
        """After gradient descent, the loss at each step, with the attribute ``converged``."""
        return self._member("descent").loss if "descent" in self._members else None

    @property
    def method(self) -> str:
        """The method that named the confounders; never ``"auto"``."""
        return self._meta["report"]["method"]

    def _summary(self) -> Summary:
        return of_fit(self._members, self._meta)

    def plot(self, *, ax: Any = None) -> "Figure":
        """Draw the first confounder's map and series, and the effects.

        Parameters
        ----------
        ax : matplotlib Axes or three of them, optional
            A subplot to divide, or axes for the map, the series and the effects.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot.overview(self.loadings, self.confounders, self.effects, ax)

    def plot_loadings(
        self,
        variable: str | None = None,
        confounder: int = 0,
        *,
        ax: "Axes | None" = None,
        **keywords: Any,
    ) -> "Figure":
        """Draw a confounder's map.

        Parameters
        ----------
        variable : str, optional
            Which field; by default the first.
        confounder : int
            Which confounder.
        ax : matplotlib Axes, optional
            Plain axes are replaced by a map; cartopy's keep their projection.
        **keywords
            A label for each further dimension, such as ``level=500``. By default the layer with
            the strongest loadings. Also ``cmap``, ``vmin``, ``vmax``, ``levels``, ``projection``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        at, style = plot.split_keywords(keywords)
        return plot.loadings(self.loadings, variable, confounder, at, ax, **style)

    def plot_confounders(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the confounders against time, on ``ax`` if given, and return the figure."""
        return plot.confounders(self.confounders, ax)

    def plot_effects(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the three effects and their intervals, on ``ax`` if given; return the figure."""
        return plot.effects(self.effects, ax)

    def plot_effect_by_rank(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `effect_by_rank`, on ``ax`` if given, and return the figure."""
        return plot.effect_by_rank(self.effect_by_rank, self.report["rank"], ax)

    def plot_graph(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the causal graph with its coefficients, on ``ax`` if given; return the figure."""
        chosen = self.components.sel(component=self.confounders.component.values)
        return plot.graph(chosen, self.effect, self.report["spread"], ax)
