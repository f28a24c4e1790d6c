"""Scores one model, or several, on labelled rows."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lineal.errors import LinealError, counted, option, quoted, warn
from lineal.fitted.scales import own_target
from lineal.fitted.statistics import Fitted
from lineal.formatting import number
from lineal.inference.distributions import check_level
from lineal.linalg.arrays import Mask
from lineal.notes import Note, warn_of_notes
from lineal.prediction.new_data import Request, held_open, map_new_rows
from lineal.prediction.new_rows import NewRows
from lineal.prediction.predictor import Predictor
from lineal.questions.errors_of_rows import Scorer, Sums
from lineal.questions.scores import Score, Scores
from lineal.questions.tally import Tally

_ALL_ROWS = "To include them, use all_rows=True (--all-rows)"


class _Total(NamedTuple):
    sums: Sums | None
    tally: Tally

    def merged(self, other: "_Total") -> "_Total":
        ours, theirs = self.sums, other.sums
        sums = ours.merged(theirs) if ours and theirs else ours or theirs
        return _Total(sums, self.tally.merged(other.tally))


class _Scoring:
    """One model's passes over the rows."""

    def __init__(
        self, predictor: Predictor, level: float, request: Request, use_weights: bool = True
    ) -> None:
        self._predictor, self._level, self._request = predictor, level, request
        self._design, self._use_weights = predictor.model.design, use_weights
        self._scorer = Scorer(predictor, level, use_weights)

    def total(self, data: Any) -> _Total:
        scorer, total = self._scorer, _Total(None, Tally())

        def run(rows: NewRows) -> _Total:
            errors = scorer(rows)
            return _Total(errors.sums(errors.usable), errors.tally)

        for more in map_new_rows(self._design, data, run, self._request):
            total = total.merged(more)
        return total

    def total_and_rows(self, data: Any, only: Mask | None = None) -> tuple[_Total, Mask]:
        """Returns the total, over `only` some rows if it is given, and the rows that are usable."""
        total, usable, start = _Total(None, Tally()), [np.zeros(0, bool)], 0
        for errors in map_new_rows(self._design, data, self._scorer, self._request):
            count = len(errors.target)
            usable.append(own := np.ones(count, bool) if errors.usable is None else errors.usable)
            used = own if only is None else only[start : start + count]
            errors.tally.add("unshared", own & ~used)
            total, start = total.merged(_Total(errors.sums(used), errors.tally)), start + count
        return total, np.concatenate(usable)

    def require_rows(self, total: _Total, subject: str = "There are no rows to score") -> Sums:
        if total.sums:
            return total.sums
        why = " ".join(note.text for note in self._left_out(total.tally))
        raise LinealError(f"{subject}. {why or 'The data has no rows.'}")

    def score(self, total: _Total) -> tuple[Score, list[Note]]:
        sums = self.require_rows(total)
        weight, spread = sums.target.weight, float(sums.target.root[0])
        notes = [*self._left_out(total.tally), *self._doubts(total.tally)]
        notes += self._on_measures(sums, total.tally)
        ratio = sums.norm / spread if spread else math.nan
        found = Score(
            n=sums.rows,
            rmse=sums.norm / math.sqrt(weight),
            mae=sums.size / weight,
            r2=1 - ratio * ratio,
            bias=sums.error / weight,
            coverage=sums.covered / sums.limited if sums.limited else math.nan,
            level=self._level,
            target=own_target(self._design).text,
            notes=tuple(note.text for note in notes),
        )
        if quantile := self._predictor.model.quantile:
            pinball = (found.mae + (1 - 2 * quantile) * found.bias) / 2
            found = replace(found, quantile=quantile, pinball=pinball, below=sums.below / sums.rows)
        return found, notes

    def _left_out(self, tally: Tally) -> Iterator[Note]:
        condition = self._design.where.text if self._design.where else ""
        reasons = {
            "unmet": f"outside the model's condition, {condition}. {_ALL_ROWS}",
            "uncounted": "whose count is 0 or missing",
            "weightless": "whose weight is 0, missing or infinite",
            "unlabelled": f"without a finite value of {own_target(self._design).text}",
            "refused": f"that could not be predicted (the first: {tally.first.get('refused')})",
            "unshared": "that another of the models cannot score",
        }
        for kind in filter(tally.rows.get, reasons):
            text = f"Left out {counted(tally.rows[kind], 'row')} {reasons[kind]}."
            yield Note.warning(kind, text)

    def _doubts(self, tally: Tally) -> Iterator[Note]:
        if count := tally.rows["averaged"]:
            text = f"{counted(count, 'row')} with an unseen level took the average of the levels."
            yield Note.warning("averaged", text)
        if count := tally.rows["doubtful"]:
            yield Note.warning(
                "doubtful",
                f"Check the values and units in {counted(count, 'row')} (the first: "
                f"{tally.first['doubtful']}). intervals() gives a note for each.",
            )
        if tally.rows["unselected"] and self._request.selected and (where := self._design.where):
            text = f"The model's condition, {where.text}, is not applied: the data lacks a column."
            yield Note.remark("unselected", text)
        if tally.rows["without counts"]:
            text = f"The data has no column {quoted(self._design.counts)}: each row counts once."
            yield Note.warning("without-counts", text)

    def _on_measures(self, sums: Sums, tally: Tally) -> Iterator[Note]:
        if tally.rows["without weights"]:
            yield Note.warning(
                "without-weights",
                "The model was fitted with weights, and the data comes without. So the errors are "
                f"not weighted, and coverage is NaN. Pass the weights as {option('weights')}.",
            )
        elif self._predictor.model.weighted and self._use_weights:
            yield Note.remark("weighted", "The errors are weighted, as in the fit.")
        elif self._predictor.model.weighted:
            text = "The errors are not weighted, since the models do not share their weights."
            yield Note.remark("unweighted", text)
        if (quantile := self._predictor.model.quantile) not in (None, 0.5):
            yield Note.remark(
                "quantile",
                f"Predictions are of the {quantile} quantile, so judge them by the pinball loss "
                "and the share below. RMSE, MAE, R² and bias take them for the centre.",
            )
        if search := self._predictor.model.search:
            yield Note.remark(
                "searched",
                "A search ends with a fit to all its rows, so a score on any of those flatters "
                f"it. On the {counted(search.score.n, 'row')} that it held out before that, its "
                f"RMSE was {number(search.score.rmse)}.",
            )
        if not sums.target.root[0]:
            yield Note.remark("no-r2", "R² is NaN: the target is the same in every row.")
        if reason := self._predictor.why_no_limits(self._level):
            yield Note.remark("no-coverage", f"Coverage is NaN: {reason}.")
        elif not tally.rows["without weights"] and (count := round(sums.rows - sums.limited)):
            yield Note.warning(
                "no-limits",
                f"Coverage leaves out {counted(count, 'row')} without a prediction interval. "
                "intervals() gives the reason for each.",
            )


def _request(model: Fitted, y: Any, weights: Any, all_rows: bool) -> Request:
    request = Request(model.weighted, weights, y=y, spread=model.estimated.spread_types)
    return replace(request, labelled=True, counted=True, selected=not all_rows)


def score(
    predictor: Predictor,
    data: Any,
    y: Any = None,
    level: float = 0.95,
    weights: Any = None,
    all_rows: bool = False,
) -> Score:
    """Returns one model's score, from one pass over the rows."""
    check_level(level)
    scoring = _Scoring(predictor, level, _request(predictor.model, y, weights, all_rows))
    found, notes = scoring.score(scoring.total(data))
    warn_of_notes(notes)
    return found


def scores(
    models: Iterable[Fitted] | Mapping[str, Fitted],
    data: Any,
    y: Any = None,
    *,
    level: float = 0.95,
    weights: Any = None,
    all_rows: bool = False,
) -> Scores:
    """Score several models of one target on the rows that all of them can score.

    Args:
        models: A dict of models by name, or a list, in which they are named "1", "2" and so on.
        data: The rows to score.
        y: The target, as a column's name or an array, in place of the models' own.
        level: The level of the prediction intervals whose coverage is measured.
        weights: The weights, as a column's name or an array, in place of the models' own.
        all_rows: Also score the rows that do not meet the `where` of a model's fit.

    Returns:
        Each model's score, by name.
    """
    found, warned = scores_and_warnings(models, data, y, level, weights, all_rows)
    if warned:  # printing shows them in full
        warn(f"These scores have {counted(len(warned), 'warning')} among their notes.")
    return found


def scores_and_warnings(
    models: Iterable[Fitted] | Mapping[str, Fitted],
    data: Any,
    y: Any = None,
    level: float = 0.95,
    weights: Any = None,
    all_rows: bool = False,
) -> tuple[Scores, set[str]]:
    """Returns `scores`, and those of their notes that are warnings, without raising them."""
    check_level(level)
    named = _named(models)
    _check_alike(named)
    weighted = [model for model in named.values() if model.weighted]
    alike = weights is not None or len({model.design.weights for model in weighted}) == 1
    use_weights, scorings = alike and len(weighted) == len(named), {}
    for name, model in named.items():
        own = weights if model.weighted or not weighted else None
        request = _request(model, y, own, all_rows)
        scorings[name] = _Scoring(Predictor(model), level, request, use_weights)
    if len(named) == 1:
        totals = {name: scoring.total(data) for name, scoring in scorings.items()}
    else:
        designs = [model.design for model in named.values()]
        spreads = {f"spread {n}": n for m in named.values() for n in m.estimated.spread_types}
        with held_open(designs, data, {"y": y, "weights": weights, **spreads}) as table:
            totals = _on_shared_rows(scorings, table)
    results = {name: scorings[name].score(total) for name, total in totals.items()}
    every = (note for _, notes in results.values() for note in notes)
    warned = {note.text for note in every if note.severity == "warning"}
    return Scores({name: found for name, (found, _) in results.items()}), warned


def _on_shared_rows(scorings: Mapping[str, _Scoring], data: Any) -> dict[str, _Total]:
    """Totals each model over the rows that all can score, with a second pass if it needs one."""
    totals, sizes, shared = {}, {}, np.ones(1, bool)
    for name, scoring in scorings.items():
        totals[name], usable = scoring.total_and_rows(data)
        scoring.require_rows(totals[name], f"Model {quoted(name)} can score no row")
        sizes[name], shared = np.count_nonzero(usable), shared & usable
    if not (size := np.count_nonzero(shared)):
        raise LinealError("There is no row that all the models can score. Score each by itself.")
    for name in (name for name in scorings if sizes[name] > size):
        totals[name] = scorings[name].total_and_rows(data, shared)[0]
    return totals


def _named(models: Iterable[Fitted] | Mapping[str, Fitted]) -> dict[str, Fitted]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed: Sequence[Any] = list(models) if isinstance(models, Iterable) else [models]
        named = {str(number): model for number, model in enumerate(listed, 1)}
    if not named or not all(isinstance(model, Fitted) for model in named.values()):
        raise LinealError("models must be a list or a dict of fitted models, with at least one.")
    return named


def _check_alike(models: Mapping[str, Fitted]) -> None:
    def learned(model: Fitted) -> str:
        nodes = own_target(model.design).walk()
        return repr([model.design.learned.get(node.text) for node in nodes])

    (first, one), *others = models.items()
    for name, other in others:
        both = f"Models {quoted(first)} and {quoted(name)}"
        ours, theirs = own_target(one.design).text, own_target(other.design).text
        if ours != theirs:
            problem = f"predict different targets, {quoted(ours)} and {quoted(theirs)}"
        elif learned(one) != learned(other):
            problem = f"learned different units for {quoted(ours)}"
        elif one.design.counts != other.design.counts:
            problem = f"differ in {option('counts')}"
        else:
            continue
        raise LinealError(f"{both} {problem}, so their errors do not compare. Score each alone.")
