"""Packs the fits of several targets into `Models`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lineal.api.targets.fitting import SharedFits, TargetFits
from lineal.design.design import Design
from lineal.errors import LinealError
from lineal.estimators.each.fits import NO_ROWS, Fits, packed
from lineal.formula.parser import split_at_target
from lineal.linalg.arrays import Array
from lineal.model import Model
from lineal.models.joining import with_all_levels
from lineal.models.models import Models
from lineal.notes import Note, Unavailable


def as_models(fits: TargetFits, stacked: Design | None, named: bool) -> Models:
    """`stacked` is the design of them all, unless they were fitted on arrays."""
    shared, places = list(fits.shared()), list(enumerate(fits.places))
    whole = {place: owner for place, (owner, _) in places if isinstance(owner, Model)}
    failed = {place: owner for place, (owner, _) in places if isinstance(owner, Unavailable)}
    if len(failed) == len(fits):
        raise LinealError(failed[0].reason)
    owners: list[SharedFits | Model] = [*(owner for owner, _ in shared), *whole.values()]
    design = _common_design([owner.design for owner in owners], stacked)
    packs = []
    for owner, rows in shared:
        if _has_the_terms(owner, design):
            packs.append((owner, rows))
        else:
            whole |= {place: owner.model(row) for row, place in rows.items()}
    common, codes, reasons = _sorted_notes(fits, len(fits) - len(failed))
    codes[list(failed)] = len(reasons) + 1
    found = _packed(packs, len(fits), len(design.names))
    found = replace(found, reason=codes, reasons=(*reasons, *([NO_ROWS] if failed else [])))
    if stacked and not named:  # every fit then goes by this one formula
        design = replace(
            design, formula=f"{design.target.text} {split_at_target(design.formula)[1]}"
        )
    targets = list(stacked.target.parts) if stacked and named else range(len(fits))
    return Models(design, found, None, targets, whole, owners[0].weighted, common)


def _common_design(designs: Sequence[Design], stacked: Design | None) -> Design:
    """Returns a design with every target's columns, and the levels that any target's rows have."""
    if stacked is None:
        return designs[0]
    first = max(designs, key=lambda design: len(design.names))
    types, learned = dict(stacked.types), dict(stacked.learned)
    for design in designs:
        types.update(design.types)
        learned.update(design.learned)
    target = stacked.target.parts[0]
    return replace(
        with_all_levels(first, designs),
        formula=stacked.formula,
        target=target,
        stacked=False,
        terms=list(dict.fromkeys(term for design in (first, *designs) for term in design.terms)),
        types={name: kind.without_watch() for name, kind in types.items()},
        learned=learned,
    )


def _has_the_terms(owner: SharedFits, design: Design) -> bool:
    """Whether its rows are encoded as the common design's, and its aliases stay as they are."""
    own = owner.design
    if own.by_position:
        return True
    moved = owner.solutions.shared.aliases and own.factors
    same = own.names == design.names and own.fills == design.fills
    return same and list(own.shares) == list(design.shares) and not moved


def _sorted_notes(fits: TargetFits, count: int) -> tuple[tuple[Note, ...], Array, list[Note]]:
    """Returns the notes of all the fits, then each one's number among the warnings of only some."""
    holders: dict[Note, list[int]] = {}
    for note, places in fits.notes():
        holders.setdefault(note, []).extend(places)
    common, own = [], dict[int, list[Note]]()
    for note, places in holders.items():
        if len(places) == count or note.code == "scale":  # which names its target
            common.append(note)
        elif note.severity == "warning":
            for place in places:
                own.setdefault(place, []).append(note)
    codes, reasons = np.zeros(len(fits), np.int64), dict[Note, int]()
    for place, notes in own.items():
        reason = replace(notes[0], text=" ".join(note.text for note in notes).removesuffix("."))
        codes[place] = reasons.setdefault(reason, len(reasons) + 1)
    return tuple(common), codes, list(reasons)


def _of_the_rows(owner: SharedFits) -> dict[str, Array]:
    """Returns what the fits on the same rows have in common."""
    shared = owner.solutions.shared
    triangle, slack = shared.whitener.copy(), np.zeros(len(shared.coef))
    for alias in shared.aliases:
        triangle[alias.term], slack[alias.term] = alias.relation, alias.slack
    names = "rows", "weight", "log_weights", "shift", "unit_se"
    found = {name: np.asarray(getattr(shared, name)) for name in names}
    return found | {"triangle": packed(triangle), "slack": slack, "ranges": owner.ranges}


def _packed(packs: Sequence[tuple[SharedFits, Mapping[int, int]]], count: int, size: int) -> Fits:
    if not packs:
        return Fits.blank(count, size)
    names = "coef", "level", "residual_norm", "explained_norm", "error"
    arrays: dict[str, Array] = {name: np.zeros(count) for name in (*names, "correction")}
    arrays["coef"], arrays["se"] = np.full((2, count, size), np.nan)
    which = np.full(count, -1)
    for number, (owner, found) in enumerate(packs):
        rows, places, solutions = np.array([*found]), np.array([*found.values()]), owner.solutions
        for name in names:
            arrays[name][places] = getattr(solutions, name)[rows]
        sigma = solutions.residual_norm[rows] / math.sqrt(solutions.shared.df_resid)
        arrays["se"][places] = np.outer(sigma, solutions.shared.unit_se)
        arrays["correction"][places], which[places] = owner.corrections[rows], number
    each = [_of_the_rows(owner) for owner, _ in packs]
    for name in each[0]:
        values = np.array([own[name] for own in each])
        if name in ("rows", "weight"):  # a fit that is not packed has none
            arrays[name] = np.where(which < 0, 0, values[which])
        else:
            arrays[name] = values[which] if packs[1:] else values
    return Fits(**arrays)  # type: ignore[arg-type]
