"""Notes that any model may need, whatever estimated it."""

from collections.abc import Iterator, Sequence

from lineal.design.design import Design
from lineal.errors import listed
from lineal.estimators.retransformation import Sway
from lineal.fitted.scales import inverse_of
from lineal.formula.functions import is_shift
from lineal.linalg.solution import Solution
from lineal.notes import Note
from lineal.place import describe_places

_LONG_SERIES = 30  # periods; the bias of a lagged target falls as their reciprocal


def design_notes(design: Design, solution: Solution) -> Iterator[Note]:
    """Yields the notes that follow from the formula: on F, on R² and on the predictions' scale."""
    if design.absorbed and not solution.rank:
        yield Note.remark("no-terms", "With no term beside the effects, F is undefined.")
    elif solution.rank == design.intercept:
        yield Note.remark("no-terms", "With no term beside the intercept, F is undefined.")
    if not design.intercept and not design.absorbed:
        text = "Without an intercept, R² is uncentred, and not comparable with the usual one."
        yield Note.remark("uncentred", text)
    yield from _nickell_notes(design, solution)
    target = design.target
    if not inverse_of(target):
        if target.kind != "name":
            yield Note.remark("scale", f"Predictions stay on the formula's scale, {target.text}.")
    elif target.parts[0].kind != "name":
        text = f"Predictions are of {target.parts[0].text}: only the {target.value} is undone."
        yield Note.remark("scale", text)


def _nickell_notes(design: Design, solution: Solution) -> Iterator[Note]:
    """Warns of a lagged target beside the effects of short series."""
    if not design.effects or (design.panel,) not in design.absorbed:
        return
    series = len(design.effects.each[design.absorbed.index((design.panel,))].estimates)
    exogenous = (variable for t in design.terms if t not in design.endogenous for variable in t)
    shifts = (node for variable in exogenous for node in variable.walk() if is_shift(node))
    lagged = next((n for n in shifts if {*design.target.columns} <= {*n.columns}), None)
    if lagged and (periods := solution.rows / series) < _LONG_SERIES:
        yield Note.warning(
            "nickell",
            f"{lagged.text} beside the effects of {design.panel} has Nickell's bias: with about "
            f"{periods:.0f} periods in each series, its coefficient tends to be too low, and the "
            "others are biased with it. More series do not help. Take first differences, and "
            "instrument the lag with an earlier one.",
        )


def sway_notes(sways: Sequence[Sway]) -> Iterator[Note]:
    """Names the rows that alone move the factor from the median to the mean."""
    if sways:
        largest = sorted(sways, key=lambda sway: -abs(sway.ratio - 1))
        changes = (f"{s.ratio - 1:+.0%} without {describe_places([s.place])}" for s in largest)
        yield Note.warning(
            "swayed",
            "Predictions are scaled to give the training rows their true total, and that factor "
            f"would change by {listed(changes, 3)}. Check for a wrong value there.",
        )
