"""The passes in which scale, poly, bs and ns learn from a table's rows."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NoReturn

import numpy as np

from lineal.blocks import Result
from lineal.design import bases, functions, ranks
from lineal.design.design import Design
from lineal.design.syntax import Node
from lineal.numerics.arrays import Floats
from lineal.sources.batch import Batch
from lineal.sources.table import Table


def with_learned(
    design: Design, table: Table, refuse: Callable[[Node, functions.Learned], NoReturn]
) -> Design:
    """One pass for each depth of nesting. `refuse` says why an argument has no finite value."""
    nodes = (node for variable in (design.target, *design.variables) for node in variable.walk())
    waiting = list(dict.fromkeys(filter(functions.learns, nodes)))
    # A frame's column may as well be held whole, which saves a pass.
    capacity = max(ranks.CAPACITY, 0 if table.is_spread else table.rows_in_memory)
    while waiting:
        ready = [n for n in waiting if not any(inner in waiting for inner in n.parts[0].walk())]
        learned = dict(design.learned)
        summaries = {
            node: partial(bases.summarise, node.value, functions.width(node), capacity)
            for node in ready
        }
        for node, seen in _survey(design, table, summaries).items():
            if not seen.count:
                refuse(node.parts[0], design.learned)
            again, width = partial(_sift, design, table, node), functions.width(node)
            learned[node.text] = bases.learn(node.value, width, seen, node.text, again)
        design = replace(design, learned=learned)
        waiting = [node for node in waiting if node not in ready]
    return design


def _survey(
    design: Design, table: Table, summaries: Mapping[Node, Callable[[Floats], Result]]
) -> dict[Node, Result]:
    """One pass, which adds up a summary of the finite values of each transform's argument."""

    def survey(batch: Batch) -> list[Result]:
        rows = slice(None) if design.weights is None else batch.numbers[design.weights] > 0
        found = []
        for node, summarise in summaries.items():
            values = functions.evaluate(node.parts[0], batch.numbers, design.learned)[rows]
            found.append(summarise(values[np.isfinite(values)]))
        return found

    names = {name for node in summaries for name in node.columns} | {design.weights}
    types = {name: kind for name, kind in design.types.items() if name in names}
    totals = reduce(added, table.map(types, survey, combine=added))
    return dict(zip(summaries, totals, strict=True))


def _sift(design: Design, table: Table, node: Node, sieve: ranks.Sieve) -> ranks.Sifted:
    return _survey(design, table, {node: sieve})[node]


def added(a: list[Result], b: list[Result]) -> list[Result]:
    return list(map(operator.add, a, b))
