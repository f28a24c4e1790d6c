"""Robust errors, Huber's loss and prediction, on 1M x 20 unless a case says otherwise."""

import functools

import numpy as np
import polars as pl
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import lineal
from benchmarks.harness import Race, case
from benchmarks.least_squares import arrays, frame_of
from benchmarks.tables import labelled

ROWS, WIDTH = 1_000_000, 20


def robust_errors(clustered):
    X, y = arrays(ROWS, WIDTH)
    groups = np.random.default_rng(1).integers(0, 1000, ROWS)
    with_ones, frame = sm.add_constant(X), frame_of(X, y).with_columns(g=groups).to_pandas()
    formula = "y ~ " + " + ".join(frame.columns[:WIDTH])
    ours, theirs, vcov = {"se": "hc3"}, {"cov_type": "HC3"}, "HC3"
    if clustered:
        ours, vcov = {"cluster": groups}, {"CRV1": "g"}
        theirs = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    adjustment = pyfixest.ssc(k_adj=clustered)  # by default it scales HC3 as others do HC1
    peers = {
        "statsmodels": lambda: sm.OLS(y, with_ones).fit(**theirs).bse,
        "pyfixest": lambda: pyfixest.feols(formula, frame, vcov=vcov, ssc=adjustment).se(),
    }
    return Race(lambda: lineal.fit(X, y, **ours).se, peers, {"fastest": 5})


case("inference: HC3 errors")(functools.partial(robust_errors, False))
case("inference: clustered errors")(functools.partial(robust_errors, True))


def correlated_errors(kind):
    """A shuffled panel of 20,000 series and 50 periods; for one series, rows in order."""
    X, y = arrays(ROWS, 10)
    firm, year = np.divmod(np.random.default_rng(1).permutation(ROWS), 50)
    frame = frame_of(X, y).with_columns(firm=firm, year=year).to_pandas()
    formula, with_ones = "y ~ " + " + ".join(frame.columns[:10]), sm.add_constant(X)
    series = {"time": "year", "panel": "firm", "lags": 3}
    spelled = {"time_id": "year", "panel_id": "firm", "lag": 3}

    def fixest(vcov, **options):
        return lambda: pyfixest.feols(formula, frame, vcov=vcov, **options).se()

    def newey_west():
        options = {"maxlags": 8, "use_correction": True}
        return sm.OLS(y, with_ones).fit(cov_type="HAC", cov_kwds=options).bse

    ours, peers = {
        "two-way": ({"cluster": ["firm", "year"]}, {"pyfixest": fixest({"CRV1": "firm+year"})}),
        "series": ({"se": "hac", "lags": 8}, {"statsmodels": newey_west}),
        "panel": ({"se": "hac", **series}, {"pyfixest": fixest("NW", vcov_kwargs=spelled)}),
        "driscoll-kraay": (
            {"se": "driscoll-kraay", **series},
            {"pyfixest": fixest("DK", vcov_kwargs=spelled)},
        ),
    }[kind]
    return Race(lambda: lineal.fit(frame, formula, **ours).se, peers, {"fastest": 2})


for name, kind in [
    ("two-way clusters", "two-way"),
    ("Newey-West", "series"),
    ("Newey-West in a panel", "panel"),
    ("Driscoll-Kraay", "driscoll-kraay"),
]:
    case(f"inference: {name}, 1M x 10")(functools.partial(correlated_errors, kind))


def many_levels(singletons, **options):
    """Against lineal's own classical fit, through to the summary. Twice its time is the target."""
    frame = labelled(30_000, 3, g=2000).assign(firm=np.arange(30_000) % 199)
    if singletons:
        frame.loc[frame.g >= "g1500", "g"] = "g0000"
        frame.loc[:499, "g"] = [f"lone{i}" for i in range(500)]

    def summary(**options):
        model = lineal.fit(frame, "y ~ x0 + x1 + x2 + g", **options)
        assert model.se[1] > 0 and str(model)
        return model.coef

    return Race(lambda: summary(**options), {"its classical fit": summary}, {"fastest": 0.5})


for name, singletons, options in [
    ("HC1, 2,000 levels", False, {"se": "hc1"}),
    ("HC3, 2,000 levels, 500 of one row", True, {"se": "hc3"}),
    ("clustered, 2,000 levels", False, {"cluster": "firm"}),
]:
    case(f"inference: {name}", first_call=name.startswith("HC1"))(
        functools.partial(many_levels, singletons, **options)
    )


def many_clusters(text):
    """Against ten fits of a tenth. It may take half as long again, since it outgrows the caches."""

    def errors(rows):
        groups = pl.Series(np.random.default_rng(1).permutation(rows) // 5)
        frame = frame_of(*arrays(rows, 3)).with_columns(
            g="g" + groups.cast(str) if text else groups
        )
        return lambda: lineal.fit(frame, "y ~ x0 + x1 + x2", cluster="g").se * rows**0.5

    whole, tenth = errors(4_000_000), errors(400_000)
    peers = {"a tenth, ten times": lambda: np.mean([tenth() for _ in range(10)], axis=0)}
    return Race(whole, peers, {"fastest": 0.67}, 0.02)


case("inference: 4M rows in 800,000 clusters")(functools.partial(many_clusters, False))
case("inference: 4M rows in 800,000 text clusters")(functools.partial(many_clusters, True))


def heavy_tailed(rows, width):
    X, y = arrays(rows, width, noise=0)
    return X, y + np.random.default_rng(1).standard_t(3, rows)


def huber(rows, width, target):
    X, y = heavy_tailed(rows, width)
    with_ones = sm.add_constant(X)
    peers = {"statsmodels RLM": lambda: sm.RLM(y, with_ones).fit().params}
    return Race(lambda: lineal.fit(X, y, noise="huber").coef, peers, {"fastest": target})


case("inference: Huber")(functools.partial(huber, ROWS, WIDTH, 10))
case("inference: Huber, 100k x 17", first_call=True)(functools.partial(huber, 100_000, 17, 20))


@case("inference: Huber, 20k x 17 skewed like prices")
def skewed_huber():
    """On so large a scale RLM's own test stops it early, so it gets the fewest steps that agree."""
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(size=(20_000, 17)) / 2 + rng.normal(size=(20_000, 1)) / 2)
    y = 1e5 * X.mean(axis=1) ** 1.5 * rng.lognormal(0, 0.4, len(X))
    with_ones, coef = sm.add_constant(X), lineal.fit(X, y, noise="huber").coef

    def theirs(steps):
        return sm.RLM(y, with_ones).fit(maxiter=steps, conv="coefs")

    gaps = np.abs(theirs(50).fit_history["params"][1:] - coef).max(axis=1) / np.abs(coef).max()
    steps = int(np.argmax(gaps < 1e-6)) + 1
    peers = {f"statsmodels RLM, {steps} steps": lambda: theirs(steps).params}
    return Race(lambda: lineal.fit(X, y, noise="huber").coef, peers, {"fastest": 20})


@case("inference: Laplace, 100k x 17")
def laplace():
    X, y = heavy_tailed(100_000, 17)
    with_ones = sm.add_constant(X)
    peers = {"statsmodels QuantReg": lambda: sm.QuantReg(y, with_ones).fit().params}
    # QuantReg reweights, and stops short of the optimum.
    return Race(lambda: lineal.fit(X, y, noise="laplace").coef, peers, {"fastest": 2}, 1e-3)


@case("inference: intervals")
def intervals():
    X, y = arrays(ROWS, WIDTH)
    with_ones = sm.add_constant(X)
    ours, theirs = lineal.fit(X, y), sm.OLS(y, with_ones).fit()
    peers = {
        "statsmodels": lambda: theirs.get_prediction(with_ones).summary_frame()["obs_ci_upper"]
    }
    return Race(lambda: ours.intervals(X)["upper"].to_numpy(), peers, {"fastest": 5})


@case("inference: predict one row of an array")
def one_row():
    X, y = arrays(1000, 7)
    ours, theirs = lineal.fit(X, y), LinearRegression().fit(X, y)
    peers = {"scikit-learn": lambda: theirs.predict(X[:1])}
    return Race(lambda: ours.predict(X[:1]), peers, {"fastest": 2})


def one_row_of_a_table(limits):
    frame = labelled(1000, 3, district=5)
    formula, row = "y ~ x0 + x1 + x2 + district", frame.iloc[:1]
    ours, theirs = lineal.fit(frame, formula), smf.ols(formula, frame).fit()
    if limits:
        peer = {"statsmodels": lambda: theirs.get_prediction(row).summary_frame()["obs_ci_upper"]}
        return Race(lambda: ours.intervals(row)["upper"].to_numpy(), peer, {"fastest": 2})
    peer = {"statsmodels": lambda: theirs.predict(row)}
    return Race(lambda: ours.predict(row), peer, {"fastest": 2})


case("inference: predict one row of a frame")(functools.partial(one_row_of_a_table, False))
case("inference: limits for one row of a frame")(functools.partial(one_row_of_a_table, True))


@case("inference: predict")
def predict():
    X, y = arrays(ROWS, WIDTH)
    model = lineal.fit(X, y)

    def by_hand():
        assert np.isfinite(X).all()
        return X @ model.coef[1:] + model.coef[0]

    return Race(lambda: model.predict(X), {"X @ w + b, checked": by_hand}, {"fastest": 1})
