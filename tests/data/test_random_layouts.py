"""A known table in a random layout gives its own fit or a refusal, and never another model."""

import datetime
import random
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")

ROWS = 12
LABELS = [
    ("u", "v"),
    ("Old Town", "Bay"),
    ("#red", "#blue"),
    ("a,b", "c;d"),
    ('5" pipe', "x|y"),
    ("Köln", "Zürich"),
    ("Room 1", "Room 2"),
    ("one\ntwo", "y"),
]
DAMAGE = [b'"', b"\n", b"\r", b",", b";", b"\t", b" ", b"#", b"\0", b"\xff", b"---", b"sep=;\n"]


def random_table(rng):
    """Returns columns by name, and the least squares fit of y on the others."""
    labels = rng.choice(LABELS)
    columns = {
        "g": [labels[i % 2] for i in range(ROWS)],
        "n": [rng.randint(0, 300) for _ in range(ROWS)],
        "day": [datetime.date(2020, rng.randint(1, 12), rng.randint(13, 28)) for _ in range(ROWS)],
        "y": [round(rng.uniform(100, 90_000), 2) for _ in range(ROWS)],
    }
    numbers = {"g": np.arange(ROWS) % 2, "n": columns["n"]}
    numbers["day"] = [day.timetuple().tm_yday for day in columns["day"]]
    used = rng.sample(sorted(numbers), rng.randint(1, 3))
    design = np.column_stack([np.ones(ROWS), *(numbers[name] for name in used)])
    names = rng.sample([*used, "y"], len(used) + 1)
    return {n: columns[n] for n in names}, design @ np.linalg.lstsq(design, columns["y"])[0]


def written(rng, columns, header):
    separator = rng.choice([",", ", ", ";", "; ", "\t", "|", " ", "  "])
    commas = "," not in separator and rng.random() < 0.3
    numbers, dates = rng.choice([".2f", ",.2f"]), rng.choice(["%F", "%d/%m/%Y", "%b %d, %Y"])
    quotes_all = rng.random() < 0.3

    def cell(value):
        text = value.strftime(dates) if isinstance(value, datetime.date) else str(value)
        if isinstance(value, float):
            text = format(value, numbers).translate(str.maketrans(",.", ".,") if commas else {})
        special = '"\n' + (separator.strip(" ") or " #")
        is_quoted = quotes_all or any(character in special for character in text)
        return '"' + text.replace('"', '""') + '"' if is_quoted else text

    lines = [separator.join(map(cell, row)) for row in zip(*columns.values(), strict=True)]
    lines.insert(rng.randint(1, ROWS), rng.choice(["", "# run two", "#"]))
    if header:
        above = rng.choice(["", "", "# ", "Sales report\n", "Table 3: sales, by town\n\n"])
        lines.insert(0, above + separator.join(map(cell, columns)))
    end = rng.choice(["\n", "\r\n", "\r"])
    return (end.join(lines) + end).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def test_a_layout_never_changes_the_fit(tmp_path):
    path, read = tmp_path / "t.txt", 0
    for seed in range(90):
        columns, fitted = random_table(rng := random.Random(seed))
        path.write_bytes(written(rng, columns, header := seed % 3 > 0))
        names = {name: name if header else f"x{i}" for i, name in enumerate(columns, 1)}
        formula = f"{names.pop('y')} ~ {' + '.join(names.values())}"
        with suppress(LinealError):
            assert_allclose(lineal.fit(path, formula).predict(path), fitted, err_msg=str(seed))
            read += 1
    assert read > 85


def test_damage_raises_nothing_but_a_refusal(tmp_path):
    path, refused = tmp_path / "t.txt", 0
    for seed in range(100):
        content = bytearray(written(rng := random.Random(seed), random_table(rng)[0], header=True))
        at = rng.randrange(len(content))
        content[at : at + rng.randint(0, 4)] = rng.choice(DAMAGE)
        path.write_bytes(content)
        try:
            assert lineal.fit(path, "y ~ .").n <= ROWS + 1
        except LinealError:
            refused += 1
    assert 50 < refused < 100


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "t.txt").write_text(text)
        return tmp_path / "t.txt"

    return save


@pytest.mark.parametrize(
    ("pattern", "factor"),
    [
        ("{n},217.46  1{n}/07/2020", 1000),
        ('"{n}"  "u"  "17116,75"', 1),
        ('{n} "x|y" 3', 1),
        ('"{n}";"East";"Apr 1{n}, 2022"', 1),
        ('{n}; "a"; 35415,7; ', 1),
        ("{n}  u  83,527.46", 1),
    ],
)
def test_a_mark_inside_numbers_or_quotes_is_no_separator(pattern, factor, save):
    path = save("".join(pattern.format(n=n) + "\n" for n in range(3, 9)))
    assert lineal.inspect(path).rows == 6
    assert lineal.fit(path, "x1 ~ 1").coef[0] == pytest.approx(5.5 * factor, rel=0.05)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("row 0 1 2\nr1 0.5 3 1\nr2 1.5 2 7\n", ["row", "0", "1", "2"], 2),
        ("row,0,1\nr1,0.5,3\nr2,1.5,2\n", ["row", "0", "1"], 2),
        ("Sales, by town\n\ntown,2020,2021\nu,1.5,3\nv,2.5,4\n", ["town", "2020", "2021"], 2),
        ("g;y\n#blue;4\n#red;2\nSource: us\n", ["g", "y"], 2),
        ("Sales, by town\n\n,a,y\n0,1.5,3\n1,2.5,4\n", ["(column 1)", "a", "y"], 2),
        ("# | a | y\n1 | 1.5 | 3\n2 | 2.5 | 4\n", ["#", "a", "y"], 2),
        ("u,0,1\nv,5,3\nu,1,2\n", ["x1", "x2", "x3"], 3),
        ("Report 2021\n\nc d\nNA red\nNA blue\n" + "5 red\n7 blue\n" * 3, ["c", "d"], 8),
        ("# a note\n-15.5; no; 1\n32.4; yes; 2\n", ["x1", "x2", "x3"], 2),
        ('# "a","# beds"\n1,5\n2,3\n', ["a", "# beds"], 2),
        ("g, h\na, u\n# one, v\n#two, u\nb, v\n", ["g", "h"], 4),
        ("g, y\na, 1\n# one, \n# see this, too\nb, 2\n", ["g", "y"], 3),
    ],
)
def test_names_and_rows(text, names, rows, save):
    found = lineal.inspect(save(text))
    assert (found.table["column"].to_list(), found.rows) == (names, rows)


def test_two_whole_numbers_above_a_footer_are_no_decimal_comma(save):
    found = lineal.inspect(lineal.File(save("a,y\n1,4\n3,2\n1,1\nExported today\n"), footer=1))
    assert found.table["column"].to_list() == ["a", "y"]


def test_a_row_that_repeats_a_name_gives_way_to_a_header_in_a_comment(save):
    model = lineal.fit(save("# y g\n1 y\n2 n\n3 y\n6 n\n"), "y ~ .")
    assert_allclose(model.coef, [4, -2])
    model = lineal.fit({"1": ["u", "v", "u", "v"], "y": [1, 2, 3, 6]}, "y ~ `1`")
    assert_allclose(model.predict(save("# 1,y\nu,1\nv,4\n")), [2, 4])
