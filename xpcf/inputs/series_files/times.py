"""The time of each row: int64 for bare years, and ``datetime64[s]`` otherwise."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.series_files.dates import is_date, parse_dates
from xpcf.inputs.series_files.labels import centre_month, time_role
from xpcf.inputs.series_files.numbers import Column, is_number
from xpcf.inputs.series_files.options import Options, choose
from xpcf.inputs.series_files.seasons import unknown_winter
from xpcf.inputs.time.calendars import decimal_months, month_starts, packed_dates
from xpcf.inputs.time.months import month_number

_PARTS = {"month": range(1, 13), "day": range(1, 32), "hour": range(24)}


def read_times(columns: list[Column], options: Options) -> tuple[np.ndarray, list[Column]]:
    """Return the time of each row, and the columns that are not about time."""
    lead = _leading_column(columns, options)
    used, others = [lead], [column for column in columns if column is not lead]
    if _mostly_dates(lead):
        times = split_years(lead)
        if times is None:
            times = parse_dates(_with_clock(lead, others), options)
    else:
        times = numeric_times(lead, are_years=_names_years(lead) or options.time is not None)

    if times.dtype.kind == "i":
        seasons = season_column(others)
        parts = [seasons] if seasons else _calendar_parts(lead, others)
        if seasons:
            times = _season_centres(times, seasons, options.winter_year)
        elif parts:
            times = _combine(times, parts)
        used += parts
    refuse_duplicates(times, lead.lines, "line")
    names = {column.name for column in used}
    return times, [c for c in others if c.name not in names and not time_role(c.name)]


def season_column(columns: list[Column]) -> Column | None:
    """Return the column that names a three-month season in each row, if there is one."""
    return next((c for c in columns if _mostly([centre_month(cell) for cell in c.cells])), None)


def refuse_duplicates(times: np.ndarray, places: list[int], unit: str) -> None:
    """Raise an error that names the first repeated time and both of its places."""
    repeats = np.flatnonzero(pd.Index(times).duplicated())
    if repeats.size:
        time = times[repeats[0]]
        first, second = np.flatnonzero(times == time)[:2]
        raise InputError(
            f"{unit} {places[second]}: duplicate time {str(time).split('T00:00:00')[0]}, "
            f"also at {unit} {places[first]}. Keep one series, with one value for each time."
        )


def numeric_times(column: Column, *, are_years: bool) -> np.ndarray:
    """Read years, decimal years, YYYYMM or YYYYMMDD. Unlabelled years must lie in 1000-2999."""
    for row, cell in enumerate(column.cells):
        if not re.fullmatch(r"-?\d{1,8}([.,]\d*)?([eE]\+?0\d)?", cell):
            raise column.error(row, "is not a year or a date.")
    values = np.array([float(cell.replace(",", ".")) for cell in column.cells])
    whole = values.astype(np.int64)
    if np.median(values) >= 100_000 and (whole == values).all():
        dates = packed_dates(whole)
        if np.isnat(dates).any():
            raise column.error(int(np.isnat(dates).argmax()), "is not a valid YYYYMM or YYYYMMDD.")
        return dates
    low, high = (-9999, 9999) if are_years else (1000, 2999)
    if (outside := np.flatnonzero((whole < low) | (whole > high))).size:
        raise column.error(
            outside[0],
            "is not a year or a date. Save spreadsheet day numbers as dates like 2000-01-31, "
            "or pass time= the column that holds the years or dates.",
        )
    if (values % 1 == 0).all() or (values % 1 == 0.5).all():
        return np.floor(values).astype(np.int64)
    dates, misses = decimal_months(values)
    if misses.any():
        raise column.error(
            int(misses.argmax()),
            "is a decimal year that does not mark a month. Write dates like 2000-01-31.",
        )
    return dates


def split_years(column: Column) -> Ints | None:
    """Return January's year if every cell names a winter, as 1950/51 and 1950-1951 do."""
    years = []
    for cell in column.cells:
        match = re.fullmatch(r"(\d{4})[-/](\d\d|\d{4})", cell)
        if not match or not str(int(match[1]) + 1).endswith(match[2]):
            return None
        years.append(int(match[1]) + 1)
    return np.array(years, dtype=np.int64)


def _mostly(flags: list) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def _mostly_dates(column: Column) -> bool:
    return _mostly([is_date(cell) for cell in column.cells[:100]])


def _with_clock(dates: Column, others: list[Column]) -> Column:
    for column in others:
        if time_role(column.name) in ("time", "hour") and _mostly([":" in c for c in column.cells]):
            pairs = zip(dates.cells, column.cells, strict=True)
            return replace(dates, cells=[f"{date} {clock}" for date, clock in pairs])
    return dates


def _names_years(column: Column) -> bool:
    pattern = r"(?i)^(year|yr)[_ ]|^(water|model|calendar)[_ ]year$"
    return time_role(column.name) == "year" or bool(re.search(pattern, column.name))


def _counts_years(column: Column) -> bool:
    years = sorted(int(cell) for cell in column.cells if re.fullmatch(r"[12]\d{3}", cell))
    return len(years) == len(column.cells) > 1 and bool((np.diff(years) == 1).all())


def _leading_column(columns: list[Column], options: Options) -> Column:
    """Return the column of dates or years: by its name, by its content, or the first numbers."""
    if options.time is not None:
        name = choose([column.name for column in columns], options.time, "time")
        return next(column for column in columns if column.name == name)
    dated = [c for c in columns if _mostly_dates(c)]
    ranked = [
        *(c for c in dated if time_role(c.name)),
        *(c for c in columns if time_role(c.name) == "date"),
        *(c for c in columns if time_role(c.name) == "year"),
        *dated,
        *(c for c in columns if time_role(c.name) == "time" or _names_years(c)),
        *(c for c in columns if not c.name.isdigit() and _counts_years(c)),
        *(c for c in columns if _mostly([is_number(cell) for cell in c.cells[:100]])),
    ]
    return (ranked or columns)[0]


def _part_number(cell: str) -> int | None:
    whole = re.fullmatch(r"(\d\d?)(\.0*)?", cell)
    return int(whole[1]) if whole else month_number(cell)


def _could_be(column: Column, allowed: range) -> bool:
    """Tell months, days or hours from other counters, such as quarters or ensemble members."""
    numbers = [_part_number(cell) for cell in column.cells]
    if time_role(column.name) or not _mostly([number in allowed for number in numbers]):
        return False
    if re.fullmatch(r"(?i)\d+|mm?|d|h", column.name):
        return set(numbers) != {1, 2, 3, 4} or len(numbers) == 4
    return set(numbers) == set(allowed)


def _calendar_parts(years: Column, others: list[Column]) -> list[Column]:
    """Return the month, day and hour columns, as far as the table has them."""
    parts: list[Column] = []
    for role, allowed in _PARTS.items():
        free = [column for column in others if column not in parts]
        found = [column for column in free if time_role(column.name) == role]
        stamps = set(zip(years.cells, *(part.cells for part in parts), strict=True))
        # An unnamed column counts only if the times so far mostly repeat and a value remains.
        if not found and len(free) > 1 and 3 * len(stamps) <= 2 * len(years.cells):
            found = free[:1] if _could_be(free[0], allowed) else []
        if not found:
            break
        parts.append(found[0])
    return parts


def _combine(years: Ints, parts: list[Column]) -> np.ndarray:
    numbers = []
    for part, (role, allowed) in zip(parts, _PARTS.items(), strict=False):
        values = [_part_number(cell) for cell in part.cells]
        for row, value in enumerate(values):
            if value not in allowed:
                raise part.error(row, f"is not a valid {role}.")
        numbers.append(np.array(values))
    months = 12 * years + numbers[0] - 1
    times = month_starts(months)
    if len(numbers) > 1:
        times = times + (numbers[1] - 1).astype("timedelta64[D]")
        if (late := np.flatnonzero(times >= month_starts(months + 1))).size:
            raise parts[1].error(late[0], "is not a day of that month.")
    return times + numbers[2].astype("timedelta64[h]") if len(numbers) > 2 else times


def _season_centres(years: Ints, seasons: Column, winter_year: str | None) -> np.ndarray:
    """Stamp three-month seasons at their centre. The order of the rows tells a winter's year."""
    centres = [centre_month(cell) for cell in seasons.cells]
    if None in centres:
        raise seasons.error(centres.index(None), "is not a three-month season such as DJF.")
    months = np.array(centres) - 1
    readings = {
        "centre": month_starts(12 * years + months),
        "december": month_starts(12 * (years + (months == 0)) + months),
        "january": month_starts(12 * (years - (months == 11)) + months),
    }
    if winter_year or not {1, 12} & set(centres):
        return readings[winter_year or "centre"]
    for times in readings.values() if len(set(centres)) > 1 else ():
        steps = np.diff(times).astype(np.int64)
        if (steps > 0).all() or (steps < 0).all():
            return times
    if len(set(centres)) == 12:
        return readings["centre"]
    raise unknown_winter("the winters")
