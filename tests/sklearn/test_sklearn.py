"""`lineal.sklearn`, against scikit-learn's own checks and its estimators' answers."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lineal
import lineal.sklearn as ours

ALPHAS = [0.01, 0.3, 3.0, 30.0, 300.0]
SETTINGS = {
    "LinearRegression": {},
    "Ridge": {"alpha": 3.0},
    "RidgeCV": {"alphas": ALPHAS},
    "Lasso": {"alpha": 0.1},
    "ElasticNet": {"alpha": 0.1, "l1_ratio": 0.3},
    "LassoCV": {"alphas": 8, "eps": 0.02},
    "ElasticNetCV": {"alphas": 8, "eps": 0.02, "l1_ratio": [0.2, 0.9]},
}
ON_ARRAYS = [name for name in ours.__all__ if name != "FormulaRegressor"]
OF_THE_ALGORITHM = {"n_iter_", "dual_gap_", "solver_"}


def sample(rows=60, width=6, targets=None):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, width)) * rng.uniform(0.5, 3, width)
    shape = () if targets is None else (targets,)
    y = X @ rng.normal(size=(width, *shape)) + rng.normal(4, 2, (rows, *shape))
    return X, y, rng.uniform(0.2, 3, rows)


def pair(name, **options):
    options = SETTINGS[name] | options
    tight = {"tol": 1e-13, "max_iter": 100_000} if "Lasso" in name or "Net" in name else {}
    return getattr(ours, name)(**options), getattr(linear_model, name)(**options | tight)


def assert_same(mine, theirs, tolerance=1e-5):
    fitted = [name for name in vars(theirs) if name.endswith("_") and name[0] != "_"]
    assert "coef_" in fitted
    for name in fitted:
        found, expected = getattr(mine, name), getattr(theirs, name)
        assert expected is None or np.shape(found) == np.shape(expected), name
        if name == "feature_names_in_":
            assert_array_equal(found, expected)
        elif name not in OF_THE_ALGORITHM:
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)


def compare(name, X, y, weights=None, **options):
    mine, theirs = (each.fit(X, y, sample_weight=weights) for each in pair(name, **options))
    assert_same(mine, theirs)
    assert_allclose(mine.predict(X), theirs.predict(X), atol=1e-4)
    return mine


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ON_ARRAYS)
def test_scikit_learns_checks(name):
    results = check_estimator(getattr(ours, name)(), on_fail=None)
    assert len(results) > 45
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("name", SETTINGS)
def test_parameters_and_defaults(name):
    assert getattr(ours, name)().get_params() == getattr(linear_model, name)().get_params()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(60, 6), (20, 19), (20, 45)])
@pytest.mark.parametrize("name", SETTINGS)
def test_same_answers(name, shape, weighted, intercept):
    X, y, weights = sample(*shape)
    compare(name, X, y, weights if weighted else None, fit_intercept=intercept)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso"])
def test_very_wide(name):
    compare(name, *sample(15, 1200), **{"alpha": 2.0} if name == "Lasso" else {})


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "LassoCV"])
def test_many_blocks(name):
    compare(name, *sample(60_000, 18))


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"])
def test_several_targets(name, targets):
    compare(name, *sample(targets=targets))


def test_an_alpha_for_each_target():
    X, y, weights = sample(targets=3)
    compare("Ridge", X, y, weights, alpha=np.array([0.0, 2.0, 50.0]))
    with pytest.raises(lineal.LinealError, match="2 values and y has 3 targets"):
        ours.Ridge([1.0, 2.0]).fit(X, y)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("name", SETTINGS)
def test_sparse_input_gives_the_dense_answer(name, layout):
    X, y, weights = sample()
    X[X < 1.5] = 0
    mine, theirs = pair(name)
    assert_same(mine.fit(layout(X), y, weights), theirs.fit(X, y, weights))
    assert_allclose(mine.predict(layout(X)), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize("name", sorted({*SETTINGS} - {"RidgeCV", "Ridge"}))
def test_positive(name):
    assert compare(name, *sample(), positive=True).coef_.min() == 0


@pytest.mark.parametrize("shape", [(60, 6), (20, 45)])
def test_positive_ridge(shape):
    X, y, weights = sample(*shape)
    mine = ours.Ridge(3.0, positive=True).fit(X, y, weights)
    negative_gradient = (weights * (y - mine.predict(X))) @ X - 3.0 * mine.coef_
    assert mine.coef_.min() == 0
    assert_allclose(negative_gradient[mine.coef_ > 0], 0, atol=1e-8)
    assert negative_gradient.max() < 1e-8


@pytest.mark.parametrize("name", SETTINGS)
def test_feature_names_and_float32(name):
    X, y, _ = sample()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    mine = compare(name, frame, pd.Series(y))
    with pytest.raises(ValueError, match="feature names"):
        mine.predict(frame[list("bacdef")])
    narrow = clone(mine).fit(X.astype(np.float32), y)
    assert narrow.coef_.dtype == np.float32
    assert_allclose(narrow.coef_, mine.coef_, atol=1e-4)


def deficient():
    X, y, weights = sample()
    dummies = np.eye(3)[np.arange(60) % 3]
    return np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(60, 7.0), dummies]), y, weights


@pytest.mark.parametrize("intercept", [True, False])
def test_rank_deficiency_gives_the_least_norm_quietly(intercept):
    with warnings.catch_warnings(action="error"):
        plain = compare("LinearRegression", *deficient(), fit_intercept=intercept)
    assert plain.rank_ == 9 - intercept
    for estimator in (ours.Ridge, ours.Lasso):
        unpenalised = estimator(0.0, fit_intercept=intercept).fit(*deficient())
        assert_allclose(unpenalised.coef_, plain.coef_)
    for name in ("Ridge", "RidgeCV", "ElasticNet"):
        compare(name, *deficient(), fit_intercept=intercept)


@pytest.mark.parametrize("name", SETTINGS)
def test_rows_of_no_weight_count_nowhere(name):
    X, y, weights = sample()
    weights[::7] = 0
    with warnings.catch_warnings(action="error"):
        mine = pair(name)[0].fit(X, y, weights)
    y[::7] = 1e6
    assert_allclose(clone(mine).fit(X, y, weights).coef_, mine.coef_)


@pytest.mark.parametrize(
    "cv",
    [
        7,
        KFold(4, shuffle=True, random_state=0),
        ShuffleSplit(3, random_state=0),
        TimeSeriesSplit(3),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        [(np.arange(35, 60), np.arange(30)), (np.arange(25), np.arange(30, 60))],
    ],
    ids=["count", "shuffled", "sampled", "time", "repeated", "gapped"],
)
@pytest.mark.parametrize("name", ["RidgeCV", "ElasticNetCV"])
def test_splitters(name, cv):
    compare(name, *sample(), cv=cv)


def test_given_alphas_and_no_l1_term():
    with warnings.catch_warnings(action="ignore"):  # scikit-learn's, of l1_ratio=0
        compare("ElasticNetCV", *sample(), alphas=[0.1, 2.0, 0.01], l1_ratio=[0.0, 0.5])
    with pytest.raises(lineal.LinealError, match="Give alphas"):
        ours.ElasticNetCV(l1_ratio=0).fit(*sample())


def test_groups_are_routed_to_the_splitter():
    X, y, _ = sample()
    groups = np.arange(60) % 7
    with pytest.raises(lineal.LinealError, match="enable_metadata_routing"):
        ours.LassoCV().fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        for name in ("LassoCV", "RidgeCV"):
            assert_same(*(e.fit(X, y, groups=groups) for e in pair(name, cv=GroupKFold(3))))


@pytest.mark.parametrize("shape", [(60, 6), (20, 45)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "store_cv_results": True},
        {"cv": 3},
    ],
    ids=str,
)
def test_ridge_cv_options(options, scoring, shape):
    compare("RidgeCV", *sample(*shape, targets=2), scoring=scoring, **options)


@pytest.mark.parametrize("shape", [(25, 4), (12, 30)])
def test_leave_one_out_is_refitting(shape):
    X, y, weights = sample(*shape)
    weights[3] = 0
    chosen = ours.RidgeCV([0.5], scoring="r2", store_cv_results=True).fit(X, y, weights)
    for row, others in enumerate(1 - np.eye(len(y))):
        refit = linear_model.Ridge(0.5).fit(X, y, weights * others)
        assert chosen.cv_results_[row, 0] == pytest.approx(refit.predict(X[[row]])[0], rel=1e-8)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ON_ARRAYS)
def test_one_bad_cell_among_many_is_refused(name, bad):
    X, y, _ = sample(20_000, 3)
    X[12_347, 1] = bad
    with pytest.raises(ValueError, match="Input X contains"):
        getattr(ours, name)().fit(X, y)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV"])
def test_x_is_never_copied_whole(name, monkeypatch):
    monkeypatch.setenv("LINEAL_THREADS", "2")
    X, y, _ = sample(200_000, 30)
    estimator = pair(name)[0].fit(X, y)  # loads the kernels
    tracemalloc.start()
    estimator.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_a_second_fit_forgets_the_first():
    X, y, _ = sample()
    mine, theirs = pair("LinearRegression")
    assert not hasattr(mine, "singular_")
    assert mine.fit(pd.DataFrame(X, columns=list("abcdef")), y).singular_.shape == (6,)
    assert_same(mine.fit(X[:, :4].astype(int), y), theirs.fit(X[:, :4].astype(int), y))
    assert not hasattr(mine, "feature_names_in_")


def test_parameters_are_checked_on_every_fit():
    estimator = ours.Lasso(max_iter=1, positive=True).fit(*sample())
    for bad in 2 * [{"max_iter": 1.0}, {"positive": 1}, {"alpha": -1.0}, {"alpha": [1.0]}]:
        with pytest.raises(ValueError, match=f"'{next(iter(bad))}' parameter of Lasso"):
            clone(estimator).set_params(**bad).fit(*sample())


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("LinearRegression", "fit_intercept", "no"),
        ("MinibatchSGDRegressor", "fit_intercept", None),
        ("Ridge", "alpha", [1.0, np.nan]),
        ("Ridge", "alpha", "1"),
        ("Ridge", "solver", "qr"),
        ("RidgeCV", "alphas", [0.0, 1.0]),
        ("RidgeCV", "alphas", []),
        ("ElasticNet", "l1_ratio", 1.5),
        ("ElasticNetCV", "l1_ratio", [0.5, 2]),
        ("LassoCV", "alphas", 0),
        ("LassoCV", "alphas", 0.5),
        ("LassoCV", "eps", 0),
    ],
)
def test_a_bad_parameter_is_named(name, parameter, value):
    with pytest.raises(lineal.LinealError, match=f"'{parameter}' parameter of {name} is"):
        getattr(ours, name)(**{parameter: value}).fit(*sample())


def test_sample_weights_are_checked():
    X, y, weights = sample()
    compare("Ridge", X, y, 2.5)
    refused = {"shape": weights[1:], "negative in row 0": -weights, "zero in every": 0 * weights}
    for message, bad in (refused | {"NaN": weights * np.nan}).items():
        with pytest.raises(ValueError, match=message):
            ours.Ridge().fit(X, y, bad)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_the_default_grid(name):
    X, y, _ = sample()
    mine, theirs = (getattr(module, name)().fit(X, y) for module in (ours, linear_model))
    assert_allclose(mine.alphas_, theirs.alphas_)


def test_millions_of_columns_are_left_to_the_namesake():
    X, y, _ = sample(3, 1_500_001)
    assert_array_equal(ours.Ridge().fit(X, y).coef_, linear_model.Ridge().fit(X, y).coef_)


def test_a_weak_ridge_shares_equally_between_copies():
    X, y, _ = sample()
    coef = ours.Ridge(1e-9).fit(X[:, [0, 0, 1]], y).coef_
    expected = linear_model.LinearRegression().fit(X[:, :2], y).coef_[0] / 2
    assert_allclose(coef[:2], expected, rtol=1e-9)


def test_the_lineal_model_is_within_reach():
    X, y, weights = sample()
    model = ours.LinearRegression().fit(X, y, weights).model_
    assert_array_equal(model.se, lineal.fit(X, y, weights=weights).se)
    assert ours.LinearRegression(positive=True).fit(X, y).model_ is None


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
@pytest.mark.parametrize("case", ["plain", "targets", "deficient"])
def test_partial_fit_is_one_fit(case, options, start):
    X, y, weights = {"plain": sample(), "targets": sample(targets=2), "deficient": deficient()}[
        case
    ]
    running = getattr(ours.LinearRegression(**options), start)(X[:25], y[:25], weights[:25])
    for cut in (slice(25, 26), slice(26, 60)):
        running = pickle.loads(pickle.dumps(running)).partial_fit(X[cut], y[cut], weights[cut])
    whole = ours.LinearRegression(**options).fit(X, y, weights)
    assert_allclose(running.predict(X), whole.predict(X), rtol=1e-10)
    assert_allclose(running.singular_, whole.singular_, atol=1e-10)
    assert running.rank_ == whole.rank_
    if not whole.positive:
        assert_allclose(running.coef_, whole.coef_, atol=1e-11)
        for found, expected in zip(np.ravel(running.model_), np.ravel(whole.model_), strict=True):
            assert_allclose(found.se, expected.se, rtol=1e-10)
            assert (found.n, found.aic) == (60, pytest.approx(expected.aic))


def test_partial_fit_from_one_row_and_after_refusals():
    X, y, _ = sample()
    running = ours.LinearRegression()
    for rows in range(1, 10):
        running.partial_fit(X[rows - 1 : rows], y[rows - 1 : rows])
        assert_same(running, linear_model.LinearRegression().fit(X[:rows], y[:rows]), 1e-9)
    with pytest.raises(ValueError, match="NaN"):
        running.partial_fit(np.where(X > 5, np.nan, X), y)
    with pytest.raises(lineal.LinealError, match="had 1 target"):
        running.partial_fit(X, np.column_stack([y, y]))
    assert_same(running.partial_fit(X[9:], y[9:]), linear_model.LinearRegression().fit(X, y), 1e-10)
    assert running.fit(X[:20], y[:20]).partial_fit(X[:5], y[:5]).model_.n == 25
    with pytest.raises(lineal.LinealError, match="kept no sums"):
        running.fit(X[:3], y[:3]).partial_fit(X, y)


def test_partial_fit_is_quiet_about_aliases_and_weights_of_zero():
    X, y, weights = deficient()
    weights[::7] = 0
    with warnings.catch_warnings(action="error"):
        model = ours.LinearRegression().partial_fit(X, y, weights).model_
    assert {"aliased", "weightless"} <= {note.code for note in model.coded_notes}


def test_partial_fit_keeps_digits_far_from_the_origin():
    X, y, _ = sample()
    X, y = X * [1e-8, 1, 1e8, 1, 1, 1] + [0, 1e9, 0, 0, 0, 0], y + 1e6
    running = ours.LinearRegression().fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_allclose(running.coef_, lineal.fit(X, y).coef[1:], rtol=1e-9)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV"])
def test_text_sized_sparse_input_is_left_to_the_namesake(name):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, [[200], [60_000]], (2, 2000), dtype=np.int32)
    X, y = sparse.csr_array((np.ones(2000), cells), (200, 60_000)), rng.normal(size=200)
    options = {"Lasso": {"alpha": 0.005}, "LassoCV": {"alphas": [0.005], "cv": 2}}.get(name, {})
    mine, theirs = (getattr(module, name)(**options).fit(X, y) for module in (ours, linear_model))
    assert_array_equal(mine.coef_, theirs.coef_)
    assert mine.coef_.any()


def test_sgd_takes_lineals_parameters():
    X, y, _ = sample(500)
    settings = {"learning_rate": 0.02, "batch_size": 10, "epochs": 3, "seed": 5}
    mine = ours.MinibatchSGDRegressor(**settings).fit(X, y)
    model = lineal.fit(X, y, solver=lineal.SGD(**settings))
    assert_array_equal([mine.intercept_, *mine.coef_], model.coef)
    assert (mine.n_iter_, mine.loss_curve_) == (3, model.history)
    exact = ours.LinearRegression().fit(X, y)
    assert_allclose(ours.MinibatchSGDRegressor().fit(X, y).coef_, exact.coef_, atol=0.01)


@pytest.mark.parametrize("name", ON_ARRAYS)
def test_pipelines_pickle(name):
    X, y, _ = sample()
    pipeline = make_pipeline(StandardScaler(), getattr(ours, name)()).fit(X, y)
    namesake = getattr(linear_model, name, linear_model.LinearRegression)
    expected = make_pipeline(StandardScaler(), namesake()).fit(X, y).score(X, y)
    assert pipeline.score(X, y) == pytest.approx(expected, abs=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X))


def test_grid_search_in_two_processes():
    X, y, _ = sample()
    mine, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), e), {"ridge__alpha": ALPHAS}, n_jobs=jobs)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for e, jobs in zip(pair("Ridge"), (2, 1), strict=True)
    )
    assert_allclose(mine, theirs)


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "Lasso"])
def test_squares_out_of_range_are_refused(name):
    X, y, _ = sample()
    for scale in (1e-200, 1e200):
        with pytest.raises(lineal.LinealError, match="Rescale"):
            getattr(ours, name)().fit(X, y * scale)
    constant = getattr(ours, name)().fit(X, np.full(len(y), 3.0))
    assert (constant.intercept_, constant.coef_.any()) == (3, False)


def test_the_model_of_a_frame_has_its_names(tmp_path):
    X, y, w = sample(width=3)
    frame = pd.DataFrame(X, columns=["y", "x1", "a b"])
    regression = ours.LinearRegression().fit(frame[:30], y[:30], w[:30])
    regression.partial_fit(frame[30:], y[30:], w[30:]).model_.save(tmp_path / "m.json")
    expected = lineal.fit(X, y, weights=w).intervals(X, weights=w)["lower"]
    for model in (regression.model_, lineal.load(tmp_path / "m.json")):
        assert model.terms == ["Intercept", *frame]
        assert_allclose(model.intervals(frame.iloc[:, ::-1], weights=w)["lower"], expected)
    several = ours.LinearRegression().fit(frame, np.c_[y, w])
    assert_allclose(several.model_[1].predict(frame), several.predict(frame)[:, 1])
    assert ours.MinibatchSGDRegressor().fit(frame, y).model_.terms[1:] == [*frame]
