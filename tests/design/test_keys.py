"""Any kind of id, from any source, groups the rows as its values say."""

import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal.data import distinct
from lineal.data.batch import clean_label
from lineal.data.frames import Frame
from lineal.data.texts import Texts
from lineal.design.keys import look_up
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

ROWS, LEVELS = 20_000, 6000
RNG = np.random.default_rng(0)
GROUP = RNG.integers(0, LEVELS, ROWS)
X = RNG.normal(size=ROWS)
Y = X + RNG.normal(size=LEVELS)[GROUP] + RNG.normal(size=ROWS)
UUIDS = np.array([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(LEVELS)])
IDS = {
    "whole": GROUP,
    "int32": GROUP.astype(np.int32),
    "negative": GROUP - 3000,
    "sparse": GROUP * 1_000_003 - 7,
    "fractional": GROUP / 7,
    "dates": np.datetime64("2000-01-01", "us") + GROUP.astype("m8[h]"),
    "long": GROUP + 2**60,
    "long later": np.where((GROUP > 5900) & ~np.isin(GROUP, GROUP[:1500]), GROUP + 2**60, GROUP),
    "uuid": UUIDS[GROUP],
    "letters later": np.array(
        [f"{g}b" if g > 5900 and g not in GROUP[:1500] else str(g) for g in range(LEVELS)]
    )[GROUP],
    "untidy": np.array([f" e\u0301{g}" if i % 2 else f"é{g}\u00a0" for i, g in enumerate(GROUP)]),
}


def clustered(group=GROUP, rows=slice(None)):
    """CR1 by its definition."""
    x, y = np.column_stack([np.ones(ROWS), X])[rows], Y[rows]
    codes = np.unique(group[rows], return_inverse=True)[1]
    bread, count = np.linalg.inv(x.T @ x), codes.max() + 1
    scores = x * (y - x @ (bread @ (x.T @ y)))[:, None]
    sums = np.column_stack([np.bincount(codes, column) for column in scores.T])
    scale = count / (count - 1) * (len(y) - 1) / (len(y) - 2)
    return np.sqrt(scale * np.diag(bread @ sums.T @ sums @ bread))


def table_of(ids):
    return pl.DataFrame({"y": Y, "x": X, "id": ids})


def as_source(table, form, folder):
    if form in ("csv", "parquet"):
        getattr(table, f"write_{form}")(path := folder / f"table.{form}")
        return path
    frame = table.to_pandas()
    return {
        "pandas": lambda: frame,
        "object": lambda: frame.astype({"id": object}),
        "category": lambda: frame.astype({"id": "category"}),
        "polars": lambda: table,
        "categorical": lambda: table.cast({"id": pl.String}).cast({"id": pl.Categorical}),
        "arrow": table.to_arrow,
        "dictionary": lambda: pa.Table.from_pandas(frame.astype({"id": "category"})),
    }[form]()


def keyed(data, action):
    def run(given):
        return action(given.dataset(given.job.estimator))

    return with_input(data, "y ~ x", Job(method={"cluster": "id"}), run)


@pytest.mark.parametrize("form", ["pandas", "category", "csv", "parquet"])
@pytest.mark.parametrize("kind", IDS)
def test_any_kind_of_id(kind, form, tmp_path, tune):
    tune(piece_bytes=500_000)
    model = lineal.fit(as_source(table_of(IDS[kind]), form, tmp_path), "y ~ x", cluster="id")
    assert_allclose(model.se, clustered(), rtol=1e-10)


@pytest.mark.parametrize(
    "form", ["pandas", "object", "category", "polars", "categorical", "arrow", "dictionary", "csv"]
)
@pytest.mark.parametrize("blocks", [1, 2])
def test_null_and_blank_text_is_missing(form, blocks, tmp_path, monkeypatch):
    cuts = [slice(ROWS * i // blocks, ROWS * (i + 1) // blocks) for i in range(blocks)]
    monkeypatch.setattr(Frame, "_ranges", lambda self, width: cuts)
    ids = [None if i % 50 == 0 else " " if i % 50 == 1 else f"w{g}" for i, g in enumerate(GROUP)]
    data = as_source(table_of(ids), form, tmp_path)
    model = lineal.fit(data, "y ~ x", cluster="id")
    assert_allclose(model.se, clustered(rows=np.arange(ROWS) % 50 > 1), rtol=1e-10)


def test_booleans_and_a_column_given_beside():
    model = lineal.fit(table_of(GROUP % 2 == 0), "y ~ x", cluster="id")
    assert_allclose(model.se, clustered(GROUP % 2), rtol=1e-8)
    ids = pd.Series(UUIDS[GROUP]).mask(np.arange(ROWS) < 9, None)
    model = lineal.fit(X[:, None], Y, cluster=ids)
    assert_allclose(model.se, clustered(rows=slice(9, None)), rtol=1e-10)


@pytest.mark.parametrize("stems", [("ID", "id"), ("STRASSE", "Straße")])
def test_letter_case_merges_only_if_asked(stems, tmp_path):
    ids = [f"{stems[row % 2]}{group}" for row, group in enumerate(GROUP)]
    path = as_source(table_of(ids), "csv", tmp_path)
    merged = lineal.fit(lineal.File(path, case="merge"), "y ~ x", cluster="id")
    assert_allclose(merged.se, clustered(), rtol=1e-10)
    kept = lineal.fit(lineal.File(path, case="keep"), "y ~ x", cluster="id")
    assert_allclose(kept.se, clustered(np.array(ids)), 1e-10)


@pytest.mark.parametrize("kind", ["negative", "sparse", "fractional", "uuid"])
def test_codes_follow_the_sorted_values(kind):
    def read(dataset):
        codes = list(dataset.scan(lambda block: block.keys["id"], keys=True))
        return np.concatenate(codes), dataset.layout.keys["id"].values

    codes, values = keyed(table_of(IDS[kind]), read)
    expected, places = np.unique(IDS[kind], return_inverse=True)
    assert codes.dtype == np.int32
    assert_array_equal(codes, places)
    assert_array_equal(np.asarray(values), expected)


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize(
    ("known", "new", "places"),
    [
        ([3, 0, 5], [5.0, 4.0, None, -0.0, 3.5], [2, -1, -1, 0, -1]),
        ([3e9, 0, 0.5], [0.5, 4.0, None, -0.0, 3e9], [1, -1, -1, 0, 2]),
        (["b", "a", "c"], [" c", "d", None, "A", "a"], [2, -1, -1, -1, 0]),
        (["007", "1.1", "1.10", "x"], [7.0, 1.1, None, 8.0, 7.0], [0, -1, -1, -1, 0]),
    ],
)
def test_new_rows_are_looked_up(known, new, places, copies):
    training = pl.DataFrame({"y": Y[:24], "x": X[:24], "id": list(np.resize(known, 24))})
    layout = keyed(training, lambda dataset: dataset.layout)
    values, design = layout.keys["id"].values, layout.design

    def find(dataset):
        types = {"id": design.types["id"]}
        return list(dataset.source.map(types, lambda batch: look_up(values, batch, "id", design)))

    rows = 5 * copies
    data = pl.DataFrame({"y": np.resize(Y, rows), "x": np.resize(X, rows), "id": new * copies})
    assert_array_equal(np.concatenate(keyed(data, find)), places * copies)


def test_many_labels_are_cleaned_and_sorted_as_python_does():
    rng = np.random.default_rng(1)
    letters = [*"ab \t\r\n\0\x1cé\u0301\u00a0\u2003\u3000\ufeff\uff21²漢", "\r\n", "abcdefgh"]
    picks = (rng.integers(0, len(letters), rng.integers(0, 7)) for _ in range(9000))
    texts = ["".join(letters[i] for i in pick) for pick in picks]
    assert list(Texts.of(texts).cleaned()) == list(map(clean_label, texts))
    for each in (texts, [f"a long stem {text}" for text in texts]):
        assert list(distinct.in_order(distinct.distinct(Texts.of(each)))) == sorted(set(each))


def test_texts_with_one_hash_stay_apart(monkeypatch):
    hashes = distinct._keys
    monkeypatch.setattr(distinct, "_keys", lambda v, seed=0: hashes(v, seed) >> (0 if seed else 60))
    codes, values = distinct.numbered(Texts.of(UUIDS[GROUP]))
    assert_array_equal(np.array(list(values))[codes], UUIDS[GROUP])


def test_the_hash_table_grows(monkeypatch):
    monkeypatch.setattr(distinct, "_FIRST_CAPACITY", 4)
    codes, values = distinct.numbered(IDS["fractional"])
    assert len(values) == len(set(GROUP))
    assert_array_equal(values[codes], IDS["fractional"])


@pytest.mark.parametrize("time", ["uuid", "letters later", "long"])
def test_a_time_is_a_number_or_a_date(time):
    with pytest.raises(lineal.LinealError, match=r"'id'.*A time must be a number or a date"):
        lineal.fit(table_of(IDS[time]), "y ~ x", time="id", se="hac")


def test_a_time_that_is_also_a_factor_does_not_sort_as_text():
    table = table_of([f"t{group % 12}" for group in GROUP])
    with pytest.raises(lineal.LinealError, match=r"(?i)'id'.*must be a number or a date"):
        lineal.fit(table, "y ~ x + factor(id)", time="id", se="driscoll-kraay")


JOBS = {
    "effect": lambda data: lineal.fit(data, "y ~ x | id"),
    "cluster": lambda data: lineal.fit(data, "y ~ x", cluster="id"),
    "panel": lambda data: lineal.fit(data, "y ~ lag(x)", time="t", panel="id"),
    "by": lambda data: lineal.fit_each(data, "y ~ x", by="id"),
    "targets": lambda data: lineal.fit_each(data, "cbind(y, t) ~ x", cluster="id"),
    "windows": lambda data: lineal.rolling(data, "y ~ x", window=5, panel="id"),
    "folds": lambda data: lineal.cross_validate(data, "y ~ x", groups="id", folds=3),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_one_id_in_two_spellings_is_refused(job, tmp_path):
    def with_one(spelling):
        ids = [spelling if row == 7 else f"Müller {row // 10}" for row in range(60)]
        table = pl.DataFrame({"y": Y[:60], "x": X[:60], "t": np.arange(60) % 10, "id": ids})
        table.write_csv(path := tmp_path / "d.csv")
        return table, path

    table, path = with_one("MÜLLER 0")
    with pytest.raises(lineal.LinealError, match=r"line 9, column 'id'.*only in letter case"):
        job(path)
    with pytest.raises(lineal.LinealError, match="make the column categorical"):
        job(table)
    job(table.cast({"id": pl.Categorical}))
    job(lineal.File(path, case="merge"))
    with pytest.raises(lineal.LinealError, match=r"line 9, column 'id'.*another encoding"):
        job(with_one("MÃ¼ller 0")[1])


@pytest.mark.parametrize("first", [0, 5000])
def test_an_e_in_an_id_is_a_letter(first, tmp_path):
    ids = GROUP % 900 + 1000
    group = np.concatenate([ids[:first], [1, 1, 2, 2], ids[first + 4 :]])
    texts = [{1: "1E3", 2: "12345E405"}.get(each, str(each)) for each in group.tolist()]
    path = as_source(table_of(texts), "csv", tmp_path)
    assert_allclose(lineal.fit(path, "y ~ x", cluster="id").se, clustered(group), 1e-10)


@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pl.Series])
def test_two_spellings_are_refused_in_ids_beside_the_data(holder):
    x, y = np.random.default_rng(0).normal(size=(2, 80))
    ids = [f"{'FIRM' if row % 2 else 'Firm'}{row // 8}" for row in range(80)]
    X, given = x[:, None], holder(ids)
    for job in (
        lambda: lineal.fit(X, y, cluster=given),
        lambda: lineal.fit_each(X, y, by=given),
        lambda: lineal.cross_validate(X, y, groups=given),
        lambda: lineal.search(X, y, groups=given),
        lambda: lineal.search({"x": x, "y": y, "id": ids}, "y", groups="id"),
    ):
        with pytest.raises(lineal.LinealError, match="differ only in letter case"):
            job()
    for both in (
        pd.Series(ids, dtype="category"),
        pd.Categorical(ids),
        pl.Series(ids, dtype=pl.Categorical),
    ):
        assert lineal.fit(X, y, cluster=both).df_tests == 19
        assert len(lineal.fit_each(X, y, by=both)) == 20
    assert lineal.fit(X, y, cluster=pd.DataFrame({"id": ids}, dtype="category")).df_tests == 19


@pytest.mark.parametrize("formula", ["y ~ factor(dose, ref = 1000)", "y ~ 1 | dose"])
def test_a_number_finds_the_code_that_has_its_value_and_an_exponent(formula, tmp_path):
    (path := tmp_path / "d.csv").write_text("dose,y\n1e2,1\n1e2,3\n1e3,4\n1e3,6\n")
    assert lineal.fit(path, formula).predict({"dose": [1000, 100]}) == pytest.approx([5, 2])
