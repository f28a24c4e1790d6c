"""`lineal.search`: finds a formula, scores it on rows that had no part in that, and fits it."""

import math
import numbers
import time as clock
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lineal.api.fit import fit, fit_input
from lineal.api.options import keywords_of, refuse_options
from lineal.data import arrays
from lineal.data.opening import can_be_read_again, open_table
from lineal.data.table import Table
from lineal.design.binding import Formula
from lineal.errors import LinealError, LinealWarning, check_whole, listed, option, quoted
from lineal.execution import progress
from lineal.fitted.scales import own_target
from lineal.fitted.search import Search
from lineal.formula.parser import spelled
from lineal.formula.terms import Term
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.jobs.spread import with_spread
from lineal.jobs.table_input import own_column, table_input
from lineal.linalg.arrays import is_sparse
from lineal.model import Model
from lineal.notes import Note, by_severity, warn_of_notes
from lineal.pairing import check_pairing
from lineal.searching.calls import python_call, shell_command
from lineal.searching.choosing import as_batch, as_sample, choose, worded_steps
from lineal.searching.column_notes import column_notes
from lineal.searching.columns import Bound, Roles, bound_columns, left_side, usable_columns
from lineal.searching.leaks import refuse_leaks
from lineal.searching.sampling import Drawn, draw_sample
from lineal.searching.sizing import formula_without, oversized_terms, term_text
from lineal.searching.splitting import Split, split_rows
from lineal.searching.spread import choose_spread

_MOST_MAIN_COLUMNS = 1000  # of a fit that is made only for comparison
_REFIT = "Search without it, and then give it to lineal.fit with model.formula."
_REFUSALS = {
    **dict.fromkeys(
        ("missing", "penalty", "spread", "intercept"), f"it chooses that itself. {_REFIT}"
    ),
    **dict.fromkeys(
        ("se", "cluster", "lags"),
        "terms that were selected from the data have no standard errors. To hold out whole "
        "groups, name their column in groups=.",
    ),
    **dict.fromkeys(
        ("noise", "quantile", "solver"), f"it compares fits by least squares. {_REFIT}"
    ),
    "counts": "its held-out rows would have to divide the copies of a row. Use weights=.",
    "panel": "it tries no lags. To hold out whole series, name their column in groups=.",
}


def search(
    data: Any,
    target: Any,
    *,
    exclude: str | Iterable[str] | None = (),
    time: Any = None,
    groups: Any = None,
    seed: int = 0,
    seconds: float | None = None,
    trust: str | Iterable[str] | None = (),
    weights: Any = None,
    where: str | None = None,
    as_is: bool = False,
    client: Any = None,
    **others: Any,
) -> Model:
    """Find a formula that predicts a target well, and fit it to all the rows.

    Args:
        data: Anything that `fit` takes, except a sparse matrix.
        target: A column, whose logarithm is also tried, or a left side such as `"log(price)"`,
            which is kept. If `data` is an array, this can be one too.
        exclude: Columns to leave out. Identifiers and constants are left out anyway, with a note.
        time: A column of times. The latest rows are then held out for the score.
        groups: A column of groups, which is not used as a predictor. Whole groups are then held out
            for the score.
        seed: Fixes the held-out rows, and the sample of a large table.
        seconds: Stop adding terms after about this long. The final fit takes further time.
        trust: Columns to use although they look like identifiers, or seem to give the target away.
        weights: As for `fit`.
        where: As for `fit`.
        as_is: As for `fit`.
        client: As for `fit`.
        **others: Any other option of `fit` is refused, with the reason.

    Returns:
        An ordinary model. Its `search` has the steps, the call that reproduces it, and a score on a
        fifth of the rows that had no part in any choice. It has no p-values, because its terms were
        selected from the data.
    """
    refuse_options("search", others, _REFUSALS, keywords_of(search))
    check_whole("seed", seed, 0)
    deadline = None if seconds is None else clock.monotonic() + _checked_seconds(seconds)
    given = {"y": own_column(data, target), "time": time, "groups": groups, "weights": weights}
    data, named = _with_names(data, given)
    target = named.pop("y")
    roles = Roles(_names("exclude", exclude), _names("trust", trust), **named)
    options = {"weights": roles.weights, "where": where, "as_is": bool(as_is) or None}
    options = {name: value for name, value in options.items() if value is not None}

    with open_table(data, [target, *roles.exclude], client) as table:
        bound = bound_columns(table, left_side(table, target), roles, where)
        drawn = draw_sample(table, bound, seed, as_is)
        levels = {name: len(found) for name, found in drawn.levels.items()}
        names, on_columns = usable_columns(bound, drawn.rows, levels, drawn.counters)
        split = split_rows(drawn.rows, bound.design.target.columns, names, roles, seed)
        _check_target(split.training, bound, names)

        may_log = bound.design.target.kind == "name" and drawn.least > 0
        choice = choose(split, bound, names, may_log, deadline, seed)
        progress.report("Scoring", None)
        with warnings.catch_warnings(action="ignore", category=LinealWarning):
            # New rows may have gaps, or levels, that these lack.
            chosen, formula = choice.options | {"missing": "impute"}, choice.formula
            trial = _trial_fit(split, bound, formula, **chosen)
            if oversized := oversized_terms(trial.design, levels):
                formula = formula_without(trial.design, oversized)
                trial = _trial_fit(split, bound, formula, **chosen)
            if spread := _spread(split, bound, names, trial):
                chosen["spread"] = spread
                trial = _with_spread(split, bound, trial, chosen)
            score = trial.score(split.held_out)
            baselines = _mean_rmse(split, bound), _main_rmse(split, bound, names, score.n)
        options = chosen | options
        model = _final_fit(data, table, formula, options, client)

    record = Search(
        python_call(formula, options),
        shell_command(data, formula, options),
        tuple(worded_steps(choice.steps)),
        score,
        split.description,
        len(split.training),
        *baselines,
    )
    on_columns += column_notes(split.training, bound, names, choice, model.design)
    notes = [*bound.notes, *on_columns, *_notes(record, drawn, choice.cut_short, oversized)]
    warn_of_notes(notes)
    text = "The terms were selected from the data, so tests would mislead even without the penalty."
    notes += [*model.coded_notes, Note.remark("selected", text)]
    return replace(model, coded_notes=by_severity(notes), search=record)


def _checked_seconds(seconds: Any) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real) or not float(seconds) > 0:
        raise LinealError(f"{option('seconds')} is {quoted(seconds)}; give a number above 0.")
    return float(seconds)


def _names(name: str, given: Any) -> tuple[str, ...]:
    if given is None or isinstance(given, str):
        return () if given is None else (given,)
    found = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(each, str) for each in found):
        raise LinealError(f"{name} is {quoted(given)}; give a column's name, or a list of them.")
    return found


def _with_names(data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Makes one table of an array and the arrays beside it, since a formula needs names."""
    if given["y"] is None:
        raise LinealError('A search needs a target, such as "price".')
    beside = {role: each for role, each in given.items() if not isinstance(each, str | None)}
    if not beside:
        return data, given
    if not arrays.is_array(data) or is_sparse(data):
        role = "the target" if "y" in beside else next(iter(beside))
        raise LinealError(
            f"A search takes {role} as a column's name, unless the data is a dense array. Add it "
            "to a table, and name it."
        )
    check_pairing({"the data": data, **beside}, None)
    matrix = arrays.matrix(data)
    columns = {f"x{place}": column for place, column in enumerate(matrix.T, 1)}
    for role, column in beside.items():
        convert = arrays.group_numbers if role == "groups" else arrays.vector
        columns[role] = convert(column, role, len(matrix))
    return columns, given | {role: role for role in beside}


def _check_target(rows: pl.DataFrame, bound: Bound, names: Sequence[str]) -> None:
    target = own_target(bound.design)
    values = bound.design.evaluate(target, as_batch(rows))
    if not np.ptp(values):
        raise LinealError(
            f"The target {quoted(target.text)} is {values[0]:g} in every row that the search can "
            "learn from, so there is nothing to find. Check its name."
        )
    if names:
        exempt = set(filter(bound.is_exempt, names))
        refuse_leaks(rows[list(names)], target.value or target.text, values, exempt)


def _trial_fit(split: Split, bound: Bound, formula: str, **options: Any) -> Model:
    return fit(split.training, formula, weights=bound.roles.weights, as_is=True, **options)


def _spread(split: Split, bound: Bound, names: Sequence[str], trial: Model) -> str | None:
    sample, batch = as_sample(split.training, bound, names), as_batch(split.training)
    fitted = trial.predict(split.training, scale="formula")
    residuals = trial.design.evaluate(trial.design.target, batch) - fitted
    if sample.weights is not None:
        residuals *= np.sqrt(sample.weights)
    return choose_spread({**sample.numbers, **sample.labels}, sample.kinds, residuals, fitted)


def _with_spread(split: Split, bound: Bound, trial: Model, options: dict[str, Any]) -> Model:
    """A spread changes no coefficient, so the fit need not be made again."""
    job = Job.of(weights=bound.roles.weights, as_is=True, **options)
    return with_input(split.training, trial.formula, job, partial(with_spread, trial, rows=trial.n))


def _mean_rmse(split: Split, bound: Bound) -> float:
    design, weights = bound.design, bound.roles.weights
    known, new = as_batch(split.training), as_batch(split.held_out)
    target = own_target(design)
    mean = np.average(design.evaluate(target, known), weights=known.numbers.get(weights or ""))
    errors = design.evaluate(target, new) - mean
    return math.sqrt(np.average(errors**2, weights=new.numbers.get(weights or "")))


def _main_rmse(split: Split, bound: Bound, names: Sequence[str], scored: int) -> float:
    """Returns the error of the target on every column as it stands, or NaN if that takes long."""
    rows = split.training
    columns = sum(rows[name].n_unique() if rows[name].dtype == pl.Enum else 1 for name in names)
    if not 0 < columns < min(_MOST_MAIN_COLUMNS, len(rows)):
        return math.nan
    formula = f"{bound.design.target.text} ~ {' + '.join(map(spelled, names))}"
    try:
        score = _trial_fit(split, bound, formula, missing="impute").score(split.held_out)
    except LinealError:  # such as when every new row differs in an aliased term
        return math.nan
    return score.rmse if score.n >= 0.99 * scored else math.nan


def _final_fit(
    data: Any, table: Table, formula: str, options: dict[str, Any], client: Any
) -> Model:
    if can_be_read_again(data):
        return fit(data, formula, client=client, **options)
    # A pipe or a cursor is spent, and the open table has the only copy of its rows.
    job = Job.of(client=client, **options)
    return fit_input(table_input(table, Formula.of(formula, True), job))


def _notes(
    record: Search, drawn: Drawn, cut_short: bool, oversized: Sequence[Term]
) -> Iterator[Note]:
    if oversized:
        names = listed(map(term_text, oversized))
        text = f"Left out {names}: the whole table has too many levels for a fit to hold."
        yield Note.warning("oversized", text)
    if cut_short:
        yield Note.warning(
            "cut-short",
            f"The time ran out before the search was done, so another run may stop at another "
            f"formula. For a better one, raise {option('seconds')}.",
        )
    if record.score.rmse > 1.1 * record.mean_rmse:
        text = "On the held-out rows, the formula predicts worse than the plain mean."
        yield Note.warning("worse-than-mean", text)
    if lost := [text for text in record.score.notes if text.startswith("Left out")]:
        yield Note.warning("unscored", f"In the held-out score: {' '.join(lost)}")
    if len(drawn.rows) < drawn.counts.used:
        text = f"The formula was chosen and scored on a sample of {len(drawn.rows):,} rows."
        yield Note.remark("sampled", text)
