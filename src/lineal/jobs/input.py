"""The data and design of a job, from which a dataset can be drawn again and again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lineal.data.batch import BatchSource, Only
from lineal.design.dataset import Dataset
from lineal.design.design import Design
from lineal.design.layout import Layout
from lineal.design.source_dataset import SourceDataset
from lineal.errors import LinealError
from lineal.estimators.estimate import Estimate
from lineal.estimators.estimator import Estimator
from lineal.jobs.job import Job
from lineal.linalg.arrays import Ints
from lineal.notes import Note

if TYPE_CHECKING:
    from lineal.design.groups import StoredType


@dataclass(slots=True)
class Input:
    job: Job
    source: Callable[[Estimator], BatchSource]  # laid out as the estimator wants its rows
    design: Design  # yet to learn from the rows
    groups: Callable[[], Ints]  # reads each input row's group, for folds
    notes: Callable[[Layout], list[Note]] = lambda layout: []  # on the columns, once they are read
    device: str | None = None
    settled: bool = False  # whether the design has learned its means and knots already
    # The type in which each column of `by` came.
    stored: Callable[[], list["StoredType | None"]] = list
    has: Callable[[str], bool] = lambda name: False  # whether the data has a column of that name
    spread: Design | None = None  # of `spread=`, yet to learn from the rows

    @property
    def learns(self) -> bool:
        """Whether anything but coefficients is learned from the rows."""
        return self.job.missing == "impute" or bool(self.design.transforms)

    def dataset(self, estimator: Estimator, only: Only = None) -> SourceDataset:
        """Returns the usable rows, or `only` some of them by their numbers in the input."""
        source, design = self.source(estimator), self.design
        if estimator.numbered or self.job.held_out:
            source = source.numbering(only)
        if estimator.all_levels and design.factors:
            design = replace(design, all_levels=True)
        most = estimator.most_terms
        if estimator.most_columns > most:
            most += design.dense_width
        if design.by_position and design.dense_width > estimator.most_columns:
            raise LinealError(
                f"X has {design.dense_width:,} columns, and memory allows "
                f"{estimator.most_columns:,}. Use fewer. solver=lineal.SGD() allows the most."
            )
        averaging = only is not None
        dataset = SourceDataset(source, design, self.job.missing, most, averaging, self.settled)
        dataset.device = self.device
        return dataset

    def estimated(
        self, estimator: Estimator | None = None, only: Only = None
    ) -> tuple[Dataset, Estimate]:
        """Runs the job's estimator, or another, and returns its dataset with its estimate."""
        estimator = estimator or self.job.estimator
        estimator = estimator.prepared(lambda other: self.estimated(other, only)[1])
        return estimator.regression(self.dataset(estimator, only))
