"""Average effects on the prediction: a slope for a number, and a difference for a level."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType
from lineal.errors import LinealError, listed, option, quoted, warn
from lineal.estimators.retransformation import Inverse
from lineal.fitted.combinations import estimates
from lineal.fitted.statistics import Fitted
from lineal.formula import derivatives
from lineal.formula.evaluation import evaluate
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Mask
from lineal.prediction.predictor import Predictor
from lineal.questions import margin_tables as tables
from lineal.questions.dials import OFF_AND_ON, Dials, name_of, names
from lineal.questions.effect_sums import EffectSums, Move, has_full_gradients
from lineal.questions.used_rows import Group, UsedRows, in_level_order, map_used_rows

_MOST_GROUPS = 100_000
_ABSORBED = "the column is also absorbed, and the effects of its levels have no errors"


class _Plan(NamedTuple):
    """Only the rows tell a 0/1 column from a share, so one that may be either has both moves."""

    move: Move
    if_binary: bool | None = None  # whether it applies to a 0/1 column or to any other


class _Sums(NamedTuple):
    groups: list[Group]
    types: list[ColumnType]
    sums: Floats  # a row for each group: its weight, and then the sums of each effect
    widths: list[int]  # of those
    binary: Mask  # for each plan
    weighted: bool


class _Effect(NamedTuple):
    move: Move
    contrast: str
    means: Floats  # as `EffectSums` lays them out


def effects(
    predictor: Predictor,
    data: Any,
    column: str | Sequence[str] | None = None,
    by: str | Sequence[str] = (),
    level: float = 0.95,
    scale: str = "target",
) -> pl.DataFrame:
    """Returns a row for each effect in each group: column, contrast, `by`, and its estimate."""
    model, by = predictor.model, names(by)
    inverse, dials = tables.way_back(predictor, level, scale), Dials(model.design)
    asked = (
        dials.predictors if column is None else [d for n in names(column) for d in dials.find(n)]
    )
    moved = dict.fromkeys(each for dial in asked for each in _movable(dials, dial))
    plans = [plan for dial in moved for plan in _plans(model, dials, dial)]
    run = partial(_sums, model, dials, inverse, plans)
    total = _total(map_used_rows(predictor, data, run, by), by)
    if not total.weighted:
        warn(
            "The data lacks the model's weights, so its rows count alike. To weight the averages, "
            "fit with the name of a column as the weights, and include that column."
        )
    found, groups = list(_effects(plans, total)), total.groups
    runs = tables.pieces(len(found), len(groups) * len(model.coef))
    table = pl.concat(_table(predictor, inverse, found[run], level) for run in runs)

    def for_each_group(values: Sequence[Any]) -> list[Any]:
        return [value for value in values for _ in groups]

    absorbed = set(model.design.absorbed_columns)
    reasons = [_ABSORBED if absorbed.intersection(e.move.dial.columns) else None for e in found]
    numbers = table.columns[:-1]
    table = tables.withdrawn(table, pl.Series(for_each_group(reasons), dtype=pl.String), numbers)
    table = tables.noted(table, for_each_group([_note(dials, e.move) for e in found]), "estimate")
    labels = [
        ("column", for_each_group([name_of(each.move.dial) for each in found])),
        ("contrast", for_each_group([each.contrast for each in found])),
        *((name, [group[i] for group in groups] * len(found)) for i, name in enumerate(by)),
    ]
    return tables.labelled(table, labels)


def _movable(dials: Dials, dial: Node) -> list[Node]:
    """A column without levels or a slope is asked about through its steps, such as x > 5."""
    smooth = any(derivatives.has_slope(variable, dial) for variable in dials.holders[dial])
    if dials.settings(dial) or (smooth and not dials.is_label(dial)):
        return [dial]
    return dials.steps(dial)


def _plans(model: Fitted, dials: Dials, dial: Node) -> Iterator[_Plan]:
    terms = dials.terms_with(dial)
    if settings := dials.settings(dial):
        yield _Plan(Move(dial, settings, terms))
    elif _may_be_binary(model, dial):
        yield _Plan(Move(dial, OFF_AND_ON, terms), True)
        yield _Plan(Move(dial, (), terms), False)
    else:
        yield _Plan(Move(dial, (), terms))


def _may_be_binary(model: Fitted, dial: Node) -> bool:
    if derivatives.is_step(dial):
        return False
    if model.ranges is None or dial.kind != "name":
        return True
    return bool(model.ranges[:, model.design.measured.index(dial.value)].tolist() == [0, 1])


def _is_binary(dial: Node, rows: UsedRows) -> bool:
    values = evaluate(dial, rows.scope)[rows.observed(name_of(dial))]
    return bool(((values == 0) | (values == 1)).all())


def _sums(
    model: Fitted, dials: Dials, inverse: Inverse | None, plans: Sequence[_Plan], rows: UsedRows
) -> _Sums:
    sums = EffectSums(model, dials, inverse, rows)
    found = [sums.weights.total[:, None], *(each for p in plans for each in sums.of(p.move))]
    binary = np.array([bool(p.if_binary) and _is_binary(p.move.dial, rows) for p in plans], bool)
    widths = [each.shape[1] for each in found]
    return _Sums(
        rows.labels, rows.types, np.hstack(found), widths, binary, rows.weights is not None
    )


@np.errstate(all="ignore")
def _total(parts: Iterator[_Sums], by: Sequence[str]) -> _Sums:
    sums: dict[Group, Floats] = {}
    binary: Any = True
    for part in parts:
        binary = binary & part.binary
        for group, row in zip(part.groups, part.sums, strict=True):
            sums[group] = sums.get(group, 0.0) + row
        if len(sums) > _MOST_GROUPS:
            raise LinealError(
                f"{option('by')} makes more than {_MOST_GROUPS:,} groups of "
                f"{listed(map(quoted, by))}. Give a column with fewer values."
            )
    groups = in_level_order(list(sums), part.types)
    return part._replace(groups=groups, sums=np.array([sums[g] for g in groups]), binary=binary)


def _effects(plans: Sequence[_Plan], total: _Sums) -> Iterator[_Effect]:
    means = iter(np.split(total.sums / total.sums[:, :1], np.cumsum(total.widths), axis=1)[1:])
    binary = {plan.move.dial for plan, is_so in zip(plans, total.binary, strict=True) if is_so}
    for move, if_binary in plans:
        contrasts = ["slope"]
        if move.settings:
            contrasts = [f"{each.label} - {move.settings[0].label}" for each in move.settings[1:]]
        found = [_Effect(move, contrast, next(means)) for contrast in contrasts]
        if if_binary in (None, move.dial in binary):
            yield from found


def _table(
    predictor: Predictor, inverse: Inverse | None, found: Sequence[_Effect], level: float
) -> pl.DataFrame:
    model = predictor.model
    size, groups = len(model.coef), len(found[0].means) if found else 0
    offsets, values = np.zeros((2, len(found), groups))
    plain, own = np.zeros((2, len(found), groups, size))
    for i, (move, _, means) in enumerate(found):
        end = 1 + len(move.places)
        offsets[i], plain[i][:, move.places] = means[:, 0], means[:, 1:end]
        if inverse:
            places = slice(None) if has_full_gradients(model) else move.places
            values[i], own[i][:, places] = means[:, end], means[:, end + 1 :]
    table = on_formula = estimates(model, plain.reshape(-1, size), level, constant=offsets.ravel())
    if inverse:
        table = estimates(model, own.reshape(-1, size), level, values=values.ravel())
        table = tables.withdrawn(table, tables.refusals(on_formula))
        if model.design.absorbed:
            table = tables.noted(table, tables.GIVEN_EFFECTS, "se")
    return tables.with_percent(table, on_formula, predictor.inverse)


def _note(dials: Dials, move: Move) -> str | None:
    notes = [dials.note_on_lags(move.dial)]
    if not move.settings:
        if move.dial.kind == "name" and dials.design.types[move.dial.value].kind == "date":
            notes.append("per day")
        if steps := dials.steps(move.dial):
            notes.append(f"without the steps of {listed(map(name_of, steps))}")
    return "; ".join(filter(None, notes)) or None
