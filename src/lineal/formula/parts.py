"""What follows a | in a formula: absorbed effects, and endogenous terms with their instruments."""

from collections.abc import Sequence

from lineal.errors import printable, quoted
from lineal.formula import functions
from lineal.formula.parser import FormulaError, Node
from lineal.formula.terms import Expansion, Term


def _terms(part: Node) -> list[Term]:
    def no_dot() -> list[str]:
        raise FormulaError("A . cannot follow a |. Name the columns.", part.at)

    expansion = Expansion(part, no_dot)
    if expansion.nested:
        raise FormulaError(
            "A bare / cannot follow a |. For a ratio, write I(a/b), and to nest, a + a:b.",
            expansion.nested[0][1].at,
        )
    if not expansion.terms:
        raise FormulaError(
            "This part needs a column in it. Name one, or leave it out with its |.", part.at
        )
    return expansion.terms


def absorbed_effects(part: Node | None) -> list[tuple[str, ...]]:
    """Returns, for each effect, the columns that it crosses."""
    effects = []
    for node in part.walk() if part else ():
        if node.labels == ("", "^") and node.parts[1].kind != "number":
            raise FormulaError(
                "For an effect of each combination, write : where fixest has ^, as in state:year.",
                node.parts[1].at,
            )
    for term in _terms(part) if part else ():
        inner = list(map(functions.bare, term))
        for variable in inner:
            if variable.kind != "name":
                raise FormulaError(
                    "Only columns can be absorbed. Make this a column, or fit it as a term, "
                    f"factor({printable(variable.text)}).",
                    variable.at,
                )
        effects.append(tuple(dict.fromkeys(variable.value for variable in inner)))
    return list(dict.fromkeys(effects))


def instrumented(
    exogenous: Sequence[Term], endogenous: Node | None, instruments: Node | None
) -> tuple[list[Term], list[Term]]:
    """Returns the endogenous terms and the instruments."""
    if not (endogenous and instruments):
        return [], []
    found, seen = (_terms(endogenous), _terms(instruments)), set(map(frozenset, exogenous))
    for term in (*found[0], *found[1]):
        if frozenset(term) in seen:
            raise FormulaError(
                "A term is exogenous, endogenous or an instrument, and this one is written as "
                "two of them. Exogenous terms stand only before the first |.",
                term[0].at,
            )
        seen.add(frozenset(term))
    _refuse_endogenous_parts(exogenous, found[0])
    return found


def _refuse_endogenous_parts(exogenous: Sequence[Term], endogenous: Sequence[Term]) -> None:
    """Refuses an exogenous term that is made of an endogenous column, as x:d is of d."""
    columns = ({name for v in term for name in functions.sources(v)} for term in endogenous)
    alone = {name for names in columns if len(names) == 1 for name in names}
    for term in exogenous:
        for variable in (v for v in term if functions.role(v) != "missing"):
            for name in filter(alone.__contains__, functions.sources(variable)):
                text = printable(":".join(each.text for each in term))
                raise FormulaError(
                    f"{quoted(name)} is endogenous, so {text} is too. Move it to the endogenous "
                    "terms with an instrument of its own, as in y ~ x | d + x:d ~ z + x:z.",
                    variable.at,
                )
