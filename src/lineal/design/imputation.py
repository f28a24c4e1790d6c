"""missing="impute": a number takes the training mean, and a missing label is a level of its own."""

from dataclasses import replace

import numpy as np

from lineal.data.batch import Batch, BatchSource
from lineal.design.design import Design
from lineal.design.needs import fitted_shifts, needs_of
from lineal.design.selection import rows_to_learn_from, types_to_learn_from
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats


def with_imputation(design: Design, source: BatchSource) -> Design:
    """Learns the means in one pass, and adds an indicator term for each number that has gaps."""
    names = [name for name in design.inputs if design.types[name].kind != "label"]
    names = [name for name in names if name not in design.absorbed_columns]
    # A label that is only compared has no level for its gaps, and so needs an indicator too.
    levelled = {name for factor in design.factors for name in factor.columns}
    labels = [name for name in design.compared if name in design.inputs and name not in levelled]
    names += labels
    shifted = [shift.text for shift in fitted_shifts(design)]  # which are never imputed

    def survey(batch: Batch) -> Floats:
        batch = rows_to_learn_from(batch, design)
        used = np.ones(batch.rows, bool)
        for name in (*needs_of([design.target], design).columns, *shifted):
            used &= ~batch.missing(name)
        found = np.zeros((len(names), 3))
        for out, name in zip(found, names, strict=True):
            if name in labels:
                out[2] = batch.missing(name)[used].sum()
                continue
            values = batch.numbers[name][used]
            known = values[finite := np.isfinite(values)]
            out[:] = known.sum(), len(known), len(values) - len(known)
            if design.counts is not None:
                copies = batch.numbers[design.counts][used][finite]
                out[:2] = (copies * known).sum(), copies.sum()
        return found

    types = types_to_learn_from(design, (*names, *design.target.columns))
    sums, counts, gaps = sum(source.map(types, survey), np.zeros((len(names), 3))).T
    # A column with no values at all is constant whatever fills it; 1 suits every function.
    means = np.divide(sums, counts, out=np.ones(len(names)), where=counts > 0)
    as_numbers = needs_of((v for v in design.variables if not design.is_factor(v)), design).columns
    indicators = [
        (Node("call", "missing", (Node("name", name),), ("",)),)
        for name, count in zip(names, gaps, strict=True)
        if count and name in as_numbers and not any(name in each.columns for each in design.offsets)
    ]
    terms = sorted(dict.fromkeys([*design.terms, *indicators]), key=len)
    fills = {
        name: float(mean) for name, mean in zip(names, means, strict=True) if name not in labels
    }
    return replace(design, terms=terms, fills=fills)
