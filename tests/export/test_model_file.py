"""Saving and loading: bit-exact, and safe whatever the file holds."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tampering import sealed, tampered

import lineal
from lineal.export.model_file import VERSION

SAVED = Path(__file__).parents[1] / "saved"
NEW = {"x": [2, 20], "z": [3, 7.5], "a": ["q", "r"], "k": [1, 0], "w": [1, 4]}
# From R's lm on the data of saved/rewrite.py: fit, lower and upper, on the log scale.
R_LIMITS = [
    [1.672311117192, 0.8825732336103, 2.462049000773],
    [2.459705041824, 1.755701769826, 3.163708313822],
]

rng = np.random.default_rng(5)
X, y = rng.normal(size=(50, 3)), rng.uniform(1, 9, 50)
DATA = {
    "y": y,
    "x": X[:, 0],
    "far": X[:, 1] + 1e9,
    "odd `name`": X[:, 2],
    "g": ["é", 'say "b"', "c\nd", "e", "f"] * 10,
    "flag": X[:, 2] > 0,
    "day": np.datetime64("2024-01-01") + np.arange(50) % 3,
    "w": rng.uniform(1, 2, 50),
}


@pytest.mark.parametrize(
    ("data", "target", "options"),
    [
        (DATA, "y", {}),
        (DATA, "y", {"weights": "w"}),
        (DATA, "log(y) ~ bs(x, 5) + g * far", {"weights": DATA["w"]}),
        (DATA, "sqrt(y) ~ 0 + flag:poly(x, 2) + factor(day) + scale(far)", {}),
        (DATA, "scale(y) ~ x + I(x/3) + C(g, ref = 'say \"b\"')", {}),
        (DATA, "y ~ 1", {}),
        ({"x": X[:, 0]}, y, {}),
        (X, y, {}),
        (X.astype(np.float32), y, {"intercept": False, "weights": DATA["w"]}),
        (X[:2], y[:2], {}),
        (X, X[:, 0], {}),
        (X * 1e-140, y * 1e140, {}),
    ],
)
def test_a_round_trip_keeps_every_bit(data, target, options, tmp_path):
    model = lineal.fit(data, target, **options)
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    for name in ("coef", "se", "p_values", "sigma", "r2", "f_statistic", "aic", "bic", "loss"):
        assert repr(np.array(getattr(loaded, name)).tolist()) == repr(
            np.array(getattr(model, name)).tolist()
        )
    assert loaded.predict(data).tobytes() == model.predict(data).tobytes()
    assert loaded.intervals(data).equals(model.intervals(data))
    assert str(loaded) == str(model)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "m.json").read_bytes()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_format_version_still_loads(version):
    model = lineal.load(SAVED / f"model-v{version}.json")
    table = model.intervals(NEW, scale="formula")
    assert_allclose(table.select("prediction", "lower", "upper").to_numpy(), R_LIMITS, rtol=1e-11)


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    many = np.random.default_rng(6).normal(size=(2, 20_000))
    lineal.fit({"y": many[0], "x": many[1]}, "y ~ ns(x, 3)").save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 2000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"", "damaged"),
        (lambda text: text[:-40], "damaged"),
        (lambda text: b"\xff\x00\x80" + text, "damaged"),
        (lambda text: b"[" * 100_000, "damaged"),
        (lambda text: b"[1]", "not a lineal model file"),
        (lambda text: text.replace(b'"rows": 60', b'"rows": 61'), "checksum does not match"),
        (lambda text: text.replace(b'"version": 1', b'"version": 0'), "damaged"),
        (lambda text: text.replace(b'"version": 1', b'"version": 99'), "newer.*99.*Upgrade"),
    ],
)
def test_damaged_and_newer_files(damage, message, tmp_path):
    (tmp_path / "m.json").write_bytes(damage((SAVED / "model-v1.json").read_bytes()))
    with pytest.raises(lineal.LinealError, match=message):
        lineal.load(tmp_path / "m.json")


@pytest.mark.parametrize("name", ["absent/m.json", ".", "a\0b", "loop/m.json", "x" * 300])
def test_paths_that_cannot_be_used(name, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(lineal.LinealError, match="Cannot read"):
        lineal.load(tmp_path / name)
    with pytest.raises(lineal.LinealError, match="Cannot write"):
        lineal.fit(X, y).save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["loop"]


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    lineal.fit(X, y).save(tmp_path / "link")
    assert lineal.load(tmp_path / "real").n == 50
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def use(path):
    """Whether the file loads; if it does, everything must work or raise a LinealError."""
    try:
        model = lineal.load(path)
        str(model).encode()
        model._repr_html_().encode()
        model.table()
        assert len(model.intervals(NEW)) == len(model.predict(NEW)) == 2
    except lineal.LinealError:
        return False
    return True


def test_changed_bytes_never_change_the_answer(tmp_path):
    rng, text = random.Random(7), (SAVED / "model-v1.json").read_bytes()
    for _ in range(200):
        at = rng.randrange(len(text))
        (tmp_path / "m.json").write_bytes(text[:at] + bytes([rng.randrange(128)]) + text[at + 1 :])
        if use(tmp_path / "m.json"):
            found = lineal.load(tmp_path / "m.json").intervals(NEW, scale="formula")
            assert_allclose(found["upper"], np.array(R_LIMITS)[:, 2], rtol=1e-11)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_changed_fields_with_a_valid_checksum(version, tmp_path):
    rng, original = random.Random(8), json.loads((SAVED / f"model-v{version}.json").read_text())
    assert use(sealed(original, tmp_path / "m.json"))
    loaded = sum(use(sealed(tampered(original, rng), tmp_path / "m.json")) for _ in range(1500))
    assert 100 < loaded < 1000


OLD_ANSWERS = json.loads((SAVED / "answers-v1.json").read_text())  # as release 0.2.0 gave them


@pytest.mark.parametrize("kind", OLD_ANSWERS)
def test_every_kind_of_version_1_model_answers_as_it_did(kind, tmp_path):
    new = NEW | {"x1": [2, 20], "x2": [3, 7.5], "x3": [5, 1]}
    old = lineal.load(SAVED / f"model-v1-{kind}.json")
    old.save(tmp_path / "again.json")
    for model in (old, lineal.load(tmp_path / "again.json")):
        assert model.notes == json.loads((SAVED / f"model-v1-{kind}.json").read_text())["notes"]
        found = {"limits": model.intervals(new).drop("note"), "heading": str(model).split("\n")[1]}
        for name, expected in OLD_ANSWERS[kind].items():
            value = found[name] if name in found else getattr(model, name)
            if isinstance(expected, str):
                assert value == expected
            else:
                assert_allclose(np.array(value, float), np.array(expected, float), rtol=1e-13)
