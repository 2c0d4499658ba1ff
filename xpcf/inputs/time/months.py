"""The names of months and seasons."""

from dataclasses import dataclass

from xpcf.errors import InputError

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_NUMBERS = {name[:n].casefold(): i for i, name in enumerate(MONTHS, 1) for n in range(3, 10)}
_INITIALS = 2 * "".join(name[0] for name in MONTHS)


def month_number(label: str) -> int | None:
    """Return 1 to 12 for an English month name or its abbreviation."""
    return _NUMBERS.get(label.casefold().rstrip("."))


@dataclass(frozen=True)
class Season:
    """Consecutive months. A season that spans New Year carries January's year.

    Attributes
    ----------
    first : int
        The first month, from 1 for January.
    length : int
        The number of months, from 1 to 12.
    """

    first: int
    length: int

    @classmethod
    def find(cls, name: object) -> "Season | None":
        """Return what `parse` does, or None if ``name`` is no season."""
        text = str(name).upper()
        if text == "ANN":
            return cls(1, 12)
        if month := month_number(text):
            return cls(month, 1)
        if 2 <= len(text) <= 12 and text in _INITIALS:
            return cls(_INITIALS.index(text) + 1, len(text))
        return None

    @classmethod
    def parse(cls, name: str) -> "Season":
        """Read initials such as ``"JJA"`` or ``"NDJFM"``, one month's name, or ``"ANN"``."""
        if season := cls.find(name):
            return season
        raise InputError(
            f"The season {name!r} is not known. Pass the initials of consecutive months, such as "
            "'JJA' or 'NDJFM', one month such as 'Jan', or 'ANN'."
        )

    @classmethod
    def covering(cls, months: range) -> "Season":
        """Return the season of some months, counted as in `months` but from any year."""
        return cls(months.start % 12 + 1, len(months))

    @property
    def name(self) -> str:
        """The name, as `parse` reads it."""
        if self.length == 1:
            return MONTHS[self.first - 1][:3]
        return "ANN" if self.months == range(12) else _INITIALS[self.first - 1 :][: self.length]

    @property
    def months(self) -> range:
        """The months, with 0 for January of the season's year and -1 for the December before."""
        start = self.first - 1 - 12 * (self.first - 1 + self.length > 12)
        return range(start, start + self.length)

    def __str__(self) -> str:
        return self.name
