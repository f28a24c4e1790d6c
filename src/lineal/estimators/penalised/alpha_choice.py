"""Which folds chose alpha. A fit reads this without importing the estimator."""

from collections.abc import Iterator

from lineal.design.design import Design
from lineal.errors import option
from lineal.estimators.estimate import Estimate
from lineal.notes import Note

SHUFFLED, FORWARD = "shuffled folds", "forward folds"


def alpha_notes(estimate: Estimate, design: Design) -> Iterator[Note]:
    """Advises forward folds if shuffled ones chose alpha, and a date is among the predictors."""
    if estimate.settings.get("alpha_by") == SHUFFLED and (date := design.date_predictor):
        yield Note.remark(
            "shuffled-alpha",
            "Alpha was chosen on shuffled folds, which mix earlier and later rows. If the model "
            f"is to predict later times, choose it on forward folds, with {option('time', date)}.",
        )
