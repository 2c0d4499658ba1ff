"""Tables to series: one row for each time, or one row for each year with its months across."""

import re
from dataclasses import replace

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.core.fill_values import SMALL_CODES, mask_codes, stands_apart
from xpcf.errors import InputError
from xpcf.inputs.series_files.labels import centre_month, season_of, split_units
from xpcf.inputs.series_files.notes import declared_codes, description, is_cru
from xpcf.inputs.series_files.numbers import Column, decimal_mark, is_missing, to_floats
from xpcf.inputs.series_files.options import Options, choose
from xpcf.inputs.series_files.seasons import infer_winter_year, misfits, unknown_winter
from xpcf.inputs.series_files.table import Table
from xpcf.inputs.series_files.times import read_times, season_column, split_years
from xpcf.inputs.time.bounds import END, START
from xpcf.inputs.time.calendars import month_starts
from xpcf.inputs.time.months import MONTHS, month_number

_MET_OFFICE = {"win": "DJF", "spr": "MAM", "sum": "JJA", "aut": "SON"}


def from_table(table: Table, options: Options) -> xr.DataArray:
    """Return the series that ``options`` selects, in the order of the file."""
    times, columns = read_times(table.columns, options)
    yearly = times.dtype.kind == "i"
    attrs = description(table.notes)
    if yearly:
        columns = _name_months(table, times, columns, options)
    months = _month_columns(columns) if yearly else []
    if months and options.column is None:
        stamps = month_starts(12 * times[:, None] + np.arange(12)).ravel()
        values = _values(table, months, options).ravel()
        return xr.DataArray(values, {"time": stamps}, "time", attrs=attrs)

    column = _value_column(columns, months, options)
    name, units = split_units(column.name)
    if units := units or table.units.get(column.name, "").strip("-()[]"):
        attrs["units"] = units
    dim = "year" if yearly else "time"
    values = _values(table, [column], options)[:, 0]
    series = xr.DataArray(values, {dim: times}, dim, None if name.isdigit() else name, attrs)
    if yearly:
        return _label_season(series, table, months, options)
    seasons = season_column(table.columns)
    if seasons and len(set(seasons.cells)) < 12:
        # Without the other seasons, a stamp on the first of a month would seem to open its own.
        centres = times.astype("M8[M]")
        edges = {START: centres - np.timedelta64(1, "M"), END: centres + np.timedelta64(2, "M")}
        return series.assign_coords({k: (dim, v.astype("M8[s]")) for k, v in edges.items()})
    return series


def _values(table: Table, columns: list[Column], options: Options) -> Floats:
    # Only where semicolons separate cells is 1.234 likely to mean thousands.
    mark = options.decimal or decimal_mark(columns, None if table.separator == ";" else ".")
    values = np.column_stack([to_floats(column, mark) for column in columns])
    codes = declared_codes("\n".join([table.notes, *(column.name for column in table.columns)]))
    if options.missing is not None:
        codes.append(options.missing)
    values[np.isin(values, codes)] = np.nan
    values = mask_codes(values)
    # Index files use these so often that they need not lie as far out as other codes.
    rest = values[np.isfinite(values) & ~np.isin(values, SMALL_CODES)]
    if rest.size and stands_apart(SMALL_CODES[0], rest.min(), rest.max()):
        values[np.isin(values, SMALL_CODES)] = np.nan
    return values


def _value_column(columns: list[Column], months: list[Column], options: Options) -> Column:
    """Choose among the columns with any number in them, so that a damaged one still counts."""
    numeric = [c for c in columns if any(re.match(r"\W*\d", cell) for cell in c.cells)]
    empty = [c for c in columns if all(map(is_missing, c.cells))]
    wanted = options.column
    if months and not centre_month(months[0].name) and (month := month_number(str(wanted))):
        return months[month - 1]
    candidates = {c.name: c for c in numeric or empty or columns}
    # "rain" selects "rain (mm)".
    labelled = [name for name in candidates if split_units(name)[0] == wanted]
    if wanted not in candidates and len(labelled) == 1:
        wanted = labelled[0]
    return candidates[choose(list(candidates), wanted)]


def _name_months(
    table: Table, years: Ints, columns: list[Column], options: Options
) -> list[Column]:
    """Name 12 columns that are numbered or nameless, and a 13th that is their mean or total."""
    names = [name[:3].upper() for name in MONTHS]
    if table.has_header:
        if [c.name.lstrip("0") for c in columns[:12]] != [str(n) for n in range(1, 13)]:
            return columns
        if len(columns) > 12 and columns[12].name.isdigit():
            return columns
    elif len(columns) == 13:
        values = _values(table, columns, options)
        misfit = misfits(values[:, 12], years, values[:, :12], np.arange(12)).min()
        if not (np.isfinite(misfit) and misfit <= 0.1 * np.nanstd(values[:, :12])):
            return columns
        names.append("ANN")
    elif len(columns) != 12:
        return columns
    named = [replace(column, name=name) for column, name in zip(columns, names, strict=False)]
    return named + columns[len(named) :]


def _month_columns(columns: list[Column]) -> list[Column]:
    """Return the columns of the 12 months, or of the seasons from DJF to NDJ; else none."""
    months = [column for column in columns if month_number(column.name)]
    months.sort(key=lambda column: month_number(column.name) or 0)
    if [month_number(column.name) for column in months] == list(range(1, 13)):
        _refuse_shifted_year([column for column in columns if column in months])
        return months
    seasons = [column for column in columns if centre_month(column.name)]
    return seasons if [centre_month(c.name) for c in seasons] == list(range(1, 13)) else []


def _refuse_shifted_year(months: list[Column]) -> None:
    """Refuse water years and the like: October to September spans two calendar years."""
    numbers = [month_number(column.name) or 0 for column in months]
    if numbers[0] != 1 and (np.diff(numbers) % 12 == 1).all():
        raise InputError(
            f"the months run from {months[0].name} to {months[-1].name}, so each row spans two "
            "years. Rearrange the table by calendar year."
        )


def _label_season(
    series: xr.DataArray, table: Table, months: list[Column], options: Options
) -> xr.DataArray:
    """Give a yearly series its season, January's year if it is a winter, and true units."""
    name, years = str(series.name), series["year"].values
    # Without the other three, "sum" is a total.
    british = set(_MET_OFFICE) <= {column.name.casefold() for column in table.columns}
    season = season_of(_MET_OFFICE.get(name.casefold(), name) if british else name)
    span = (
        season.months if season else range(-1, 2) if name.casefold() in ("win", "winter") else None
    )
    overlapping = bool(months and centre_month(months[0].name))
    monthly = _values(table, months, options) if months and not overlapping else None

    winter_year = options.winter_year
    if any(split_years(column) is not None for column in table.columns):
        winter_year = "january"
    if span and span.start < 0:
        if monthly is not None:
            winter_year = winter_year or infer_winter_year(series.values, years, monthly, span)
        if overlapping and name.upper() in ("DJF", "NDJ"):
            winter_year = winter_year or ("january" if name.upper() == "DJF" else "december")
        if not (winter_year or is_cru(table.notes)):
            raise unknown_winter(repr(name))
        years = years + (winter_year != "january")
    elif not (span or months):
        years = years + (winter_year == "december")

    # CRU gives seasonal and annual totals under the units of one month.
    if is_cru(table.notes) and series.attrs["units"] == "mm/month" and not month_number(name):
        series = series.assign_attrs(units="mm")
    return series.assign_coords(
        year=("year", years, {"season": season.name.upper()} if season else {})
    )
