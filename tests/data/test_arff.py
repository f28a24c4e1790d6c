"""ARFF files give the model of the table that they declare."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError

X, Y = np.random.default_rng(4).uniform(1, 50, (2, 300)).round(2)
SPELLED = ["'Old Town, 5%'", r"'O\'Hara'", "bay", '"bay"']
LEVEL = np.resize([0, 1, 2, 2], 300)
TOP = (
    "% A long preface, with 'quotes and \"more\n" * 40
    + "\n@RELATION 'runs'\n"
    + "@attribute 'the x' REAL % in metres\n"
    + r"@ATTRIBUTE g { 'Old Town, 5%', unused, 'O\'Hara', bay }"
    + "\n@attribute flag {0,1}\n@attribute y numeric\n\n@data\n"
)
ROWS = [
    f"{x}, {SPELLED[i % 4]},{i % 3 % 2},{y}\n" for i, (x, y) in enumerate(zip(X, Y, strict=True))
]
FORMULA = "y ~ `the x` + g + flag"


@pytest.fixture
def write(tmp_path):
    def written(content):
        (path := tmp_path / "runs.arff").write_bytes(content)
        return path

    return written


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda b: b.replace(b"\n", b"\r\n")])
@pytest.mark.parametrize("piece", [1 << 9, 1 << 20])
def test_rows_are_read_as_declared(write, tune, pack, piece):
    tune(piece_bytes=piece)
    rows = [*ROWS[:9], "% a, b\n", "\n", "?,bay,1,2\n", "1,?,1,2 % lost\n", *ROWS[9:], "%"]
    with pytest.warns(lineal.LinealWarning, match="2 "):
        model = lineal.fit(write(pack((TOP + "".join(rows)).encode())), FORMULA)
    design = np.column_stack([np.ones(300), X, LEVEL == 1, LEVEL == 2, np.arange(300) % 3 % 2])
    assert model.terms[2:] == ["g[O'Hara]", "g[bay]", "flag[1]"]
    assert_allclose(model.coef, np.linalg.lstsq(design, Y)[0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,bay,2\n", "line 53 has 3 values for 4 attributes"),
        ("1,Old Town,1,2\n", "line 53 has 5 values for 4 attributes"),
        ("{0 1, 1 bay, 3 2}\n", "line 53 is a sparse row"),
        ("tall,bay,1,2\n", "row 5, column 'the x': 'tall' is not a number"),
    ],
)
def test_a_bad_row_is_named(write, line, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(write((TOP + "".join([*ROWS[:4], line, *ROWS[4:]])).encode()), FORMULA)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"@relation r\n@attribute y real\n", "has no @data line"),
        (b"@relation r\n@attribute y relational\n@data\n", "line 2 is not a numeric"),
    ],
)
def test_a_bad_declaration_is_named(write, content, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(write(content), "y ~ 1")


def test_a_table_that_begins_with_a_percent_sign_is_still_text(write):
    content = "% fat,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
    model = lineal.fit(write(content.encode()), "y ~ `% fat`")
    assert_allclose(model.coef, np.polyfit(X, Y, 1)[::-1])
