"""Binds the formula of `spread=` to a table."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lineal.data.table import Table
from lineal.design.binding import Formula, bind
from lineal.design.design import Design
from lineal.design.needs import needs_of_prediction
from lineal.design.spread import FITTED, RESIDUAL
from lineal.errors import LinealError, option, quoted


def spread_design(text: str, table: Table, main: Design, reserved: Collection[str]) -> Design:
    """Returns its design, yet to learn from the rows. The dot leaves out `reserved`."""
    residual = table.attach(RESIDUAL, np.empty(0))
    formula = Formula.of_right_side(text, residual)
    if FITTED in formula.columns and table.attach(FITTED, np.empty(0)) != FITTED:
        raise LinealError(
            f"In {option('spread')}, {FITTED} is the model's own fit, and the data has a column "
            "of that name. Rename the column."
        )
    if formula.options:
        raise LinealError(f"{option('spread')} takes no |. Add the column as a term, with +.")
    design = bind(formula, table, main.weights, [*reserved, *main.target.columns])[0]
    if unusable := [*design.shifts, *design.offsets]:
        raise LinealError(
            f"{option('spread')} takes no lag(), diff() or offset(), and has {unusable[0].text}. "
            "Put its values in a column, and use that as a term."
        )
    known = needs_of_prediction(main).columns
    targets = {table.position(name) for name in main.target.columns if name not in known}
    for name in design.inputs:
        if name == residual or table.position(name) in targets - {None}:
            raise LinealError(
                f"{option('spread')} uses {quoted(name)}, which is not known for a new row. "
                f"For a spread that follows the prediction, write {FITTED}."
            )
    types = {name: design.types[name] for name in (residual, *design.inputs)}
    design = replace(design, formula=f"{residual} ~ {formula.text.removeprefix('~').strip()}")
    return replace(design, types=types, weights=None, intercept=True, all_levels=True)
