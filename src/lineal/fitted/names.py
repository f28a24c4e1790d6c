"""The names by which results refer to columns, terms and absorbed effects."""

from collections.abc import Sequence

from lineal.design.design import Design, title
from lineal.formula.parser import Node
from lineal.formula.terms import Term


def plain_name(node: Node) -> str:
    """Returns an expression's text, or a column's name without its backticks."""
    return node.value if node.kind == "name" else node.text


def term_names(terms: Sequence[Term]) -> list[str]:
    return [":".join(map(title, term)) for term in terms]


def effect_names(design: Design) -> list[str]:
    return [":".join(columns) for columns in design.absorbed]
