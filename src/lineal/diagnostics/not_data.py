"""Searches the rows under check for totals and codes for missing values, as a fit would."""

from typing import Any

from lineal.data import arrays
from lineal.data.batch import ColumnType
from lineal.data.checks.audit import Auditor
from lineal.data.opening import can_be_read_again, open_table
from lineal.design.design import Design
from lineal.errors import LinealError
from lineal.prediction.records import as_columns


def refusal_of(design: Design, data: Any) -> str | None:
    """Returns why a fit would refuse data that has been read already without error.

    This takes another pass, so a pipe or a stream goes unsearched. So does an array, as in a fit.
    """
    if arrays.is_array(data):
        return None
    data = as_columns(data, design.inputs)
    if not can_be_read_again(data):
        return None
    with open_table(data, design.inputs) as table:
        names = [name for name in (*design.target.columns, *design.measured) if table.has(name)]
        weights = design.weights if design.weights and table.has(design.weights) else None
        if weights:
            names.append(weights)
        types = {name: design.types.get(name, ColumnType("number")) for name in names}
        try:
            list(table.audited(Auditor(weights)).map(types, lambda batch: None, fitting=True))
        except LinealError as refusal:
            return str(refusal)
    return None
