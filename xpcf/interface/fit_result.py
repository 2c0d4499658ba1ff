"""The result of a fit, with the further questions that it can answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf.analyses import checks
from xpcf.analyses.dose_response import curve_of_fit
from xpcf.core.damage import Screening
from xpcf.core.kernels import BACK_DOOR
from xpcf.errors import InputError
from xpcf.inputs.collection import Fields, like_fitted
from xpcf.inputs.series import SeriesLike, as_series
from xpcf.options import CurveOptions, FieldOptions, Question, check_integer, refusing
from xpcf.plot.estimates import among_members, effect_by, placebo, sensitivity
from xpcf.plot.series import comparison
from xpcf.proxy.transform import Fitted, transform
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitFindings
from xpcf.study.season_means import in_fitted_season

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(FitFindings):
    """The confounders of two series, their maps, and the effect of one series on the other.

    Made by `xpcf.fit`. It is frozen and in memory; what it holds are plain xarray objects.
    """

    def transform(self, data: Fields, *, progress: bool | None = None) -> xr.DataArray:
        """Find the confounders in new data, with the fitted weights, mask, trend and climatology.

        After the fit of an ensemble, the new data lose their own mean, trend and seasonal cycle, so
        a model's pattern can be applied to observations.

        Parameters
        ----------
        data : xarray.Dataset, xarray.DataArray, or a list, dict or DataTree of them
            The same variables, cells, units and frequency as in the fit, with or without members.
            After a fit with ``season``, monthly or daily data are averaged over the field's months.
        progress : bool, optional
            As in `xpcf.fit`.

        Returns
        -------
        xarray.DataArray
            Like `confounders`; NaN at steps that are mostly missing.
        """
        self._require_field()
        screened = all(field.get("screened", True) for field in self.report["fields"].values())
        screening = Screening.of(screened, only_adjusts=True)
        study, max_gaps = self._model.study, self.settings.get("max_gaps", FieldOptions.max_gaps)
        fitted = Fitted(self._patterns, study.whole, study.baseline, screening, max_gaps)
        data = like_fitted(data, self._patterns.weights, study.whole)
        if self.settings.get("season"):
            data = in_fitted_season(data, fitted)
        found = transform(data, fitted, progress)
        like = self._datasets["confounders"].confounders
        return found.assign_coords(component=like.component).assign_attrs(like.attrs)

    def effect_by(self, group: Any = None, *, window: int | None = None) -> xr.Dataset:
        """Estimate the effect in groups of samples, which share the fit's adjustment.

        Parameters
        ----------
        group : str, list of str, xarray.DataArray or pandas.Series, optional
            ``"season"`` or ``"month"`` of the treatment, a dimension or coordinate of an ensemble's
            members, or a list of these. Or labels along time, members or both; those of years
            hold for their months. Labels that are made from the outcome bias the effects.
        window : int, optional
            In place of ``group``, running windows of so many steps, labelled by their middle.

        Returns
        -------
        xarray.Dataset
            The table of `effect` along a dimension of that name, NaN where a group has under ten
            ``samples``. The scalar ``homogeneity`` is the p-value for equal effects; for windows it
            compares stretches of about that length which do not overlap.
        """
        return checks.effect_by(
            self._model, group, window, Question.of(self.settings), self.settings["confidence"]
        )

    def sensitivity(self) -> xr.Dataset:
        """Ask how strong a confounder outside the field must be to explain the effect away.

        Returns
        -------
        xarray.Dataset
            ``robustness_value`` is the share of the remaining variance of both series that it
            must explain, and ``robustness_value_interval`` the share that takes the interval to
            zero. ``found_treatment_r2`` and ``found_outcome_r2`` bound the shares of one as strong
            as the strongest found. ``estimate`` is the effect for each pair of shares.
        """
        return checks.sensitivity(self._model, self.confounders, self.settings["confidence"])

    def placebo(self, draws: int = 999, *, random_state: int = 0) -> xr.Dataset:
        """Re-estimate the effect with surrogate treatments that keep the autocorrelation.

        Parameters
        ----------
        draws : int
            The number of surrogates.
        random_state : int
            Seed.

        Returns
        -------
        xarray.Dataset
            ``null`` along ``draw`` with its range ``lower`` to ``upper``, the real ``estimate``,
            and its two-sided ``pvalue`` among them.
        """
        check_integer("draws", draws, 1)
        return checks.placebo(self._model, self.effect, draws, random_state)

    def compare(self, index: SeriesLike) -> xr.Dataset:
        """Compare the confounders with a known index, less the same trend and season.

        Parameters
        ----------
        index : xarray.DataArray or pandas.Series
            Matched to the field's time by calendar period.

        Returns
        -------
        xarray.Dataset
            ``correlation`` with each confounder, the share ``variance_explained`` by all of them,
            the number of shared ``samples``, and the standardised ``index``.
        """
        return self._compare(self.confounders, index)

    def _compare(self, series: xr.DataArray, index: SeriesLike) -> xr.Dataset:
        self._require_field()
        question = Question.of(self.settings | {"field_lag": 0})
        return checks.compare(
            self._model, series, as_series(index, xr.Dataset(), "index"), question
        )

    def orient(self, index: SeriesLike) -> Self:
        """Turn each confounder, if need be, so that it rises with ``index``; see `flip`."""
        falling = self._compare(self._shown()[1], index).correlation.values < 0
        return self.flip(*np.flatnonzero(falling).tolist())

    @refusing(
        "covariates", "season", "lag", "field_lag", "history", "rank", "screen", fixed_by="fit"
    )
    def dose_response(
        self,
        *,
        method: str = BACK_DOOR,
        at: ArrayLike | None = None,
        confidence: float | None = 0.95,
        second_proxy: Any = None,
        bandwidth: Mapping[str, float] | None = None,
        regularization: Mapping[str, float] | None = None,
        tolerance: float = CurveOptions.tolerance,
        max_rank: int = CurveOptions.max_rank,
        random_state: int = 0,
    ) -> CurveResult:
        """Estimate a dose-response curve on the fit's samples, with its confounders as the proxy.

        Parameters
        ----------
        method, at, confidence, second_proxy, bandwidth, regularization, tolerance, max_rank, random_state
            As in `xpcf.dose_response`.

        Returns
        -------
        CurveResult
        """  # noqa: E501
        return curve_of_fit(self, self._model, CurveOptions.of(self.settings | locals()))

    def plot_sensitivity(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `sensitivity`, on ``ax`` if given, and return the figure."""
        return sensitivity(self._with_seasons(self.sensitivity()), ax)

    def plot_placebo(
        self, *, draws: int = 999, random_state: int = 0, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw `placebo`, on ``ax`` if given, and return the figure."""
        return placebo(self._with_seasons(self.placebo(draws, random_state=random_state)), ax)

    def plot_compare(
        self, index: SeriesLike, *, ax: "Axes | None" = None, **member: Any
    ) -> "Figure":
        """Draw `compare` for ``index``, and return the figure. Keywords pick a member."""
        return comparison(self.confounders, self.compare(index), ax, member)

    def plot_effect_by(
        self, group: Any = None, *, window: int | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw `effect_by` over the pooled effect, on ``ax`` if given, and return the figure."""
        return effect_by(self.effect_by(group, window=window), self._with_seasons(self.effect), ax)

    def plot_members(self, observed: "FitResult", *, ax: "Axes | None" = None) -> "Figure":
        """Set an observed effect among the effects of this ensemble's members.

        Parameters
        ----------
        observed : FitResult
            The same question, put to observations. Its record should be as long as the members'.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if (members := self._model.study.axis.members) is None or not isinstance(
            observed, FitFindings
        ):
            raise InputError(
                "plot_members needs the fit of an ensemble and that of the observations, as in "
                "ensemble_fit.plot_members(observed_fit)."
            )
        pooled = self._with_seasons(self.effect)
        return among_members(self.effect_by(members.dims), pooled, observed.effect, ax)
