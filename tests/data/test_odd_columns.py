"""A column or a cell of an odd type does no harm to the columns beside it."""

import decimal
import zipfile

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import lineal

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

# By hand: y = 0.6 + 0.8 x.
XY = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}
ARROW = {
    "list": pa.array([[1]] * 5),
    "struct": pa.array([{"a": 1}] * 5),
    "binary": pa.array([b"\xff"] * 5),
    "wide decimals": pa.array([[decimal.Decimal(1)]] * 5, pa.list_(pa.decimal256(50, 2))),
    "list view": pa.array([[1]] * 5, pa.list_view(pa.int8())),
    "uuid": pa.array([bytes(16)] * 5, pa.uuid()),
    "pandas interval": pa.array(pd.Series(pd.interval_range(0, 5))),
}
ARROW_ALONE = {
    "interval": pa.array([pa.MonthDayNano([1, 1, 1])] * 5),
    "union": pa.UnionArray.from_sparse(pa.array([0] * 5, pa.int8()), [pa.array([1] * 5)]),
}
PANDAS = {
    "list": [[1]] * 5,
    "complex": [1j] * 5,
    "arrow list": pd.array([[1]] * 5, pd.ArrowDtype(pa.list_(pa.int8()))),
}


def assert_harmless(data):
    assert_allclose(lineal.fit(data, "y ~ x").coef, [0.6, 0.8])
    model = lineal.fit(data, "y ~ .")
    assert_allclose(model.coef, [0.6, 0.8])
    assert any("'odd' holds" in note and "leaves it out" in note for note in model.notes)
    assert lineal.Accumulator("y ~ .").add(data).add(data).n == 10
    assert lineal.inspect(data).table["column"].to_list() == ["x", "y"]
    assert model.intervals(data, keep="odd")["odd"].count() == 5
    with pytest.raises(lineal.LinealError, match="Column 'odd' holds"):
        lineal.fit(data, "y ~ odd")


@pytest.mark.parametrize("name", ARROW | ARROW_ALONE)
def test_arrow_and_parquet(name, tmp_path):
    assert_harmless(table := pa.table({"odd": (ARROW | ARROW_ALONE)[name], **XY}))
    if name in ARROW:
        pq.write_table(table, tmp_path / "t.parquet")
        assert_harmless(tmp_path / "t.parquet")


@pytest.mark.parametrize("name", PANDAS)
def test_pandas(name):
    assert_harmless(pd.DataFrame({"odd": PANDAS[name], **XY}))


def test_dask():
    assert_harmless(dd.from_pandas(pd.DataFrame({"odd": PANDAS["arrow list"], **XY}), 2))


@pytest.mark.parametrize("build", [dict, pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize("cell", [[1], {"a": 1}])
def test_polars_and_dicts(build, cell):
    assert_harmless(build({"odd": [cell] * 5, **XY}))


def test_bytes_that_are_no_text_can_be_kept():
    frame = pd.DataFrame({"odd": [b"\xff"] * 5, **XY})
    assert lineal.fit(XY, "y ~ x").intervals(frame, keep="odd")["odd"].count() == 5


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#GETTING_DATA", "#FIELD!"])
def test_a_newer_error_in_a_workbook_is_missing(error, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "old.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([XY, *zip(*XY.values(), strict=True), (0, 9)]):
            sheet.write_row(number, 0, row)
        sheet.write_formula(6, 0, "=1/0", None, "#DIV/0!")
    path = tmp_path / "new.xlsx"
    with zipfile.ZipFile(tmp_path / "old.xlsx") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", error.encode()))
    model = lineal.fit(path, "y ~ x")
    assert_allclose(model.coef, [0.6, 0.8])
    assert model.n == 5
