"""Two-stage least squares on 1M rows of a pandas frame, with errors clustered by worker."""

import functools

import fereg
import numpy as np
import pandas as pd

import lineal
from benchmarks.harness import Race, case

ROWS, YEARS, FIRMS = 1_000_000, 10, 4348


def panel(controls):
    rng = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(ROWS), YEARS)
    firm = rng.integers(0, FIRMS, ROWS)
    X, (z1, z2, u, v) = rng.normal(size=(controls, ROWS)), rng.normal(size=(4, ROWS))
    u += rng.normal(size=ROWS // YEARS)[worker] + rng.normal(size=FIRMS)[firm] + year / YEARS
    d = 0.5 * z1 + 0.3 * z2 + 0.2 * X[0] + 0.5 * u + v
    columns = {"y": d + X.sum(axis=0) + u, "d": d, "z1": z1, "z2": z2}
    columns |= {f"x{i}": x for i, x in enumerate(X)}
    return pd.DataFrame(columns | {"worker": worker, "firm": firm, "year": year})


def race(controls, effects):
    frame, terms = panel(controls), " + ".join(f"x{i}" for i in range(controls))
    formula = " | ".join(filter(None, [f"y ~ {terms}", effects, "d ~ z1 + z2"]))

    def ours():
        model = lineal.fit(frame, formula, cluster="worker")
        return np.array([model.coef[-1], model.se[-1]])

    def theirs():
        model = fereg.feols(formula, frame, vcov={"CRV1": "worker"})
        return model.coef()["d"], model.se()["d"]

    return Race(ours, {"fereg": theirs}, {"fereg": 2})


for name, effects in [("no effects", ""), ("three effects", "worker + firm + year")]:
    for controls in (1, 10):
        case(f"instruments: {name}, {controls} exogenous")(
            functools.partial(race, controls, effects)
        )
