"""Scores a job forward in time: each run of times by a fit on the earlier ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lineal.data.batch import StrayWord, number_label
from lineal.design.design import Design
from lineal.design.timeline import Timeline, every_time
from lineal.errors import LinealError, counted, listed, option, quoted
from lineal.estimators.estimator import Shortcut
from lineal.estimators.folds import (
    FEW_ROWS,
    ONE_TIME,
    OneTime,
    forward,
    has_few_rows,
    nothing_scored,
    require_times,
    rising,
)
from lineal.execution import progress
from lineal.jobs.input import Input
from lineal.linalg.arrays import Floats
from lineal.validation.run import AVERAGED, ROWS, Run


def check_forward(design: Design) -> None:
    """Refuses a model that earlier rows cannot fit for a later time."""
    if design.time in design.absorbed_columns:
        raise LinealError(
            f"The effects of {quoted(design.time)} are absorbed, and earlier rows cannot tell "
            "those of a later time. To score forward in time, fit a trend in their place. For "
            f"shuffled folds, leave out {option('time')}."
        )


class ForwardRun(Run):
    """Run 0 only trains, so the folds are numbered from 1."""

    def __init__(self, given: Input, folds: int) -> None:
        time = str(given.design.time)
        check_forward(given.design)
        dataset = given.dataset(given.job.estimator)
        line = Timeline(dataset)
        require_times(len(line.times), time)
        cuts = line.cuts(folds + 1)
        self._asked, self._rows_before = folds, line.rows_before[cuts].tolist()
        self._firsts, self._lasts = line.times[cuts[:-1]], line.times[cuts[1:] - 1]
        self._is_date = given.design.types[time].kind == "date"
        self._skipped: dict[int, str] = {}  # with the reason for each
        self._undetermined: Sequence[int] = ()
        method = f"{len(cuts) - 2}-fold forward cross-validation by {quoted(time)}"
        super().__init__(given, dataset, forward(line.by_row, self._firsts), method)

    def _all_sums(self) -> Iterator[Floats]:
        shortcut = self._shortcut()
        yield from self._from_summaries(shortcut) if shortcut else self._from_refits()
        self.usable = self._rows([f for f in self._folds if f not in self._skipped])

    @property
    def _folds(self) -> range:
        return range(1, self.folding.count)

    def _rows(self, folds: Sequence[int]) -> int:
        return sum(self._rows_before[fold + 1] - self._rows_before[fold] for fold in folds)

    def _from_summaries(self, shortcut: Shortcut) -> Iterator[Floats]:
        self._skipped, self._undetermined = dict(shortcut.skipped), shortcut.undetermined
        predict = shortcut.predict
        for sums in self.dataset.scan(lambda block: self._sums(block, predict(block))):
            sums[:, :, [0, *self._skipped]] = 0.0
            yield sums

    def _from_refits(self) -> Iterator[Floats]:
        given, ranks, aliased = self.given, dict[int, int](), list[int]()
        # A row that is not usable may still have a say in knots and means, so it needs a fold.
        times = every_time(given.source(given.job.estimator), given.design)
        self.folding = forward(times, self._firsts)
        for fold in self._folds:
            progress.report("Cross-validating", (fold - 1) / len(self._folds))
            try:
                training, estimate = self._refit(fold)
            except StrayWord:
                raise
            except OneTime:
                self._skipped[fold] = ONE_TIME
                continue
            except LinealError as error:  # all the rows have passed, so these few are the cause
                self._skipped[fold] = f"the earlier rows could not be fitted. {error}".rstrip(".")
                continue
            if not estimate.shrunk and has_few_rows(estimate.solution):
                self._skipped[fold] = FEW_ROWS
                continue
            ranks[fold] = estimate.solution.rank
            if estimate.solution.aliases and not given.design.absorbed:  # which refuse such rows
                aliased.append(fold)
            yield from self._scored(fold, training, estimate)
        if not ranks:
            raise nothing_scored(self._skipped[self._folds[-1]])
        if self._folds[-1] in aliased:
            ranks[self.folding.count] = given.estimated()[1].solution.rank
        self._undetermined = [fold for fold in rising(ranks) if fold in aliased]

    def _described(self, fold: int) -> dict[str, Any]:
        ends = {"first": self._firsts[fold], "last": self._lasts[fold]}
        shown = {name: self._shown(float(time)) for name, time in ends.items()}
        return {"fold": fold, **shown, "training_rows": self._rows_before[fold]}

    def _shown(self, time: float) -> str | float:
        if self._is_date:
            return number_label(time, "date")
        return int(time) if time.is_integer() else time

    def _notes(self, sums: Floats) -> Iterator[str]:
        if len(self._folds) < self._asked:
            folds = counted(len(self._folds), "forward fold")
            yield f"There are only {self.folding.count:,} distinct times, and so {folds}."
        for why in dict.fromkeys(self._skipped.values()):
            same = [fold for fold, reason in self._skipped.items() if reason == why]
            rows = counted(self._rows(same), "row")
            yield f"The forward score leaves out {_named(same)} ({rows}): {why}."
        if unseen := np.flatnonzero(sums[AVERAGED]).tolist():
            yield (
                f"In {_named(unseen)}, {int(sums[AVERAGED].sum()):,} of the "
                f"{int(sums[ROWS, unseen].sum()):,} rows have a level that no earlier row has. "
                "They took the average of the earlier levels."
            )
        if blind := [fold for fold in self._undetermined if fold not in unseen]:
            yield (
                f"In {_named(blind)}, a term varies in a way that it never did in the earlier "
                "rows. They could not estimate it, so it counted as 0."
            )


def _named(folds: Sequence[int]) -> str:
    return f"{'folds' if folds[1:] else 'fold'} {listed(map(str, folds), 10)}"
