"""One-dimensional netCDF variables."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from xpcf.core.fill_values import mask_codes
from xpcf.errors import InputError
from xpcf.inputs.axes import data_names, units_of
from xpcf.inputs.files import open_dataset
from xpcf.inputs.series_files.cells import Column, time_role
from xpcf.inputs.series_files.options import Options, choose
from xpcf.inputs.series_files.times import numeric_times, refuse_duplicates
from xpcf.inputs.time.bounds import with_periods
from xpcf.inputs.time.dates import time_coordinate
from xpcf.inputs.time.dims import holds_dates


def from_netcdf(file: Path, options: Options) -> xr.DataArray:
    """Return the variable that ``options`` selects, in memory and in the order of the file."""
    with open_dataset(file) as opened:
        ds = with_periods(opened)
        ds = ds.set_coords([name for name in ds.data_vars if time_role(str(name))])
        time = options.time and choose(list(map(str, ds.variables)), options.time, "time")
        ds = ds.set_coords(time or [])
        names = [str(name) for name in data_names(ds) if ds[name].ndim]
        series = ds[choose(names, options.column)]
        long_dims = [dim for dim, size in series.sizes.items() if size != 1]
        if len(long_dims) != 1:
            raise InputError(
                f"{series.name!r} has dimensions {dict(series.sizes)}, but a series varies along "
                "time alone. Open the file with xarray and select or average first, for example "
                "with .pcf.area_mean()."
            )
        series = series.squeeze(drop=True).load().drop_encoding()

    values = series.values
    if options.missing is not None:
        # The code is compared in the precision of the file: float32 holds no exact -9.9.
        values = np.where(values == float(options.missing), np.nan, values)
    series = _with_time_axis(series.copy(data=mask_codes(values)), time)
    if options.winter_year == "december" and series.dims == ("year",):
        series["year"] = ("year", series["year"].values + 1, series["year"].attrs)
    return series


def _counts_steps(coord: xr.DataArray) -> bool:
    return bool(re.fullmatch(r"(second|minute|hour|day|month)s?", units_of(coord)))


def _with_time_axis(series: xr.DataArray, time: str | None) -> xr.DataArray:
    """Index the series by its dates or years, under the name ``time`` or ``year``."""
    (dim,) = series.dims
    coords = [series[name] for name in sorted(series.coords, key=lambda name: name != dim)]
    coords = [coord for coord in coords if coord.dims == (dim,)]
    dated = [coord for coord in (time_coordinate(series, dim), *coords) if holds_dates(coord)]
    named = [c for c in coords if time_role(str(c.name)) in ("year", "date", "time")]
    named += [c for c in coords if "year" in str(c.name).casefold()]
    if time:
        named = [coord for coord in coords if coord.name == time]
        dated = list(filter(holds_dates, named))
    if not (dated or named):
        raise InputError(
            f"{series.name!r} lies along {dim!r}, which has no dates or years. "
            "Pass time= the variable along it that holds them."
        )
    axis = (dated or sorted(named, key=_counts_steps))[0]
    times, attrs = axis.values, axis.attrs
    column = Column(str(axis.name), list(map(str, times)), list(range(1, axis.size + 1)), "step")
    if axis.isnull().any():
        raise InputError(f"{axis.name!r} has missing times. Drop those steps from the file.")
    if not dated:
        if _counts_steps(axis):
            raise InputError(
                f"{axis.name!r} counts {attrs['units']} from no stated date. "
                "Give it units like 'days since 2000-01-01', or pass time= a variable of dates."
            )
        times = numeric_times(column, are_years=bool(time) or "year" in column.name.casefold())
        attrs = {key: value for key, value in attrs.items() if key == "season"}
    refuse_duplicates(times, column)
    name = "year" if times.dtype.kind == "i" else "time"
    bare = series.drop_vars([dim, axis.name, name], errors="ignore")
    bare = bare if dim == name else bare.rename({dim: name})
    return bare.assign_coords({name: (name, times, attrs)})
