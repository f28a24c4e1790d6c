"""`predict` as an expression: the terms, offsets and effects, and the way back to the target."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from lineal.design.design import Design, title
from lineal.design.effects import Effect
from lineal.errors import LinealError, listed, printable
from lineal.estimators.retransformation import LOG_OF_BASE
from lineal.export.expression import (
    NAN,
    ZERO,
    Expression,
    Key,
    Prediction,
    apply,
    constant,
    lookup,
    plus,
    times,
    total,
)
from lineal.export.variables import Translator
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.formula import functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats
from lineal.prediction.absorbed import NULL_ROUNDING
from lineal.prediction.relations import RELATION_TOLERANCE, Relations

MOST_ABSORBED_LEVELS = 10_000  # SQL tries them one by one
_MOST_DEPTH = 90  # Python takes 200 nested brackets, and an operation may open two

_Place = tuple[str | int, ...]  # for each variable of a term, a level or a place among its columns
_Weights = Mapping[_Place, float]
_Titled = list[tuple[str, Expression]]


class _Terms:
    """Writes weighted sums of the design's columns, with one expression for each whole term."""

    def __init__(self, design: Design, translator: Translator) -> None:
        self._design, self._translator = design, translator
        self._columns: list[tuple[tuple[Node, ...], _Place]] = [((), ())] * design.intercept
        for parts in design.column_parts():
            # Plain numbers go outside, and a basis inside, where its weights can be summed.
            inward = sorted(
                parts,
                key=lambda part: (functions.has_many_columns(part[0]), design.is_factor(part[0])),
            )
            self._columns.append((tuple(v for v, _ in inward), tuple(at for _, at in inward)))
        self._shares = {
            factor: dict(zip(levels, shares, strict=True))
            for factor, levels, shares in zip(
                design.factors, design.levels, design.shares, strict=False
            )
        }

    def weighted(self, weights: Floats, shift: Floats | None, sizes: bool = False) -> _Titled:
        """Returns the parts of weights · (row − shift) or, with `sizes`, of its absolute values."""
        by_term: dict[tuple[Node, ...], dict[_Place, float]] = defaultdict(dict)
        shifts: dict[tuple[Node, ...], dict[_Place, float]] = defaultdict(dict)
        for column in np.flatnonzero(weights).tolist():
            term, place = self._columns[column]
            by_term[term][place] = abs(weights[column]) if sizes else weights[column]
            shifts[term][place] = 0.0 if shift is None else shift[column]
        return [
            (":".join(map(title, term)) or "Intercept", self._term(term, own, shifts[term], sizes))
            for term, own in by_term.items()
        ]

    def _term(
        self, term: Sequence[Node], weights: _Weights, shifts: _Weights, sizes: bool
    ) -> Expression:
        if not any(shifts.values()):
            return self._product(term, weights, sizes)
        if not sizes and any(map(functions.has_many_columns, term)):
            centre = sum(weight * shifts[place] for place, weight in weights.items())
            return plus(self._product(term, weights, False), -centre)
        parts = []
        for place, weight in weights.items():
            centred = plus(self._product(term, {place: 1.0}, False), -shifts[place])
            parts.append(times(constant(weight), apply("abs", centred) if sizes else centred))
        return total(parts)

    def _product(self, term: Sequence[Node], weights: _Weights, sizes: bool) -> Expression:
        if not term:
            return constant(weights[()])
        first, rest = term[0], term[1:]
        split: dict[str | int, dict[_Place, float]] = defaultdict(dict)
        for place, weight in weights.items():
            split[place[0]][place[1:]] = weight
        if self._design.is_factor(first):
            return self._by_level(first, rest, split, sizes)
        is_basis, width = functions.has_many_columns(first), functions.width(first)
        if is_basis and not rest and not sizes:
            own = np.array([weights.get((place,), 0.0) for place in range(width)])
            return self._translator.basis(first, own)
        parts = []
        for at, inner in split.items():
            if is_basis:
                x = self._translator.basis(first, np.eye(width)[int(at)])
            else:
                x = self._translator.value(first)
            parts.append(times(self._product(rest, inner, sizes), apply("abs", x) if sizes else x))
        return total(parts)

    def _by_level(
        self, factor: Node, rest: Sequence[Node], split: Mapping[str | int, _Weights], sizes: bool
    ) -> Expression:
        found = {str(level): self._product(rest, own, sizes) for level, own in split.items()}
        unseen = ZERO
        if shares := self._shares.get(factor):
            average: dict[_Place, float] = defaultdict(float)
            for level, own in split.items():
                for place, weight in own.items():
                    average[place] += shares[str(level)] * weight
            unseen, found = self._product(rest, average, sizes), dict.fromkeys(shares, ZERO) | found
        keys_of = self._translator.keys_of
        results = {key: each for level, each in found.items() for key in keys_of(factor, level)}
        return lookup(self._translator.key(factor), results, unseen)


def _effect(
    translator: Translator, names: Sequence[str], effect: Effect, values: Floats
) -> Expression:
    """Looks up the value of a row's level, which is NaN for an unseen one."""
    columns = [c.tolist() if isinstance(c, np.ndarray) else c.to_list() for c in effect.levels]

    def among(rows: Sequence[int], depth: int) -> Expression:
        if depth == len(names):
            return constant(values[rows[0]])
        split: dict[Key, list[int]] = defaultdict(list)
        for row in rows:
            split[columns[depth][row]].append(row)
        results = {key: among(own, depth + 1) for key, own in split.items()}
        return lookup(translator.column(names[depth]), results, NAN)

    return among(range(len(values)), 0)


def _effects(design: Design) -> list[tuple[Sequence[str], Effect]]:
    return [*zip(design.absorbed, design.effects.each, strict=True)] if design.effects else []


def _check_levels(design: Design) -> None:
    if (count := sum(len(e.estimates) for _, e in _effects(design))) > MOST_ABSORBED_LEVELS:
        names = printable(listed(":".join(names) for names in design.absorbed))
        raise LinealError(
            f"The effects of {names} cannot be exported: they have {count:,} levels, and the limit "
            f"is {MOST_ABSORBED_LEVELS:,}. Use predict(), or join the table that "
            "absorbed_effects() gives."
        )


def _check_depth(roots: Iterable[Expression]) -> None:
    level = set(roots)
    for _ in range(_MOST_DEPTH):
        level = {operand for each in level for operand in each.operands}
    if level:
        raise LinealError(
            f"The formula cannot be exported: it nests more than {_MOST_DEPTH} operations, as a "
            "long product does. Make that part a column of the table, and fit on that."
        )


def _unidentified(model: Fitted, translator: Translator, terms: _Terms) -> Iterator[Expression]:
    """Yields a test for each relation that the training rows kept, and a new row must too."""

    def parts(weights: Floats, shift: Floats | None, sizes: bool = False) -> list[Expression]:
        return [part for _, part in terms.weighted(weights, shift, sizes)]

    def broken(
        gap: list[Expression], sizes: list[Expression], slack: float, share: float
    ) -> Expression:
        allowed = plus(times(constant(share), total(sizes)), slack) if sizes else constant(slack)
        return apply("exceeds", apply("abs", total(gap)), allowed)

    design = model.design
    if (effects := design.effects) and not effects.identify_all:
        levels = [_effect(translator, names, e, e.null) for names, e in _effects(design)]
        gap, sizes = [*levels, *parts(effects.null, None)], parts(effects.null, None, True)
        yield broken(gap, sizes, effects.slack, NULL_ROUNDING)
    elif not effects and model.solution.aliases and (relations := Relations(model)).binding:
        for weights, slack in zip(relations.matrix.T, relations.slack, strict=True):
            gap, sizes = parts(weights, relations.shift), parts(weights, relations.shift, True)
            yield broken(gap, sizes, slack, RELATION_TOLERANCE)


def _in_own_units(fit: Expression, model: Fitted) -> Expression:
    if not (inverse := inverse_of(model.design.target)):
        return fit
    if inverse.is_logarithm:
        power = times(plus(fit, model.correction), constant(LOG_OF_BASE[inverse.function]))
        return apply("finite", apply("expm1" if inverse.function == "log1p" else "exp", power))
    return apply("finite", plus(apply("square", apply("at_least", fit, 0)), model.correction))


def prediction_of(model: Fitted) -> Prediction:
    """Builds what `predict` computes for one row, or refuses by name what has no such form."""
    design, solution = model.design, model.solution
    _check_levels(design)
    translator = Translator(design)
    refusals, terms = list(translator.refusals()), _Terms(design, translator)
    if design.intercept:  # about the centre of the rows, where nothing cancels
        line = solution.fitted(design.columns)
        parts = terms.weighted(line.matrix, line.shift)
    else:
        parts = terms.weighted(np.nan_to_num(solution.coef), None)
    parts += [(offset.text, translator.value(offset)) for offset in design.offsets]
    parts += [(":".join(n), _effect(translator, n, e, e.estimates)) for n, e in _effects(design)]
    titles, values = zip(*parts or [("Intercept", ZERO)], strict=True)
    fit = apply("finite", apply("sum", *values, value=titles))
    refusals += _unidentified(model, translator, terms)
    _check_depth([*refusals, value := _in_own_units(fit, model)])
    return Prediction(refusals, value)
