"""A long column of text that comes in runs is numbered a run at a time."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_runs_that_recur_or_are_missing_give_the_groups_of_their_numbers(dtype):
    rng = np.random.default_rng(0)
    ids = rng.integers(10_000, 20_000, 3000).repeat(100)
    d = pl.DataFrame({"id": ids, "x": rng.normal(size=len(ids)), "y": rng.normal(size=len(ids))})
    d = d.with_columns(id=pl.when(pl.col("id") % 50 > 0).then("id"))
    d = d.with_columns(name=("shop number " + pl.col("id").cast(pl.String)).cast(dtype))
    by_name, by_id = (lineal.fit_each(d, "y ~ x", by=key) for key in ("name", "id"))
    assert list(by_name) == [f"shop number {key}" for key in by_id]
    assert_array_equal(by_name.n, by_id.n)
    assert_allclose(by_name.coef, by_id.coef, atol=1e-13)
