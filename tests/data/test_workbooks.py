"""A worksheet gives the model that its values give."""

import datetime as dt
import io
import sys
import zipfile

import numpy as np
import pytest
import xlsxwriter
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal import File, LinealError
from lineal.cli.commands import app

# By hand: y = 0.6 + 0.8 x.
HEAD, ROWS = ["x", "y"], [[1, 1], [2, 3], [3, 2], [4, 5], [5, 4]]
TABLE, DOUBLED = [HEAD, *ROWS], [HEAD, *([x, 2 * y] for x, y in ROWS)]
Y = [y for _, y in ROWS]


@pytest.fixture
def book(tmp_path):
    def write(rows=None, *, at=(0, 0), edit=None, options=None, **sheets):
        path = tmp_path / "book.xlsx"
        settings = {"default_date_format": "dd/mm/yyyy", **(options or {})}
        with xlsxwriter.Workbook(path, settings) as workbook:
            for title, table in (sheets or {"Sales": rows}).items():
                sheet = workbook.add_worksheet(title)
                for number, row in enumerate(table):
                    sheet.write_row(at[0] + number, at[1], row)
            if edit:
                edit(workbook, sheet)
        return path

    return write


def beside_y(xs):
    return [HEAD, *zip(xs, Y, strict=True)]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
@pytest.mark.parametrize(
    ("rows", "at"),
    [
        (TABLE, (0, 0)),
        (TABLE, (3, 2)),
        ([["Sales, 2024"], [], HEAD, *ROWS[:2], [], *ROWS[2:]], (0, 0)),
        (beside_y(["1", 2, " 3 ", 4, "$5"]), (0, 0)),
    ],
)
def test_layouts(book, rows, at, formula):
    model = lineal.fit(book(rows, at=at), formula)
    assert model.terms == ["Intercept", "x"]
    assert_allclose(model.coef, [0.6, 0.8])


@pytest.mark.parametrize("scale", [1, 1e-12, 1e18])
def test_every_digit_is_kept(book, scale):
    xs = [float(f"{x:.15g}") for x in np.random.default_rng(0).normal(size=5) * scale]
    expected = lineal.fit({"x": xs, "y": Y}, "y ~ x")
    assert_array_equal(lineal.fit(book(beside_y(xs)), "y ~ x").coef, expected.coef)


def test_a_stored_number_has_one_reading(book):
    rows = [["x", "y", "z"], *([x + 0.125, y, "1,5"] for x, y in ROWS)]
    for data in (book(rows), File(book(rows), decimal=",")):
        assert_allclose(lineal.fit(data, "y ~ x").coef, [0.5, 0.8])


def test_stored_numbers_beside_text_with_a_decimal_comma(book):
    path = book(beside_y([1.125, "2,125", 3.125, "4,125", 5.125]))
    assert_allclose(lineal.fit(File(path, decimal=","), "y ~ x").coef, [0.5, 0.8])
    with pytest.raises(LinealError, match=r"row 3, column 'x': '2,125' is ambiguous"):
        lineal.fit(path, "y ~ x")


def test_stored_numbers_override_the_training_spelling(book):
    model = lineal.fit(book(beside_y(["1,0", "2,0", "3,0", "4,0", "5,0"])), "y ~ x")
    assert_allclose(model.predict(book([["x"], [1.125]])), [1.5])
    assert_allclose(model.predict(book([["x"], ["1.125"]])), [900.6])
    assert_allclose(model.predict(book([["x"], [-0.5], [1.5e-12], ["2,5"]])), [0.2, 0.6, 2.6])


def test_a_value_beside_the_table(book):
    with pytest.raises(LinealError, match="row 1202 has a value to the right of the names"):
        lineal.fit(book([HEAD, *ROWS * 240, [1, 1, None, "check"]]), "y ~ x")


@pytest.mark.parametrize("date_1904", [False, True])
def test_dates(book, date_1904):
    dates = [dt.datetime(1970, 1, 1, 12) + dt.timedelta(x) for x, _ in ROWS]
    path = book(beside_y(dates), options={"date_1904": date_1904})
    assert_allclose(lineal.fit(path, "y ~ x").coef, [0.2, 0.8])


def test_booleans_and_codes(book):
    model = lineal.fit(book(beside_y([False, True, False, True, True])), "y ~ x")
    assert model.terms == ["Intercept", "x[True]"]
    assert_allclose(model.coef, [1.5, 2.5])
    model = lineal.fit(book(beside_y([7, "007", 7, "007", "A"])), "y ~ factor(x)")
    assert model.terms == ["Intercept", "factor(x)[7]", "factor(x)[A]"]


def test_formulas_give_saved_values_and_errors_are_missing(book):
    def edit(_, sheet):
        sheet.write_formula(1, 0, "=3-2", value=1)
        for row, error in enumerate(["#DIV/0!", "#N/A", "#REF!"], 6):
            sheet.write_formula(row, 0, "=1/0", value=error)
            sheet.write(row, 1, 7)

    model = lineal.fit(book(TABLE, edit=edit), "y ~ x")
    assert_allclose(model.coef, [0.6, 0.8])
    assert "Dropped 3 rows with missing values: 'x' in 3." in model.notes


def test_the_sheet_with_the_columns_is_read(book):
    model = lineal.fit(book(Empty=[], Notes=[["Read me"]], Sales=TABLE), "y ~ x")
    assert_allclose(model.coef, [0.6, 0.8])
    assert not any("sheet" in note for note in model.notes)


def test_a_second_sheet_that_fits_is_named(book):
    model = lineal.fit(book(North=TABLE, South=DOUBLED), "y ~ x")
    assert_allclose(model.coef, [0.6, 0.8])
    assert any("and not 'South'" in note and "--sheet" in note for note in model.notes)


def test_a_hidden_sheet_is_passed_over(book):
    def edit(workbook, sheet):
        sheet.activate()
        workbook.worksheets()[0].hide()

    assert_allclose(lineal.fit(book(Old=DOUBLED, New=TABLE, edit=edit), "y ~ x").coef, [0.6, 0.8])


def test_a_chart_sheet_is_passed_over(book):
    def edit(workbook, _):
        chart = workbook.add_chart({"type": "line"})
        chart.add_series({"values": "=Sales!$A$2:$A$6"})
        workbook.add_chartsheet().set_chart(chart)

    assert_allclose(lineal.fit(book(TABLE, edit=edit), "y ~ x").coef, [0.6, 0.8])


@pytest.mark.parametrize("sheet", ["South", " south", 2, "2"])
def test_choosing_a_sheet(book, sheet):
    path = book(North=TABLE, South=DOUBLED)
    assert_allclose(lineal.fit(File(path, sheet=sheet), "y ~ x").coef, [1.2, 1.6])


def test_the_command_takes_a_sheet(book, tmp_path):
    path, saved = str(book(North=TABLE, South=DOUBLED)), str(tmp_path / "m.json")
    CliRunner().invoke(app, ["fit", path, "y ~ x", "--sheet", "South", "-o", saved])
    assert_allclose(lineal.load(saved).predict(File(path, sheet=1)), [2.8, 4.4, 6, 7.6, 9.2])


def test_standard_input(book, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(book(TABLE).read_bytes())))
    assert_allclose(lineal.fit("-", "y ~ x").coef, [0.6, 0.8])


def test_a_message_gives_the_row_of_the_sheet(book):
    rows = [["x", "y", "remark"], [1, 1, "two\nlines"], [], *ROWS, ["soon", 3]]
    with pytest.raises(LinealError, match=r"sheet 'Sales', row 11, column 'x': 'soon' is not"):
        lineal.fit(book(rows, at=(2, 1)), "y ~ x")


@pytest.mark.parametrize("last", [["Total", 15], [15, 15]])
def test_totals_are_never_fitted(book, last):
    path = book([*TABLE, last])
    with pytest.raises(LinealError, match=r"row 7.*totals"):
        lineal.fit(path, "y ~ x")
    assert_allclose(lineal.fit(File(path, footer=1), "y ~ x").coef, [0.6, 0.8])


@pytest.mark.parametrize(
    ("rows", "sheet", "message"),
    [
        (TABLE, "Sale", "no sheet 'Sale'. Did you mean 'Sales'"),
        (TABLE, 2, "no sheet '2'"),
        ([], None, "is empty"),
        ([HEAD], None, "no rows of data"),
    ],
)
def test_refusals(book, rows, sheet, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(File(book(rows), sheet=sheet), "y ~ x")


def test_what_is_not_a_workbook(book, tmp_path):
    path = book(TABLE)
    path.write_bytes(path.read_bytes()[:2000])
    with zipfile.ZipFile(other := tmp_path / "d.zip", "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    for damaged in (path, other):
        with pytest.raises(LinealError, match="cannot be read as a workbook"):
            lineal.fit(damaged, "y ~ x")
    path.write_text("x,y\n1,2\n")
    with pytest.raises(LinealError, match="has no sheets"):
        lineal.fit(File(path, sheet=1), "y ~ x")


GROUPS, SIZES = list("aabbb"), [10, 10, 30, 30, 30]


def with_merged(book, first, second, top=0, left=0, **others):
    """Writes a table whose first column is merged over rows 1 and 2, and over rows 3 to 5."""

    def merge(workbook, sheet):
        sheet.merge_range(top + 1, left, top + 2, left, first)
        sheet.merge_range(top + 3, left, top + 5, left, second)
        if top:
            sheet.merge_range(0, left, top - 1, left + 2, "Sales by group")
            sheet.merge_range(top + 8, left, top + 9, left + 2, "")

    rows = [["g", *HEAD], *([None, *row] for row in ROWS)]
    return book(at=(top, left), edit=merge, **others, Panel=rows)


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 0), (3, 27)])
def test_a_merged_cell_holds_for_each_of_its_rows(book, top, left):
    path = with_merged(book, "a", "b", top, left, Other=[["note"], ["none"]])
    expected = lineal.fit({"g": GROUPS, "x": range(1, 6), "y": Y}, "y ~ x + g")
    assert_allclose(lineal.fit(path, "y ~ x + g").coef, expected.coef)
    assert_allclose(expected.predict(path), expected.predict({"g": GROUPS, "x": range(1, 6)}))


def test_a_merged_number_names_a_group_but_is_no_amount_until_confirmed(book):
    path, table = with_merged(book, 10, 30), {"g": SIZES, "x": range(1, 6), "y": Y}
    assert lineal.fit(path, "y ~ x", cluster="g").n == lineal.fit(path, "y ~ factor(g)").n == 5
    for formula in ("g ~ x", "y ~ g"):
        with pytest.raises(LinealError, match=r"row 2, column 'g': '10' is merged.*--as-is"):
            lineal.fit(path, formula)
        assert_allclose(lineal.fit(path, formula, as_is=True).coef, lineal.fit(table, formula).coef)


def test_merged_names_and_records_of_two_rows_add_no_rows(book):
    def merge(workbook, sheet):
        for number, row in enumerate([*TABLE, [6, None]]):
            for column, cell in enumerate(row):
                sheet.merge_range(2 * number, column, 2 * number + 1, column, cell)

    model = lineal.fit(book([], edit=merge), "y ~ x")
    assert model.n == 5
    assert_allclose(model.coef, [0.6, 0.8])


def test_an_id_in_only_the_first_row_of_each_group_is_named_as_the_cause(book, tmp_path):
    rows = [["id", *HEAD], *([None if i % 3 else i, i * i % 7, i * i % 5] for i in range(12))]
    text = tmp_path / "panel.csv"
    text.write_text("\n".join(",".join(map(str, row)) for row in rows).replace("None", ""))
    cause = "'id' seems to be written only in the first row of each group"
    for path in (book(rows), text):
        assert any(cause in note for note in lineal.fit(path, "y ~ x", cluster="id").notes)
        assert not any(cause in note for note in lineal.fit(path, "y ~ x").notes)
        with pytest.raises(LinealError, match=cause):
            lineal.fit(path, "y ~ x | id")
