"""Whole numbers that a model fits as amounts, although they name rows or groups."""

import numpy as np
from scipy.special import fdtrc

from lineal.data.inspection import looks_like_code
from lineal.data.kinds import nearly_unique
from lineal.design.row_names import has_id_name
from lineal.diagnostics.scan import Scan, category_names
from lineal.linalg.arrays import Floats

_LEAST_SHARE = 0.02  # of the residuals' squares, which the levels must take beyond chance


def _whole_slopes(scan: Scan) -> dict[str, Floats]:
    """Returns the sample of each column of whole numbers that is in a term as it stands."""
    design, categories = scan.model.design, category_names(scan.model)
    plain = (variable.value for variable in design.variables if variable.kind == "name")
    found = {
        name: scan.inputs[name]
        for name in plain
        if name in scan.inputs and name not in categories and design.types[name].kind == "number"
    }
    return {name: x for name, x in found.items() if not (x[np.isfinite(x)] % 1).any()}


def identifiers(scan: Scan) -> list[str]:
    """Returns those that are named as an id is and are nearly unique, as a search judges them."""
    named = {n: x[np.isfinite(x)] for n, x in _whole_slopes(scan).items() if has_id_name(n)}
    return [name for name, x in named.items() if nearly_unique(len(np.unique(x)), len(x))]


def codes(scan: Scan, level: float) -> list[str]:
    """Returns those that `inspect` takes for codes, if the errors differ between their values."""
    residuals = scan.sample["scaled"]
    suspects = {
        name: x[np.isfinite(x)]
        for name, x in _whole_slopes(scan).items()
        if _differ(x, residuals, level)
    }
    return [
        name
        for name, x in suspects.items()
        if looks_like_code(name, len(np.unique(x)), len(x), x.min(), x.max())
    ]


def _differ(x: Floats, residuals: Floats, level: float) -> bool:
    """A one-way analysis of variance."""
    known = np.isfinite(x)
    _, groups, sizes = np.unique(x[known], return_inverse=True, return_counts=True)
    among, within = len(sizes) - 1, len(groups) - len(sizes)
    if among < 2 or within < 1 or not np.ptp(residuals[known]):
        return False
    centred = (residuals[known] - residuals[known].mean()) / np.ptp(residuals[known])
    share = (np.bincount(groups, centred) ** 2 / sizes).sum() / (centred @ centred)
    f = share / among / max((1 - share) / within, 1e-300)
    return bool(share - among / len(groups) >= _LEAST_SHARE and fdtrc(among, within, f) < level)
