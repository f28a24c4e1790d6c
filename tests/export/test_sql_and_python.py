"""Exported models, run in three databases and in Python, against `predict`."""

import ast
import datetime
import itertools
import math
import re
import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from servers import postgres_server

import lineal
from lineal import LinealError
from lineal.cli import shipping
from lineal.export import variables
from lineal.formula.functions import FUNCTIONS, OPERATORS
from lineal.formula.parser import spelled

N, RNG = 400, np.random.default_rng(0)
START = datetime.datetime(1968, 11, 3)
DATA = pl.DataFrame(
    {
        "y": RNG.lognormal(3, 0.3, N),
        "x": RNG.uniform(0.5, 4, N),
        "z": RNG.uniform(0.5, 3, N),
        "k": RNG.integers(1, 5, N),
        "m": RNG.integers(1, 4, N),
        "g": RNG.choice(["ash", "Old Elm", "Zürich"], N),
        "h": RNG.choice(["ash", "b"], N),
        "b": RNG.random(N) < 0.5,
        "t": [START + datetime.timedelta(hours=int(h)) for h in RNG.integers(0, 30_000, N)],
        "day": [datetime.date(2020, 1, int(d)) for d in RNG.integers(1, 4, N)],
    }
)
ODD_NUMBERS = [0.0, -1.0, -2.5, 1.0, 1e-6, 9.0, 800.0, -800.0, 1e-200, 5e-324, 1e200, -1e200]
ODD = {
    "x": [*ODD_NUMBERS, math.inf, -math.inf, math.nan, None],
    "z": [*ODD_NUMBERS, math.inf, math.nan, None],
    "k": [0, -3, 7, None],
    "m": [0, None],
    "g": [
        " ash\t",
        "ASH",
        "Old\xa0Elm\u2003",
        "Zu\u0308rich",
        "\uff41sh",
        "\ufeffash",
        "new",
        "",
        None,
    ],
    "h": ["new", " ", None],
    "b": [None],
    "t": [None, datetime.datetime(2024, 2, 29, 23, 59, 59, 999_900), datetime.datetime(1970, 1, 1)],
    "day": [None, datetime.date(2020, 1, 9)],
}
FIRST = DATA.row(0, named=True)
PAIRS = itertools.product([0.0, -2.0, 1.0, 1e-200, 1e200], repeat=2)
ODD_ROWS = [FIRST | {name: value} for name, values in ODD.items() for value in values]
ODD_ROWS += [FIRST | {"x": x, "z": z} for x, z in PAIRS]
NEW = pl.concat([DATA[:60], pl.DataFrame(ODD_ROWS, DATA.schema)])
GAPPY = DATA.with_columns(
    pl.when(pl.int_range(N) % (7 + i) != i).then(name) for i, name in enumerate("xkgbt")
)
TYPES = {pl.Float64: "float8", pl.Int64: "bigint", pl.String: "text", pl.Boolean: "boolean"}
TYPES |= {pl.Datetime: "timestamp", pl.Date: "date"}


def create(frame):
    names = ('"' + name.replace('"', '""') + '"' for name in frame.columns)
    types = (TYPES[dtype.base_type()] for dtype in frame.dtypes)
    return f"create temp table t ({', '.join(map(' '.join, zip(names, types, strict=True)))})"


def in_sqlite(model, frame):
    frame = frame.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String))
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(create(frame))
        connection.executemany(
            f"insert into t values ({','.join('?' * frame.width)})", frame.rows()
        )
        return connection.execute(f"select {model.to_sql('sqlite')} from t").fetchall()


def in_python(model, frame):
    exec(model.to_python(), module := {})
    values = [module["predict"](row) for row in frame.to_dicts()]
    assert {type(value) for value in values} == {float}
    return [[None if math.isnan(value) else value] for value in values]


@pytest.fixture(scope="module", params=["python", "sqlite", "duckdb", "postgres"])
def engine(request):
    """A function of a model and a frame, which returns the rows of the result."""

    def in_duckdb(model, frame):
        connection.register("t", frame.to_arrow())
        return connection.execute(f"select {model.to_sql()} from t").fetchall()

    def in_postgres(model, frame):
        with connection.transaction(force_rollback=True):
            connection.execute(create(frame))
            with connection.cursor().copy("copy t from stdin") as copy:
                for row in frame.rows():
                    copy.write_row(row)
            return connection.execute(f"select {model.to_sql('postgres')} from t").fetchall()

    if request.param in ("python", "sqlite"):
        yield in_python if request.param == "python" else in_sqlite
        return
    with duckdb.connect() if request.param == "duckdb" else postgres_server() as connection:
        yield in_duckdb if request.param == "duckdb" else in_postgres


def check(engine, model, frame):
    rows, expected = engine(model, frame), model.predict(frame)
    found = np.array(rows, float).ravel()
    wrong = np.array([value is None for (value,) in rows]) != np.isnan(expected)
    assert not wrong.any(), (frame.filter(wrong).rows(), found[wrong], expected[wrong])
    assert np.isfinite(expected).any()
    assert_allclose(found, expected, rtol=1e-10)
    return expected


FORMULAS = [
    "y ~ 1",
    "y ~ 0 + x + g",
    "y ~ x * z + g * h + b * x",
    "log(y) ~ x + g",
    "log1p(y) ~ x",
    "log2(y) ~ z",
    "log10(y) ~ x:g",
    "sqrt(y) ~ x + g",
    "y ~ log(x) + sqrt(z)",
    "y ~ log1p(x) + log2(z) + log10(k) + log(m, 3)",
    "y ~ exp(x) + abs(z) + asinh(x)",
    "y ~ sin(x) + cos(pi * z) + scale(z)",
    "y ~ I(k / m) + I(x / z) + I(-x - z + k^2)",
    "y ~ I(x^2) + I(z^3) + I(k^4)",
    "y ~ I(x^z) + I(2^k) + I(z^-1)",
    "y ~ I(x^0.5) + I(x * z)",
    "y ~ clip(x / z * 100, 50, 200) + clip(log(z), lo=0) + exp(-1 / z)",
    "y ~ clip(log(x) - log(z), hi=0.5)",
    "y ~ clip(x / -z, -2, 2)",
    "y ~ I(log(x) > 0 | z < 1) + I(sqrt(z) >= 1 & !(k <= 2)) + I(k != m)",
    "y ~ I(k %in% c(1, 3)) + I(b == TRUE) + I(log10(10^k) >= 3) + I(log2(8 * k) < 5)",
    "y ~ I(g == 'ash') + I(g != h) + I(g %in% c('Zürich', 'ash')):x",
    "y ~ ns(x, df=4) + bs(z, df=6)",
    "y ~ ns(log(x), df=3) * g + poly(z, 3)",
    "y ~ ns(x, df=2):poly(z, 2) + bs(k, knots=c(2.5), Boundary.knots=c(0, 6)):m",
    "y ~ factor(k) * x + C(m, ref=2) + factor(day) + factor(z > 1)",
    "y ~ t + year(t) + factor(month(t)) + weekday(t) + hour(t) + weekday(day + 3)",
    "y ~ I(t >= '1970-01-01') + I(day == '2020-01-02') + ns(t, df=3)",
    "log(y) ~ x + offset(log(z))",
    "y ~ x + z + I(x + z) + g + I(g == 'ash')",
    "y ~ x | g + k",
    "y ~ x | g:m + day",
    "y ~ x + I(k > 2) | k",
    "y ~ g | x ~ z",
    "log1p(y) ~ log(1 + log(1 + log(1 + sqrt(x / z)))) + ns(z, df=2):g:h:b",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_ordinary_and_odd_rows(engine, formula):
    check(engine, lineal.fit(DATA, formula), NEW)


@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ ns(x, df=3) * g + b + h",
        "y ~ factor(k) * g + log(x) + hour(t) + factor(day)",
        "y ~ I(g == 'ash') + I(g == h) + x + offset(z) + factor(k > 2)",
        "y ~ x + g + missing(k) | m",
    ],
)
def test_imputation_and_unseen_levels(engine, formula):
    check(engine, lineal.fit(GAPPY, formula, missing="impute"), pl.concat([GAPPY[:40], NEW]))


def test_other_estimators(engine):
    for options in ({"penalty": lineal.Lasso(0.3)}, {"noise": "huber"}, {"weights": "z"}):
        check(engine, lineal.fit(DATA, "y ~ x + k + g", **options), NEW)
    model = lineal.fit(DATA["x", "z"].to_numpy(), DATA["y"].to_numpy())
    check(engine, model, NEW.select(x1="x", x2="z"))


def test_the_edge_of_float64(engine):
    new = pl.DataFrame({"x": [1.7e308, -1.7e308, 1.0, 2.0], "z": [1.7e308, -1.7e308, 1.0, 5e-324]})
    for formula in ("y ~ I(x + z)", "y ~ I(x * z > 2) + I(x / z < 3)", "y ~ I(5 * x) + z"):
        check(engine, lineal.fit(DATA, formula), new)


def test_empty_cells_and_unconnected_effects(engine):
    train = DATA.filter((pl.col("g") == "ash") == (pl.col("k") < 3))
    for formula in ("y ~ g * factor(k) + x", "y ~ x | g + k", "y ~ bs(k, df=3) * g"):
        assert np.isnan(check(engine, lineal.fit(train, formula), DATA[:60])).any()


@pytest.mark.parametrize("right", ["x + z", "ns(x, df=5)", "bs(x, df=5)", "poly(x, 4)", "scale(x)"])
def test_far_from_the_origin(engine, right):
    far = DATA.with_columns(pl.col("x") + 1e12)
    new = pl.concat([far[:50], far[:50].with_columns(pl.col("x") + pl.int_range(50) - 25)])
    check(engine, lineal.fit(far, f"y ~ {right}"), new)


def test_high_degrees(engine):
    check(engine, lineal.fit(DATA, "y ~ poly(x, 30)"), DATA)
    check(engine, lineal.fit(DATA, "y ~ poly(exp(2 * x), 12)"), DATA)


HOSTILE = ["O'Neil", 'say "x"', "a\\", "\\'; --", "two\nlines", "100%s", '"""', "'''", "select"]
HOSTILE += ["{a}", "`", "größe 😀", "*/ #", "$1 ?", "v_1", "row", "a\rb", "true", "\u202e!"]


def test_hostile_names_and_labels(engine):
    labels = HOSTILE if engine.__name__ == "in_postgres" else [*HOSTILE, "a\0b", "a"]
    rng = np.random.default_rng(1)
    data = pl.DataFrame({name: rng.uniform(1, 2, N) for name in ["y", *HOSTILE[1:]]})
    data = data.with_columns(
        pl.Series(HOSTILE[0], rng.choice(np.array(labels, object), N).tolist())
    )
    new = data.with_columns(pl.col(HOSTILE[0]).str.replace("\n", "\r\n"))
    for formula in ("log(y) ~ .", f"y ~ row | {spelled(HOSTILE[0])}"):
        assert np.isfinite(check(engine, lineal.fit(data, formula), new)).all()


def test_a_label_that_postgres_cannot_hold(engine):
    model = lineal.fit(DATA.with_columns(pl.col("h").replace("b", "b\0")), "y ~ h")
    assert np.isnan(check(engine, model, DATA[:20])).any()


def test_merged_case(engine, tmp_path):
    DATA.with_columns(pl.col("h").replace("b", "Straße")).write_csv(path := tmp_path / "d.csv")
    new = DATA[:4].with_columns(
        g=pl.Series(["ZÜRICH", "old elm ", "ZU\u0308RICH", "\uff21SH"]),
        h=pl.Series(["STRASSE", "straße", "ASH", "Ash"]),
    )
    for formula in ("y ~ g + I(h == 'ASH') + I(g == h)", "y ~ x | g + h"):
        model = lineal.fit(lineal.File(path, case="merge"), formula)
        assert np.isfinite(check(engine, model, new)).all()


@pytest.mark.parametrize("formula", ["y ~ factor(c)", "y ~ x | c"])
def test_codes_stored_as_numbers(engine, formula):
    codes = pl.col("k").replace_strict({1: "01", 2: "2", 3: "3.1", 4: "3.10"})
    model = lineal.fit(data := DATA.with_columns(c=codes), formula)
    for new in (data, DATA.with_columns(c="k"), DATA.with_columns(c=pl.col("k") * 1.0)):
        check(engine, model, new[:20])


@pytest.mark.parametrize("width", [300, 1005])
def test_many_terms(engine, width):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(width + 50, width))
    model = lineal.fit(X, 100 + rng.normal(size=len(X)))
    check(engine, model, pl.DataFrame(X[:5], [f"x{j + 1}" for j in range(width)]))


def test_the_text_grows_with_the_terms():
    def sizes(count):
        data = DATA.with_columns(c=(pl.int_range(N) % count).cast(pl.String).str.replace("^", "id"))
        model = lineal.fit(data, f"log(y) ~ ns(x, df={count}) + c * z")
        return np.array([len(model.to_sql(d)) for d in ("duckdb", "sqlite", "postgres")])

    assert (sizes(80) < 4.2 * sizes(20)).all()


def test_the_most_absorbed_levels(engine):
    rng = np.random.default_rng(3)
    data = pl.DataFrame({"id": [f"f{i // 2}" for i in range(20_000)], "x": rng.random(20_000)})
    model = lineal.fit(data.with_columns(y=9 + rng.random(20_000)), "y ~ x | id")
    check(engine, model, data[::1000])


def test_a_condition_on_a_gap(engine):
    formula = "y ~ I(x > 1) + I(x > 2 & z < 2):k + I(g == 'ash' | !b) + I(t >= '1970-01-01') + z"
    for training in (DATA, GAPPY):
        check(engine, lineal.fit(training, formula, missing="impute"), pl.concat([NEW, GAPPY[:60]]))


def test_a_column_goes_by_the_name_that_the_table_has(engine, tmp_path):
    names = {"x": " Area ", "g": "Tree ", "k": "K"}
    fitted = lineal.fit(DATA.rename(names), "y ~ area + tree + factor(k)", missing="impute")
    fitted.save(tmp_path / "m.json")
    check(engine, model := lineal.load(tmp_path / "m.json"), NEW.rename(names))
    assert "COLUMNS = [' Area ', 'Tree ', 'K']" in model.to_python()


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize(
    "name, texts",
    [
        ("x", ["$1,200", "12 m", ""]),
        ("t", ["13/10/14", "10/13/2014", "20141313", "20141013T10:3", "20141013T103000 pm", ""]),
        ("t", ["2014-02-31", "20140231T000000", "2014-10-13 junk", "2456943.5", "now"]),
        ("b", ["maybe", "2", ""]),
    ],
)
def test_sqlite_gives_null_for_what_it_cannot_read(name, texts, missing):
    model = lineal.fit(DATA, "y ~ x + t + b", missing=missing)
    frame = DATA[: len(texts) + 1].with_columns(pl.Series(name, [None, *texts]))
    (gap,), *others = in_sqlite(model, frame)
    assert (gap is None) == (missing == "drop") and others == [(None,)] * len(texts)


def test_no_engine_imputes_an_unreadable_truth(engine):
    model = lineal.fit(GAPPY, "y ~ x + b", missing="impute")
    frame = DATA[:1].with_columns(b=pl.lit("maybe"))
    if engine is in_python:
        with pytest.raises(ValueError, match="'b' cannot hold 'maybe'"):
            engine(model, frame)
    else:
        assert engine(model, frame) == [(None,)]


@pytest.mark.parametrize("run", [in_sqlite, in_python])
def test_compact_dates(run):
    model = lineal.fit(DATA, "y ~ t + hour(t)", missing="impute")
    compact = ["20141013", "20141013T1030", "20141013T103059", "20141013T103059.5"]
    moments = pl.DataFrame({"t": list(map(datetime.datetime.fromisoformat, compact))})
    found = run(model, pl.DataFrame({"t": compact}))
    assert_allclose(np.ravel(found), model.predict(moments), rtol=1e-12)


def test_sqlite_writes_the_fit_once():
    sql = lineal.fit(DATA, "log(y) ~ x + g").to_sql("sqlite")
    assert sql.count("\n  + ") == 2


def test_a_huge_expression_is_warned_of():
    rows = {"y": np.arange(8000.0) % 7, "x": np.arange(8000) % 11, "id": np.arange(8000) // 2}
    with pytest.warns(lineal.LinealWarning, match="kB long"):
        lineal.fit(rows, "y ~ x | id").to_sql()


def test_the_command_names_the_columns(tmp_path):
    lineal.fit(DATA, "y ~ x + z + g + t").save(path := tmp_path / "m.json")
    done = CliRunner().invoke(shipping.export, [str(path), "--to", "sql", "--dialect", "sqlite"])
    assert done.stderr.splitlines()[1:] == [
        "  numbers: 'x', 'z'",
        "  text: 'g'",
        "  dates as ISO text: 't'",
    ]
    assert done.stdout == lineal.load(path).to_sql("sqlite") + "\n"


def test_sqlite_needs_math_functions_only_for_their_namesakes():
    math_functions = r"\b(ln|log\d*|exp|pow|power|sqrt|floor|sign|mod|sin|cos|asinh)\("
    formula = "sqrt(y) ~ ns(x, df=3) + poly(z, 2) + I(k^3 / m) + g + hour(t) + factor(day)"
    assert not re.search(math_functions, lineal.fit(DATA, formula).to_sql("sqlite"))


def test_sqlite_takes_no_word_for_a_number_and_no_absent_column_for_text():
    model = lineal.fit(DATA, "y ~ x")
    rows = in_sqlite(model, pl.DataFrame({"x": ["NA", "", "1.5"]}))
    assert rows == [(None,), (None,), (pytest.approx(model.predict({"x": 1.5})[0]),)]
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        in_sqlite(model, DATA["z", "y"])


@pytest.mark.parametrize("run", [in_sqlite, in_python])
def test_times_with_offsets(run):
    times = ["2020-01-31T23:30:00-05:00", "2020-01-31 07:00+02:00", "1969-12-31 23:59:59.9999Z"]
    check(run, lineal.fit(DATA, "y ~ t + hour(t) + month(t)"), pl.DataFrame({"t": times}))


def test_the_module_needs_only_the_standard_library():
    source = lineal.fit(DATA, "log(y) ~ ns(x, df=3) + g + month(t)").to_python()
    nodes = list(ast.walk(ast.parse(source)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [node.names[0].name for node in nodes if isinstance(node, ast.Import)]
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names
    assert source.isascii() and "_power" not in source
    exec(source, module := {})
    assert math.isnan(module["predict"](FIRST | {"x": "NA"}))
    with pytest.raises(ValueError, match="Column 'x' cannot hold 'big'"):
        module["predict"](FIRST | {"x": "big"})


def test_every_function_has_a_form_or_is_refused():
    tables = variables.FORMS, variables.FROM_THE_DESIGN, variables.REFUSED
    assert sorted(itertools.chain(*tables)) == sorted([*FUNCTIONS, *OPERATORS])
    for name in FUNCTIONS.keys() - variables.REFUSED - {"missing"}:
        assert any(f"{name}(" in formula for formula in FORMULAS), name


def test_refusals():
    ordered = DATA.with_row_index("i")
    coded = DATA.with_columns(pl.col("k").cast(pl.String).cast(pl.Categorical))
    many = pl.DataFrame({"id": np.arange(20_002) // 2, "y": np.arange(20_002.0) % 7})
    for model, message in [
        (lineal.fit(ordered, "y ~ log(lag(x, 2))", time="i"), r"lag\(x, 2\) cannot be exported"),
        (lineal.fit(ordered, "y ~ diff(x)", time="i"), r"diff\(x\) cannot be exported"),
        (lineal.fit(coded, "y ~ factor(k) + I(k > 2):x"), "k cannot be exported: it holds labels"),
        (lineal.fit(many, "y ~ 1 | id"), "id cannot be exported: they have 10,001 levels"),
    ]:
        for export in (model.to_sql, model.to_python):
            with pytest.raises(LinealError, match=message):
                export()
    with pytest.raises(LinealError, match="takes their names for one"):
        lineal.fit(DATA.with_columns(X="z"), "y ~ x + X").to_sql()
    model = lineal.fit(data := DATA.select("y", pl.col("x").alias("a\0")), "y")
    check(in_python, model, data[:5])
    with pytest.raises(LinealError, match="SQL has no such name"):
        model.to_sql()
    with pytest.raises(LinealError, match="must be one of"):
        model.to_sql("mysql")


def test_a_gap_in_an_offset_is_refused_even_where_a_condition_could_do_without_it(engine):
    model = lineal.fit(GAPPY, "y ~ z + offset(x > 2 | k > 0)", missing="impute")
    assert np.isnan(check(engine, model, GAPPY)[GAPPY["x"].is_null().to_numpy()]).all()


@pytest.mark.parametrize(
    "condition", ["x > 0.2", "x <= 0.2", "0.7 > x", "x == 0.1", "0.1 != x", "x %in% c(0.1, 0.3)"]
)
def test_conditions_on_float32_hold_as_written(engine, condition):
    written = DATA.with_columns(x=pl.Series(np.arange(N) % 9 / 10))
    stored = written.with_columns(pl.col("x").cast(pl.Float32).cast(pl.Float64))
    model = lineal.fit(written, f"y ~ z + I({condition})")
    assert_allclose(check(engine, model, stored[:20]), model.predict(written[:20]))
