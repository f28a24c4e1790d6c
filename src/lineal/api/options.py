"""The options of `fit`, as the other entry points pass them on or refuse them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lineal.api.fit import fit
from lineal.errors import LinealError, quoted, suggestion
from lineal.jobs.job import is_given


def keywords_of(function: Callable[..., Any]) -> list[str]:
    """Returns the names of a function's keyword-only parameters."""
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


FIT_OPTIONS = keywords_of(fit)


def refuse_options(
    entry: str,
    others: Mapping[str, Any],
    reasons: Mapping[str, str],
    own: Iterable[str],
    other_names: Mapping[str, str] | None = None,
) -> None:
    """Refuses the keywords that an entry point does not take, unless they are at their defaults.

    `reasons` says why, for those that a user may expect. Any other gets the nearest of its `own`
    keywords, after `other_names` has translated those of other libraries.
    """
    for name, value in others.items():
        if name not in reasons:
            hint = suggestion((other_names or {}).get(name, name), list(own))
            raise LinealError(f"{entry} has no option {quoted(name)}.{hint}")
        if is_given(name, value):
            raise LinealError(f"{entry} does not take {name}=: {reasons[name]}")
