"""Every pair of options, every option at every entry point, and every question of every model.

Each is refused before a row is encoded, by a message that names both things and the reason, or it
gives what another way to the same answer gives.
"""

import functools
import io
import itertools
import json
import re
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from option_grid import (
    MET,
    OPTIONS,
    PANEL,
    PLAIN_FORMS,
    SERIES,
    assert_close,
    call_with,
    fit_with,
    numbers,
    of_x,
    reloaded,
)

import lineal
from lineal.cli.commands import app
from lineal.design.design import Design
from lineal.sklearn import FormulaRegressor

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

SE, CLUSTERS, NOISES = "hc1 hc3 hac kraay", "cluster two-way", "huber laplace"
PENALTIES, SHIFTS = "ridge lasso pooling", "lag diff"
ERRORS, LOSSES = f"{SE} {CLUSTERS}", f"quantile {NOISES}"
# Each of the first with each of the second, and a part of the reason.
REFUSED_PAIRS = [
    ("counts", SHIFTS, "would repeat a time"),
    ("counts", "hac kraay", "have no order"),
    ("counts", "huber", "ranks of single rows"),
    ("counts", f"{PENALTIES} sgd", "the copies of a row|each copy of a row"),
    ("hc3 hac kraay", CLUSTERS, "robust already"),
    ("hc3", "effects", "leverage"),
    (LOSSES, ERRORS, "standard errors of its own"),
    (f"{PENALTIES} sgd", ERRORS, "no standard errors"),
    ("effects instruments", f"{LOSSES} {PENALTIES} sgd", "closed form"),
    ("quantile", NOISES, "each chooses the loss"),
    ("quantile", "sgd", "solved exactly"),
    (LOSSES, PENALTIES, "squared loss"),
    ("pooling", "sgd", "matrix of terms by terms"),
    (f"{LOSSES} sgd", "dask", "one process"),
    ("spread", "quantile effects sgd", "intervals?"),
    ("spread", NOISES, "own model of the noise"),
    ("spread", "instruments", "not the errors of a best prediction"),
]
REFUSED_AT = {
    "shuffled folds": {"counts": "copies of a row"},
    "forward folds": {"counts": "copies of a row"},
    "groups": {"spread": "one fit"},
    "targets": {"spread": "one fit"},
    "groups and targets": {"spread": "one fit"},
    "rolling": {
        "counts": "copies of a row",
        "impute": "later rows",
        ERRORS: "own residuals",
        "effects": "each window would need its own",
        "instruments": "least squares",
        f"{LOSSES} spread sgd": "a window's sums",
        PENALTIES: "own scales and alpha",
    },
    "search": {
        "counts": "copies of a row",
        f"impute spread {PENALTIES}": "chooses that itself",
        f"panel {SHIFTS}": "tries no lags",
        "offset effects instruments": "finds the right side itself",
        ERRORS: "no standard errors",
        f"{LOSSES} sgd": "least squares",
    },
    "accumulator": {
        "counts": "counts the rows that it is given",
        "where": "uses every row",
        "impute": "keeps none to fill",
        "time panel": "no order",
        SHIFTS: "needs earlier rows",
        f"{ERRORS} {LOSSES} spread sgd": "goes through the rows again",
        "effects instruments": "sums of ordinary least squares",
        "lasso pooling": "folds",
    },
    "scikit-learn": {"dask": "in this process"},
    "command": {},
}
# How a message names an option, where that is not by the option's own name.
SPELLINGS = {
    SE: "se=",
    CLUSTERS: "cluster=",
    NOISES: "noise=",
    "ridge": "penalty=",
    "lasso": "penalty=|alpha",
    "pooling": "penalty=|pooling",
    "sgd": "solver=",
    "impute": "missing=",
    "panel": "panel=|time=",
}
ONE_KEYWORD = SE, CLUSTERS, NOISES, PENALTIES  # values that cannot be given together
# These change no number of a fit by themselves, and CR1 is hc1 for clusters.
IDLE, IDLE_BESIDE = {"as_is", "time", "panel", "dask"}, {"hc1": CLUSTERS}
# Pairs whose plain form is rightly another fit.
UNLIKE_PLAIN = {
    ("where", "lasso"),  # folds go by the rows' numbers in the input
    ("lag", "impute"),  # a first row has no lag, and a gap in a column is filled
    ("diff", "impute"),
    ("impute", "lag"),  # the mean is of the rows that have one
    ("impute", "diff"),
    ("effects", "cluster"),  # effects within clusters take no degrees of freedom
    ("effects", "two-way"),
}


def found_for(name, table):
    return next((value for names, value in table.items() if name in names.split()), None)


def reason_against(first, second):
    for these, those, reason in REFUSED_PAIRS:
        if any({first, second} == {a, b} for a in these.split() for b in those.split()):
            return reason
    return None


@contextmanager
def refused(reason, *names):
    with (
        mock.patch.object(Design, "encode", side_effect=AssertionError("It began to fit.")),
        pytest.raises(lineal.LinealError, match=reason) as caught,
    ):
        yield
    for name in names:
        assert re.search(found_for(name, SPELLINGS) or name, str(caught.value), re.IGNORECASE)


def test_a_fit_that_begins_is_noticed():
    with pytest.raises(AssertionError, match="began to fit"), refused("any reason"):
        call_with().fit()


@pytest.mark.parametrize(
    "pair",
    [
        pair
        for pair in itertools.combinations(OPTIONS, 2)
        if not any(set(pair) <= set(values.split()) for values in ONE_KEYWORD)
    ],
    ids=" and ".join,
)
def test_two_options(pair):
    call = call_with(*pair)
    if reason := reason_against(*pair):
        with refused(reason, *pair):
            call.fit()
        return
    model = call.fit()
    for one, other in (pair, pair[::-1]):
        if one in PLAIN_FORMS and (one, other) not in UNLIKE_PLAIN:
            assert_close(of_x(model), of_x(PLAIN_FORMS[one](call).fit()))
        if one not in IDLE and other not in IDLE_BESIDE.get(one, "").split():
            ours, theirs = numbers(model), numbers(fit_with(other))
            assert len(ours) != len(theirs) or not np.allclose(ours, theirs, 1e-7, equal_nan=True)


def rmse_by_hand(call, folds):
    """`folds` are pairs of conditions, for the rows to fit on and those to score."""
    parts = []
    for training, held in folds:
        rows = PANEL.filter(held, MET if "where" in call.options else True)
        actual = rows["y"].log() if "log" in call.target else rows["y"]
        errors = actual - call.on(training).fit().predict(rows, scale="formula")
        parts.append(rows.with_columns(error=errors).drop_nans("error"))
    rows = pl.concat(parts)
    weights = rows["w"] if "weights" in call.options else None
    return np.average(rows["error"] ** 2, weights=weights) ** 0.5


def shuffled_folds(call, name):
    if "time" in call.options:
        forward_folds(call, name)
        return
    scores = lineal.cross_validate(call.data, call.formula, 2, groups="odd", **call.options)
    odd = pl.col("odd") == 1
    wanted = rmse_by_hand(call, [(odd, ~odd), (~odd, odd)])
    # The folds that choose alpha go by the rows' numbers in the input.
    assert scores.rmse == pytest.approx(wanted, rel=0.05 if name == "lasso" else 1e-7)


def forward_folds(call, name):
    call, t = call.given(time="t"), pl.col("t")
    scores = lineal.cross_validate(call.data, call.formula, 2, **call.options)
    folds = [
        (t < each["first"], t.is_between(each["first"], each["last"])) for each in scores.by_fold
    ]
    assert len(folds) == 2
    assert_close(scores.rmse, rmse_by_hand(call, folds))


def many_fits(call, name, by, targets):
    """Compares the last fit of a set with a fit of its own."""
    own = pl.col("half") == "q" if by else pl.lit(True)
    last = replace(call, target=call.target.replace("y", "y2"))
    left = f"cbind({call.target}, {last.target})" if targets else last.target
    models = lineal.fit_each(call.data, f"{left} {call.right}", by=by, **call.options)
    if name == "impute":  # the mean is of all the groups' rows
        last = PLAIN_FORMS[name](last)
    single, mask = last.on(own).fit(), PANEL.with_columns(own.alias("own"))["own"].to_numpy()
    assert_close(of_x(models[models.keys[-1]]), of_x(single))
    predicted = reloaded(models).predict(PANEL).reshape(len(PANEL), -1)
    assert_close(predicted[mask, -1], single.predict(last.rows)[mask])


def rolling(call, name):
    call = call.given(**SERIES)
    windows = lineal.rolling(call.data, call.formula, window="20i", **call.options)
    row = PANEL.with_row_index().filter(firm="f03", t=22)["index"].item()
    single = call.on((pl.col("firm") == "f03") & pl.col("t").is_between(3, 22)).fit()
    place = windows.terms.index("x")
    assert_close([windows.coef[row, place], windows.se[row, place], windows.n[row]], of_x(single))


def search(call, name):
    target = call.formula if name in ("offset", "effects", "instruments") else call.target
    others = [column for column in PANEL.columns if column not in ("y", "x", "d", "t", "w")]
    model = lineal.search(call.data, target, exclude=others, **call.options)
    again = eval(model.search.call, {"lineal": lineal, "data": PANEL})
    assert_close(model.coef, again.coef)
    assert (model.n, model.weighted) == (fit_with(name).n, name == "weights")
    assert ("latest" in model.search.held_out) == (name == "time")


def accumulator(call, name):
    running, options = lineal.Accumulator(call.formula), call.without("penalty").options
    if name in ("lasso", "pooling"):
        running.fit(call.options["penalty"])
    for rows in (PANEL[:100], PANEL[100:]):
        running.add(replace(call, rows=rows).data, **options)
    assert_close(of_x(running.fit(call.options.get("penalty"))), of_x(fit_with(name)))


def scikit_learn(call, name):
    y = (PANEL["y"].log() if name == "log" else PANEL["y"]).to_numpy()
    X = replace(call, rows=PANEL.drop("y")).data
    regressor = FormulaRegressor(call.right, **call.options).fit(X, y)
    assert_close(of_x(regressor.model_), of_x(fit_with(name)))
    assert_close(regressor.predict(X), fit_with(name).predict(PANEL, scale="formula"))


FLAGS = {
    "as_is": "--as-is",
    "two-way": "--cluster firm --cluster t",
    "ridge": "--penalty ridge --alpha 0.1",
    "lasso": "--penalty lasso --folds 3",
    "pooling": "--penalty pooling --folds 3",
    "sgd": "--solver sgd",
}


def run(*words):
    result = CliRunner().invoke(app, words, PANEL.write_csv(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def command(call, name):
    flags = FLAGS.get(name, "").split() or [f"--{k}={v}" for k, v in call.options.items()]
    printed, model = json.loads(run("fit", "-", call.formula, "--json", *flags)), fit_with(name)
    assert_close(np.array([printed["coef"], printed["se"]], float), [model.coef, model.se])
    assert printed["notes"] == model.notes


ENTRIES = {
    "shuffled folds": shuffled_folds,
    "forward folds": forward_folds,
    "groups": functools.partial(many_fits, by="half", targets=False),
    "targets": functools.partial(many_fits, by=None, targets=True),
    "groups and targets": functools.partial(many_fits, by="half", targets=True),
    "rolling": rolling,
    "search": search,
    "accumulator": accumulator,
    "scikit-learn": scikit_learn,
    "command": command,
}


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("entry", ENTRIES)
def test_an_option_at_an_entry_point(entry, name):
    if not (reason := found_for(name, REFUSED_AT[entry])):
        ENTRIES[entry](call_with(name), name)
        return
    # A search refuses any right side, and a lag for the panel that it comes with.
    in_formula = entry == "search" and name in f"offset effects instruments {SHIFTS}".split()
    with refused(reason, *(() if in_formula else (name,))):
        ENTRIES[entry](call_with(name), name)


def test_the_command_refuses_folds_before_it_fits():
    with refused("effects of 't' are absorbed", "time"):
        run("fit", "-", "y ~ x | t", "--time", "t", "--cv", "3")
    with refused("copies of a row", "counts"):
        run("fit", "-", "y ~ x", "--counts", "c", "--cv", "3")


@pytest.mark.parametrize("targets", [False, True])
@pytest.mark.parametrize("name", [name for name in OPTIONS if name not in ("spread", "dask")])
def test_the_command_gives_each_fit_of_a_set_its_intervals(name, targets, tmp_path):
    call = call_with(name)
    left = f"cbind(y2, {call.target})" if targets else call.target
    models = lineal.fit_each(PANEL, f"{left} {call.right}", by="half", **call.options)
    models.save(path := str(tmp_path / "fits.json"))
    written = pl.read_csv(
        io.StringIO(run("predict", path, "-", "--level", "0.8", "--keep", "half"))
    )
    wanted = models[models.keys[-1]].intervals(PANEL, 0.8, keep="half").filter(half="q")
    written, ending = written.filter(half="q"), "_y" if targets else ""
    for column in ("prediction", "lower", "upper", "mean_lower", "mean_upper"):
        assert_close(written[column + ending].cast(float).to_numpy(), wanted[column])
    assert written.filter(pl.col("upper" + ending).is_null())["note"].null_count() == 0


def assert_infers(model, data):
    """Tests and margins repeat the coefficients' own errors, or are NaN with them."""
    coef, se, _ = of_x(model)
    assert_close(model.estimate("2 * x").select("estimate", "se").row(0), [2 * coef, 2 * se])
    p = model.p_values[model.terms.index("x")]
    assert_close([model.test("x = 0").p, model.term_tests().filter(term="x")["p"].item()], [p, p])
    slope = model.effects(data, "x", scale="formula").select("estimate", "se").row(0)
    assert_close(slope, [coef, se])
    by_term = dict(zip(model.terms, model.coef, strict=True))
    gap = by_term["kind[b]"] - by_term["kind[c]"]
    means = model.means(data, "kind", scale="formula")["estimate"]
    pairs = model.contrasts(data, "kind", scale="formula")["estimate"]
    assert_close([means[1] - means[2], pairs[-1]], [gap, gap])


def assert_judges(model, data, name, predicted):
    parts = model.explain(data).select(pl.col(pl.Float64)).to_numpy()
    assert_close(parts.sum(axis=1), model.predict(PANEL, scale="formula"))
    assert model.importance(data).filter(column="x")["importance"].item() > 0
    rows = PANEL.with_columns(error=PANEL["y"] - predicted).drop_nans("error")
    rows = rows.filter(MET) if name == "where" else rows
    weights = {"weights": rows["w"], "counts": rows["c"]}.get(name)
    assert_close(model.score(data).rmse ** 2, np.average(rows["error"] ** 2, weights=weights))
    assert not any("not the data" in note for note in model.check(data).notes)


def assert_exports(model, name, predicted):
    if name in SHIFTS.split():
        for export in (model.to_sql, model.to_python):
            with refused("needs earlier rows", name):
                export()
        return
    exec(model.to_python(), module := {})
    assert_close(list(map(module["predict"], PANEL.to_dicts())), predicted)
    with closing(sqlite3.connect(":memory:")) as database:
        PANEL.to_pandas().to_sql("panel", database)
        found = database.execute(f"select {model.to_sql('sqlite')} from panel").fetchall()
    assert_close(np.ravel(found), predicted)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_question_of_a_model(name, tmp_path):
    model, data = fit_with(name), call_with(name).data
    predicted, loaded = model.predict(data), reloaded(model)
    assert_close(model.intervals(data)["prediction"], predicted)
    assert str(loaded) == str(model) and loaded.intervals(PANEL).equals(model.intervals(PANEL))
    assert_infers(loaded, data)
    assert_judges(loaded, data, name, predicted)
    assert_exports(loaded, name, predicted)
    loaded.report(data, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (str(model), str(lineal.side_by_side([model, loaded])), page):
        assert "kind[c]" in text
