"""Any of the losses and penalties, by minibatch SGD."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from lineal.design.dataset import Dataset
from lineal.errors import LinealError, counted, listed, option, quoted
from lineal.estimators.estimate import Estimate, Setting
from lineal.estimators.estimator import MOST_TERMS_WITHOUT_MATRIX, Estimator, Options
from lineal.estimators.ols import exact_fit_notes, gaussian_sigma, residual_error
from lineal.estimators.penalised.estimator import Penalised, penalised_estimate
from lineal.estimators.penalised.settings import ElasticNet
from lineal.estimators.pooled.settings import Pooling
from lineal.estimators.robust.estimator import with_noise
from lineal.estimators.robust.noise import Noise
from lineal.estimators.sgd.outcome import Outcome
from lineal.estimators.sgd.settings import SGD
from lineal.inference.distributions import maximum_log_likelihood
from lineal.notes import Note, Unavailable


@dataclass(frozen=True)
class StochasticGradient(Estimator):
    """Fits by minibatch SGD, under any noise or with a penalty."""

    settings: SGD
    noise: Noise = "gaussian"
    penalty: ElasticNet | None = None
    timed: bool = False  # whether the folds that choose alpha go forward in time
    chooser: Penalised | None = None  # what chose the penalty's alpha

    option = "solver"
    supports = frozenset({"noise", "penalty"})
    refusal = "SGD gives no standard errors, and takes its rows in one process"
    whole = True

    @classmethod
    def from_options(cls, options: Options) -> Self:
        if not isinstance(settings := options["solver"], SGD):
            raise LinealError(f"solver is {quoted(settings)}; it must be None or lineal.SGD().")
        if isinstance(options.get("penalty"), Pooling):
            raise LinealError(
                f"{option('solver')} does not go with pooling, which learns its strengths from "
                "the matrix of terms by terms that SGD avoids. Use the closed form, or ridge."
            )
        if "counts" in options:
            raise LinealError(
                f"{option('solver')} does not go with {option('counts')}: SGD would have to draw "
                "each copy of a row into a batch of its own. Use the closed form."
            )
        return cls(
            settings, options.get("noise", "gaussian"), options.get("penalty"), "time" in options
        )

    @property
    def all_levels(self) -> bool:  # type: ignore[override]
        return self.penalty is not None

    @property
    def on_device(self) -> bool:  # type: ignore[override]
        return self.settings.engine == "torch" and self.noise == "gaussian"

    @property
    def most_terms(self) -> int:
        return MOST_TERMS_WITHOUT_MATRIX

    def prepared(self, fit: Callable[[Estimator], Estimate]) -> Estimator:
        """Has the closed form choose alpha, since a path for each fold takes summaries."""
        if self.penalty is None or self.penalty.alpha is not None:
            return self
        chooser = Penalised(self.penalty, self.timed)
        alpha = float(fit(chooser).settings["alpha"])
        return replace(self, penalty=replace(self.penalty, alpha=alpha), chooser=chooser)

    def fit(self, dataset: Dataset) -> Estimate:
        from lineal.estimators.sgd.descent import descend  # which loads Numba

        outcome = descend(dataset, self.settings, self.noise, self.penalty)
        estimate = sgd_estimate(outcome, dataset.layout.design.names)
        folds = self.chooser.fold_settings if self.chooser else {}
        return replace(estimate, settings={**estimate.settings, **folds, **_given(self.settings)})


def _given(settings: SGD) -> dict[str, Setting]:
    """Returns the settings that are not at their defaults, as plain values that can be saved."""
    return {
        f"sgd_{field.name}": np.asarray(value).item()
        for field in fields(settings)
        if (value := getattr(settings, field.name)) != field.default
    }


def sgd_estimate(outcome: Outcome, names: list[str]) -> Estimate:
    """Returns the estimate of a run. `names` are those of the terms."""
    solution, epochs = outcome.solution, counted(len(outcome.history), "epoch")
    estimate = Estimate(
        "least squares",
        solution,
        gaussian_sigma(solution),
        maximum_log_likelihood(solution),
        residual_error(solution),
        covariance=Unavailable("SGD gives no standard errors"),
        leverage=Unavailable("a fit by SGD has no leverage"),
        intervals=Unavailable("the model was fitted by SGD"),
        projection=Unavailable("SGD does not solve least squares exactly"),
    )
    if outcome.penalty:
        estimate = penalised_estimate(solution, outcome.penalty)
    elif outcome.noise:
        estimate = with_noise(estimate, outcome.noise)
    # SGD's own verdict on convergence replaces the penalty's.
    remarks = [note for note in estimate.notes if note.code != "unconverged"]
    steps = {"batch_size": outcome.batch_size, "learning_rate": outcome.learning_rate}
    return replace(
        estimate,
        method=f"{estimate.method} by SGD ({epochs}, batches of {outcome.batch_size:,})",
        converged=not outcome.unconverged,
        settings={**estimate.settings, "solver": "sgd", **steps},
        history=outcome.history,
        notes=(*remarks, *_notes(outcome, names)),
    )


def _notes(outcome: Outcome, names: list[str]) -> Iterator[Note]:
    if outcome.unconverged:
        yield Note.warning(
            "unconverged",
            f"SGD did not converge in {counted(len(outcome.history), 'epoch')}: "
            f"{listed((names[term] for term in outcome.unconverged), 5)} had not converged. Allow "
            "more epochs, leave the settings at their defaults, or use the closed form.",
        )
    yield Note.remark(
        "method",
        "SGD builds no matrix of terms by terms, so it detects no aliasing, and standard "
        "errors, p-values, F and intervals are NaN. The closed form gives them.",
    )
    if outcome.solution.df_resid <= 0 and not outcome.penalty:
        yield Note.remark(
            "saturated",
            "There are no more rows than terms, so many fits are as good, and sigma is undefined.",
        )
    if not (outcome.penalty or outcome.noise):
        yield from exact_fit_notes(outcome.solution)
