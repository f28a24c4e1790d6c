"""The options of a fit, checked."""

from dataclasses import dataclass, field
from typing import Any, Literal

from lineal.design.design import Design
from lineal.design.selection import Missing
from lineal.errors import check_choice
from lineal.estimators.choice import choose
from lineal.estimators.estimator import Estimator

Errors = Literal["classical", "hc0", "hc1", "hc2", "hc3"]

_DEFAULTS = {"se": "classical", "noise": "gaussian"}  # all others are None


@dataclass(slots=True)
class Job:
    """`method` holds the options that have a say in which estimator runs, such as `penalty`."""

    intercept: bool = True
    weights: Any = None
    missing: Missing = "drop"
    as_is: bool = False
    method: dict[str, Any] = field(default_factory=dict)
    groups: Any = None  # these two are for cross-validation
    held_out: bool = False
    in_batches: bool = False  # these two are for an accumulator
    like: Design | None = None  # its earlier batches' design
    estimator: Estimator = field(init=False)

    def __post_init__(self) -> None:
        self.intercept = bool(self.intercept)
        self.method = {
            name: value
            for name, value in self.method.items()
            if value is not None and not (isinstance(value, str) and value == _DEFAULTS.get(name))
        }
        check_choice("missing", self.missing, ("drop", "impute", "error"))
        check_choice("se", self.se, ("classical", "hc0", "hc1", "hc2", "hc3"))
        self.estimator = choose(self.method)

    @classmethod
    def of(cls, **options: Any) -> "Job":
        """Returns the job for options of `fit` and of the job itself, all given by name."""
        own = {name: options.pop(name) for name in cls.__slots__ if name in options}
        return cls(**own, method=options)

    @property
    def se(self) -> str:
        return self.method.get("se", "classical")  # type: ignore[no-any-return]

    @property
    def cluster(self) -> Any:
        return self.method.get("cluster")

    @property
    def client(self) -> Any:
        return self.method.get("client")

    @property
    def robust_errors(self) -> bool:
        return "cluster" in self.method or "se" in self.method

    @property
    def numbers_rows(self) -> bool:
        """Whether folds may go by the rows' numbers."""
        return self.held_out or self.estimator.numbered or "penalty" in self.method
