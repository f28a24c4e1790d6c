"""Small panels, and their fits by dummies in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd

exact = np.vectorize(lambda value: Fraction(float(value)), [object])


def panel(workers=24, years=4, firms=5, seed=0):
    rng = np.random.default_rng(seed)
    rows = np.arange(workers * years)
    d = pd.DataFrame({"worker": rows // years, "year": rows % years, "group": rows % 7})
    d["firm"], d["w"] = rng.integers(0, firms, len(d)), rng.integers(1, 9, len(d)) / 4
    d["x"], d["z"], d["y"] = rng.normal(size=(3, len(d)))
    d["y"] += d.x - 2 * d.z
    d["effect"] = rng.normal(size=workers)[d.worker] + rng.normal(size=firms)[d.firm]
    return d.sample(frac=1, random_state=seed)


def dummies(d, effects):
    cells = (d.groupby(effect.split(":")).ngroup() for effect in effects)
    return np.hstack([pd.get_dummies(each).to_numpy(float) for each in cells])


def by_dummies(d, effects, weights):
    """In fractions: the coefficients of x and z, their errors by group, and the residual df."""
    matrix, w = exact(dummies(d, effects)), exact(weights)
    both = np.hstack([matrix, exact(d[["x", "z", "y"]])])
    size, rank = matrix.shape[1], 0
    gram = np.array([(both[on].T * w[on]).sum(axis=1) for on in (matrix != 0).T])
    for i in range(size):
        if gram[i, i]:
            gram[i], rank = gram[i] / gram[i, i], rank + 1
            for j in np.setdiff1d(np.flatnonzero(gram[:, i]), i):
                gram[j] -= gram[j, i] * gram[i]
    left = both[:, size:] - np.array([gram[on, size:].sum(axis=0) for on in matrix != 0])
    X, y = left[:, :2], left[:, 2]
    (a, b), (_, c) = (X.T * w) @ X
    bread = np.array([[c, -b], [-b, a]]) / (a * c - b * b)
    coef = bread @ ((X.T * w) @ y)
    scores = X * (w * (y - X @ coef))[:, None]
    sums = np.array([bread @ scores[d.group == g].sum(axis=0) for g in range(7)]).astype(float)
    df = len(d) - rank - 2
    return coef.astype(float), np.sqrt((sums**2).sum(axis=0) * 7 / 6 * (len(d) - 1) / df), df


UNITS = {
    "plain": lambda d, v: v + d.effect,
    "scaled": lambda d, v: 1e-5 * (v + d.effect),
    "tiny": lambda d, v: 1e-140 * (v + d.effect),
    "shifted": lambda d, v: v + d.effect + 1e8,
    "dwarfed": lambda d, v: v + 1e9 * d.effect,
}
