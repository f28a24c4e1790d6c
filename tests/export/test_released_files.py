"""Files that release 0.3.0 wrote give the answers that they gave then."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from saved.kinds import answers

import lineal

SAVED = Path(__file__).parents[1] / "saved"
ANSWERS = json.loads((SAVED / "answers-v2.json").read_text())


@pytest.mark.parametrize("kind", ANSWERS)
def test_every_kind_of_version_2_model_answers_as_it_did(kind, tmp_path):
    old = lineal.load(SAVED / f"model-v2-{kind}.json")
    old.save(tmp_path / "again.json")
    for model in (old, lineal.load(tmp_path / "again.json")):
        found = answers(model)
        for name, expected in ANSWERS[kind].items():
            assert_allclose(found[name], expected, rtol=1e-10, err_msg=name)
