"""`lineal.cross_validate`: how well a model predicts rows that it has not seen."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from lineal.api.fit import fit_input
from lineal.api.options import FIT_OPTIONS
from lineal.errors import LinealError, check_whole, quoted, suggestion, warn
from lineal.estimators.penalised.settings import ElasticNet
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.validation.forward import check_forward
from lineal.validation.result import CrossValidation
from lineal.validation.schemes import check_folds, validate

if TYPE_CHECKING:
    from lineal.model import Model

__all__ = ["CrossValidation", "cross_validate", "fit_before_folds"]


def cross_validate(
    data: Any,
    target: Any,
    folds: int | Literal["loo"] = 10,
    seed: int = 0,
    groups: Any = None,
    **options: Any,
) -> CrossValidation:
    """Measure how well a fit predicts rows that it has not seen.

    Everything that the fit learns is learned anew in each fold, including scales, knots, imputed
    values and a penalty's alpha.

    Args:
        data: Anything that `fit` takes.
        target: A formula, a column's name or an array, as for `fit`.
        folds: The number of folds, or `"loo"` to leave out each row in turn.
        seed: Fixes which rows go in which fold.
        groups: A column's name or an array. The rows of one group stay in one fold.
        **options: Options of `fit`. With `time`, each fold is a run of times that is scored by a
            fit to the earlier ones, and `seed` has no effect.

    Returns:
        The errors on the held-out rows.

    Examples:
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 5, 5, 9, 9, 13]}
        >>> round(cross_validate(data, "y ~ x", folds="loo").rmse, 2)
        1.3
    """
    check_folds(folds, groups, options)
    check_whole("seed", seed, 0)
    if isinstance(formula := getattr(target, "formula", None), str):
        raise LinealError(f"cross_validate fits anew. Pass the formula, {quoted(formula)}.")
    for name in options:
        if name not in FIT_OPTIONS:
            near = "folds" if name == "cv" else name
            hint = suggestion(near, [*FIT_OPTIONS, "folds", "seed"]) or " It takes those of fit."
            raise LinealError(f"cross_validate has no option {quoted(name)}.{hint}")
    penalty = options.get("penalty")
    if isinstance(penalty, ElasticNet) and penalty.folds == folds == 2 and penalty.seed == seed:
        # The same two folds would leave only one to choose alpha with.
        options["penalty"] = replace(penalty, seed=seed + 1)
    job = Job.of(**options, groups=groups, held_out=True)
    result = with_input(data, target, job, lambda given: validate(given, folds, seed))
    for note in result.notes:
        warn(note)
    return result


def fit_before_folds(data: Any, target: Any, groups: Any, **options: Any) -> "Model":
    """Fits the model that `cross_validate` will score, or refuses one that it would refuse.

    The "." of its formula omits the column of groups.
    """

    def run(given: Input) -> "Model":
        check_forward(given.design)
        return fit_input(given)

    return with_input(data, target, Job.of(**options, groups=groups), run)
