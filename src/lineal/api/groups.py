"""A fit of one target for each group of rows."""

from collections.abc import Mapping
from typing import Any

from lineal.models.models import Models


def fit_groups(data: Any, target: Any, by: Any, options: Mapping[str, Any]) -> Models:
    """`options` are keywords of `fit`. Every target of one table gets the same groups."""
    raise NotImplementedError
