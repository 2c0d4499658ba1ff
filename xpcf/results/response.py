"""The result of `xpcf.response`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import xarray as xr

from xpcf.errors import InputError
from xpcf.plot.pathways import diagram
from xpcf.plot.responses import in_panels, response
from xpcf.results.base import Result
from xpcf.results.summaries.facts import in_season, seasons
from xpcf.results.summaries.layout import Summary
from xpcf.results.summaries.responses import of_response

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ResponseResult(Result):
    """What an event in a treatment does, at each lag and in each place.

    Made by `xpcf.response`. It is frozen and in memory; what it holds are plain xarray objects.
    """

    kind = "response"

    @property
    def effect(self) -> xr.Dataset:
        """The lagged regression, less what the past and reverse causation put into it.

        ``estimate, stderr, lower, upper, pvalue, significant`` and ``standardised`` lie along any
        ``treatment`` and groups, then ``lag`` and the outcome's own dimensions. ``significant``
        holds the false discovery rate over the cells of each map. ``guarded`` marks the cells that
        seem to act on the treatment. In a result that xpcf 0.2 saved, this is `impulse`.
        """
        return self._dataset("effect")

    @property
    def impulse(self) -> xr.Dataset:
        """The same for the push of a single step, or season. It is NaN at negative lags."""
        return self._dataset("impulse")

    @property
    def event(self) -> xr.DataArray | None:
        """The treatment's own course along ``lag``, 1 at lag 0. None if xpcf 0.2 saved it."""
        return self._dataset("event").event if "event" in self._datasets else None

    @property
    def unadjusted(self) -> xr.Dataset:
        """The same for the plain lagged regression on each treatment alone."""
        return self._dataset("unadjusted")

    @property
    def cumulative(self) -> xr.Dataset:
        """The same for the sum of `impulse` over every lag from 0, whether asked for or not."""
        return self._dataset("cumulative")

    @property
    def pathways(self) -> xr.Dataset | None:
        """With ``through``, the table of `effect` along ``path``; else None.

        The paths are ``"total"``, ``"direct"`` and each mediator, and the others add up to the
        first. ``to_mediator`` and ``from_mediator`` are a mediator's standardised links.
        """
        return self._dataset("pathways") if "pathways" in self._datasets else None

    @property
    def homogeneity(self) -> xr.DataArray | None:
        """With ``by``, the p-value for an equal `effect` in all groups; else None."""
        return self.effect.get("homogeneity")

    @property
    def counts(self) -> xr.DataArray:
        """The number of samples behind `effect`, at each lag and in each cell."""
        return self._dataset("counts").counts

    @property
    def area_share(self) -> xr.Dataset:
        """For each of the four tables, the share of the area with a response that passes."""
        return self._dataset("area_share")

    @property
    def samples(self) -> xr.Dataset:
        """The treatments and covariates that entered, labelled by the field's time."""
        return self._dataset("samples")

    def _summary(self) -> Summary:
        return of_response(self._datasets, self._meta)

    def plot(
        self,
        *,
        unadjusted: bool = False,
        impulse: bool = False,
        cumulative: bool = False,
        ax: Any = None,
        label: str | None = None,
        **keywords: Any,
    ) -> "Figure":
        """Draw lag curves, stippled maps or a forest plot, as the dimensions suggest.

        Parameters
        ----------
        unadjusted, impulse, cumulative : bool
            Draw that table in place of `effect`.
        ax : matplotlib Axes or a sequence of them, optional
            A subplot to divide, or axes for each panel. Curves join any that are there already.
        label : str, optional
            Draw the curve without the unadjusted one, in a colour of its own and under this name.
        **keywords
            One label or several for any dimension, such as ``lag=[0, 3]`` or ``lat=50, lon=200``.
            Maps also take ``cmap``, ``vmin``, ``vmax``, ``levels``, ``extend`` and ``projection``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        asked = {"unadjusted": unadjusted, "impulse": impulse, "cumulative": cumulative}
        if len(names := [name for name, wanted in asked.items() if wanted]) > 1:
            raise InputError(f"A figure shows one of {names}; call plot() once for each.")
        both = {"adjusted": self.effect, "unadjusted": self.unadjusted}
        tables = {name: self._dataset(name) for name in names} or both
        return self._drawn(tables, [], ax, keywords | {"label": label})

    def plot_pathways(self, *, ax: Any = None, **keywords: Any) -> "Figure":
        """Draw `pathways`: a diagram for one series, and otherwise a panel for each path.

        Parameters
        ----------
        ax, **keywords
            As in `plot`. A diagram is of one lag, treatment and group: by default, of those with
            the largest total.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if (table := self.pathways) is None:
            raise InputError("This response has no pathways; name its mediators with through=.")
        if self._cells or "path" in keywords:
            return self._drawn({"adjusted": table}, ["path"], ax, keywords)
        return diagram(self._with_seasons(table), ax, keywords)

    def _with_seasons(self, table: xr.Dataset) -> xr.Dataset:
        periods, name = self._meta["report"]["periods"], table.attrs["outcome"]
        season, _ = seasons(self._meta["report"])
        return table.assign_attrs(season=season, outcome=in_season(name, periods[name]))

    @property
    def _cells(self) -> set[Hashable]:
        """The outcome's own dimensions."""
        return set(self._datasets["counts"].dims) - {"lag", *self._meta["report"].get("by", ())}

    def _drawn(
        self, tables: dict[str, xr.Dataset], dims: list[str], ax: Any, keywords: dict[str, Any]
    ) -> "Figure":
        """Give each label of some ``dims`` its own panels, and each group if they have cells."""
        by = self._meta["report"].get("by", [])
        tables = {kind: self._with_seasons(table) for kind, table in tables.items()}
        dims = dims + by * bool(dims or self._cells or len(by) > 1)
        return in_panels(tables, dims, ax, keywords) if dims else response(tables, ax, keywords)
