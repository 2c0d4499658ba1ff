"""Dates as people and spreadsheets spell them.

General date parsers decide the order of day and month cell by cell, and the century from today's
date. Here the whole column decides, or the caller.
"""

import re
from datetime import datetime

import numpy as np

from xpcf.inputs.series_files.numbers import Column
from xpcf.inputs.series_files.options import Options
from xpcf.inputs.time.calendars import without_zone
from xpcf.inputs.time.months import month_number

_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"{_PART}(?:[-/., ]+|(?<=\d{{4}})m){_PART}(?:[-/., ]+{_PART})?"
    r"(?:[t ](?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?)?)?",
    re.I,
)


def is_date(cell: str) -> bool:
    """Tell whether a cell has the form of a date. Decimal years do not."""
    match = None if re.fullmatch(r"\d+[., ]+\d+", cell) else _DATE.fullmatch(cell)
    parts = _parts(match) if match else []
    return any(map(str.isdigit, parts)) and all(p.isdigit() or month_number(p) for p in parts)


def parse_dates(column: Column, options: Options) -> np.ndarray:
    """Return the dates of a column as ``datetime64[s]``; see `without_zone` for UTC offsets."""
    matches = []
    for row, cell in enumerate(column.cells):
        if not (is_date(cell) and (match := _DATE.fullmatch(cell))):
            raise column.error(row, "is not a date. Write it like 2000-01-31.")
        matches.append(match)
    dayfirst = _is_dayfirst(column, matches) if options.dayfirst is None else options.dayfirst

    dates = []
    for row, match in enumerate(matches):
        digits, month, day = _year_month_day(_parts(match), dayfirst)
        if len(digits) == 2 and options.first_year is None:
            raise column.error(
                row, "has no century. Pass first_year=, the earliest year that it can mean."
            )
        try:
            year = int(digits)
            if len(digits) == 2 and options.first_year is not None:
                year = options.first_year + (year - options.first_year) % 100
            elif len(digits) < 3:
                raise ValueError("no year")
            dates.append(datetime(year, month_number(month) or int(month), int(day), *_time(match)))
        except ValueError:
            raise column.error(row, "is not a valid date. Write it like 2000-01-31.") from None
    local = np.array(dates, dtype="datetime64[s]")
    if not any(match["hours"] for match in matches):
        return local
    return without_zone(local, local - np.array([_offset(match) for match in matches], "m8[m]"))


def _offset(match: re.Match[str]) -> int:
    """Return the minutes by which a clock is ahead of UTC."""
    hours = match["hours"] or "+0"
    return 60 * int(hours) + int(hours[0] + (match["minutes"] or "0"))


def _parts(match: re.Match[str]) -> list[str]:
    return [part for part in match.groups()[:3] if part]


def _is_year(part: str) -> bool:
    return part.isdigit() and len(part) > 2


def _is_dayfirst(column: Column, matches: list[re.Match[str]]) -> bool:
    pairs = {
        row: (int(parts[0]), int(parts[1]))
        for row, parts in enumerate(map(_parts, matches))
        if len(parts) == 3 and all(map(str.isdigit, parts)) and not _is_year(parts[0])
    }
    for first, second in pairs.values():
        if min(first, second) <= 12 < max(first, second):
            return first > 12
    for row, (first, second) in pairs.items():
        # Nobody writes the month first with dots.
        if first != second and not re.match(r"\d+\.", column.cells[row]):
            raise column.error(
                row, "may give the day or the month first. Pass dayfirst=True or dayfirst=False."
            )
    return True


def _year_month_day(parts: list[str], dayfirst: bool) -> tuple[str, str, str]:
    first, second = parts[:2]
    if len(parts) == 2:
        year_leads = _is_year(first) or second.isalpha()
        return (first, second, "1") if year_leads else (second, first, "1")
    if _is_year(first):
        return first, second, parts[2]
    if second.isalpha() or (dayfirst and first.isdigit()):
        return parts[2], second, first
    return parts[2], first, second


def _time(match: re.Match[str]) -> tuple[int, int, int]:
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return hour, minute, second
