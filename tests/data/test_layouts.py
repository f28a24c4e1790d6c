"""Spaces, comments, row names and missing headers: the clean table, or a line named."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal.cli.commands import app
from lineal.data.csv import text

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "a": RANDOM.integers(1, 300, 30),
        "b": RANDOM.normal(0, 20, 30).round(2),
        "y": RANDOM.normal(50, 30, 30).round(1),
    }
)
DESIGN = np.column_stack([np.ones(30), TABLE.a, TABLE.b])
RIGHT = np.linalg.lstsq(DESIGN, TABLE.y)[0]
ROWS = list(TABLE.itertuples(index=False))
CSV = TABLE.to_csv(index=False)
BARE = TABLE.to_csv(index=False, header=False)
SPACES = CSV.replace(",", " ")
NAMED = TABLE.rename(index=lambda i: str(i + 1))
TOWNS = ["Old Town", "North", 'The "Bay"']


def lines(pattern, top=""):
    return top + "".join(pattern.format(*row, i=i, g="uv"[i % 2]) for i, row in enumerate(ROWS))


def among(content, line):
    parts = content.splitlines(keepends=True)
    return "".join([*parts[:9], line, *parts[9:20], line, line, *parts[20:], line])


HEADED = {
    "spaces": SPACES,
    "spaces, crlf": SPACES.replace("\n", " \r\n"),
    "spaces, cr": SPACES.replace("\n", "\r"),
    "decimal commas": SPACES.replace(".", ","),
    "aligned": TABLE.to_string(index=False),
    "aligned with an index": TABLE.to_string(),
    "aligned under a title": "Readings of a, b and y\n\n" + TABLE.to_string(index=False),
    "aligned under a title of its names": "y a b\n\n" + SPACES,
    "left-aligned": lines("{:<6}{:<9}{}\n", "a     b        y\n"),
    "tabs and spaces": lines("{} \t{}  {}\n", "a b y\n"),
    "blocks": among(SPACES, "\n"),
    "comments": "# Made up, in 2021\n#\n# by a b\n" + among(SPACES, "# run 2\n"),
    "comments in csv": "# Made up, by hand, today\n" + among(CSV, "# one, two, three\n"),
    "comments without a space": "#Made up\n" + among(CSV, "#next batch\n"),
    "comments with quotes": among(CSV, '# the 5" pipe, or "six"\n'),
    "indented comments": among(SPACES, "  ## see 1 2\r\n"),
    "a row taken out": among(SPACES, "# 1 2 3\n"),
    "many comments": "# licence text\n" * 200 + SPACES,
    "savetxt": "# " + SPACES,
    "savetxt with commas": "# " + CSV,
    "savetxt with a trailing comma above": "# a,b,y,\n" + BARE,
    "savetxt with trailing commas below": "# a,b,y\n" + BARE.replace("\n", ",\n"),
    "savetxt under comments": "# three more words\n# a b y\n#\n" + BARE.replace(",", " "),
    "write.table": NAMED.to_csv(sep=" ", index_label=False, quoting=2),
    "write.table with tabs": NAMED.to_csv(sep="\t", index_label=False, quoting=2),
    "write.table with commas": NAMED.to_csv(index_label=False, quoting=2),
    "write.table without quotes": NAMED.to_csv(sep=" ", index_label=False),
    "row names and trailing tabs": NAMED.to_csv(sep="\t", index_label=False).replace("\n", "\t\n"),
    "write.csv": NAMED.to_csv(quoting=2),
}
BESIDE_LABELS = {
    "quoted labels": TABLE.assign(g=TOWNS * 10).to_csv(sep=" ", index=False),
    "line breaks in aligned labels": lines('"one  \n two"  {}  {}  {}\n', "g a b y\n"),
    "inch marks": lines('{} 5" {} {}\n', "a g b y\n"),
    "a column named #": lines("{i},{},{},{}\n", "#,a,b,y\n"),
    "an aligned column named #": lines("{i} {} {} {}\n", "# a b y\n"),
    "a column named #, and a trailing tab": lines("{i}\t{}\t{}\t{}\n", "#\ta\tb\ty\t\n"),
    "ranks with spaces all round": lines("# {i}, {}, {}, {}\n", "rank, a, b, y\n"),
    "ranks": lines("#{i},{},{},{}\n", "#rank,a,b,y\n"),
    "ranks with a space": lines("# {i},{},{},{}\n", "rank,a,b,y\n"),
    "aligned colours": lines("#f{g} {} {} {}\n", "g a b y\n"),
    "spreadsheet errors": lines("#N/A,{},{},{}\n", "g,a,b,y\n"),
    "a # inside quotes": lines('"one\n# two",{},{},{}\n', "g,a,b,y\n"),
    "spaces in cells": lines("Room {i} {i},{},{},{}\n", "the room name,a,b,y\n"),
    "spaces between tabs": lines("Room {i}\t{}\t{}\t{}\n", "room name\ta\tb\ty\n"),
    "zlib's first bytes": lines("x^2,{},{},{}\n", "g,a,b,y\n"),
    "zlib's other bytes": lines("x\u0686,{},{},{}\n", "g,a,b,y\n"),
}
HEADLESS = {
    "commas": BARE,
    "spaces": BARE.replace(",", " "),
    "semicolons": BARE.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": BARE.replace(",", " ").replace(".", ","),
    "padded": BARE.replace(",", ", "),
    "trailing separator": BARE.replace("\n", ",\n"),
    "title": "Readings\n\n" + BARE,
    "comments": "# three plain words\n" + BARE.replace(",", " "),
    "labels": lines("{},{},{},{g}\n"),
    "labels after tabs": lines("{}\t{}\t{}\tRoom {i}\n"),
    "addresses": lines("{},{},{},{i} Main St {i}\n"),
    "uci": lines('{:<6}{:<9}{:<7}\t"ford {g} 500"\n'),
    "savetxt": lines("{:.18e} {:.18e} {:.18e}\n"),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.txt"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=[text.PIECE_BYTES, 4000], ids=["whole", "pieces"])
def pieces(request, tune):
    tune(piece_bytes=request.param, aligned_bytes=request.param >> 5)


def assert_right(data, formula="y ~ a + b"):
    model = lineal.fit(data, formula)
    assert model.n == 30
    assert_allclose(model.coef, RIGHT, rtol=1e-9)
    return model


def columns(data):
    return lineal.inspect(data).table["column"].to_list()


@pytest.mark.parametrize("name", HEADED)
def test_a_layout(name, save):
    model = assert_right(path := save(HEADED[name]))
    assert_allclose(model.predict(path), DESIGN @ RIGHT)
    assert list(assert_right(path, "y ~ .").terms) == ["Intercept", "a", "b"]
    assert columns(path)[-3:] == ["a", "b", "y"]


@pytest.mark.parametrize("name", BESIDE_LABELS)
def test_a_layout_with_labels(name, save, pieces):
    assert_right(path := save(BESIDE_LABELS[name]))
    assert len(columns(path)) == 4


@pytest.mark.parametrize("name", HEADLESS)
@pytest.mark.parametrize("header", [None, False])
def test_no_header(name, header, save):
    data = lineal.File(save(HEADLESS[name]), header=header)
    model = assert_right(data, "x3 ~ x1 + x2")
    assert sum("typed like the rest" in note for note in model.notes) == (header is None)
    if name != "comments":
        assert columns(data)[:3] == ["x1", "x2", "x3"]


def test_names_and_the_header_option(save):
    names = ["a", "b", "y"]
    assert_right(lineal.File(save(BARE), names=names))
    assert_right(lineal.File(save(BARE.replace(",", " ")), names=names, header=False))
    model = assert_right(lineal.File(save("p,q,r\n" + BARE), names=names))
    assert any("--no-header" in note for note in model.notes)
    for header in (True, 1):
        assert_right(lineal.File(save("5,6,7\n" + BARE), names=names, header=header))
    assert_right(lineal.File(save("Title\n" + CSV), header=True))
    assert_right(lineal.File(save("# a b y\n# p q r\n" + BARE.replace(",", " ")), header=1))
    with pytest.raises(lineal.LinealError, match=r"3 columns, but names \(--names\) has 2"):
        lineal.fit(lineal.File(save(BARE), names=["a", "y"]), "y ~ a")
    with pytest.raises(lineal.LinealError, match="list of text"):
        lineal.File("data.txt", names="a,b,y")


def test_the_flags(save):
    path = str(save(BARE))
    for more in (["y ~ a + b", "--names", "a,b,y"], ["x3 ~ x1 + x2", "--no-header"]):
        assert "30 used" in CliRunner().invoke(app, ["fit", path, *more]).output


def test_a_first_row_with_gaps_is_data(save):
    for first in ("u,?,?,NA\n", ",,,7\n", "v,1,,\n"):
        path = save(first + lines("{g},{},{},{}\n"))
        assert lineal.inspect(path).rows == 31
        assert_right(path, "x4 ~ x2 + x3")
    with pytest.raises(lineal.LinealError, match="line 1 has too few"):
        lineal.fit(save("4\n" + BARE), "x3 ~ x1")


def test_predicting_without_a_header(save):
    model = lineal.fit(path := save(BARE), "x3 ~ x1 + x2")
    with pytest.warns(match="typed like the rest"):
        assert_allclose(model.predict(path), DESIGN @ RIGHT)
    one = lineal.File(save("2 3\n", "one.txt"), header=False)
    assert_allclose(model.predict(one), [RIGHT @ [1, 2, 3]])
    with pytest.raises(lineal.LinealError, match="--names"):
        lineal.fit(TABLE, "y ~ a + b").predict(path)


@pytest.mark.parametrize("top", ["2019,2020,2021", "0,1,2", "2021-01-01,2021-02-01,2021-03-01"])
@pytest.mark.parametrize("labels", [False, True])
def test_years_are_names(top, labels, save):
    a, b, y = top.split(",")
    path = save(lines("{g},{},{},{}\n", f",{top}\n") if labels else f"{top}\n{BARE}")
    assert_right(path, f"`{y}` ~ `{a}` + `{b}`")
    assert columns(path)[-1] == y
    with pytest.raises(lineal.LinealError, match="--no-header"):
        lineal.fit(path, "x3 ~ x2")


def test_years_above_years_are_data(save):
    assert lineal.fit(save("2001,u\n2002,v\n2004,u\n2009,v\n"), "x1 ~ x2").n == 4


def test_a_workbook_without_a_header(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "data.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(ROWS):
            sheet.write_row(i, 0, [*row, "uv"[i % 2]])
    assert "typed like the rest" in assert_right(path, "x3 ~ x1 + x2").notes[0]
    assert_right(lineal.File(path, names=["a", "b", "y", "g"]))


@pytest.mark.parametrize(
    "content",
    [
        "home town\nOld Town\nNew York\nSan Jose\n",
        "town\nOld Town\nNew York\nSan Jose\n",
        "room\nRoom 1\nRoom 2\nRoom 3\n",
        "size\n1 234\n2 345\n3 456\n",
        "sale date\n4 Jan 2021\n5 Jan 2021\n6 Jan 2021\n",
        "share\n1,5\n2,25\n3,5\n",
        "tag\n#one\n# two\nthree\n",
        "x\n1\n# half way\n2\n3\n",
    ],
)
def test_one_column_stays_one(content, save):
    found = lineal.inspect(save(content))
    assert (found.table["column"].to_list(), found.rows) == ([content.split("\n")[0]], 3)


FIXED = lines("{g}orthern   {:>4} {:>7} {:>6}\n", "g           a       b      y\n")


@pytest.mark.parametrize(
    ("above", "row", "words"),
    [
        (FIXED, "uorthern     17           4.5\n", "too few fields"),
        (FIXED, "Old Town     17    1.25    4.5\n", "too many fields"),
        (FIXED, "Ward 9       17            4.5\n", "does not line up"),
        (FIXED.replace("orthern", "       "), "Ward   9     17            4.5\n", "line up"),
        (FIXED + FIXED.split("\n", 1)[1] * 9, "Ward 9       17    1.25\n", "does not line up"),
        (among(SPACES, "# c\n\n") + SPACES[6:] * 20, "1 word 3\n", "'word' is not a number"),
        (among(CSV, "# c\n") + BARE * 20, "1,word,3\n", "'word' is not a number"),
        (among(CSV, "# c\n"), "#1,2\n", "too few fields"),
        ("g,a,b,y\n" + lines("{g},{},{},{}\n"), "# of beds,one,two,three\n", "not a number"),
        (CSV, "# 1,2,3\n", "Delete the line"),
        (SPACES, "#1 2 3\n", "Delete the line"),
    ],
    ids=range(11),
)
def test_a_bad_line_is_named(above, row, words, save, pieces):
    with pytest.raises(lineal.LinealError, match=f"line {above.count(chr(10)) + 1}[ ,].*{words}"):
        lineal.fit(save(above + row + above.splitlines()[1] + "\n"), "y ~ a + b")


def test_a_lone_quote_at_the_end(save):
    with pytest.raises(lineal.LinealError, match="line 32: a quote opens"):
        lineal.fit(save(CSV + '1,2,"'), "y ~ a + b")


def test_a_wide_value_may_push_its_row_along(save):
    above = FIXED + FIXED.split("\n", 1)[1] * 9
    rows = [f"uorthern   {10**k:>4} {1.25:>7} {4.5:>6}\n" for k in range(16)]
    assert (
        lineal.fit(lineal.File(save(above + "".join(rows)), footer=0), "y ~ a", as_is=True).n == 316
    )


@pytest.mark.parametrize(
    "content",
    [
        "1.5        7.5\n2.5   3.5\n      4.5  9.5\n1.5   2.5\n",
        "a,y\n1,5,2\n2,5,4\n3,5,7\n",
        "a y time\n1 2 2021-01-01 10:00\n2 5 2021-01-02 10:00\n3 4 2021-01-03 10:00\n",
    ],
    ids=["a gap in each row", "decimal commas", "times"],
)
def test_cells_are_never_shifted(content, save):
    with pytest.raises(lineal.LinealError, match=r"line \d"):
        lineal.fit(save(content), "y ~ a" if "y" in content else "x2 ~ x1")


def test_one_space_as_the_separator_keeps_empty_cells(save):
    assert_right(lineal.File(save(SPACES + "1  3\n"), separator=" "))
    assert_right(lineal.File(save(HEADED["aligned"]), separator=" "))


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("untidy", ["", ",\n"])
def test_a_bare_na_among_quoted_labels_is_missing(separator, untidy, save):
    rows = '"g","y"\n"u",1\n"u",3\n"NA",7\nNA,100\n' + untidy + '"NA",9\nNA,NA\n'
    model = lineal.fit(save(rows.replace(",", separator)), "y ~ g")
    assert (model.n, list(model.terms)) == (4, ["Intercept", "g[u]"])
    assert_allclose(model.coef, [8, -6])


def test_na_among_bare_labels_gets_one_note(save):
    rows = "".join(f"{'NA' if i % 2 else 'u'},{'NA' if i % 3 else 'v'},{i}\n" for i in range(12))
    model = lineal.fit(save('"g","h","y"\n' + rows), "y ~ g + h")
    assert model.n == 12
    assert [note[:24] for note in model.notes if "NA" in note] == ["In 'g' and 'h', 'NA' is "]


def test_row_numbers_with_an_empty_last_column_are_not_taken_for_a_trailing_tab(tmp_path):
    rows = "".join(f'"{n}"\t{n * n}\t{n % 3}\t\n' for n in range(1, 7))
    (path := tmp_path / "t.txt").write_text(f'"a"\t"b"\t"c"\n{rows}')
    with pytest.raises(lineal.LinealError, match=r"line 2: .* row\.names=FALSE"):
        lineal.fit(path, "b ~ a")
    path.write_text(f'"a"\t"b"\t"c"\t\n{rows}')
    assert lineal.fit(path, "b ~ a").coef[1] == pytest.approx(7)


@pytest.mark.parametrize("form", ["csv", "excel", "string"])
@pytest.mark.parametrize("names", [[0, 1, 2], [5, 10, 15]])
def test_an_index_that_repeats_the_targets_name_is_no_header(tmp_path, names, form):
    table, path = TABLE.set_axis(names, axis=1), tmp_path / "t.xlsx"
    getattr(table, f"to_{form}")(path if form == "excel" else (path := tmp_path / "t.txt"))
    model = lineal.fit(path, str(names[2]))
    assert (model.n, list(model.terms[1:])) == (30, list(map(str, names[:2])))
    assert_allclose(model.coef, RIGHT)


@pytest.mark.parametrize(
    ("top", "pattern"), [(",smoker,y\n", "{i},{g},{2}\n"), ("smoker,,y\n", "{g},{i},{2}\n")]
)
def test_a_label_that_repeats_the_targets_name_is_no_header(save, top, pattern):
    model = lineal.fit(save(top + lines(pattern).replace("u", "n").replace("v", "y")), "y")
    assert (model.n, model.terms[1]) == (30, "smoker[y]")
    assert model.coef[1] == pytest.approx(TABLE.y[1::2].mean() - TABLE.y[::2].mean())


def test_counts_keep_their_sign_where_several_names_have_it(save):
    model = lineal.fit(save("# beds,# baths,y\n" + BARE), "y")
    assert list(model.terms[1:]) == ["# beds", "# baths"]
    assert_allclose(model.coef, RIGHT)


def test_a_first_column_named_by_the_sign_alone_is_found(save):
    model = lineal.fit({"#": [1, 2, 3], "y": [2, 4, 6]}, "y ~ `#`")
    assert_allclose(model.predict(save("#\t2020\n4\t1.5\n5\t2.5\n")), [8, 10])


@pytest.mark.parametrize(("closing", "footer"), [("", None), ("Exported 2021-01-04\n", 1)])
def test_a_date_and_a_space_before_a_decimal_comma(save, closing, footer):
    days = (pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE.a, "D")).dt.strftime("%Y-%m-%d")
    rows = (f"{day} {b}\n".replace(".", ",") for day, b in zip(days, TABLE.b, strict=True))
    model = lineal.fit(
        lineal.File(save("NA 7,74\n" + "".join(rows) + closing), footer=footer), "x2"
    )
    assert (model.n, list(model.terms[1:])) == (30, ["x1"])
    assert model.coef[1] == pytest.approx(np.polyfit(TABLE.a, TABLE.b, 1)[0])
