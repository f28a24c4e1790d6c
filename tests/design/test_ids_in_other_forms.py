"""Ids that stand in a frame's index, or that come back as numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from small_panels import panel

import lineal


def test_ids_in_the_index_get_a_remedy_that_works():
    data = panel().set_index(["worker", "year"])
    with pytest.raises(lineal.LinealError, match=r"index has 'worker' and 'year'.*reset_index"):
        lineal.fit(data, "y ~ x | worker")
    assert lineal.fit(data.reset_index(), "y ~ x | worker").n == len(data)


@pytest.mark.parametrize("spelling", ["{}", "{:06}"])
def test_many_numbers_find_their_text_ids(spelling):
    ids, (x, y) = np.arange(40_000) // 2, np.random.default_rng(0).normal(size=(2, 40_000))
    data = pd.DataFrame({"id": list(map(spelling.format, ids)), "x": x, "y": y})
    model = lineal.fit(data, "y ~ x | id")
    expected, numbers = model.predict(data).copy(), ids.astype(float)
    numbers[:2], expected[:2] = (np.nan, 20_000), np.nan
    assert np.isfinite(expected[2:]).all()
    assert_array_equal(model.predict(data.assign(id=numbers)), expected)
