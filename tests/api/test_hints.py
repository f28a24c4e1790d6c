"""Slips that new users make, and the remedy that each one gets."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import lineal

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.normal(size=60), "z": RNG.normal(size=60), "g": list("abc") * 20})
FRAME["y"] = FRAME["x"] + RNG.normal(size=60)
MODEL = lineal.fit(FRAME, "y ~ x + z + g")
SLIPS = {
    "put the data first": lambda: lineal.fit("y ~ x", FRAME),
    "A formula uses ~": lambda: lineal.fit(FRAME, "y = x"),
    "A target must be numbers": lambda: lineal.fit(FRAME, "g"),
    "Use .to_frame": lambda: lineal.fit(FRAME["x"], FRAME["y"]),
    "Put a condition inside I": lambda: lineal.fit(FRAME, "y ~ x > 5"),
    "as: y ~ x": lambda: lineal.fit(FRAME, 'y ~ Q("x")'),
    'ref = "a"': lambda: lineal.fit(FRAME, 'y ~ C(g, Treatment("a"))'),
    "Did you mean 'folds'": lambda: lineal.cross_validate(FRAME, "y", cv=5),
    "Pass the formula, 'y ~ x": lambda: lineal.cross_validate(FRAME, MODEL),
    "no column 'x' and 'z', which": lambda: MODEL.predict(FRAME[["g"]]),
    "Name the model before the data": lambda: lineal.load("examples/houses.csv"),
    r"commas: test\('x, z'\)": lambda: MODEL.test("x", "z"),
    "commas between terms, as in 'x, z'": lambda: MODEL.test("x z"),
    "not a set of linear": lambda: MODEL.test("1e308 * x = -1e308 * x"),
    "column with cluster=": lambda: lineal.fit(FRAME, "y ~ x", se="cluster"),
    r"cluster=\['g', 'z'\]": lambda: lineal.fit(FRAME, "y ~ x", cluster="g + z"),
    "Did you mean 'weights'": lambda: lineal.fit_each(FRAME, "y ~ x", by="g", wieghts="z"),
    "too small for float64": lambda: lineal.fit(FRAME, "y ~ I(x * 1e-310)"),
    "above 1e150": lambda: lineal.fit(FRAME, "y ~ clip(x, 1e308) | g"),
    "Give the name of the file": lambda: MODEL.save(None),
    "write 'NA' in them": lambda: MODEL.predict({"x": ["big"], "z": [1], "g": ["a"]}),
}


@pytest.mark.parametrize("remedy", SLIPS)
def test_the_remedy(remedy):
    with pytest.raises(lineal.LinealError, match=remedy):
        SLIPS[remedy]()


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
def test_a_frames_own_column_as_the_target_does_not_explain_itself(frame):
    assert_array_equal(lineal.fit(frame, frame["y"]).coef, MODEL.coef)
    assert "y" in lineal.fit(frame, frame["y"].shift(-1)).terms


@pytest.mark.parametrize("options", [{}, {"se": "hc3"}, {"weights": np.full(60, 1e-6)}])
def test_a_value_in_the_wrong_units_is_predicted_with_a_note(options):
    twin = FRAME["x"] + np.sin(np.arange(60)) / 1000
    model = lineal.fit(FRAME.assign(twin=twin), "y ~ x + twin", **options)
    weights = {"weights": [1e-6] * 3} if "weights" in options else {}
    found = model.intervals({"x": [2, 1, 2000], "twin": [2, -1, 2000]}, **weights)
    assert found["note"][0] is None
    assert found["note"][1].startswith("far outside the training rows")
    assert found["note"][2].startswith("'x' is far outside its training range")
    assert found["prediction"].is_finite().all()


def test_a_notebook_shows_only_the_callers_frames(tmp_path):
    pytest.importorskip("IPython")
    cell = "import lineal\ndef mine():\n    lineal.fit({'x': [1]}, 'y ~ x +')\nmine()"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "--colors=nocolor"]
    shown = subprocess.run([*command, "-c", cell], capture_output=True, text=True).stdout
    assert "in mine()" in shown and shown.count("LinealError: The formula needs") == 1
    assert ".py" not in shown
