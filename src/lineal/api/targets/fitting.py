"""A fit for each of several targets. Those with the same rows share their passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lineal.api.assembly import model_notes, model_ranges
from lineal.api.fit import unwarned_fit
from lineal.data import arrays
from lineal.data.array_source import ArraySource
from lineal.design.array_design import TARGET, WEIGHTS, array_design
from lineal.design.dataset import Dataset
from lineal.design.design import STACKED, Design, title
from lineal.design.held_source import HeldSource
from lineal.design.key_columns import types_to_read
from lineal.design.layout import Layout
from lineal.design.selection import NothingUsable, RowCounts
from lineal.design.targets import digest, sharing_rows, target_roundings, with_targets
from lineal.errors import LinealError
from lineal.estimators.ols import OLS, ols_estimate
from lineal.estimators.targets import Solutions, shared_least_squares
from lineal.estimators.targets_pass import measured_corrections
from lineal.fitted.scales import inverse_of
from lineal.formula import functions
from lineal.jobs.input import Input
from lineal.jobs.inputs import array_input, check_terms
from lineal.jobs.job import Job
from lineal.linalg.arrays import Array, Floats
from lineal.model import Model
from lineal.notes import Note, Unavailable


@dataclass(frozen=True)
class SharedFits:
    """Least squares on shared rows. It holds none of them, and makes a model when asked."""

    design: Design
    counts: RowCounts
    ranges: Floats
    weighted: bool
    on_columns: Sequence[Note]
    solutions: Solutions
    corrections: Floats  # for a transformed target

    def design_of(self, row: int) -> Design:
        design = self.design
        return design if design.by_position else with_targets(design, [design.target.parts[row]])

    def model(self, row: int) -> Model:
        design, counts = self.design_of(row), self.counts
        estimate = ols_estimate(self.solutions.solution(row), design)
        if counts.missing and not design.by_position:
            read = {*design.types, *(shift.text for shift in design.shifts)}
            counts = replace(counts, missing={n: c for n, c in counts.missing.items() if n in read})
        notes = model_notes(design, estimate, counts, self.on_columns)
        correction = float(self.corrections[row])
        facts = counts.read, self.weighted, notes, correction, self.ranges
        return Model(design, estimate, *facts)

    def alike(self, rows: Sequence[int]) -> list[list[int]]:
        """Groups some of its rows by their notes, which only a target's form or gaps change."""
        if self.design.by_position:
            return [list(rows)]
        targets, gappy = self.design.target.parts, self.counts.missing
        plain = {
            row for row in rows if targets[row].kind == "name" and targets[row].value not in gappy
        }
        return [*filter(None, [sorted(plain)]), *([row] for row in rows if row not in plain)]


class _Place(NamedTuple):
    owner: SharedFits | Model | Unavailable
    row: int = 0  # among shared fits


class TargetFits(Sequence[Model | Unavailable]):
    """Each target's model, or why it has none."""

    def __init__(self, count: int) -> None:
        self.places = [_Place(Unavailable(""))] * count

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, place: Any) -> Any:
        owner, row = self.places[place]
        return owner.model(row) if isinstance(owner, SharedFits) else owner

    def shared(self) -> Iterator[tuple[SharedFits, dict[int, int]]]:
        """Yields each set of shared fits, with the place of the target of each row in use."""
        found: dict[int, tuple[SharedFits, dict[int, int]]] = {}
        for place, (owner, row) in enumerate(self.places):
            if isinstance(owner, SharedFits):
                found.setdefault(id(owner), (owner, {}))[1][row] = place
        return iter(found.values())

    def notes(self) -> Iterator[tuple[Note, list[int]]]:
        """Yields notes, each with the places of some targets that have it."""
        for owner, places in self.shared():
            for rows in owner.alike(list(places)):
                for note in owner.model(rows[0]).coded_notes:
                    yield note, [places[row] for row in rows]
        for place, (model, _) in enumerate(self.places):
            for note in model.coded_notes if isinstance(model, Model) else ():
                yield note, [place]

    def take(self, shared: SharedFits | None, places: Sequence[int]) -> list[int]:
        """Keeps the solved ones of the targets at these places, and returns the others."""
        if shared is None:
            return list(places)
        solved = shared.solutions.solved.tolist()
        for row, place in enumerate(places):
            if solved[row]:
                self.places[place] = _Place(shared, row)
        return [place for row, place in enumerate(places) if not solved[row]]

    def fit_alone(self, place: int, given: Input, name: str) -> None:
        try:
            self.places[place] = _Place(unwarned_fit(given))
        except NothingUsable as error:
            self.places[place] = _Place(Unavailable(str(error)))
        except LinealError as error:
            # It keeps its own type, which a caller may need.
            error.args = (f"For the target {name}: {error}",)
            raise


def _shares(job: Job) -> bool:
    return type(job.estimator) is OLS and not job.errors


def _shared_fits(given: Input, rounding: Floats) -> tuple[SharedFits | None, Dataset | None]:
    """Also returns the dataset, if it has usable rows."""
    try:
        dataset = given.dataset(OLS())
        solutions = shared_least_squares(dataset, rounding)
        layout: Layout = dataset.layout
    except NothingUsable:
        return None, None
    if solutions is None:
        return None, dataset
    design, corrections = layout.design, np.zeros(len(rounding))
    inverses = {row: inverse_of(target) for row, target in enumerate(design.target.parts)}
    for row, inverse in inverses.items():
        if inverse and not inverse.is_logarithm:
            root = solutions.residual_norm[row] / math.sqrt(solutions.shared.weight)
            corrections[row] = inverse.from_loss(root * root / 2)
    logged = {r: i for r, i in inverses.items() if i and i.is_logarithm and solutions.solved[r]}
    if logged:
        line = solutions.fitted(dataset.columns, rows := np.array(list(logged)))
        corrections[rows], swayed = measured_corrections(dataset, rows, line, [*logged.values()])
        solutions.solved[rows[swayed]] = False  # a fit of its own names the rows
    facts = layout.counts, model_ranges(layout), given.job.weights is not None, given.notes(layout)
    return SharedFits(design, *facts, solutions, corrections), dataset


def stacked_input(X: Any, Y: Array, job: Job, present: Array | None = None) -> Input:
    """Returns the input whose blocks hold all of Y, in the rows in which `present` has a value."""
    matrix = arrays.matrix(X)
    count, width = matrix.shape
    beside = {TARGET: np.zeros(count) if present is None else present, STACKED: Y}
    if job.weights is not None:
        beside[WEIGHTS] = arrays.vector(job.weights, "weights", count)
    check_terms(width, job)
    rounding = arrays.rounding_of(matrix), arrays.rounding_of(Y)
    design = array_design(width, job.intercept, WEIGHTS in beside, (), rounding)
    source = ArraySource(matrix, beside)
    return Input(job, lambda _: source, design, lambda: np.empty(0, np.intp))


def array_fits(X: Any, Y: Array, job: Job) -> TargetFits:
    """Fits each column of Y. Only those with gaps, or too few digits, are read again."""
    fits, left = TargetFits(count := Y.shape[1]), list(range(Y.shape[1]))
    rounding = np.full(count, arrays.rounding_of(Y))
    if _shares(job) and count > 1:
        shared = _shared_fits(stacked_input(X, Y, job), rounding)[0]
        left = fits.take(shared, left)
        patterns: dict[bytes, list[int]] = {}
        for place in left if job.missing == "drop" else ():
            if shared is None or shared.solutions.gappy[place]:
                patterns.setdefault(digest(np.isnan(Y[:, place])), []).append(place)
        for places in (each for key, each in patterns.items() if key and each[1:]):
            present = np.where(np.isnan(Y[:, places[0]]), np.nan, 0.0)
            given = stacked_input(X, Y[:, places], job, present)
            fits.take(_shared_fits(given, rounding[places])[0], places)
        left = [place for place in left if not isinstance(fits.places[place].owner, SharedFits)]
    for place in left:
        name = f"Y[:, {place}]"
        fits.fit_alone(place, array_input(X, np.ascontiguousarray(Y[:, place]), job), name)
    return fits


def table_fits(given: Input) -> TargetFits:
    """Fits each target of a cbind. What the shared passes leave reads the data only once more."""
    design, job, targets = given.design, given.job, given.design.target.parts
    fits, left = TargetFits(len(targets)), list(range(len(targets)))
    given, rounding = replace(given, notes=_once_for_levels(given.notes)), target_roundings(design)
    shares, gappy = _shares(job) and len(targets) > 1, False
    reads = set(functions.reads(design.target))
    if shares and not (gappy := not reads <= design.types.keys()):  # a lag has gaps of its own
        shared, dataset = _shared_fits(given, rounding)
        if not (gappy := dataset is None or not reads.isdisjoint(dataset.layout.counts.missing)):
            left = fits.take(shared, left)
    with ExitStack() as cleanup:
        source = given.source(job.estimator)
        if len(left) > 1 and not source.is_spread:
            source = source.numbering(None) if job.numbers_rows else source
            source = HeldSource(source, types_to_read(design), cleanup)

        def of(places: Sequence[int]) -> Input:
            own = with_targets(design, [targets[place] for place in places])
            return replace(given, source=lambda _: source, design=own)

        for places in sharing_rows(design, source) if gappy else ():
            if places[1:]:
                fits.take(_shared_fits(of(places), rounding[places])[0], places)
        for place in left:
            if not isinstance(fits.places[place].owner, SharedFits):
                fits.fit_alone(place, of([place]), title(targets[place]))
    return fits


def _once_for_levels(notes: Callable[[Layout], list[Note]]) -> Callable[[Layout], list[Note]]:
    """Notes on labels may read the data, and are the same for the same levels."""
    known: dict[tuple[tuple[str, ...], ...], list[Note]] = {}

    def remembered(layout: Layout) -> list[Note]:
        if (key := tuple(map(tuple, layout.design.levels))) not in known:
            known[key] = notes(layout)
        return known[key]

    return remembered
