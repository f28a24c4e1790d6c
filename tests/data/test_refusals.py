"""What cannot be read safely gets a message with the place, the value and the remedy."""

import datetime as dt
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal
from lineal.data.batch import ColumnType
from lineal.data.opening import open_table

BODY = "a,1.5,12\nb,2.5,15\na,4,21\nb,7,33\na,9.5,38\nb,11,47\n"
GOOD = "g,x,y\n" + BODY
FORMULA = "y ~ x + g"


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def assert_refused(data, *words, formula=FORMULA, model=None):
    with pytest.raises(lineal.LinealError) as caught:
        model.predict(data) if model else lineal.fit(data, formula)
    for word in words:
        assert word in str(caught.value)


BAD_ROWS = {
    "word": ("a,twelve,3", "column 'x'", "'twelve' is not a number", "--na twelve"),
    "dash": ("a,-,3", "'-' is not a number", "--na '-'"),
    "unit": ("a,12 kg,3", "'12 kg'", "unit"),
    "half a number": ("a,1.5.2,3", "'1.5.2' is not a number"),
    "full-width": ("a,１２,3", "is not a number. Correct it"),  # noqa: RUF001
    "hexadecimal": ("a,0x10,3", "'0x10' is not a number"),
    "other mark": ('a,"1,5",3', "'1,5'", "decimal mark"),
    "second header": ("g,x,y", "is not a number", "heading"),
    "too many": ("a,1,5,3", "too many fields: 4", "3 columns", "quotes"),
    "too few": ("a,1", "too few fields: 2", "Complete the row"),
    "long and short": ("a,1,5,3\na,1", "too many fields"),
    "open quote": ('"a,1,3', "quote"),
    "text after a quote": ('"a"b,1,3', "quote"),
}


@pytest.mark.parametrize("name", BAD_ROWS)
def test_bad_row_in_fitting_and_predicting(name, save):
    row, *words = BAD_ROWS[name]
    path = save(GOOD + row + "\n" + BODY)
    assert_refused(path, "data.csv, line 8", *words)
    assert_refused(path, "line 8", *words, model=lineal.fit(save(GOOD, "good.csv"), FORMULA))


@pytest.mark.parametrize("name", ["word", "too many", "too few"])
@pytest.mark.parametrize("extra", ["", '"a\nb",1,2\n', "\n,,\n", " , , \n", '"","",""\n'])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_line_numbers_in_a_late_piece(name, extra, end, save, tune):
    tune(piece_bytes=500)
    above = "Title\n\ng,x,y\n" + (BODY + extra) * 25
    path = save((above + BAD_ROWS[name][0] + "\n").replace("\n", end))
    line = above.count("\n") + 1
    assert_refused(path, f"line {line}{',' if name == 'word' else ' '}", BAD_ROWS[name][1])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["is empty"]),
        ("\n \n", ["is empty"]),
        ("\ufeff", ["is empty"]),
        ("g,x,y\n", ["no rows"]),
        ("g,x,y", ["no rows"]),
        ("1,2,3\n4,5,6\n", ["no row of column names", "--header"]),
        ("g,x,y\n,m2,EUR\n" + BODY, ["line 2", "units"]),
        ("g,x,y,x\na,1,2,3\n", ["more than one column 'x'", "2 and 4"]),
        ("g,xx,y\n" + BODY, ["no column 'x'", "Did you mean 'xx'"]),
        (GOOD + "a,$5,1\nb,€6,2\n", ["line 9", "'€6'", "currencies"]),
        (GOOD.replace("b,7", "B,7"), ["line 5", "'B' and 'b'", "--case merge"]),
        (GOOD + "a\0,1,2\n", ["NUL"]),
        (GOOD + "ab\0,1,2\n", ["NUL"]),
        (gzip.compress(GOOD.encode(), mtime=0)[:-9], ["truncated"]),
        (GOOD.encode() + b"\x81\x8d,1,2\n", ["text", "--encoding"]),
    ],
)
def test_bad_file(content, words, save):
    assert_refused(save(content), "data.csv", *words)


def test_truncated_parquet_and_other_formats(save):
    parquet, archive = io.BytesIO(), io.BytesIO()
    pl.read_csv(GOOD.encode()).write_parquet(parquet)
    assert_refused(save(parquet.getvalue()[:-20]), "data.csv", "cut short")
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(zipfile.ZipInfo("data.csv"), GOOD)
        members.writestr(zipfile.ZipInfo("more.csv"), GOOD)
    assert_refused(save(archive.getvalue()), "'data.csv' and 'more.csv'", "Unpack it")


def test_bad_paths(save, tmp_path):
    good = save(GOOD)
    assert_refused(tmp_path / "date.csv", "Cannot read", "Did you mean 'data.csv'")
    (tmp_path / "empty").mkdir()
    assert_refused(tmp_path / "empty", "holds no table")
    assert_refused(str(tmp_path / "*.tsv"), "Cannot read")
    assert_refused([good, save("g,y\na,1\n", "b.csv")], "b.csv has no column 'x'")


def test_a_file_that_changes_between_passes(save):
    with open_table(save(GOOD)) as table:
        list(table.map({"x": ColumnType("number")}, id))
        save(GOOD + BODY)
        with pytest.raises(lineal.LinealError, match="changed while it was being read"):
            list(table.map({"x": ColumnType("number")}, id))


@pytest.mark.parametrize(
    ("cells", "option", "slopes"),
    [
        (["1,001", "1,002", "1,003"], "decimal", {".": 1, ",": 1000}),
        (["1.001", "1.002", "1.003"], "decimal", {".": 1000, ",": 1}),
        (["01/07/2024", "01/08/2024", "01/09/2024"], "dates", {"dmy": 1 / 31, "mdy": 1}),
        (["21-01-15", "22-01-15", "23-01-15"], "dates", {"dmy": 1}),
    ],
)
def test_an_option_settles_what_is_ambiguous(cells, option, slopes, save):
    path = save("x;y\n" + "".join(f"{cell};{i}\n" for i, cell in enumerate(cells)))
    words = ["line 2", "column 'x'", f"'{cells[0]}' is ambiguous", f"--{option}"]
    assert_refused(path, *words, formula="y ~ x")
    for value, slope in slopes.items():
        model = lineal.fit(lineal.File(path, **{option: value}), "y ~ x")
        assert model.coef[1] == pytest.approx(slope)
        one = save(f"x;z\n{cells[2]};0\n", "new.csv")
        assert model.predict(one) == pytest.approx([2])


def test_new_dates_in_an_order_that_training_did_not_show(save):
    model = lineal.fit(save("x,y\n2024-01-01,1\n2024-01-03,2\n2024-01-09,4\n"), "y ~ x")
    assert_refused(save("x\n01/02/2024\n", "new.csv"), "ambiguous", "--dates", model=model)


@pytest.mark.parametrize("cell", ["01/13/2024", "30/02/2024", "soon"])
def test_bad_date(cell, save):
    path = save(f"x,y\n13/01/2024,1\n14/01/2024,2\n{cell},3\n")
    assert_refused(path, "line 4", f"'{cell}' is not a date", formula="y ~ x")


@pytest.mark.parametrize("late", ['"1,5"', "1.234.567"])
def test_points_that_turn_out_late_to_be_thousands(late, save, tune):
    tune(piece_bytes=4000)
    path = save("x,y\n" + "1.234,1\n" * 2000 + f"{late},2\n")
    assert_refused(path, "line 2,", "'1.234' is ambiguous", "--decimal ','", formula="y ~ x")


def test_currencies_in_different_pieces(save, tune):
    tune(piece_bytes=100)
    path = save("x,y\n" + "$5,1\n" + "6,2\n" * 90 + "€7,3\n")
    assert_refused(path, "currencies", formula="y ~ x")


def test_case_option(save):
    path = save(GOOD.replace("b,7", "B,7"))
    merged = lineal.fit(lineal.File(path, case="merge"), FORMULA)
    assert len(lineal.fit(lineal.File(path, case="keep"), FORMULA).terms) == 4
    clean = save(GOOD, "clean.csv")
    np.testing.assert_allclose(merged.predict(path), lineal.fit(clean, FORMULA).predict(clean))


@pytest.mark.parametrize(
    ("ending", "footer"),
    [
        ("Total,35.5,166\n", 1),
        (",35.5,166\n\n", 1),
        ("All,35.5,166", 1),
        ("Grand total,,166\n,,\n", 1),
        ("Average,5.92,27.67\n", 1),
        (",Total,166\n", 1),
        ("Total,35.5,166\nSource: the office,,\n", 2),
    ],
)
def test_totals_are_never_fitted(ending, footer, save):
    path = save(GOOD + ending)
    assert_refused(path, "line 8", "totals", f"--footer {footer}")
    model = lineal.fit(lineal.File(path, footer=footer), FORMULA)
    np.testing.assert_allclose(model.coef, lineal.fit(save(GOOD), FORMULA).coef)


def test_totals_above_a_skipped_note(save):
    path = save(GOOD + "Total,35.5,166\nExported today\n")
    assert_refused(lineal.File(path, footer=1), "line 8", "totals", "--footer 2")


def test_rows_that_only_resemble_totals(save):
    assert lineal.fit(lineal.File(save(GOOD + "a,35.5,166\n"), footer=0), FORMULA).n == 7
    assert lineal.fit(save(GOOD.replace("b,", "Total,")), FORMULA).n == 6


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_frames(build):
    data = build({"x": ["1.5", "2", "oops", "4"], "y": [1, 2, 3, 5]})
    assert_refused(data, "row", "column 'x'", "'oops' is not a number", formula="y ~ x")
    totals = pl.read_csv((GOOD + "Total,35.5,166\n").encode()).to_dict(as_series=False)
    assert_refused(build(totals), "totals", "Delete it")
    model = lineal.fit({"x": [1, 2, 4], "y": [1, 2, 3]}, "y ~ x")
    assert_refused(build({"x": [[1], [2, 3]]}), "'x' holds", model=model)
    assert_refused(build({"x": [dt.date(2024, 1, 1)]}), "'x'", "number", model=model)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"x": [1, 2], "y": [1]}, "same length"),
        ({"x": np.ones((2, 2)), "y": [1, 2]}, "not 1-D"),
        ({"x": [1, 2, 3, dt.date(2024, 1, 1)], "y": [1, 2, 3, 5]}, "'2024-01-01' is not a number"),
        (pd.DataFrame({"x": [1j, 2], "y": [1, 2]}), "complex"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "more than one column 'x'"),
        (pl.DataFrame(schema={"x": float, "y": float}), "no rows"),
        ({1, 2}, "The data is a set"),
    ],
)
def test_bad_frame(data, words):
    assert_refused(data, words, formula="y ~ x")


@pytest.mark.parametrize(
    "option",
    [
        {"decimal": ";"},
        {"dates": "ymd"},
        {"header": 0},
        {"footer": -1},
        {"separator": "::"},
        {"separator": 9},
        {"encoding": "klingon"},
        {"encoding": 8},
    ],
)
def test_bad_option(option):
    with pytest.raises(lineal.LinealError, match=next(iter(option))):
        lineal.File("data.csv", **option)


@pytest.mark.parametrize("between", [0, 3000])
def test_a_bare_number_among_percentages(save, between, tune):
    tune(piece_bytes=4096)
    data = save("x,y\n7,1\n" + "0,2\n" * between + "5%,3\n6%,2\n")
    assert_refused(data, "line 2, column 'x': '7' is ambiguous beside '5%'", formula="y ~ x")


def test_zeros_and_markers_may_stand_among_percentages(save):
    data = lineal.File(save("x,y\n0,1\n50%,2\n-999,7\n100%,3\n"), na=["-999"])
    assert lineal.fit(data, "y ~ x").coef == pytest.approx([1, 2])


def test_a_message_about_a_frame_begins_with_a_capital():
    assert_refused({"x": [1, "a", 3], "y": [1, 2, 4]}, "The data, row 1", formula="y ~ x")
    assert_refused({"y": [1, 2, 4]}, "The data has no column 'x'", formula="y ~ x")


def test_two_encodings_that_would_split_a_level(save):
    rows = BODY.replace("a,", "Zürich,")
    path = save(b"g,x,y\n" + rows.encode("cp1252") + rows.encode())
    assert_refused(path, "line", "'Zürich'", "encoding", "UTF-8")


def test_long_codes_that_come_late_stay_apart(save):
    codes = [1, 2] * 600 + [2**53, 2**53 + 1] * 2
    path = save("k,y\n" + "".join(f"{code},{code % 7}\n" for code in codes))
    model = lineal.fit(path, "y ~ 0 + factor(k)")
    np.testing.assert_allclose(model.predict(path), [code % 7 for code in codes])
    assert model.rank == 4
