"""The words that tables use for times and seasons."""

import re

from xpcf.inputs.time.months import Season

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


def season_of(label: str) -> Season | None:
    """Return the season that a label names. Two initials, such as ``"ND"``, are too often words."""
    return Season.find(label) if len(label) > 2 else None


def centre_month(label: str) -> int | None:
    """Return 1 to 12 for the middle month of a three-month season."""
    season = season_of(label)
    return season.first % 12 + 1 if season and season.length == 3 else None
