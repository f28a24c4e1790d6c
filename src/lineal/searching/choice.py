"""What the selection of terms is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lineal.data.batch import Kind, Labels
from lineal.linalg.arrays import Floats, Ints


@dataclass(frozen=True)
class Sample:
    """Rows in memory. `numbers` and `labels` hold just the columns that may be predictors."""

    target: Floats  # the value of the left side, finite in every row
    numbers: Mapping[str, Floats]  # as a batch has them, with NaN for a gap; also any `clock_key`
    labels: Mapping[str, Labels]
    kinds: Mapping[str, Kind]  # of each predictor, in the table's order
    weights: Floats | None = None  # positive
    groups: Ints | None = None  # codes from 0, if the model is for new groups
    times: Floats | None = None  # if the model is for later times


class Step(NamedTuple):
    """One change that the selection made."""

    action: Literal["start", "add", "replace", "remove", "log"]
    term: str  # for "replace", the new term; for "log", the new left side
    columns: int  # of the model after the step
    error: float  # the estimated RMSE on new rows after it, in the units of the given target
    replaced: str = ""  # the term that went


class Choice(NamedTuple):
    """The selected formula, and how the selection came to it."""

    formula: str
    options: dict[str, Any]  # for `fit`: any `penalty` and `missing`
    steps: Sequence[Step]
    cut_short: bool  # by the deadline
    # Whole numbers with too many values for a category, and whether the residuals differ by them.
    untried: Mapping[str, bool]
