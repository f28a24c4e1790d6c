"""A fit of hundreds of terms makes short LAPACK calls, which must not wait on other threads."""

import numpy as np
import pytest
import threadpoolctl

import lineal


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@pytest.mark.parametrize("run", [lineal.fit, lineal.cross_validate])
@pytest.mark.parametrize("penalty", [None, lineal.Ridge(), lineal.Ridge(0.1)])
def test_levels_count_as_terms(run, penalty, monkeypatch):
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=1500), "g": [f"g{row % 150}" for row in range(1500)]}
    data["coarse"] = [f"c{row % 3}" for row in range(1500)]  # which g absorbs
    blas, seen = threadpoolctl.ThreadpoolController().select(user_api="blas"), []

    def watched(function):
        def call(*arguments, **options):
            seen.append(min(library["num_threads"] for library in blas.info()))
            return function(*arguments, **options)

        return call

    for name in ("cholesky", "eigh", "inv", "qr", "solve"):
        monkeypatch.setattr(np.linalg, name, watched(getattr(np.linalg, name)))
    with blas.limit(limits=2):
        run(data, "y ~ coarse + g", penalty=penalty)
        assert {library["num_threads"] for library in blas.info()} == {2}
    assert set(seen) == {1}
