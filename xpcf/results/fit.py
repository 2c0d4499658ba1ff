"""What a linear fit found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.plot import estimates, maps, series
from xpcf.proxy.components import Patterns
from xpcf.results.base import Result
from xpcf.results.summaries.facts import in_season
from xpcf.results.summaries.findings import of_fit
from xpcf.results.summaries.layout import Summary
from xpcf.study.study import FittedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class FitFindings(Result):
    """What a fit found. `xpcf.FitResult` adds the questions that can be put to it."""

    kind = "fit"
    _model: FittedModel
    _patterns: Patterns

    @property
    def effect(self) -> xr.Dataset:
        """Scalars ``estimate, stderr, lower, upper, pvalue``, in outcome per treatment units."""
        return self.effects.sel(adjustment="all", drop=True)

    @property
    def effects(self) -> xr.Dataset:
        """The same along ``adjustment``: ``"none"``, ``"selected"`` and ``"all"`` (`effect`)."""
        return self._dataset("effects")

    @property
    def effect_by_rank(self) -> xr.Dataset:
        """The same along ``rank``, the number of principal components adjusted for."""
        return self._dataset("effect_by_rank")

    @property
    def effect_given_past(self) -> xr.Dataset | None:
        """If the field holds most of the treatment, the effect given only the field's past."""
        return self._dataset("effect_given_past") if "effect_given_past" in self._datasets else None

    @property
    def confounders(self) -> xr.DataArray:
        """The confounders, best first, standardised. Each rises with the treatment; see `flip`."""
        return self._dataset("confounders").confounders

    @property
    def loadings(self) -> xr.Dataset:
        """Each field's regression on each confounder, in its units per standard deviation."""
        return self._dataset("loadings")

    @property
    def components(self) -> xr.Dataset:
        """Every candidate: scores, coefficients, p-values, share of the bias, role, stability."""
        return self._dataset("components")

    @property
    def samples(self) -> xr.Dataset:
        """The values that entered the fit, labelled by the field's time."""
        return self._dataset("samples")

    @property
    def loss(self) -> xr.DataArray | None:
        """After gradient descent, the loss at each step, with the attribute ``converged``."""
        return self._dataset("descent").loss if "descent" in self._datasets else None

    @property
    def method(self) -> str:
        """The method that named the confounders; never ``"auto"``."""
        return self._meta["report"]["method"]

    def _summary(self) -> Summary:
        return of_fit(self._datasets, self._meta)

    def _require_field(self) -> None:
        if not self._datasets["loadings"]:
            raise InputError("This fit had no field, so it has no confounders; fit with one.")

    def _shown(self) -> tuple[xr.Dataset, xr.DataArray]:
        """Return the maps and the series of the confounders or, if there are none, a candidate."""
        self._require_field()
        if "best_candidate" not in self._datasets:
            return self.loadings, self.confounders
        best = self._dataset("best_candidate")
        return best, self.components.scores.sel(component=best.component)

    def _names(self) -> list[str]:
        """Return what figures call those of `_shown`."""
        numbers = self._shown()[1].component.values
        roles = self._datasets["components"].role.sel(component=numbers).values
        lone = "the best candidate" if "best_candidate" in self._datasets else "the confounder"
        marks = {"confounder": "", "not tested": " (not tested)"}
        span = self._meta["report"]["span"]
        return [
            in_season(lone if len(roles) == 1 else f"confounder {i}", span)
            + marks.get(role, " (did not pass)")
            for i, role in enumerate(roles)
        ]

    def _rows(self) -> dict[str, xr.Dataset]:
        named = self.confounders.sizes["confounder"] > 0
        return estimates.effect_rows(
            self._with_seasons(self.effects), named, self.effect_given_past, bool(self.loadings)
        )

    def flip(self, *confounders: int) -> Self:
        """Turn the sign of confounders, to show El Niño in place of La Niña, say.

        A sign is a convention: no effect or test depends on it.

        Parameters
        ----------
        *confounders : int
            Which to turn. If none was found, 0 is the best candidate, which figures show.

        Returns
        -------
        FitResult
            A new result whose series, maps, coefficients and `transform` are all turned.
        """
        numbers = self._shown()[1].component.values
        for each in confounders:
            if not isinstance(each, Integral) or each not in range(len(numbers)):
                raise InputError(
                    f"There is no confounder {each!r} to flip; there are {len(numbers)}, counted "
                    "from 0. Give their numbers, as in flip(0) or flip(0, 2)."
                )
        mask = np.isin(np.arange(len(numbers)), confounders)
        datasets, patterns = dict(self._datasets), self._patterns
        table = datasets["components"]
        columns = table[["scores", "treatment_coefficient", "outcome_coefficient"]]
        columns = _negated(columns, np.isin(table.component, numbers[mask]), "component")
        datasets["components"] = table.assign(columns.data_vars)
        if "best_candidate" in datasets:
            datasets["best_candidate"] = _negated(datasets["best_candidate"], mask)
        else:
            datasets |= {key: _negated(datasets[key], mask) for key in ("confounders", "loadings")}
            offsets = _negated(patterns.offsets.to_dataset(), mask).offsets
            patterns = replace(patterns, weights=_negated(patterns.weights, mask), offsets=offsets)
        report = self.report
        if turned := sorted({*report.pop("flipped", ())} ^ {*map(int, confounders)}):
            report["flipped"] = turned
        meta = {**self._meta, "report": report}
        return replace(self, _meta=meta, _datasets=datasets, _patterns=patterns)

    def plot(
        self,
        *,
        variable: str | Sequence[str] | None = None,
        confounder: int | Sequence[int] | None = None,
        ax: Any = None,
        **keywords: Any,
    ) -> "Figure":
        """Draw each confounder's map in each field, its series, and the effects.

        If no confounder passed, the best candidate is drawn and marked as such. With no field, only
        the effects are.

        Parameters
        ----------
        variable, confounder : one or several, optional
            Which fields and which confounders. By default as many as make six maps.
        ax : matplotlib Axes or a sequence of them, optional
            A subplot to divide; three axes for the first map, its series and the effects; or axes
            for every map, every series and the effects.
        **keywords
            ``cmap``, ``vmin``, ``vmax``, ``levels``, ``extend`` and ``projection``, each for all
            maps or as a dict by field. A label for a further dimension, such as ``level=500``, or
            for the member of an ensemble to draw in bold, such as ``member=3``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if not self._datasets["loadings"]:
            return self.plot_effects(ax=ax)
        shown, names = self._shown(), self._names()
        return maps.overview(*shown, self._rows(), names, ax, variable, confounder, keywords)

    def plot_loadings(
        self,
        variable: str | None = None,
        confounder: int = 0,
        *,
        ax: "Axes | None" = None,
        **keywords: Any,
    ) -> "Figure":
        """Draw a confounder's map or, if none passed, the best candidate's, marked as such.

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
            the strongest loadings. Also the styles that `plot` takes.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return maps.loadings(self._shown()[0], self._names(), variable, confounder, ax, keywords)

    def plot_confounders(self, *, ax: "Axes | None" = None, **member: Any) -> "Figure":
        """Draw the confounders against time or, if none passed, the best candidate.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.
        **member
            The member of an ensemble to draw, such as ``member=3`` or ``model="a", member=3``. By
            default the first. A lone confounder is drawn over the range of all members.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return series.confounders(self._shown()[1], self._names(), ax, member)

    def plot_effects(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the effects and their intervals, on ``ax`` if given; return the figure."""
        return estimates.effects(self._rows(), ax)

    def plot_effect_by_rank(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `effect_by_rank`, on ``ax`` if given, and return the figure."""
        self._require_field()
        return estimates.effect_by_rank(
            self._with_seasons(self.effect_by_rank), self.report["rank"], ax
        )

    def plot_graph(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the causal graph with its coefficients, on ``ax`` if given; return the figure."""
        chosen = self.components.sel(component=self.confounders.component.values)
        return estimates.causal_diagram(
            chosen, self._with_seasons(self.effect), self.report["spread"], ax
        )


def _negated(ds: xr.Dataset, mask: np.ndarray, dim: str = "confounder") -> xr.Dataset:
    sign = xr.Variable(dim, np.where(mask, -1, 1).astype(np.int8))
    return ds.copy(data={n: v.values * sign.set_dims(v.dims).values for n, v in ds.items()})
