"""Puts the groups' fits for several targets together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.design.design import Design
from lineal.estimators.each.fits import Fits
from lineal.fitted.statistics import Fitted
from lineal.models.models import Models
from lineal.notes import Note


def with_all_levels(first: Design, designs: Sequence[Design]) -> Design:
    """Returns a design with the levels that any of several targets' rows have."""
    levels, shares = [], []
    for factor in range(len(first.factors)):
        found = {level for design in designs for level in design.levels[factor]}
        levels.append(first.in_order(factor, sorted(found)))
        if first.shares:
            known = dict(zip(first.levels[factor], first.shares[factor], strict=True))
            shares.append([known.get(level, 0.0) for level in levels[-1]])
    return replace(first, levels=levels, shares=shares or ())


def _shared_design(designs: Sequence[Design], formula: str) -> Design:
    """Returns a design with every target's columns and levels."""
    types = {name: kind for design in reversed(designs) for name, kind in design.types.items()}
    return replace(with_all_levels(designs[0], designs), formula=formula, types=types)


def _interleaved(parts: Sequence[Fits]) -> Fits:
    example = max(parts, key=lambda part: len(part.arrays))
    arrays, reasons = {}, list[Note]()
    for name in dict.fromkeys(name for part in parts for name in part.arrays):
        model = next(part.arrays[name] for part in parts if name in part.arrays)
        missing = np.full_like(model, np.nan) if name == "ranges" else np.zeros_like(model)
        each = [p.solutions if name == "solved" else p.arrays.get(name, missing) for p in parts]
        arrays[name] = np.stack(each, axis=1).reshape(len(parts) * len(model), *model.shape[1:])
    for target, part in enumerate(parts):
        arrays["reason"][target :: len(parts)] += np.where(part.reason > 0, len(reasons), 0)
        reasons += part.reasons
    return replace(example, **arrays, reasons=tuple(reasons))  # type: ignore[arg-type]


def joined(parts: Sequence[Models], formula: str) -> Models:
    """Returns the fits of `formula`, from those of each of its targets by the same groups."""
    design, groups = _shared_design([part.design for part in parts], formula), parts[0].groups
    packs, whole = [], dict[int, Fitted]()
    for target, part in enumerate(parts):
        fits, own = part.fits, dict(part.whole)
        if part.design.names != design.names:  # a level has no row with this target
            own |= {i: part.fitted(i) for i in np.flatnonzero(fits.weight > 0).tolist()}
            blank = Fits.blank(len(fits), len(design.names))
            fits = replace(blank, rows=fits.rows, reason=fits.reason, reasons=fits.reasons)
        packs.append(fits)
        whole |= {group * len(parts) + target: model for group, model in own.items()}
    notes = list[Note]()
    for part in parts:
        for note in part.shared_notes:
            if not all(note in other.shared_notes for other in parts):
                note = replace(note, text=f"For {part.design.target.text}: {note.text}")
            notes += [] if note in notes else [note]
    targets = [part.design.target for part in parts]
    fits = _interleaved(packs)
    return Models(design, fits, groups, targets, whole, parts[0].weighted, tuple(notes))
