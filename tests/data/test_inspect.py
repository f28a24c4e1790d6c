"""`lineal inspect` says what a fit would read."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import lineal
from lineal import File, LinealError
from lineal.cli.commands import app


@pytest.fixture
def saved(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "d.csv").write_bytes(text.encode(encoding))
        return path

    return write


def columns(data):
    return {name: tuple(rest) for name, *rest in lineal.inspect(data).table.rows()}


def test_an_export(saved):
    path = saved(
        "Export\n\narea;town;sold;new\n1.200,5;Köln;13/02/2024;true\n?;Köln;01/03/2024;false\n"
        "80;Bonn;;true\n",
        "cp1252",
    )
    found = lineal.inspect(path)
    assert found.reading == [f"{path}: Windows-1252 text, separated by ';'; names on line 3"]
    assert found.rows == 3
    assert columns(path) == {
        "area": ("number (decimal comma)", 1, "80 to 1200.5", None),
        "town": ("text", 0, "2 levels: 'Köln', 'Bonn'", None),
        "sold": ("date (day first)", 1, "2024-02-13 to 2024-03-01", None),
        "new": ("boolean", 0, "2 levels: 'True', 'False'", None),
    }
    assert CliRunner().invoke(app, ["inspect", str(path)]).stdout == f"{found}\n"


def test_hints():
    rng, n = np.random.default_rng(0), 100
    frame = pd.DataFrame(
        {
            "id": np.arange(n),
            "name": [f"house {i}" for i in range(n)],
            "zipcode": rng.integers(98001, 98020, n),
            "price": rng.integers(10**5, 10**6, n),
            "same": 1,
            "none": np.nan,
            "alley": rng.choice(["NA", "Paved"], n),
            "tree": rng.choice(["Oak", "oak"], n),
            "ratio": [np.inf, *rng.random(n - 1)],
        }
    )
    assert {name: row[3] for name, row in columns(frame).items()} == {
        "id": "looks like an identifier: leave it out",
        "name": "looks like an identifier: a formula's . leaves it out",
        "zipcode": "looks like a code: write factor(zipcode)",
        "price": None,
        "same": "is constant",
        "none": "is empty",
        "alley": "keeps 'NA' as a level",
        "tree": "has labels that differ only in letter case",
        "ratio": "has infinite values",
    }


@pytest.mark.parametrize(
    ("odd", "hinted"), [([0] * 50, True), ([9999] * 3, True), ([0], False), ([1890] * 50, False)]
)
def test_a_value_that_stands_for_none(odd, hinted):
    hint = columns({"renovated": [*range(1950, 2000), *odd]})["renovated"][3]
    assert (hint or "").startswith(f"{odd[0]} is frequent") == hinted


def test_a_hint_can_be_pasted_into_a_formula():
    rows = {"zip code": [1, 2, 3] * 4, "y": range(12)}
    term = columns(rows)["zip code"][3].partition("write ")[2]
    assert lineal.fit(rows, f"y ~ {term}").rank == 3


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("x,y\n1,1\n2,3\nsoon,2\n", "line 4, column 'x': 'soon' is not a number"),
        ("x,y\n01/02/2024,1\n03/04/2024,3\n05/04/2024,2\n", "'01/02/2024' is ambiguous"),
        ("x,y\n1,1\n2,3\n4,2\n\nMade by us\n", "give --footer 1"),
        ("x,x,y\n1,2,1\n2,1,3\n5,5,2\n", "2 columns are named 'x'"),
        ("x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n15,15\n", "totals"),
    ],
)
def test_what_a_fit_would_refuse_is_a_note(saved, text, note):
    found = lineal.inspect(saved(text))
    assert note in " ".join(found.notes)
    assert found.table.row(-1)[:3] == ("y", "number", 0)


def test_options_apply(saved):
    path = saved("x,y\n1,1\n-999,3\n4,2\n")
    assert columns(File(path, na=["-999"]))["x"][:3] == ("number", 1, "1 to 4")


def test_several_files(saved, tmp_path):
    (tmp_path / "e.csv").write_text("y;x\n7;9\n")
    assert columns([saved("x,y\n1,2\n"), tmp_path / "e.csv"])["x"][2] == "1 to 9"


def test_a_column_of_lists_does_not_hide_the_others():
    found = lineal.inspect({"tags": pd.Series([[1], [2, 3]]), "y": [1, 2]})
    assert found.rows == 2
    assert found.table.row(0)[:4] == ("y", "number", 0, "1 to 2")
    assert "'tags' holds lists" in found.notes[0]


def test_escapes_do_not_reach_the_terminal(saved):
    shown = str(lineal.inspect(saved("\x1b[2Jg,y\n\x1b[31ma,1\nb,2\n")))
    assert "\x1b" not in shown
    assert r"'\x1b[31ma'" in shown


def test_files_without_rows(saved):
    assert lineal.inspect(saved("x,y\n")).rows == 0
    with pytest.raises(LinealError, match="is empty"):
        lineal.inspect(saved(""))


def test_levels_that_are_as_common_are_listed_by_name(tmp_path):
    (path := tmp_path / "d.csv").write_text("g,y\n" + "".join(f"{g},1\n" for g in "fedcbaz" + "z"))
    assert "7 levels: 'z', 'a', 'b', ..." in str(lineal.inspect(path))
