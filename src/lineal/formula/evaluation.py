"""The value of an expression in each row."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lineal.clock_key import clock_key
from lineal.errors import LinealError, printable, quoted
from lineal.formula import bases, conditions, functions, quantiles
from lineal.formula.functions import FUNCTIONS, OPERATORS
from lineal.formula.parser import Node, spelled
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.float32 import as_stored

_NO_NUMBER = -math.inf  # stands for a word, which equals no number


class Scope(NamedTuple):
    """The columns of some rows, and what a design adds to them."""

    numbers: Mapping[str, Floats]
    labels: Mapping[str, tuple[Ints, Sequence[str]]]  # codes into values; -1 is missing
    learned: functions.Learned
    label_key: Callable[[str], str]  # the same for two spellings of one label
    on_clock: bool = False  # whether a time is what its own clock showed, and not an instant
    given: Mapping[Node, Floats] | None = None  # values that stand in for some expressions


def evaluate(node: Node, scope: Scope) -> Floats:
    """Returns the expression's value in each row. A lag or a difference is read, by its text."""
    if node.kind == "name" and node.value in scope.numbers and not scope.given:
        return scope.numbers[node.value]
    with np.errstate(all="ignore"):  # callers look for values that are not finite
        return _computed(node, scope)


def constant(node: Node) -> float:
    """Returns the value of an expression that has no columns."""
    return float(evaluate(node, Scope({}, {}, {}, str)))


def _computed(node: Node, scope: Scope) -> Floats:
    if scope.given and node in scope.given:
        return scope.given[node]
    match node.kind:
        case "name":
            is_label = _is_label(node, scope)
            return _spelled_numbers(node.value, scope) if is_label else _column(node.value, scope)
        case "number":
            return np.array(float(node.value))
        case "constant":
            return np.array(functions.CONSTANTS[node.value])
        case "text":
            number = conditions.value_of(node.value)
            return np.array(_NO_NUMBER if number is None else number)
        case "call":
            return _called(node, scope)
    if conditions.is_condition(node):
        gappy = [name for name in node.columns if functions.gap_key(name) in scope.numbers]
        if gappy:
            return _with_share(node, gappy, scope)
    if conditions.is_equality(node):
        found = _equals_any(node.parts[0], functions.members(node.parts[1]), scope)
        return functions.negation(found) if node.labels[1] == "!=" else found
    if conditions.is_comparison(node):
        scope = scope._replace(on_clock=conditions.compares_clocks(*node.parts))
        left, right = (_beside(*pair, _computed(pair[0], scope)) for pair in conditions.pairs(node))
        return _operated(node.labels[1], left, right)
    value = _computed(node.parts[0], scope)
    if node.kind == "negative":
        return -value
    if node.kind == "not":
        return functions.negation(value)
    for operator, part in zip(node.labels[1:], node.parts[1:], strict=True):
        value = _operated(operator, value, _computed(part, scope))
    return value


def float32_twins(side: Node, other: Node) -> tuple[float, ...]:
    """Returns the number that a side is compared with and its float32 form, if the two differ."""
    if other.columns or not side.columns or conditions.days_of(other.value) is not None:
        return ()
    stored = as_stored(constant(other))
    return stored if stored[1:] else ()


def _beside(side: Node, other: Node, values: Floats) -> Floats:
    """Returns one side's values, in which float32's 0.2 is the other side's 0.2."""
    if (twins := float32_twins(side, other)) and (stored := values == twins[1]).any():
        return np.where(stored, twins[0], values)
    return values


def _with_share(condition: Node, gappy: Sequence[str], scope: Scope) -> Floats:
    """Gives a condition its training share in the rows where a gap leaves it undecided."""
    numbers = dict(scope.numbers)
    gaps = {name: numbers.pop(functions.gap_key(name)) > 0 for name in dict.fromkeys(gappy)}
    for name in gaps.keys() & numbers.keys():
        numbers[name] = np.where(gaps[name], np.nan, numbers[name])
    value = _computed(condition, scope._replace(numbers=numbers))
    if not (undecided := np.isnan(value)).any():
        return value
    undecided = undecided & np.any(list(gaps.values()), axis=0)
    return np.where(undecided, share_of(condition, scope.learned), value)


def share_of(condition: Node, learned: functions.Learned) -> float:
    """Returns the share of the training rows that met a condition; NaN if it was not learned."""
    return learned.get(condition.text, (math.nan,))[0]


def _column(name: str, scope: Scope) -> Floats:
    values = scope.numbers[name]
    if not scope.on_clock or (clock := scope.numbers.get(clock_key(name))) is None:
        return values
    return np.where(np.isnan(clock), values, clock)  # an imputed time has no zone


def _refuse_lagged_clock(shift: Node, scope: Scope) -> None:
    """Refuses the clock time of a lag, which holds only the earlier row's instant."""
    for name in filter(scope.numbers.__contains__, shift.columns):
        if not np.array_equal(_column(name, scope), scope.numbers[name], equal_nan=True):
            column = printable(spelled(name))
            raise LinealError(
                f"The times in {quoted(name)} have a zone, which {printable(shift.text)} does not "
                f"keep. Put lag() outside, as in lag(hour({column})) or "
                f'lag({column} >= "2020-01-31").'
            )


def _operated(operator: str, left: Floats, right: Floats) -> Floats:
    value = OPERATORS[operator].value
    assert value
    return value(left, right)


def _called(call: Node, scope: Scope) -> Floats:
    function = FUNCTIONS[call.value]
    if function.role == "shift":
        if scope.on_clock and call.value == "lag":
            _refuse_lagged_clock(call, scope)
        return scope.numbers[call.text]
    if function.role == "missing":
        gaps = [_gaps(name, scope) for name in functions.reads(call)]
        return np.asarray(np.any(gaps, axis=0), np.float64)
    x = _computed(call.parts[0], scope._replace(on_clock=True) if function.of_dates else scope)
    if function.value is None:
        return bases.apply(call.value, state_of(call, scope.learned), x)
    return function.value(x, **constants_of(call))


def state_of(basis: Node, learned: functions.Learned) -> bases.State:
    """Returns what a basis learned, or else the knots that it was given."""
    return learned[basis.text] if functions.learns(basis) else given_knots(basis)


def constants_of(call: Node) -> dict[str, float]:
    """Returns the options that a function's value takes."""
    options = functions.options(call) if functions.role(call) == "number" and call.parts[1:] else {}
    return {name: constant(part) for name, part in options.items()}


def _gaps(name: str, scope: Scope) -> Floats:
    if (imputed := scope.numbers.get(functions.gap_key(name))) is not None:
        return imputed
    gaps = np.isnan(scope.numbers[name]) if name in scope.numbers else scope.labels[name][0] < 0
    return gaps.astype(np.float64)


def _by_label(name: str, scope: Scope, values: Sequence[float]) -> Floats:
    """Gives each row the value of its label."""
    return np.array([*values, math.nan], np.float64)[scope.labels[name][0]]


def _spelled_numbers(name: str, scope: Scope, allow_words: bool = False) -> Floats:
    """Reads labels as the numbers that they spell, for a category such as the year."""
    codes, labels = scope.labels[name]
    numbers = [conditions.value_of(label, scope.on_clock) for label in labels]
    words = np.array([*(number is None for number in numbers), False])
    if not allow_words and words.any() and (rows := words[codes]).any():
        word = labels[codes[rows.argmax()]]
        raise LinealError(
            f"Column {quoted(name)} holds labels, and {quoted(word)} is not a number. Compare it "
            f"with ==, != or %in%, as in {spelled(name)} == {Node('text', word).text}."
        )
    return _by_label(name, scope, [_NO_NUMBER if each is None else each for each in numbers])


def _is_label(side: Node, scope: Scope) -> bool:
    return side.kind == "name" and side.value not in scope.numbers


def _equals_any(left: Node, others: Sequence[Node], scope: Scope) -> Floats:
    """Computes the left side once for all the others that read it in the same way."""
    alike = defaultdict[tuple[bool, bool], list[Node]](list)
    for other in others:
        as_text = all(_is_label(side, scope) or side.kind == "text" for side in (left, other))
        alike[conditions.compares_clocks(left, other), as_text].append(other)
    found = (
        _among(left, some, as_text, scope._replace(on_clock=on_clock))
        for (on_clock, as_text), some in alike.items()
    )
    return functools.reduce(functools.partial(_operated, "|"), found)


def _among(left: Node, others: Sequence[Node], as_text: bool, scope: Scope) -> Floats:
    """Returns 1 where the left side equals one of the others. If several, they are constants."""
    seen: dict[str, float] = {}

    def numbered(label: str) -> float:
        return seen.setdefault(scope.label_key(label), float(len(seen)))

    def value(side: Node) -> Floats:
        if not as_text:
            plain = not _is_label(side, scope)
            return _computed(side, scope) if plain else _spelled_numbers(side.value, scope, True)
        if side.kind == "text":
            return np.array(numbered(side.value))
        return _by_label(side.value, scope, list(map(numbered, scope.labels[side.value][1])))

    x, wanted = value(left), [_beside(other, left, value(other)) for other in others]
    wanted += (np.array(twin) for other in others for twin in float32_twins(left, other)[1:])
    if not wanted[1:]:
        return _operated("==", x, wanted[0])
    return np.where(np.isnan(x), np.nan, np.isin(x, wanted))


def knots(call: Node, option: str) -> list[float]:
    """Returns in rising order a spline's knots or Boundary.knots, if it is given any."""
    given = functions.options(call).get(option)
    return sorted(map(constant, functions.members(given))) if given else []


def given_knots(call: Node, low: float = math.nan, high: float = math.nan) -> bases.State:
    """Returns a spline's knots between their boundary, which by default is `low` and `high`."""
    low, high = knots(call, "Boundary.knots") or (low, high)
    return (low, *knots(call, "knots"), high)


def teaching(call: Node, scope: Scope, rows: Mask | slice) -> Floats:
    """Returns the values that a transform learns from: finite, and inside any given boundary."""
    values = evaluate(call.parts[0], scope)[rows]
    if ends := knots(call, "Boundary.knots"):
        return values[(values >= ends[0]) & (values <= ends[1])]
    return values[np.isfinite(values)]


def learn(
    call: Node, seen: bases.Seen, again: Callable[[quantiles.Sieve], quantiles.Sifted]
) -> bases.State:
    """Returns what a transform keeps of the rows."""
    if "knots" not in call.labels:
        ends = knots(call, "Boundary.knots")
        return bases.learn(call.value, functions.width(call), seen, call.text, again, ends)
    assert isinstance(seen, quantiles.Sketch)
    state = given_knots(call, float(seen.low), float(seen.high))
    if not state[0] < state[1] <= state[-2] < state[-1]:
        raise LinealError(
            f"The knots of {call.text} must lie inside its values, which go from {seen.low:.7g} "
            f"to {seen.high:.7g}. Move them."
        )
    return state


def why_undefined(node: Node, row: Scope) -> str:
    """Names the innermost step that fails on one row."""

    def fails(step: Node) -> bool:
        is_number = bool(step.columns) and not _is_label(step, row)
        return is_number and not np.isfinite(evaluate(step, row)).all()

    step = node
    while inner := [] if functions.is_shift(step) else list(filter(fails, step.parts)):
        step = inner[0]
    names = (name for name in dict.fromkeys(functions.reads(step)) if name in row.numbers)
    given = " and ".join(f"{quoted(name)} is {row.numbers[name].item():.15g}" for name in names)
    if step.kind == "call" and (domain := FUNCTIONS[step.value].domain):
        return f"{step.text} needs {domain}{given and ', but '}{given}"
    return f"{step.text} is not a finite number{given and ' where '}{given}"
