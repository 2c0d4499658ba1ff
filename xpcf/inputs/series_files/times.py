"""The time of each row: int64 for bare years, and ``datetime64[s]`` otherwise."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.calendars import (
    decimal_months,
    month_number,
    month_starts,
    packed_dates,
    without_zone,
)
from xpcf.inputs.series_files.cells import DATE, Column, middle_month, mostly, time_role
from xpcf.inputs.series_files.options import Options, choose, unknown_winter
from xpcf.inputs.series_files.table import Table

_PARTS = {"month": range(1, 13), "day": range(1, 32), "hour": range(24)}
_BY_DAY = (
    " Days of the year, weeks and quarters are not read: write dates like 2000-01-31, or make "
    'them with pandas.to_datetime, as with format="%Y%j", and pass a Series.'
)


def read_times(table: Table, options: Options) -> tuple[np.ndarray, list[Column]]:
    """Return the time of each row, and the columns that were not used for it."""
    lead = _leading_column(table, options)
    # GISS repeats the year at the end of each row.
    others = [c for c in table.columns if c.cells != lead.cells or lead.name not in c.name]
    if not mostly(map(DATE.fullmatch, lead.cells)):
        named = time_role(lead.name) == "year" or re.match(r"(?i)(year|yr)[_ ]", lead.name)
        times = numeric_times(lead, are_years=bool(named or options.time))
    elif (winters := split_years(lead)) is not None:
        times = winters
    else:
        for clock in others:
            if time_role(clock.name) in ("time", "hour") and mostly(":" in c for c in clock.cells):
                pairs = zip(lead.cells, clock.cells, strict=True)
                lead = replace(lead, cells=[" ".join(pair) for pair in pairs])
        times = _dates(lead, options)
    parts = []
    if times.dtype.kind == "i" and (seasons := season_column(others)):
        times, parts = _season_centres(times, seasons, options.winter_year), [seasons]
    elif times.dtype.kind == "i" and (parts := _calendar_parts(lead, table.columns)):
        times = _combine(times, parts)
    refuse_duplicates(times, lead)
    _refuse_stray(times, lead)
    return times, [column for column in others if column not in parts]


def season_column(columns: list[Column]) -> Column | None:
    """Return the column that names a three-month season in each row, if there is one."""
    return next((c for c in columns if mostly(map(middle_month, c.cells[:100]))), None)


def refuse_duplicates(times: np.ndarray, column: Column) -> None:
    """Raise an error that names the first repeated time and both of its places."""
    for time in times[pd.Index(times).duplicated()]:
        first, second = (f"{column.unit} {n}" for n in np.array(column.lines)[times == time][:2])
        raise InputError(
            f"{second}: duplicate time {str(time).split('T00:00:00')[0]}, also at {first}. "
            "Keep one series, with one value for each time." + _BY_DAY * (times.dtype.kind == "i")
        )


def _refuse_stray(times: np.ndarray, column: Column) -> None:
    """Refuse the one row that breaks a file's order, if it also lies far from all the others."""
    if len(times) < 4:
        return
    for row in {times.argmin(), times.argmax()} - {0, len(times) - 1}:
        steps = np.diff(rest := np.delete(times, row))
        if len(set(np.sign(steps))) == 1 and abs(rest - times[row]).min() > abs(steps).max():
            column.require(times != times[row], "is out of order, and far from the other times.")


def numeric_times(column: Column, *, are_years: bool) -> np.ndarray:
    """Read years, decimal years, YYYYMM or YYYYMMDD. Unlabelled years must lie in 1000-2999."""
    form = re.compile(r"-?\d{1,8}([.,]\d*)?([eE]\+?0\d)?")
    column.require(map(form.fullmatch, column.cells), "is not a year or a date.")
    values = np.array([float(cell.replace(",", ".")) for cell in column.cells])
    years = np.floor(values).astype(np.int64)
    if np.median(values) >= 100_000 and (years == values).all():
        problem = "is not a valid YYYYMM or YYYYMMDD." + _BY_DAY * bool(years[0] // 10**6 in (1, 2))
        column.require(~np.isnat(packed_dates(years)), problem)
        return packed_dates(years)
    column.require(
        abs(years) < 10_000 if are_years else (years >= 1000) & (years < 3000),
        "is not a year or a date. Save spreadsheet day numbers as dates like 2000-01-31, "
        "or pass time= the column that holds the years or dates.",
    )
    if mostly(years == values) or (values % 1 == 0.5).all():
        column.require(values % 1 == np.median(values % 1), "is not a whole year.")
        return years
    dates, misses = decimal_months(values)
    column.require(~misses, "is a decimal year that marks no month. Write dates like 2000-01-31.")
    return dates


def split_years(column: Column) -> Ints | None:
    """Return January's year if every cell names a winter, as 1950/51 and 1950-1951 do."""
    found = [re.fullmatch(r"(\d{4})[-/](\d\d|\d{4})", cell) for cell in column.cells]
    years = [int(m[1]) + 1 for m in found if m and str(int(m[1]) + 1).endswith(m[2])]
    return np.array(years, dtype=np.int64) if len(years) == len(found) else None


def _leading_column(table: Table, options: Options) -> Column:
    """Return the column of dates or years: by its name if that tells, or else by its content."""
    columns = {column.name: column for column in table.columns}
    if options.time is not None:
        return columns[choose(list(columns), options.time, "time")]
    named = [column for column in table.columns if time_role(column.name) in ("date", "time")]
    dated = [c for c in named if DATE.fullmatch(c.cells[0]) or re.match(r"\d{6}", c.cells[0])]
    years = [column for column in table.columns if time_role(column.name) == "year"]
    # A "decimal date" yields to nameless columns of years and months.
    rest = [c for c in named if ":" not in c.cells[0] and not table.likely_time.name.isdigit()]
    return [*dated, *years, *rest, table.likely_time][0]


def _part_number(cell: str) -> int:
    whole = re.fullmatch(r"(\d\d?)(\.0*)?", cell)
    return int(whole[1]) if whole else month_number(cell) or -1


def _calendar_parts(years: Column, columns: list[Column]) -> list[Column]:
    """Return the month, day and hour columns, as far as the table has them."""
    # A nameless number before the year is more likely a station than a month.
    skipped = [c for c in columns[: columns.index(years)] if (c.name + c.cells[0]).isdigit()]
    parts: list[Column] = []
    for role, allowed in _PARTS.items():
        free = [column for column in columns if column not in (years, *parts, *skipped)]
        found = [column for column in free if time_role(column.name) == role]
        stamps = set(zip(years.cells, *(part.cells for part in parts), strict=True))
        # Another column counts only if the times so far mostly repeat and a value remains.
        if not found and len(free) > 1 and 3 * len(stamps) <= 2 * len(years.cells):
            numbers = list(map(_part_number, free[0].cells))
            quarters = set(numbers) == {1, 2, 3, 4} and len(numbers) > 4
            terse = re.fullmatch(r"(?i)\d+|m[mn]?|d|h", free[0].name) and not quarters
            if set(numbers) == set(allowed) or (terse and mostly(n in allowed for n in numbers)):
                found = free[:1]
        if not found:
            break
        parts.append(found[0])
    return parts


def _combine(years: Ints, parts: list[Column], dates: Column | None = None) -> np.ndarray:
    """Join years, months, and perhaps days and hours. Errors quote ``dates``, if cut from them."""
    numbers: list[Ints | int] = [1, 1, 0]
    for i, (part, (role, allowed)) in enumerate(zip(parts, _PARTS.items(), strict=False)):
        numbers[i] = np.array(list(map(_part_number, part.cells)))
        problem = f"is not a valid {'date' if dates else role}."
        (dates or part).require(np.isin(numbers[i], allowed), problem)
    month, day, hour = numbers
    times = month_starts(12 * years + month - 1) + (24 * (day - 1) + hour) * np.timedelta64(1, "h")
    in_month = times < month_starts(12 * years + month)
    (dates or parts[:2][-1]).require(in_month, "is not a day of that month.")
    return times


def _dates(column: Column, options: Options) -> np.ndarray:
    """Read dates. The column or the caller settles order and century, which parsers guess."""
    column.require(map(DATE.fullmatch, column.cells), "is not a date. Write it like 2000-01-31.")
    found = pd.Series(column.cells).str.extract(f"^{DATE.pattern}$", re.I).fillna("").astype(str)
    either = found[found[0].str.fullmatch(r"\d\d?") & found[1].str.isdigit() & (found[2] != "")]
    first, second = either[0].astype(int), either[1].astype(int)
    telling = (first > 12)[(first > 12) != (second > 12)]
    if options.dayfirst is None and telling.empty:
        unsure = set(either.index[first != second])
        # Nobody writes the month first with dots.
        sure = (i not in unsure or re.match(r"\d+\.", x) for i, x in enumerate(column.cells))
        column.require(sure, "may give the day or the month first. Pass dayfirst=True or False.")
    dayfirst = [*telling, True][0] if options.dayfirst is None else options.dayfirst
    triples = (_year_month_day(a, b, c, dayfirst) for a, b, c, _ in found.values)
    years, *parts = map(list, zip(*triples, strict=True))
    column.require((y.isdigit() and len(y) > 1 for y in years), "is a date without a year.")
    problem = "has no century. Pass first_year=, the earliest year that it can mean."
    column.require((len(y) > 2 or options.first_year for y in years), problem)
    year, start = np.array([int(y) for y in years]), options.first_year or 0
    year = np.where(year < 100, start + (year - start) % 100, year)
    days = _combine(year, [replace(column, cells=part) for part in parts], column)
    stamps = ["1970-01-01 " + re.sub(r"^\d+(?![\d:])", r"\g<0>:00", x.upper()) for x in found[3]]
    clocks = {stamp: pd.to_datetime(stamp, errors="coerce") for stamp in set(stamps)}
    column.require((clocks[x] is not pd.NaT for x in stamps), "has no valid time of day.")
    seconds = {x: (t.tz_localize(None).timestamp(), t.timestamp()) for x, t in clocks.items()}
    local, utc = np.array([seconds[x] for x in stamps], dtype=int).T.astype("m8[s]")
    return without_zone(days + local, days + utc)


def _year_month_day(first: str, second: str, third: str, dayfirst: bool) -> tuple[str, str, str]:
    if first.isdigit() and (len(first) > 2 or (second.isalpha() and not third)):
        return first, second, third or "1"
    if not third:
        return second, first, "1"
    day_leads = second.isalpha() or (dayfirst and first.isdigit())
    return (third, second, first) if day_leads else (third, first, second)


def _season_centres(years: Ints, seasons: Column, winter_year: str | None) -> np.ndarray:
    """Stamp three-month seasons at their centre. The order of the rows tells a winter's year."""
    seasons.require(map(middle_month, seasons.cells), "is not a three-month season such as DJF.")
    months = np.array(list(map(middle_month, seasons.cells))) - 1
    shifts = {None: 0, "december": 12 * (months == 0), "january": -12 * (months == 11)}
    readings = {key: month_starts(12 * years + months + shift) for key, shift in shifts.items()}
    if winter_year or not {0, 11} & set(months):
        return readings[winter_year]
    for times in readings.values() if len(set(months)) > 1 else ():
        if abs(np.sign(np.diff(times).astype(np.int64)).sum()) == len(times) - 1:
            return times
    if len(set(months)) == 12:
        return readings[None]
    raise unknown_winter("the winters")
