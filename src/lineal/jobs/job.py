"""The options of a fit, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from lineal.design.design import Design
from lineal.design.selection import Missing
from lineal.errors import LinealError, check_choice, option, quoted
from lineal.estimators.estimator import Estimator
from lineal.estimators.ols import OLS
from lineal.inference.choice import ColumnNames, RobustErrors, robust_errors

MOST_CLUSTERS = 3  # ways
_DEFAULTS = {"se": "classical", "noise": "gaussian"}  # all others are None
_METHOD_COLUMNS = "cluster", "counts", "time", "panel"
_BESIDE_AN_ARRAY = {"weights", "cluster", "groups"}


def is_given(name: str, value: Any) -> bool:
    """Whether an option of `fit` is not at its default."""
    if isinstance(value, str):
        return value != _DEFAULTS.get(name)
    return value is not None


def _is_names(value: Any) -> TypeGuard[Sequence[str]]:
    few = isinstance(value, list | tuple) and 0 < len(value) <= MOST_CLUSTERS
    return few and all(isinstance(name, str) for name in value)


def _chosen(options: dict[str, Any]) -> Estimator:
    from lineal.estimators.choice import choose  # a plain fit waits for no other estimator

    return choose(options)


def _check_spread(text: Any) -> None:
    right = text.strip().removeprefix("~") if isinstance(text, str) else ""
    if not right or re.match(r"[^`'\"]*~", right):
        raise LinealError(
            f"spread is {quoted(text)}; it must be the right side of a formula, as in "
            f"{option('spread', '~ area + district')}."
        )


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
    where: str | None = None
    by: Any = None  # for a fit to each group: `ColumnNames`, or each row's group as a number
    estimator: Estimator = field(init=False)
    errors: RobustErrors | None = field(init=False)

    def __post_init__(self) -> None:
        self.intercept = bool(self.intercept)
        self.method = {name: value for name, value in self.method.items() if is_given(name, value)}
        if _is_names(cluster := self.method.get("cluster")):
            self.method["cluster"] = ColumnNames(dict.fromkeys(cluster))
        check_choice("missing", self.missing, ("drop", "impute", "error"))
        if self.where is not None and not isinstance(self.where, str):
            raise LinealError(
                f"where is of type {quoted(type(self.where).__name__)}; it must be a condition as "
                'text, such as "year > 1990". To use a mask, select the rows before the fit.'
            )
        if "spread" in self.method:
            _check_spread(self.spread)
        self.errors = robust_errors(self.method) if self.method else None
        self.estimator = _chosen(self.method) if self.method else OLS()

    @classmethod
    def of(cls, **options: Any) -> "Job":
        """Returns the job for options of `fit` and of the job itself, all given by name."""
        own = {name: options.pop(name) for name in cls.__slots__ if name in options}
        return cls(**own, method=options)

    def check_dask(self) -> None:
        """Refuses what does not run on Dask, whose frames and arrays come without a client."""
        _chosen({"client": True, **self.method})

    @property
    def cluster(self) -> Any:
        return self.method.get("cluster")

    @property
    def spread(self) -> str | None:
        return self.method.get("spread")

    @property
    def columns(self) -> dict[str, Any]:
        """By role, the columns that the options give, each as a name or an array."""
        given = {"weights": self.weights, "groups": self.groups, "by": self.by}
        if self.method:
            given |= {role: self.method.get(role) for role in _METHOD_COLUMNS}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def arrays(self) -> dict[str, Any]:
        """Those of `columns` that are not names."""
        columns = self.columns.items()
        return {role: each for role, each in columns if not isinstance(each, str | ColumnNames)}

    @property
    def needing_a_table(self) -> list[str]:
        """The options with which an array is read as a table, as a message would spell them."""
        if not self.method and self.where is None and self.by is None and self.missing != "impute":
            return []  # which saves a small fit a few percent
        given = {"spread": self.spread, "where": self.where, "client": self.client}
        names = sorted(self.columns.keys() - _BESIDE_AN_ARRAY)
        names += [name for name, value in given.items() if value is not None]
        return [f"{name}=" for name in names] + ['missing="impute"'] * (self.missing == "impute")

    @property
    def client(self) -> Any:
        return self.method.get("client")

    @property
    def numbers_rows(self) -> bool:
        """Whether folds, lags or a sample may go by the rows' numbers."""
        by_option = not self.method.keys().isdisjoint(("penalty", "time", "spread"))
        return self.held_out or self.estimator.numbered or by_option
