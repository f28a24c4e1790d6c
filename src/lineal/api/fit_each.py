"""`lineal.fit_each`: a fit for each group, each target, or both."""

from typing import Any

from lineal.api.options import FIT_OPTIONS, refuse_options
from lineal.errors import LinealError, option
from lineal.formula.parser import has_several_targets
from lineal.models.models import Models
from lineal.notes import warn_of_notes


def _is_several(target: Any) -> bool:
    if isinstance(target, str):
        return has_several_targets(target)
    if isinstance(target, list | tuple):
        return bool(target) and hasattr(target[0], "__len__")
    return len(getattr(target, "shape", ())) == 2


def fit_each(data: Any, target: Any, *, by: Any = None, **options: Any) -> Models:
    """Fit the same terms to each group of rows, to each of several targets, or both.

    Levels, knots and imputed means are learned once, from all the rows, so that a term means the
    same in every fit. A group that is too small, or lacks a level, gets NaN there and a note.

    Args:
        data: Anything that `fit` takes.
        target: A formula, whose left side may be `cbind(y1, y2)`, a column's name, or an array with
            a column for each target.
        by: The groups: a column's name, a list of names, or an array of labels.
        **options: Any option of `fit` except `spread`.

    Returns:
        All the fits, by group or target.

    Examples:
        >>> data = {"shop": [*"aaabbb"], "x": [1, 2, 3, 1, 2, 3], "y": [3, 5, 7, 4, 3, 2]}
        >>> fit_each(data, "y ~ x", by="shop").coef
        array([[ 1.,  2.],
               [ 5., -1.]])
    """
    unknown = {name: value for name, value in options.items() if name not in FIT_OPTIONS}
    refuse_options("fit_each", unknown, {}, [*FIT_OPTIONS, "by"])
    if options.get("spread") is not None:
        raise LinealError(
            f"{option('spread')} is for one fit: a set of fits keeps no model of the noise. Use "
            f"lineal.fit, with {option('where')} for one group."
        )
    if _is_several(target):
        from lineal.api.targets.opening import fit_targets

        models = fit_targets(data, target, by, options)
    elif by is None:
        raise LinealError(
            f"There is only one fit to make. Name the groups with {option('by')}, or several "
            "targets as in cbind(y1, y2) ~ x; or else use lineal.fit."
        )
    else:
        from lineal.api.groups import fit_groups

        models = fit_groups(data, target, by, options)
    warn_of_notes(models.coded_notes)
    return models
