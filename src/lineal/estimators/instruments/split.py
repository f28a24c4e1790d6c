"""Which columns of a design are exogenous, endogenous or instruments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.design.design import Design, title
from lineal.design.layout import Layout
from lineal.errors import LinealError, listed, option, quoted
from lineal.formula.terms import Term
from lineal.linalg.arrays import Ints


class Split(NamedTuple):
    """Places among the columns of the fit's rows."""

    model: Layout  # without the instruments
    kept: Ints  # for each of the model's terms
    exogenous: Ints
    endogenous: Ints
    instruments: Ints


def split_of(layout: Layout) -> Split:
    """Returns the role of each column, or refuses a design that leaves them unclear."""
    design = layout.design
    _refuse_imputed(layout)
    model = _without_instruments(design)
    endogenous, instruments = (_places(design, t) for t in (design.endogenous, design.instruments))
    if not len(endogenous):
        names = listed(":".join(map(title, term)) for term in design.endogenous)
        raise LinealError(
            f"There is nothing to instrument: {names} has only one level in the rows used. "
            "Leave it out, with its instruments."
        )
    kept = np.setdiff1d(np.arange(len(design.names)), instruments)
    if model.names != [design.names[i] for i in kept]:
        raise LinealError(
            "An instrument is also part of an interaction before the |, which leaves that one's "
            "baseline unclear. Make the interaction a column of its own."
        )
    _check_constant(design)
    ranges = layout.ranges[:, [design.measured.index(name) for name in model.measured]]
    own = replace(layout, design=model, ranges=ranges)
    return Split(own, kept, np.setdiff1d(kept, endogenous), endogenous, instruments)


def _places(design: Design, terms: Sequence[Term]) -> Ints:
    spans = zip(design.terms, design.spans.values(), strict=True)
    return np.array([i for term, span in spans if term in terms for i in span], np.intp)


def _without_instruments(design: Design) -> Design:
    model = replace(design, terms=[t for t in design.terms if t not in design.instruments])
    factors = [design.factors.index(factor) for factor in model.factors]
    fills = design.fills and {k: v for k, v in design.fills.items() if k in model.inputs}
    return replace(
        model,
        levels=[design.levels[factor] for factor in factors],
        shares=[design.shares[factor] for factor in factors] if design.shares else (),
        fills=fills,
    )


def _refuse_imputed(layout: Layout) -> None:
    """Refuses imputed values in endogenous terms and instruments.

    A missing() term would be taken as exogenous, and a mean does not follow the instruments.
    """
    design = layout.design
    terms = (*design.endogenous, *design.instruments)
    names = dict.fromkeys(name for term in terms for v in term for name in v.columns)
    if gappy := [quoted(name) for name in names if layout.counts.imputed.get(name)]:
        raise LinealError(
            f"Values are missing in {listed(gappy)}, and endogenous terms and instruments cannot "
            f"be imputed without bias. Use {option('missing', 'drop')}."
        )


def _check_constant(design: Design) -> None:
    """Refuses a design in which an instrument would lose its baseline level.

    Without an intercept the first category stands in for it, and later ones lose a level.
    """
    if design.intercept or design.absorbed or not design.factors:
        return
    stands_in = any(design.factors[0] in term for term in design.endogenous)
    exogenous = (t for t in design.terms if t not in (*design.endogenous, *design.instruments))
    if (
        stands_in
        and not any(design.is_factor(v) for term in exogenous for v in term)
        and any(design.is_factor(v) for term in design.instruments for v in term)
    ):
        raise LinealError(
            "Without an intercept, a category among the instruments would lose its baseline level "
            "to an endogenous one. Keep the intercept."
        )
