"""Average effects on the prediction: a slope for a number, and a difference for a level."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lineal.data.batch import ColumnType
from lineal.errors import LinealError, listed, option, quoted, warn
from lineal.estimators.retransformation import LOG_OF_BASE, Inverse
from lineal.fitted.combinations import estimates
from lineal.fitted.names import plain_name
from lineal.fitted.statistics import Fitted
from lineal.formula import derivatives
from lineal.formula.evaluation import evaluate
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Mask
from lineal.prediction.predictor import Predictor
from lineal.questions import margin_tables as tables
from lineal.questions.effect_sums import Change, EffectSums, has_full_gradients
from lineal.questions.focal import OFF_AND_ON, FocalVariables, names
from lineal.questions.used_rows import Group, UsedRows, in_level_order, map_used_rows

_MOST_GROUPS = 100_000
_ABSORBED = "the column is also absorbed, and the effects of its levels have no errors"


class _Plan(NamedTuple):
    """A change to sum. A column that may be 0/1 or a share has two, until the rows tell which."""

    change: Change
    if_binary: bool | None = None  # whether it applies to a 0/1 column or to any other


class _Sums(NamedTuple):
    groups: list[Group]
    types: list[ColumnType]
    sums: Floats  # a row for each group: its weight, and then the sums of each effect
    widths: list[int]  # of those
    binary: Mask  # for each plan
    weighted: bool


class _Effect(NamedTuple):
    change: Change
    contrast: str
    means: Floats  # as `EffectSums` lays them out
    prediction: Floats | None  # likewise, of what a percent in the target's units is of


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
    inverse, focals = tables.checked_inverse(predictor, level, scale), FocalVariables(model.design)
    asked = (
        focals.predictors if column is None else [d for n in names(column) for d in focals.find(n)]
    )
    variables = dict.fromkeys(each for focal in asked for each in _movable(focals, focal))
    plans = [plan for focal in variables for plan in _plans(model, focals, focal)]
    run = partial(_sums, model, focals, inverse, plans)
    total = _total(map_used_rows(predictor, data, run, by), by)
    if not total.weighted:
        warn(
            "The data lacks the model's weights, so its rows count alike. To weight the averages, "
            "fit with the name of a column as the weights, and include that column."
        )
    found, groups = list(_effects(plans, total, tables.has_percent(inverse))), total.groups
    runs = tables.pieces(len(found), len(groups) * len(model.coef))
    table = pl.concat(_table(predictor, inverse, found[run], level) for run in runs)

    def for_each_group(values: Sequence[Any]) -> list[Any]:
        return [value for value in values for _ in groups]

    absorbed = set(model.design.absorbed_columns)
    reasons = [_ABSORBED if absorbed.intersection(e.change.focal.columns) else None for e in found]
    numbers = table.columns[:-1]
    table = tables.withdrawn(table, for_each_group(reasons), numbers)
    notes = [_note(focals, each.change) for each in found]
    table = tables.noted(table, for_each_group(notes), "estimate")
    labels = [
        ("column", for_each_group([plain_name(each.change.focal) for each in found])),
        ("contrast", for_each_group([each.contrast for each in found])),
        *((name, [group[i] for group in groups] * len(found)) for i, name in enumerate(by)),
    ]
    return tables.labelled(table, labels)


def _movable(focals: FocalVariables, focal: Node) -> list[Node]:
    """Returns the variable or, if it has neither levels nor a slope, its steps, such as x > 5."""
    smooth = any(derivatives.has_slope(variable, focal) for variable in focals.holders[focal])
    if focals.settings(focal) or (smooth and not focals.is_label(focal)):
        return [focal]
    return focals.steps(focal)


def _plans(model: Fitted, focals: FocalVariables, focal: Node) -> Iterator[_Plan]:
    terms = focals.terms_with(focal)
    if settings := focals.settings(focal):
        yield _Plan(Change(focal, settings, terms))
    elif _may_be_binary(model, focal):
        yield _Plan(Change(focal, OFF_AND_ON, terms), True)
        yield _Plan(Change(focal, (), terms), False)
    else:
        yield _Plan(Change(focal, (), terms))


def _may_be_binary(model: Fitted, focal: Node) -> bool:
    if derivatives.is_step(focal):
        return False
    if model.ranges is None or focal.kind != "name":
        return True
    return bool(model.ranges[:, model.design.measured.index(focal.value)].tolist() == [0, 1])


def _is_binary(focal: Node, rows: UsedRows) -> bool:
    values = evaluate(focal, rows.scope)[rows.observed(plain_name(focal))]
    return bool(((values == 0) | (values == 1)).all())


def _sums(
    model: Fitted,
    focals: FocalVariables,
    inverse: Inverse | None,
    plans: Sequence[_Plan],
    rows: UsedRows,
) -> _Sums:
    sums = EffectSums(model, focals, inverse, rows)
    found = [sums.weights.total[:, None], *(each for p in plans for each in sums.of(p.change))]
    binary = np.array([bool(p.if_binary) and _is_binary(p.change.focal, rows) for p in plans], bool)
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


def _effects(plans: Sequence[_Plan], total: _Sums, in_percent: bool) -> Iterator[_Effect]:
    means = iter(np.split(total.sums / total.sums[:, :1], np.cumsum(total.widths), axis=1)[1:])
    binary = {plan.change.focal for plan, is_so in zip(plans, total.binary, strict=True) if is_so}
    for change, if_binary in plans:
        contrasts = ["slope"]
        if settings := change.settings:
            contrasts = [f"{each.label} - {settings[0].label}" for each in settings[1:]]
        prediction = next(means) if in_percent else None
        found = [_Effect(change, contrast, next(means), prediction) for contrast in contrasts]
        if if_binary in (None, change.focal in binary):
            yield from found


def _table(
    predictor: Predictor, inverse: Inverse | None, found: Sequence[_Effect], level: float
) -> pl.DataFrame:
    model = predictor.model
    size, groups = len(model.coef), len(found[0].means) if found else 0
    offsets, values, ratios = np.zeros((3, len(found), groups))
    plain, own, relative = np.zeros((3, len(found), groups, size))
    for i, (change, _, means, prediction) in enumerate(found):
        end = 1 + len(change.places)
        offsets[i], plain[i][:, change.places] = means[:, 0], means[:, 1:end]
        if inverse:
            places = slice(None) if has_full_gradients(model) else change.places
            values[i], own[i][:, places] = means[:, end], means[:, end + 1 :]
            if prediction is not None:
                logs = _in_logs(change, means[:, end:], prediction[:, end:])
                logs /= LOG_OF_BASE[inverse.function]
                ratios[i], relative[i][:, places] = logs[:, 0], logs[:, 1:]
    table = on_formula = estimates(
        model, plain.reshape(offsets.size, size), level, constant=offsets.ravel()
    )
    if inverse:
        table = estimates(model, own.reshape(offsets.size, size), level, values=values.ravel())
        table = tables.withdrawn(table, tables.refusals(on_formula))
        if model.design.absorbed:
            table = tables.noted(table, tables.GIVEN_EFFECTS, "se")
    if tables.has_percent(inverse):
        of_means = estimates(
            model, relative.reshape(offsets.size, size), level, values=ratios.ravel()
        )
        on_formula = tables.withdrawn(of_means, tables.refusals(on_formula))
    slopes = np.array([not each.change.settings for each in found], bool).repeat(groups)
    return tables.with_percent(table, on_formula, predictor.inverse, slopes)


@np.errstate(all="ignore")
def _in_logs(change: Change, effect: Floats, prediction: Floats) -> Floats:
    """Returns the effect on the logarithm of the mean prediction, which has the effect's sign.

    Each array has a size in its first column, and that size's gradient in the rest.
    """
    effect, before = effect / prediction[:, :1], prediction[:, 1:] / prediction[:, :1]
    share = effect[:, :1]
    gradient = effect[:, 1:] - share * before
    if change.settings:
        return np.hstack([np.log1p(share), gradient / (1 + share)])
    return np.hstack([share, gradient])


def _note(focals: FocalVariables, change: Change) -> str | None:
    notes = [focals.note_on_lags(change.focal)]
    if not change.settings:
        if change.focal.kind == "name" and focals.design.types[change.focal.value].kind == "date":
            notes.append("per day")
        if steps := focals.steps(change.focal):
            notes.append(f"without the steps of {listed(map(plain_name, steps))}")
    return tables.joined(notes)
