"""`lineal.fit_each`.

Several targets go to `lineal.api.targets.fit_targets(data, target, by, options) -> Models`, where
`options` holds the keywords of `fit` that were given. For each target's groups it can call
`lineal.api.groups.fit_groups(data, target, by, options)`, and put the results together with
`lineal.models.joining.joined`. Neither warns of its notes: `fit_each` does.
"""

import inspect
import re
from typing import Any

from lineal.api.fit import fit
from lineal.errors import LinealError, option, suggestion
from lineal.models.models import Models
from lineal.notes import warn_of_notes


def _has_several_targets(target: Any) -> bool:
    if isinstance(target, str):
        return "~" in target and bool(re.match(r"\s*cbind\s*\(", target))
    if isinstance(target, list | tuple):
        return bool(target) and hasattr(target[0], "__len__")
    return len(getattr(target, "shape", ())) == 2


def fit_each(data: Any, target: Any, *, by: Any = None, **options: Any) -> Models:
    """Fit the same terms to each group of rows, to each of several targets, or both.

    data: whatever `fit` takes.
    target: a formula, whose left side may be `cbind(y1, y2)`; a column's name; or an array, with
        a column for each target.
    by: the column whose values name the groups, a list of such columns, or an array of labels.
    options: those of `fit`, such as `weights`, `se` and `penalty`.

    Levels, knots and imputed means are learned once, from all the rows, so that a term means the
    same in every fit. A group that is too small, or lacks a level, gets NaN there and a note.

    >>> data = {"shop": [*"aaabbb"], "x": [1, 2, 3, 1, 2, 3], "y": [3, 5, 7, 4, 3, 2]}
    >>> fit_each(data, "y ~ x", by="shop").coef
    array([[ 1.,  2.],
           [ 5., -1.]])
    """
    known = list(inspect.signature(fit).parameters)[2:]
    if unknown := [name for name in options if name not in known]:
        hint = suggestion(unknown[0], [*known, "by"])
        raise TypeError(f"fit_each() got an unexpected keyword argument {unknown[0]!r}.{hint}")
    if options.get("spread") is not None:
        raise LinealError(
            f"{option('spread')} is for one fit: many fits predict without limits. Use lineal.fit, "
            f"with {option('where')} for one group."
        )
    if _has_several_targets(target):
        from lineal.api.targets import fit_targets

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
