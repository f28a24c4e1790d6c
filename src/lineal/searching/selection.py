"""Chooses a formula's terms from rows in memory."""

import math
from collections.abc import Callable

import numpy as np

from lineal.estimators.pooled.settings import Pooling
from lineal.execution.threads import single_threaded_blas
from lineal.formula.parser import Node
from lineal.searching.choice import Choice, Sample, Step
from lineal.searching.products import Products
from lineal.searching.stepwise import MOST_COLUMNS, Stepwise
from lineal.searching.variables import Variables

MOST_TRIED_LEVELS = MOST_COLUMNS - 300
_MOST_ROUNDS = 8
# A round's time grows with the design matrix, and so does the share of RMSE that earns another.
_GAIN_PER_CELL = 1.3e-9
_CLEARLY_WORSE, _LEVEL = 1.3, 1.01  # ratios of RMSE between a target and its logarithm


def select(
    sample: Sample,
    target: Node,
    *,
    may_log: bool = False,
    deadline: float | None = None,
    on_step: Callable[[Step], None] | None = None,
    seed: int = 0,
) -> Choice:
    """Returns the formula that is expected to predict new rows best.

    target: the left side, whose value in each row is `sample.target`.
    may_log: whether its logarithm may be fitted instead, if every value is positive.
    deadline: a `time.monotonic()` after which the best formula so far is returned. One round
        of main effects always runs.
    on_step: is called with each step, once the target's scale is settled.
    """
    weights = np.ones(len(sample.target)) if sample.weights is None else sample.weights
    scales = [False, True] if may_log and sample.target.min() > 0 else [False]
    end = math.inf if deadline is None else deadline
    with single_threaded_blas():  # which also keeps the rounding, and so the formula, the same
        variables = Variables(sample, MOST_TRIED_LEVELS)
        products = Products(variables, weights / weights.mean())
        search = _on_best_scale(
            [Stepwise(sample, variables, products, logged, end, seed) for logged in scales]
        )
        left = f"log({target.text})" if search.logged else target.text
        if search.logged:
            search.steps.insert(1, search.steps[0]._replace(action="log", term=left))
        if on_step:
            for step in search.steps:
                on_step(step)
        search.on_step, idle = on_step, 0
        for _ in range(_MOST_ROUNDS):
            before = search.steps[-1].error
            idle = 0 if search.add_pairs() else idle + 1
            least = search.fit.rows * search.fit.width * _GAIN_PER_CELL
            if idle == 2 or (least > 0.001 and search.steps[-1].error > before * (1 - least)):
                break
        untried = {name: search.differs_by(codes) for name, codes in variables.untried.items()}
    if not search.fit.terms:
        return Choice(f"{left} ~ 1", {}, tuple(search.steps), search.cut_short, untried)
    terms = sorted(search.fit.terms, key=lambda term: len(term.parts))
    formula = f"{left} ~ {' + '.join(term.text for term in terms)}"
    # Imputation also lets the model predict for gaps and levels that the sample lacks.
    options = {"penalty": Pooling(seed=seed), "missing": "impute"}
    return Choice(formula, options, tuple(search.steps), search.cut_short, untried)


def _on_best_scale(searches: list[Stepwise]) -> Stepwise:
    """Begins each search, and returns the one of the plain or the logged target that leads."""
    for search in searches:
        search.add_singles()
    if len(searches) == 1:
        return searches[0]
    plain, logged = searches
    if logged.error() < plain.error() * _CLEARLY_WORSE and not plain.fit.is_exact:
        # Interactions can do for the one what its scale does for the other.
        for search in searches:
            search.add_pairs()
    plain.cut_short = logged.cut_short = plain.cut_short or logged.cut_short
    if not logged.fit.terms or logged.error() > plain.error() * _LEVEL:
        return plain
    if plain.error() > logged.error() * _LEVEL:
        return logged
    # Where they are level, the logarithm has to make the noise clearly more even.
    return logged if logged.log_likelihood() > plain.log_likelihood() + 0.01 else plain
