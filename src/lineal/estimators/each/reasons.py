"""Says why a fit lacks something, and withholds the coefficients that have changed in meaning."""

from dataclasses import replace

import numpy as np

from lineal.design.design import Design
from lineal.errors import listed
from lineal.estimators.each.fits import Fits, unpacked
from lineal.estimators.penalised.quadratic import CONVERGED_GAP
from lineal.linalg.arrays import Floats, Ints, Mask, places_by_code
from lineal.linalg.solution import PROMISED_ERROR
from lineal.notes import Note


def _patterns(marks: Mask) -> list[Ints]:
    """Returns the rows of each distinct pattern."""
    bits = np.ascontiguousarray(np.packbits(marks, axis=1))
    return places_by_code(np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], return_inverse=True)[1])


def _involved(fits: Fits, some: Ints, aliased: Mask, intercept: bool) -> Mask:
    """Marks the terms in the relations of the `aliased` ones, between columns as they are given."""
    relations = unpacked(fits.triangle[some]) * aliased[:, :, None]
    involved: Mask = relations != 0
    if intercept:
        parts = relations * fits.shift[some][:, None, :]
        allowed = fits.slack[some] + 1e-12 * np.abs(parts).sum(axis=2)
        involved[:, :, 0] = np.abs(relations[:, :, 0] - parts.sum(axis=2)) > allowed
    return involved


def with_reasons(fits: Fits, design: Design, no_baseline: Mask, lone: Mask | None) -> Fits:
    """Returns the fits with their reasons. `lone` marks those with a row of leverage 1."""
    reason, notes = np.zeros(len(fits), np.int64), list[Note]()

    def mark(which: Ints | Mask, note: Note) -> None:
        """A later reason replaces an earlier one."""
        if reason[which].size:
            notes.append(note)
            reason[which] = len(notes)

    if fits.penalty:
        text = "the penalised fit did not converge; use a larger alpha"
        mark(fits.error > CONVERGED_GAP, Note.warning("unconverged", text))
    else:
        text = "the fit is exact, so its standard errors are 0"
        mark(fits.residual_norm == 0, Note.remark("exact", text))
        text = "as many rows as terms, so no standard errors"
        mark(fits.df_resid == 0, Note.warning("saturated", text))
    if lone is not None:
        text = "a row of leverage 1, so robust errors that depend on it are too small or NaN"
        mark(lone, Note.warning("leverage-one", text))
    coef, se = fits.coef, fits.se
    if len(some := np.flatnonzero(np.isnan(coef).any(axis=1) & (fits.weight > 0))):
        coef, se, aliased = coef.copy(), se.copy(), np.isnan(coef[some])
        categorical = np.ones(aliased.shape[1], bool)
        categorical[design.columns.dense] = False
        involved = _involved(fits, some, aliased & categorical, design.intercept)
        absent = aliased & categorical & (involved.sum(axis=2) == 1)
        small = (fits.df_resid[some] <= 0) & (aliased & ~absent).any(axis=1) & (not fits.penalty)
        moved = no_baseline[some] & ~small
        withheld = aliased | small[:, None] | (involved.any(axis=1) & moved[:, None])
        ordinary = (
            ~small & ~moved & (involved[:, :, int(design.intercept) :].sum(axis=2) > 1).any(1)
        )
        _leave_out_coarser(fits, design, some[ordinary], involved[ordinary], coef, se)
        withheld[ordinary] = np.isnan(coef[some[ordinary]])
        coef[some], se[some] = (np.where(withheld, np.nan, each[some]) for each in (coef, se))
        only_absent = (withheld == absent).all(axis=1)
        for rows in _patterns(np.column_stack([withheld, small, moved, only_absent])):
            row = rows[0]
            names = listed(design.names[i] for i in np.flatnonzero(withheld[row]))
            code, text = "aliased", f"no estimate of {names}: constant, or aliased with other terms"
            if small[row]:
                code, text = "too-small", "too few rows for its terms"
            elif only_absent[row]:
                code, text = "lacks-level", f"lacks a level, so it has no estimate of {names}"
            elif moved[row]:
                code = "lacks-baseline"
                text = f"lacks a baseline level, so {names} cannot be measured from that"
            mark(some[rows], Note.warning(code, text))
    if not fits.penalty:
        text = "too ill-conditioned even for extended precision, so fewer than ten digits hold"
        mark((fits.error > PROMISED_ERROR) & (fits.df_resid > 0), Note.warning("digits", text))
    text = "its values are too large to be squared; rescale them"
    mark(~(fits.weight > 0), Note.warning("overflow", text))
    solved = None if np.array_equal(coef, fits.coef, equal_nan=True) else fits.coef
    return replace(fits, coef=coef, se=se, solved=solved, reason=reason, reasons=tuple(notes))


def _leave_out_coarser(
    fits: Fits, design: Design, some: Ints, involved: Mask, coef: Floats, se: Floats
) -> None:
    """Makes a term that a finer category absorbs the aliased one, as a single fit does."""
    for rows in _patterns(involved.reshape(len(some), -1)) if len(some) else ():
        for fit in some[rows].tolist():
            estimate = fits.estimate(fit, design)
            if (np.isnan(estimate.solution.coef) == np.isnan(fits.coef[fit])).all():
                break  # nor will any other with these relations change
            assert estimate.covariance
            coef[fit] = estimate.solution.coef
            se[fit] = estimate.covariance.standard_errors(design.intercept)
