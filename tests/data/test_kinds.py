"""A column has one type, whatever it is stored in, and distinct codes stay distinct."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import lineal
from lineal import File, LinealError

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


def noise(rows):
    return np.random.default_rng(0).normal(size=rows)


def csv(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def parquet(frame, path):
    frame.to_parquet(path)
    return path


def sheet(frame, path, formats=(), **options):
    with xlsxwriter.Workbook(path, options) as book:
        page = book.add_worksheet()
        for column, name in enumerate(frame):
            style = book.add_format({"num_format": formats[name]}) if name in formats else None
            page.write(1, column + 1, name)
            page.write_column(2, column + 1, frame[name].tolist(), style)
    return path


SOURCES = {
    "pandas": lambda frame, _: frame,
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "dict": lambda frame, _: frame.to_dict("list"),
    "csv": lambda frame, folder: csv(frame, folder / "d.csv"),
    "parquet": lambda frame, folder: parquet(frame, folder / "d.parquet"),
    "workbook": lambda frame, folder: sheet(frame.astype(object).fillna(""), folder / "d.xlsx"),
}


@pytest.fixture(params=SOURCES)
def store(request, tmp_path):
    return lambda frame: SOURCES[request.param](pd.DataFrame(frame), tmp_path)


# Units and flags.


@pytest.mark.parametrize("form", ["{} sqft", "{}*", "<{}", "{} (e)", "{}m", "ca. {}", "{} m2"])
@pytest.mark.parametrize("tenths", [3, 6, 9, 10])
def test_a_unit_or_flag_is_refused_at_any_share(form, tenths):
    x = [(form if i % 10 < tenths else "{}").format(i * 7 % 31) for i in range(200)]
    with pytest.raises(LinealError, match=r"unit or flag.*factor\(x\)"):
        lineal.fit({"x": x, "y": noise(200)}, "y ~ x")
    assert lineal.fit({"x": x, "y": noise(200)}, "y ~ factor(x)").rank == len(set(x))


def test_few_values_with_and_without_a_unit(store):
    x = ["2 rooms", "3 rooms", "4 rooms"] * 400 + ["3"]
    with pytest.raises(LinealError, match="rooms"):
        lineal.fit(store({"x": x, "y": noise(1201)}), "y ~ x")


@pytest.mark.parametrize(
    "labels",
    [
        ["2WD", "4WD", "AWD"],
        ["36 months", "60 months"],
        ["1", "1a", "1b", "2", "2a", "2b", "3a", "3b", "4a", "5a", "6b", "7a", "8a"],
        ["0", "1-2", "3-5", "6-10", ">10"],
        ["<1 year", "1 year", *(f"{i} years" for i in range(2, 10)), "10+ years"],
        ["1st", "2nd", "3rd"],
        [f"{i}-{i + 4}" for i in range(0, 120, 5)],
        [f"A{i}" for i in range(30)],
        [f"{i}{seat}" for i in range(1, 9) for seat in "ABCD"],
        [f"{i} Elm St" for i in range(30)],
    ],
)
def test_honest_labels_pass(labels):
    assert lineal.fit({"g": labels * 4, "y": noise(4 * len(labels))}, "y ~ g").rank == len(labels)


# Codes.

CODES = {
    "mixed": ["1.1", "1.10", "1.2", "2"] * 10,
    "zeros": ["01", "1", "2", "02"] * 10,
    "late": ["1.1", "1.2", "2"] * 400 + ["1.10"] * 5,
    "late zeros": ["1", "2", "3"] * 400 + ["01"] * 5,
    "late and short": ["01", "02", "10"] * 400 + ["1"] * 5,
    "late among padded": ["1.10", "1.2", "2"] * 400 + ["1.1"] * 5,
}


@pytest.mark.parametrize("case", CODES)
def test_codes_stay_distinct(store, case):
    rows = len(CODES[case])
    frame = pd.DataFrame({"g": CODES[case], "x": np.sin(np.arange(rows)), "y": noise(rows)})
    data = store(frame)
    means = frame.groupby("g").y.transform("mean")
    assert_allclose(lineal.fit(data, "y ~ factor(g)").predict(data), means, atol=1e-12)
    lettered = lineal.fit(frame.assign(g="g" + frame.g), "y ~ x", cluster="g")
    assert_allclose(lineal.fit(data, "y ~ x", cluster="g").se, lettered.se)


def test_codes_as_groups(store):
    frame = pd.DataFrame({"g": CODES["mixed"], "x": np.sin(np.arange(40)), "y": noise(40)})
    assert np.isfinite(lineal.cross_validate(store(frame), "y ~ x", groups="g", folds=4).r2)


def test_codes_in_separate_files_and_batches(tmp_path):
    frames = [pd.DataFrame({"g": [g, "2.5"] * 3, "y": noise(6)}) for g in ("1.1", "1.10")]
    paths = [csv(frame, tmp_path / f"{i}.csv") for i, frame in enumerate(frames)]
    assert lineal.fit(paths, "y ~ factor(g)").rank == 3
    running = lineal.Accumulator("y ~ factor(g)").add(paths[1]).add(paths[1])
    assert running.fit().rank == 2
    with pytest.raises(LinealError, match=r"'1\.1' and '1\.10'"):
        running.add(paths[0]).fit()


def test_codes_with_a_decimal_comma(tmp_path):
    frame = pd.DataFrame({"g": ["1,1", "1,10", "2"] * 4, "y": range(12)})
    assert lineal.fit(csv(frame, tmp_path / "d.csv", sep=";"), "y ~ factor(g)").rank == 3


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_codes_that_are_one_number_each(tmp_path, read):
    frame = pd.DataFrame({"g": ["0.50", "1", "1.0", "02"] * 3, "y": [1, 2, 2, 4] * 3})
    model = lineal.fit(path := csv(frame, tmp_path / "d.csv"), "y ~ factor(g)")
    assert model.terms == ["Intercept", "factor(g)[1]", "factor(g)[2]"]
    assert_allclose(model.predict(read(path)), frame.y)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_stored_number_takes_the_one_code_that_it_fits(tmp_path, read):
    frame = pd.DataFrame({"g": ["1.1", "1.10", "1.20", "03"] * 3, "y": [1, 2, 3, 4] * 3})
    model = lineal.fit(path := csv(frame, tmp_path / "d.csv"), "y ~ factor(g)")
    assert_allclose(model.predict(read(path)), [np.nan, np.nan, 3, 4] * 3)
    assert "1.1 or 1.10" in model.intervals(read(path))["note"][0]


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "int64[pyarrow]", object, list])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_long_identifiers_with_gaps(dtype, gap):
    ids = [1_500_000_000_000_000_000 + i % 4 for i in range(20)]
    g = [*ids, gap] if dtype is list else pd.Series([*ids, gap], dtype=object).astype(dtype)
    data = {"g": g, "x": np.arange(21.0), "y": noise(21)}
    model = lineal.fit(data, "y ~ factor(g)")
    assert (model.n, model.rank) == (20, 4)
    short = lineal.fit({**data, "g": [0, 1, 2, 3] * 5 + [None]}, "y ~ x", cluster="g")
    assert_allclose(lineal.fit(data, "y ~ x", cluster="g").se, short.se)
    assert np.isnan(model.predict({"g": [1.5e18]})).all()


# Workbooks.


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("style", "hours"),
    [
        ("[h]:mm", [1, 3, 8, 30]),
        ("[h]:mm:ss", [27, 33, 39, 20_000]),
        ("[h]:mm", [27, 33, 39, 45]),
        ("hh:mm", [0, 3, 8, 23]),
    ],
)
def test_durations_count_days_from_zero(tmp_path, style, hours, date_1904):
    frame = pd.DataFrame({"worked": np.divide(hours, 24), "pay": 5 + 20 * np.array(hours)})
    path = sheet(frame, tmp_path / "d.xlsx", {"worked": style}, date_1904=date_1904)
    model = lineal.fit(path, "pay ~ worked")
    assert_allclose(model.coef, [5, 480])
    assert_allclose(model.predict(pd.DataFrame({"worked": [dt.timedelta(hours=10)]})), [205])


def test_early_dates_are_dates(tmp_path):
    days = [dt.date(1900, 6, 1) + dt.timedelta(i) for i in range(4)]
    frame = pd.DataFrame({"day": days, "y": [(day - dt.date(1970, 1, 1)).days for day in days]})
    path = sheet(frame, tmp_path / "d.xlsx", {"day": "yyyy-mm-dd"})
    assert_allclose(lineal.fit(path, "y ~ day").coef, [0, 1], atol=1e-6)


def test_a_point_in_a_sheets_text_may_mark_thousands(tmp_path):
    prices = ["274.700", "301.250", "410.000", "198.125"]
    frame = pd.DataFrame({"price": prices, "x": [1.5, 2.25, 3.125, 1.0]})
    path = sheet(frame, tmp_path / "d.xlsx")
    with pytest.raises(LinealError, match=r"'274\.700' is ambiguous"):
        lineal.fit(path, "price ~ x")
    small = np.polyfit(frame.x, list(map(float, prices)), 1)[::-1]
    assert_allclose(lineal.fit(File(path, decimal="."), "price ~ x").coef, small)
    assert_allclose(lineal.fit(File(path, decimal=","), "price ~ x").coef, 1000 * small)


def test_other_text_columns_settle_a_point(store):
    frame = {"price": ["274.700", "301.250", "410.000"], "x": ["1,5", "2,5", "4,5"]}
    expected = np.polyfit([1.5, 2.5, 4.5], [274_700, 301_250, 410_000], 1)[::-1]
    assert_allclose(lineal.fit(store(frame), "price ~ x").coef, expected)


# Dates as numbers, and columns that name the rows.

DATES = pd.date_range("2023-12-20", periods=80)
COMPACT, DAYS = DATES.strftime("%Y%m%d").astype(int), (DATES - pd.Timestamp(0)).days.to_numpy()


@pytest.mark.parametrize("gap", [False, True])
def test_eight_digit_dates(store, gap):
    frame = pd.DataFrame({"day": COMPACT, "y": 2.0 * DAYS})
    frame["day"] = frame.day.where(frame.index != 0) if gap else frame.day
    model = lineal.fit(data := store(frame), "y ~ day")
    assert_allclose(model.coef, [0, 2], atol=1e-6)
    assert_allclose(model.predict(data)[1:], frame.y[1:])
    assert_allclose(model.predict({"day": [20240229]}), model.predict({"day": ["2024-02-29"]}))
    with pytest.raises(LinealError, match="20230229' is not a date"):
        model.predict({"day": [20230229]})


def test_eight_digit_dates_as_levels(store):
    model = lineal.fit(store({"day": COMPACT[:6].repeat(2), "y": noise(12)}), "y ~ factor(day)")
    assert model.terms[1] == "factor(day)[2023-12-21]"


def test_identifiers_that_begin_like_dates():
    g = [20240101 + i % 9 for i in range(1200)] + [20240199] * 5
    data = {"g": g, "x": np.sin(np.arange(1205)), "y": noise(1205)}
    assert lineal.fit(data, "y ~ factor(g)").rank == 10
    assert lineal.fit(data, "y ~ x", cluster="g").n == 1205
    assert np.isfinite(lineal.cross_validate(data, "y ~ x", groups="g", folds=10).r2)


def test_a_model_of_numbers_reads_no_dates():
    model = lineal.fit({"x": [1, 2, 4], "y": [1, 2, 4]}, "y ~ x")
    assert_allclose(model.predict({"x": COMPACT.to_numpy()}), COMPACT)


@pytest.mark.parametrize("name", ["Unnamed: 0", "__null_dask_index__", "id", "Id", "house_id"])
@pytest.mark.parametrize("rows", [30, 1200])
def test_the_dot_leaves_out_what_counts_the_rows(store, name, rows):
    frame = pd.DataFrame({name: range(rows), "t": range(rows), "y": noise(rows)})
    model = lineal.fit(store(frame.sample(frac=1, random_state=0, ignore_index=True)), "y ~ .")
    assert model.terms == ["Intercept", "t"]
    assert any(". leaves it out" in note for note in model.notes)


def test_an_id_that_is_named_or_does_more_stays():
    frame = pd.DataFrame({"id": range(30), "x": np.sin(range(30)), "y": noise(30)})
    assert "id" in lineal.fit(frame, "y ~ . + id").terms
    assert "id" in lineal.fit(frame.assign(id=frame.id**2), "y ~ .").terms
    running = lineal.Accumulator("y ~ .").add(frame[:20]).add(frame[20:])
    assert_allclose(running.fit().coef, lineal.fit(frame, "y ~ x").coef)


# Levels that pandas reads as missing.


def districts(tmp_path, *labels):
    frame = pd.DataFrame({"g": labels * 4, "y": [*range(len(labels))] * 4})
    return csv(frame, tmp_path / "train.csv"), frame.y.to_numpy(float)


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("word", ["NA", "None", "null", "N/A"])
def test_a_level_that_pandas_loses(tmp_path, word, missing):
    path, y = districts(tmp_path, "a", "b", word)
    model, read = lineal.fit(path, "y ~ g", missing=missing), pd.read_csv(path)
    for data in (read, pl.from_pandas(read), read.to_dict("list")):
        assert_allclose(model.predict(data), y, atol=1e-12)
    assert_allclose(model.predict({"g": [np.nan]}), [2])
    assert f"taken as the level '{word}'" in model.intervals(read)["note"][2]


def test_an_empty_cell_is_not_that_level(tmp_path):
    model = lineal.fit(districts(tmp_path, "a", "b", "NA")[0], "y ~ g")
    new = pd.DataFrame({"g": ["b", None], "other": 1})
    assert_allclose(model.predict(csv(new, tmp_path / "new.csv")), [1, np.nan])
    assert_allclose(model.predict({"g": ["NA", None]}), [2, np.nan])


@pytest.mark.parametrize("other", ["", "None"])
def test_a_null_with_two_meanings_is_not_guessed(tmp_path, other):
    path, _ = districts(tmp_path, "a", "b", "NA", other)
    lineal.fit(path, "y ~ g").save(tmp_path / "model.json")
    found = lineal.load(tmp_path / "model.json").intervals(pd.read_csv(path)[:4])
    assert_allclose(found["prediction"], [0, 1, np.nan, np.nan], atol=1e-12)
    assert "keep_default_na" in found["note"][2]
    with pytest.warns(lineal.LinealWarning, match="keep_default_na"):
        lineal.fit(path, "y ~ g", missing="impute").predict(pd.read_csv(path))


def test_the_dot_leaves_out_a_named_index_in_parquet(tmp_path):
    d = pd.DataFrame({"key": [9, 4, 7, 1, 30], "x": [1.0, 2, 4, 8, 9], "y": [1.0, 3, 2, 5, 4]})
    d.set_index("key").to_parquet(tmp_path / "d.parquet")
    assert lineal.fit(tmp_path / "d.parquet", "y ~ .").terms == ["Intercept", "x"]


def test_groups_may_begin_as_numbers_and_go_on_with_letters(tmp_path):
    rng = np.random.default_rng(0)
    groups = [str(i % 7) for i in range(1500)] + ["2b", "02"]
    d = pd.DataFrame({"g": groups, "x": rng.normal(size=1502), "y": rng.normal(size=1502)})
    d.to_csv(tmp_path / "d.csv", index=False)
    found = lineal.cross_validate(tmp_path / "d.csv", "y ~ x", 9, groups="g")
    assert sorted(found.table()["n"])[:3] == [1, 1, 214]


def test_dates_that_a_spreadsheet_half_converted_are_refused(tmp_path):
    meant = [dt.datetime(2021, 3, 1) + dt.timedelta(days) for days in range(0, 90, 3)]

    def workbook(cell):
        frame = pd.DataFrame({"day": list(map(cell, meant)), "y": range(len(meant))}, dtype=object)
        return sheet(frame, tmp_path / "d.xlsx", {"day": "yyyy-mm-dd"})

    def swapped(day):
        return day.replace(day=day.month, month=day.day) if day.day <= 12 else f"{day:%d/%m/%Y}"

    for data in (workbook(swapped), File(workbook(swapped), dates="dmy")):
        with pytest.raises(LinealError, match=r"'13/03/2021' is text.*swapped their days"):
            lineal.fit(data, "y ~ day")
    short = workbook(lambda day: swapped(day) if day.day <= 12 else f"{day:%d-%m-%y}")
    with pytest.raises(LinealError, match="swapped their days"):
        lineal.fit(File(short, dates="dmy"), "y ~ day")
    firsts = {"day": ["2021-03-01", "2021-04-01", "15/06/2021"], "y": [0, 31, 106]}
    assert lineal.fit(firsts, "y ~ day").coef[1] == pytest.approx(1)
    some_typed = workbook(lambda day: f"{day:%d/%m/%Y}" if day.day > 25 else day)
    assert lineal.fit(some_typed, "y ~ day").coef[1] == pytest.approx(1 / 3)


def test_the_order_of_dates_stays_in_its_country(tmp_path):
    (training := tmp_path / "us.csv").write_text("d,y\n01/13/2021,0\n01/14/2021,1\n01/15/2021,2\n")
    model, new = lineal.fit(training, "y ~ d"), tmp_path / "new.csv"
    new.write_text("d,k\n02/01/2021,1\n")
    assert_allclose([model.predict(new), model.predict({"d": "02/01/2021"})], 19)
    new.write_text("d;k\n02/01/2021;1,5\n")
    for trained in (model, lineal.fit(pd.read_csv(training), "y ~ d")):
        for data in (new, {"d": "02.01.2021"}):
            with pytest.raises(LinealError, match="day first or month first"):
                trained.predict(data)
    assert_allclose(model.predict(File(new, dates="mdy")), 19)


OTHER_MONEY = ["Fr. {}", "kr {},-", "kr{}", "{}:-", "1 {},- Kč", "1 {} kr", "1.{}.-"]


@pytest.mark.parametrize("written", ["{},- €", "CHF {}.–", "{},--", "1.{},-", *OTHER_MONEY])
def test_prices_never_become_a_category(written, tmp_path):
    prices = np.arange(100, 990, 23)
    frame = pd.DataFrame({"price": list(map(written.format, prices)), "y": prices})
    path = csv(frame, tmp_path / "d.csv", sep=";")
    if written in OTHER_MONEY:
        with pytest.raises(LinealError, match="not a number"):
            lineal.fit(path, "y ~ price")
    else:
        expected = [-1000 * written.startswith("1."), 1]
        assert_allclose(lineal.fit(path, "y ~ price").coef, expected, atol=1e-8)


@pytest.mark.parametrize("written", ["1{0:02} 110th St", "20{0:02} 320i", "{0} 185R", "kr{0:03}"])
def test_labels_that_begin_like_amounts(written):
    rows = {"v": [written.format(number) for number in range(1, 31)] * 3, "y": np.arange(90)}
    assert len(lineal.fit(rows, "y ~ v").terms) == 30
