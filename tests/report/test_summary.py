"""The summary, as text and as HTML."""

import numpy as np
import pytest
from rich.cells import cell_len

import lineal
from lineal.formatting import number

i = np.arange(60)
y = i * i * 13 % 47 / 8


def test_the_whole_summary():
    # By hand: the slope is 8/10, the residual sum of squares 3.6 and the total 10.
    model = lineal.fit({"y": [1, 3, 2, 5, 4, None], "x": [1, 2, 3, 4, 5, 6]}, "y ~ x + I(2 * x)")
    assert str(model).split("\n") == [
        "y ~ x + I(2 * x)",
        "Least squares: 6 rows read, 5 used",
        "",
        "Term       Estimate  Std. error     t       p  95% lower  upper",
        "---------------------------------------------------------------",
        "Intercept    0.6000       1.15   0.52  0.6376    -3.056   4.256",
        "x            0.8000       0.346  2.31  0.1041    -0.3024  1.902",
        "I(2 * x)   aliased",
        "",
        "R²              0.6400, adjusted 0.5200",
        "Sigma           1.095 on 3 degrees of freedom",
        "F               5.333 on 1 and 3, p 0.1041",
        "Log-likelihood  -6.27, AIC 18.55, BIC 17.38",
        "",
        "Notes",
        "- Dropped 1 row with missing values: 'y' in 1.",
        "- Aliased 1 term, with NaN for a coefficient: I(2 * x) is a combination of x.",
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0, "0"),
        (1234567.8, "1,234,568"),
        (9.99996, "10.00"),
        (-0.00012346, "-0.0001235"),
        (1.5e-7, "1.500e-07"),
        (2e10, "2.000e+10"),
        (np.nan, "NaN"),
    ],
)
def test_numbers(value, text):
    assert number(value) == text


def test_many_levels_fold_unless_asked_for():
    model = lineal.fit({"y": y, "k": i % 20}, "y ~ factor(k)")
    assert "factor(k)  19 coefficients, from " in str(model)
    assert "--all-levels" in str(model)
    assert model.summary(all_levels=True).count("\nfactor(k)[") == 19
    assert "folded" not in model.summary(all_levels=True)


def test_a_wide_array_folds():
    rng = np.random.default_rng(4)
    text = str(lineal.fit(rng.normal(size=(300, 210)), rng.normal(size=300)))
    assert text.startswith("y ~ x1 + ... + x210\n")
    assert "170 more terms\n" in text


def test_labels_for_the_method_and_the_level():
    text = lineal.fit({"y": y, "x": i}, "y ~ 0 + x", weights=i + 1).summary(0.9)
    assert all(part in text for part in ("Weighted least squares", "R² (uncentred)", "90% lower"))


def test_a_nearly_perfect_fit_does_not_print_as_perfect():
    assert "R²              0.99999999" in str(lineal.fit(i[:, None], i + y / 1000))


def test_undefined_values_print_as_nan():
    text = str(lineal.fit([[1], [2]], [1, 3]))
    assert "NaN on 0 degrees of freedom" in text
    assert "Log-likelihood" not in text


def test_wide_characters_stay_aligned():
    lines = str(lineal.fit({"y": y, "g": ["a", "東京都港区", "b"] * 20}, "y ~ g")).split("\n")
    assert len({cell_len(line[: line.index(".")]) for line in lines[5:8]}) == 1


def test_labels_drive_neither_terminal_nor_browser():
    data = {"y": y, "g\x1b": ["a", "b\x1b[2J", "c<script>"] * 20}
    model = lineal.fit(data, "y ~ `g\x1b`")
    assert r"g\x1b[b\x1b[2J]" in str(model)
    page = model._repr_html_()
    assert "\x1b" not in str(model) + page
    assert "<script>" not in page
    assert "c&lt;script&gt;" in page
    assert page.count("<tr>") == 4


def test_a_summary_shows_at_a_prompt_as_it_prints():
    model = lineal.fit({"y": y, "k": i % 20}, "y ~ factor(k)")
    assert repr(model.summary()) == model.summary() == str(model)
    assert "all_levels=True (--all-levels)" in model._repr_html_()


def test_zeros_that_are_left_out_are_counted():
    X = np.random.default_rng(4).normal(size=(60, 210))
    model = lineal.fit(X, X[:, 209], penalty=lineal.Lasso(0.2))
    assert "\nx210 " in str(model)
    assert f"{np.sum(model.coef == 0)} terms at 0\n" in str(model)


def test_names_from_other_libraries_point_to_ours():
    model = lineal.fit(i[:, None], y)
    with pytest.raises(AttributeError, match="no 'rsquared'\\. Use r2"):
        _ = model.rsquared
    assert not hasattr(model, "params") and not hasattr(model, "anything")


def test_it_names_what_went_into_the_fit():
    data = {"y": y, "x": i, "w": i + 1, "n": i % 2 + 1, "g": ["a", "b", "c"] * 20, "k": i % 4}
    model = lineal.fit(data, "y ~ g + x:factor(k)", weights="w", counts="n", where="x > 3")
    lines = ["Rows where      x > 3", "Weights         w", "Counts          n"]
    assert "\n".join([*lines, "Baselines       g[a]", "R²"]) in str(model)
    assert "<b>Baselines</b> g[a]" in model._repr_html_()
