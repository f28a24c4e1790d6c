"""Saving to and loading from files that are already open."""

import gzip
import io
import tempfile

import pytest
from numpy.testing import assert_array_equal

import lineal
from lineal import LinealError

DATA = {"größe": [1.0, 2, 3, 5], "y": [2.0, 3, 5, 6]}
MODEL = lineal.fit(DATA, "y ~ größe")
FILES = [io.BytesIO, io.StringIO, tempfile.TemporaryFile, lambda: tempfile.NamedTemporaryFile("w+")]  # noqa: SIM115


@pytest.mark.parametrize("opened", FILES)
def test_a_model_and_an_accumulator(opened):
    (running := lineal.Accumulator("y ~ größe")).add(DATA)
    with opened() as first, opened() as second:
        for each, file in ((MODEL, first), (running, second)):
            each.save(file)
            file.seek(0)
        assert_array_equal(lineal.load(first).predict(DATA), MODEL.predict(DATA))
        assert_array_equal(lineal.Accumulator.load(second).fit().coef, running.fit().coef)
        assert not first.closed and not second.closed
        with pytest.raises(LinealError, match=r"seek\(0\)"):
            lineal.load(first)


def test_the_bytes_are_those_of_a_path(tmp_path):
    MODEL.save(tmp_path / "m.json")
    with gzip.open(tmp_path / "m.gz", "wt") as file:
        MODEL.save(file)
    assert gzip.decompress((tmp_path / "m.gz").read_bytes()) == (tmp_path / "m.json").read_bytes()


def test_the_size_limit(tune):
    MODEL.save(file := io.BytesIO())
    tune(model_bytes=100)
    file.seek(0)
    with pytest.raises(LinealError, match="larger than a lineal model"):
        lineal.load(file)
    assert file.tell() == 101
    with pytest.raises(LinealError, match="cannot be opened"):
        MODEL.save(file := io.StringIO())
    assert not file.getvalue()


def test_the_wrong_mode(tmp_path):
    path = tmp_path / "m.json"
    with path.open("w") as file, pytest.raises(LinealError, match=r"Cannot read .*m\.json"):
        lineal.load(file)
    with path.open() as file, pytest.raises(LinealError, match="open for writing"):
        MODEL.save(file)
