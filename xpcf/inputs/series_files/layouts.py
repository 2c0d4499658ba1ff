"""Tables to series: one row for each time, or one row for each year with its months across."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats, Ints
from xpcf.core.fill_values import SMALL_CODES, mask_codes, stands_apart
from xpcf.errors import InputError
from xpcf.inputs.calendars import MONTHS, month_number, month_starts
from xpcf.inputs.series_files import cells
from xpcf.inputs.series_files.cells import Column, middle_month, split_units
from xpcf.inputs.series_files.options import Options, choose, unknown_winter
from xpcf.inputs.series_files.table import Table
from xpcf.inputs.series_files.times import read_times, season_column, split_years
from xpcf.inputs.tidy import END, START

_MET_OFFICE = {"win": "DJF", "spr": "MAM", "sum": "JJA", "aut": "SON"}
_WHOLE_YEAR = dict.fromkeys(("year", "annual", "j-d"), "ANN")
_CRU_TITLE = re.compile(
    r"(?:Country = (?P<country>.+?) *: )?"
    r"parameter = (?P<long_name>.+?) *: Units = (?P<units>.*[^\s,;\"])"
)
_KNMI_TITLE = re.compile(r"^# *\S+ \[(?P<units>[^]\n]+)\] *(?P<long_name>.*\S)?", re.M)
_KNMI_CODE = -999.9
_DECLARED_CODE = re.compile(
    r"(?:missing|fill[_ ]?value|undef)[a-z_ ]{0,30}[\s:=,;(\"]*"
    # A code is negative, all nines or huge, which tells it from a count as in "missing: 3".
    r"(-\d+(?:[.,]\d+)?(?:e\+?\d+)?|9(?:9+(?:[.,]\d+)?|[.,]9+)\b|\d+\.?\d*e\+?\d+)",
    re.I,
)


def from_table(table: Table, options: Options) -> xr.DataArray:
    """Return the series that ``options`` selects, in the order of the file."""
    times, columns = read_times(table, options)
    title = _CRU_TITLE.search(table.notes) or _KNMI_TITLE.search(table.notes)
    attrs = {key: text for key, text in title.groupdict().items() if text} if title else {}
    dim = "year" if times.dtype.kind == "i" else "time"
    columns = _name_months(table, times, columns, options) if dim == "year" else columns
    months = _month_columns(columns) if dim == "year" else []
    if months and options.column is None:
        stamps = month_starts(12 * times[:, None] + np.arange(12)).ravel()
        values = _values(table, months, options).ravel()
        return xr.DataArray(values, {"time": stamps}, "time", attrs=attrs)

    column = _value_column(columns, months, options.column)
    name, units = split_units(column.name)
    if units := units or table.units.get(column.name, "").strip("-()[]"):
        attrs["units"] = units
    values = _values(table, [column], options)[:, 0]
    series = xr.DataArray(values, {dim: times}, dim, None if name.isdigit() else name, attrs)
    if dim == "year":
        return _label_season(series, table, months, options)
    if (seasons := season_column(table.columns)) and len(set(seasons.cells)) < 12:
        # Without the other seasons, a stamp on the first of a month would seem to open its own.
        centres = times.astype("M8[M]")
        edges = {START: centres - np.timedelta64(1, "M"), END: centres + np.timedelta64(2, "M")}
        return series.assign_coords({k: (dim, v.astype("M8[s]")) for k, v in edges.items()})
    return series


def _values(table: Table, columns: list[Column], options: Options) -> Floats:
    # Only where semicolons separate cells is 1.234 likely to mean thousands.
    values = cells.to_floats(columns, options.decimal, None if table.separator == ";" else ".")
    codes = [float(code.replace(",", ".")) for code in _DECLARED_CODE.findall(table.notes)]
    codes += [_KNMI_CODE] if _KNMI_TITLE.search(table.notes) else []
    codes += [] if options.missing is None else [options.missing]
    values = np.where(np.isin(values, codes), np.nan, values)
    if not options.screen:
        return values
    values = mask_codes(values)
    # Index files use these so often that they need not lie as far out as other codes.
    rest = values[np.isfinite(values) & ~np.isin(values, SMALL_CODES)]
    if rest.size and stands_apart(SMALL_CODES[0], rest.min(), rest.max()):
        values[np.isin(values, SMALL_CODES)] = np.nan
    return values


def _value_column(columns: list[Column], months: list[Column], wanted: str | None) -> Column:
    """Choose among the columns with any number in them, so that a damaged one still counts."""
    if months and month_number(months[0].name) and (month := month_number(str(wanted))):
        return months[month - 1]
    # After the months, a column headed YEAR is their mean.
    columns = [column for column in columns if months or not cells.time_role(column.name)]
    numeric = [c for c in columns if any(re.match(r"[-+(<>~≈$€£ .,]*\d", x) for x in c.cells)]
    empty = [c for c in columns if all(map(cells.MISSING.fullmatch, c.cells))]
    candidates = {column.name: column for column in numeric or empty or columns}
    # "rain" selects "rain (mm)".
    labelled = [name for name in candidates if split_units(name)[0] == wanted]
    wanted = labelled[0] if wanted not in candidates and len(labelled) == 1 else wanted
    return candidates[choose(list(candidates), wanted)]


def _name_months(
    table: Table, years: Ints, columns: list[Column], options: Options
) -> list[Column]:
    """Name 12 columns that are numbered or nameless, and a 13th that is their mean or total."""
    numbers = [int(column.name) for column in columns if column.name.isdecimal()]
    names = [name[:3].upper() for name in MONTHS]
    monthly = numbers == list(range(1, 13)) if table.has_header else len(columns) == 12
    if not table.has_header and len(columns) == 13:
        values = _values(table, columns, options)
        misfit = _misfit(values[:, 12], years, values[:, :12], np.arange(12))
        monthly, names = misfit <= 0.1 * pd.Series(values[:, :12].ravel()).std(), [*names, "ANN"]
    new = iter(names if monthly else [])
    return [replace(c, name=next(new, c.name)) if c.name.isdecimal() else c for c in columns]


def _month_columns(columns: list[Column]) -> list[Column]:
    """Return the columns of the 12 months, or of 12 overlapping seasons; else none."""
    for length in (1, 2, 3):
        found = [(month, c) for c in columns if (month := middle_month(c.name, length))]
        order = [month for month, _ in found]
        shifted = len(order) == 12 and order[0] != 1 and (np.diff(order) % 12 == 1).all()
        if shifted and length == 1:
            raise InputError(
                f"the months run from {found[0][1].name} to {found[-1][1].name}, so each row "
                "spans two years. Rearrange the table by calendar year."
            )
        if sorted(order) == list(range(1, 13)) and not shifted:
            return [dict(found)[month] for month in range(1, 13)]
    return []


def _misfit(values: Floats, years: Ints, monthly: Floats, months: np.ndarray) -> float:
    """Return how far ``values`` typically lie from the mean or the total of ``months``, or NaN.

    ``monthly`` has a row for each of ``years``. Month 0 is its January, -1 the December before.
    """
    record = pd.Series(monthly.ravel(), (12 * years[:, None] + np.arange(12)).ravel())
    totals = sum(record.reindex(12 * years + month).to_numpy() for month in months)
    errors = pd.DataFrame({n: abs(totals / n - values) for n in (1, len(months))})
    return float(errors.dropna().median().min())


def _label_season(
    series: xr.DataArray, table: Table, months: list[Column], options: Options
) -> xr.DataArray:
    """Give a yearly series its season, January's year if it is a winter, and true units."""
    name, years, cru = str(series.name), series["year"].values, _CRU_TITLE.search(table.notes)
    # Without the other three, "sum" is a total.
    british = set(_MET_OFFICE) <= {column.name.casefold() for column in table.columns}
    aliases = (_MET_OFFICE if british else {}) | (_WHOLE_YEAR if months else {})
    season = cells.season_of(aliases.get(name.casefold(), name))
    span = season.months if season else range(-1, 2) if re.match("(?i)win(ter)?$", name) else None

    both_years = any(split_years(column) is not None for column in table.columns)
    listed = "january" if both_years else options.winter_year
    if span and span.start < 0:
        if not listed and months and month_number(months[0].name):
            monthly, own = _values(table, months, options), np.array(span)
            readings = {"january": own, "december": own + 12, None: own % 12}
            fits = {k: _misfit(series.values, years, monthly, m) for k, m in readings.items()}
            # A reading must fit the months clearly better than both others.
            beaten = {key: sum(3 * fits[key] < fit for fit in fits.values()) for key in fits}
            listed = next((key for key in fits if beaten[key] == 2), None)
        elif not listed and name in [column.name for column in months]:
            listed = "january" if name == months[0].name else "december"
        if not (listed or cru):
            raise unknown_winter(repr(name))
        years = years + (listed != "january")
    elif not (span or months):
        years = years + (listed == "december")

    # CRU gives seasonal and annual totals under the units of one month.
    if cru and series.attrs["units"] == "mm/month" and not month_number(name):
        series = series.assign_attrs(units="mm")
    attrs = {"season": season.name.upper()} if season else {}
    return series.assign_coords(year=("year", years, attrs))
