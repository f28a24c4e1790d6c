"""Designs for some of the targets of a cbind, and which of the targets share their rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.data.batch import Batch, BatchSource
from lineal.design.design import Design
from lineal.design.needs import lack_key, needs_of
from lineal.formula.parser import Node, side_by_side, split_at_target
from lineal.linalg.arrays import EPSILON, Array, Floats


def with_targets(design: Design, targets: Sequence[Node]) -> Design:
    """Returns the design of some of its targets. For a single one, that is an ordinary design."""
    nodes = (*targets, *design.variables, *design.offsets, *filter(None, [design.where]))
    used = {name for node in nodes for name in node.columns}
    unused = set(design.target.columns) - used - {*design.keys, design.weights, design.counts}
    types = {name: kind for name, kind in design.types.items() if name not in unused}
    one_case = tuple(name for name in design.one_case if name in used)
    design = replace(design, types=types, one_case=one_case)
    if targets[1:]:
        return replace(design, target=side_by_side(targets))
    own = {node.text for each in nodes for node in each.walk()} if design.learned else set()
    return replace(
        design,
        formula=f"{targets[0].text} {split_at_target(design.formula)[1]}",
        target=targets[0],
        stacked=False,
        learned={text: each for text, each in design.learned.items() if text in own},
    )


def target_roundings(design: Design) -> Floats:
    """Returns the relative precision of each target's values, as they were given."""
    targets = design.target.parts
    return np.array(
        [design.types[t.value].rounding if t.kind == "name" else EPSILON for t in targets]
    )


def digest(gaps: Array) -> bytes:
    """Returns a short name for a pattern of gaps, which is empty if there are none."""
    return hashlib.sha256(np.packbits(gaps).tobytes()).digest()[:16] if gaps.any() else b""


def _patterns(design: Design, batch: Batch) -> list[bytes]:
    found = []
    for target in design.target.parts:
        (columns, shifts), gaps = needs_of([target], design), np.zeros((2, batch.rows), bool)
        for name in batch.gappy.intersection(columns):
            gaps[0] |= batch.missing(name)
        for shift in shifts:
            gaps[1] |= batch.numbers[lack_key(shift)] > 0
        found.append(digest(gaps))
    return found


def sharing_rows(design: Design, source: BatchSource) -> list[list[int]]:
    """Makes a pass, and returns the places of the targets that have each pattern of gaps."""
    types = {name: design.types[name] for name in design.target.columns}
    groups = [0] * len(design.target.parts)
    for found in source.map(types, partial(_patterns, design)):
        numbers: dict[tuple[int, bytes], int] = {}
        groups = [numbers.setdefault(key, len(numbers)) for key in zip(groups, found, strict=True)]
    places: dict[int, list[int]] = {}
    for place, group in enumerate(groups):
        places.setdefault(group, []).append(place)
    return list(places.values())
