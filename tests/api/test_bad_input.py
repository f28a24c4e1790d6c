"""Each kind of bad input gets one LinealError that names the cause."""

import numpy as np
import pytest

import lineal

DATA = {"price": [1.0, 3, 2, 5], "area": [1.0, 2, 3, 4], "g": list("abab"), "w": [1, 2, 1, 2]}
X, y = np.array([[1.0], [2], [3], [4]]), np.array(DATA["price"])
nan, inf = np.nan, np.inf


@pytest.mark.parametrize(
    ("changes", "formula", "options", "message"),
    [
        ({"area": [1, inf, 3, 4]}, "price ~ area", {}, "[Rr]ow 1.*'area'.*infinite"),
        ({"area": [1, inf, 3, 4]}, "price ~ poly(area, 2)", {}, "'area'.*infinite"),
        ({"price": [1, 2, -inf, 4]}, "price ~ area", {}, "[Rr]ow 2.*'price'.*infinite"),
        ({"w": [1, 1, 1, inf]}, "price ~ area", {"weights": "w"}, "'w'.*infinite"),
        ({"w": [1, -2, 1, 1]}, "price ~ area", {"weights": "w"}, "weight -2 is negative"),
        ({"w": [0] * 4}, "price ~ area", {"weights": "w"}, "every weight is 0"),
        ({"w": [0] * 4}, "price ~ scale(area)", {"weights": "w"}, "every weight is 0"),
        ({}, "price ~ area", {"weights": [1, 2]}, "2 values"),
        ({}, "price ~ area", {"weights": [1] * 5}, "5 values"),
        ({}, "price ~ area", {"weights": "g"}, "'g'"),
        ({}, "price ~ log(area - 1)", {}, "[Rr]ow 0.*needs a positive number.*'area' is 1"),
        ({"price": [1, 2, -3, 4]}, "log(price) ~ area", {}, "[Rr]ow 2.*'price' is -3"),
        ({}, "price ~ sqrt(-area)", {}, "not negative"),
        ({}, "price ~ log1p(-area)", {}, "above -1"),
        ({}, "price ~ I(1/(area - 2))", {}, "[Rr]ow 1.*not a finite number"),
        ({}, "price ~ exp(area * 1000)", {}, "not a finite number"),
        ({}, "price ~ scale(log(-area))", {}, "needs a positive number"),
        ({}, "price ~ aera", {}, "Did you mean 'area'"),
        ({}, "prise", {}, "Did you mean 'price'"),
        ({}, "price ~ . - aera", {}, "Did you mean 'area'"),
        ({}, "g ~ area", {}, "'g'"),
        ({}, "price ~ log(g)", {}, "'g'"),
        ({}, "price ~ 0", {}, "no terms"),
        ({}, "price ~ poly(w, 2)", {}, "at least 3 different values"),
        ({}, "price ~ C(g, ref = 'c')", {}, "no level 'c'.*'a' and 'b'"),
        ({}, "price ~ C(g) + C(g, ref = 'b')", {}, "twice"),
        ({"area": [nan] * 4}, "price ~ area + g", {}, "no usable rows.*'area' in 4"),
        ({"area": [nan] * 4}, "price ~ bs(area)", {}, "no usable rows.*'area' in 4"),
        (
            {"area": [1, 2, nan, nan], "w": [nan, nan, 1, 2]},
            "price",
            {},
            "'area' in 2 and 'w' in 2",
        ),
        (
            {"area": [1, nan, 3, 4]},
            "price ~ area",
            {"missing": "error"},
            "[Rr]ow 1.*'area'.*missing",
        ),
        ({name: [] for name in DATA}, "price ~ area", {}, "no rows"),
        ({name: [] for name in DATA}, "price ~ poly(area, 2)", {}, "no rows"),
        ({"area": [1, 2]}, "price ~ area", {}, "area"),
        ({"g": ["a", "b", "A", "a"]}, "price ~ g", {}, "[Rr]ow 2.*only in letter case"),
        ({"g": ["1", "2", "x3", "4"]}, "price ~ g", {}, "[Rr]ow 2.*'x3' is not a number"),
        ({}, "price ~ area", {"missing": "skip"}, "missing is 'skip'"),
        ({}, "price ~ area", {"intercept": False}, r"0 \+ x"),
    ],
)
def test_tables(changes, formula, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(DATA | changes, formula, **options)


@pytest.mark.parametrize(
    ("data", "target", "options", "message"),
    [
        (X, y[:3], {}, r"\(3,\).*4 rows"),
        (X, np.ones((4, 2)), {}, r"\(4, 2\)"),
        (np.ones((4, 2, 2)), y, {}, r"\(4, 2, 2\)"),
        (X[:0], y[:0], {}, "no rows"),
        (X * [[1], [inf], [1], [1]], y, {}, "[Rr]ow 1.*'x1'.*infinite"),
        (X, y * [1, 1, inf, 1], {}, "[Rr]ow 2.*'y'.*infinite"),
        (X * nan, y, {}, "no usable rows.*'x1' in 4"),
        (X, y, {"weights": [1, 1, 1, -1]}, "[Rr]ow 3.*negative"),
        (X, y, {"weights": [1, 1]}, r"\(2,\).*4 rows"),
        (X, y, {"weights": "w"}, "no named columns"),
        (X[:, :0], y, {"intercept": False}, "no columns"),
    ],
)
def test_arrays(data, target, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(data, target, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"areas": [1]}, {}, "Did you mean 'areas'"),
        ({"area": ["big"]}, {}, "'big'"),
        (X, {}, r"by name \('area'\), and an array has no names"),
        (DATA, {"level": 95}, "between 0 and 1"),
        (DATA, {"level": nan}, "between 0 and 1"),
        (DATA, {"scale": "log"}, "scale is 'log'"),
        (DATA, {"weights": "w"}, "fitted without weights"),
        (DATA, {"keep": "prize"}, "Did you mean 'price'"),
    ],
)
def test_new_rows(data, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(DATA, "price ~ area").intervals(data, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((2, 3)), {}, "3 columns.*fitted on 1"),
        (X, {"weights": [1, -1, 1, 1]}, "[Rr]ow 1.*negative"),
        (X, {"weights": [1, 1]}, r"\(2,\).*4 rows"),
        (X, {"weights": "w"}, "no named columns"),
        (X, {"keep": "id"}, "no named columns"),
    ],
)
def test_new_arrays(data, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit(X, y, weights=DATA["w"]).intervals(data, **options)


def test_a_file_names_the_line(tmp_path):
    (tmp_path / "d.csv").write_text("y,x\n1,1\n2,\n3,0\n4,2\n")
    with pytest.raises(ValueError, match=r"(?i)line 4.*'x' is 0"):
        lineal.fit(tmp_path / "d.csv", "y ~ log(x)")
