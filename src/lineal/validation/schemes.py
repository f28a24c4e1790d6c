"""Chooses the folds for a job, and scores it on them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from lineal.errors import LinealError, check_whole, option, quoted
from lineal.estimators.folds import grouped, shuffled
from lineal.formatting import number
from lineal.jobs.input import Input
from lineal.notes import Unavailable
from lineal.validation.forward import ForwardRun
from lineal.validation.result import CrossValidation
from lineal.validation.run import Run

Folds = int | Literal["loo"]

USUAL_FOLDS = 10
_CLEARLY_WORSE = 1.25  # forward fits have fewer rows, which alone costs some accuracy


def check_folds(folds: Folds, groups: Any, options: Mapping[str, Any]) -> None:
    """Refuses folds that cannot be had, as such or with these options of `fit`."""
    time = options.get("time")
    if options.get("counts") is not None:
        raise LinealError(
            f"Cross-validation does not go with {option('counts')}: its folds would have to divide "
            f"the copies of a row. Repeat the rows, or hold each out whole with "
            f"{option('weights')}."
        )
    if folds != "loo":
        check_whole("folds", folds, 2)
    elif groups is not None:
        raise LinealError(
            f"Leave-one-out does not go with {option('groups')}. To leave out each group in turn, "
            "make the number of folds the number of groups."
        )
    elif time is not None:
        raise LinealError(
            f"Leave-one-out does not go with {option('time')}: it would fit on later rows. To "
            "score each time in turn, make the number of folds the number of times less one."
        )
    if groups is not None and time is not None:
        raise LinealError(
            f"{option('groups')} does not go with {option('time')}: folds hold out either whole "
            f"groups or later times. Drop one of them. Series are named by {option('panel')}."
        )


def validate(given: Input, folds: Folds, seed: int) -> CrossValidation:
    """Scores forward if the job has a time. If it has only a date, it does that too."""
    if given.design.time is not None:
        return ForwardRun(given, int(folds)).result()
    scores = _out_of_order(given, folds, seed)
    if (date := given.design.date_predictor) is None:
        return scores
    count = USUAL_FOLDS if folds == "loo" else min(folds, USUAL_FOLDS)
    job = replace(given.job, method=given.job.method | {"time": date}, groups=None)
    try:
        timed = replace(given, job=job, design=replace(given.design, time=date))
        forward = ForwardRun(timed, count).result()
    except LinealError as error:
        return replace(scores, forward=as_reason(error))
    notes = scores.notes
    measure, later, mixed = "RMSE", forward.rmse, scores.rmse
    if forward.pinball is not None and scores.pinball is not None:
        measure, later, mixed = "pinball loss", forward.pinball, scores.pinball
    if later > _CLEARLY_WORSE * mixed and forward.r2 < 1 - 1e-12:
        notes += (
            f"Forward in {quoted(date)} the {measure} is {number(later)}, against "
            f"{number(mixed)} on folds that mix earlier and later rows. If the model is to "
            f"predict later times, judge it with {option('time', date)}.",
        )
    return replace(scores, forward=forward, notes=notes)


def _out_of_order(given: Input, folds: Folds, seed: int) -> CrossValidation:
    dataset = given.dataset(given.job.estimator)
    if folds == "loo":
        folding, method = None, "Leave-one-out cross-validation"
    elif given.job.groups is None:
        folding, method = shuffled(int(folds), seed), f"{folds}-fold cross-validation"
    else:
        folding = grouped(int(folds), seed, given.groups())
        method = f"{folds}-fold grouped cross-validation"
    return Run(given, dataset, folding, method).result()


def as_reason(error: LinealError) -> Unavailable:
    """Returns an error's message as a clause."""
    text = str(error).rstrip(".")
    return Unavailable(text[0].lower() + text[1:] if text[1:2].islower() else text)
