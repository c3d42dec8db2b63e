"""SQL that reads a table's cells as numbers and times, and the words for a cell that is neither."""

import re
from typing import Literal

Decimal = Literal["point", "comma"]
MARKS = {"point": ".", "comma": ","}
MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
# One mark with three digits after it may be a decimal mark or a separator of thousands.
AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_SPACES = " \u00a0\u202f'\u2019"  # these can only separate thousands


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def text(cell: str) -> str:
    return f"nullif(trim(CAST({cell} AS VARCHAR), {literal(' ' + chr(9) + chr(160))}), '')"


def _with_plain_minus(cell: str) -> str:
    return f"replace({text(cell)}, '\u2212', '-')"


def _written_with(decimal: Decimal) -> str:
    """A pattern for numbers with that decimal mark, whose thousands may be separated."""
    mark = MARKS[decimal]
    separators = ("," if mark == "." else ".") + _SPACES
    return rf"[+-]?([1-9]\d{{0,2}}([{separators}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"


def shown_decimal(cell: str) -> str:
    """'point' or 'comma' if the cell can only be a number with that decimal mark."""
    value = _with_plain_minus(cell)
    point, comma = (f"regexp_full_match({value}, {literal(_written_with(each))})" for each in ("point", "comma"))
    return f"CASE WHEN {point} AND NOT {comma} THEN 'point' WHEN {comma} AND NOT {point} THEN 'comma' END"


def number(cell: str, decimal: Decimal | None, is_stated: bool) -> str:
    """NULL for what is no number, or may be two. Unless the user has stated the mark, 1,234 is never a thousand."""
    mark = MARKS[decimal or "point"]
    other = "," if mark == "." else "."
    value = _with_plain_minus(cell)
    digits = f"translate({value}, {literal(mark + other + _SPACES)}, '.')"
    is_clear = "true" if is_stated else f"NOT regexp_full_match({value}, {literal(AMBIGUOUS)})"
    whole = (
        f"CASE WHEN regexp_full_match({value}, {literal(_written_with(decimal or 'point'))}) "
        f"AND ({is_clear} OR {'false' if decimal is None else f'contains({cell}, {literal(mark)})'}) "
        f"THEN TRY_CAST({digits} AS DOUBLE) "
        f"WHEN lower({value}) = 'true' THEN 1 WHEN lower({value}) = 'false' THEN 0 END"
    )
    if decimal is None:
        return whole
    # Most cells are plain, and need no pattern.
    plain = f"TRY_CAST(replace({cell}, {literal(mark)}, '.') AS DOUBLE)"
    is_plain = f"NOT (contains({cell}, {literal(other)}) OR contains({cell}, '_'))"
    return f"coalesce(CASE WHEN {is_plain} THEN {plain} END, {whole})"


def time(cell: str) -> str:
    """Only ISO 8601, in which a day cannot be taken for a month."""
    is_iso = f"regexp_matches({text(cell)}, '^[0-9]{{4}}-')"
    return f"CASE WHEN {is_iso} THEN epoch(TRY_CAST({text(cell)} AS TIMESTAMPTZ)) END"


def why_no_number(value: str | None, decimal: Decimal | None) -> str:
    if value is None or value.lower() in MISSING:
        return "the value is missing"
    if re.fullmatch(AMBIGUOUS, value):
        return f"{value!r} is ambiguous, since its mark may separate thousands: give --decimal point or --decimal comma"
    other: Decimal = "comma" if decimal == "point" else "point"
    if decimal and MARKS[other] in value and re.fullmatch(_written_with(other), value):
        return f"{value!r} does not fit the decimal {decimal} of the other numbers"
    return f"{value[:60]!r} is not a finite number"
