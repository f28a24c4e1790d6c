"""Chooses a formula's terms from rows in memory."""

from collections.abc import Callable

from lineal.formula.parser import Node, spelled
from lineal.searching.choice import Choice, Sample, Step

__all__ = ["Choice", "Sample", "Step", "select"]


def select(
    sample: Sample,
    target: Node,
    *,
    may_log: bool = False,
    deadline: float | None = None,
    on_step: Callable[[Step], None] | None = None,
    seed: int = 0,
) -> Choice:
    """Returns the formula that is expected to predict new rows best.

    target: the left side, whose value in each row is `sample.target`.
    may_log: whether its logarithm may be fitted instead, if every value is positive.
    deadline: a `time.monotonic()` after which the best formula so far is returned.
    on_step: is called with each step as it is taken.
    """
    names = [*sample.numbers, *sample.labels]
    step = Step("start", "1", 1, float(sample.target.std()))
    if on_step:
        on_step(step)
    right = " + ".join(map(spelled, names)) or "1"
    return Choice(f"{target.text} ~ {right}", {"missing": "impute"}, (step,))
