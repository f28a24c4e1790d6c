"""How each database spells the operations of an expression, so that none of them can fail.

In a form, {a} and {b} are the operands, or {a} is the column. NaN may be NULL. DuckDB and
PostgreSQL also have a NaN of their own, which equals itself and is greater than infinity.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lineal.errors import LinealError, quoted


def _logarithm(value: str) -> str:
    return f"CASE WHEN {{a}} > 0 THEN {value} WHEN {{a}} = 0 THEN - {{inf}} END"


def _in_base(base: int) -> str:
    """A quotient of logarithms can just miss a whole number, which a comparison would show."""
    x = f"ln({{a}}) / {math.log(base)}"
    near = f"abs({x} - round({x})) <= 4e-16 * abs({x})"
    return _logarithm(f"CASE WHEN {{a}} < {{inf}} AND {near} THEN round({x}) ELSE {x} END")


def _near_zero(series: str, otherwise: str) -> str:
    tiny = "WHEN abs({a}) < 1e-20 THEN {a}"
    return f"CASE {tiny} WHEN abs({{a}}) < 1e-4 THEN {series} ELSE {otherwise} END"


def _expm1(exp: str) -> str:
    return _near_zero("(({a} / 6 + 0.5) * {a} + 1) * {a}", f"{exp} - 1")


def _of_day(value: str) -> str:
    """For the years 1 to 9999."""
    return f"CASE WHEN {{a}} >= -719162 AND {{a}} < 2932897 THEN CAST({value} AS {{real}}) END"


def _calendar(day: str, part: Callable[[str], str], floor: Callable[[str], str]) -> dict[str, str]:
    whole = f"CAST({day} AS INTEGER)"
    hour = floor(f"((({{a}} - {day}) * 86400e6 + 0.5) / 3.6e9)")
    return {
        "floor": day,
        "year": _of_day(part("year").replace("{day}", whole)),
        "month": _of_day(part("month").replace("{day}", whole)),
        "weekday": _of_day(f"({whole} % 7 + 10) % 7 + 1"),
        "hour": _of_day(f"CAST({hour} AS INTEGER) % 24"),
    }


_COMMON = {
    "number": "CAST({a} AS {real})",
    "boolean": (
        "CAST(CASE lower(CAST({a} AS TEXT)) WHEN 'true' THEN 1 WHEN '1' THEN 1 WHEN '1.0' THEN 1 "
        "WHEN 'false' THEN 0 WHEN '0' THEN 0 WHEN '0.0' THEN 0 END AS {real})"
    ),
    "digits": "COALESCE(regexp_replace(CAST({a} AS TEXT), '[.]0+$', ''), '')",
    "known": "NULLIF({a}, {nan})",
    "is_nan": "(NULLIF({a}, {nan}) IS NULL)",
    "filled": "COALESCE(NULLIF({a}, {nan}), {b})",
    "is_unusable": "COALESCE(abs({a}) = {inf}, {b} IS NOT NULL)",  # {b} is the column
    "is_undefined": "((abs({a}) < {inf}) IS NOT TRUE)",
    "exceeds": "({a} > {b})",
    "same": "({a} = {b})",
    "finite": "CASE WHEN abs({a}) < {inf} THEN {a} END",
    "term": "{a}",
    "negative": "(- {a})",
    "*": "({a} * {b})",
    "/": "CASE WHEN {b} = 0 THEN {a} * {inf} ELSE {a} / {b} END",
    "^": "CASE WHEN {b} = 0 OR {a} = 1 THEN {one} ELSE pow({a}, {b}) END",
    "square": "({a} * {a})",
    "abs": "abs({a})",
    "at_least": "CASE WHEN {a} < {b} THEN {b} ELSE {a} END",
    "at_most": "CASE WHEN {a} > {b} AND {a} <= {inf} THEN {b} ELSE {a} END",
    "exp": "exp({a})",
    "expm1": _expm1("exp({a})"),
    "log": _logarithm("ln({a})"),
    "log2": _in_base(2),
    "log10": _logarithm("log10({a})"),
    "log1p": _near_zero(
        "(({a} / 3 - 0.5) * {a} + 1) * {a}",
        "CASE WHEN {a} > -1 THEN ln(1 + {a}) WHEN {a} = -1 THEN - {inf} END",
    ),
    "sqrt": "CASE WHEN {a} >= 0 THEN sqrt({a}) END",
    "sin": "CASE WHEN abs({a}) < {inf} THEN sin({a}) END",
    "cos": "CASE WHEN abs({a}) < {inf} THEN cos({a}) END",
    "asinh": "asinh({a})",
}


def _floor_by_cast(x: str) -> str:
    """SQLite has floor() only among its optional math functions."""
    return f"(CAST({x} AS INTEGER) - ({x} < CAST({x} AS INTEGER)))"


def _sqlite_days(zoned: bool) -> str:
    """Reads ISO text, with or without separators. With `zoned`, an offset from UTC counts."""

    def days(moment: str, rest: int) -> str:
        """strftime() would round a fraction of a second, so that is read apart."""
        zone = f" || ltrim(substr({{a}}, {rest}), '.0123456789')" if zoned else ""
        fraction = f"WHEN '.' THEN round(substr({{a}}, {rest}) * 1e6) ELSE 0 END"
        fraction = f"CASE substr({{a}}, {rest}, 1) {fraction}"
        return f"(strftime('%s', {moment}{zone}) * 1000000 + {fraction}) / 86400e6"

    def exists(day: str) -> str:
        """strftime() would take 31 February for a day in March."""
        return f"date({day}, '+0 days') = {day}"

    length = "19" if zoned else "CASE substr({a}, 17, 1) WHEN ':' THEN 19 ELSE 16 END"
    usual = days(f"substr({{a}}, 1, {length})", 20)
    day = "printf('%.4s-%.2s-%.2s', {a}, substr({a}, 5), substr({a}, 7))"
    time = "printf(' %.2s:%.2s:%.2s', substr({a}, 10), substr({a}, 12), substr({a}, 14))"
    compact = days(f"{day} || rtrim({time}, ' :')", 16)  # which drops the parts that are absent
    return (
        f"CASE WHEN {exists('substr({a}, 1, 10)')} THEN {usual} "
        f"WHEN substr({{a}}, 9, 1) IN ('', 'T') AND {exists(day)} THEN {compact} END"
    )


_SQLITE = {
    # A cast alone would read any word as 0.
    "number": "CASE WHEN {a} = CAST({a} AS REAL) THEN CAST({a} AS REAL) END",
    "date": _sqlite_days(zoned=True),
    "clock": _sqlite_days(zoned=False),
    "digits": "CAST(CASE WHEN {a} = CAST({a} AS INTEGER) THEN CAST({a} AS INTEGER) "
    "ELSE {a} END AS TEXT)",
    "is_stored_number": "(typeof({a}) IN ('integer', 'real'))",
    "known": "{a}",
    "is_nan": "({a} IS NULL)",
    "filled": "COALESCE({a}, {b})",
    "is_undefined": "((abs({a}) < {inf}) IS NOT 1)",  # TRUE could be a column
    "finite": "NULLIF(NULLIF({a}, {inf}), - {inf})",
    "at_least": "max({a}, {b})",
    "at_most": "min({a}, {b})",
    "log10": _in_base(10),
    **_calendar(
        _floor_by_cast("{a}"),
        lambda part: (
            f"strftime('{'%Y' if part == 'year' else '%m'}', {{day}} * 86400, 'unixepoch')"
        ),
        _floor_by_cast,
    ),
}
_CALENDAR = _calendar(
    "floor({a})",
    lambda part: f"extract({part} FROM DATE '1970-01-01' + {{day}})",
    "floor({})".format,
)
_DUCKDB = {
    "date": "(epoch_us({a}) / 86400e6)",
    "clock": "(epoch_us(CAST({a} AS TIMESTAMP)) / 86400e6)",
    "is_stored_number": "regexp_matches(typeof({a}), '^(U?[A-Z]*INT|DOUBLE|FLOAT|DECIMAL)')",
    "log2": _logarithm("log2({a})"),
    **_CALENDAR,
}


def _sized(logarithm: str, sign: str, value: str) -> str:
    """The arms of a CASE that computes a value only if its logarithm is within float64's range."""
    return (
        f"WHEN {logarithm} > 709.7827 THEN {sign} * {{inf}} WHEN {logarithm} < -744 THEN 0 "
        f"ELSE {value} END"
    )


# PostgreSQL raises an error where float64 would overflow or underflow.
_PG_EXP = "CASE " + _sized("{a}", "{a}", "exp({a})")
_PG_EXPONENT = "(LEAST(GREATEST({b}, -1e30), 1e30) + 1e-30 - 1e-30)"  # the sum drops a tiny one
_POSTGRES = {
    "date": "(CAST(extract(epoch FROM {a}) * 1000000 AS float8) / 86400e6)",
    "clock": "(CAST(extract(epoch FROM CAST({a} AS timestamp)) * 1000000 AS float8) / 86400e6)",
    "is_stored_number": "(pg_typeof({a}) IN ('int2', 'int4', 'int8', "
    "'float4', 'float8', 'numeric'))",
    "finite": "NULLIF(NULLIF(NULLIF({a}, {nan}), {inf}), - {inf})",
    # GREATEST makes a NULL the lower bound, and LEAST makes a NaN the upper one.
    "term": "NULLIF(NULLIF(LEAST(GREATEST({a}, -1e303), 1e303), 1e303), -1e303)",
    "+": (
        "CASE WHEN abs({a}) < 1e290 OR abs({b}) < 1e290 THEN {a} + {b} "
        "WHEN abs({a} / 2 + {b} / 2) > 8.988e307 THEN ({a} / 2 + {b} / 2) * {inf} "
        "ELSE {a} + {b} END"
    ),
    "*": "CASE WHEN {a} = 0 OR {b} = 0 THEN {a} * {b} "
    + _sized("ln(abs({a})) + ln(abs({b}))", "sign({a}) * sign({b})", "{a} * {b}"),
    "/": "CASE WHEN {b} = 0 THEN {a} * {inf} "
    "WHEN {a} = 0 OR abs({a}) >= {inf} OR abs({b}) >= {inf} THEN {a} / {b} "
    + _sized("ln(abs({a})) - ln(abs({b}))", "sign({a}) * sign({b})", "{a} / {b}"),
    "^": "CASE WHEN {b} = 0 OR {a} = 1 THEN 1 "
    "WHEN ({a} <= {inf} AND {b} <= {inf}) IS NOT TRUE THEN NULL "
    "WHEN {a} = 0 THEN CASE WHEN {b} > 0 THEN 0 ELSE {inf} END "
    "WHEN {a} < 0 AND {b} <> floor({b}) THEN NULL "
    + _sized(f"ln(abs({{a}})) * {_PG_EXPONENT}", "power(sign({a}), {b})", "power({a}, {b})"),
    "square": (
        "CASE WHEN abs({a}) > 1.3407e154 THEN abs({a}) * {inf} WHEN abs({a}) < 1e-161 THEN 0 "
        "ELSE {a} * {a} END"
    ),
    "exp": _PG_EXP,
    "expm1": _expm1(_PG_EXP),
    **_CALENDAR,
}


@dataclass(frozen=True)
class Dialect:
    name: str
    real: str  # the type of float64
    infinity: str
    nan: str
    forms: Mapping[str, str]
    naming: str  # makes {name} stand for {value} in {body}
    longest: int  # the most characters of an operand that is repeated, and not named

    @property
    def raises(self) -> bool:
        """Whether an overflow or an underflow is an error."""
        return self.name == "postgres"

    def number(self, value: float) -> str:
        if math.isnan(value):
            return f"CAST(NULL AS {self.real})"
        if math.isinf(value):
            return self.infinity if value > 0 else f"(- {self.infinity})"
        text = repr(float(value))
        if self.name == "postgres":
            return f"{text}::float8"
        return f"{text}e0" if self.name == "duckdb" and "e" not in text else text  # or a DECIMAL

    def text(self, value: str) -> str:
        """Writes a literal in which nothing is unprintable."""
        if self.name == "postgres" and (not value.isprintable() or "\\" in value):
            if "\0" in value:  # which no text there can hold, so nothing must match
                return "CAST(NULL AS TEXT)"
            escaped = (c if c.isprintable() and c not in "\\'" else _escape(c) for c in value)
            return f"E'{''.join(escaped)}'"
        parts = []
        for printable, characters in itertools.groupby(value, str.isprintable):
            run = "".join(characters)
            if printable:
                parts.append("'" + run.replace("'", "''") + "'")
            elif self.name == "duckdb":
                parts.append(f"decode(from_hex('{run.encode().hex()}'))")
            else:  # a function takes only so many arguments
                cuts = (run[start : start + 100] for start in range(0, len(run), 100))
                parts += [f"char({','.join(str(ord(c)) for c in cut)})" for cut in cuts]
        return f"({' || '.join(parts)})" if parts[1:] else "".join(parts) or "''"

    def literal(self, value: float | str) -> str:
        return self.text(value) if isinstance(value, str) else self.number(value)

    def column(self, name: str) -> str:
        if not name or "\0" in name:
            raise LinealError(
                f"Column {quoted(name)} cannot be exported: SQL has no such name. Rename it, and "
                "fit again."
            )
        # SQLite takes a name in double quotes for a text if the table has no such column.
        quote = "`" if self.name == "sqlite" else '"'
        return quote + name.replace(quote, quote * 2) + quote


def _escape(character: str) -> str:
    code = ord(character)
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        "DOUBLE",
        "'inf'::DOUBLE",
        "'nan'::DOUBLE",
        _COMMON | _DUCKDB,
        "list_transform([{value}], lambda {name}: {body})[1]",
        200,
    ),
    # Its parser allows few subqueries inside one another.
    "sqlite": Dialect(
        "sqlite",
        "REAL",
        "9e999",
        "NULL",
        _COMMON | _SQLITE,
        "(SELECT {body} FROM (SELECT {value} AS {name}))",
        200_000,
    ),
    # OFFSET keeps the planner from copying the value into each of its uses.
    "postgres": Dialect(
        "postgres",
        "float8",
        "'Infinity'::float8",
        "'NaN'::float8",
        _COMMON | _POSTGRES,
        "(SELECT {body} FROM (SELECT {value} AS {name} OFFSET 0) AS {name})",
        200,
    ),
}
