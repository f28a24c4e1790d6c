"""The rows of the design matrix for adjusted means, averaged a term at a time as emmeans would."""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from lineal.clock_key import clock_key
from lineal.data.batch import Batch, RowPlaces, number_label
from lineal.design.levels import in_order
from lineal.errors import LinealError, quoted
from lineal.formula import derivatives, functions
from lineal.formula.evaluation import Scope
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Ints
from lineal.prediction.predictor import Predictor
from lineal.questions.dials import Dials, Setting, name_of
from lineal.questions.scenarios import Scenario
from lineal.questions.term_sums import Weights
from lineal.questions.used_rows import UsedRows, map_used_rows

_MOST_CELLS = 1 << 24

_Axes = Mapping[Node, Sequence[Setting]]


class Grid(NamedTuple):
    """A row for each combination of the levels, with those of the first dial changing fastest."""

    levels: list[list[str]]  # for each dial
    matrix: Floats
    offset: Floats


class _Seen(NamedTuple):
    """A column in some rows. Of its distinct numbers, three are enough."""

    total: float
    rows: float
    values: frozenset[Any]

    def joined(self, other: "_Seen") -> "_Seen":
        values = self.values | other.values
        if self.rows and len(values) > 3:
            values = frozenset(sorted(values)[:3])
        return _Seen(self.total + other.total, self.rows + other.rows, values)


def _survey(names: Sequence[str], rows: UsedRows) -> dict[str, _Seen]:
    found, scope = {}, rows.scope
    for name in filter(scope.labels.__contains__, names):
        codes, labels = scope.labels[name]
        present = np.flatnonzero(np.bincount(codes + 1)[1:])
        found[name] = _Seen(0.0, 0.0, frozenset(labels[code] for code in present.tolist()))
    for name in names:
        kept = rows.observed(name)
        for key in filter(scope.numbers.__contains__, (name, clock_key(name))):
            values, counts = scope.numbers[key][kept], rows.counts[kept]
            distinct = [values.min(), values.max()] if len(values) else []
            if distinct and (between := (values > distinct[0]) & (values < distinct[1])).any():
                distinct.append(values[between.argmax()])
            found[key] = _Seen(
                float(counts @ values), counts.sum(), frozenset(map(float, distinct))
            )
    return found


def _merged(first: dict[str, _Seen], second: dict[str, _Seen]) -> dict[str, _Seen]:
    return first | {k: first[k].joined(seen) if k in first else seen for k, seen in second.items()}


def _settings(dials: Dials, dial: Node, seen: _Seen | None, asked: bool) -> Sequence[Setting]:
    """Returns a dial's levels, or none if it stands at its mean."""
    if seen is None:
        return dials.settings(dial)
    kind = dials.design.types[dial.value] if dial.kind == "name" else None
    if kind and kind.kind == "label":
        labels = in_order(list(seen.values), kind, None, False)
        return [dials.setting(dial, label) for label in labels]
    if len(seen.values) == 2 or (asked and len(seen.values) == 1):
        spelled = partial(number_label, kind=kind.kind if kind else "number")
        return [Setting(spelled(value), value) for value in sorted(seen.values)]
    return ()


def reference_grid(predictor: Predictor, dials: Dials, data: Any, asked: Sequence[Node]) -> Grid:
    design = dials.design
    open_ended = [name_of(dial) for dial in dials.predictors if not dials.settings(dial)]
    seen = reduce(_merged, map_used_rows(predictor, data, partial(_survey, open_ended)))
    axes = {
        dial: settings
        for dial in dict.fromkeys([*asked, *dials.predictors])
        if (settings := _settings(dials, dial, seen.get(name_of(dial)), dial in asked))
    }
    for dial in asked:
        if dial not in axes:
            raise _not_a_category(dials, dial)
    # A category such as factor(month(date)) has its own levels, unless other levels decide it.
    for inside in map(functions.bare, design.factors):
        if axes.keys().isdisjoint(derivatives.pieces(inside)):
            axes[inside] = dials.settings(inside)
    numbers = {
        name: np.array(
            [each.total / each.rows if each.rows else (design.fills or {}).get(name, np.nan)]
        )
        for name, each in seen.items()
        if name not in design.compared
    }
    # Every column must be in the scope, though a dial's settings take the place of its value.
    numbers = {name_of(d): np.zeros(1) for d in dials.predictors if not dials.is_label(d)} | numbers
    centre = Batch(1, numbers, {}, set(), RowPlaces(None, range(1)))
    return _averaged(dials, design.scope(centre), axes, asked)


def _not_a_category(dials: Dials, dial: Node) -> LinealError:
    remedy = f"Ask for its effects, or fit it as factor({dial.text})"
    if steps := list(filter(dials.settings, dials.steps(dial))):
        remedy = f"Ask for {quoted(name_of(steps[0]))}, or for its effects"
    return LinealError(
        f"Means are taken at the levels of a category, and {quoted(name_of(dial))} is a number "
        f"with more than two values. {remedy}."
    )


def _cells(axes: _Axes, dials: Sequence[Node]) -> dict[Node, Ints]:
    """Returns each dial's setting in every combination of them."""
    sizes = [len(axes[dial]) for dial in dials]
    if math.prod(sizes) > _MOST_CELLS:
        raise LinealError(
            f"The means would need {math.prod(sizes):,} combinations of levels. Ask for fewer "
            "columns, or for effects."
        )
    places = np.unravel_index(np.arange(math.prod(sizes)), sizes, order="F") if sizes else ()
    return dict(zip(dials, places, strict=True))


@np.errstate(all="ignore")
def _averaged(dials: Dials, scope: Scope, axes: _Axes, asked: Sequence[Node]) -> Grid:
    design, wanted = dials.design, _cells(axes, asked)
    count = len(wanted[asked[0]])

    def crossed(variables: Sequence[Node]) -> tuple[Scenario, Weights, Ints]:
        """Crosses only the dials that these hold, and says which group each mean takes."""
        pieces = (piece for variable in variables for piece in derivatives.pieces(variable))
        cells = _cells(axes, list(filter(axes.__contains__, dict.fromkeys(pieces))))
        rows = math.prod(len(axes[dial]) for dial in cells)
        groups, taken, size = np.zeros(rows, np.intp), np.zeros(count, np.intp), 1
        for dial in filter(cells.__contains__, asked):
            groups, taken = groups + size * cells[dial], taken + size * wanted[dial]
            size *= len(axes[dial])
        scenario = Scenario(dials, scope, {d: (axes[d], which) for d, which in cells.items()})
        return scenario, Weights(np.full(rows, size / rows), groups, size), taken

    matrix, offset = np.ones((count, design.columns.size)), np.zeros(count)
    for term in dials.terms:
        if any(functions.role(variable) == "missing" for variable in term.variables):
            matrix[:, term.span] = 0.0  # every value here is known
            continue
        scenario, weights, taken = crossed(term.variables)
        sums = term.sums(scenario.factors(term), weights)
        matrix[:, term.span] = np.nan if scenario.has_unseen_level else sums[taken]
    for variable in design.offsets:
        scenario, weights, taken = crossed([variable])
        offset += weights.of(scenario.value(variable))[taken]
    return Grid([[axes[d][i].label for i in wanted[d].tolist()] for d in asked], matrix, offset)
