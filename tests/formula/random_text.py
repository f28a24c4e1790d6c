"""Random expressions with their values, written by R's table of precedence, and damaged text."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import lineal

OR, AND, NOT, COMPARE, SUM, PRODUCT, IN, CROSS, SIGN, POWER, ATOM = range(11)
_WORDS = """1e308 1e999 1e-999 0 1 -1 00 .5. 1e 1L 0x10 99999999999999999999 Inf NA TRUE pi `` ""
not and %in% c( c() I( log( lag( offset( cbind( factor( poly( ns( missing( year( ,ref= ,df=
,knots= ,2) "2020-01-02" "2020-13-45" '0001-01-01T00:00+23:59'"""
ODD = [
    *"`\"'\\()[]{},;.~|&!=<>+-*/^:%#$\n\t\0 ",
    *"\u0663\xb2\uff11\u201c\u2019\u2212\xe9\u202e\x1b\ud800\u3000\u4ef7\U0001f600",
    *_WORDS.split(),
]
_LEAVES = """u u v v x x z g g h b t t 0 1 2 1.5 1e308 1e-320 Inf pi TRUE "p" "1" "" "TRUE"
"2020-01-09" '2020-01-09T00:00+05:00'"""
_FORMS = """(#) -# !# #+# #-# #*# #/# #^# #:# #==# #!=# #<# #>=# #&# #|# I(#) I(#) I(#==#) I(#>#)
#%in%c(#,#) #%in%# log(#) log(#,#) log1p(#) sqrt(#) exp(#) abs(#) sin(#) asinh(#) clip(#,#)
clip(#,hi=#) year(#) month(#) weekday(#) hour(#) factor(#) C(#,ref=#) poly(#,2) bs(#,df=4) ns(#,2)
ns(#,knots=#) bs(#,knots=1.5,Boundary.knots=c(1,2)) scale(#) lag(#) diff(#,2)
missing(#) offset(#)"""


class Written(NamedTuple):
    text: str
    rank: int
    value: object
    columns: frozenset = frozenset()

    def within(self, rank):
        return self.text if self.rank >= rank else f"({self.text})"


def joined(rng, left: Written, symbol, right: Written, rank, function: Callable) -> Written:
    """Only a power groups from the right, and comparisons do not group at all."""
    first = left.within(rank + (rank in (POWER, COMPARE, IN)))
    second = right.within(SIGN if rank == POWER else rank + 1)
    gap = " " if symbol.isalpha() else rng.choice(["", " ", " ", "\n"])
    with np.errstate(all="ignore"):
        value = function(left.value, right.value)
    return Written(gap.join([first, symbol, second]), rank, value, left.columns | right.columns)


def untyped(rng, depth):
    """Returns text that follows the grammar, with any column or constant in any place."""
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(_LEAVES.split())
    first, *rest = rng.choice(_FORMS.split()).split("#")
    return first + "".join(untyped(rng, depth - 1) + piece for piece in rest)


def damaged(rng, text, words=()):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        start = rng.randint(0, len(text))
        end = start + rng.choice([0, 0, 1, 1, 3, 9])
        other = rng.randint(0, len(text))
        piece = rng.choice(["", rng.choice(ODD), rng.choice([*words, *ODD]), text[other:][:9]])
        text = text[:start] + piece + text[end:]
    return text


def answer_or_refusal(call, text):
    """Returns the call's answer, or None if it is refused. A caret must point into the text."""
    try:
        return call()
    except lineal.LinealError as error:
        *lines, last = str(error).split("\n")
        assert all(line.isprintable() for line in (*lines, last)), (text, str(error))
        if last.strip() == "^" and " ".join(text.split()).isprintable():
            shown = lines[-1][len(last) - 1 :]  # or less, after a wide character
            assert "".join(shown.split()) in "".join(text.split()), (text, str(error))
        return None


def _compared(holds):
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, holds(a, b))


def _truth(x):
    """Kleene's logic, in which a half is unknown."""
    return np.where(np.isnan(x), 0.5, x != 0)


def _logic(choose):
    return lambda a, b: np.where((found := choose(_truth(a), _truth(b))) == 0.5, np.nan, found)


ARITHMETIC = [
    ("+", SUM, np.add),
    ("-", SUM, np.subtract),
    ("*", PRODUCT, np.multiply),
    ("/", PRODUCT, np.divide),
    ("^", POWER, np.power),
    ("**", POWER, np.power),
]
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
LOGIC = [(s, AND, _logic(np.minimum)) for s in ("&", "&&", "and")]
LOGIC += [(s, OR, _logic(np.maximum)) for s in ("|", "||", "or")]
CALLS = {
    "I({})": np.positive,
    "abs({})": np.abs,
    "sqrt({})": np.sqrt,
    "log2({})": np.log2,
    "log({}, base = 2)": np.log2,
    "clip({}, -1, 2)": lambda x: np.clip(x, -1, 2),
    "clip({}, hi = 2^-1)": lambda x: np.minimum(x, 0.5),
}
NUMBERS = ["0", "1", "2", "2", "3", ".5", "2.", "25e-2", "4E+0", "004"]


class Expressions:
    """Over a table whose columns x, z and `a b` are numbers, g and h labels, and b truths."""

    def __init__(self, rng, table):
        self.rng, self.table = rng, table

    def column(self, name):
        text = f"`{name}`" if " " in name or self.rng.random() < 0.1 else name
        return Written(text, ATOM, self.table[name].cast(float).to_numpy(), frozenset([name]))

    def number(self, depth, constant=True):
        rng, kind = self.rng, self.rng.random()
        if constant and kind < 0.25:
            return Written(text := rng.choice(NUMBERS), ATOM, np.float64(text))
        if depth <= 0 or kind < 0.3:
            return self.column(rng.choice(["x", "z", "a b"]))
        if kind < 0.4:
            return self.condition(depth - 1)
        inner = self.number(depth - 1, constant)
        if kind < 0.5:
            sign = rng.choice("--+")
            value = -inner.value if sign == "-" else inner.value
            return Written(sign + inner.within(SIGN), SIGN, value, inner.columns)
        if kind < 0.6:
            form, function = rng.choice([*CALLS.items()])
            with np.errstate(all="ignore"):
                return Written(form.format(inner.text), ATOM, function(inner.value), inner.columns)
        left, right = rng.sample([inner, self.number(depth - 1)], 2)
        symbol, rank, function = rng.choice(ARITHMETIC)
        return joined(rng, left, symbol, right, rank, function)

    def condition(self, depth):
        rng, kind = self.rng, self.rng.random()
        if depth > 0 and kind < 0.35:
            symbol, rank, function = rng.choice(LOGIC)
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return joined(rng, left, symbol, right, rank, function)
        if depth > 0 and kind < 0.5:
            inner = self.condition(depth - 1)
            text = inner.within(NOT)  # before a sign, not is a column's name
            text = ("!" if text[0] in "+-" else rng.choice(["!", "not "])) + text
            return Written(text, NOT, 1 - inner.value, inner.columns)
        if kind > 0.85:
            return self.column("b") if kind > 0.96 else self.labels()
        left = self.number(depth - 1, constant=False)
        if kind > 0.77:
            among = _compared(lambda x, _: np.isin(x, [-1, 0.5, 2]))
            return joined(rng, left, "%in%", Written("c(-1, 1/2, 2)", ATOM, 0.0), IN, among)
        left, right = rng.sample([left, self.number(depth - 1)], 2)
        symbol, name = rng.choice([*COMPARISONS.items()])
        return joined(rng, left, symbol, right, COMPARE, _compared(getattr(operator, name)))

    def labels(self):
        g, h = self.table["g"], self.table["h"]
        text, rank, holds, names = self.rng.choice(
            [
                ('g == "p"', COMPARE, g == "p", "g"),
                ("'q r' != g", COMPARE, g != "q r", "g"),
                ("""g %in% c('p', "it's")""", IN, g.is_in(["p", "it's"]), "g"),
                ("g == h", COMPARE, g == h, "gh"),
            ]
        )
        return Written(text, rank, holds.cast(float).to_numpy(), frozenset(names))
