"""The one pass over the data that feeds the checks, the plots and the report."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.data.batch import labels_of_numbers
from lineal.design.needs import needs_of_prediction
from lineal.diagnostics.breusch_pagan import BreuschPagan
from lineal.diagnostics.durbin_watson import DurbinWatson, Sums
from lineal.diagnostics.influence import OVER_SPREAD, Influence, Totals, Values, reading
from lineal.diagnostics.jarque_bera import JarqueBera
from lineal.diagnostics.neighbours import in_use, key_columns, keys_of
from lineal.diagnostics.residual_tests import ResidualTests, Test
from lineal.errors import LinealError, option, quoted
from lineal.fitted.hints import check_model
from lineal.fitted.scales import inverse_of
from lineal.fitted.statistics import Fitted
from lineal.linalg.arrays import Array, Floats, Ints
from lineal.linalg.block import Block
from lineal.linalg.moments import Moments
from lineal.notes import Unavailable
from lineal.place import Place
from lineal.prediction.new_data import Request, open_new_rows
from lineal.prediction.new_rows import NewRows

SAMPLE_ROWS = 5000
TAIL_ROWS = 200
MOST_INPUTS = 300  # beyond this the sample holds no predictors

_INPUT = "input "  # sets a user's columns apart from the measures


class TopRows:
    """The rows of highest score so far, highest first. Ties go to the earlier row."""

    def __init__(self, size: int) -> None:
        self._size, self._scores = size, np.empty(0)
        self.values: Values = {}

    def add(self, scores: Floats, pick: Callable[[Ints], Values]) -> None:
        full = len(self._scores) == self._size
        rows = np.flatnonzero(scores > (self._scores[-1] if full else -np.inf))
        if len(rows) > self._size:
            least = np.partition(scores[rows], -self._size)[-self._size]
            rows = rows[scores[rows] >= least]
            rows = rows[np.argsort(-scores[rows], kind="stable")[: self._size]]
        if self.values and not len(rows):
            return
        merged = np.concatenate([self._scores, scores[rows]])
        best = np.argsort(-merged, kind="stable")[: self._size]
        self._scores = merged[best]
        self.values = {
            name: np.concatenate([self.values.get(name, new[:0]), new])[best]
            for name, new in pick(rows).items()
        }


@dataclass(frozen=True)
class Scan:
    """What the pass found. Each `Values` has `Influence`'s columns, and a `row` number."""

    model: Fitted
    rows: int
    mismatch: str | None  # why this is not the training data
    error_ratio: float  # the root mean square residual, over the one expected
    tests: ResidualTests
    kurtosis: float  # in excess of the normal's
    correlation: float  # of consecutive residuals
    shift: float  # the weighted mean residual
    mean_weight: float
    sample: Values
    inputs: Values  # of the sample: floats, or labels with "" for missing
    lowest: Values  # by scaled residual, most extreme first
    highest: Values
    extremes: Values  # those two, the influential rows and the ends of the predictions
    influential: Values  # by Cook's distance where `has_influence`, or else by residual
    places: list[Place]  # of the first few influential rows
    unit_leverage: int  # how many rows have leverage 1
    unit_leverage_places: list[Place]  # of the first few
    unmet: int  # how many rows the model's condition left out
    rmse: float  # weighted, in the units of a transformed target; otherwise NaN

    @property
    def has_influence(self) -> bool:
        return not self.mismatch and bool(np.isfinite(self.influential["cooks_distance"]).any())

    @property
    def unit(self) -> str:
        """What the scaled residuals are counted in."""
        return "RMSEs" if isinstance(self.model.estimated.sigma, Unavailable) else "sigmas"

    @property
    def over_spread(self) -> Floats | None:
        """The sample's residuals over their own sigmas, if the model and the data give those."""
        values = self.sample.get(OVER_SPREAD)
        return values if values is not None and np.isfinite(values).any() else None

    @property
    def shown(self) -> Values:
        """The sample and the extreme rows, each once."""
        both = {k: np.concatenate([v, self.extremes[k]]) for k, v in self.sample.items()}
        _, first = np.unique(both["row"], return_index=True)
        return {name: values[first] for name, values in both.items()}


@dataclass
class _Part:
    rows: NewRows
    used: Ints
    block: Block
    values: Values
    breusch_pagan: Moments | None
    durbin_watson: Sums | None

    def measures(self, chosen: Ints) -> Values:
        return {name: values[chosen] for name, values in self.values.items()}

    def with_places(self, chosen: Ints) -> Values:
        places = [functools.partial(self.rows.where, row) for row in self.used[chosen].tolist()]
        return self.measures(chosen) | {"place": np.array(places, object)}

    def with_inputs(self, names: list[str], chosen: Ints) -> Values:
        found, batch = self.measures(chosen), self.rows.batch
        if batch.matrix is not None and names:
            numbers = np.asarray(self.block.take(chosen).densified().numbers, np.float64)
            found |= {_INPUT + name: x for name, x in zip(names, numbers.T, strict=True)}
        elif names:
            batch = batch.take(self.used[chosen])
            for name in names:
                if name in batch.labels:
                    codes, labels = in_use(batch.labels[name])
                    found[_INPUT + name] = np.array([*labels, ""], object)[codes]
                else:
                    found[_INPUT + name] = batch.numbers[name]
        return found


def _draw(sample: TopRows, part: _Part, names: list[str], rng: np.random.Generator) -> None:
    """Gives each row a random score. Of rows with counts, only the best copies get one."""
    if (counts := part.block.counts) is None:
        sample.add(rng.random(len(part.block)), functools.partial(part.with_inputs, names))
        return
    size = min(total := int(counts.sum()), SAMPLE_ROWS)
    rows = counts.cumsum().searchsorted(rng.choice(total, size, replace=False), "right")
    # The least of many uniform numbers are distributed as running sums of exponentials.
    least = rng.exponential(size=size).cumsum()
    least /= least.max(initial=0) + rng.gamma(total + 1 - size)
    sample.add(-least, lambda chosen: part.with_inputs(names, rows[chosen]))


def _tail(values: Values) -> Values:
    """The most extreme rows, each repeated by its count."""
    if "count" not in values:
        return values
    copies = values["count"].clip(max=TAIL_ROWS).astype(np.intp)
    return {name: column.repeat(copies)[:TAIL_ROWS] for name, column in values.items()}


def _nothing_to_check(model: Fitted, unmet: int) -> LinealError:
    if unmet and (condition := model.design.where):
        return LinealError(
            f"No usable row meets the model's condition, {quoted(condition.text)}, so there is "
            f"nothing to check. To include the others, give check or report "
            f"{option('all_rows', True)}."
        )
    return LinealError(
        "No row has both a target and a prediction, so there is nothing to check. "
        "intervals() gives the reason for each row that cannot be predicted."
    )


def category_names(model: Fitted) -> set[str]:
    """The columns that serve as categories, whether they hold labels or numbers."""
    levelled = {name for factor in model.design.factors for name in factor.columns}
    return levelled.union(model.design.absorbed_columns)


def as_labels(model: Fitted, name: str, values: Array) -> Array:
    """Spells a column's values as levels, with "" for a gap."""
    if values.dtype == object:
        return values
    codes, labels = labels_of_numbers(values, model.design.types[name].kind)
    return np.array([*labels, ""], object)[codes]


@np.errstate(all="ignore")
def in_target_units(model: Fitted, values: Values) -> tuple[Floats, Floats]:
    """Returns the predictions and the actual values of a transformed target."""
    inverse = inverse_of(model.design.target)
    assert inverse
    return inverse.mean(values["fitted"], model.correction), inverse.quantile(values["actual"])


@np.errstate(all="ignore")
def _squared_errors(model: Fitted, block: Block, values: Values) -> Floats:
    """Returns the weighted squared errors in a transformed target's units, and the weight."""
    if not inverse_of(model.design.target):
        return np.full(2, np.nan)
    weights = np.ones(len(block)) if block.weights is None else block.weights
    return np.array([weights @ np.subtract(*in_target_units(model, values)) ** 2, weights.sum()])


def scan(
    model: Fitted,
    data: Any,
    y: Any = None,
    weights: Any = None,
    named: int = 0,
    all_rows: bool = False,
) -> Scan:
    """Reads the data once, in bounded memory. Places are slow, so only `named` rows get one."""
    check_model(model)
    influence, totals, unit_leverage, distinct = Influence(model), Totals(), 0, 0
    unmet, squares = 0, np.zeros(2)
    breusch_pagan, jarque_bera = BreuschPagan(model), JarqueBera()
    durbin_watson = DurbinWatson(model, influence.unit)
    names = model.design.inputs if len(model.design.inputs) <= MOST_INPUTS else []
    if model.design.time and needs_of_prediction(model.design).shifts:
        names = []  # a row's own cells are not what it was predicted from
    sample, lowest, highest = TopRows(SAMPLE_ROWS), TopRows(TAIL_ROWS), TopRows(TAIL_ROWS)
    left, right, levered, by_cook, by_residual = (TopRows(10) for _ in range(5))
    rng = np.random.default_rng(0)  # drawn from in the order of the rows, whatever the threads

    def run(rows: NewRows) -> _Part:
        used, block, values = influence(rows)
        merged = values
        if block.counts is not None:  # as the block's weights have the copies of a row
            merged = values | {"scaled": values["scaled"] * np.sqrt(block.counts)}
        series = durbin_watson.sums(block, merged, keys_of(model, rows, used))
        return _Part(rows, used, block, values, breusch_pagan.sums(block, values["scaled"]), series)

    request = Request(model.weighted, weights, observed=True, y=y, also=key_columns(model))
    request = replace(request, spread=model.estimated.spread_types)
    with open_new_rows(reading(model, all_rows), data, run, request) as parts:
        for part in parts:
            values, scaled = part.values, part.values["scaled"]
            values["row"] = distinct + np.arange(len(scaled))
            totals.add(values)
            distinct += len(scaled)
            unmet += 0 if part.rows.unmet is None else int(np.count_nonzero(part.rows.unmet))
            squares += _squared_errors(model, part.block, values)
            breusch_pagan.add(part.breusch_pagan)
            jarque_bera.add(scaled, part.block.counts)
            durbin_watson.add(part.durbin_watson)
            _draw(sample, part, names, rng)
            lowest.add(-scaled, part.measures)
            highest.add(scaled, part.measures)
            left.add(-values["fitted"], part.measures)
            right.add(values["fitted"], part.measures)
            levered.add(values["leverage"], part.with_places)
            unit_leverage += int(np.count_nonzero(values["leverage"] == 1))
            by_cook.add(values["cooks_distance"], part.with_places)
            by_residual.add(np.abs(scaled), part.with_places)
        if not totals.rows:
            raise _nothing_to_check(model, unmet)
        mismatch = influence.mismatch(totals)
        influential = (
            by_residual if mismatch or not len(by_cook.values["row"]) else by_cook
        ).values
        places = [where() for where in influential.pop("place")[:named]]
        if mismatch:  # leverage is bounded only on the training rows
            unit_leverage = 0
        highest_leverage = levered.values["place"][: min(named, unit_leverage, 3)]
        unit_leverage_places = [where() for where in highest_leverage]

    tests = [breusch_pagan.test(), jarque_bera.test(), durbin_watson.test(bool(mismatch))]
    if model.solution.absorbed and not mismatch:  # a level's residuals repeat each other in part
        tests[:2] = [test.of_share(1 - model.solution.absorbed / model.n) for test in tests[:2]]
    correlation, (shift, mean_weight) = (
        durbin_watson.correlation(bool(mismatch)),
        durbin_watson.shift(),
    )
    if totals.rows > distinct:
        tests[-1] = durbin_watson.blank._replace(note="rows with counts have no order")
        correlation, mean_weight = np.nan, mean_weight * distinct / totals.rows
    if not model.solution.residual_norm and not mismatch:  # what is left is only rounding
        tests = [Test(test.test, test.of, note="the fit is exact") for test in tests]
    ends = [influential, *(each.values for each in (lowest, highest, left, right, levered))]
    return Scan(
        model,
        totals.rows,
        mismatch,
        (totals.residual / totals.rows) ** 0.5 * influence.unit / (influence.expected or 1.0),
        ResidualTests(*tests),
        jarque_bera.moments()[1],
        correlation,
        shift,
        mean_weight,
        {name: sample.values[name] for name in influential},
        {name: sample.values[_INPUT + name] for name in names},
        _tail(lowest.values),
        _tail(highest.values),
        {name: np.concatenate([each[name] for each in ends]) for name in influential},
        influential,
        places,
        unit_leverage,
        unit_leverage_places,
        unmet,
        float(np.sqrt(squares[0] / squares[1])),
    )
