"""The kernel pipeline: a dose-response curve, adjusted through a proxy."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xpcf.analysis import Analysis, gather, line_up, reduce_for
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import (
    Exclude,
    Names,
    Weights,
    as_dataset,
    field_names,
    sample_dim,
    series_names,
)
from xpcf.inputs.series import ManySeries, SeriesLike, as_series
from xpcf.inputs.space.regions import Outside
from xpcf.inputs.study import Aligned, align
from xpcf.inputs.time.axis import read_axis
from xpcf.inputs.time.baseline import Baseline
from xpcf.options import CurveOptions, FieldOptions, record
from xpcf.proxy_sets import ProxySet, second_proxy
from xpcf.reduced import Field
from xpcf.results.curve import CurveResult


def dose_response(
    data: xr.Dataset | xr.DataArray,
    treatment: SeriesLike,
    outcome: SeriesLike,
    *,
    method: str = "backdoor",
    at: ArrayLike | None = None,
    confidence: float | None = 0.95,
    second_proxy: Any = None,
    bandwidth: Mapping[str, float] | None = None,
    regularization: Mapping[str, float] | None = None,
    tolerance: float = CurveOptions.tolerance,
    max_rank: int = CurveOptions.max_rank,
    variables: Names | None = None,
    dim: str | None = None,
    rank: int | None = None,
    covariates: ManySeries | None = None,
    lag: int = 0,
    field_lag: int = 0,
    exclude: Exclude | None = None,
    weights: Weights | None = "area",
    detrend: bool = True,
    deseason: bool = True,
    buckets: int | None = None,
    random_state: int = 0,
    progress: bool | None = None,
) -> CurveResult:
    """Estimate how the outcome responds to the treatment, without assuming a straight line.

    Both series keep their own values and units; trend and season are adjusted for.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        The proxy of the confounder: a field, images, or series. A Dataset with no field uses its
        other series.
    treatment, outcome : str, xarray.DataArray or pandas.Series
        The treatment may be continuous, binary, or take a few levels.
    method : {"backdoor", "skpv", "spmmr", "kpv", "pmmr", "unadjusted"}
        The back door suits a precise proxy and a noisy outcome. SKPV and SPMMR suit a noisy proxy
        and an outcome without noise. KPV and PMMR allow noise in both, given a second proxy.
    at : array_like, optional
        Treatment values. By default a grid over the observed range, or the levels.
    confidence : float or None
        The level of the pointwise band; None skips it.
    second_proxy : str, dict, xarray.DataArray, xarray.Dataset or pandas.Series, optional
        For KPV and PMMR: another variable, series or field, or a box of the field. A variable or
        box of ``data`` is taken out of the first proxy.
    bandwidth, regularization : dict, optional
        Values to use in place of the tuned ones, with the keys of `CurveResult.tuning`.
    tolerance : float
        The largest error allowed in an entry of a kernel matrix, whose diagonal is 1.
    max_rank : int
        The most features for one kernel; it takes precedence over ``tolerance``.
    variables, dim, rank, covariates, lag, field_lag, exclude, weights, detrend, deseason, buckets, random_state, progress
        As in `fit`.

    Returns
    -------
    CurveResult

    Raises
    ------
    InputError
        For any mistake in the input, and if the field contains the treatment.
    """  # noqa: E501
    options = CurveOptions(
        method=method,
        at=at,
        confidence=confidence,
        second_proxy=second_proxy,
        bandwidth=bandwidth,
        regularization=regularization,
        tolerance=tolerance,
        max_rank=max_rank,
        rank=rank,
        covariates=covariates,
        lag=lag,
        field_lag=field_lag,
        random_state=random_state,
    )
    reading = FieldOptions(
        variables=variables,
        dim=dim,
        exclude=exclude,
        weights=weights,
        detrend=detrend,
        deseason=deseason,
        buckets=buckets,
        random_state=random_state,
        progress=progress,
    )
    ds = as_dataset(data)
    series = gather(ds, treatment, outcome, covariates)
    dim = sample_dim(ds, dim, series)
    names = _proxy_names(ds, dim, variables, series, second_proxy)
    reading = replace(reading, dim=dim, variables=names)
    if all(ds[name].size == ds.sizes[dim] for name in names):
        return _from_series(ds, series, reading, options)
    return _from_field(ds, series, reading, options)


def _proxy_names(
    ds: xr.Dataset, dim: str, variables: Names | None, series: list[xr.DataArray], second: Any
) -> list[Any]:
    """Choose the fields or, if there are none, the series that have no other part to play."""
    seconds = second if isinstance(second, list | tuple) else [second]
    taken: list[Hashable] = series_names(ds, series)
    taken += [each if isinstance(each, str) else getattr(each, "name", None) for each in seconds]
    free = [name for name in data_names(ds) if dim in ds[name].dims and name not in taken]
    if variables is None:
        # A second proxy of the same name may be another region or data set.
        free = free or [
            name for name in data_names(ds) if ds[name].ndim > 1 and not isinstance(second, str)
        ]
        variables = [str(n) for n in [n for n in free if ds[n].ndim > 1] or free] or None
    return field_names(ds, dim, variables, taken)


def _from_series(
    ds: xr.Dataset, series: list[xr.DataArray], reading: FieldOptions, options: CurveOptions
) -> CurveResult:
    axis = read_axis(ds, str(reading.dim), "the proxy")
    study = line_up(axis, series, options)
    proxies = [
        align(as_series(name, ds, "proxy"), axis, "proxy") for name in reading.variables or ()
    ]
    second = second_proxy(options.second_proxy, ds, axis)
    for each in [*proxies, second] if second else proxies:
        study = study.requiring(each)
    baseline = Baseline.of(axis, reading.detrend, reading.deseason)
    for each in proxies:
        study.refuse_copy(each)
    proxy = ProxySet.of_series(np.column_stack([each.values[study.rows] for each in proxies]))
    report = {
        "proxy": ", ".join(each.name for each in proxies),
        "notes": [note for each in proxies for note in each.notes],
    }
    return CurveResult.estimate(study, baseline, proxy, second, options, record(reading), report)


def _from_field(
    ds: xr.Dataset, series: list[xr.DataArray], reading: FieldOptions, options: CurveOptions
) -> CurveResult:
    given = options.second_proxy
    other = replace(reading, variables=None, exclude=None, dim=None, weights="area")
    if isinstance(given, Mapping):
        listed = reading.exclude if isinstance(reading.exclude, list | tuple) else [reading.exclude]
        excluded: list[Any] = [region for region in listed if region is not None]
        other = replace(reading, exclude=[*excluded, Outside(given)])
        reading = replace(reading, exclude=[*excluded, given])
        given = ds
    field = Field.of(ds, reading, series)
    study = line_up(field.axis, series, options)
    second = second_proxy(given, ds, field.axis, other)
    study = study.requiring(second) if second else study
    return curve_of_analysis(reduce_for(field, study, options), second, options)


def curve_of_analysis(
    analysis: Analysis, second: Aligned | None, options: CurveOptions
) -> CurveResult:
    """Do everything that follows the reading of the field."""
    # SKPV and SPMMR are meant for an outcome that the confounder all but determines.
    notes = []
    if options.method != "unadjusted":
        notes = analysis.check_overlap(with_outcome=options.method not in ("skpv", "spmmr"))
    if options.method == "backdoor":
        notes += analysis.check_rank()
    proxy = ProxySet.of_field(analysis, options.random_state)
    report = analysis.report() | {"proxy": "the field's principal components", "notes": notes}
    reduced = analysis.reduced
    return CurveResult.estimate(
        analysis.study, reduced.baseline, proxy, second, options, reduced.settings, report
    )
