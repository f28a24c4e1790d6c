"""Repeats a model's own fit in folds, for its report."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from lineal.data.opening import can_be_read_again
from lineal.design.binding import Formula
from lineal.design.design import Design
from lineal.errors import LinealError
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.sgd.settings import SGD
from lineal.fitted.statistics import Fitted
from lineal.formula.parser import spelled
from lineal.formula.terms import Term
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.notes import Unavailable
from lineal.validation.result import CrossValidation
from lineal.validation.schemes import USUAL_FOLDS, as_reason, validate

_MOST_WORK = 2e11  # in multiplications
_ROW_WORK = 2000  # reading a row takes as long as so many
_ITERATIONS = 10  # of a fit that is not in closed form, or of a path of alphas
_OTHER_DATA = Unavailable("the data is not the table that the model was fitted on")


def held_out_scores(
    model: Fitted, data: Any, y: Any = None, weights: Any = None
) -> CrossValidation | Unavailable:
    """Cross-validates the model's formula and options on its training data, or says why not.

    The folds are forward if the model has a time. Otherwise they keep its clusters whole.
    """
    design = model.design
    weights = design.weights if weights is None else weights
    if design.counts is not None:
        return Unavailable("folds would have to divide the copies of a counted row")
    if model.weighted and weights is None:
        return Unavailable("the model's weights were not given")
    if design.by_position and model.se_type == "cluster":
        return Unavailable("the model does not keep clusters that were given as an array")
    if _work(model) > _MOST_WORK:
        return Unavailable("they would take long. cross_validate (--cv) gives them")

    def score(given: Input) -> CrossValidation | Unavailable:
        if not _is_same_model(given.design, design):
            return _OTHER_DATA
        folds = USUAL_FOLDS
        if given.job.groups is not None and (errors := model.estimated.covariance):
            sizes = dict(errors.ways)
            folds = min(folds, sizes.get(given.job.groups, errors.clusters) or folds)
        if _rows_read(given) != model.rows_read:
            return _OTHER_DATA
        return validate(given, folds, 0)

    try:
        if not can_be_read_again(data):
            return Unavailable("the data can be read only once")
        by_array = y is not None and not isinstance(y, str)
        job = Job.of(
            **_method(model),
            intercept=design.intercept or not by_array,
            weights=weights if model.weighted else None,
            missing="drop" if design.fills is None else "impute",
            where=design.where.text if design.where else None,
            time=design.time,
            panel=design.panel,
            cluster=design.clusters or None,
            groups=_groups(design),
            as_is=True,  # the fit has judged these rows
            held_out=True,
        )
        return with_input(data, y if by_array else _formula(design), job, score)
    except LinealError as error:
        return as_reason(error)


def _rows_read(given: Input) -> int:
    name = given.design.target.columns[0]
    source = given.source(given.job.estimator)
    if source.rows_in_memory:
        return source.rows_in_memory
    return sum(source.map({name: given.design.types[name]}, lambda batch: batch.rows))


def _groups(design: Design) -> str | None:
    """The first cluster, unless the model has effects, which held-out clusters would lack."""
    if design.time is not None or design.absorbed:
        return None
    return next((name for name in design.clusters if name not in design.inputs), None)


def _method(model: Fitted) -> dict[str, Any]:
    settings: dict[str, Any] = dict(model.estimated.settings)
    method: dict[str, Any] = {"noise": model.noise}
    if model.quantile:
        method = {"quantile": model.quantile}
    if settings.get("penalty") == "pooling":
        method["penalty"] = Pooling(folds=settings["folds"], seed=settings["seed"])
    elif "penalty" in settings:
        names = settings.keys() & {"l1_ratio", "standardize", "folds", "seed"}
        alpha = None if _chose_alpha(model) else model.alpha
        method["penalty"] = ElasticNet(alpha, **{name: settings[name] for name in names})
    if "solver" in settings:
        keys = {field.name: f"sgd_{field.name}" for field in fields(SGD)}
        method["solver"] = SGD(**{n: settings[key] for n, key in keys.items() if key in settings})
    return method


def _chose_alpha(model: Fitted) -> bool:
    return "alpha_by" in model.estimated.settings or bool(model.estimated.path)


def _work(model: Fitted) -> float:
    """Roughly what the folds cost. A category costs a row no more than a number does."""
    design, terms = model.design, len(model.coef)
    width = design.dense_width + design.slope_count + len(design.factors)
    summing = model.rows_read * (width * min(width, model.n) + _ROW_WORK)
    solving = min(terms, model.n) ** 2 * terms * USUAL_FOLDS
    if "solver" in model.estimated.settings:
        summing = model.rows_read * (width * _ITERATIONS * len(model.history) + _ROW_WORK)
    elif model.noise != "gaussian":
        summing *= _ITERATIONS
    learns = design.transforms or design.fills is not None
    special = design.absorbed or design.endogenous or model.noise != "gaussian" or model.history
    pooled = model.estimated.settings.get("penalty") == "pooling"
    if learns or special or pooled:
        summing *= USUAL_FOLDS
    if pooled or _chose_alpha(model):
        solving *= USUAL_FOLDS * _ITERATIONS
    return float(summing + solving) * (2 if design.date_predictor and not design.time else 1)


def _sum(terms: Iterable[Term]) -> str:
    return " + ".join(":".join(variable.text for variable in term) for term in terms)


def _formula(design: Design) -> str:
    """The model's formula, with a dot written out: it may since stand for other columns."""
    right = Formula.of(design.formula, True).right
    if not any(node.text == "." for node in right.walk()):
        return design.formula
    own = [term for term in design.terms if term not in design.endogenous]
    added = _sum([*own, *((offset,) for offset in design.offsets)])
    parts = [" + ".join(filter(None, ["1" if design.has_constant else "0", added]))]
    if design.absorbed:
        parts.append(" + ".join(":".join(map(spelled, effect)) for effect in design.absorbed))
    if design.endogenous:
        parts.append(f"{_sum(design.endogenous)} ~ {_sum(design.instruments)}")
    return f"{design.target.text} ~ {' | '.join(parts)}"


def _is_same_model(bound: Design, fitted: Design) -> bool:
    """Imputation is yet to add its indicators to the one that was just bound."""
    if bound.by_position or fitted.by_position:
        return len(bound.terms) == len(fitted.terms)

    def terms(design: Design) -> set[frozenset[str]]:
        every = (*design.terms, *design.instruments)
        own = (term for term in every if not term[0].text.startswith("missing("))
        return {frozenset(variable.text for variable in term) for term in own}

    return bound.target.text == fitted.target.text and terms(bound) == terms(fitted)
