"""What an estimator must do, and what it may declare."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

from lineal.design.dataset import Dataset
from lineal.estimators.estimate import Estimate
from lineal.estimators.retransformation import Inverse
from lineal.execution.resources import memory_bytes
from lineal.linalg.arrays import Floats, Ints, Mask
from lineal.linalg.block import Block

if TYPE_CHECKING:
    from lineal.estimators.folds import Folding

MOST_TERMS_WITHOUT_MATRIX = 1_500_000
_BYTES_PER_PRODUCT = 320  # for each pair of terms: the precise solver's peak, with room to spare
_MOST_TERMS_SAVED = 12_000  # beyond this the model's file would pass its size limit


@functools.cache
def most_terms() -> int:
    """Returns how many terms fit in memory as a matrix of terms by terms."""
    return min(math.isqrt(memory_bytes() // _BYTES_PER_PRODUCT), _MOST_TERMS_SAVED)


class HeldOut(NamedTuple):
    """Each row's prediction by a fit that has not seen it."""

    folds: Ints
    fitted: Floats  # NaN where only a refit can tell
    correction: Floats  # of the fit behind each prediction, for a transformed target
    averaged: Mask | None = None  # the rows that have a level which their fit has not seen


class Shortcut(NamedTuple):
    predict: Callable[[Block], HeldOut]
    unconverged: int = 0  # of its fits
    # Of forward folds: those that have no fit, each with the reason, and those in which a term
    # varies that their fit could not estimate. The predictions of the former mean nothing.
    skipped: Sequence[tuple[int, str]] = ()
    undetermined: Sequence[int] = ()


Options: TypeAlias = Mapping[str, Any]  # those of `fit` that are not at their defaults


class Estimator(ABC):
    """A way from a dataset to an estimate. Only `option`, `from_options` and `fit` are needed."""

    option: ClassVar[str]  # the option of `fit` that chooses it
    # The other options that it goes with, of those that `choice.RESTRICTED` lists.
    supports: ClassVar[frozenset[str]] = frozenset()
    refusal: ClassVar[str] = ""  # why it goes with no more, as a clause

    # How it wants its rows.
    all_levels = False  # with a column for every level, and no baselines
    numbered = False  # each with its number in the input, for folds
    whole = False  # an array as a single block
    on_device = False  # a tensor as blocks on its own device

    @classmethod
    def takes(cls, value: Any) -> bool:
        """Whether this value of its option is for it, and not for a later estimator."""
        return True

    @classmethod
    @abstractmethod
    def from_options(cls, options: Options) -> Self:
        """Returns the estimator that the options ask for, or raises at a bad value."""

    @abstractmethod
    def fit(self, dataset: Dataset) -> Estimate: ...

    def regression(self, dataset: Dataset) -> tuple[Dataset, Estimate]:
        """Returns the estimate with the rows that it fits, from which robust errors are summed.

        An estimator that transforms the rows returns them transformed: their layout has the
        model's design, and their offset is what the target lost.
        """
        return dataset, self.fit(dataset)

    @property
    def most_terms(self) -> int:
        return most_terms()

    @property
    def most_columns(self) -> int:
        """Of plain numbers, which may be more than `most_terms` if there are few rows."""
        return self.most_terms

    def prepared(self, fit: Callable[["Estimator"], Estimate]) -> "Estimator":
        """Returns itself with any setting filled in that it takes from another's `fit`."""
        return self

    def shortcut(
        self, dataset: Dataset, folding: "Folding | None", inverse: Inverse | None
    ) -> Shortcut | None:
        """Returns held-out predictions that need no refits, if it has a way to them.

        A `folding` of None leaves out each row in turn.
        """
        return None
