"""The seasonal means of a field, in which a gap does not cost a cell its whole season."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import xarray as xr

from xpcf.field.coverage import max_step_gaps
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.time import averages
from xpcf.inputs.time.axis import YEARLY, read_axis
from xpcf.inputs.time.months import Season
from xpcf.proxy.transform import Fitted, as_new_data
from xpcf.study.seasons import in_season

# Seasonal means up to this size are kept, so that the passes need not average again.
KEPT_BYTES = 2**30


def field_in_season(
    ds: xr.Dataset,
    names: Sequence[Hashable],
    season: Season,
    dim: str,
    members: Sequence[Hashable],
    max_gaps: float,
) -> tuple[xr.Dataset, dict[Hashable, str]]:
    """Return the means of the fields ``names``, and a note on each that had gaps to bridge."""
    timed = [name for name in data_names(ds) if dim in ds[name].dims]

    def means(wanted: Sequence[Hashable], average: averages.Average) -> xr.Dataset:
        fields = ds.drop_vars([name for name in timed if name not in wanted])
        found = as_dataset(in_season(fields, season, "the field", dim, average))
        return found.persist() if dim not in found.dims and found.nbytes <= KEPT_BYTES else found

    most = max_step_gaps(max_gaps)
    found = means(names, partial(averages.marking, most=most))
    if dim in found.dims:  # Yearly already.
        return found, {}
    notes = {}
    for name in names:
        if marked := int(np.isinf(found[name]).sum()):
            others = [d for d in ds[name].dims if d != dim]
            cells = tuple(axis for axis, d in enumerate(others, 1) if d not in members)
            # A cluster's workers may not see a file that was opened without chunks.
            where = None if ds[name].chunks else "threads"
            average = partial(averages.across_gaps, most=most, cells=cells, scheduler=where)
            bridged = means([name], average)
            found[name] = bridged[name].variable
            notes[name] = f"gaps filled before averaging, in {marked:,} seasonal means"
    return found, notes


def in_fitted_season(data: xr.Dataset | xr.DataArray, fitted: Fitted) -> xr.Dataset:
    """Average new data as a fit's field was. Yearly data stay as they are."""
    ds, dim = as_new_data(data, fitted)
    weights, season = fitted.patterns.weights, fitted.axis.season
    if season is None or read_axis(ds, dim, "the new data", YEARLY).frequency == YEARLY:
        return ds
    names = list(weights)
    members = [d for name in names for d in ds[name].dims if d not in weights[name].dims]
    return field_in_season(ds, names, season, dim, members, fitted.max_gaps)[0]
