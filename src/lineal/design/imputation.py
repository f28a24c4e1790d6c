"""missing="impute": a number takes the training mean, and a missing label is a level of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from lineal.data.batch import Batch, BatchSource, number_label
from lineal.design.design import Design
from lineal.design.needs import fitted_shifts, needs_of
from lineal.design.selection import rows_to_learn_from, types_to_learn_from
from lineal.errors import printable
from lineal.formula import conditions, evaluation, functions
from lineal.formula.parser import Node
from lineal.linalg.arrays import Floats, Mask


def _used(batch: Batch, design: Design) -> Mask:
    """Returns the rows that have their target and their lags, which are never imputed."""
    used, shifted = np.ones(batch.rows, bool), [shift.text for shift in fitted_shifts(design)]
    for name in (*needs_of([design.target], design).columns, *shifted):
        used &= ~batch.missing(name)
    return used


def with_imputation(design: Design, source: BatchSource) -> Design:
    """Learns the means in one pass, and adds an indicator term for each number that has gaps."""
    names = [name for name in design.inputs if design.types[name].kind != "label"]
    names = [name for name in names if name not in design.absorbed_columns]
    # A label that is only compared has no level for its gaps, and so needs an indicator too.
    levelled = {name for factor in design.factors for name in factor.columns}
    labels = [name for name in design.compared if name in design.inputs and name not in levelled]
    names += labels

    def survey(batch: Batch) -> Floats:
        batch = rows_to_learn_from(batch, design)
        used, found = _used(batch, design), np.zeros((len(names), 3))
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


def _fillable(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yields what stands in for a gap: the outermost conditions, and the columns outside those."""
    for node in nodes:
        if node.kind == "name" or conditions.is_condition(node):
            yield node
        elif functions.role(node) not in ("shift", "missing"):
            yield from _fillable(node.parts)


def with_condition_shares(design: Design, source: BatchSource) -> Design:
    """Learns in one pass the share of the rows that meet each condition, of those that can tell."""
    fillable = dict.fromkeys(_fillable(design.with_instruments().variables))
    nodes = [node for node in fillable if node.kind != "name" and node.columns]
    if design.fills is None or not nodes:
        return design

    def survey(batch: Batch) -> Floats:
        batch = rows_to_learn_from(batch, design)
        copies = _used(batch, design) * (batch.numbers[design.counts] if design.counts else 1.0)
        values = (design.evaluate(node, batch) for node in nodes)
        return np.array([(copies @ (each == 1), copies @ ~np.isnan(each)) for each in values])

    names = [name for node in (*nodes, design.target) for name in node.columns]
    found = source.map(types_to_learn_from(design, names), survey)
    met, known = sum(found, np.zeros((len(nodes), 2))).T
    shares = np.divide(met, known, out=np.zeros(len(nodes)), where=known > 0).tolist()
    learned = {node.text: (share,) for node, share in zip(nodes, shares, strict=True)}
    return replace(design, learned={**design.learned, **learned})


def what_was_imputed(design: Design, name: str) -> str:
    """Says which values stand in for a gap in an input. It is empty if the input is only levels."""
    found = []
    users = (v for v in design.variables if name in v.columns and not design.is_factor(v))
    for node in dict.fromkeys(each for each in _fillable(users) if name in each.columns):
        if node.kind != "name":
            share = evaluation.share_of(node, design.learned)
            found.append(f"took {share:.3g} for {printable(node.text)}")
        elif (mean := (design.fills or {}).get(name)) is not None:
            is_date = design.types[name].kind == "date"
            found.append(f"took {number_label(mean, 'date') if is_date else f'{mean:.7g}'}")
    return ", and ".join(found)
