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
from lineal.fitted.names import plain_name
from lineal.formula import derivatives, functions
from lineal.formula.evaluation import Scope
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Ints
from lineal.prediction.predictor import Predictor
from lineal.questions.focal import FocalVariables, Setting
from lineal.questions.scenarios import Scenario
from lineal.questions.term_sums import Weights
from lineal.questions.used_rows import UsedRows, map_used_rows

_MOST_CELLS = 1 << 24

_Axes = Mapping[Node, Sequence[Setting]]


class Grid(NamedTuple):
    """A row for each combination of the levels, with the first variable's changing fastest."""

    levels: list[list[str]]  # for each focal variable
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


def _settings(
    focals: FocalVariables, focal: Node, seen: _Seen | None, asked: bool
) -> Sequence[Setting]:
    """Returns a variable's levels, or none if it stands at its mean."""
    if seen is None:
        return focals.settings(focal)
    kind = focals.design.types[focal.value] if focal.kind == "name" else None
    if kind and kind.kind == "label":
        labels = in_order(list(seen.values), kind, None, False)
        return [focals.setting(focal, label) for label in labels]
    if len(seen.values) == 2 or (asked and len(seen.values) == 1):
        spelled = partial(number_label, kind=kind.kind if kind else "number")
        return [Setting(spelled(value), value) for value in sorted(seen.values)]
    return ()


def reference_grid(
    predictor: Predictor, focals: FocalVariables, data: Any, asked: Sequence[Node]
) -> Grid:
    """Returns the grid at the `asked` levels, with numbers at their means in the data."""
    design = focals.design
    open_ended = [plain_name(focal) for focal in focals.predictors if not focals.settings(focal)]
    seen = reduce(_merged, map_used_rows(predictor, data, partial(_survey, open_ended)))
    axes = {
        focal: settings
        for focal in dict.fromkeys([*asked, *focals.predictors])
        if (settings := _settings(focals, focal, seen.get(plain_name(focal)), focal in asked))
    }
    for focal in asked:
        if focal not in axes:
            raise _not_a_category(focals, focal)
    # A category such as factor(month(date)) has its own levels, unless other levels decide it.
    for inside in map(functions.bare, design.factors):
        if axes.keys().isdisjoint(derivatives.pieces(inside)):
            axes[inside] = focals.settings(inside)
    numbers = {
        name: np.array(
            [each.total / each.rows if each.rows else (design.fills or {}).get(name, np.nan)]
        )
        for name, each in seen.items()
        if name not in design.compared
    }
    # Every column must be in the scope, though a variable's settings take the place of its value.
    zeros = {plain_name(f): np.zeros(1) for f in focals.predictors if not focals.is_label(f)}
    centre = Batch(1, zeros | numbers, {}, set(), RowPlaces(None, range(1)))
    return _averaged(focals, design.scope(centre), axes, asked)


def _not_a_category(focals: FocalVariables, focal: Node) -> LinealError:
    remedy = f"Ask for its effects, or fit it as factor({focal.text})"
    if steps := list(filter(focals.settings, focals.steps(focal))):
        remedy = f"Ask for {quoted(plain_name(steps[0]))}, or for its effects"
    return LinealError(
        f"Means are taken at the levels of a category, and {quoted(plain_name(focal))} is a number "
        f"with more than two values. {remedy}."
    )


def _cells(axes: _Axes, focals: Sequence[Node]) -> dict[Node, Ints]:
    """Returns each variable's setting in every combination of them."""
    sizes = [len(axes[focal]) for focal in focals]
    if math.prod(sizes) > _MOST_CELLS:
        raise LinealError(
            f"The means would need {math.prod(sizes):,} combinations of levels. Ask for fewer "
            "columns, or for effects."
        )
    places = np.unravel_index(np.arange(math.prod(sizes)), sizes, order="F") if sizes else ()
    return dict(zip(focals, places, strict=True))


@np.errstate(all="ignore")
def _averaged(focals: FocalVariables, scope: Scope, axes: _Axes, asked: Sequence[Node]) -> Grid:
    design, wanted = focals.design, _cells(axes, asked)
    count = len(wanted[asked[0]])

    def crossed(variables: Sequence[Node]) -> tuple[Scenario, Weights, Ints]:
        """Crosses the focal variables in these, and says which group each mean takes."""
        pieces = (piece for variable in variables for piece in derivatives.pieces(variable))
        cells = _cells(axes, list(filter(axes.__contains__, dict.fromkeys(pieces))))
        rows = math.prod(len(axes[focal]) for focal in cells)
        groups, taken, size = np.zeros(rows, np.intp), np.zeros(count, np.intp), 1
        for focal in filter(cells.__contains__, asked):
            groups, taken = groups + size * cells[focal], taken + size * wanted[focal]
            size *= len(axes[focal])
        scenario = Scenario(focals, scope, {d: (axes[d], which) for d, which in cells.items()})
        return scenario, Weights(np.full(rows, size / rows), groups, size), taken

    matrix, offset = np.ones((count, design.columns.size)), np.zeros(count)
    for term in focals.terms:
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
