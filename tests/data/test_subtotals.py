"""Rows of totals and subtotals are refused, and rows that only resemble them are not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal
from lineal.data.csv import text

FORMULA = "y ~ x"
LABELS = {
    "excel": "{} Total".format,
    "word": lambda group: "Subtotal",
    "german": "{} Ergebnis".format,
    "empty": lambda group: None,
    "the group's own": str,
}


def with_subtotals(sizes, label, centre=50, shown=2, summary=np.sum):
    rng, rows = np.random.default_rng(0), []
    for number, size in enumerate(sizes):
        x, y = rng.normal(centre, 20, (2, size)).round(2 if shown else 9)
        rows += [(f"g{number}", *pair) for pair in zip(x, y, strict=True)]
        rows.append((label(f"g{number}"), summary(x), y.sum()))
    frame = pl.DataFrame(rows, {"g": str, "x": float, "y": float}, orient="row")
    return frame.with_columns(pl.col("x", "y").round(shown))


def saved(frame, folder, **options):
    frame.write_csv(folder / "data.csv", **options)
    return folder / "data.csv"


@pytest.mark.parametrize("label", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("sizes", [(6, 4, 7), (1, 3, 5, 6), (3000, 2500, 2000)], ids=str)
@pytest.mark.parametrize("piece", [text.PIECE_BYTES, 4000])
def test_subtotals_are_never_fitted(label, sizes, piece, tmp_path, tune):
    tune(piece_bytes=piece)
    path = saved(with_subtotals(sizes, label), tmp_path)
    # Without a word, the sum of one row looks like any repeated row.
    line = 7 if sizes[0] == 1 and label("g") in (None, "g") else sizes[0] + 2
    place = rf"data.csv, line {line} is a row of subtotals.*column 'y'.*Delete"
    with pytest.raises(lineal.LinealError, match=place):
        lineal.fit(path, FORMULA)
    assert lineal.fit(lineal.File(path, footer=0), FORMULA).n == sum(sizes) + len(sizes)


@pytest.mark.parametrize("label", ["excel", "empty"])
@pytest.mark.parametrize(
    "how", [{"centre": 0}, {"shown": 0}, {"summary": np.mean}], ids=lambda how: next(iter(how))
)
def test_signed_rounded_and_partly_averaged_subtotals(label, how):
    with pytest.raises(lineal.LinealError, match=r"row 9 .* subtotals"):
        lineal.fit(with_subtotals((9, 6, 8), LABELS[label], **how), FORMULA)


def test_subtotals_above_a_skipped_grand_total(tmp_path):
    path = saved(with_subtotals((4, 4), LABELS["excel"]), tmp_path, separator=";")
    path.write_text(path.read_text().replace(".", ",") + "Grand Total;1;1\n")
    with pytest.raises(lineal.LinealError, match=r"line 6 .* 'g0 Total'"):
        lineal.fit(lineal.File(path, footer=1), FORMULA)
    assert "subtotals" in lineal.inspect(path).notes[0]


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1, 40),
        np.tile([10, 20, 30], 9),
        np.repeat([12.5, 31.25, 8.75, 40.5], 2),
        np.append(2 ** np.arange(25), 7),
        np.tile([1, 0, 1, 0, 0], 8),
        np.tile([-5, 5, 5], 8),
    ],
)
def test_rows_that_add_up_by_chance(values):
    data = {"y": values, "x": 3 * values, "name": ["Total cholesterol"] * len(values)}
    assert lineal.fit(data, FORMULA).n == len(values)


@pytest.mark.parametrize("label", ["Total", None])
def test_a_label_that_ordinary_rows_have_is_no_sign(label):
    litres = [125.0, 250, 375, 81, 440, 19, 333, 270, 64, 512, 90, 75]
    brand = ["Shell", "BP", label, "BP", label, label, "Esso", label, label, "BP", label, "BP"]
    data = {"y": litres, "x": [7.5, 6.25, 13.75, *range(9)], "brand": brand}
    assert lineal.fit(data, FORMULA).n == len(litres)


def test_proportional_columns_agree_only_once():
    price = np.array([125.0, 250, 375, 81, 440, 19, 333, 270])
    data = {"y": price, "x": 0.19 * price, "note": ["a", "b", None, *"cdefg"]}
    assert lineal.fit(data, FORMULA).n == len(price)


def test_rows_that_add_up_are_read_again_only_if_that_could_tell(monkeypatch):
    monkeypatch.setattr("lineal.data.queries.Query._fields", lambda *_: pytest.fail("read again"))
    values = np.tile([1, 0, 1, 2, 0, 3], 50)
    assert lineal.fit(pl.LazyFrame({"y": values, "x": values % 2}), FORMULA).n == len(values)


def test_a_series_that_doubles():
    size = 2.0 ** np.arange(16)
    data = {"y": 19 * size, "x": size + size % 7, "note": ["a"] * 9 + [None] + ["b"] * 6}
    assert lineal.fit(data, FORMULA).n == len(size)


def rows(count, centre=50):
    rng = np.random.default_rng(count)
    x, y = rng.normal(centre, 20, (2, count)).round(2)
    return pd.DataFrame({"g": rng.choice(list("abc"), count), "x": x, "y": y})


def summary_row(frame, label, statistic="sum"):
    return pd.DataFrame([{"g": label, **frame[["x", "y"]].agg(statistic).round(2)}])


def written(pieces, folder):
    pd.concat(pieces).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


@pytest.mark.parametrize("label", ["Total", None, "World"])
@pytest.mark.parametrize(("count", "place"), [(30, 0), (30, 11), (5000, 0), (5000, 3333)])
@pytest.mark.parametrize("piece", [text.PIECE_BYTES, 4000])
def test_a_total_anywhere(label, count, place, piece, tmp_path, tune):
    tune(piece_bytes=piece)
    d = rows(count)
    path = written([d[:place], summary_row(d, label), d[place:]], tmp_path)
    with pytest.raises(lineal.LinealError, match=rf"line {place + 2} is a row of totals.*as-is"):
        lineal.fit(path, FORMULA)
    assert lineal.fit(path, FORMULA, as_is=True).n == count + 1


@pytest.mark.parametrize("label", ["Subtotal", None, "North"])
@pytest.mark.parametrize("sizes", [(6, 4, 7), (900, 700, 800), (300,) * 100], ids=len)
@pytest.mark.parametrize("grand", [None, "first", "last"])
@pytest.mark.parametrize("above", [True, False])
def test_subtotals_anywhere(label, sizes, grand, above):
    d, pieces = rows(sum(sizes)), []
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        group = d[stop - size : stop]
        pieces += [group, summary_row(group, label)][:: -1 if above else 1]
    if grand:
        pieces.insert(0 if grand == "first" else len(pieces), summary_row(d, label))
    with pytest.raises(lineal.LinealError, match=r"is a row of (sub)?totals"):
        lineal.fit(pd.concat(pieces), FORMULA)


def test_subtotals_of_only_some_groups():
    d = rows(3000)
    pieces = [d[:2000], summary_row(d[1900:2000], "Subtotal"), d[2000:2100]]
    pieces += [summary_row(d[2000:2100], "Subtotal"), d[2100:]]
    with pytest.raises(lineal.LinealError, match=r"row 2101 .* subtotals"):
        lineal.fit(pd.concat(pieces), FORMULA)


@pytest.mark.parametrize(
    "closing",
    [
        {"Mean": "mean"},
        {"SD": "std"},
        {"N": "count"},
        {"Mean": "mean", "Std. Dev.": "std", "N": "count"},
        {"Min": "min", "Max": "max", "Average": "mean"},
        {"Total": "sum", "Median": "median", "n": "count"},
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("count", [12, 700])
def test_closing_statistics(closing, count, tmp_path):
    d = rows(count)
    path = written([d, *(summary_row(d, *each) for each in closing.items())], tmp_path)
    with pytest.raises(lineal.LinealError, match=rf"totals.*--footer {len(closing)} "):
        lineal.fit(path, FORMULA)
    assert lineal.fit(lineal.File(path, footer=len(closing)), FORMULA).n == count
    with pytest.raises(lineal.LinealError, match=r"totals.*Delete"):
        lineal.fit(pd.read_csv(path), FORMULA)


@pytest.mark.parametrize("label", ["SD", "N", "M", "Max"])
def test_a_last_label_that_only_resembles_a_statistic(label, tmp_path):
    assert lineal.fit(written([rows(20), rows(1).assign(g=label)], tmp_path), FORMULA).n == 21


def test_every_entry_point_refuses_a_total_and_prediction_does_not():
    d = pd.concat([summary_row(rows(30), "Total"), rows(30)], ignore_index=True)
    with pytest.raises(lineal.LinealError, match="totals"):
        lineal.cross_validate(d, FORMULA)
    with pytest.raises(lineal.LinealError, match="totals"):
        lineal.Accumulator(FORMULA).add(d)
    assert lineal.cross_validate(d, FORMULA, as_is=True).rmse > 0
    model = lineal.Accumulator(FORMULA).add(d, as_is=True).fit()
    assert len(model.predict(d)) == lineal.fit(d[["x"]].to_numpy(), d.y.to_numpy()).n == 31


@pytest.mark.parametrize("gap", [False, True])
def test_a_total_is_found_in_columns_long_enough_for_a_kernel(tune, gap):
    tune(compiled_cells=1000)
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(1, 9, 5003).round(2) for name in "xy"}
    columns["x"][77] = np.nan if gap else 5.0
    with_total = {name: np.append(each, np.nansum(each)) for name, each in columns.items()}
    with pytest.raises(lineal.LinealError, match=r"5,?003.* is a row of totals"):
        lineal.fit(with_total, "y ~ x")


@pytest.mark.parametrize("level", [1e6, 1e9, 1e12])
def test_a_column_far_from_zero_has_no_row_of_means(level):
    for seed in range(8):
        x, noise = np.random.default_rng(seed).normal(size=(2, 400))
        assert lineal.fit({"x": x + level * (seed % 2), "y": level + noise}, "y ~ x").n == 400


def test_a_true_row_of_means_is_found_far_from_zero():
    rows = np.random.default_rng(0).normal(size=(2, 400)) + np.array([[5.0], [1e6]])
    x, y = np.column_stack([rows, rows.mean(axis=1)])
    with pytest.raises(lineal.LinealError, match="is the mean"):
        lineal.fit({"x": x, "y": y}, "y ~ x")
