"""What a model with instruments saves beside its design and its estimate."""

import math
from dataclasses import replace
from typing import Annotated, Literal

from msgspec import Meta, Struct

from lineal.design.design import Design
from lineal.estimators.estimate import InstrumentTests
from lineal.export.document import Count, Size, require
from lineal.export.stored_design import check_expressions, saved_terms, terms_from
from lineal.inference.wald import FTest
from lineal.notes import Unavailable

_SavedTest = tuple[Size | Literal["inf"] | None, Count, Count, str | None]


class SavedInstruments(Struct):
    endogenous: list[list[str]]
    instruments: list[list[str]]
    first_stages: dict[str, _SavedTest]
    overidentification: tuple[str, Size, Annotated[int, Meta(gt=0, le=2**62)]] | str


def _saved_test(test: FTest) -> _SavedTest:
    if math.isinf(test.f):
        return "inf", test.df, test.df_resid, test.note
    return None if math.isnan(test.f) else test.f, test.df, test.df_resid, test.note


def saved_instruments(design: Design, tests: InstrumentTests) -> SavedInstruments:
    spare = tests.overidentification
    return SavedInstruments(
        saved_terms(design.endogenous),
        saved_terms(design.instruments),
        {term: _saved_test(test) for term, test in tests.first_stages.items()},
        spare.reason if isinstance(spare, Unavailable) else spare,
    )


def instruments_from(saved: SavedInstruments, design: Design) -> tuple[Design, InstrumentTests]:
    """Returns the design with its roles, and the tests."""
    endogenous, spare = terms_from(saved.endogenous, design.types), saved.overidentification
    known = set(endogenous) <= set(design.terms) and saved.first_stages.keys() <= set(design.names)
    require(known, "its endogenous terms do not match its formula")
    first_stages = {
        term: FTest(math.nan if f is None else float(f), df, df_resid, note)
        for term, (f, df, df_resid, note) in saved.first_stages.items()
    }
    tests = InstrumentTests(first_stages, Unavailable(spare) if isinstance(spare, str) else spare)
    instruments = terms_from(saved.instruments, design.types)
    design = replace(design, endogenous=endogenous, instruments=instruments)
    check_expressions(design.with_instruments())
    return design, tests
