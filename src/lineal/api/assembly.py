"""The notes and ranges of a model, whichever entry point made its estimate."""

from collections.abc import Iterable

from lineal.design.design import Design
from lineal.design.layout import Layout
from lineal.design.selection import RowCounts
from lineal.estimators.estimate import Estimate
from lineal.estimators.penalised.alpha_choice import alpha_notes
from lineal.fitted.notes import design_notes
from lineal.linalg.arrays import Floats
from lineal.linalg.ranges import any_size_if_unknown
from lineal.notes import Note, by_severity


def model_notes(
    design: Design,
    estimate: Estimate,
    counts: RowCounts,
    on_columns: Iterable[Note],
    on_later_passes: Iterable[Note] = (),
) -> tuple[Note, ...]:
    """Returns all the notes of a model, in the order in which they are shown."""
    notes = [*counts.notes(), *on_columns, *estimate.notes, *on_later_passes]
    if design.counts is not None:
        notes.append(counts.note_on_counts(design.counts, estimate.solution.rows))
    notes += design_notes(design, estimate.solution)
    notes += alpha_notes(estimate, design)
    return by_severity(notes)


def model_ranges(layout: Layout) -> Floats:
    """Returns the inputs' ranges."""
    return layout.ranges if layout.design.time is None else any_size_if_unknown(layout.ranges)
