"""`lineal.Accumulator`: a fit that grows batch by batch."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.blocks import NotFinite
from lineal.design import functions
from lineal.design.array_rows import ArrayRows
from lineal.design.design import Design
from lineal.design.label_checks import label_notes
from lineal.design.syntax import FormulaError, parse_formula
from lineal.design.tally import NothingUsable, Tally
from lineal.errors import LinealError, warn
from lineal.files import AnyPath
from lineal.fitting.inputs import Input, with_input
from lineal.fitting.job import Job, check_penalty, most_terms
from lineal.fitting.resumed import summary_behind
from lineal.fitting.running_summary import RunningSummary
from lineal.model import notes
from lineal.model.absorption import with_absorbed_aliased
from lineal.model.document import Document, optional, read_document, require, typed, write_document
from lineal.model.model import Model
from lineal.model.scales import inverse_of
from lineal.moments.origin import central_origin, extended_origin
from lineal.solvers.least_squares import total_moments
from lineal.solvers.normal_equations import solve_extended
from lineal.solvers.penalised.fit import fit_to_sums
from lineal.solvers.penalised.settings import ElasticNet
from lineal.solvers.retransformation import assumed_correction
from lineal.sources.options import File
from lineal.sources.table import Table

VERSION = 2


class Accumulator:
    """Add batches as they arrive, merge other accumulators, and fit at any time.

    It keeps only sums, in extended precision, so the model is that of one fit on all the rows,
    however they were split or ordered. A batch that is refused leaves it unchanged.

    >>> running = Accumulator("y ~ x")
    >>> running.add({"x": [0, 1], "y": [1, 3]}).add({"x": [2], "y": [5]}).fit().coef
    array([1., 2.])
    """

    def __init__(self, formula: str | None = None, *, intercept: bool = True) -> None:
        if formula is not None:
            _check_formula(formula)
        self.formula, self.intercept = formula, bool(intercept)
        self._summary: RunningSummary | None = None
        self._tally, self._weighted = Tally(), False

    @property
    def n(self) -> int:
        """Rows used so far."""
        return self._tally.used

    def add(
        self, data: Any, y: Any = None, *, weights: Any = None, as_is: bool = False
    ) -> "Accumulator":
        """A table or file for the formula or, without a formula, X and y."""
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
            like=known if isinstance(known, Design) else None,
        )
        target = self.formula if y is None else y
        summary, tally = with_input(data, target, job, lambda source: _summarise(source, job))
        return self._absorb(summary, tally, weights is not None)

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Take in the rows of another, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise LinealError(f"merge takes an Accumulator, not a {type(other).__name__}. Use add.")
        if (
            other._summary
            and self._summary is None
            and (self.formula, self.intercept) != (other.formula, other.intercept)
        ):
            raise LinealError("The accumulators have different formulas. Give both the same.")
        return self._absorb(other._summary, other._tally, other._weighted)

    def _absorb(
        self, summary: RunningSummary | None, tally: Tally, weighted: bool
    ) -> "Accumulator":
        if summary and self._summary:
            summary = self._summary.added(summary, most_terms())
        total = copy.deepcopy(self._tally)
        total.add(tally)
        self._summary, self._tally = summary or self._summary, total
        self._weighted |= weighted
        return self

    def fit(self, penalty: ElasticNet | None = None) -> Model:
        """The model of the rows so far. A penalty needs its alpha, since there are no folds."""
        check_penalty(penalty)
        if penalty and penalty.alpha is None:
            raise LinealError("An accumulator keeps no folds to choose alpha from. Give alpha.")
        if self._summary is None:
            raise self._tally.nothing_usable("the accumulator")
        summary = self._summary
        if isinstance(summary.design, Design):
            summary = summary.with_levels(summary.design.ordered_levels())
        design = summary.design
        on_labels = list(label_notes(design, _PastRows())) if isinstance(design, Design) else []
        if penalty:
            design = replace(design, all_levels=True) if isinstance(design, Design) else design
            solution = fit_to_sums(summary.moments, summary.origin, design.columns, penalty)
        else:
            solution = solve_extended(
                summary.moments, summary.origin, design.columns, summary.rounding
            )
            solution = with_absorbed_aliased(design, solution)
        urgent = [*self._tally.notes(), *on_labels, *notes.warnings_for(design, solution)]
        for note in urgent:
            warn(note)
        remarks = (*urgent, *notes.remarks_for(design, solution))
        if (inverse := inverse_of(design.target)) and inverse.is_logarithm:
            remarks += (
                "An accumulator keeps no rows, so predictions in the target's own units assume "
                "Gaussian noise, and outliers can bias them. lineal.fit measures the factor.",
            )
        facts = self._tally.read, self._weighted, remarks, None
        return Model(
            design, solution, *facts, assumed_correction(solution, inverse), summary.ranges
        )

    def save(self, path: AnyPath) -> None:
        """Write JSON that `Accumulator.load` reads back bit for bit."""
        content = {
            "formula": self.formula,
            "intercept": self.intercept,
            "weighted": self._weighted,
            "rows_read": self._tally.read,
            "weightless": self._tally.weightless,
            "missing": self._tally.missing,
            "summary": self._summary and self._summary.fields(),
        }
        write_document(path, "accumulator", VERSION, content)

    @classmethod
    def load(cls, path: AnyPath) -> "Accumulator":
        def build(content: Document) -> "Accumulator":
            loaded = cls(
                optional(content["formula"], str), intercept=typed(content["intercept"], bool)
            )
            fields = optional(content["summary"], dict)
            summary = None if fields is None else RunningSummary.from_fields(fields)
            read, weightless = typed(content["rows_read"], int), typed(content["weightless"], int)
            missing = {name: typed(n, int) for name, n in typed(content["missing"], dict).items()}
            tally = Tally(
                read, summary.moments.rows if summary else 0, weightless, Counter(missing)
            )
            require(read >= tally.used + weightless >= tally.used, "its counts are impossible")
            return loaded._absorb(summary, tally, typed(content["weighted"], bool))

        return read_document(path, "accumulator", VERSION, build)

    def __repr__(self) -> str:
        return f"<Accumulator({self.formula!r}) of {self.n:,} rows>"


def resumed(model: Model, rounding: float) -> Accumulator:
    """As if it had been given the rows of a least-squares fit on arrays of that precision."""
    tally = Tally(model.rows_read, model.n, model.rows_read - model.n)
    empty = Accumulator(intercept=model.design.intercept)
    return empty._absorb(summary_behind(model, rounding), tally, model.weighted)


class _PastRows(Table):
    """Stands for the rows, which are gone, when their labels are checked."""

    def __init__(self) -> None:
        self.options, self.rows_in_memory = File((), case="keep"), 1  # add() checked the case

    def place_of_rarer(self, name: str, labels: Sequence[str]) -> str:
        return "In the batches so far"


def _check_formula(formula: str) -> None:
    if not isinstance(formula, str):
        raise LinealError("Accumulator takes a formula, or nothing. Give rows to add().")
    try:
        for side in parse_formula(formula) if "~" in formula else ():
            for node in filter(functions.learns, side.walk()):
                raise FormulaError(
                    f"{node.value}() learns from all the rows first, which an accumulator never "
                    "has. Write fixed arithmetic, such as x + I(x^2), or use lineal.fit, which "
                    "streams a list of files.",
                    node.at,
                )
    except FormulaError as error:
        raise error.pointing(formula) from None


def _summarise(source: Input, job: Job) -> tuple[RunningSummary | None, Tally]:
    rows = source.rows(job)
    try:
        first = rows.first()
    except NothingUsable as empty:
        return None, empty.tally
    origin = extended_origin(first, central_origin(first, rows.intercept).shift)
    try:
        moments = total_moments(rows, origin)
    except NotFinite:
        raise LinealError(
            "The batch's values span too many orders of magnitude. Rescale them."
        ) from None
    rounding = np.broadcast_to(rows.rounding, len(origin.shift)).copy()
    if isinstance(rows, ArrayRows):
        return RunningSummary(rows.design, origin, moments, rounding, rows.ranges), rows.tally
    design = rows.design_as_found()
    keep_case = rows.table.options.case == "keep" or any(
        k.order is not None for k in design.types.values()
    )
    found = RunningSummary(design, origin, moments, rounding, rows.ranges, keep_case)
    # Sorted, since threads find levels in any order.
    return found.with_levels(found.checked_levels()), rows.tally
