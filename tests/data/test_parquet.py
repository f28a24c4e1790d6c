"""However a Parquet file is laid out, its cells are those that Polars reads from the whole."""

import itertools
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import lineal
from lineal.data.formats.parquet import Parquet

N = 3000
RANDOM, ROW = np.random.default_rng(0), np.arange(N)
X, LEVEL = RANDOM.normal(size=N), np.array(["low", "mid", "high"])[ROW * 3 // N]
TABLE = pa.table(
    {
        "nested": [{"x": int(i), "more": [1, 2]} for i in ROW],
        "x": X,
        "y": X + RANDOM.normal(size=N),
        "gappy": pa.array(X.astype(np.float32), mask=(ROW % 7 == 0) | (ROW < 400)),
        "small": pa.array(ROW % 200, pa.uint8()),
        "flag": X > 0,
        "g": LEVEL,
        "unique": [f"é{i}" for i in ROW],
        "coded": pa.array(LEVEL).dictionary_encode(),
        "day": pa.array(ROW.astype(np.int32), pa.date32()),
        "zoned": pa.array(ROW * 1000, pa.timestamp("s", "Asia/Tokyo")),
        "stamp": pa.array(ROW * 10**9, pa.timestamp("ns")),
        "wait": pa.array(ROW, pa.duration("s")),
        "money": pa.array([Decimal(int(i)) / 100 for i in ROW], pa.decimal128(9, 2)),
        "nothing": pa.nulls(N),
    }
)
PAGES = {"data_page_size": 500, "write_batch_size": 70, "dictionary_pagesize_limit": 2000}


def uneven(path):
    with pq.ParquetWriter(path, TABLE.schema, **PAGES) as writer:
        for start, stop in itertools.pairwise([0, 10, 10, 150, 2000, 2100, N]):
            writer.write_table(TABLE[start:stop])


def by_polars(path):
    frame = pl.DataFrame(TABLE).cast({"coded": pl.Enum(["mid", "low", "high"])})
    frame.write_parquet(path, row_group_size=1700, data_page_size=500)


WRITERS = {
    "one group": lambda path: pq.write_table(TABLE, path, **PAGES),
    "one page": lambda path: pq.write_table(TABLE, path, compression="none"),
    "second version": lambda path: pq.write_table(
        TABLE, path, data_page_version="2.0", compression="zstd", write_page_checksum=True, **PAGES
    ),
    "as Spark does": lambda path: pq.write_table(
        TABLE, path, flavor="spark", version="1.0", store_schema=False, **PAGES
    ),
    "tiny groups": lambda path: pq.write_table(TABLE, path, row_group_size=40),
    "uneven groups": uneven,
    "polars": by_polars,
}


@pytest.fixture
def path(tune, tmp_path):
    tune(stream_cells=0)
    tune(stream_rows=100)
    return tmp_path / "d.parquet"


def chunks(source):
    return [part() for part in source.partitions(range(len(source.header)))]


@pytest.mark.parametrize("writer", WRITERS)
def test_layouts(path, writer):
    WRITERS[writer](path)
    whole, source = pl.read_parquet(path), Parquet(path, "d")
    if writer == "as Spark does":  # its times are read in microseconds, which reach every year
        whole = whole.cast({pl.Datetime("ns"): pl.Datetime("us"), pl.Int32: pl.Null})
    for shares in ([source], source.cut(8 * whole.width * 700)):
        found = [chunk for share in shares for chunk in chunks(share)]
        frames = [
            pl.DataFrame({source.header[i]: c for i, c in chunk.cells.items()}) for chunk in found
        ]
        assert_frame_equal(pl.concat(frames), whole, check_exact=True)
        assert max(chunk.rows for chunk in found) <= 100
        assert str(found[-1].where(found[-1].rows - 1)) == "d, row 3000"
        assert found[-1].fields(found[-1].rows - 1) == whole.row(-1)
    assert source.sample(whole.columns.index("unique")) == whole["unique"][:1000].to_list()
    design = np.column_stack([np.ones(N), X, LEVEL == "low", LEVEL == "mid"])
    assert_allclose(lineal.fit(path, "y ~ x + g").coef, np.linalg.lstsq(design, whole["y"])[0])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="counts bytes as Linux does")
def test_a_large_group_is_read_once(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    column = np.random.default_rng(0).normal(size=2_000_000)
    pq.write_table(pa.table({"x": column}), path := tmp_path / "d", row_group_size=len(column))
    before, found = bytes_read(), chunks(Parquet(path, "d"))
    assert bytes_read() - before < 1.5 * path.stat().st_size
    assert np.array_equal(pl.concat(chunk.cells[0] for chunk in found), column)


@pytest.mark.parametrize("filler", [b"\0", b"\xff", b"\x19", b"\x1c", b"\x18\xff\xff\xff\xff\x7f"])
def test_damaged_pages(path, filler):
    pq.write_table(TABLE.select(["x", "y"]), path, **PAGES)
    content = path.read_bytes()
    path.write_bytes(content[:9000] + (filler * 4000)[:4000] + content[13_000:])
    with pytest.raises(lineal.LinealError, match="cut short or damaged"):
        lineal.fit(path, "y ~ x")


def test_no_rows(path):
    pq.write_table(TABLE[:0], path)
    assert [chunk.rows for chunk in chunks(Parquet(path, "d"))] == [0]


@pytest.mark.parametrize("group_rows", [50, N])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_pandas_categorical_keeps_its_order(path, ordered, group_rows):
    levels = pd.Categorical(LEVEL, ["unused", "mid", "high", "low"], ordered=ordered)
    frame = pd.DataFrame({"g": levels, "y": X})
    frame.to_parquet(path, row_group_size=group_rows)
    terms = ["Intercept", "g[high]", "g[low]"]
    assert lineal.fit(path, "y ~ g").terms == lineal.fit(frame, "y ~ g").terms == terms


def test_spark_times_in_any_year(path):
    years = [1500, 1999, 2024, 2300, 9999]
    table = pa.table({"day": [datetime(year, 1, 1) for year in years], "y": years})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert_allclose(lineal.fit(path, "y ~ day").coef, [1970, 1 / 365.2425], rtol=1e-5)


@pytest.mark.parametrize(
    "column",
    [
        pa.array(ROW * 86400, pa.timestamp("s", "+05:30")),
        pa.array(map(Decimal, ROW.tolist()), pa.decimal256(76, 38)),
    ],
    ids=["offset", "wide decimal"],
)
def test_types_that_polars_lacks(path, column):
    pq.write_table(table := pa.table({"c": column, "y": 2.0 * ROW + X}), path)
    wanted = lineal.fit(ROW[:, None], 2.0 * ROW + X).coef
    for data in (path, table):
        assert_allclose(lineal.fit(data, "y ~ c").coef, wanted, rtol=1e-9)


def test_odd_names(path):
    names = ["z", "a", "a.x", "*", " y", "z", "y"]
    columns = [ROW, TABLE["nested"], X, X**2, X**3, -ROW, TABLE["y"]]
    pq.write_table(pa.table(columns, names), path)
    design = np.column_stack([X, X**2, X**3])
    wanted = lineal.fit(design, TABLE["y"].to_numpy()).coef
    assert_allclose(lineal.fit(path, "y ~ a.x + `*` + ` y`").coef, wanted)
    assert chunks(Parquet(path, "d"))[0].fields(7) == tuple(pa.array(c)[7].as_py() for c in columns)
    with pytest.raises(lineal.LinealError, match="more than one column 'z'"):
        lineal.fit(path, "y ~ z")


def test_the_dot_keeps_names_that_differ_only_in_padding():
    assert len(lineal.fit({" a": X, "a": X**2, "y": ROW}, "y ~ .").terms) == 3


def test_the_dot_leaves_out_a_pandas_index(path):
    pd.DataFrame({"x": X, "y": TABLE["y"]})[X > 0].to_parquet(path)
    with pytest.warns(lineal.LinealWarning, match="Column 3 has no name"):
        assert lineal.fit(path, "y ~ .").terms == ["Intercept", "x"]
    assert len(lineal.fit(path, "y ~ x + __index_level_0__").terms) == 3
