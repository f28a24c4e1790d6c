"""Which robust errors the options of `fit` choose."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol, get_args

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, check_choice, check_whole, option, quoted
from lineal.inference.covariance import SERIAL, Covariance
from lineal.linalg.solution import Factorisation
from lineal.notes import Note

Errors = Literal["classical", "hc0", "hc1", "hc2", "hc3", "hac", "driscoll-kraay"]


class ColumnNames(tuple[str, ...]):
    """Several columns' names, and not a label for each row."""


class RobustErrors(Protocol):
    def __call__(
        self, dataset: Dataset, bread: Factorisation, given: Dataset | None = None
    ) -> tuple[Covariance, list[Note]]:
        """`given` has the rows as they were before any absorbed effects were taken off."""


def robust_errors(options: Mapping[str, Any]) -> RobustErrors | None:
    """Returns the errors for the options that were given, or None for classical ones."""
    from lineal.inference.robust_errors import Clustered, Heteroskedastic  # slow to import

    if isinstance(kind := options.get("se", "classical"), str) and "cluster" in kind.lower():
        raise LinealError(
            f"se is {quoted(kind)}. For clustered errors, leave se out and name the groups' column "
            f"with {option('cluster')}."
        )
    check_choice("se", kind, get_args(Errors))
    if "lags" in options and kind not in SERIAL:
        raise LinealError(
            f"{option('lags')} is for {option('se', 'hac')} and {option('se', 'driscoll-kraay')}. "
            "Add one of them, or leave it out. For a lagged predictor, write lag(x) in the formula."
        )
    if "cluster" in options:
        if kind not in ("classical", "hc1"):
            raise LinealError(
                f"{option('se', kind)} does not go with {option('cluster')}: clustered errors "
                "(CR1) are robust already. Give cluster without se."
            )
        return Clustered(isinstance(options["cluster"], str | ColumnNames))
    if kind in SERIAL:
        return _autocorrelated(kind, options)
    return None if kind == "classical" else Heteroskedastic(kind)


def _autocorrelated(kind: str, options: Mapping[str, Any]) -> RobustErrors:
    from lineal.inference.robust_errors import Autocorrelated
    from lineal.inference.serial import MOST_LAGS

    if "counts" in options:
        raise LinealError(
            f"{option('se', kind)} does not go with {option('counts')}: the rows that a count "
            f"stands for have no order. Give each its own row, or use {option('se', 'hc1')}."
        )
    if kind == "driscoll-kraay" and "time" not in options:
        raise LinealError(
            f"Driscoll-Kraay errors sum the rows of each period. Name its column with "
            f"{option('time')}."
        )
    if (lags := options.get("lags")) is None:
        return Autocorrelated(kind, None)
    check_whole("lags", lags, 0)
    if lags > MOST_LAGS:
        raise LinealError(f"lags is {lags:,}; give at most {MOST_LAGS:,}.")
    return Autocorrelated(kind, int(lags))
