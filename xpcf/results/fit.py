"""The result of a linear fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xpcf import plot
from xpcf.core import robustness
from xpcf.core.effect import Estimate, Samples
from xpcf.core.persistence import Noise
from xpcf.errors import InputError
from xpcf.inputs.series import SeriesLike, as_series
from xpcf.inputs.study import Study, align
from xpcf.inputs.time.baseline import Baseline
from xpcf.options import CurveOptions, check_integer
from xpcf.proxy_sets import ProxySet, second_proxy
from xpcf.results import diagnostics, summary
from xpcf.results.curve import CurveResult
from xpcf.results.samples import read_study_dataset
from xpcf.results.storage import Saved
from xpcf.results.transform import transform

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Saved):
    """The confounders of two series, their maps, and the effect of one series on the other.

    Made by `xpcf.fit`. It is frozen and in memory; its members are plain xarray objects.
    """

    kind = "fit"

    @property
    def effect(self) -> xr.Dataset:
        """Scalars ``estimate, stderr, lower, upper, pvalue``, in outcome per treatment units."""
        return self.effects.sel(adjustment="all", drop=True)

    @property
    def effects(self) -> xr.Dataset:
        """The same along ``adjustment``: ``"none"``, ``"selected"`` and ``"all"`` (`effect`)."""
        return self._group("effects")

    @property
    def effect_by_rank(self) -> xr.Dataset:
        """The same along ``rank``, the number of principal components adjusted for."""
        return self._group("effect_by_rank")

    @property
    def confounders(self) -> xr.DataArray:
        """The confounders, best first: of mean 0 and variance 1, rising with the treatment."""
        return self._group("confounders").confounders

    @property
    def loadings(self) -> xr.Dataset:
        """Each field's regression on each confounder, in its units per standard deviation."""
        return self._group("loadings")

    @property
    def components(self) -> xr.Dataset:
        """Every candidate: scores, coefficients, p-values, share of the bias, role, stability."""
        return self._group("components")

    @property
    def samples(self) -> xr.Dataset:
        """The values that entered the fit, labelled by the field's time."""
        return self._group("samples")

    @property
    def loss(self) -> xr.DataArray | None:
        """For ``method="gd"``, the loss at each step, with the attribute ``converged``."""
        return self._group("descent").loss if "descent" in self._groups else None

    @property
    def method(self) -> str:
        """The method that named the confounders; never ``"auto"``."""
        return self._meta["report"]["method"]

    def __repr__(self) -> str:
        return summary.of_fit(self._groups, self._meta).text()

    def _repr_html_(self) -> str:
        return summary.of_fit(self._groups, self._meta).html()

    def transform(
        self, data: xr.Dataset | xr.DataArray, *, progress: bool | None = None
    ) -> xr.DataArray:
        """Find the confounders in new data, with the fitted weights, mask, trend and climatology.

        Parameters
        ----------
        data : xarray.Dataset or xarray.DataArray
            The same variables, cells, units and frequency as in the fit.
        progress : bool, optional
            As in `xpcf.fit`.

        Returns
        -------
        xarray.DataArray
            Like `confounders`; NaN at steps that are mostly missing.
        """
        groups = self._groups
        fitted = groups["patterns"], groups["climatology"], groups["offsets"].offsets
        found = transform(data, *fitted, self._study.whole, self.report, progress)
        like = groups["confounders"].confounders
        return found.assign_coords(component=like.component).assign_attrs(like.attrs)

    def sensitivity(self) -> xr.Dataset:
        """Ask how strong a confounder outside the field must be to explain the effect away.

        Returns
        -------
        xarray.Dataset
            ``robustness_value`` is the share of the remaining variance of both series that it
            must explain, and ``robustness_value_interval`` the share that takes the interval to
            zero. ``found_treatment_r2`` and ``found_outcome_r2`` are the shares of the strongest
            confounder found. ``estimate`` is the effect for each pair of shares.
        """
        effect = Estimate(
            float(self.effect.estimate), float(self.effect.stderr), self.report["dof"]
        )
        model = robustness.Sensitivity(*self._regression, effect)
        return diagnostics.sensitivity(model, self.confounders.values, self.settings["confidence"])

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
        effects = robustness.placebo_effects(*self._regression, draws, random_state)
        return diagnostics.placebo(effects, self.effect.estimate, self.settings["confidence"])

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
        study = self._study
        aligned = align(as_series(index, xr.Dataset(), "index"), study.whole, "index")
        study.requiring(aligned)
        return diagnostics.compare(self.confounders, aligned, self._baseline.design(study.whole))

    def dose_response(self, **options: Any) -> CurveResult:
        """Estimate a dose-response curve with the confounders as the proxy.

        Parameters
        ----------
        **options
            ``method``, ``at``, ``confidence``, ``second_proxy``, ``random_state`` and the kernels'
            settings, as in `xpcf.dose_response`. The samples are those of the fit.

        Returns
        -------
        CurveResult
        """
        kept = {key: self.settings[key] for key in ("covariates", "lag", "field_lag", "rank")}
        if fixed := sorted(set(options) & set(kept)):
            raise InputError(f"{fixed} are fixed by the fit; pass them to fit() instead.")
        question, found = CurveOptions(**options, **kept), self.confounders.values
        if found.shape[1] == 0 and question.method not in ("backdoor", "unadjusted"):
            raise InputError(
                f"The fit found no confounder to serve as the proxy of {question.method!r}; fit "
                "again with n_confounders=1, or use method='backdoor'."
            )
        study = self._study
        second = second_proxy(question.second_proxy, xr.Dataset(), study.whole)
        adjusted = self._groups["samples"].principal_components.values
        proxy = ProxySet.of_confounders(found, adjusted, fitted=self.method in ("shared", "pls"))
        if second is not None:
            study = study.requiring(second)
        report = {
            key: self.report[key] for key in ("fields", "rank", "gap", "field_variance", "overlap")
        }
        report |= {
            "proxy": f"the {found.shape[1]} confounder(s) of a fit",
            "notes": self.report["notes"],
        }
        return CurveResult.estimate(
            study, self._baseline, proxy.take(study.rows), second, question, self.settings, report
        )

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
        **at: Any,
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
        **at
            A label for each further dimension, such as ``level=500``. By default the layer with
            the strongest loadings.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot.loadings(self.loadings, variable, confounder, at, ax)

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

    def plot_sensitivity(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `sensitivity`, on ``ax`` if given, and return the figure."""
        return plot.sensitivity(self.sensitivity(), ax)

    def plot_placebo(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw `placebo` with its ``options``, on ``ax`` if given, and return the figure."""
        return plot.placebo(self.placebo(**options), ax)

    def plot_compare(self, index: SeriesLike, *, ax: "Axes | None" = None) -> "Figure":
        """Draw `compare` for ``index``, on ``ax`` if given, and return the figure."""
        return plot.comparison(self.confounders, self.compare(index), ax)

    @property
    def _study(self) -> Study:
        return read_study_dataset(self._groups["samples"], self.report)

    @property
    def _baseline(self) -> Baseline:
        return Baseline(**self._meta["report"]["baseline"])

    @property
    def _regression(self) -> tuple[Samples, np.ndarray, Noise]:
        samples = self._study.samples(self._baseline)
        noise = Noise.at(np.array(self.report["partial_autocorrelations"]), samples.steps)
        return samples, self._groups["samples"].principal_components.values, noise
