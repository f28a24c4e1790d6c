"""What to tell someone who writes a function of R, patsy or Stata that formulas here lack.

Another spelling is offered only if it gives the same columns, and so the same coefficients.
"""

from collections.abc import Callable
from dataclasses import replace

from lineal.errors import printable, quoted
from lineal.formula import conditions, functions
from lineal.formula.parser import FormulaError, Node, Sides, parse_expression, spelled

_MODULES = ("np", "numpy", "math")
_SYNONYMS = {
    "ln": "log",
    "absolute": "abs",
    "fabs": "abs",
    "arcsinh": "asinh",
    **dict.fromkeys(("as.factor", "pd.Categorical", "i"), "factor"),
}
_TRUTHS = {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}
_TREATMENT = ("Treatment", "contr.treatment")
_MOST_POWERS = 30

_MAKE_A_COLUMN = "Compute it as a column of the data first, and name that column."
_MAKE_COLUMNS = "Compute its columns in the data first, and name them."
_INSTEAD = {
    "c": "A list of values follows %in%, or knots =.",
    "ifelse": "A comparison is 0 or 1, so I((x > 0) * z) is z where x is positive, and else 0.",
    **dict.fromkeys(("is.na", "isnan"), "missing(x) is 1 at a gap, in where or when imputing."),
    "lead": "Only earlier rows can be reached, with lag(x).",
    **dict.fromkeys(("l", "L", "shift"), "An earlier row's value is lag(x), or lag(x, 2)."),
    **dict.fromkeys(("d", "D"), "The change from an earlier row is diff(x)."),
    **dict.fromkeys(("pmin", "pmax", "minimum", "maximum"), "For bounds, write clip(x, 0, 10)."),
    **dict.fromkeys(("wday", "weekdays", "dow"), "In weekday(x), Monday is 1 and Sunday is 7."),
    **dict.fromkeys(("as.Date", "date", "td"), 'Write a date in quotes, as in "2020-01-31".'),
    **dict.fromkeys(("inlist", "isin"), 'For several values, write x %in% c("a", "b").'),
    **dict.fromkeys(("lag", "diff"), "Give the number of steps second, as in lag(x, 2)."),
    "cbind": "It can only be a whole left side, in lineal.fit_each. Join predictors with +.",
    **dict.fromkeys(("bs", "ns", "poly", "cr", "cc", "rcs", "polym"), _MAKE_COLUMNS),
    **dict.fromkeys(("s", "te"), "lineal fits no penalised smooths."),
    **dict.fromkeys(
        ("C", "factor", "relevel", "ordered", "as.ordered"),
        'Categories have treatment contrasts, and ref = "North" names the baseline. For any other '
        "coding, compute its columns in the data first.",
    ),
}


def check_functions(sides: Sides, stacked: bool = False, with_target: bool = True) -> None:
    """Refuses functions and arguments that do not exist, with the same model if there is one."""
    changed: list[Node] = []
    targets = sides.target.parts if stacked else (sides.target,)
    targets = tuple(_translated(target, False, changed) for target in targets)
    parts = [part and _translated(part, True, changed) for part in sides[1:]]
    if changed:
        left = replace(sides.target, parts=targets) if stacked else targets[0]
        marked = zip("~||~", parts, strict=True)
        right = " ".join(f"{mark} {part.text}" for mark, part in marked if part)
        raise _respelled(changed, "model", f"{left.text} {right}" if with_target else right)


def check_functions_in(condition: Node) -> None:
    """The same for a condition on rows."""
    changed: list[Node] = []
    translated = _translated(condition, False, changed)
    if changed:
        raise _respelled(changed, "condition", translated.text)


def _respelled(changed: list[Node], subject: str, text: str) -> FormulaError:
    first = min(changed, key=lambda node: node.at)
    remedy = f"Write the same {subject} as: {printable(text)}"
    return FormulaError(f"{_problem(first)} {remedy}", first.at)


def _problem(call: Node) -> str:
    if call.value in functions.FUNCTIONS:
        return f"{quoted(call.text)} is not available: the form is {functions.form(call.value)}."
    return f"There is no function {quoted(call.value)}."


def _translated(node: Node, is_term: bool, changed: list[Node]) -> Node:
    """Returns the node in this language. Only one that `is_term` may become a sum of terms."""
    if not node.parts:
        return node
    if conditions.operator_of(node) == "%in%":  # whose list is no call of a function
        return replace(node, parts=(_translated(node.parts[0], False, changed), *node.parts[1:]))
    if node.kind != "call":
        is_term = is_term and "^" not in node.labels  # which would cross the parts of the sum
        return replace(node, parts=tuple(_translated(p, is_term, changed) for p in node.parts))
    if node.value == "I" and node.labels[0] not in ("", "x"):
        written = printable(f"{node.labels[0]} == {node.parts[0].text}")
        raise FormulaError(f"To compare, write ==, as in I({written}).", node.at)
    if not _is_known(node) and _name(node) not in _REWRITES:
        raise _unavailable(node)
    call = replace(node, parts=(_translated(node.parts[0], False, changed), *node.parts[1:]))
    if _is_known(node):
        return call
    text = _REWRITES[_name(node)](call) if node.labels[0] in ("", "x") else None
    if text is None or (text.startswith("(") and not is_term):
        raise _unavailable(node)
    changed.append(node)
    try:
        return parse_expression(text)
    except FormulaError:  # whose place is in a text that nobody wrote
        raise _unavailable(node) from None


def _is_known(call: Node) -> bool:
    if not functions.has_its_form(call):
        return False
    # Second to a category stands a level here, and a coding in R and patsy.
    coding = functions.is_factor_call(call) and call.labels == ("", "")
    return not (coding and call.parts[1].kind in ("name", "call"))


def _name(call: Node) -> str:
    module, _, name = call.value.rpartition(".")
    name = name if module in _MODULES else call.value
    return _SYNONYMS.get(name, name)


def _unavailable(call: Node) -> FormulaError:
    instead = _INSTEAD.get(_name(call), _MAKE_A_COLUMN)
    if _name(call) in _REWRITES and call.value not in functions.FUNCTIONS:
        return FormulaError(f"{quoted(call.text)} is not available. {instead}", call.at)
    if call.value in functions.FUNCTIONS:
        return FormulaError(f"{_problem(call)} {instead}", call.at)
    return FormulaError(
        f"{_problem(call)} {_slip(call.value) or instead} "
        f"There are {', '.join(functions.FUNCTIONS)}. "
        "A column with parentheses in its name goes between backticks.",
        call.at,
    )


def _slip(name: str) -> str | None:
    """Knows only swapped letters, or one that a long name has lost: tan is no slip for sin."""
    if name in ("LOG", "Log"):  # a spreadsheet's has base 10
        return "The natural logarithm is log, and that to base 10 is log10."
    for known in functions.FUNCTIONS:
        swapped = len(known) > 2 and sorted(name.lower()) == sorted(known)
        shortened = (known[:i] + known[i + 1 :] for i in range(len(known)))
        if swapped or (len(known) > 5 and name in shortened):
            return f"Did you mean {quoted(known)}?"
    return None


def _options(call: Node, *names: str) -> dict[str, Node] | None:
    """Names the arguments after the first, or returns None if there is any other."""
    given = dict(zip(call.labels[1:], call.parts[1:], strict=True))
    unnamed = [part for key, part in zip(call.labels[1:], call.parts[1:], strict=True) if not key]
    found = {key: part for key, part in given.items() if key}
    found |= zip([name for name in names if name not in found], unnamed, strict=False)
    return found if len(found) == len(call.parts) - 1 and found.keys() <= {*names} else None


def _operand(node: Node) -> str:
    return f"({node.text})" if node.kind in ("chain", "negative", "not") else node.text


def _renamed(call: Node) -> str | None:
    return None if call.parts[1:] else f"{_name(call)}({call.parts[0].text})"


def _logarithm(call: Node) -> str | None:
    if not call.parts[1:]:
        return _renamed(call)
    options = _options(call, "base")
    if not options or call.value not in ("log", "math.log"):  # NumPy's second is its output
        return None
    x, base = call.parts[0].text, options["base"]
    if base.kind != "number":
        return None
    return f"log({x}, {base.text})"


def _clip(call: Node) -> str | None:
    if not (bounds := _options(call, "a_min", "a_max")):
        return None
    names = {"a_min": "lo", "a_max": "hi"}
    given = [
        f"{names[key]} = {bound.text}" for key, bound in bounds.items() if bound.text != "None"
    ]
    return f"clip({', '.join([call.parts[0].text, *given])})"


def _power(call: Node) -> str | None:
    if call.labels != ("", "") or any(node.kind == "call" for node in call.parts[1].walk()):
        return None
    return f"I({_operand(call.parts[0])}^{_operand(call.parts[1])})"


def _square(call: Node) -> str | None:
    return None if call.parts[1:] else f"I({_operand(call.parts[0])}^2)"


def _polynomial(call: Node) -> str | None:
    if (options := _options(call, "degree", "coefs", "raw")) is None or "coefs" in options:
        return None
    x, degree = call.parts[0], options["degree"].text if "degree" in options else "1"
    raw = _TRUTHS.get(options["raw"].text) if "raw" in options else False
    if raw is None or not degree.isdecimal() or not 1 <= int(degree) <= _MOST_POWERS:
        return None
    if not raw:
        return f"poly({x.text}, {degree})"
    first = x.text if x.kind in ("name", "call") else f"I({x.text})"
    powers = [f"I({_operand(x)}^{power})" for power in range(2, int(degree) + 1)]
    return f"({' + '.join([first, *powers])})"


def _spline(call: Node) -> str | None:
    """Drops the arguments that only repeat a default."""
    defaults = ["intercept", "include_intercept", *(["degree"] if call.value == "bs" else [])]
    kept = "df", "knots", "Boundary.knots"
    if "" in call.labels[2:] or not (options := _options(call, *kept, *defaults)):
        return None
    given = [f"{key} = {options.pop(key).text}" for key in kept if key in options]
    for key, value in options.items():
        if not (value.text == "3" if key == "degree" else _TRUTHS.get(value.text) is False):
            return None
    return f"{call.value}({', '.join([call.parts[0].text, *given])})" if given else None


def _scale(call: Node) -> str | None:
    options = _options(call, "center", "scale")
    if options is None or not all(_TRUTHS.get(value.text) for value in options.values()):
        return None
    return f"scale({call.parts[0].text})"


def _category(call: Node) -> str | None:
    x = call.parts[0]
    x = x.parts[0] if functions.is_factor_call(x) and not x.parts[1:] else x
    if not call.parts[1:]:
        return None if call.value == "relevel" else f"factor({x.text})"
    if call.parts[2:] or call.value not in ("C", "relevel", "i"):
        return None
    key, level = call.labels[1], call.parts[1]
    if call.value == "C":
        if key not in ("", "contr", "contrast") or level.value not in _TREATMENT:
            return None
        if level.kind == "name":
            return f"C({x.text})"
        if level.value != "Treatment" or level.labels not in (("",), ("reference",)):
            return None
        level = level.parts[0]
    elif key not in ("", "ref"):
        return None
    # A number may be a level's position, and not its name.
    return f"C({x.text}, ref = {level.text})" if level.kind == "text" else None


def _quoted_name(call: Node) -> str | None:
    name = call.parts[0]
    return spelled(name.value) if name.kind == "text" and not call.parts[1:] else None


_REWRITES: dict[str, Callable[[Node], str | None]] = {
    **dict.fromkeys(("I", "log1p", "log2", "log10", "sqrt", "exp", "abs", "missing"), _renamed),
    **dict.fromkeys(("sin", "cos", "asinh"), _renamed),
    "clip": _clip,
    "log": _logarithm,
    "power": _power,
    "pow": _power,
    "square": _square,
    "poly": _polynomial,
    "bs": _spline,
    "ns": _spline,
    "scale": _scale,
    **dict.fromkeys(("C", "factor", "relevel"), _category),
    "Q": _quoted_name,
}
