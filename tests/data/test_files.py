"""However a table was saved, it gives the model and the predictions of the clean data."""

import csv
import datetime as dt
import gzip
import io
import unicodedata

import numpy as np
import polars as pl
import pytest

import lineal
from lineal.data.batch import ColumnType
from lineal.data.csv import text
from lineal.data.opening import open_table

FORMULA = "price ~ area + district + sold"
NAMES = ["district", "sold", "area", "price"]
TERMS = ["Intercept", "area", "district[Old Town]", "district[Süd]", "sold"]
EPOCH = dt.date(1970, 1, 1)


def houses(count=40):
    random = np.random.default_rng(0)
    rows = []
    for i in range(count):
        area = round(float(random.uniform(40, 2500)), 2)
        sold = dt.date(2023, 1, 1) + dt.timedelta(int(random.integers(700)))
        price = round(float(300 * area + random.normal(0, 9000) - 90_000), 2)
        rows.append([["North", "Süd", "Old Town"][i % 3], sold, area, price])
    return rows


ROWS = houses()


def design(rows):
    return np.array([[1, a, d == "Old Town", d == "Süd", (s - EPOCH).days] for d, s, a, _ in rows])


def exact(rows):
    return np.linalg.lstsq(design(rows), [row[3] for row in rows])[0]


def spell(rows=ROWS, sep=",", number=str, date=str, label=str, names=NAMES, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=sep, **{"lineterminator": "\n", **dialect})
    writer.writerows([names, *([label(d), date(s), number(a), number(p)] for d, s, a, p in rows)])
    return out.getvalue()


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def dated(pattern):
    return spell(date=lambda day: day.strftime(pattern))


CLEAN = spell()
HEADER, BODY = CLEAN.split("\n", 1)
SPELLINGS = {
    "clean": CLEAN,
    "semicolons": spell(sep=";"),
    "tabs": spell(sep="\t"),
    "bars": spell(sep="|"),
    "decimal commas": spell(sep=";", number=lambda x: str(x).replace(".", ",")),
    "quoted decimal commas": spell(number=lambda x: str(x).replace(".", ",")),
    "thousands": spell(number="{:,.2f}".format),
    "german thousands": spell(sep=";", number=german),
    "french thousands": spell(sep=";", number=lambda x: german(x).replace(".", "\u202f")),
    "swiss thousands": spell(number=lambda x: f"{x:,}".replace(",", "'")),
    "dollars": spell(number=lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}"),
    "accounting": spell(number=lambda x: f"(${-x:,.2f})" if x < 0 else f" ${x:,.2f} "),
    "euros": spell(sep=";", number=lambda x: german(x) + "\u00a0€"),
    "minus sign": spell(number=lambda x: str(x).replace("-", "−")),
    "percent": spell(number=lambda x: f"{100 * x:.0f}%"),
    "exponents": spell(number="{:.9E}".format),
    "comma exponents": spell(sep=";", number=lambda x: f"{x:.9E}".replace(".", ",")),
    "all quoted": spell(quoting=csv.QUOTE_ALL),
    "padded": CLEAN.replace(",", "  , "),
    "space before quotes": spell(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "space after quotes": spell(quoting=csv.QUOTE_ALL).replace(",", " ,"),
    "space before one quote": CLEAN.replace("\nNorth", '\n "North"', 1),
    "crlf": spell(lineterminator="\r\n"),
    "cr": spell(lineterminator="\r"),
    "cr cr lf": spell(lineterminator="\r\r\n"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 9),
    "no final line end": CLEAN.rstrip(),
    "end of file mark": CLEAN + "\x1a",
    "title": "House prices, 2024\nExported 2024-05-01\n\n" + CLEAN,
    "padded title": "Sales;;;\n;;;\n" + spell(sep=";"),
    "sep line": "sep=;\n" + spell(sep=";"),
    "blank rows": CLEAN.replace("\n", "\n\n", 7) + "\n\n",
    "bare separators": CLEAN.replace("\n", "\n,,,\n", 7) + ",,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "trailing separator in most rows": CLEAN.replace("\n", ",\n", 35),
    "names": spell(names=[" District", "SOLD ", "Area", " price "]),
    "decomposed labels": CLEAN.replace("Süd", unicodedata.normalize("NFD", "Süd"), 3),
    "full-width labels": CLEAN.replace("North", "\uff2eorth", 3),
    "two spaces before a quote": CLEAN.replace("\nNorth", '\n  "North"', 1),
    "padded labels": CLEAN.replace("North", " North\u00a0", 3),
    "iso times": dated("%Y-%m-%dT00:00:00Z"),
    "zones": dated("%Y-%m-%d 05:30:00+05:30"),
    "compact": dated("%Y%m%d"),
    "compact times": dated("%Y%m%dT000000"),
    "day first": dated("%d/%m/%Y"),
    "dotted": dated("%d.%m.%y"),
    "month first": dated("%m/%d/%Y 12:00 AM"),
    "month names": dated("%B %d, %Y"),
    "short month names": dated("%d-%b-%y"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": spell(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16-le": CLEAN.encode("utf-16-le"),
    "utf-16-be": CLEAN.encode("utf-16-be"),
    "utf-16-be with bom": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=[text.PIECE_BYTES, 400], ids=["whole", "pieces"])
def pieces(request, tune):
    tune(piece_bytes=request.param)


def assert_fits(data, rows=ROWS):
    model = lineal.fit(data, FORMULA)
    assert (list(model.terms), model.n) == (TERMS, len(rows))
    np.testing.assert_allclose(model.coef, exact(rows), rtol=1e-8)
    return model


def read(data, name, kind=None):
    with open_table(data, [name]) as table:
        kind = ColumnType(kind) if kind else table.column_type(name, "any")
        batches = list(table.map({name: kind}, lambda batch: batch))
    if kind.kind != "label":
        return [None if np.isnan(x) else x for batch in batches for x in batch.numbers[name]]
    labels = [batch.labels[name] for batch in batches]
    return [values[code] if code >= 0 else None for codes, values in labels for code in codes]


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(name, save, pieces):
    path = save(SPELLINGS[name])
    model = assert_fits(path)
    np.testing.assert_allclose(model.predict(path), design(ROWS) @ exact(ROWS), rtol=1e-8)


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "null", "?", " ? ", "#DIV/0!", "#N/A"])
def test_marks_in_a_number_column_are_missing(mark, save):
    assert_fits(save(CLEAN + f"North,2024-01-01,{mark},5\n"))


def test_na_is_a_level_until_the_option_says_otherwise(save):
    path = save("g,y\nNA,1\nNone,2\nb,4\nNA,3\nNone,4\nb,6\n,9\n")
    model = lineal.fit(path, "y ~ g")
    np.testing.assert_allclose(model.coef, [2, 1, 3])
    assert any("'NA' is kept as a level" in note and "--na NA" in note for note in model.notes)
    np.testing.assert_allclose(lineal.fit(lineal.File(path, na="NA"), "y ~ g").coef, [3, 2])


def test_a_number_as_a_mark_leaves_false_alone(save):
    data = lineal.File(save("x,b\n0.0,false\n2,true\n"), na="0")
    assert (read(data, "x"), read(data, "b")) == ([None, 2], [0, 1])


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["é", "Süd", "€", "a’b", "Ã", "m²", "×", "ÿþ", "Ñu", "£5x", "ßß"])
def test_one_odd_character(label, encoding, late, save, tune):
    tune(piece_bytes=100)
    labels = ["a"] * 60
    labels[-1 if late else 0] = label
    content = "g,y\n" + "".join(f"{each},1\n" for each in labels)
    assert read(save(content.encode(encoding)), "g") == labels


@pytest.mark.parametrize("label", ["東京", "Ж", "🙂", "Ã©", "a\u200bb", "charset=cp1252 é", "ǅǅ§¶"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_any_unicode(label, encoding, save):
    assert read(save(f"g,y\n{label},1\n".encode(encoding)), "g") == [label]


def test_a_piece_that_ends_inside_a_character(save, tune):
    for size in range(20, 26):
        tune(piece_bytes=size)
        assert read(save("g,y\r" + "東京,1\r" * 30), "g") == ["東京"] * 30


def test_options_for_what_is_not_worked_out(save):
    path = save("g:y\ng:y\nЖ:1\nend\n".encode("cp1251"))
    data = lineal.File(path, encoding="cp1251", separator=":", header=2, footer=1)
    assert read(data, "g") == ["Ж"]


@pytest.mark.parametrize("size", [30, 47, 101, 1 << 22])
@pytest.mark.parametrize("inches", [False, True])
def test_quoted_line_breaks_across_pieces(size, inches, save, tune):
    tune(piece_bytes=size)
    cells = {'"a\nb,1\nc"': "a\nb,1\nc", '"say ""hi""\n,x"': 'say "hi"\n,x', "d": "d"}
    cells |= {'5" pipe': '5" pipe'} if inches else {}
    chosen = np.random.default_rng(1).choice(list(cells), 60)
    path = save("g,y\n" + "".join(f"{cell},{i}\n" for i, cell in enumerate(chosen)))
    assert read(path, "g") == [cells[cell] for cell in chosen]
    assert read(path, "y") == list(range(60))


@pytest.mark.parametrize("row", ['{0},5" pipe', '{0},12"', "{0},a"])
def test_inch_marks_join_no_rows(row, save):
    path = save("y,g\n" + "".join(row.format(i) + "\n" for i in range(6)))
    assert read(path, "y") == list(range(6))
    assert read(path, "g") == [row[4:]] * 6


@pytest.mark.parametrize(
    ("sep", "early", "late", "expected"),
    [
        (",", "7", "1.5", [7, 1.5]),
        (",", "", "1.5", [None, 1.5]),
        (",", "", "word", [None, "word"]),
        (",", "7", '"1,5"', [7, 1.5]),
        (",", "7.5", "?", [7.5, None]),
        (",", "7.5", '"$1,200"', [7.5, 1200]),
        (";", "7", "1,5", [7, 1.5]),
        (";", "1.234", "1,5", [1234, 1.5]),
        (";", "1.234", "1.5", [1.234, 1.5]),
        (",", "01/02/1970", "13/01/1970", [31, 12]),
        (",", "01/02/1970", "01/13/1970", [1, 12]),
    ],
)
def test_late_surprise(sep, early, late, expected, save, tune):
    tune(piece_bytes=8000)
    path = save(f"x{sep}y\n" + f"{early}{sep}1000\n" * 3000 + f"{late}{sep}1\n")
    assert read(path, "x") == [expected[0]] * 3000 + [expected[1]]


def test_codes_that_go_on_with_letters(save):
    model = lineal.fit(save("g,y\n" + "1,1\n2,3\n" * 600 + "2b,7\n"), "y ~ factor(g)")
    np.testing.assert_allclose(model.coef, [1, 2, 6])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1,200;1\n950;2\n", [1200, 950]),
        ("x;y\n1,200;1,5\n3;2\n", [1.2, 3]),
        ("x;y\n1.234;1,5\n", [1234]),
        ("x,y\n1.234,1\n", [1.234]),
        ("x\n1,5\n2\n", [1.5, 2]),
        ("x\n\n1\n\n2\n", [None, 1, None, 2]),
        ("x,y\n1,2,", [1]),
        ("Title\nx;y\n1;2", [1]),
        ("PAR1,x\n1,2\n", [2]),
        ("x,y,y\n1,2,3\n", [1]),
        ("x,y\n15-01-70,1\n01-02-70,1\n", [14, 31]),
    ],
)
def test_short_files(content, expected, save):
    assert read(save(content), "x") == expected


@pytest.mark.parametrize(
    ("training", "new", "day"),
    [
        (
            spell(sep=";", number=german, date="{:%d/%m/%Y}".format),
            "North;01/02/2024;1.234",
            dt.date(2024, 2, 1),
        ),
        (
            spell(sep=";", number="{:,}".format, date="{:%m/%d/%Y}".format),
            "North;01/02/2024;1,234",
            dt.date(2024, 1, 2),
        ),
    ],
    ids=["german", "american"],
)
def test_a_saved_model_remembers_the_spelling(training, new, day, save, tmp_path):
    lineal.fit(save(training), FORMULA).save(tmp_path / "model.json")
    found = lineal.load(tmp_path / "model.json").predict(save(f"district;sold;area\n{new}", "n"))
    np.testing.assert_allclose(found, design([["North", day, 1234, 0]]) @ exact(ROWS), rtol=1e-8)


def test_new_labels_keep_the_saved_type(save):
    model = lineal.fit(save("g,y\n007,1\nb,5\nc,7\nd,8\n007,3\n"), "y ~ g")
    np.testing.assert_allclose(model.predict(save("g\n007\n", "new.csv")), [2])


def test_several_files_in_other_orders_and_spellings(save, tmp_path):
    first = save(spell(ROWS[:15], sep=";", number=german), "a.csv")
    frame = pl.DataFrame(ROWS[15:], NAMES, orient="row").select(NAMES[::-1])
    second = save(frame[:10].write_csv(), "b.csv")
    frame[10:].write_parquet(tmp_path / "c.parquet")
    assert_fits([first, second, tmp_path / "c.parquet"])
    assert_fits(str(tmp_path / "*.csv"), ROWS[:25])


def test_a_column_that_is_empty_in_the_first_file(save):
    assert read([save("g,y\n,1\n", "a"), save("g,y\nb,2\n", "b")], "g") == [None, "b"]


def test_parquet(tmp_path):
    path = tmp_path / "[odd] name.parquet"
    pl.DataFrame(ROWS, NAMES, orient="row").write_parquet(path, row_group_size=7)
    np.testing.assert_allclose(assert_fits(path).predict(path), design(ROWS) @ exact(ROWS))


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SPELLINGS["gzip"])))
    assert_fits("-")


@pytest.mark.parametrize(("lines", "length", "header"), [(60, 300, None), (300, 60, 301)])
def test_long_titles_above_the_header(lines, length, header, tmp_path, tune):
    tune(piece_bytes=80_000)
    rows = "".join(f"{i % 7},{i % 11}\n" for i in range(20_000))
    (path := tmp_path / "d.csv").write_text(("#" * length + "\n") * lines + "x,y\n" + rows)
    assert lineal.fit(lineal.File(path, header=header), "y ~ x").n == 20_000


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-1],
        lambda b: b[:-8] + b"0000" + b[-4:],
        lambda b: b + b[:5],
        lambda b: b + b"x",
    ],
    ids=["cut", "checksum", "a cut member", "more bytes"],
)
def test_gzip_members_are_all_read_and_checked(damage, tmp_path):
    members = b"".join(map(gzip.compress, [b"x,y\n1,2\n2,", b"", b"3\n3,5\n"]))
    (path := tmp_path / "d.gz").write_bytes(members)
    assert lineal.fit(path, "y ~ x").n == 3
    path.write_bytes(damage(members))
    with pytest.raises(lineal.LinealError, match="truncated or damaged"):
        lineal.fit(path, "y ~ x")
