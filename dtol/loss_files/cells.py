"""What one cell of a text table is: a number, a name, a date or a spoilt loss."""

import re
import unicodedata

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+))(e[+-]?\d+|\s*%)?", re.IGNORECASE)
_FAILED_VALUE = re.compile(
    r"[+-]?(nan|inf|infinity)|n[./]?a\.?|<na>|null|none|nil|missing|true|false"
    r"|#(n/a|[a-z/0]+[!?])",
    re.IGNORECASE,
)
_DECIMALS = re.compile(r"^\W*[\dOo]?[.,]\d|^\W*[01]\W*\w$")
_DATE_OR_TIME = re.compile(r"\d[-/.] ?\d\d?[-/.] ?\d\d|\d{4}[-/]\d|\d[-/]\d{4}|\d:\d\d")
_LABEL_NAME = re.compile(
    r"|#|unnamed: \d+|[tin]|no\.?|nr\.?|idx|(.*[ _])?"
    r"(index|id|round|row|step|date|datetime|time|timestamp|day|week|month|year|period|datum)"
    r"([ _]?(no\.?|number))?",
    re.IGNORECASE,
)
_DAY_OR_MONTH = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|jan(uary)?|feb(ruary)?|mar(ch)?"
    r"|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?|(nov|dec)(ember)?",
    re.IGNORECASE,
)
_LONGEST_VALUE = 400
# What a letter of another encoding turns into. Digits are the same in all of them.
_UNDECODED = "\N{REPLACEMENT CHARACTER}"


def number(cell: str) -> float | None:
    """The value of `0.5`, `0,5`, `5e-1` or `50%`; None for anything else, NaN included."""
    text = unicodedata.normalize("NFKC", cell).strip()
    match = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_VALUE else None
    if match is None:
        return None
    digits, suffix = match.groups("")
    return float(digits.replace(",", ".") + ("e-2" if "%" in suffix else suffix))


def is_loss(cell: str) -> bool:
    value = number(cell)
    return value is not None and 0 <= value <= 1


def is_word(cell: str) -> bool:
    """Whether this is text that nobody meant as a loss, unlike `NaN`, `#N/A` or `0.5x`."""
    text = cell.strip()[:_LONGEST_VALUE]
    return (
        any(character.isalpha() or character == _UNDECODED for character in text)
        and number(text) is None
        and not _FAILED_VALUE.fullmatch(text)
        and not _DECIMALS.search(text)
    )


def is_stamp(cell: str) -> bool:
    """Whether this is a date, a time, a weekday, a month or a numbered label such as `day 3`."""
    if _DATE_OR_TIME.search(cell) or _DAY_OR_MONTH.fullmatch(cell.strip()):
        return True
    return is_word(cell) and any(map(str.isdigit, cell))


def names_labels(cell: str) -> bool:
    """Whether a column of this name (`date`, `round`, none at all) usually labels the rows."""
    return bool(_LABEL_NAME.fullmatch(cell.strip()[:_LONGEST_VALUE]))


def quoted(cell: str) -> str:
    """The cell as it is shown in a message: short, on one line, control characters escaped."""
    text = cell.strip()
    return repr(text if len(text) <= 40 else text[:40] + "...")


def complaint(cell: str) -> str:
    """Why this cell is not a loss."""
    if not cell.strip():
        return "the value is missing (an empty cell, '')"
    if number(cell) is None:
        return f"{quoted(cell)} is not a number in [0, 1]"
    return f"{quoted(cell)} is outside [0, 1]"
