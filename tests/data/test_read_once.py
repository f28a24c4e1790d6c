"""Database cursors, Arrow streams and datasets, open files and lists of dicts."""

import datetime
import gzip
import io
import sqlite3
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose
from servers import postgres_server

import lineal
from lineal import File, LinealError

N, RNG = 2500, np.random.default_rng(0)
ROWS = [
    (
        Decimal(int(RNG.integers(10_000))) / (100 if i > 1200 else 1) if i % 11 else None,
        datetime.date(2020, 1, 1) + datetime.timedelta(int(RNG.integers(900))),
        "abc"[i % 3],
        float(RNG.normal()),
    )
    for i in range(N)
]
TABLE = pd.DataFrame(ROWS, columns=["x", "day", "g", "y"]).astype({"x": float})
CSV, FORMULA = TABLE.to_csv(index=False), "y ~ x + day + g"
KNOWN = TABLE.dropna()
DAYS = np.array(KNOWN.day, "M8[D]").astype(float)
DESIGN = np.column_stack([np.ones(len(KNOWN)), KNOWN.x, DAYS, KNOWN.g == "b", KNOWN.g == "c"])
COEF = np.linalg.lstsq(DESIGN, KNOWN.y)[0]
CREATE = "create table t (x numeric(12, 2), day date, g text, y double precision)"


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as connection:
        connection.execute(CREATE)
        connection.cursor().executemany("insert into t values (%s, %s, %s, %s)", ROWS)
        yield connection


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect() as connection:
        connection.execute(CREATE)
        connection.from_df(TABLE).insert_into("t")
        yield connection


@pytest.fixture
def sqlite():
    TABLE.astype({"day": str}).to_sql("t", connection := sqlite3.connect(":memory:"), index=False)
    yield connection
    connection.close()


def check_entry_points(source):
    model = lineal.fit(source(), FORMULA)
    assert_allclose(model.coef, COEF, rtol=1e-7)
    assert_allclose(model.predict(source())[KNOWN.index], DESIGN @ COEF, atol=1e-9)
    # Another target makes the checks look at the rows for a cause.
    assert lineal.fit(TABLE.assign(y=TABLE.y + 5), FORMULA).check(source()).rows == len(KNOWN)
    found, expected = (lineal.cross_validate(data, FORMULA) for data in (source(), TABLE))
    assert found.rmse == pytest.approx(expected.rmse)


@pytest.mark.parametrize("database", ["sqlite", "duck", "postgres"])
def test_a_cursor(database, request, tune):
    tune(spool_cells=1)
    connection = request.getfixturevalue(database)
    check_entry_points(lambda: connection.execute("select * from t"))
    cursor = connection.execute("select * from t")
    assert lineal.fit(cursor, "y ~ x").n == len(KNOWN)
    with pytest.raises(LinealError, match="Execute the query"):
        lineal.fit(cursor, "y ~ x")
    twice = "select x, y, g, day as g from t"
    assert lineal.fit(connection.execute(twice), "y ~ x").n == len(KNOWN)
    with pytest.raises(LinealError, match="more than one column 'g'"):
        lineal.fit(connection.execute(twice), "y ~ g")


def test_a_server_side_cursor_of_dicts(postgres):
    with postgres.cursor("named", row_factory=psycopg.rows.dict_row) as cursor:
        assert_allclose(lineal.fit(cursor.execute("select * from t"), FORMULA).coef, COEF, 1e-7)


def test_the_types_of_postgres(postgres):
    query = """select y, coalesce(x, 'NaN') as x, array[1] as list, '{}'::jsonb as json,
        (day::timestamp at time zone 'UTC') as day, 'ab'::bytea as bytes, g = 'b' as b,
        10::numeric ^ 20 + (g = 'c')::int as id from t"""
    model = lineal.fit(postgres.execute(query), "y ~ x + day + b + factor(id)")
    assert_allclose(model.coef, COEF, rtol=1e-7)


def test_a_type_that_changes_late_in_sqlite(sqlite, tune):
    tune(spool_cells=1)
    sqlite.execute("create table late (x, y)")
    rows = [(None, 1)] * 1100 + [(i % 9, i % 7) for i in range(1100)] + [(0.5, 9), ("", 1)]
    sqlite.executemany("insert into late values (?, ?)", rows)
    expected = np.polyfit(*np.array(rows[1100:-1]).T, 1)[::-1]
    assert_allclose(lineal.fit(sqlite.execute("select * from late"), "y ~ x").coef, expected)
    sqlite.execute("insert into late values ('ten', 1)")
    with pytest.raises(LinealError, match="row 2203, column 'x': 'ten' is not a number"):
        lineal.fit(sqlite.execute("select * from late"), "y ~ x")


def stream():
    return pa.table(TABLE).to_reader(100)


SOURCES = {
    "stream": stream,
    "dataset": lambda: pa.dataset.dataset(pa.table(TABLE).to_batches(100)),
    "dicts": lambda: [{k: v for k, v in row.items() if v == v} for row in TABLE.to_dict("records")],
    "text": lambda: io.StringIO(CSV),
    "packed bytes": lambda: io.BytesIO(gzip.compress(CSV.encode())),
    "parquet": lambda: io.BytesIO(TABLE.to_parquet()),
    "options": lambda: File(io.StringIO(CSV + "The end\n"), footer=1),
    "two files": lambda: [io.StringIO(rows.to_csv()) for rows in (TABLE[:900], TABLE[900:])],
}


@pytest.mark.parametrize("name", SOURCES)
def test_other_sources(name):
    check_entry_points(SOURCES[name])


def test_a_duckdb_relation(duck):
    check_entry_points(lambda: duck.sql("select * from t"))


def test_a_report_on_an_open_file(tmp_path):
    lineal.fit(TABLE, "y ~ x").report(File(io.StringIO(CSV)), tmp_path / "r.html")
    assert f"{len(KNOWN):,}" in (tmp_path / "r.html").read_text()


def test_a_stream_is_not_held_in_memory():
    before, held = pa.total_allocated_bytes(), []

    def batches():
        for _ in range(40):
            held.append(pa.total_allocated_bytes() - before)
            yield pa.record_batch({"x": list(range(5000)), "y": [1.0, 2.0] * 2500})

    schema = pa.schema({"x": pa.int64(), "y": pa.float64()})
    assert lineal.fit(pa.RecordBatchReader.from_batches(schema, batches()), "y ~ x").n == 200_000
    assert max(held) < 400_000


@pytest.mark.parametrize(("name", "remedy"), [("stream", "make it again"), ("text", r"seek\(0\)")])
def test_what_has_been_read_says_so(name, remedy):
    model = lineal.fit(source := SOURCES[name](), FORMULA)
    with pytest.raises(LinealError, match=remedy):
        model.predict(source)


def test_open_files_of_text(tmp_path):
    (path := tmp_path / "d.csv").write_text("größe,y\n1,2\n2,3\n3,5\n", encoding="cp850")
    with path.open(encoding="cp850") as file:
        assert lineal.fit(File(file, encoding="cp850"), "y ~ größe").n == 3
    with pytest.raises(LinealError, match=r"Cannot read .*d\.csv"):
        lineal.fit(file, "y ~ größe")
    with path.open(encoding="utf-8") as file, pytest.raises(LinealError, match="mode 'rb'"):
        lineal.fit(file, "y ~ größe")
