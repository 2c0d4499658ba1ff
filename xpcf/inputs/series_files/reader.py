"""Open a series file: a text table in one of its layouts, or one-dimensional netCDF."""

import csv
import re
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import xarray as xr

from xpcf.core.fill_values import mask_codes
from xpcf.errors import InputError
from xpcf.inputs.conventions import data_names, holds_dates, units_of
from xpcf.inputs.dates import time_coordinate
from xpcf.inputs.files import local, peek
from xpcf.inputs.series_files.cells import Column, time_role
from xpcf.inputs.series_files.layouts import from_table
from xpcf.inputs.series_files.options import Options, choose
from xpcf.inputs.series_files.table import read_table
from xpcf.inputs.series_files.times import numeric_times, refuse_duplicates
from xpcf.inputs.tidy import tidied

MAX_TEXT_BYTES = 10_000_000
_NETCDF_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
# Station, year, month and element, run together.
_GHCN_DAILY = re.compile(r"[A-Z]{2}[\w-]{9}\d{6}[A-Z]\w{3}[ \d-]{5}")


def read_series(
    path: str | PathLike[str],
    column: str | None = None,
    *,
    table: int | None = None,
    time: str | None = None,
    dayfirst: bool | None = None,
    first_year: int | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: float | None = None,
    winter_year: Literal["january", "december"] | None = None,
    screen: bool = True,
) -> xr.DataArray:
    """Read one series from a climate index file.

    Reads text tables as climate centres publish them, CSV, and one-dimensional netCDF. The
    keywords are needed only where a file is ambiguous, and the error then says which to pass.

    Parameters
    ----------
    path : str or path-like
        A netCDF file, or a UTF-8 text file of at most 10 MB.
    column : str, optional
        The column or variable to read. A table of year and 12 months gives the monthly series by
        default, and a yearly one for a column such as ``"JAN"``, ``"JJA"`` or ``"ANN"``.
    table : int, optional
        The table to read, counted from 1, if a text file holds several.
    time : str, optional
        The column or variable that holds the years or dates.
    dayfirst : bool, optional
        Whether ``01/02/2000`` is 1 February.
    first_year : int, optional
        The earliest year that a date with a two-digit year can mean.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then separate thousands.
    missing : float, optional
        A missing-value code, besides the declared and the customary ones.
    winter_year : {"january", "december"}, optional
        The month under whose year the file lists each winter, where it gives bare years.
    screen : bool
        False keeps customary codes such as -999, unless the file or ``missing`` declares them.

    Returns
    -------
    xarray.DataArray
        Float64, sorted, with NaN for missing values. The dimension is ``year`` for bare years and
        ``time`` otherwise. Months are stamped on their first day; a winter carries January's year.

    Raises
    ------
    InputError
        If the file is ambiguous, or a row or value cannot be read.
    """
    options = Options(
        column, time, dayfirst, first_year, decimal, missing, winter_year, table, screen
    )
    file = local(path)
    try:
        series = _read(file, options)
        if series.isnull().all():
            raise InputError("every value is missing.")
    except (InputError, csv.Error) as error:
        raise InputError(f"{file}: {error}") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}. Check the path.") from None
    return series.sortby(series.dims[0]).rename(series.name or file.stem)


def is_netcdf(file: Path) -> bool:
    """Tell whether a file begins as netCDF does."""
    with file.open("rb") as stream:
        return stream.read(8).startswith(_NETCDF_SIGNATURES)


def _read(file: Path, options: Options) -> xr.DataArray:
    if is_netcdf(file):
        return _from_netcdf(file, options)
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(
            f"text files may hold at most {MAX_TEXT_BYTES // 10**6} MB. "
            "Save the series as netCDF, or read it with pandas and pass the Series."
        )
    # A stray byte in a title does no harm, and one in a number is refused with its line.
    text = file.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("neither netCDF nor UTF-8 text. Save it as CSV UTF-8.")
    if _GHCN_DAILY.match(text):
        raise InputError(
            "GHCN's .dly layout is not read. Use the station's CSV file with DATE and a column "
            "for each element, or pandas.read_fwf with widths=[11, 4, 2, 4] + 31 * [5, 3]."
        )
    return from_table(read_table(text, options.table), options)


def _from_netcdf(file: Path, options: Options) -> xr.DataArray:
    """Return the variable that ``options`` selects, in memory and in the order of the file."""
    with peek(file) as opened:
        ds = tidied(opened)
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
    values = mask_codes(values) if options.screen else values.astype(float)
    series = _with_time_axis(series.copy(data=values), time)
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
