"""The words that tables use for times, months and seasons."""

import re

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(MONTHS, 1) for n in range(3, 10)}
_INITIALS = "JFMAMJJASOND" * 2
_TIME_NAMES = {
    "date": ("date", "dates", "datetime", "timestamp", "datum", "fecha", "yyyymm", "yyyymmdd"),
    "year": ("year", "years", "yr", "yyyy", "jahr", "año", "année", "år"),
    "month": ("month", "mon", "mo", "mth", "monat", "mes", "mois"),
    "day": ("day", "dy", "dd", "tag", "día", "jour"),
    "hour": ("hour", "hr", "hh"),
    "season": ("season", "seas"),
    "time": ("time", "valid_time", "decimal date", "decimal year", "decimal_year"),
}
_ROLES = {name: role for role, names in _TIME_NAMES.items() for name in names}


def split_units(name: str) -> tuple[str, str]:
    """Split ``"rain (mm)"`` or ``"rain [mm]"`` into the name and the units, if any."""
    match = re.fullmatch(r"(.+?) ?[(\[]([^()\[\]]+)[)\]]", name)
    return (match[1], match[2]) if match else (name, "")


def time_role(name: str) -> str | None:
    """Return the part of a time, such as ``"year"``, that a column of this name holds."""
    return _ROLES.get(split_units(name)[0].casefold())


def month_number(label: str) -> int | None:
    """Return 1 to 12 for an English month name or its abbreviation."""
    return _MONTH_NUMBERS.get(label.casefold().rstrip("."))


def season_months(label: str) -> range | None:
    """Return the months of a label such as ``"DJF"``, with January 0 and the December before -1."""
    start = _INITIALS.find(label.upper()) if 3 <= len(label) <= 12 else -1
    if start < 0:
        return None
    if start + len(label) > 12:
        start -= 12
    return range(start, start + len(label))


def centre_month(label: str) -> int | None:
    """Return 1 to 12 for the middle month of a three-month season."""
    months = season_months(label) if len(label) == 3 else None
    return months[1] % 12 + 1 if months else None
