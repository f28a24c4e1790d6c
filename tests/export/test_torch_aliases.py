"""The PyTorch module prices the rows that `predict` does, and no others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineal

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("inputs", "weights"), [("double",) * 2, ("float", "double"), ("float",) * 2]
)
def test_rows_outside_what_the_fit_identifies_get_nan(intercept, inputs, weights):
    a, b, y = np.random.default_rng(0).normal(100, 5, (3, 50))
    X = np.column_stack([a, b, a + b + 3 * intercept, 0 * a])
    model = lineal.fit(X, y, intercept=intercept)
    X[:3, 2] += 0.01
    X[3, 3] = 1
    with pytest.warns(lineal.LinealWarning):
        expected = model.predict(X)
    assert np.isnan(expected).sum() == 4
    found = getattr(model.to_torch(), weights)()(getattr(torch.tensor(X), inputs)())
    assert_allclose(found.detach()[:, 0], expected, rtol=1e-5)
