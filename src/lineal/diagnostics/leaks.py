"""Whether the target is a sum of its predictors, and so was probably computed from them."""

from lineal.diagnostics.exact_sum import WeightedSum, exact_sum
from lineal.diagnostics.scan import Scan
from lineal.fitted.scales import inverse_of
from lineal.formatting import significant
from lineal.formula.parser import spelled

_ROUNDING = 1e-4  # of the target's spread: what a total that was rounded may leave
_SPARE_ROWS = 10
_MOST_PARTS = 8


def leak_equation(scan: Scan) -> str | None:
    """Returns an equation that the sample obeys, in the raw columns, whatever the model did."""
    target, actual = scan.model.design.target, scan.sample["actual"]
    columns = {name: x for name, x in scan.inputs.items() if x.dtype != object}
    sides = {target.text: actual}
    if inverse := inverse_of(target):
        sides[target.parts[0].text] = inverse.quantile(actual)
    for name, values in sides.items():
        if found := exact_sum(columns, values, _ROUNDING, _SPARE_ROWS):
            return f"{name} = {_written(found)}"
    return None


def _written(found: WeightedSum) -> str:
    parts = [_part(slope, spelled(name)) for name, slope in found.slopes.items()]
    if found.constant:
        parts.append(_part(found.constant, ""))
    shown = " ".join(parts[:_MOST_PARTS]).removeprefix("+ ")
    return shown + (" + ..." if len(parts) > _MOST_PARTS else "")


def _part(slope: float, name: str) -> str:
    size = f"{abs(slope):.4g}"
    term = size if not name else name if significant(abs(slope), 4) == 1 else f"{size} × {name}"
    return f"{'+' if slope > 0 else '−'} {term}"
