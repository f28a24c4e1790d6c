"""Sources are small to write and can be pickled, and a pass returns what it learned."""

import pickle
from contextlib import ExitStack

import pyarrow as pa
import pytest

import lineal
from lineal.data.batch import ColumnType
from lineal.data.opening import open_table
from lineal.data.reader import Reader
from lineal.data.record_batches import RecordBatches
from lineal.data.scan import Scheduler
from lineal.data.table import Table


def test_a_format_needs_only_a_schema_and_batches():
    class Batches(RecordBatches):
        def batches(self, columns, rows):
            return (batch.select(columns).columns for batch in given.to_batches(2))

    given = pa.table({"x": [1.5, 2, 4], "g": list("aba")})
    table = Table(Scheduler([Reader(Batches("d", given.schema), lineal.File(()))]), ExitStack())
    types = {name: table.column_type(name, "any") for name in table.header}
    assert types == {"x": ColumnType("number"), "g": ColumnType("label")}
    found = table.map(types, lambda batch: (batch.numbers["x"].tolist(), str(batch.where(0))))
    assert list(found) == [([1.5, 2], "d, row 1"), ([4], "d, row 3")]


@pytest.mark.parametrize("threads", ["1", "4"])
@pytest.mark.parametrize("size", [2000, 1 << 20])
def test_a_pass_learns_the_same_in_any_chunks(threads, size, tmp_path, tune, monkeypatch):
    monkeypatch.setenv("LINEAL_THREADS", threads)
    tune(piece_bytes=size)
    rows = "5%;01/02/2024\n" * 3000
    (path := tmp_path / "d.csv").write_text(f"r;day\n{rows};\n9,5%;02/13/2024\n")
    with open_table(path) as table:
        types = {name: table.column_type(name, "any") for name in table.header}
        found = table.map(types, lambda batch: (pickle.dumps(batch.where), batch.rows))
        where, count = list(found)[-1]
        assert len(where) < 1000
        assert pickle.loads(where)(count - 1).number == 3003
    assert (found.types["r"].unit, found.types["r"].spelling) == (("%", 0.095), ",")
    assert (found.types["day"].spelling, found.blank_rows) == ("mdy", 1)
