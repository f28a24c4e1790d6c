"""Polars parses decimal commas itself, and whatever it would misread goes the slow way."""

import gzip

import polars as pl
import pytest

import lineal
from lineal.data import parsing
from lineal.data.csv import text
from lineal.data.opening import open_table

ROWS = "1,5;3;a\n" * 1500


@pytest.fixture
def read(tmp_path, tune):
    tune(piece_bytes=9000)

    def read(rows, **options):
        (tmp_path / "d.csv").write_text("x;n;note\n" + rows)
        with open_table(lineal.File(tmp_path / "d.csv", **options)) as table:
            types = {name: table.column_type(name, "any") for name in "xn"}
            return pl.concat(table.map(types, lambda batch: pl.DataFrame(batch.numbers)))

    return read


@pytest.mark.parametrize("note", ["a", "13.01.2024", '"a. b; c."'])
def test_tidy_cells_are_never_text(note, read, monkeypatch):
    monkeypatch.delattr(parsing, "text_numbers")
    assert read(ROWS + f"-2,25e1;7;{note}\n").row(-1) == (-22.5, 7)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("1.234;3;a", (1234, 3)),
        ("1.234,5;3;a.b", (1234.5, 3)),
        ("2;1.234;a", (2, 1234)),
        ("2;1,25;a", (2, 1.25)),
        ("2;1.25;a", (2, 1.25)),
        ("2 €;3;a", (2, 3)),
    ],
)
def test_untidy_cells_further_down(last, expected, read):
    assert read(ROWS + last + "\n").row(-1) == expected


def test_a_late_point_is_refused(read):
    with pytest.raises(lineal.LinealError, match=r"line 1502, column 'x': '1.5'.*decimal mark"):
        read(ROWS + "1.5;3;a\n")


def test_a_marker_with_a_comma(read):
    assert read(ROWS + "-9,9;3;a\n", na="-9,9")["x"].is_nan().sum() == 1


def test_a_fit_unpacks_gzip_once_after_a_look_at_its_top(tmp_path, monkeypatch, tune):
    content = "x;y\n" + "".join(f"{i % 97},5;{i % 89},25\n" for i in range(40_000))
    (tmp_path / "d.gz").write_bytes(gzip.compress(content.encode()))
    tune(piece_bytes=10_000)
    sizes, unpack = [], gzip.GzipFile.read
    monkeypatch.setattr(
        gzip.GzipFile, "read", lambda file, size: sizes.append(size) or unpack(file, size)
    )
    assert lineal.fit(tmp_path / "d.gz", "y ~ x").n == 40_000
    assert sum(sizes) < len(content) + 6 * text.PIECE_BYTES
