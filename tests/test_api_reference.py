"""The Python reference leaves out nothing that is public."""

import re
from pathlib import Path

import pytest

import lineal

PAGE = (Path(__file__).parents[1] / "docs/reference/api.md").read_text(encoding="utf-8")
# What other parts of the package read from a model.
INTERNAL = {"are_zero", "centred", "covariance", "solution"}


def in_tables(text):
    """Returns the names in the first column of the tables."""
    cells = re.findall(r"^\| (.+?) \|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(\w+)", cell)}


def test_every_public_name_is_described_and_rendered():
    assert set(re.findall(r"^::: lineal\.(\w+)$", PAGE, re.MULTILINE)) == set(lineal.__all__)
    with_own_section = {"Model", "Models", "Windows", "Accumulator"}
    assert set(lineal.__all__) - in_tables(PAGE) <= with_own_section


def test_every_sklearn_estimator_is_described_and_rendered():
    pytest.importorskip("sklearn")
    rendered = set(re.findall(r"^::: lineal\.sklearn\.(\w+)$", PAGE, re.MULTILINE))
    assert set(lineal.sklearn.__all__) == rendered <= in_tables(PAGE)


def test_every_member_of_a_model_is_described_and_rendered():
    tables, options = PAGE.split("\n## The model\n")[1].split("\n## ")[0].split("::: lineal.Model")
    rendered = set(re.findall(r"\w+", options.partition(" members: ")[2])) - {"__getitem__"}
    hidden = INTERNAL | set(lineal.Model.__dataclass_fields__)
    public = {name for name in dir(lineal.Model) if not name.startswith("_")} - hidden
    assert rendered == public <= in_tables(tables)
    assert all(getattr(lineal.Model, name).__doc__ for name in public)
