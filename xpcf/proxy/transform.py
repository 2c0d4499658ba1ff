"""Apply fitted patterns to new data."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats
from xpcf.core.damage import Screening
from xpcf.core.spectrum import require_samples
from xpcf.errors import InputError
from xpcf.field.coverage import max_step_gaps
from xpcf.field.hashing import Hashing
from xpcf.field.passes import Reader
from xpcf.field.screening import scanned
from xpcf.inputs.conventions import data_names, is_ensemble, spatial_dims, time_dims
from xpcf.inputs.fields import as_dataset, sample_dim
from xpcf.inputs.members import Members, require_members
from xpcf.inputs.sources import pooled_source
from xpcf.inputs.space.matching import on_same_cells
from xpcf.inputs.time.axis import TimeAxis, read_axis
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.labels import spread, time_coords
from xpcf.inputs.time.matching import require_known_periods
from xpcf.proxy.components import Patterns
from xpcf.proxy.fields import filling_seasons


@dataclass(frozen=True)
class Fitted:
    """What a fit knows of its field."""

    patterns: Patterns
    axis: TimeAxis
    baseline: Baseline
    screening: Screening
    max_gaps: float


def transform(
    data: xr.Dataset | xr.DataArray, fitted: Fitted, progress: bool | None
) -> xr.DataArray:
    """Return the confounders in ``data``: its cells times the patterns, less a baseline.

    That is the fitted one. An ensemble has no single baseline, so there the data lose their own.
    """
    weights, offsets, baseline = fitted.patterns.weights, fitted.patterns.offsets, fitted.baseline
    ds, dim = as_new_data(data, fitted)
    axis = read_axis(ds, dim, "the new data", fitted.axis.frequency)
    _check_times(axis, fitted.axis, baseline)
    require_known_periods(axis, like=fitted.axis.periods[0])
    axis = axis.pooled(_members(ds[next(iter(weights))], dim, fitted))
    scores = np.zeros((len(axis), offsets.shape[1]))
    for name in weights if offsets.size else ():
        scores += _scores(ds[name], dim, axis, fitted, progress)
    if fitted.axis.members is None:
        scores -= baseline.columns(axis) @ offsets.values
    elif offsets.size:
        rows = np.flatnonzero(~np.isnan(scores[:, 0]))
        own = _regrouped(fitted, axis).background(axis.take(rows))
        require_samples(len(rows), own.rank if rows.size else 0, "are in the new data")
        scores[rows] = own.remove(scores[rows])
    coords = time_coords(axis) | {"confounder": offsets.confounder}
    return xr.DataArray(spread(axis, scores, "confounder"), coords, name="confounders")


def as_new_data(data: xr.Dataset | xr.DataArray, fitted: Fitted) -> tuple[xr.Dataset, str]:
    """Return a Dataset that holds the fitted fields, and its sample dimension."""
    weights = fitted.patterns.weights
    if isinstance(data, xr.DataArray) and len(weights) == 1 and data.name is None:
        data = data.rename(next(iter(weights)))
    dim = str(fitted.axis.coord.dims[0])
    if dim in getattr(data, "coords", ()) and dim not in data.dims:
        data = data.expand_dims(dim)
    ds = as_dataset(data)
    if missing := [name for name in weights if name not in ds.data_vars]:
        raise InputError(
            f"The new data lack {missing}; they hold {data_names(ds)}. Use .rename() to match."
        )
    return ds, sample_dim(ds, dim if dim in ds.dims else next(iter(time_dims(ds)), None))


def _members(field: xr.DataArray, dim: str, fitted: Fitted) -> Members | None:
    """Find the dimensions of new data that the fitted grid lacks, and that count members."""
    pooled = fitted.axis.members.dims if fitted.axis.members else ()
    grid = set(fitted.patterns.weights[field.name].dims) - {"confounder"}
    further = [d for d in field.dims if d != dim and d not in grid]
    if pooled and grid <= set(field.dims):
        pooled = tuple(set(further) - set(spatial_dims(field, dim)))
    return Members.of(field, [d for d in further if d in pooled or is_ensemble(field, d)])


def _regrouped(fitted: Fitted, axis: TimeAxis) -> Baseline:
    """Group other members than the fitted ones by the same labels, as far as they have them."""
    old, new, baseline = fitted.axis.members, axis.members, fitted.baseline
    if not (old and new and baseline.groups) or old.grid.equals(new.grid):
        return baseline
    names = [name for name in baseline.forced if name in new.labels]
    grouped = baseline.grouped(axis, new.labels, names, strict=False)
    return grouped if np.bincount(grouped.groups).min() > 1 else replace(baseline, groups=())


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
    field: xr.DataArray, dim: str, axis: TimeAxis, fitted: Fitted, progress: bool | None
) -> Floats:
    patterns, means = (
        fitted.patterns.weights[field.name],
        fitted.patterns.climatology.get(field.name),
    )
    units = field.attrs.get("units"), patterns.attrs.get("field_units")
    if None not in units and str(units[0]) != units[1]:
        raise InputError(
            f"{field.name!r} is in {units[0]!r}, but was fitted in {units[1]!r}; convert it, and "
            "set its units attribute to match."
        )
    require_members(field, axis.members, f"{field.name!r}")
    source, places = pooled_source(field, dim, axis.members, np.ones(1), fitted.screening)
    one = axis.members.first(field) if axis.members else field
    weights = on_same_cells(patterns, one, dim)
    screened = scanned(Reader(source, places, axis.month, progress))
    reader, filling = screened.reader, None if means is None else on_same_cells(means, one, dim)
    if fitted.axis.members and screened.ranges.missing[weights.any(axis=0)].any():
        reader = replace(reader, season=filling_seasons(axis, fitted.baseline))
        hashing = Hashing(source.weights, source.order, 1, 0)
        filling = np.nan_to_num(reader.sketch_filled(hashing, int(reader.season.max()) + 1)[1])
    scores, most = reader.scores(weights, filling), max_step_gaps(fitted.max_gaps)
    scores.values[scores.missing > most * weights.any(axis=0).sum()] = np.nan
    return scores.values
