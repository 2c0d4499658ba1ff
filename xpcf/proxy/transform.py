"""Apply fitted patterns to new data."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats
from xpcf.errors import InputError
from xpcf.field.coverage import MAX_STEP_GAPS
from xpcf.field.passes import Reader
from xpcf.field.screening import screen, without_codes
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import as_dataset, sample_dim
from xpcf.inputs.sources import as_source
from xpcf.inputs.space.matching import on_same_cells
from xpcf.inputs.time.axis import TimeAxis, read_axis
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.time.labels import time_coords
from xpcf.inputs.time.stamps import require_known_periods


def transform(
    data: xr.Dataset | xr.DataArray,
    patterns: xr.Dataset,
    climatology: xr.Dataset,
    offsets: xr.DataArray,
    fitted: TimeAxis,
    baseline: Baseline,
    codes: Mapping[str, Sequence[float]],
    progress: bool | None,
) -> xr.DataArray:
    """Return the confounders in ``data``: its cells times the patterns, less the baseline.

    ``codes`` are the values that the fit read as missing, by variable.
    """
    if isinstance(data, xr.DataArray) and len(patterns) == 1 and data.name is None:
        data = data.rename(next(iter(patterns)))
    dim = str(fitted.coord.dims[0])
    if dim in getattr(data, "coords", ()) and dim not in data.dims:
        data = data.expand_dims(dim)
    ds = as_dataset(data)
    if missing := [name for name in patterns if name not in ds.data_vars]:
        raise InputError(
            f"The new data lack {missing}; they hold {data_names(ds)}. Use .rename() to match."
        )
    dim = sample_dim(ds, dim if dim in ds.dims else next(iter(time_dims(ds)), None))
    axis = read_axis(ds, dim, "the new data", baseline.frequency)
    _check_times(axis, fitted, baseline)
    require_known_periods(axis, like=fitted)
    scores = -baseline.design(axis) @ offsets.values
    for name in patterns if offsets.size else ():
        known = codes[str(name)]
        scores += _scores(
            ds[name], dim, axis, patterns[name], climatology.get(name), known, progress
        )
    coords = time_coords(axis) | {"confounder": offsets.confounder}
    return xr.DataArray(scores, coords, (dim, "confounder"), name="confounders")


def _check_times(axis: TimeAxis, fitted: TimeAxis, baseline: Baseline) -> None:
    counted = axis.frequency.unit == fitted.frequency.unit == "count"
    if axis.frequency != fitted.frequency and not counted:
        raise InputError(
            f"The new data are {axis.frequency}, but the fit was {fitted.frequency}; average them "
            "in the same way first."
        )
    if baseline.season and (unseen := sorted(set(axis.month) - set(fitted.month))):
        raise InputError(
            f"The fit knows no climatology for the months {[int(m) + 1 for m in unseen]}; select "
            "the same season from the new data."
        )


def _scores(
    field: xr.DataArray,
    dim: str,
    axis: TimeAxis,
    patterns: xr.DataArray,
    means: xr.DataArray | None,
    codes: Sequence[float],
    progress: bool | None,
) -> Floats:
    units = field.attrs.get("units"), patterns.attrs.get("field_units")
    if None not in units and str(units[0]) != units[1]:
        raise InputError(
            f"{field.name!r} is in {units[0]!r}, but was fitted in {units[1]!r}; convert it, and "
            "set its units attribute to match."
        )
    source = without_codes(as_source(field, dim, np.ones(1)), codes)
    weights = on_same_cells(patterns, field, dim)
    reader = Reader(source, np.arange(len(axis)), axis.month, progress)
    reader = screen(reader, lambda each: (None, each.scan()))[1].reader
    scores = reader.scores(weights, None if means is None else on_same_cells(means, field, dim))
    scores.values[scores.missing > MAX_STEP_GAPS * weights.any(axis=0).sum()] = np.nan
    return scores.values
