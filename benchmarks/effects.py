"""The average effect of every predictor, with errors, against Python's marginaleffects.

That library fails on Polars 2, so this runs apart from the other benchmarks, on Polars 1:
pip install --target build/polars1 "polars<2"
PYTHONPATH=build/polars1 python -m benchmarks.effects [ROWS]
"""

import functools
import sys

import numpy as np
import polars as pl

import lineal
from benchmarks.harness import Race, case, run_case


def race(rows):
    import statsmodels.formula.api as smf
    from marginaleffects import avg_slopes

    rng = np.random.default_rng(0)
    educ, exper = rng.normal(12, 2, rows), rng.uniform(0, 40, rows)
    female, married = rng.integers(0, 2, (2, rows))
    y = 0.1 * educ + 0.04 * exper - 5e-4 * exper**2 + married * (0.2 - 0.3 * female)
    columns = {"educ": educ, "exper": exper, "female": female, "married": married}
    frame = pl.DataFrame(columns | {"y": y + rng.normal(size=rows)})
    formula = "y ~ educ + exper + I(exper**2) + female * married"
    model, peer = lineal.fit(frame, formula), smf.ols(formula, frame.to_pandas()).fit()

    def ours():
        return model.effects(frame).sort("column").select("estimate", "se").to_numpy()

    def theirs():
        return avg_slopes(peer).sort("term").select("estimate", "std_error").to_numpy()

    return Race(ours, {"marginaleffects": theirs}, {"marginaleffects": 20}, tolerance=1e-3)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    case(name := f"effects: {count:,} rows, 4 predictors")(functools.partial(race, count))
    sys.exit(not run_case(name))
