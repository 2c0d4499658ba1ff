"""What the lines above and below a table say about it."""

import re

_DECLARED_CODE = re.compile(
    r"(?:missing|fill[_ ]?value|undef)[a-z_ ]{0,30}[\s:=,;(\"]*"
    # A code is negative, all nines or huge, which tells it from a count as in "missing: 3".
    r"(-\d+(?:[.,]\d+)?(?:e\+?\d+)?|9(?:9+(?:[.,]\d+)?|[.,]9+)\b|\d+\.?\d*e\+?\d+)",
    re.I,
)
_CRU_TITLE = re.compile(r"parameter = (?P<long_name>.+?) *: Units = (?P<units>.*[^\s,;\"])")
_KNMI_TITLE = re.compile(r"^# *\S+ \[(?P<units>[^]\n]+)\] *(?P<long_name>.*\S)?", re.M)
_KNMI_CODE = -999.9


def is_cru(notes: str) -> bool:
    """Tell whether the file is a CRU country file."""
    return bool(_CRU_TITLE.search(notes))


def description(notes: str) -> dict[str, str]:
    """Return ``units`` and ``long_name``, as far as a CRU or KNMI header gives them."""
    match = _CRU_TITLE.search(notes) or _KNMI_TITLE.search(notes)
    return {key: text for key, text in match.groupdict().items() if text} if match else {}


def declared_codes(notes: str) -> list[float]:
    """Return the missing-value codes that the notes state, or imply by being KNMI's."""
    codes = [float(code.replace(",", ".")) for code in _DECLARED_CODE.findall(notes)]
    return [*codes, _KNMI_CODE] if _KNMI_TITLE.search(notes) else codes
