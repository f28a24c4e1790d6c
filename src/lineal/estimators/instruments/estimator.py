"""The estimator, and what it says of its instruments."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, counted, listed
from lineal.estimators.coarser_terms import with_absorbed_aliased
from lineal.estimators.estimate import Estimate, InstrumentTests
from lineal.estimators.estimator import Estimator, Options
from lineal.estimators.huge_rows import with_true_residuals
from lineal.estimators.instruments.products import products_of
from lineal.estimators.instruments.second_stage import rounding_error, second_stage
from lineal.estimators.instruments.split import split_of
from lineal.estimators.instruments.stages import Stages
from lineal.estimators.instruments.testing import WEAK, Testing
from lineal.estimators.least_squares import too_wide_a_range, total_moments
from lineal.estimators.ols import classical_estimate, exact_fit_notes
from lineal.estimators.solution_notes import factorisation_notes
from lineal.execution.threads import blas_for
from lineal.formatting import number
from lineal.inference.choice import RobustErrors, robust_errors
from lineal.linalg.backends.choice import suits_kernels
from lineal.linalg.block import NotFinite
from lineal.linalg.moments import Moments
from lineal.linalg.origin import Origin, central_origin, extended_origin
from lineal.linalg.solution import PROMISED_ERROR, Factorisation, correct_digits
from lineal.notes import Note, Unavailable


@dataclass(frozen=True)
class TwoStage(Estimator):
    """Two-stage least squares, after any absorbed effects are taken off."""

    option = "instruments"
    supports = frozenset({"absorbed", "se", "cluster", "client", "counts"})
    refusal = "two-stage least squares has a closed form, with squared loss and no penalty"

    errors: RobustErrors | None = None
    kind: str = "classical"
    absorbs: bool = False

    @classmethod
    def from_options(cls, options: Options) -> Self:
        kind = "cluster" if "cluster" in options else options.get("se", "classical")
        return cls(robust_errors(options), kind, "absorbed" in options)

    def fit(self, dataset: Dataset) -> Estimate:
        return self.regression(dataset)[1]

    def regression(self, dataset: Dataset) -> tuple[Dataset, Estimate]:
        within = None
        if self.absorbs:
            from lineal.estimators.absorb.routes import within_effects  # which loads LLVM

            dataset = within = within_effects(dataset)
        with blas_for(dataset.cells_in_memory, dataset.sample().rough_terms):
            stages = _stages(dataset, within.moments if within else None)
            if len(stages.unidentified):
                raise _unidentified(stages, dataset.layout.design.names)
            tested, stages, solution = _refined(dataset, stages)
            split = stages.split
            absorbed = within.absorbed_degrees(solution) if within else 0
            design = split.model.design
            solution = with_absorbed_aliased(design, replace(solution, absorbed=absorbed))
            estimate = self._estimate(tested, stages, solution, within.aliased if within else [])
            if within:
                design, estimate = within.finished(estimate, design, split.kept)
                if np.isin(within.aliased, split.instruments).all():  # which are not terms
                    spare = {note for note in within.notes if note.code == "aliased"}
                    notes = tuple(note for note in estimate.notes if note not in spare)
                    estimate = replace(estimate, notes=notes)
            layout = replace(split.model, design=design)
            return second_stage(dataset, stages, solution, layout), estimate

    def _estimate(
        self, dataset: Dataset, stages: Stages, solution: Factorisation, absorbed: list[int]
    ) -> Estimate:
        """Returns the estimate with its tests and notes.

        The `absorbed` columns have a note from the effects.
        """
        names, split = dataset.layout.design.names, stages.split
        testing = Testing(dataset, stages, solution.absorbed, self.errors, self.kind)
        endogenous = [names[i] for i in split.endogenous]
        first_stages = dict(zip(endogenous, testing.first_stages, strict=True))
        terms = np.flatnonzero(np.isin(split.kept, absorbed)).tolist()
        notes = [
            *factorisation_notes(solution, split.model.design, terms),
            *exact_fit_notes(solution),
        ]
        notes += [*_idle_notes(stages, names), *_weak_notes(testing, endogenous)]
        if self.errors and (error := rounding_error(stages, solution)) > PROMISED_ERROR:
            notes.append(_few_digits(error))
        return replace(
            classical_estimate(solution, tuple(notes)),
            method="two-stage least squares",
            loglik=Unavailable("two-stage least squares maximises no likelihood"),
            leverage=Unavailable("two-stage least squares has no leverage"),
            projection=Unavailable("two-stage least squares does not minimise the residuals"),
            settings={self.option: True},
            instruments=InstrumentTests(first_stages, testing.overidentification()),
        )


def _stages(dataset: Dataset, at_hand: Moments | None) -> Stages:
    """Solves both stages, from one float64 pass if that keeps the promised digits.

    A small job can afford more. Sums that are `at_hand` stand in for that pass.
    """

    def solved(origin: Origin, moments: Moments | None = None) -> Stages:
        moments = moments or total_moments(dataset, origin)
        return Stages(products_of(dataset, origin, moments), split_of(dataset.layout))

    origin = central_origin(first := dataset.sample(), dataset.intercept)
    if not dataset.cells_in_memory or suits_kernels(dataset.cells_in_memory):
        with suppress(NotFinite):
            if (stages := solved(origin, at_hand)).solution.error <= PROMISED_ERROR / 2:
                return stages
    try:
        return solved(extended_origin(first, origin.shift))
    except NotFinite:
        raise too_wide_a_range() from None


def _refined(dataset: Dataset, stages: Stages) -> tuple[Dataset, Stages, Factorisation]:
    """Returns the rows and the stages for the tests, and the solution.

    Beside huge rows, the former two are of the residuals, which changes no test.
    """
    rounds = [(dataset, stages)]

    def refit(left: Dataset) -> Factorisation:
        rounds.append((left, _stages(left, None)))
        return rounds[-1][1].solution

    solution = with_true_residuals(dataset, stages.solution, refit, stages.split.kept)
    return *rounds[-1], solution


def _adding_nothing(stages: Stages, names: list[str]) -> str:
    effects = "the absorbed effects, " if stages.split.model.design.absorbed else ""
    idle, verb = listed(names[i] for i in stages.idle), "add" if len(stages.idle) > 1 else "adds"
    return f"{idle} {verb} nothing to {effects}the exogenous terms and the other instruments"


def _unidentified(stages: Stages, names: list[str]) -> LinealError:
    split = stages.split
    aliased = split.kept[np.isnan(stages.solution.coef)]
    needing = np.setdiff1d(split.endogenous, np.setdiff1d(aliased, stages.unidentified))
    if stages.excluded >= len(needing):
        return LinealError(
            f"The instruments ({listed(names[i] for i in split.instruments)}) do not move "
            f"{listed(names[i] for i in stages.unidentified)} apart from the other terms, so the "
            "model is not identified. Add an instrument that does."
        )
    usable = listed(names[i] for i in np.setdiff1d(split.instruments, stages.idle))
    has = f"{counted(stages.excluded, 'instrument')} ({usable})" if usable else "no instrument"
    why = f", since {_adding_nothing(stages, names)}" if len(stages.idle) else ""
    return LinealError(
        f"Too few instruments: the model has {counted(len(needing), 'endogenous column')} "
        f"({listed(names[i] for i in needing)}) and {has}{why}. Give at least one for each."
    )


def _idle_notes(stages: Stages, names: list[str]) -> Iterator[Note]:
    if len(stages.idle):
        text = f"Left out {counted(len(stages.idle), 'instrument')}: "
        yield Note.warning("idle-instruments", f"{text}{_adding_nothing(stages, names)}.")


def _weak_notes(testing: Testing, endogenous: list[str]) -> Iterator[Note]:
    if testing.df <= 0:
        yield Note.warning(
            "saturated-first-stage",
            "The first stage passes through every row, so the estimate is that of least squares, "
            "with all its bias. Use fewer instruments.",
        )
    strengths = {endogenous[i]: testing.strength(i) for i in testing.estimated.tolist()}
    if weak := [f"{number(f, 3)} for {name}" for name, f in strengths.items() if f < WEAK]:
        test = "conditional F (Sanderson-Windmeijer)" if len(strengths) > 1 else "first-stage F"
        yield Note.warning(
            "weak-instruments",
            f"The instruments are weak: the {test} is {listed(weak)}, which is below {WEAK}. The "
            "estimates may lean towards those of least squares, and their intervals be too narrow. "
            "Find stronger instruments, or drop those that add little.",
        )


def _few_digits(error: float) -> Note:
    return Note.warning(
        "digits",
        "The target or an endogenous term is so large beside what varies in it that rounding "
        f"shows: trust about {counted(correct_digits(error), 'digit')} of the robust errors. "
        "Centre those columns.",
    )
