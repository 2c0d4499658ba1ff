"""What the caller says about a file that the file cannot say itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from xpcf.errors import InputError

_CHOICES = {
    "dayfirst": (True, False),
    "screen": (True, False),
    "decimal": (".", ","),
    "winter_year": ("january", "december"),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `read_series`."""

    column: str | None
    time: str | None
    dayfirst: bool | None
    first_year: int | None
    decimal: str | None
    missing: float | None
    winter_year: str | None
    table: int | None
    screen: bool

    def __post_init__(self) -> None:
        for name, (one, other) in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, one, other):
                raise InputError(f"{name} must be {one!r} or {other!r}, not {value!r}.")


def choose(names: Sequence[str], wanted: str | None, keyword: str = "column") -> str:
    """Return the name that was asked for, in any letter case, or else the only one there is."""
    if not names:
        raise InputError("found times but no values.")
    if wanted is None:
        matches, problem = list(names), "there are several value columns"
    else:
        matches = [name for name in names if name == wanted] or [
            name for name in names if name.casefold() == str(wanted).strip().casefold()
        ]
        problem = f"there is no column {wanted!r} to read"
    if len(matches) != 1:
        raise InputError(f"{problem}. Pass {keyword}= one of {', '.join(map(repr, names))}.")
    return matches[0]


def unknown_winter(what: str) -> InputError:
    """Return the error for winters that may be listed under either of their years."""
    return InputError(
        f"cannot tell whether the file lists {what} under the year of January or of December. "
        "Pass winter_year='january' or winter_year='december'."
    )
