"""The entry point: open a file, and hand it to the reader of its layout."""

import csv
import re
from os import PathLike
from pathlib import Path
from typing import Literal

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.series_files.layouts import from_table
from xpcf.inputs.series_files.netcdf import from_netcdf
from xpcf.inputs.series_files.options import Options
from xpcf.inputs.series_files.table import read_table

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
    options = Options(column, time, dayfirst, first_year, decimal, missing, winter_year, table)
    file = Path(path).expanduser()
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
        return from_netcdf(file, options)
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
