"""A column keeps the unit in which it was first read: a currency, percentages or neither."""

from pathlib import Path

import pytest

import lineal


@pytest.fixture
def save(tmp_path):
    def save(cells, name="new.csv"):
        rows = (f"{cell};{i}\n" for i, cell in enumerate(cells))
        (tmp_path / name).write_text("x;y\n" + "".join(rows), encoding="utf-8")
        return tmp_path / name

    return save


def spelled(pattern):
    return [pattern.format(value) for value in (2, 4, 6, 8)]


@pytest.mark.parametrize(
    ("pattern", "cell", "words"),
    [
        ("{}%", "7", "7% or 700%"),
        ("{},5 %", "7,5", "7.5% or 750%"),
        ("{}%", "0.5", "0.5% or 50%"),
        ("{}", "7%", "without %"),
        ("${}", "€7", "not in \\$"),
        ("{} €", "7%", "not in €"),
    ],
)
def test_another_unit_is_refused(pattern, cell, words, save):
    first, new = save(spelled(pattern), "first.csv"), save([cell])
    message = f"new.csv, line 2, column 'x': '{cell}' .*{words}"
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(first, "y ~ x").predict(new)
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit([first, new], "y ~ x")
    lineal.fit(first, "y ~ x").save(first.with_suffix(".json"))
    with pytest.raises(lineal.LinealError, match=message):
        lineal.load(first.with_suffix(".json")).predict(new)


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("{}%", "0.07", 2.5),
        ("{}%", "0", -1),
        ("{}%", "700%", 349),
        ("0.0{}", "7%", 2.5),
        ("${}", "7", 2.5),
        ("${}", "USD 7", 2.5),
        ("A${}", "$7", 2.5),
    ],
)
def test_the_same_unit_spelled_otherwise(pattern, cell, expected, save):
    model = lineal.fit(save(spelled(pattern), "first.csv"), "y ~ x")
    assert model.predict(save([cell])) == pytest.approx([expected])


def test_stored_numbers_after_percentages(save):
    model = lineal.fit(save(["0"] * 1200 + spelled("{}%")), "y ~ x")
    assert model.predict({"x": [0.07]}) == model.predict({"x": ["7%"]})
    with pytest.raises(lineal.LinealError, match=r"row 1 .* 7% or 700%"):
        model.predict({"x": [0.07, 7]})


@pytest.mark.parametrize(("pattern", "value"), [("{}%", 0.3), ("{}0%", 1.0)])
def test_a_stored_fraction_may_lie_beyond_the_percentages(pattern, value, save):
    model = lineal.fit(save(spelled(pattern)), "y ~ x")
    assert model.predict({"x": [value]}) == model.predict({"x": [f"{100 * value:g}%"]})


def test_a_saved_file_keeps_its_unit(save):
    model = lineal.load(Path(__file__).parents[1] / "saved" / "model-v1-with-unit.json")
    assert model.predict(save(["10%"])) == pytest.approx([4.5])
    with pytest.raises(lineal.LinealError, match="7% or 700%"):
        model.predict(save(["7"]))
