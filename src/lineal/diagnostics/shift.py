"""Whether predictions are too high or too low on other data, and by how much."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from lineal.diagnostics.quantile_fits import shift_of_quantile
from lineal.diagnostics.scan import Scan
from lineal.fitted.scales import inverse_of
from lineal.formatting import significant

_SHIFTED = 0.25  # of the typical error


def notable_shift(scan: Scan, level: float) -> float:
    """Returns how far the targets lie above the predictions, or 0 if that is small or chance."""
    model, shift, expected = scan.model, scan.shift, scan.model.estimated.typical_error.size
    if not model.estimated.predicts_mean:
        shift = float(np.median(scan.sample["residual"]))
    root = math.sqrt(scan.mean_weight)
    if model.quantile and expected:
        shift, p = shift_of_quantile(scan, model.quantile)
        large = abs(shift) * root > _SHIFTED * (model.sigma or expected)
        return shift if large and p < level else 0.0
    # In typical errors, at the rows' mean weight.
    size, mean = (abs(v) * root / (expected or 1.0) for v in (shift, scan.shift))
    scatter = max(scan.error_ratio * scan.error_ratio - mean * mean, 0.0) / (scan.rows - 1)
    chance = math.sqrt(scatter + (1 / model.n if expected else 0.0))  # the fit's level errs too
    least = _SHIFTED if expected else 1e-5 * np.abs(scan.sample["fitted"]).mean()
    if size > least and (not chance or 2 * stdtr(scan.rows - 1, -size / chance) < level):
        return shift
    return 0.0


@np.errstate(all="ignore")
def amount_of(scan: Scan, shift: float) -> str:
    """A shift on the formula's scale, in the target's own units or as a share of it."""
    target, fitted = scan.model.design.target, scan.sample["fitted"]
    if inverse := inverse_of(target):
        before = inverse.quantile(fitted).mean()
        change = abs(inverse.quantile(fitted + shift).mean() - before)
    else:
        before, change = fitted.mean(), abs(shift)
    share = f"{float(significant(100 * change / before, 2)):,g}%"
    if inverse and before > 0:
        return share
    amount = f"{float(significant(change, 3)):,.12g}"
    has_share = target.kind == "name" and before > 0 and scan.sample["actual"].min() > 0
    return f"{amount} ({share})" if has_share else amount


def without_shift(scan: Scan) -> Scan:
    """The sample's residuals about a line in the prediction, so that a shift is named once."""
    sample = scan.sample
    root = sample["root_weight"]
    fitted = (sample["fitted"] - sample["fitted"].mean()) / (np.ptp(sample["fitted"]) or 1.0)
    line = np.column_stack([root, root * fitted])
    rest = sample["scaled"] - line @ np.linalg.lstsq(line, sample["scaled"])[0]
    if quantile := scan.model.quantile:
        rest -= np.quantile(rest, quantile)
    return replace(scan, sample=sample | {"scaled": rest})
