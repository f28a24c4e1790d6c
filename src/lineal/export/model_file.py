"""The model file, as docs/reference/model-file.md has it. tests/saved holds each version."""

import math
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from lineal.estimators.estimate import Estimate
from lineal.export import model_file_v1
from lineal.export.document import (
    Count,
    Number,
    Readers,
    Size,
    from_bytes,
    require,
    to_bytes,
    to_list,
    write_document,
)
from lineal.export.stored_design import SavedDesign, design_from, saved_design
from lineal.export.stored_effects import SavedEffects, effects_from, saved_effects
from lineal.export.stored_estimate import SavedEstimate, estimate_from, factorised, saved_estimate
from lineal.export.stored_instruments import SavedInstruments, instruments_from, saved_instruments
from lineal.export.stored_search import SavedSearch, saved_search, search_from
from lineal.files import PathOrFile
from lineal.fitted.statistics import Fitted
from lineal.notes import Note, Unavailable

VERSION = 2


class SavedModel(Struct, omit_defaults=True):
    terms: list[str]
    coef: list[Number | None]
    notes: list[tuple[str, Literal["warning", "remark"], str]]
    rows_read: Count
    weighted: bool
    correction: Number
    ranges: bytes | None
    design: SavedDesign
    estimate: SavedEstimate
    absorbed: tuple[Count, Number | None] | None = None  # the effects' degrees, and R² within them
    instruments: SavedInstruments | None = None
    effects: SavedEffects | None = None
    unmeasured: tuple[Count, ...] = ()
    search: SavedSearch | None = None
    parts: dict[str, tuple[Number, Size]] = {}


def saved_model(model: Fitted) -> SavedModel:
    saved = SavedModel(
        model.terms,
        to_list(model.solution.coef),
        [(note.code, note.severity, note.text) for note in model.coded_notes],
        model.rows_read,
        model.weighted,
        model.correction,
        None if model.ranges is None else to_bytes(model.ranges),
        saved_design(model.design),
        saved_estimate(model.estimated),
        unmeasured=model.unmeasured,
        search=saved_search(model.search) if model.search else None,
        parts=model.parts,
    )
    if not isinstance(within := model.estimated.within_r2, Unavailable):
        saved.absorbed = model.solution.absorbed, None if math.isnan(within) else within
    if tests := model.estimated.instruments:
        saved.instruments = saved_instruments(model.design, tests)
    if effects := model.design.effects:
        saved.effects = saved_effects(model.design, effects)
    return saved


def write_model(model: Fitted, path: PathOrFile) -> None:
    write_document(path, "model", VERSION, saved_model(model))


def _with_effects(estimate: Estimate, degrees: int, within_r2: float | None) -> Estimate:
    require(degrees <= estimate.solution.df_resid, "its statistics are impossible")
    within = math.nan if within_r2 is None else within_r2
    estimate = replace(estimate, solution=replace(estimate.solution, absorbed=degrees))
    if covariance := estimate.covariance:
        covariance = replace(covariance, bread=factorised(estimate.solution))
    return replace(estimate, covariance=covariance, within_r2=within)


def model_from(saved: SavedModel) -> Fitted:
    design = design_from(saved.design, len(saved.terms))
    matching = (saved.terms or design.absorbed) and design.names == saved.terms
    require(matching, "its terms do not match its formula")
    require(all(term < len(saved.terms) for term in saved.unmeasured), "a term is missing")
    parts = design.absorbed, saved.absorbed, saved.effects
    complete = all(parts) and not design.intercept
    require(complete or not any(parts), "its absorbed effects are incomplete")
    if saved.effects:
        design = replace(design, effects=effects_from(saved.effects, design))
    estimate = estimate_from(saved.estimate, saved.coef, len(saved.terms))
    if saved.absorbed:
        estimate = _with_effects(estimate, *saved.absorbed)
        require(not (estimate.intervals or estimate.leverage), "its statistics are impossible")
    if saved.instruments:
        design, tests = instruments_from(saved.instruments, design)
        estimate = replace(estimate, instruments=tests)
    return Fitted(
        design,
        estimate,
        saved.rows_read,
        saved.weighted,
        tuple(Note(*note) for note in saved.notes),
        saved.correction,
        None if saved.ranges is None else from_bytes(saved.ranges, 2, len(design.measured)),
        saved.unmeasured,
        search_from(saved.search) if saved.search else None,
        saved.parts,
    )


READERS: Readers[Fitted] = {
    1: (model_file_v1.SavedModel, model_file_v1.migrated),
    VERSION: (SavedModel, model_from),
}
