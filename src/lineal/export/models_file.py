"""The file of many fits. docs/reference/model-file.md describes it."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from msgspec import Struct

from lineal.data.batch import ColumnType, Kind
from lineal.design.design import Design
from lineal.design.effects import as_values
from lineal.design.groups import Groups, StoredType
from lineal.estimators.each.fits import Fits
from lineal.estimators.penalised.settings import ElasticNet
from lineal.export.document import Count, Number, Readers, require, write_document
from lineal.export.model_file import SavedModel, model_from, saved_model
from lineal.export.stored_design import (
    SavedDesign,
    check_expressions,
    design_from,
    expression_from,
    saved_design,
)
from lineal.export.stored_effects import SavedIds, ids_from, saved_ids
from lineal.files import PathOrFile
from lineal.fitted.each import FittedEach
from lineal.formula.parser import Node
from lineal.linalg.arrays import Array
from lineal.notes import Note

VERSION = 1
_WHOLE_NUMBERS = "rows", "reason"

_SavedNote = tuple[str, Literal["warning", "remark"], str]


class _SavedKey(Struct, omit_defaults=True):
    name: str
    kind: Kind
    ids: SavedIds
    codes: bytes  # each group's id, as uint32
    stored: StoredType | None = None


class _SavedModels(Struct, omit_defaults=True):
    terms: list[str]
    count: Count
    design: SavedDesign
    weighted: bool
    notes: list[_SavedNote]
    reasons: list[_SavedNote]
    arrays: dict[str, bytes]  # with a row for each fit, or one that all share
    by: list[_SavedKey] = []
    beside: bool = False
    targets: list[str] | Count | None = None
    errors: Literal["classical", "hc0", "hc1", "hc2", "hc3"] = "classical"
    penalty: tuple[Number, Number, bool] | None = None
    whole: list[tuple[Count, SavedModel]] = []


def _to_bytes(name: str, array: Array) -> bytes:
    array = array if array.strides[0] else array[:1]
    words = np.ascontiguousarray(array, "<i8" if name in _WHOLE_NUMBERS else "<f8").view("<i8")
    return (words[:1] if (words == words[:1]).all() else words).tobytes()


def _saved_notes(notes: tuple[Note, ...]) -> list[_SavedNote]:
    return [(note.code, note.severity, note.text) for note in notes]


def write_models(models: FittedEach, path: PathOrFile) -> None:
    fits, targets = models.fits, models.targets
    saved = _SavedModels(
        models.terms,
        len(models),
        saved_design(replace(models.design, target=models.target_of(0))),
        models.weighted,
        _saved_notes(models.shared_notes),
        _saved_notes(fits.reasons),
        {name: _to_bytes(name, array) for name, array in fits.arrays.items()},
        errors=fits.errors,  # type: ignore[arg-type]
        whole=[(int(fit), saved_model(model)) for fit, model in models.whole.items()],
    )
    if groups := models.groups:
        stored = groups.stored or [None] * len(groups.names)
        columns = zip(groups.names, groups.kinds, groups.values, groups.codes, stored, strict=True)
        saved.beside, saved.by = (
            groups.beside,
            [
                _SavedKey(
                    name, kind.kind, saved_ids(as_values(ids)), codes.astype("<u4").tobytes(), own
                )
                for name, kind, ids, codes, own in columns
            ],
        )
    if targets is not None:
        saved.targets = len(targets) if isinstance(targets, range) else [t.text for t in targets]
    if penalty := fits.penalty:
        saved.penalty = (
            float(penalty.alpha or 0),
            float(penalty.l1_ratio),
            bool(penalty.standardize),
        )
    write_document(path, "models", VERSION, saved)


def _fits(saved: _SavedModels, design: Design) -> Fits:
    size = len(saved.terms)
    shapes: dict[str, tuple[int, ...]] = {"triangle": (math.comb(size + 1, 2),)}
    shapes |= {"ranges": (2, len(design.measured)), "root": (size, size), "blind": (size, size)}
    shapes |= dict.fromkeys(("coef", "se", "shift", "unit_se", "slack", "solved", "means"), (size,))
    arrays = {}
    for name, data in saved.arrays.items():
        shape, whole = shapes.get(name, ()), name in _WHOLE_NUMBERS
        values = np.frombuffer(data, "<i8" if whole else "<f8").astype("i8" if whole else "f8")
        rows = 1 if values.size == math.prod(shape) else saved.count
        arrays[name] = np.broadcast_to(values.reshape(rows, *shape), (saved.count, *shape))
        require(not whole or values.min() >= 0, "a count is negative")
    require(not (arrays["residual_norm"] < 0).any(), "its statistics are impossible")
    require(arrays["reason"].max() <= len(saved.reasons), "a reason is missing")
    require(("root" in arrays) == (saved.errors != "classical"), "its errors are wrong")
    penalty = saved.penalty and ElasticNet(*saved.penalty[:2], standardize=saved.penalty[2])
    reasons = tuple(Note(*note) for note in saved.reasons)
    return Fits(**arrays, reasons=reasons, errors=saved.errors, penalty=penalty)


def _groups(saved: _SavedModels, design: Design) -> Groups:
    names = tuple(key.name for key in saved.by)
    kinds = tuple(ColumnType(k.kind) if saved.beside else design.types[k.name] for k in saved.by)
    values = tuple(ids_from(key.ids, kind) for key, kind in zip(saved.by, kinds, strict=True))
    codes = tuple(np.frombuffer(key.codes, "<u4").astype(np.intp) for key in saved.by)
    for own, ids in zip(codes, values, strict=True):
        complete = own.max() < len(ids) and np.bincount(own, minlength=len(ids)).all()
        require(len(own) == len(codes[0]) and complete, "its groups are wrong")
    return Groups(names, kinds, values, codes, tuple(k.stored for k in saved.by), saved.beside)


def _target(text: str, design: Design) -> Node:
    target = expression_from(text, design.types)
    check_expressions(replace(design, target=target))
    return target


def _build(saved: _SavedModels) -> FittedEach:
    design = design_from(saved.design, len(saved.terms))
    require(design.names == saved.terms, "its terms do not match its formula")
    groups = _groups(saved, design) if saved.by else None
    if groups and not groups.beside:
        design = replace(design, by=groups.names)
    targets: list[Node] | range | None = None
    if isinstance(saved.targets, list):
        targets = [_target(text, design) for text in saved.targets]
    elif saved.targets is not None:
        targets = range(saved.targets)
    count = (len(groups) if groups else 1) * (1 if targets is None else len(targets))
    fitting = saved.count == count > 0 and all(fit < count for fit, _ in saved.whole)
    require(fitting and (groups or targets), "its keys do not match its fits")
    whole = {fit: model_from(model) for fit, model in saved.whole}
    notes = tuple(Note(*note) for note in saved.notes)
    return FittedEach(design, _fits(saved, design), groups, targets, whole, saved.weighted, notes)


READERS: Readers[FittedEach] = {VERSION: (_SavedModels, _build)}
