"""How people write numbers, dates and gaps. The patterns suit both Python and Polars."""

import functools
import re
from collections.abc import Collection, Iterable

from lineal.data.batch import clean_label
from lineal.errors import printable

_SHEET_ERRORS = (
    "n/a",
    "na",
    "div/0!",
    "value!",
    "ref!",
    "name?",
    "num!",
    "null!",
    "spill!",
    "calc!",
    "getting_data",
    "field!",
    "blocked!",
    "connect!",
    "busy!",
    "unknown!",
    "external!",
    "python!",
    "timeout!",
)
MISSING = frozenset(["", "na", "n/a", "nan", "-nan", "null", "?", "<na>", "nat"]) | {
    f"#{error}" for error in _SHEET_ERRORS
}
# What pandas reads as missing unless it is told not to, in a column of text too.
LOST_BY_PANDAS = frozenset(
    ["NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>"]
) | {"#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
BOOLEANS = {"true": 1.0, "false": 0.0}

CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|JPY"
GAPS = "[ \u00a0\u202f\u2009'’]"  # thousands separators that are never decimal marks
NO_CENTS = "[-–—]{1,2}"  # as in 1200,- €
_SIGN = "[-+−]?"
_OTHER_MONEY = (
    r"kr(?=[1-9])"
    r"|(?:S?Fr|[Kk]r|Rs|Rp|zł|Kč|[SDN][EKO]K|CAD|AUD|NZD|CNY|INR|PLN|CZK|BRL|ZAR)(?:\.|\b)"
)


def digits(decimal: str) -> str:
    """Returns the pattern of an unsigned number, maybe grouped in thousands or lakhs."""
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = "|".join(rf"[1-9][0-9]{{0,2}}(?:{by}[0-9]{{3}})+" for by in (group, GAPS)) + (
        r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""
    )
    fraction = rf"{mark}(?:[0-9]*|{NO_CENTS})"
    return rf"(?:(?:{grouped}|[0-9]+)(?:{fraction})?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def number_pattern(decimal: str) -> str:
    """Returns the pattern of a number, with any sign, currency, % or parentheses."""
    money, body = rf"(?:(?:{CURRENCY})\s?)?", digits(decimal)
    unit = rf"(?:\s?(?:{CURRENCY}|%))?"
    signed = rf"{_SIGN}\s?{money}{body}{unit}|(?:{CURRENCY})\s*{_SIGN}{body}"
    return rf"^(?:{signed}|{money}\({money}{body}{unit}\){unit}|{_SIGN}(?i:inf|infinity))$"


_NUMBERS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
_SPACED = rf"[1-9][0-9]{{0,2}}(?:{GAPS}[0-9]{{3}})+(?:[.,][0-9]+)?\b"  # but not 100 110th St
_MARKED = re.compile(
    rf"((?:[<>]=?|[≤≥~≈*]|(?i:ca|approx)\.?|(?i:about)|{_OTHER_MONEY})?)\s?"
    rf"({_SIGN}(?:{CURRENCY})?(?:{_SPACED}|\.?[0-9](?:[0-9.,'’]*[0-9])?))\s*"
    rf"((?:[.,:]{NO_CENTS}\s*)?(?:[^-–_:\d\s.,](?:[^\d]{{0,15}}(?:(?<=[^\W\d_])[23])?))?)"
)
_SUM = r"(?:(?:grand|sub)\W?)?(?:totals?|totale|totaal|sum|summe|gesamt\w*|average|mean)\b"
_TOTAL = re.compile(rf"(?i)\W*{_SUM}.{{0,20}}")
_SUBTOTAL = re.compile(
    rf"(?i)\b{_SUM}|\b(?:zwischensumme|\w*ergebnis|somme|suma|summa|итог\w*)\b|[小合集総总][計计]|汇总"
)

_TIME = (
    r"(?:(?:T|,? +)(?P<hour>[0-9]{1,2}):?(?P<minute>[0-9]{2})"
    r"(?::?(?P<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?P<month>(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?))\.?"
)
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _YEAR = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?", r"(?P<year>[0-9]{4}|[0-9]{2})"
_ORDERED = {
    "dmy": rf"^(?P<day>[0-9]{{1,2}})[-/.](?P<month>[0-9]{{1,2}})[-/.]{_YEAR}{_TIME}",
    "mdy": rf"^(?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}})[-/.]{_YEAR}{_TIME}",
}
_UNMISTAKABLE = [
    rf"^(?P<year>[0-9]{{4}})[-/.](?P<month>[0-9]{{1,2}})[-/.]{_DAY}{_TIME}",
    rf"^(?P<year>(?:1[89]|2[01])[0-9]{{2}})(?P<month>0[1-9]|1[0-2])(?P<day>0[1-9]|[12][0-9]|3[01]){_TIME}",
    rf"^{_WEEKDAY}{_DAY}\.?[- /]?{_MONTH},?[- /]?{_YEAR}{_TIME}",
    rf"^{_WEEKDAY}{_MONTH}[- /]{_DAY},?[- /]{_YEAR}{_TIME}",
]
_FULL_YEAR = r"(?P<year>(?:1[5-9]|2[01])[0-9]{2})"
_IN_YEAR = r"(?P<month>0[1-9]|1[0-2])"
DOTTED_MONTH = rf"^(?P<month>0?[1-9]|1[0-2])\.{_FULL_YEAR}$"  # which is also a number
# Months and quarters. 2021.01 is a number, and Jan 21 may be a day.
PERIODS = [
    rf"^{_FULL_YEAR}[-/]{_IN_YEAR}$",
    rf"^{_IN_YEAR}[-/]{_FULL_YEAR}$",
    rf"^{_FULL_YEAR}[- ]?[Mm](?P<month>0?[1-9]|1[0-2])$",
    rf"^{_MONTH},?[- /]?{_FULL_YEAR}$",
    rf"^{_FULL_YEAR}[- /]{_MONTH}$",
    rf"^{_FULL_YEAR}[- ]?[Qq](?P<quarter>[1-4])$",
    rf"^[Qq](?P<quarter>[1-4])[- /]{_FULL_YEAR}$",
]


def is_period(cell: str) -> bool:
    return bool(_any_of(*PERIODS).match(cell))


@functools.cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\?P<\w+>", "?:", "|".join(patterns)))


def date_patterns(order: str) -> list[str]:
    return [*_UNMISTAKABLE, _ORDERED[order]]


def is_date(cell: str) -> bool:
    return bool(_any_of(*_UNMISTAKABLE, _ORDERED["dmy"]).match(cell))


def may_be_year_first(cell: str) -> bool:
    """Whether a cell such as 24-01-15 may be an ISO date cut short, so that 24 is no day."""
    return bool(re.match(r"[0-9]{2}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])\b", cell))


def date_orders(cell: str) -> set[str]:
    """Returns the orders in which a cell such as 01/02/2024 is a date, if it needs one."""
    found = re.match(_ORDERED["dmy"], cell)
    if may_be_year_first(cell):
        return {"dmy", "mdy"}
    if not found or int(found["day"]) == int(found["month"]):
        return set()
    return {order for order, part in (("dmy", "month"), ("mdy", "day")) if int(found[part]) <= 12}


def is_plain_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def bare_numbers(cells: Collection[str]) -> tuple[str, list[float]] | None:
    """Returns the decimal mark and the values, if all are like 1.5, all like 1,5 or whole.

    The mark of whole numbers is "". Most columns pass, and this is several times faster than asking
    cell by cell.
    """
    joined = "".join(cells)
    mark = "," if "," in joined else "." if "." in joined or re.search("[^-+0-9]", joined) else ""
    if "_" in joined or (mark == "," and "." in joined):
        return None
    try:
        return mark, list(
            map(float, (c.replace(",", ".") for c in cells) if mark == "," else cells)
        )
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return is_plain_number(cell) or any(pattern.match(cell) for pattern in _NUMBERS.values())


def is_number_or_gap(cell: str) -> bool:
    return is_number(cell) or cell.lower() in MISSING


def decimal_marks(cell: str) -> set[str]:
    """Returns the marks with which a cell is a number, if it needs one."""
    if "." not in cell and "," not in cell:
        return set()
    marks = {mark for mark, pattern in _NUMBERS.items() if pattern.match(cell)}
    # No one writes dollars or pounds with three decimals after a comma.
    return (
        {"."} if marks and "," in cell and cell.lstrip("-(")[0] in "$£" and "." in marks else marks
    )


def is_total(cell: str) -> bool:
    return bool(_TOTAL.fullmatch(cell))


def is_note(cell: str) -> bool:
    """Whether a cell begins as the line under a published table does."""
    return bool(re.match(r"(?i)(?:sources?|notes?|quelle):(?:\s|$)", cell))


def mentions_total(cell: str) -> bool:
    """Whether a cell has a word for a total, as "North Total" has. A firm's name may too."""
    return bool(_SUBTOTAL.search(cell))


def number_and_mark(cell: str) -> tuple[str, str] | None:
    """Splits a number from its unit or flag, as in 120 sqft, 12*, <5 or 7 (e)."""
    found = _MARKED.fullmatch(cell)
    if not found or not (mark := found[1] + found[3]) or is_number(cell):
        return None
    return found[2], mark


def has_unit(cell: str) -> bool:
    return number_and_mark(cell) is not None


def filled(cells: Iterable[str], markers: frozenset[str]) -> list[str]:
    """Strips the cells, and drops those that would be missing in a number column."""
    stripped = map(str.strip, cells)
    return [cell for cell in stripped if cell.lower() not in MISSING and cell not in markers]


def in_formula(name: str) -> str:
    """Writes a column's name as a formula needs it."""
    return name if name.replace(".", "_").isidentifier() else f"`{printable(name)}`"


def stata_hint(name: str, header: Collection[str]) -> str | None:
    """Explains a column under one of Stata's operators, which the bare column would not replace."""
    operator, _, column = name.partition(".")
    if column not in header:
        return None
    written = in_formula(column)
    if operator in ("i", "c"):
        return f" For Stata's {operator}., write {'factor' if operator == 'i' else 'I'}({written})."
    if base := re.fullmatch("i?b([0-9]+)", operator):
        return f" For Stata's {operator}., write factor({written}, ref = {base[1]})."
    if re.fullmatch("(?i)(?:[ldfs][0-9]*)+", operator):
        return " Leads are not available: make that a column first."
    return None


def folded(name: str) -> str:
    """Strips a name of what an export may change: case, padding, a comment's #."""
    plain = " ".join(clean_label(name).casefold().split())
    return plain.lstrip("# ") or plain
