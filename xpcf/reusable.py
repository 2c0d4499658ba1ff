"""A reduced field as an object: many questions, one reduction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analysis import Analysis, gather, line_up
from xpcf.core.spectrum import Spectrum
from xpcf.curves import curve_of_analysis
from xpcf.errors import InputError
from xpcf.field.reduction import Cells, Reduction
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import Exclude, Names, Weights, as_dataset
from xpcf.inputs.series import SeriesLike
from xpcf.inputs.space.grids import grid_of, restore
from xpcf.inputs.space.regions import describing
from xpcf.inputs.study import Study
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.labels import axis_dataset, read_axis_dataset, time_coords
from xpcf.linear import fit_analysis
from xpcf.options import CurveOptions, FieldOptions, FitOptions, Question
from xpcf.proxy_sets import second_proxy
from xpcf.reduced import Field, Reduced
from xpcf.results import storage, summary
from xpcf.results.curve import CurveResult
from xpcf.results.fit import FitResult
from xpcf.results.samples import axis_report


def proxies(
    data: xr.Dataset | xr.DataArray,
    *,
    variables: Names | None = None,
    dim: str | None = None,
    n_components: int | None = None,
    exclude: Exclude | None = None,
    weights: Weights | None = "area",
    detrend: bool = True,
    deseason: bool = True,
    buckets: int | None = None,
    random_state: int = 0,
    progress: bool | None = None,
) -> "Proxies":
    """Reduce a field once, for many pairs of series.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        The field. Series in a Dataset are kept, so that later calls can name them.
    n_components : int, optional
        The most candidates that a later fit will ask for. By default at least 20 are mapped.
    variables, dim, exclude, weights, detrend, deseason, buckets, random_state, progress
        As in `fit`.

    Returns
    -------
    Proxies
    """
    options = FieldOptions(
        variables=variables,
        dim=dim,
        n_components=n_components,
        exclude=exclude,
        weights=weights,
        detrend=detrend,
        deseason=deseason,
        buckets=buckets,
        random_state=random_state,
        progress=progress,
    )
    field = Field.of(as_dataset(data), options)
    reduced, ds = field.reduce(), field.ds
    series = {
        name: (field.dim, np.array(ds[name]), describing(ds[name]))
        for name in data_names(ds)
        if ds[name].dims == (field.dim,)
    }
    groups = _groups(reduced) | {"series": xr.Dataset(series, time_coords(field.axis))}
    spectrum, empty = reduced.reduction.spectrum, len(field.axis) - len(reduced.axis)
    rank = spectrum.default_rank()
    report = {
        **axis_report(
            reduced.axis, {"empty in the field": empty} if empty else {}, reduced.baseline
        ),
        "fields": reduced.report,
        "rank": rank,
        "gap": spectrum.gap,
        "field_variance": spectrum.energy[:rank].sum() / spectrum.total,
    }
    return Proxies(groups, storage.metadata(reduced.settings, report))


@dataclass(frozen=True, eq=False, repr=False)
class Proxies(storage.Saved):
    """A reduced field. Its methods never read the field again, and it can be saved.

    Made by `xpcf.proxies`.
    """

    kind = "proxies"

    @property
    def scores(self) -> xr.DataArray:
        """The principal components, of variance 1, with their ``variance_share``."""
        group = self._groups["spectrum"]
        share = group.energy / group.attrs["total"]
        scores = group.vectors * np.sqrt(len(group.vectors))
        return scores.assign_coords(variance_share=share).rename("scores")

    def __repr__(self) -> str:
        return summary.of_proxies(self._meta).text()

    def _repr_html_(self) -> str:
        return summary.of_proxies(self._meta).html()

    def fit(self, treatment: SeriesLike, outcome: SeriesLike, **options: Any) -> FitResult:
        """Find the confounders of two series, and the linear effect.

        Parameters
        ----------
        treatment, outcome : str, xarray.DataArray or pandas.Series
            They may cover part of the field's record.
        **options
            The keywords of `xpcf.fit`, except those that `xpcf.proxies` has fixed.

        Returns
        -------
        FitResult
        """
        question = FitOptions(**self._free(options))
        return fit_analysis(
            self._analysis(self._study(treatment, outcome, question), question), question
        )

    def dose_response(
        self, treatment: SeriesLike, outcome: SeriesLike, **options: Any
    ) -> CurveResult:
        """Estimate a dose-response curve.

        Parameters
        ----------
        treatment, outcome : str, xarray.DataArray or pandas.Series
            They may cover part of the field's record.
        **options
            The keywords of `xpcf.dose_response`, except those that `xpcf.proxies` has fixed. A
            second proxy cannot be a box.

        Returns
        -------
        CurveResult
        """
        question = CurveOptions(**self._free(options))
        study = self._study(treatment, outcome, question)
        second = second_proxy(question.second_proxy, self._groups["series"], study.whole)
        study = study.requiring(second) if second else study
        return curve_of_analysis(self._analysis(study, question), second, question)

    def _free(self, options: dict[str, Any]) -> dict[str, Any]:
        if fixed := sorted(set(options) & set(self.settings) - {"n_components", "random_state"}):
            raise InputError(
                f"{fixed} were fixed by the reduction; pass them to proxies() instead."
            )
        free = {key: value for key, value in options.items() if key != "progress"}
        return {"random_state": self.settings["random_state"]} | free

    def _study(self, treatment: SeriesLike, outcome: SeriesLike, question: Question) -> Study:
        series = gather(self._groups["series"], treatment, outcome, question.covariates)
        study = line_up(self._reduced.axis, series, question)
        return replace(study, dropped=self.report["dropped"] | study.dropped)

    def _analysis(self, study: Study, question: Question) -> Analysis:
        return Analysis.of(self._reduced, study, study.rows, question.rank)

    @cached_property
    def _reduced(self) -> Reduced:
        """Undo `_groups`."""
        group, report = self._groups["spectrum"], self.report
        numbers = float(group.attrs["total"]), int(group.attrs["dof"]), int(group.attrs["columns"])
        spectrum = Spectrum(group.vectors.values, group.energy.values, *numbers)
        grids, variables = [], []
        for i, (name, counts) in enumerate(report["fields"].items()):
            part = self._groups[f"field_{i}"]
            grids.append(grid_of(part.maps, "mapped_mode").rename(name))
            flat = {
                key: v.values.reshape(-1, counts["cells"])
                for key, v in part.items()
                if key != "projection"
            }
            variables.append(
                Cells(
                    flat["maps"],
                    flat["bucket"][0],
                    flat["gain"][0],
                    part.projection.values,
                    flat.get("means"),
                    tuple(counts["codes"]),
                    counts,
                )
            )
        reduction = Reduction(
            np.ones(len(spectrum.vectors), bool), spectrum, variables, group.offsets.values
        )
        weighting = [counts["weights"] for counts in report["fields"].values()]
        baseline = Baseline(**report["baseline"])
        return Reduced(
            read_axis_dataset(group), baseline, grids, reduction, weighting, self.settings
        )


def _groups(reduced: Reduced) -> dict[str, xr.Dataset]:
    spectrum, group = reduced.reduction.spectrum, axis_dataset(reduced.axis)
    group["vectors"] = ((group.period_number.dims[0], "component"), spectrum.vectors)
    group["energy"] = ("component", spectrum.energy)
    group["offsets"] = (("term", "mapped_mode"), reduced.reduction.offsets)
    group.attrs = {"total": spectrum.total, "dof": spectrum.dof, "columns": spectrum.columns}
    groups = {"spectrum": group}
    for i, (grid, cells) in enumerate(zip(reduced.grids, reduced.reduction.variables, strict=True)):
        arrays = {
            "maps": restore(cells.maps, grid, "mapped_mode").assign_attrs(grid.attrs),
            "bucket": restore(cells.bucket, grid),
            "gain": restore(cells.gain, grid),
            "projection": xr.DataArray(cells.projection, dims=("sketch_column", "mapped_mode")),
        }
        if cells.means is not None:
            arrays["means"] = restore(cells.means, grid, "season_of_year")
        groups[f"field_{i}"] = xr.Dataset(arrays)
    return groups


def open_result(path: storage.PathLike) -> FitResult | CurveResult | Proxies:
    """Open what ``to_netcdf`` or ``to_zarr`` saved.

    Parameters
    ----------
    path : str or path
        The file or store. It is read whole and closed.

    Returns
    -------
    FitResult, CurveResult or Proxies

    Raises
    ------
    InputError
        If it is not a result, is damaged, or was saved by a later version of xpcf.
    """
    kind, groups, meta = storage.read(path)
    kinds: dict[str, Any] = {each.kind: each for each in (FitResult, CurveResult, Proxies)}
    return kinds[kind](groups, meta)
