"""Which robust errors the options of `fit` choose."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, get_args

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, check_choice
from lineal.inference.covariance import Covariance
from lineal.inference.robust_errors import Clustered, Heteroskedastic
from lineal.linalg.solution import Factorisation
from lineal.notes import Note

Errors = Literal["classical", "hc0", "hc1", "hc2", "hc3", "hac", "driscoll-kraay"]
RobustErrors: TypeAlias = Callable[[Dataset, Factorisation], tuple[Covariance, list[Note]]]


def robust_errors(options: Mapping[str, Any]) -> RobustErrors | None:
    """Returns the errors for the options that were given, or None for classical ones."""
    check_choice("se", kind := options.get("se", "classical"), get_args(Errors))
    if "cluster" in options:
        if kind not in ("classical", "hc1"):
            raise LinealError("Clustered errors (CR1) are robust already. Give cluster without se.")
        return Clustered()
    return None if kind == "classical" else Heteroskedastic(kind)
