"""The model file. docs/model-file.md describes it; tests/saved holds files of each version."""

from typing import Literal

from msgspec import Struct

from lineal.export import model_file_v1
from lineal.export.document import (
    Count,
    Number,
    Readers,
    from_bytes,
    read_document,
    require,
    to_bytes,
    to_list,
    write_document,
)
from lineal.export.stored_design import SavedDesign, design_from, saved_design
from lineal.export.stored_estimate import SavedEstimate, estimate_from, saved_estimate
from lineal.files import AnyPath
from lineal.fitted.statistics import Fitted
from lineal.notes import Note

VERSION = 2


class _SavedModel(Struct):
    terms: list[str]
    coef: list[Number | None]
    notes: list[tuple[str, Literal["warning", "remark"], str]]
    rows_read: Count
    weighted: bool
    correction: Number
    ranges: bytes | None
    design: SavedDesign
    estimate: SavedEstimate


def write_model(model: Fitted, path: AnyPath) -> None:
    saved = _SavedModel(
        model.terms,
        to_list(model.coef),
        [(note.code, note.severity, note.text) for note in model.coded_notes],
        model.rows_read,
        model.weighted,
        model.correction,
        None if model.ranges is None else to_bytes(model.ranges),
        saved_design(model.design),
        saved_estimate(model.estimated),
    )
    write_document(path, "model", VERSION, saved)


def _build(saved: _SavedModel) -> Fitted:
    design = design_from(saved.design, len(saved.terms))
    require(saved.terms and design.names == saved.terms, "its terms do not match its formula")
    return Fitted(
        design,
        estimate_from(saved.estimate, saved.coef, len(saved.terms)),
        saved.rows_read,
        saved.weighted,
        tuple(Note(*note) for note in saved.notes),
        saved.correction,
        None if saved.ranges is None else from_bytes(saved.ranges, 2, len(design.measured)),
    )


def read_model(path: AnyPath) -> Fitted:
    readers: Readers[Fitted] = {
        1: (model_file_v1.SavedModel, model_file_v1.migrated),
        VERSION: (_SavedModel, _build),
    }
    return read_document(path, "model", readers)
