"""Packed files, Arrow files, JSON lines, and the formats that are only named."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
import scipy.io
import zstandard
from numpy.testing import assert_allclose
from pyarrow import orc

import lineal
from lineal import File, LinealError
from lineal.data.formats import json_lines

RNG = np.random.default_rng(0)
LEVELS = ["low", "mid", "high"]
TABLE = pd.DataFrame(
    {"x": RNG.normal(size=60), "g": pd.Categorical(LEVELS * 20, LEVELS), "y": RNG.normal(size=60)}
)
SLOPE = np.polyfit(TABLE.x, TABLE.y, 1)[::-1]
CSV = TABLE.to_csv(index=False).encode()


def zipped(data, **others):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"set/table": data, **others}.items():
            archive.writestr(name, content)
    return out.getvalue()


def written(write):
    write(out := io.BytesIO())
    return out.getvalue()


def ipc(new, table=None, rows=7, **options):
    table = pa.table(TABLE) if table is None else table
    with new(out := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as w:
        w.write_table(table, rows)
    return out.getvalue()


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress, zipped]
CONTENTS = {
    "csv": lambda: CSV,
    "json": lambda: "\n".join(map(json.dumps, TABLE.to_dict("records"))).encode(),
    "parquet": TABLE.to_parquet,
    "feather": lambda: written(TABLE.to_feather),
    "stream": lambda: ipc(pa.ipc.new_stream, compression="zstd"),
    "polars file": lambda: written(lambda f: pl.DataFrame(TABLE).write_ipc(f, compression="lz4")),
    "polars stream": lambda: written(pl.DataFrame(TABLE).write_ipc_stream),
    "stata": lambda: written(lambda f: TABLE.to_stata(f, write_index=False)),
    "packed": lambda: gzip.compress(CSV),
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (path := tmp_path / "data").write_bytes(content)
        return path

    return save


@pytest.mark.parametrize("pack", [bytes, *PACKERS])
@pytest.mark.parametrize("kind", CONTENTS)
def test_each_format_in_each_packing(save, kind, pack):
    model = lineal.fit(path := save(pack(CONTENTS[kind]())), "y ~ x")
    assert_allclose(model.coef, SLOPE)
    assert_allclose(model.predict(path), np.polyval(SLOPE[::-1], TABLE.x))


@pytest.mark.parametrize("cut", [0.1, 0.5, 0.97])
@pytest.mark.parametrize("kind", [*PACKERS, "feather", "stream", "stata"])
def test_a_cut_file_is_refused(save, kind, cut):
    content = CONTENTS[kind]() if kind in CONTENTS else kind(CSV)
    with pytest.raises(LinealError, match="damaged"):
        lineal.fit(save(content[: int(cut * len(content))]), "y ~ .")


def test_a_stream_cut_between_batches(save):
    with pytest.raises(LinealError, match="never closed"):
        lineal.fit(save(CONTENTS["stream"]()[:-8]), "y ~ x")


def test_a_zip_of_one_table_among_other_files(save):
    beside = {"__MACOSX/set/._table": b"\0", "set/.DS_Store": b"\0", "README.txt": b"Hello"}
    assert_allclose(lineal.fit(save(zipped(CSV, **beside)), "y ~ x").coef, SLOPE)
    with pytest.raises(LinealError, match=r"several files: 'set/table' and 'test\.csv'"):
        lineal.fit(save(zipped(CSV, **beside, **{"test.csv": CSV})), "y ~ x")


@pytest.mark.parametrize("kind", ["feather", "stream"])
def test_arrow_keeps_the_order_of_categories(save, kind):
    assert lineal.fit(save(CONTENTS[kind]()), "y ~ g").terms == lineal.fit(TABLE, "y ~ g").terms


def test_feather_with_a_category_of_numbers_and_a_saved_index(save):
    table = TABLE.assign(g=pd.Categorical([3, 1, 2] * 20, [3, 2, 1])).set_index(TABLE.x.rename("i"))
    found, expected = lineal.fit(save(written(table.to_feather)), "y"), lineal.fit(table, "y")
    assert found.terms == expected.terms
    assert_allclose(found.coef, expected.coef)


def test_the_dot_leaves_out_the_saved_index_of_an_arrow_dataset(tmp_path):
    table = TABLE[["x", "y"]]
    table.set_index((table.x**2).rename("i")).to_parquet(path := tmp_path / "indexed.parquet")
    found, expected = lineal.fit(ds.dataset(path), "y ~ ."), lineal.fit(table, "y ~ .")
    assert found.terms == expected.terms
    assert_allclose(found.coef, expected.coef)
    assert lineal.fit(ds.dataset(path), "y ~ i").terms == ["Intercept", "i"]


def test_an_arrow_dataset_keeps_the_order_of_pandas_categories(tmp_path):
    table = TABLE.assign(g=pd.Categorical(["a", "b", "c"] * 20, ["c", "a", "b"]))
    table.to_parquet(path := tmp_path / "ordered.parquet")
    assert lineal.fit(ds.dataset(path), "y ~ g").terms == ["Intercept", "g[a]", "g[b]"]


def test_a_lag_of_labelled_numbers_is_advised_to_read_their_codes(tmp_path):
    table = TABLE[["y"]].assign(t=range(60), union=[0, 1, 1] * 20)
    table.to_stata(path := tmp_path / "t.dta", value_labels={"union": {0: "no", 1: "yes"}})
    with pytest.raises(lineal.LinealError, match="--codes union"):
        lineal.fit(path, "y ~ lag(union)", time="t")
    assert lineal.fit(lineal.File(path, codes=["union"]), "y ~ lag(union)", time="t").n == 59


def test_a_saved_model_still_refuses_the_codes_of_its_labels(tmp_path):
    table = TABLE[["y"]].assign(union=[0, 1, 1] * 20)
    table.to_stata(path := tmp_path / "t.dta", value_labels={"union": {0: "no", 1: "yes"}})
    lineal.fit(path, "y ~ union", missing="impute").save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    with pytest.raises(lineal.LinealError, match="--codes union"):
        model.predict({"union": [0, 1]})
    assert_allclose(model.predict({"union": ["no", "yes"]}), table.groupby("union").y.mean())


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def test_a_late_key_and_a_late_type(save, tune):
    tune(piece_bytes=4000)
    rows = [{"x": i % 17, "y": i % 5} for i in range(3000)]
    rows += [{"x": i / 3, "y": i % 4, "z": i * i, "tags": [1]} for i in range(9)]
    rows += [{"x": float("nan"), "y": 1}]
    frame = pd.DataFrame(rows)
    for formula in ("y ~ x", "y ~ x + z"):
        assert_allclose(
            lineal.fit(save(lines(rows)), formula).coef, lineal.fit(frame, formula).coef
        )
    with pytest.raises(LinealError, match="'tags'"):
        lineal.fit(save(lines(rows)), "y ~ tags")
    path = save(lines([*rows, {"x": "many", "y": 1}]))
    with pytest.raises(LinealError, match="row 3011, column 'x': 'many' is not a number"):
        lineal.fit(path, "y ~ x")
    assert lineal.fit(File(path, na="many"), "y ~ x").n == 3009


@pytest.mark.parametrize("line", [b'{"x": 1, "y":', b"[1, 2]", b'{"x": ' + b"[" * 100_000])
def test_a_bad_line_is_named(save, tune, line):
    tune(piece_bytes=800)
    with pytest.raises(LinealError, match="line 501 is not a whole JSON object"):
        lineal.fit(save(lines([{"x": 1, "y": 2}] * 500) + line), "y ~ x")


def test_json_lines_with_quoted_numbers_or_a_comment(save):
    content = lines({"x": str(x), "y": y} for x, y in [(1, 3), (2, 5), (4, 9)])
    assert_allclose(lineal.fit(save(content), "y ~ x").coef, [1, 2])
    with pytest.raises(LinealError, match="line 1 is not a whole JSON object"):
        lineal.fit(save(b"// Exported today\n" + content), "y ~ x")


def tarred():
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("empty.csv"))
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (lambda: pickle.dumps(TABLE), "a pickle"),
        (lambda: written(lambda f: np.save(f, TABLE.x)), "a NumPy array"),
        (lambda: written(lambda f: scipy.io.savemat(f, {"x": [1]})), "a MATLAB file"),
        (lambda: written(lambda f: orc.write_table(pa.table(TABLE[["x"]]), f)), "an ORC file"),
        (lambda: written(pl.DataFrame(TABLE[["x"]]).write_avro), "an Avro file"),
        (lambda: TABLE.to_json(orient="records").encode(), "a JSON array"),
        (lambda: TABLE.to_json().encode(), "a JSON document"),
        (lambda: TABLE.to_json(indent=2).encode(), "a JSON document"),
        (lambda: TABLE.to_html().encode(), "a web page"),
        (lambda: gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), "an RDS file"),
        (lambda: lzma.compress(b"RDX3\nX\n\0\0\0\3"), "an RData file"),
        (lambda: b"%PDF-1.7\n", "a PDF document"),
        (lambda: b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (tarred, "a tar archive"),
        (lambda: zipped(zipped(zipped(zipped(CSV)))), "an archive of"),
    ],
)
def test_other_formats_are_named(save, content, name):
    with pytest.raises(LinealError, match=f"data is {name}"):
        lineal.fit(save(content()), "y ~ x")


@pytest.mark.parametrize(("module", "name"), [(sqlite3, "an SQLite"), (duckdb, "a DuckDB")])
def test_a_database_file_is_named(tmp_path, module, name):
    (connection := module.connect(tmp_path / "d.db")).execute("create table t (x int)")
    connection.close()
    with pytest.raises(LinealError, match=f"is {name} database.*{module.__name__}.connect"):
        lineal.fit(tmp_path / "d.db", "y ~ x")


@pytest.mark.parametrize(
    "name", ["ORC", "BZh9", "PAR1", "FEA1", "ARROW1", "CDF", "X", "[a]", "{a}"]
)
def test_a_first_column_named_like_a_signature(save, name):
    assert lineal.fit(save(f"{name},x,y\n1,1,2\n1,2,3\n1,3,5\n".encode()), "y ~ x").n == 3
    assert lineal.fit(save(f"{name}\n1\n2\n4\n".encode()), f"`{name}` ~ 1").n == 3


@pytest.mark.parametrize("pack", PACKERS)
def test_limits_of_packed_files(save, tune, pack):
    tune(unpacked_file_bytes=1 << 20, piece_bytes=1 << 16, line_bytes=1 << 20)
    with pytest.raises(LinealError, match="unpacks to more than 1 MB"):
        lineal.fit(save(pack(b"PAR1" + bytes(2 << 20))), "y ~ x")
    for start in (b"x,y\n1,", b'{"x": '):
        with pytest.raises(LinealError, match="line longer than 1 MB"):
            lineal.fit(save(pack(start + b"1" * (2 << 20))), "y ~ x")


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_the_limit_of_an_arrow_batch(save, tune, new, codec):
    tune(unpacked_file_bytes=1 << 20)
    table = pa.table({"x": np.arange(100_000.0) % 7, "y": np.arange(100_000.0) % 5})
    assert lineal.fit(save(ipc(new, table, 60_000, compression=codec)), "y ~ x").n == 100_000
    with pytest.raises(LinealError, match="a batch that unpacks to more than 1 MB"):
        lineal.fit(save(ipc(new, table, 70_000, compression=codec)), "y ~ x")


def test_the_limits_of_keys(save, monkeypatch):
    with pytest.raises(LinealError, match="rare keys"):
        lineal.fit(save(lines({f"k{i}": 1} for i in range(1000))), "y ~ x")
    monkeypatch.setattr(json_lines, "MOST_KEYS", 5)
    with pytest.raises(LinealError, match="more than 5 different keys"):
        lineal.fit(save(lines({f"k{i}": 1} for i in range(6))), "y ~ x")


@pytest.mark.parametrize(("version", "order"), [(117, "<"), (118, ">"), (119, "<")])
def test_text_that_may_unpack_past_the_limit_is_refused_only_where_it_is_used(
    tmp_path, version, order
):
    x = np.arange(20_000.0)
    table = pd.DataFrame({"x": x, "y": 2 * x + x % 2, "note": "short"})
    table.loc[7, "note"] = "w" * 60_000
    path = tmp_path / "t.dta"
    table.to_stata(path, version=version, byteorder=order, convert_strl=["note"], write_index=False)
    assert lineal.fit(path, "y ~ x").coef[1] == pytest.approx(2)
    with pytest.raises(lineal.LinealError, match=r"'note' .* may unpack"):
        lineal.fit(path, "y ~ x + note")
