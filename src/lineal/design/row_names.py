"""Columns that only name the rows, which the dot leaves out: a saved index, or a running id."""

import re

import numpy as np

from lineal.data.batch import Batch, ColumnType
from lineal.data.table import Table

# The names that pandas and Dask make up for a column without one.
_MADE_UP = re.compile(r"\s*|Unnamed: [0-9.]+|__index_level_[0-9]+__|__null_dask_index__")
_ID_NAME = re.compile(
    r"(?i)(?:.*[\W_])?id|(?-i:.*[a-z]I[dD])|id[\W_].*|#"
    r"|(?:index|idx|key|no|nr|obs|rownames|(?:row|record|serial|sl|sr|s)[\W_]*(?:id|no|nr|num|number|index)|row)\.?"
)
_LEAST_ROWS = 5


def is_unnamed(name: str) -> bool:
    return bool(_MADE_UP.fullmatch(name))


def is_saved_index(table: Table, name: str) -> bool:
    return name in table.readers[0].source.index_columns


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name.strip()))


def counts_rows(table: Table, name: str) -> bool:
    """Whether a column is named as an id is, and numbers the rows one by one, in any order."""
    if not has_id_name(name) or table.column_type(name, "any").kind not in ("number", "label"):
        return False
    reader = table.readers[0]
    sample = [cell.strip().removesuffix(".0") for cell in reader.source.sample(reader.find(name))]
    if not all(map(str.isdecimal, sample)) or len(set(sample)) < max(len(sample), _LEAST_ROWS):
        return False
    if max(map(int, sample)) - min(map(int, sample)) + 1 == len(sample):
        return True

    def span(batch: Batch) -> tuple[float, float, int]:
        values = batch.numbers[name]
        return values.min(initial=np.inf), values.max(initial=-np.inf), batch.rows

    if table.column_type(name, "any").kind != "number":
        return False
    lows, highs, rows = np.array(list(table.map({name: ColumnType("number")}, span))).T
    return bool(highs.max() - lows.min() + 1 == rows.sum())
