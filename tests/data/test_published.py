"""The forms in which data sets are published: prefaces, captions, rules and closing notes."""

import gzip
import io
import sqlite3

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import lineal
from lineal import File, LinealError

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

X, Y = np.random.default_rng(3).uniform(1, 50, (2, 40)).round(2)
RIGHT = np.polyfit(X, Y, 1)[::-1]
ROWS = "".join(f"{y:12.2f} {x:10.2f}\n" for x, y in zip(X, Y, strict=True))
CSV = "y,x\n" + "".join(f"{y},{x}\n" for x, y in zip(X, Y, strict=True))
PREFACE = """Calibration runs
Source:   Smith, J., "A study of
          gauges", 1984.

Data:     1 Response (y)
          40 Observations
Model:    y = B0 + B1*x + e

   Parameter   Estimate   Error
      B0        0.25      0.5
   R-Squared    0.99

"""


@pytest.fixture
def write(tmp_path):
    def written(content, name="data.dat"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return written


def refusal(data, formula="y ~ x"):
    with pytest.raises(LinealError) as caught:
        lineal.fit(data, formula)
    return str(caught.value)


def assert_right(data, formula="y ~ x"):
    model = lineal.fit(data, formula)
    assert model.n == 40
    assert_allclose(model.coef, RIGHT)


@pytest.mark.parametrize("header", [None, 13])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_a_caption_before_the_names_is_no_column(write, formula, header):
    assert_right(File(write(PREFACE + "Data:   y    x\n" + ROWS), header=header), formula)


@pytest.mark.parametrize("top", ["Data:   y    x\n", "y x\n"])
def test_names_under_a_preface_are_found_without_the_formula(write, top):
    path = write(PREFACE + top + ROWS)
    assert "Its columns are 'y' and 'x'" in refusal(path, "y ~ z")
    assert "40 rows, 2 columns" in str(lineal.inspect(path))


def test_a_name_that_ends_in_a_colon_stays_if_it_has_a_column(write):
    assert_right(write("y:  x\n" + ROWS), "`y:` ~ x")


@pytest.mark.parametrize(
    "content",
    [
        "Title\n==========\ny   x\n----------\n" + ROWS,
        "y   x\n---- ----\n" + ROWS,
        CSV.replace(",", "|").replace("\n", "\n---+---\n", 1),
        CSV.replace("\n", "\n---,---\n", 1),
    ],
)
def test_a_rule_under_the_header_is_skipped(write, content):
    assert_right(write(content))
    assert "40 rows, 2 columns" in str(lineal.inspect(write(content)))


def test_dashes_that_mean_missing_are_a_row(write):
    model = lineal.fit(write(CSV), "y ~ x")
    path = write(CSV.replace("\n", "\n---,---\n", 1))
    assert len(model.predict(File(path, na="---"))) == 41


def test_a_header_with_more_words_than_columns_gets_a_remedy_that_works(write):
    path = write("y value   x value\n(kg)  (in cm)\n\n" + ROWS)
    message = refusal(path)
    assert "the rows have 2 fields, but the header on line 1 has 4 words" in message
    assert "--header 2 --names" in message
    assert_right(File(path, header=2, names=["y", "x"]))


def test_sentences_below_the_rows_are_not_called_a_table(write):
    path = write("y x\n" + ROWS + "------\nSome values were\nfilled in by hand later\n")
    assert "seems to hold closing notes" in refusal(path)
    assert "--footer 3 " in refusal(path)
    assert_right(File(path, footer=3))
    path = write("y x\n" + ROWS + "END OF ONE\nBEGIN TWO\nof the runs here\n1 2 3\n")
    assert "seems to hold a second table" in refusal(path)


def test_a_workbook_without_the_columns_names_its_other_sheets(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Read me")
        book.add_worksheet("Rows").write_row(0, 0, ["y", "w"])
    assert "also has 'Rows'. Choose a sheet with --sheet Rows" in refusal(path)


ENDINGS = {"\nSource: a survey\nAll rights reserved\n": 2, f"Total,{X.sum():.2f}\n# end\n": 2}


@pytest.mark.parametrize(("ending", "footer"), ENDINGS.items())
@pytest.mark.parametrize("form", ["folder", "keys", "gzip", "binary", "text"])
def test_the_footer_is_exact_for_every_way_to_give_a_text_file(write, form, ending, footer):
    content = CSV + ending
    data = {
        "folder": lambda: write(content, "plain/part.csv").parent,
        "keys": lambda: write(content, "keyed/year=2020/part.csv").parents[1],
        "gzip": lambda: write(gzip.compress(content.encode()), "data.csv.gz"),
        "binary": lambda: io.BytesIO(content.encode()),
        "text": lambda: io.StringIO(content),
    }[form]
    assert f"footer={footer}" in refusal(data())
    assert_right(File(data(), footer=footer))


def _cursor(frame):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (y, g)")
    connection.executemany("insert into t values (?, ?)", frame.rows())
    yield connection.execute("select * from t")
    connection.close()


@pytest.mark.parametrize("form", ["lazy", "stream", "cursor"])
def test_no_option_of_file_is_advised_for_what_is_no_file(form):
    def said(labels):
        frame = pl.DataFrame({"y": Y, "g": np.resize(labels, 40)})
        table, cursors = frame.to_arrow(), _cursor(frame)
        data = {
            "lazy": frame.lazy(),
            "stream": pa.RecordBatchReader.from_batches(table.schema, table.to_batches()),
            "cursor": next(cursors),
        }[form]
        try:
            return " ".join(map(str, lineal.fit(data, "y ~ g").notes))
        except LinealError as error:
            return str(error)
        finally:
            next(cursors, None)

    assert "Spell them one way" in said(["north", "North", "south"])
    assert "If it means missing, set it to missing." in said(["north", "NA", "south"])


@pytest.mark.parametrize("end", ["", "THE END\n"])
def test_many_rows_of_another_width_are_not_called_notes(write, end):
    path = write("y x\n" + ROWS + "\nPart 2 of the runs\n" + "1 2 3\n" * 9 + end)
    assert "seems to hold a second table" in refusal(path)
