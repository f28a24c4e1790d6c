"""A seeded table for the tests of means and effects, whose answers R has given."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose


def table(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.uniform(1, 5, rows), rng.normal(size=rows), rng.normal(size=rows)
    g, h = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.choice(2, rows, p=[0.7, 0.3])
    d, k = (rng.random(rows) < 0.3) * 1, rng.integers(1, 4, rows)
    y = np.exp(1 + 0.3 * np.log(x) + 0.1 * z * g + 0.2 * d * (1 - 2 * h) + 0.1 * g + 0.2 * noise)
    labels = {"g": np.array(["a", "b", "c"])[g], "h": np.array(["u", "v"])[h]}
    more = {"w": rng.uniform(0.5, 2, rows), "firm": rng.integers(0, 12, rows)}
    return pl.DataFrame({"y": y, "x": x, "z": z, "d": d, "k": k, **labels, **more})


def agree(found, rtol=1e-7, **columns):
    for name, values in columns.items():
        assert_allclose(found[name].to_numpy(), values, rtol=rtol, err_msg=name)


def same(found, wanted, rtol=1e-8):
    agree(found, rtol, estimate=wanted["estimate"].to_numpy(), se=wanted["se"].to_numpy())
