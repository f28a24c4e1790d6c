"""What a program that fits once waits for."""

import functools

from benchmarks.files import just_installed, script
from benchmarks.harness import Race, Timed, case

# The clock starts once the array exists, and runs through the imports and the fit.
FIRST_FIT = """import time, numpy as np
X = np.random.default_rng(0).standard_normal(({rows}, {width}))
y = X.sum(axis=1) + np.sin(np.arange(len(X)))
start = time.perf_counter()
{fit}
print([time.perf_counter() - start, slopes.tolist()])"""
FITS = {
    "lineal": "import lineal; fit = lineal.fit(X, y); fit.se; slopes = fit.coef[1:]",
    "polars-ds report": """import polars as pl, polars_ds as pds
t = pl.DataFrame(X, orient="row").with_columns(y=y)
report = t.select(pds.lin_reg_report(*t.columns[:-1], target="y", add_bias=True))
slopes = report.to_series().struct.field("beta").to_numpy()[:-1]""",
    "scikit-learn": """from sklearn.linear_model import LinearRegression
slopes = LinearRegression().fit(X, y).coef_""",
}


@case("start: import, process")
def import_race():
    peers = {"scikit-learn": script("import sklearn.linear_model; print(1)")}
    return Race(script("import lineal; print(1)"), peers, {"fastest": 2})


def first_fit_race(rows, width, target, installed=False):
    def run(name, env=None):
        text = FIRST_FIT.format(rows=rows, width=width, fit=FITS[name])
        return Timed(*script(text, env=env)())

    ours = functools.partial(run, "lineal")
    peers = {name: functools.partial(run, name) for name in FITS if name != "lineal"}
    return Race(just_installed(ours) if installed else ours, peers, {"fastest": target})


for rows, width, target in [(1000, 7, 2), (500_000, 20, 2.5), (2_000_000, 20, 5)]:
    case(f"start: first fit of {rows:,} x {width}, with imports")(
        functools.partial(first_fit_race, rows, width, target)
    )
for rows, width in [(1000, 7), (500_000, 20)]:
    case(f"start: first fit of {rows:,} x {width} after an install")(
        functools.partial(first_fit_race, rows, width, 2, installed=True)
    )
