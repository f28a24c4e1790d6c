"""Cleans a label in SQL as `clean_label` does, but only of what could make it a known one."""

import functools
import unicodedata

from lineal.data.batch import LOOKALIKES
from lineal.export.expression import Label
from lineal.export.sql_dialects import Dialect

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PAD = "¤"  # no replacement has this in it
_Replacements = list[tuple[str, str]]


@functools.cache
def _changes(folded: bool) -> _Replacements:
    """Lists each character that NFC, and perhaps then a change to lower case, replaces."""
    characters = list(map(chr, range(0x30000)))
    forms = [unicodedata.normalize("NFC", each) for each in characters]
    results = map(str.casefold, forms) if folded else forms
    return [(old, new) for old, new in zip(characters, results, strict=True) if old != new]


def _replacements(label: Label) -> tuple[_Replacements, _Replacements, _Replacements]:
    """Returns those of look-alikes, of letters written in parts, and of single characters."""
    known = "\n".join(label.known or ())
    alphabet = set(known)
    singles = [
        (old, new)
        for old, new in _changes(label.folded)
        if (new[0] in alphabet and new in known) or (label.known is None and old < "\u0530")
    ]
    alphabet.update(map(chr, range(0x21, 0x530)) if label.known is None else ())
    alphabet.update(old for old, _ in singles)
    parts = {unicodedata.normalize("NFD", each): each for each in sorted(alphabet, reverse=True)}
    letters = {"", " ", *"".join(parts)}
    lookalikes = [(chr(code), new) for code, new in LOOKALIKES.items() if new in letters]
    composed = sorted(
        ((old, new) for old, new in parts.items() if old[1:]), key=lambda p: -len(p[0])
    )
    return lookalikes, composed, singles


def _translated(text: str, replacements: _Replacements, dialect: Dialect) -> str:
    """translate() drops the characters that come last and have no counterpart."""
    short = sorted((pair for pair in replacements if not pair[1][1:]), key=lambda pair: not pair[1])
    if short:
        old, new = (dialect.text("".join(side)) for side in zip(*short, strict=True))
        text = f"translate({text}, {old}, {new})"
    for old, new in (pair for pair in replacements if pair[1][1:]):
        text = f"replace({text}, {dialect.text(old)}, {dialect.text(new)})"
    return text


def _replaced_in_turn(text: str, replacements: _Replacements, dialect: Dialect) -> str:
    """SQLite has no translate(), and too shallow a parser for a nest of replace(). So it loops."""
    steps = []
    for side in zip(*replacements, strict=True):
        width = max(map(len, side))
        table = dialect.text("".join(each.ljust(width, _PAD) for each in side))
        steps.append(f"rtrim(substr({table}, i * {width} + 1, {width}), '{_PAD}')")
    count = len(replacements)
    loop = (
        f"WITH RECURSIVE lineal_steps(i, s) AS (SELECT 0, {text} UNION ALL SELECT i + 1, "
        f"replace(s, {', '.join(steps)}) FROM lineal_steps WHERE i < {count}) "
        f"SELECT s FROM lineal_steps WHERE i = {count}"
    )
    is_ascii = f"length({text}) = length(CAST({text} AS BLOB))"
    return f"CASE WHEN {is_ascii} THEN {text} ELSE ({loop}) END"


def cleaned(label: Label, dialect: Dialect) -> str:
    """Returns the SQL of a column's label, which is empty where it is missing."""
    lookalikes, composed, singles = _replacements(label)
    text = f"COALESCE(CAST({dialect.column(label.column)} AS TEXT), '')"
    if dialect.name == "sqlite":
        beyond_ascii = [pair for pair in singles if not pair[0].isascii()]
        text = _replaced_in_turn(text, lookalikes + composed + beyond_ascii, dialect)
        text = f"lower({text})" if label.folded else text
    else:
        normalise = "nfc_normalize" if dialect.name == "duckdb" else "normalize"
        text = f"{normalise}({_translated(text, lookalikes, dialect)})"
        text = _translated(text, singles if label.folded else [], dialect)
    trim = "btrim" if dialect.name == "postgres" else "trim"
    text = f"{trim}({text}, {dialect.text(_SPACES)})"
    if label.known is None or any("\n" in each for each in label.known):
        old, new = dialect.text("\r\n"), dialect.text("\n")
        text = f"replace({text}, {old}, {new})"
    return text
