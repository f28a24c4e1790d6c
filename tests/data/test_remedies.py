"""The option that a message advises is enough for one rerun, and loses no row of data."""

import ast
import json
import re
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal import File, LinealError, LinealWarning
from lineal.cli.commands import app

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

RNG = np.random.default_rng(5)
X, Y = RNG.uniform(1, 50, (2, 120)).round(2)
G = np.resize(["a", "b"], 120)
ROWS = [f"{g},{x},{y}\n" for g, x, y in zip(G, X, Y, strict=True)]
GOOD = "g,x,y\n" + "".join(ROWS)
FORMULA = "y ~ g + x"
RIGHT = np.linalg.lstsq(np.column_stack([np.ones(120), G == "b", X]), Y)[0]
TOTAL = f"Total,{X.sum():.2f},{Y.sum():.2f}\n"


def among(*lines):
    """Spreads the lines over the file, up to its last rows."""
    rows = list(ROWS)
    for place, line in zip(np.linspace(117, 8, len(lines)), reversed(lines), strict=True):
        rows.insert(int(place), line + "\n")
    return "g,x,y\n" + "".join(rows)


def refusal(data, formula=FORMULA):
    with pytest.raises(LinealError) as caught:
        lineal.fit(data, formula)
    return str(caught.value)


def in_python(message):
    (arguments,) = re.findall(r"\(in Python, lineal\.File\(path, (.*?)\)\)", message)
    call = ast.parse(f"f({arguments})", mode="eval").body
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}


def assert_mended(path, expected):
    options = in_python(refusal(path))
    assert options == expected
    model = lineal.fit(File(path, **options), FORMULA)
    assert model.n == 120
    assert_allclose(model.coef, RIGHT)
    command = ["fit", str(path), FORMULA]
    with pytest.raises(LinealError) as caught:
        CliRunner().invoke(app, command, catch_exceptions=False)
    flags = shlex.split(re.search(r"(--(?:footer|na|stray) .*?) \(in Python", str(caught.value))[1])
    done = CliRunner().invoke(app, [*command, *flags, "-o", f"{path}.json"])
    assert done.exit_code == 0, done.output
    assert_allclose(lineal.load(f"{path}.json").coef, RIGHT)


@pytest.fixture
def save(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


WORDS = ["none", "tbd", "lost", "see note", "torn", "late", "void"]
CASES = {
    "few words": (among("a,none,1", "b,2,-", "a,don't,3"), {"na": ["none", "don't", "-"]}),
    "many words": (among(*(f"a,{word},1" for word in WORDS)), {"stray": "missing"}),
    "amounts": (among("a,70 - 80,1", "b,9 acres,2"), {"stray": "missing"}),
    "a word that is a label too": (among("a,b,1"), {"stray": "missing"}),
    "a word in the last row": (GOOD + "a,none,-\n", {"na": ["none", "-"]}),
    "a repeated header": (among("g,x,y"), {"na": ["x", "y"]}),
    "notes": (GOOD + "\nSource: us\n\nNotes: one, two, three, four\nMade in,2020\n", {"footer": 3}),
    "padded notes": (GOOD + ",,\nNotes,,\nAll is well\n", {"footer": 2}),
    "an open quote": (GOOD + '"Made up\nby us\n', {"footer": 2}),
    "a second table": (GOOD + "\nYearly\ng,x,y\n" + "".join(ROWS[:70]), {"footer": 72}),
    "a table after a gap": (GOOD + "\nk,low,high\nc,1,2\n\nd,3,4\n", {"footer": 3}),
    "a narrow table": (GOOD + "Yearly\nyear,n\n2020,1\n2021,2\n", {"footer": 4}),
    "a wide table": (GOOD + "\nk,p,q,r\nc,1,2,3\nd,4,5,6\n", {"footer": 3}),
    "totals and notes": (GOOD + TOTAL + "\nSource: us\nExported today\n", {"footer": 3}),
    "words and totals": (among("a,none,") + TOTAL, {"footer": 1, "na": ["none"]}),
    "codes in two columns": (
        among("a,-999,1", "a,-999,2", "b,1,9999", "b,2,9999"),
        {"na": ["9999", "-999"]},
    ),
    "everything": (
        among("a,none,1", "a,-999,2", "b,-999,2") + "\nSource: us\n",
        {"footer": 1, "na": ["none", "-999"]},
    ),
}


def same_order(expected, found):
    """The words come in the order in which pieces and columns are read."""
    if sorted(found.get("na", [])) == sorted(expected.get("na", [None])):
        return {**expected, "na": found["na"]}
    return expected


@pytest.mark.parametrize("piece_bytes", [400, 1 << 23])
@pytest.mark.parametrize("name", CASES)
def test_one_rerun_is_enough(name, piece_bytes, save, tune):
    tune(piece_bytes=piece_bytes)
    text, expected = CASES[name]
    path = save(text if piece_bytes > 400 else text.replace("\n", "\r\n"))
    assert_mended(path, same_order(expected, in_python(refusal(path))))


@pytest.mark.parametrize("name", ["notes", "a second table", "a wide table", "everything"])
def test_workbooks(name, tmp_path):
    text, expected = CASES[name]
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(text.splitlines()):
            sheet.write_row(number, 0, line.split(","))
    assert_mended(path, expected)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ id + x"])
def test_several_findings_are_each_said_once(formula, save):
    rows = [f"{i},{-999 if i in (3, 4) else X[i]},{Y[i]}\n" for i in range(120)]
    path = save("id,x,y\n" + "".join(rows) + f"Total,,{Y.sum():.2f}\n")
    heading, total, code, remedy, as_is = (message := refusal(path, formula)).splitlines()
    assert heading == "The data has 2 problems."
    assert total.startswith(f"- {path}, line 122 is a row of totals")
    assert code.startswith(f"- {path}, line 5, column 'x': -999")
    assert in_python(remedy) == {"footer": 1, "na": ["-999"]}
    assert "--as-is" in as_is
    assert message.count("line 122") == message.count("--as-is") == 1
    found = lineal.inspect(path)
    assert found.notes == [message]
    assert (found.rows, found.table["type"].to_list()) == (120, ["number"] * 3)


def test_inspect_skips_the_totals_under_a_column_without_a_name(save):
    rows = "".join(f"{i},{row}" for i, row in enumerate(ROWS))
    found = lineal.inspect(save(f",g,x,y\n{rows},{TOTAL}"))
    assert found.rows == 120
    assert [in_python(note) for note in found.notes] == [{"footer": 1}]


@pytest.mark.parametrize("end", ["120 rows", "Exported 2021-01-04", "Source: our office"])
def test_a_closing_line_of_spaced_text(end, save):
    rows = "".join(f"{x} {y} {g}\n" for g, x, y in zip(G, X, Y, strict=True))
    assert_mended(save(f"x y g\n{rows}{end}\n"), {"footer": 1})


def test_inspect_gives_one_remedy_for_all_the_columns(save):
    (note,) = lineal.inspect(save(among("a,none,1", "b,2,tbd"))).notes
    assert sorted(in_python(note)["na"]) == ["none", "tbd"]


def test_options_that_were_given_stay_in_the_advice(save):
    path = save(among("a,none,1", "a,tbd,2") + "One\nTwo\nThree\n")
    message = refusal(File(path, na="none", footer=1))
    assert in_python(message) == {"footer": 3, "na": ["none", "tbd"]}


def test_columns_that_the_first_pass_does_not_read(save):
    message = refusal(save(among("a,none,1", "a,1,tbd")), "y ~ poly(x, 2)")
    assert sorted(in_python(message)["na"]) == ["none", "tbd"]


@pytest.mark.parametrize(
    "text",
    [
        among("a,1"),
        among("North"),
        GOOD + "a,1\n" * 3,
        GOOD + "a,1\n",
        GOOD + "c,1\n",
        GOOD + "a\n",
        GOOD + "\na,1\n",
        GOOD + "Source: us\nb,1\n",
        GOOD + "a,1,2,3\n" * 3,
        "g,x,y\n" + "".join(f"a,{i} kg,{i}\n" for i in range(30)),
    ],
)
def test_no_option_is_advised_that_would_lose_data(text, save):
    assert "lineal.File" not in refusal(save(text))


@pytest.mark.parametrize(("end", "footer"), [("Source: us\n", 1), ("\nk,p,q\nc,1,2\n", 2)])
def test_the_footer_spares_a_row_that_was_cut_short(end, footer, save):
    message = refusal(save(GOOD + "a,1\n" + end))
    assert "line 122 has too few fields" in message
    assert "Complete the row" in message
    assert in_python(message) == {"footer": footer}


def test_a_source_line_that_fits_the_columns_is_no_row(save):
    rows = "".join(f"{g},{y}\n" for g, y in zip(G, Y, strict=True))
    path = save(f"g,y\n{rows}\nSource: the office, 2021\n")
    assert in_python(refusal(path, "y ~ 1")) == {"footer": 1}
    assert_allclose(lineal.fit(File(path, footer=1), "y ~ 1").coef, [Y.mean()])
    assert lineal.fit(save("g,y\n" + rows.replace("b,", "Note: b,")), "y ~ 1").n == 120


def test_a_column_that_the_formula_takes_out_is_not_counted(save):
    rows = [f"{i if i % 3 else f'w{i}'},{row}" for i, row in enumerate(ROWS)]
    path = save("z,g,x,y\n" + "".join(rows) + "1,a,none,1\n")
    assert in_python(refusal(path, "y ~ . - z")) == {"na": ["none"]}


def test_closing_lines_of_aligned_text_with_comments(save):
    path = save(GOOD.replace(",", "  ") + "\nSource: the office of works\n# free\nThe end\n")
    assert_mended(path, {"footer": 3})


def test_a_code_that_is_a_value_of_another_column(save):
    message = refusal(save(among("a,1,999", "b,2,999", "a,999,3", "b,1500,4", "b,700,4")))
    assert "lineal.File" not in message
    assert "also take 999 from 'x'" in message


def test_several_files(save):
    noted, twice = save(GOOD + "Source: us\n"), save(GOOD + "One\nTwo\n", "u.csv")
    assert in_python(refusal([noted, save(GOOD + "End\n", "v.csv")])) == {"footer": 1}
    for other in (twice, save(GOOD, "w.csv")):
        assert "lineal.File" not in refusal([noted, other])
    assert "lineal.File" not in refusal([save(GOOD + TOTAL), save(GOOD, "w.csv")])


def test_stray_cells_are_counted_wherever_a_file_is_read(save, tune):
    tune(piece_bytes=400)
    data = File(save(among(*(f"a,{word},1" for word in WORDS), "b,1,x")), stray="missing")
    model = lineal.fit(data, "y ~ g + scale(x)")
    assert any("8 stray cells" in note and "7 in 'x'" in note for note in model.notes)
    with pytest.warns(LinealWarning, match="7 stray cells"):
        assert np.isnan(model.predict(data)).sum() == 7
    with pytest.warns(LinealWarning, match="8 stray cells"):
        model.check(data)
    with pytest.warns(LinealWarning, match="8 stray cells"):
        assert lineal.Accumulator(FORMULA).add(data).n == 120
    assert "8 stray cells" in json.dumps(lineal.inspect(data).notes)


def test_stray_dates_booleans_and_codes(save):
    rows = "".join(f"2024-01-{i + 1:02},{i % 2 == 0},{i % 3},{i * i}\n" for i in range(20))
    path = save("t,b,k,y\n" + rows * 60 + "soon,True,1,1\n2024-01-01,2,1,1\n2024-01-01,True,z,1\n")
    model = lineal.fit(File(path, stray="missing"), "y ~ t + b + factor(k)")
    assert (model.n, model.rank) == (1201, 6)


def applied(code, data):
    scope = {"data": data, "pd": pd, "pl": pl}
    exec(code if " = " in code else f"data = {code}", scope)
    return scope["data"]


@pytest.mark.parametrize(
    "lines",
    [
        ["a,b,1", "b,1, tbd"],
        [f"a,{word},1" for word in WORDS],
        ["a,-999,1", "a,-999,2", "b,1,9999", "b,2,9999"],
    ],
    ids=["few", "many", "codes"],
)
@pytest.mark.parametrize("library", ["pandas", "Polars", "lazy", "Dask"])
def test_the_remedy_for_a_frame_works_on_it(library, lines, save):
    path = save(among(*lines))
    if library in ("pandas", "Dask"):
        data, pattern = pd.read_csv(path), r": (data[.\[].*?) in pandas"
        data = dd.from_pandas(data, 3) if library == "Dask" else data
    else:
        data, pattern = pl.read_csv(path, infer_schema_length=None), r"or (data\..*) in Polars"
        data = data.lazy() if library == "lazy" else data
    message = refusal(data)
    if library == "Dask" and len(lines) == len(WORDS):
        assert "7 stray cells" in message
        return
    assert "lineal.File" not in message
    assert_allclose(lineal.fit(applied(re.search(pattern, message)[1], data), FORMULA).coef, RIGHT)


def test_a_frame_is_not_told_to_convert_what_a_conversion_would_lose():
    message = refusal({"x": [f"${i}" for i in range(9)] + WORDS, "y": np.arange(16)}, "y ~ x")
    assert "to_numeric" not in message
    assert "stray='missing'" in message


def test_a_frame_is_not_offered_a_file_option():
    message = refusal({"x": ["01/02/2024", "02/03/2024", "03/04/2024"], "y": [1, 2, 4]}, "y ~ x")
    assert "Convert the column to dates" in message
