"""The options of a fit: which go together, and which solver they call for."""

import functools
import math
import os
from dataclasses import dataclass
from typing import Any, Literal

from lineal.blocks import Rows
from lineal.design.design import Design
from lineal.errors import LinealError, check_choice, quoted
from lineal.solvers.least_squares import least_squares
from lineal.solvers.noise import Noise
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.robust import robust_fit
from lineal.solvers.sgd.settings import SGD
from lineal.solvers.solution import Solution

Missing = Literal["drop", "impute", "error"]
Errors = Literal["classical", "hc0", "hc1", "hc2", "hc3"]

_BYTES_PER_PRODUCT = 320  # for each pair of terms: the precise solver's peak, with room to spare
_MOST_TERMS_SAVED = 12_000  # beyond this the model's file would pass its size limit
_MOST_TERMS_BY_SGD = 1_500_000


@dataclass(slots=True)
class Job:
    intercept: bool = True
    weights: Any = None
    missing: Missing = "drop"
    se: Errors = "classical"
    cluster: Any = None
    noise: Noise = "gaussian"
    penalty: ElasticNet | None = None
    solver: SGD | None = None
    client: Any = None
    as_is: bool = False
    groups: Any = None  # these two are for cross-validation
    held_out: bool = False
    in_batches: bool = False  # these two are for an accumulator
    like: "Design | None" = None  # its earlier batches' design

    def __post_init__(self) -> None:
        self.intercept = bool(self.intercept)
        check_choice("missing", self.missing, ("drop", "impute", "error"))
        check_choice("se", self.se, ("classical", "hc0", "hc1", "hc2", "hc3"))
        check_choice("noise", self.noise, ("gaussian", "huber", "laplace"))
        if self.solver is not None and not isinstance(self.solver, SGD):
            raise LinealError(f"solver is {quoted(self.solver)}; it must be None or lineal.SGD().")
        check_penalty(self.penalty)
        if self.penalty and (self.robust_errors or self.noise != "gaussian"):
            raise LinealError(
                "A penalty is for squared loss, and its fit has no standard errors. Drop se, "
                "cluster and noise, or drop the penalty."
            )
        if self.cluster is not None and self.se not in ("classical", "hc1"):
            raise LinealError("Clustered errors (CR1) are robust already. Give cluster without se.")
        if self.robust_errors and self.solver:
            raise LinealError(
                "SGD gives no standard errors. Drop se and cluster, or use the closed form."
            )
        if self.robust_errors and self.noise != "gaussian":
            raise LinealError(
                f"se and cluster are for least squares, and a {self.noise.title()} fit has "
                "standard errors of its own. Drop them, or drop noise."
            )

    @property
    def robust_errors(self) -> bool:
        return self.cluster is not None or self.se != "classical"

    @property
    def most_terms(self) -> int:
        return _MOST_TERMS_BY_SGD if self.solver else most_terms()

    @property
    def most_columns(self) -> int:
        """A penalty takes more columns than that, if there are few rows."""
        return _MOST_TERMS_BY_SGD if self.penalty else self.most_terms

    @property
    def numbers_rows(self) -> bool:
        """Folds go by the rows' numbers."""
        return self.held_out or (self.penalty is not None and self.solver is None)

    def solve(self, rows: Rows, device: str | None = None) -> Solution:
        if self.solver:
            from lineal.solvers.sgd.descent import descend

            return descend(rows, self.solver, self.noise, self.penalty, device)
        if penalty := self.penalty:
            from lineal.solvers.folds import shuffled
            from lineal.solvers.penalised.fit import penalised_fit

            folding = shuffled(penalty.folds, penalty.seed)
            return penalised_fit(rows, penalty, folding, self.most_terms)
        return least_squares(rows) if self.noise == "gaussian" else robust_fit(rows, self.noise)


def check_penalty(penalty: object) -> None:
    if penalty is not None and not isinstance(penalty, ElasticNet):
        raise LinealError(
            f"penalty is {quoted(penalty)}; it must be None, lineal.Ridge(), "
            "lineal.Lasso() or lineal.ElasticNet()."
        )


@functools.cache
def most_terms() -> int:
    """For a matrix of terms by terms."""
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows
        memory = 16 << 30
    return min(math.isqrt(memory // _BYTES_PER_PRODUCT), _MOST_TERMS_SAVED)
