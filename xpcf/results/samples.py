"""The samples of a study as a Dataset, and back, so that a saved result can be questioned."""

from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from xpcf.inputs.study import Aligned, Study
from xpcf.inputs.time.axis import TimeAxis
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.labels import axis_dataset, read_axis_dataset


def labels(series: Aligned) -> dict[str, str]:
    """Return the attributes that name a series."""
    return {"long_name": series.name} | ({"units": series.units} if series.units else {})


def study_dataset(study: Study) -> xr.Dataset:
    """Store the samples in use. With lags, a row holds the values paired with a field step."""
    ds = axis_dataset(study.axis)
    dim = ds.period_number.dims[0]
    for role, series in (("treatment", study.treatment), ("outcome", study.outcome)):
        ds[role] = (dim, series.values[study.rows], labels(series))
    if study.covariates:
        values = np.column_stack([each.values[study.rows] for each in study.covariates])
        ds["covariates"] = ((dim, "covariate"), values)
        ds.coords["covariate"] = [each.name for each in study.covariates]
    return ds


def read_study_dataset(ds: xr.Dataset, report: dict[str, Any]) -> Study:
    """Undo `study_dataset` and `study_report`."""
    axis = read_axis_dataset(ds)
    everywhere = np.ones(len(axis), bool)
    treatment, outcome = (
        Aligned(v.attrs["long_name"], v.attrs.get("units", ""), v.values, everywhere, [])
        for v in (ds.treatment, ds.outcome)
    )
    covariates = [
        Aligned(name, "", ds.covariates.values[:, i], everywhere, [])
        for i, name in enumerate(report["covariates"])
    ]
    return Study(axis, np.arange(len(axis)), treatment, outcome, covariates, report["dropped"])


def study_report(study: Study, baseline: Baseline) -> dict[str, Any]:
    """Describe the samples of a study."""
    covariates = [each.name for each in study.covariates]
    return axis_report(study.axis, study.dropped, baseline) | {"covariates": covariates}


def axis_report(axis: TimeAxis, dropped: dict[str, int], baseline: Baseline) -> dict[str, Any]:
    """Describe the samples that were kept, and count the others by reason."""
    return {
        "samples": len(axis),
        "span": axis.span,
        "frequency": str(axis.frequency),
        "breaks": int(np.count_nonzero(np.diff(axis.steps) > 1)),
        "dropped": dropped,
        "baseline": asdict(baseline),
    }
