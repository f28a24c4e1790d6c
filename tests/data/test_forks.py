"""A forked worker predicts what its parent does, or refuses. It never hangs."""

import datetime
import multiprocessing
import subprocess
import sys
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import lineal
from lineal.execution.threads import single_threaded_blas

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

FORMULA = "log(y) ~ x + g + flag + day + factor(k)"
ROW = {"x": 1.5, "g": "b", "flag": True, "day": "2024-02-03", "k": 2}


def in_a_fork(work):
    """What `work` returns or raises there."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def run():
        try:
            theirs.send(work())
        except Exception as error:
            theirs.send(error)

    child = context.Process(target=run)
    child.start()
    try:
        assert ours.poll(15), "the child hangs"
        found = ours.recv()
    finally:
        child.kill()
        child.join()
    if isinstance(found, Exception):
        raise found
    return found


def frame(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "g": rng.choice(["a", "b", "NA"], rows),
            "flag": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, rows), "D"),
            "k": rng.integers(1, 4, rows),
            "y": rng.lognormal(size=rows),
        }
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    frame(200).to_csv(path := tmp_path_factory.mktemp("forks") / "rows.csv", index=False)
    return path


@pytest.fixture(scope="module")
def model(path):
    return lineal.fit(path, FORMULA)


def gappy(rows):
    data = frame(rows).convert_dtypes()
    for row, name in enumerate(data):
        data.loc[row, name] = None
    return data


NOON = datetime.datetime(2024, 2, 3, 12, 30, 1, 500)
SOURCES = {
    "dict": lambda: ROW,
    "series": lambda: pd.Series(ROW),
    "records": lambda: [ROW, {**ROW, "g": "new"}, {"x": 1}, {**ROW, "x": 1e6}],
    "text": lambda: ROW | {"x": ["1.5", " -2e-1 ", "n/a", "", None, "1.234", "inf"], "k": "2"},
    "mixed": lambda: ROW | {"x": [1, "2.5", None, np.nan], "flag": ["TRUE", False, "0", 1]},
    "classes": lambda: ROW | {"x": [Decimal("0.1"), np.int8(2), 1.5], "g": [" a ", None, np.nan]},
    "dates": lambda: ROW | {"day": [NOON, NOON.date(), None, "2024-02-03 10:00+05:30", "20240105"]},
    "compact dates": lambda: ROW | {"day": [20240203, None], "flag": [None, True]},
    "numpy": lambda: (
        {name: np.array([v]) for name, v in ROW.items()} | {"day": np.datetime64(NOON)}
    ),
    "structured": lambda: frame(9).to_records(index=False),
    "zoned": lambda: frame(9).assign(day=lambda d: d.day.dt.tz_localize("Asia/Tokyo")),
    "categories": lambda: gappy(9).astype({"g": "category", "k": "category"}),
    "empty": lambda: frame(0),
    "large": lambda: frame(100_000),
    "large with gaps": lambda: gappy(100_000),
    "large as text": lambda: frame(100_000).astype(str),
    "polars": lambda: pl.from_pandas(gappy(20_000)),
    "arrow": lambda: pa.table(gappy(9)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_rows_in_memory_are_predicted_as_in_the_parent(model, source):
    data = SOURCES[source]()
    assert_allclose(in_a_fork(lambda: model.predict(data)), model.predict(data), rtol=1e-14)


@pytest.mark.parametrize("source", SOURCES)
def test_intervals_are_those_of_the_parent(model, source):
    data = SOURCES[source]()
    ours = model.intervals(data).to_dict(as_series=False)
    theirs = in_a_fork(lambda: model.intervals(data).to_dict(as_series=False))
    assert theirs.pop("note") == ours.pop("note")
    assert_allclose(list(theirs.values()), list(ours.values()), rtol=1e-13)


def test_kept_columns_keep_their_values(model):
    data = gappy(9)
    found = in_a_fork(lambda: model.intervals(data, keep=list(ROW)).to_dict(as_series=False))
    for name in ROW:
        assert found[name] == [None if pd.isna(value) else value for value in data[name]]


def test_arrays_weights_and_checks(model):
    X, y = lineal.synthetic_data([1, 2], 3, n=100_000, noise=1, seed=0)
    named = lineal.fit({"x1": X[:, 0], "x2": X[:, 1], "y": y}, "y ~ .", weights=np.ones(len(y)))
    assert_allclose(in_a_fork(lambda: named.predict(X)), named.predict(X))
    assert_allclose(in_a_fork(lambda: lineal.fit(X, y).predict(X)), named.predict(X))
    data = frame(200)
    assert in_a_fork(lambda: repr(model.check(data))) == repr(model.check(data))
    for ask in (model.table, model.vif, model.term_tests, lambda: model.diagnostics(data)):
        assert in_a_fork(lambda ask=ask: ask().shape) == ask().shape


def test_a_report_is_that_of_the_parent(model, tmp_path):
    data = frame(200)
    model.report(data, tmp_path / "parent.html")
    in_a_fork(lambda: model.report(data, tmp_path / "child.html"))
    assert (tmp_path / "child.html").read_bytes() == (tmp_path / "parent.html").read_bytes()


def test_what_needs_polars_is_refused(model, path):
    data = frame(50)
    lazy = pl.from_pandas(data).lazy()
    for work in (
        lambda: model.predict(path),
        lambda: model.predict(lazy),
        lambda: model.predict(ROW | {"x": "$1,200"}),
        lambda: model.predict(ROW | {"day": "3 Feb 2024"}),
        lambda: lineal.fit(path, FORMULA),
        lambda: lineal.fit(data.assign(x="$1,200"), FORMULA),
    ):
        with pytest.raises(lineal.LinealError, match=r"forked.*spawn"):
            in_a_fork(work)


@pytest.mark.parametrize(
    "build", [pd.DataFrame, lambda d: d.to_dict("list"), pd.DataFrame.convert_dtypes]
)
def test_plain_columns_are_fitted_and_searched_as_in_the_parent(build):
    data = frame(200)
    given = build(data)
    assert_allclose(
        in_a_fork(lambda: lineal.fit(given, FORMULA).coef), lineal.fit(data, FORMULA).coef
    )
    coded = build(data.assign(x=data.x.mask(data.index < 5, -999)))
    total = pd.DataFrame({"g": ["Total"], "x": [data.x.sum()], "y": [data.y.sum()]})
    summed = build(pd.concat([data[list(total)], total], ignore_index=True))
    for bad, message in [(coded, "looks like a code"), (summed, "row of totals")]:
        with pytest.raises(lineal.LinealError, match=message):
            in_a_fork(lambda bad=bad: lineal.fit(bad, "y ~ x + g").n)


def test_text_that_could_be_misread_is_refused(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x;r;y\n1,5;5%;1\n2,25;7%;2\n4,5;2%;4\n7,5;1%;3\n")
    model = lineal.fit(path, "y ~ x + r")
    row = {"x": "2", "r": 0.07}
    assert in_a_fork(lambda: model.predict(row)) == model.predict(row)
    for change, message in [({"x": "1.234"}, "plainly"), ({"r": 7}, "percentages")]:
        with pytest.raises(lineal.LinealError, match=message):
            in_a_fork(lambda change=change: model.predict(row | change))


@pytest.mark.parametrize("start", ["import polars", "import polars, lineal.data.opening"])
def test_a_child_is_limited_only_once_the_pool_has_started(start, path):
    script = f"""if True:
        import os, signal
        {start}
        def child():
            if not os.fork():
                signal.alarm(30)
                import lineal
                try:
                    print(lineal.fit({str(path)!r}, "y ~ x").n, flush=True)
                except lineal.LinealError:
                    print("refused", flush=True)
                os._exit(0)
            os.wait()
        child()
        polars.read_csv({str(path)!r})
        child()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["200", "refused"], done.stderr


def test_a_fork_beside_a_running_fit_leaves_the_child_no_limit_and_no_lock():
    from lineal.linalg.backends.numba.loader import _lock as compiler_lock

    def limits():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    def fitting():
        with single_threaded_blas():
            with compiler_lock, single_threaded_blas._lock:
                holding.set()
                done.wait(0.3)
            done.wait()

    def child():
        with compiler_lock, single_threaded_blas():
            pass
        return limits()

    usual, holding, done = limits(), threading.Event(), threading.Event()
    (thread := threading.Thread(target=fitting)).start()
    holding.wait()
    try:
        assert in_a_fork(child) == usual
    finally:
        done.set()
        thread.join()
