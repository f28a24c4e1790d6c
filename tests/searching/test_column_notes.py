"""What a search says of near copies of the target, and of codes that it cannot try."""

import warnings

import numpy as np
import pytest

import lineal


def searched(table, **options):
    """Returns the model, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lineal.LinealWarning)
        model = lineal.search(table, "y", **options)
    return model, " ".join(str(each.message) for each in caught)


def test_numeric_codes_too_many_to_try_are_named():
    rng = np.random.default_rng(0)
    shop, noise = rng.integers(0, 1500, 6000), rng.normal(size=6000)
    _, warned = searched({"shop": shop, "y": rng.normal(size=1500)[shop] + noise})
    assert "'shop' has over 1,200 values" in warned
    assert "factor(shop)" in warned
    # A measurement in whole units loses nothing, so it gets no warning.
    model, warned = searched({"area": shop, "y": shop / 100 + noise})
    assert "'area' has over 1,200 values" in " ".join(model.notes)
    assert "'area'" not in warned


def test_a_copy_with_noise_is_named_unless_it_is_trusted():
    rng = np.random.default_rng(0)
    y, noise = rng.lognormal(12, 0.4, 300), rng.normal(size=300)
    table = {"estimate": y * (1 + 0.01 * noise), "y": y}
    model, warned = searched(table)
    assert "estimate" in model.formula
    assert "'estimate' nearly equals the target" in warned
    assert "nearly equals" not in searched(table, trust="estimate")[1]
    for strong in (y * (1 + 0.2 * noise), table["estimate"] / 50):
        assert "nearly equals" not in searched({"x": strong, "y": y})[1]


@pytest.mark.parametrize(("mean", "sd", "decimals"), [(0, 1, 0), (0, 1, 1), (100, 15, 0)])
def test_a_rounded_copy_is_refused_in_a_small_table(mean, sd, decimals):
    for seed in range(10):
        y = np.random.default_rng(seed).normal(mean, sd, 100)
        with pytest.raises(lineal.LinealError, match="'x' gives away"):
            lineal.search({"x": y.round(decimals), "y": y}, "y")


def test_a_count_with_a_little_noise_is_no_rounded_copy():
    rng = np.random.default_rng(0)
    count = rng.integers(0, 6, 200)
    assert "count" in searched({"count": count, "y": count + rng.normal(0, 0.1, 200)})[0].formula
