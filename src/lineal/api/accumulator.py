"""`lineal.Accumulator`: a fit that grows batch by batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct

from lineal.api.assembly import model_notes
from lineal.api.options import refuse_options
from lineal.api.resumed import summary_behind
from lineal.api.running_summary import RunningSummary, SavedSummary
from lineal.data.faults import stray_note
from lineal.data.table import Table
from lineal.design.label_checks import label_notes
from lineal.design.selection import NothingUsable, RowCounts
from lineal.errors import LinealError, warn
from lineal.estimators.estimator import most_terms
from lineal.estimators.least_squares import total_moments
from lineal.estimators.ols import ols_estimate
from lineal.estimators.penalised.estimator import Penalised, penalised_estimate
from lineal.estimators.penalised.fit import fit_to_sums
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.retransformation import assumed_correction
from lineal.export.document import Count, read_document, require, write_document
from lineal.files import PathOrFile
from lineal.fitted.scales import inverse_of
from lineal.formula import functions
from lineal.formula.parser import FormulaError, parse_formula
from lineal.jobs.input import Input
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job
from lineal.linalg.block import NotFinite
from lineal.linalg.normal_equations import solve_extended
from lineal.linalg.origin import central_origin, extended_origin
from lineal.linalg.solution import Solution
from lineal.model import Model
from lineal.notes import Note, by_severity, warn_of_notes

VERSION = 2
_USE_FIT = "Use lineal.fit, which streams a list of files."
_REFUSALS = {
    **dict.fromkeys(
        ("se", "cluster", "lags", "noise", "quantile", "spread", "solver"),
        f"that goes through the rows again, and an accumulator keeps none. {_USE_FIT}",
    ),
    **dict.fromkeys(("time", "panel"), f"its sums have no order. {_USE_FIT}"),
    "counts": "it counts the rows that it is given. Repeat the rows, or give add() weights=.",
    "where": "it uses every row that it is given. Filter each batch first.",
    "missing": f"it drops a row that misses a value, as it keeps none to fill later. {_USE_FIT}",
    "client": "it sums in this process. Make one on each worker, and merge them.",
    **dict.fromkeys(("weights", "as_is"), "that is for each batch. Give it to add()."),
    "penalty": "the sums serve any penalty. Give it to fit().",
    "intercept": "that is for all the batches. Give it to Accumulator().",
}
_HUGE = 1e10  # times a typical target
_HUGE_ROW = Note.warning(
    "digits",
    "Some rows are so much larger than the rest that the others' residuals may be lost in the "
    "sums, so the fit may only look exact. Correct those rows, or use lineal.fit.",
)
_GAUSSIAN_FACTOR = Note.remark(
    "gaussian-factor",
    "An accumulator keeps no rows, so predictions in the target's own units assume Gaussian "
    "noise, and outliers can bias them. lineal.fit measures the factor.",
)


class _SavedAccumulator(Struct):
    formula: str | None
    intercept: bool
    weighted: bool
    rows_read: Count
    weightless: Count
    missing: dict[str, Count]
    summary: SavedSummary | None


class Accumulator:
    """A least-squares fit that grows batch by batch.

    It keeps only sums, in extended precision, so its model is that of one fit to all the rows,
    however they were split or ordered. A batch that is refused leaves it unchanged.

    Args:
        formula: The formula for batches that are tables. Leave it out to add arrays X and y.
        intercept: Whether a fit on arrays has an intercept.
        **others: Any other option of `lineal.fit` is refused, with the reason.

    Examples:
        >>> running = Accumulator("y ~ x")
        >>> running.add({"x": [0, 1], "y": [1, 3]}).add({"x": [2], "y": [5]}).fit().coef
        array([1., 2.])
    """

    def __init__(
        self, formula: str | None = None, *, intercept: bool = True, **others: Any
    ) -> None:
        refuse_options("Accumulator", others, _REFUSALS, ["formula", "intercept"])
        if formula is not None:
            _check_formula(formula)
        self.formula, self.intercept = formula, bool(intercept)
        self._summary: RunningSummary | None = None
        self._counts, self._weighted = RowCounts(), False

    @property
    def n(self) -> int:
        """The number of rows used so far."""
        return self._counts.used

    def add(
        self, data: Any, y: Any = None, *, weights: Any = None, as_is: bool = False, **others: Any
    ) -> "Accumulator":
        """Add a batch of rows, and return this accumulator.

        Args:
            data: A table or a file if there is a formula, and otherwise the array X.
            y: The target, if there is no formula.
            weights: As for `lineal.fit`.
            as_is: As for `lineal.fit`.
        """
        refuse_options("Accumulator.add", others, _REFUSALS, ["y", "weights", "as_is"])
        if (y is None) == (self.formula is None):
            raise LinealError(
                "Use add(table) with Accumulator(formula), or add(X, y) without a formula."
            )
        known = self._summary.design if self._summary else None
        job = Job(
            self.intercept,
            weights,
            as_is=as_is,
            in_batches=True,
            like=None if known is None or known.by_position else known,
        )
        target = self.formula if y is None else y
        summary, counts = with_input(data, target, job, _summarise)
        return self._absorb(summary, counts, weights is not None)

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of another accumulator, which stays as it is, and return this one."""
        if not isinstance(other, Accumulator):
            raise LinealError(f"merge takes an Accumulator, not a {type(other).__name__}. Use add.")
        if (
            other._summary
            and self._summary is None
            and (self.formula, self.intercept) != (other.formula, other.intercept)
        ):
            raise LinealError("The accumulators have different formulas. Give both the same.")
        return self._absorb(other._summary, other._counts, other._weighted)

    def _absorb(
        self, summary: RunningSummary | None, counts: RowCounts, weighted: bool
    ) -> "Accumulator":
        if summary and self._summary:
            summary = self._summary.added(summary, most_terms())
        self._summary, self._counts = summary or self._summary, self._counts + counts
        self._weighted |= weighted
        return self

    def fit(self, penalty: ElasticNet | None = None, **others: Any) -> Model:
        """Return the model of the rows so far.

        Args:
            penalty: A `Ridge`, `Lasso` or `ElasticNet` with a given `alpha`. An accumulator has no
                folds with which to choose one.
        """
        refuse_options("Accumulator.fit", others, _REFUSALS, ["penalty"])
        model = self._unwarned_fit(penalty)
        warn_of_notes(model.coded_notes)
        return model

    def _unwarned_fit(self, penalty: ElasticNet | None = None) -> Model:
        if isinstance(penalty, Pooling):
            raise LinealError(
                "lineal.Pooling() takes its intervals from folds of the rows, and an accumulator "
                "keeps none. Use lineal.fit, or lineal.Ridge() with a given alpha."
            )
        if penalty is not None and not Penalised.from_options({"penalty": penalty}).penalty.alpha:
            raise LinealError("An accumulator keeps no folds to choose alpha from. Give alpha.")
        if self._summary is None:
            raise self._counts.nothing_usable("the accumulator")
        summary = self._summary.in_order()
        design, sums = summary.design, (summary.moments, summary.origin)
        on_labels = label_notes(design, _PastRows()) if design.factors else ()
        on_columns = [Note.warning("columns", text) for text in on_labels]
        if penalty:
            design = replace(design, all_levels=True)
            estimate = penalised_estimate(*fit_to_sums(*sums, design.columns, penalty))
        else:
            estimate = ols_estimate(solve_extended(*sums, design.columns, summary.rounding), design)
        notes = [*model_notes(design, estimate, self._counts, on_columns)]
        if not penalty and _may_hide_residuals(estimate.solution, float(summary.origin.shift[-1])):
            notes.append(_HUGE_ROW)
        if (inverse := inverse_of(design.target)) and inverse.is_logarithm:
            notes.append(_GAUSSIAN_FACTOR)
        facts = self._counts.read, self._weighted, by_severity(notes)
        return Model(
            design, estimate, *facts, assumed_correction(estimate, inverse), summary.ranges
        )

    def save(self, path: PathOrFile) -> None:
        """Write the sums as JSON, to a path or an open file. `load` reads them back exactly."""
        counts, summary = self._counts, self._summary.saved() if self._summary else None
        facts = self._weighted, counts.read, counts.weightless, dict(counts.missing)
        saved = _SavedAccumulator(self.formula, self.intercept, *facts, summary)
        write_document(path, "accumulator", VERSION, saved)

    @classmethod
    def load(cls, path: PathOrFile) -> "Accumulator":
        """Read an accumulator that `save` wrote, from a path or an open file."""

        def build(saved: _SavedAccumulator) -> "Accumulator":
            summary = RunningSummary.restored(saved.summary) if saved.summary else None
            used = summary.moments.rows if summary else 0
            require(saved.rows_read >= used + saved.weightless, "its counts are impossible")
            counts = RowCounts(saved.rows_read, used, saved.weightless, saved.missing)
            loaded = cls(saved.formula, intercept=saved.intercept)
            return loaded._absorb(summary, counts, saved.weighted)

        reader = _SavedAccumulator, build  # version 1 lacks only keys that have a default
        return read_document(path, "accumulator", {1: reader, VERSION: reader})

    def __repr__(self) -> str:
        return f"<Accumulator({self.formula!r}) of {self.n:,} rows>"


def resumed(model: Model, rounding: float) -> Accumulator:
    """As if it had been given the rows of a least-squares fit on arrays of that precision."""
    counts = RowCounts(model.rows_read, model.n, model.rows_read - model.n)
    empty = Accumulator(intercept=model.design.intercept)
    return empty._absorb(summary_behind(model, rounding), counts, model.weighted)


def _may_hide_residuals(solution: Solution, typical_target: float) -> bool:
    """Whether a fit looks exact, and some targets are so huge that others' residuals are lost."""
    exact = solution.df_resid > 0 and not solution.residual_norm
    return exact and solution.explained_norm > _HUGE * abs(typical_target) > 0


class _PastRows:
    """Stands for the rows, which are gone, when their labels are checked."""

    takes_options = False
    case = "keep"  # add() has checked it

    def place_of_rarer(self, name: str, labels: Sequence[str]) -> str:
        return "In the batches so far"


def _check_formula(formula: str) -> None:
    if not isinstance(formula, str):
        raise LinealError("Accumulator takes a formula, or nothing. Give rows to add().")
    try:
        sides = parse_formula(formula) if "~" in formula else ()
        for side in filter(None, sides[2:]):
            raise FormulaError(
                "An accumulator keeps the sums of ordinary least squares, and so takes neither "
                "effects nor instruments after a |. Write an effect as factor(firm), or use "
                "lineal.fit, which streams a list of files.",
                side.at,
            )
        for side in filter(None, sides):
            for node in filter(functions.is_shift, side.walk()):
                raise FormulaError(
                    f"{node.value}() needs earlier rows, which an accumulator does not keep. Make "
                    "it a column, or use lineal.fit, which streams a list of files.",
                    node.at,
                )
            for node in filter(functions.learns, side.walk()):
                raise FormulaError(
                    f"{node.value}() learns from all the rows first, which an accumulator never "
                    "has. Write fixed arithmetic, such as x + I(x^2), or use lineal.fit, which "
                    "streams a list of files.",
                    node.at,
                )
    except FormulaError as error:
        raise error.pointing(formula) from None


def _summarise(given: Input) -> tuple[RunningSummary | None, RowCounts]:
    dataset = given.dataset(given.job.estimator)
    try:
        sample = dataset.sample()
    except NothingUsable as empty:
        return None, empty.counts
    origin = extended_origin(sample, central_origin(sample, dataset.intercept).shift)
    try:
        moments = total_moments(dataset, origin)
    except NotFinite:
        raise LinealError(
            "The batch's values span too many orders of magnitude. Rescale them."
        ) from None
    layout, rounding = dataset.layout, np.broadcast_to(dataset.rounding, len(origin.shift)).copy()
    design, keep_case = layout.design, False
    if isinstance(table := dataset.source, Table):
        ordered = any(kind.order is not None for kind in design.types.values())
        keep_case = table.case == "keep" or ordered
        if table.strays:
            warn(stray_note(table.strays))
    found = RunningSummary(design, origin, moments, rounding, layout.ranges, keep_case)
    found.check_case()
    return found, layout.counts
