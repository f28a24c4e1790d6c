"""Writes the saved files of the current format versions: python tests/saved/rewrite.py

Run it for a new version. Files of released versions stay as they are, to show that they still load.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import lineal
from lineal.api import accumulator
from lineal.export.model_file import VERSION

i = np.arange(60)
x = i * 37 % 61 / 4 + 1
data = {
    "y": i * i * 13 % 47 / 8 + x / 2 + 1,
    "x": x,
    "z": i * 17 % 23 / 2,
    "a": np.array(["p", "q", "r"])[i % 3],
    "k": i // 7 % 2,
    "w": i % 4 + 1,
}
formula = "log(y) ~ ns(x, df = 3) + poly(z, 2) + factor(k) + a + a:scale(x) + I(2 * z)"
running_formula = "log(y) ~ x * a + factor(k, ref = 1) + I(z^2)"

if __name__ == "__main__":
    import kinds

    warnings.simplefilter("ignore", lineal.LinealWarning)
    answers = {}
    for kind in kinds.FITS:
        model = kinds.fitted(kind)
        model.save(Path(__file__).with_name(f"model-v{VERSION}-{kind}.json"))
        answers[kind] = {name: values.tolist() for name, values in kinds.answers(model).items()}
    Path(__file__).with_name(f"answers-v{VERSION}.json").write_text(json.dumps(answers) + "\n")
    model = lineal.fit(data, formula, weights="w")
    model.save(Path(__file__).with_name(f"model-v{VERSION}.json"))
    running = lineal.Accumulator(running_formula)
    for rows in (slice(2), slice(2, 60)):
        running.add({name: column[rows] for name, column in data.items()}, weights="w")
    running.save(Path(__file__).with_name(f"accumulator-v{accumulator.VERSION}.json"))
