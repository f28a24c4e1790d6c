"""Finds the terms that rest on one cluster, where absorbed effects have blurred their columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from lineal.design.dataset import Dataset
from lineal.design.layout import Layout
from lineal.formula.conditions import is_logical
from lineal.inference.covariance import Covariance
from lineal.inference.nesting import Nesting
from lineal.linalg.arrays import Ints
from lineal.linalg.block import Block


def with_nested_terms(
    covariance: Covariance, names: Sequence[str], given: Dataset, keys: Sequence[str]
) -> Covariance:
    """Returns the covariance of the terms `names`, with those in doubt in the `given` rows."""
    if not _may_have_dummy(given.layout):
        return covariance
    estimated = ~np.isnan(covariance.bread.coef)
    places = {name: place for place, name in enumerate(names) if estimated[place]}

    def among_estimated(terms: set[int]) -> set[int]:
        found = (given.layout.design.names[term] for term in terms)
        return {places[name] for name in found if name in places}

    withheld, confined = set(covariance.withheld), set(covariance.confined)
    for nested, resting in _in_doubt(given, keys):
        withheld |= among_estimated(nested)
        confined |= among_estimated(resting)
    return replace(
        covariance, withheld=tuple(sorted(withheld)), confined=tuple(sorted(confined - withheld))
    )


def _may_have_dummy(layout: Layout) -> bool:
    """Whether a term has a category, a condition, or a column whose range ends at 0."""
    design, nodes = layout.design, [n for each in layout.design.variables for n in each.walk()]
    from_zero = set(compress(design.measured, (layout.ranges == 0).any(axis=0)))
    return bool(design.factors) or any(
        is_logical(node) or (node.kind == "name" and node.value in from_zero) for node in nodes
    )


def _in_doubt(given: Dataset, keys: Sequence[str]) -> list[tuple[set[int], set[int]]]:
    """Reads only until every level has shown in two groups of each key."""
    columns = given.columns

    def search(block: Block) -> list[tuple[Nesting, Ints]]:
        return [(Nesting(columns, block, key), np.bincount(block.keys[key])) for key in keys]

    totals = [(Nesting(columns), np.zeros(len(given.layout.keys[key]))) for key in keys]
    for parts in given.scan(search, keys=True):
        for (nesting, sizes), (found, rows) in zip(totals, parts, strict=True):
            nesting.add(found)
            sizes[: len(rows)] += rows
        if all(nesting.is_ruled_out for nesting, _ in totals):
            return []
    return [nesting.terms(columns, sizes) for nesting, sizes in totals]
