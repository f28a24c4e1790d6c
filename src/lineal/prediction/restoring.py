"""Gives labels back what a data frame's reader took from them: the word NA, or the 0 of 01."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.data.batch import Batch, Labels, StoredLabels, StoredNumbers
from lineal.data.spelling import LOST_BY_PANDAS
from lineal.design.design import Design
from lineal.design.levels import MISSING_LEVEL, by_number, level_of_number
from lineal.errors import listed, quoted
from lineal.formula.functions import bare
from lineal.linalg.arrays import Mask


class RowNote(NamedTuple):
    rows: Mask
    text: str
    is_doubt: bool = False


class Restorer:
    def __init__(self, design: Design) -> None:
        # Of a column that is only compared, nothing says that a null was not a real gap.
        self._columns = {
            name: _Column(name, texts, had_gaps=True)
            for name, texts in design.compared.items()
            if name in design.inputs
        } | {
            name: _Column(name, levels, design.types[name].had_gaps)
            for factor, levels in zip(design.factors, design.levels, strict=True)
            if bare(factor).kind == "name"
            and design.types[name := factor.columns[0]].kind == "label"
        }

    def __call__(self, batch: Batch) -> tuple[Batch, list[RowNote]]:
        """The batch with its labels as the model spells them, and what to say of some rows."""
        notes = list[RowNote]()
        for name, column in self._columns.items():
            labels = given = batch.labels[name]
            if isinstance(given, StoredNumbers):
                labels = column.spelled(labels)
            if isinstance(given, StoredLabels) and name in batch.gappy:
                labels = column.filled(labels, notes)
            if labels is not given:
                batch = replace(batch, labels={**batch.labels, name: labels})
        return batch, notes


class _Column:
    def __init__(self, name: str, levels: Sequence[str], had_gaps: bool) -> None:
        self.name, self.levels, self.had_gaps = name, levels, had_gaps

    @cached_property
    def _by_number(self) -> dict[float | str, list[str]]:
        return by_number(self.levels)

    def spelled(self, numbers: Labels) -> Labels:
        return Labels(numbers.codes, [level_of_number(n, self._by_number) for n in numbers.values])

    def filled(self, labels: Labels, notes: list[RowNote]) -> Labels:
        """Gives each null the one level that pandas would have read as a null."""
        lost = sorted(LOST_BY_PANDAS.intersection(self.levels))
        if not lost or not LOST_BY_PANDAS.isdisjoint(labels.values):  # then nothing was lost
            return labels
        nulls = labels.codes < 0
        if lost[1:] or self.had_gaps or MISSING_LEVEL in self.levels:
            text = (
                f"the gap in {quoted(self.name)} may have been {listed(map(quoted, lost))}, which "
                "pandas keeps with keep_default_na=False"
            )
            notes.append(RowNote(nulls, text, is_doubt=True))
            return labels
        text = f"missing value in {quoted(self.name)} taken as the level {quoted(lost[0])}"
        notes.append(RowNote(nulls, text))
        filled = np.where(nulls, np.int32(len(labels.values)), labels.codes)
        return Labels(filled, [*labels.values, lost[0]])
