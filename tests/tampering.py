"""Changes one field of a saved file, and gives it a checksum that matches again."""

import copy
import hashlib
import json

import numpy as np


def sealed(content, path):
    inside = {k: v for k, v in content.items() if k not in ("format", "version", "sha256")}
    checksum = hashlib.sha256(json.dumps(inside, sort_keys=True).encode()).hexdigest()
    path.write_text(json.dumps(content | {"sha256": checksum}))
    return path


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


NUMBERS = [0.0, -1.0, 5e-324, 1e-300, 1e300, 1.7e308, -1.7e308, None]
TEXTS = ["", "a", "x", "1", "log(a)", "C(y)", "scale(x)", "label", "date", "boolean", ",", "\ud800"]
ANYTHING = [*NUMBERS, *TEXTS, 0, -1, 2**62, 10**400, True, np.nan, [], {}, [[]], ["x"]]


def tampered(original, rng):
    content = copy.deepcopy(original)
    holder, key = rng.choice(list(_places(content)))
    if rng.random() < 0.1:
        del holder[key]
    elif isinstance(text := holder[key], str) and len(text) > 50 and rng.random() < 0.7:
        at = rng.randrange(len(text))  # a digit of a matrix
        holder[key] = text[:at] + rng.choice("AfgP/+") + text[at + 1 :]
    else:
        alike = {float: NUMBERS, str: TEXTS}.get(type(holder[key]), ANYTHING)
        holder[key] = rng.choice(alike if rng.random() < 0.7 else ANYTHING)
    return content
