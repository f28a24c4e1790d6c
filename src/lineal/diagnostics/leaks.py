"""Whether the target is a sum of its predictors, and so was probably computed from them."""

import numpy as np

from lineal.diagnostics.scan import Scan
from lineal.fitted.scales import inverse_of
from lineal.formatting import significant
from lineal.formula.parser import spelled
from lineal.linalg.arrays import Floats

_ROUNDING = 1e-4  # of the target's spread: what a total that was rounded may leave
_SPARE_ROWS = 10
_MOST_PARTS = 8


def exact_sum(scan: Scan) -> str | None:
    """An equation that the sample obeys. The columns are taken raw, whatever the model did."""
    target, actual = scan.model.design.target, scan.sample["actual"]
    columns = {name: x for name, x in scan.inputs.items() if x.dtype != object}
    sides = [(target.text, actual)]
    if inverse := inverse_of(target):
        sides.append((target.parts[0].text, inverse.quantile(actual)))
    found = (_equation(name, values, columns) for name, values in sides if columns)
    return next(filter(None, found), None)


@np.errstate(all="ignore")
def _equation(name: str, target: Floats, columns: dict[str, Floats]) -> str | None:
    table = np.column_stack([*columns.values(), target])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < len(columns) + _SPARE_ROWS:
        return None
    means, ranges = table.mean(axis=0), np.ptp(table, axis=0)
    if not ranges[-1] or not np.isfinite([means, ranges]).all():
        return None
    ranges[ranges == 0] = 1.0
    table = (table - means) / ranges
    x, y = table[:, :-1], table[:, -1]
    coef = np.linalg.lstsq(x, y, rcond=1e-10)[0]
    # Beside the usual spread, since one wild row can make any fit look exact.
    spread = np.abs(y - np.median(y))
    slack = _ROUNDING * np.median(spread[spread > 0])
    if (spread > 0).sum() < _SPARE_ROWS // 2 or (y - x @ coef).std() > slack:
        return None
    used = np.flatnonzero(np.abs(coef) * x.std(axis=0) > 10 * slack)
    slopes, names = coef[used] * ranges[-1] / ranges[used], list(columns)
    parts = [_part(b, spelled(names[i])) for i, b in zip(used, slopes, strict=True)]
    if abs(constant := means[-1] - slopes @ means[used]) > 10 * slack * ranges[-1]:
        parts.append(_part(constant, ""))
    shown = " ".join(parts[:_MOST_PARTS]).removeprefix("+ ")
    return f"{name} = {shown}" + (" + ..." if len(parts) > _MOST_PARTS else "")


def _part(slope: float, name: str) -> str:
    size = f"{abs(slope):.4g}"
    term = size if not name else name if significant(abs(slope), 4) == 1 else f"{size} × {name}"
    return f"{'+' if slope > 0 else '−'} {term}"
