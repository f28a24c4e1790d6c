"""The passes in which scale, poly, bs and ns learn from a table's rows."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NoReturn

import numpy as np

from lineal.data.batch import Batch, BatchSource, Result
from lineal.design import counted
from lineal.design.design import Design
from lineal.design.selection import (
    Missing,
    RowCounts,
    refuse_undefined,
    rows_to_learn_from,
    types_to_learn_from,
    usable_rows,
)
from lineal.formula import bases, evaluation, functions, quantiles
from lineal.formula.parser import Node


def with_learned(design: Design, source: BatchSource, missing: Missing) -> Design:
    """Returns the design with what its transforms learn, in one pass for each depth of nesting."""
    waiting = design.transforms
    # A frame's column may as well be held whole, which saves a pass.
    capacity = max(quantiles.CAPACITY, 0 if source.is_spread else source.rows_in_memory)
    while waiting:
        ready = [n for n in waiting if not any(inner in waiting for inner in n.parts[0].walk())]
        learned = dict(design.learned)
        summarise: Callable[..., bases.Seen] = (
            counted.summarise if design.counts else bases.summarise
        )
        summaries = {
            node: partial(summarise, node.value, functions.width(node), capacity) for node in ready
        }
        for node, seen in _survey(design, source, summaries).items():
            if not seen.count and "Boundary.knots" not in node.labels:
                _refuse_valueless(design, source, missing, node.parts[0])
            learned[node.text] = evaluation.learn(node, seen, partial(_sift, design, source, node))
        design = replace(design, learned=learned)
        waiting = [node for node in waiting if node not in ready]
    return design


def _refuse_valueless(
    design: Design, source: BatchSource, missing: Missing, argument: Node
) -> NoReturn:
    """Says why a transform found nothing to learn from."""

    def check(batch: Batch) -> RowCounts:
        usable, counts = usable_rows(batch, design, missing)
        undefined = ~np.isfinite(design.evaluate(argument, usable))
        refuse_undefined(design, usable, [(argument, undefined)] if undefined.any() else [])
        return counts

    raise sum(source.map(design.types, check), RowCounts()).nothing_usable(source.name)


def _survey(
    design: Design, source: BatchSource, summaries: Mapping[Node, Callable[..., Result]]
) -> dict[Node, Result]:
    """One pass, which adds up a summary of the finite values of each transform's argument.

    A summary takes the values and, if the rows have them, their counts.
    """

    def survey(batch: Batch) -> list[Result]:
        batch, found = rows_to_learn_from(batch, design), []
        for node, summarise in summaries.items():
            values = evaluation.teaching(node, design.scope(batch), slice(None))
            if design.counts is None:
                found.append(summarise(values))
                continue
            every = design.evaluate(node.parts[0], batch)
            taught = (every >= values.min(initial=np.inf)) & (every <= values.max(initial=-np.inf))
            found.append(summarise(values, batch.numbers[design.counts][taught]))
        return found

    types = types_to_learn_from(design, (name for node in summaries for name in node.columns))
    totals = reduce(added, source.map(types, survey, combine=added))
    return dict(zip(summaries, totals, strict=True))


def _sift(
    design: Design, source: BatchSource, node: Node, sieve: quantiles.Sieve
) -> quantiles.Sifted:
    sift: Callable[..., quantiles.Sifted] = partial(counted.sift, sieve) if design.counts else sieve
    return _survey(design, source, {node: sift})[node]


def added(a: list[Result], b: list[Result]) -> list[Result]:
    return list(map(operator.add, a, b))
