"""A later pass takes the rows that the first one kept, or else reads them again."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import lineal


@pytest.mark.parametrize(
    "options",
    [{}, {"se": "hc3"}, {"cluster": "k"}, {"missing": "impute"}, {"noise": "huber"}],
    ids=str,
)
@pytest.mark.parametrize("kept_bytes", [0, 9000])  # the second runs out part of the way
@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_both_give_the_same_digits(tmp_path, tune, options, kept_bytes):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "x": np.where(rng.random(600) < 0.05, np.nan, rng.normal(size=600)),
            "g": np.sort(rng.choice(list("abcd"), 600))[::-1],
            "k": rng.choice([f"k{i}" for i in range(40)], 600),
            "y": rng.uniform(1, 9, 600),
        }
    )
    table.fill_nan(None).write_csv(path := tmp_path / "table.csv")
    tune(piece_bytes=2000)
    kept = lineal.fit(path, "log(y) ~ x * g", **options)
    tune(kept_bytes=kept_bytes)
    read = lineal.fit(path, "log(y) ~ x * g", **options)
    assert_array_equal([kept.coef, kept.se], [read.coef, read.se])
    assert_array_equal(kept.predict(table), read.predict(table))
    assert kept.notes == read.notes
