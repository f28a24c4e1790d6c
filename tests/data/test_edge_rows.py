"""The first and last lines of a text file are rows only if they are data, and always then."""

import pytest
from numpy.testing import assert_allclose

import lineal

Y = [1, 3, 2, 5, 4, 8]


@pytest.fixture
def save(tmp_path):
    def write(*lines):
        (path := tmp_path / "table.txt").write_text("\n".join(lines) + "\n")
        return path

    return write


def test_a_count_of_rows_that_fits_the_columns_is_refused(save):
    rows = [f"{y} {g}" for y, g in zip(Y, "uvuvuv", strict=True)]
    path = save("y g", *rows, "6 rows")
    with pytest.raises(lineal.LinealError, match=r"line 8 .*'6 rows'.*--footer 1"):
        lineal.fit(path, "y ~ g")
    assert_allclose(lineal.fit(lineal.File(path, footer=1), "y ~ g").coef, [7 / 3, 3])
    assert lineal.fit(save("y g", "2 rows", *rows[1:], "6 rows"), "y ~ g").n == 7


@pytest.mark.parametrize(
    "lines", [("g,x", "---,", "===,2", "---,3"), ("x\tg", "\t---", "2\t===", "3\t---")]
)
def test_a_label_of_dashes_is_no_rule(save, lines):
    model = lineal.fit({"g": ["---", "==="] * 3, "y": Y}, "y ~ g")
    assert_allclose(model.predict(save(*lines)), [7 / 3, 16 / 3, 7 / 3])


@pytest.mark.parametrize("rule", ["-----", "---,---,---", "-----,,"])
def test_a_rule_over_numbers_is_skipped(save, rule):
    assert lineal.inspect(save("x,g,y", rule, "1,u,2", "2,v,5", "4,u,3")).rows == 3


@pytest.mark.parametrize("title", [(), ("Sales report",), ("Report 2021", "")])
@pytest.mark.parametrize(("separator", "more"), [(",", 0), ("\t", 0), (",", 1), (" ", 1)])
@pytest.mark.parametrize("name", ["1", "2"])
def test_a_row_name_that_is_a_columns_name_heads_nothing(save, title, separator, more, name):
    model = lineal.fit({name: list("uvuvuv"), "y": Y}, f"y ~ `{name}`")
    rows = [[f'"{i}"', g, *[str(i + 6)] * more] for i, g in enumerate("uvuvuv", 1)]
    lines = map(separator.join, [[f'"{name}"', *['"b"'] * more], *rows])
    assert_allclose(model.predict(save(*title, *lines)), [7 / 3, 16 / 3] * 3)


@pytest.mark.parametrize(
    "lines",
    [
        ("# a;y", "# made by us; do not edit", "1;2", "2;5", "4;3"),
        ('# "a" "y"', "# run two", "1 2", "2 5", "4 3"),
        ("Sales", "a;y", "# one;2", "# two;5", "# one;4"),
    ],
)
def test_inspect_finds_the_header_among_lines_with_a_hash(save, lines):
    found = lineal.inspect(save(*lines))
    assert (found.rows, list(found.table["column"])) == (3, ["a", "y"])


def test_only_a_target_of_labels_is_told_that_lineal_does_not_classify(save):
    for cells, is_told in ((["1", "2", "unknown", "4"], False), (list("abab"), True)):
        with pytest.raises(lineal.LinealError, match="is not a number") as caught:
            lineal.fit(save("x,y", *(f"{x},{y}" for x, y in enumerate(cells))), "y ~ x")
        assert ("does not classify" in str(caught.value)) == is_told
