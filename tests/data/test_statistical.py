"""Stata, SPSS and SAS files."""

import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import lineal
from lineal import File, LinealError
from lineal.cli.commands import app

N, RNG = 90, np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": RNG.normal(size=N),
        "age": np.where(np.arange(N) % 9, RNG.integers(18, 90, N), 99.0),
        "school": np.arange(N) % 3 + 1.0,
        "scale": np.arange(N) % 7 + 1.0,
    }
)
LABELS = {
    "age": {99: "refused"},
    "school": {1: "primary", 2: "college", 3: "doctorate", 4: "other"},
    "scale": {1: "left", 7: "right"},
}


def least_squares(*columns, rows=slice(None)):
    design = np.column_stack([np.ones(N), *columns])
    return np.linalg.lstsq(design[rows], TABLE.y.to_numpy()[rows])[0]


@pytest.fixture(params=["dta", "sav"])
def save(request, tmp_path, tune):
    tune(statistical_bytes=1000)

    def save(table=TABLE, labels=LABELS, **options):
        write = getattr(pyreadstat, f"write_{request.param}")
        write(table, path := tmp_path / "survey", variable_value_labels=labels, **options)
        return path

    return save


def test_labels_are_levels_in_the_order_of_their_codes(save):
    model = lineal.fit(path := save(), "y ~ school")
    assert [term.partition("school")[2].strip("[]") for term in model.terms[1:]] == [
        "college",
        "doctorate",
    ]
    assert_allclose(model.coef, least_squares(TABLE.school == 2, TABLE.school == 3))
    assert_allclose(model.predict(path)[:2], model.predict({"school": ["primary", "college"]}))
    assert model.check(path).rows == N


def test_categories_are_numbers_only_when_asked(save):
    with pytest.raises(LinealError, match=r"labelled categories.*--codes school"):
        lineal.fit(save(), "school ~ y")
    model = lineal.fit(File(save(), codes="school"), "y ~ school")
    assert_allclose(model.coef, least_squares(TABLE.school))
    with pytest.raises(LinealError, match="--codes school"):
        model.predict(save())
    with pytest.raises(LinealError, match="Did you mean 'school'"):
        lineal.fit(File(save(), codes="shool"), "y ~ school")


@pytest.mark.parametrize("formula", ["y ~ age", "y ~ log(age)", "y ~ ."])
def test_a_labelled_answer_among_amounts_is_refused(save, formula):
    with pytest.raises(LinealError, match=r"99 is 'refused'.*--na refused"):
        lineal.fit(save(), formula)


@pytest.mark.parametrize("na", ["refused", 99])
def test_the_remedies_work(save, na):
    model = lineal.fit(File(save(), na=na, codes=["scale"]), "y ~ age + scale")
    assert_allclose(model.coef, least_squares(TABLE.age, TABLE.scale, rows=TABLE.age < 99))
    dummies = [TABLE.scale == level for level in range(2, 8)]
    assert_allclose(lineal.fit(save(), "y ~ factor(scale)").coef, least_squares(*dummies))


def test_the_command(save):
    arguments = ["fit", str(save()), "y ~ .", "--na", "refused", "--codes", "scale"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    assert "doctorate" in result.output


def test_labels_that_no_row_has_and_labels_that_repeat(save):
    path = save(labels={"age": {-1: "refused"}, "school": {1: "low", 2: "other", 3: "other"}})
    expected = least_squares(TABLE.age, TABLE.school == 2, TABLE.school == 3)
    assert_allclose(lineal.fit(path, "y ~ age + school").coef, expected)


@pytest.mark.parametrize("version", [8, 12, 14])
def test_a_stata_file_that_has_lost_its_labels(tmp_path, version):
    path = tmp_path / "d.dta"
    pyreadstat.write_dta(TABLE.assign(s="ab"), path, version=version, variable_value_labels=LABELS)
    assert lineal.fit(path, "y ~ school").rank == 3
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(LinealError, match="cut short"):
        lineal.fit(path, "y ~ school")


def test_declared_missing_values(tmp_path):
    options = {"variable_value_labels": LABELS, "missing_ranges": {"age": [99]}}
    pyreadstat.write_sav(TABLE, sav := tmp_path / "d.sav", compress=True, **options)
    tagged = TABLE.assign(age=TABLE.age.astype(object).where(TABLE.age < 99, "a"))
    options = {"variable_value_labels": {"age": {"a": "no"}}, "missing_user_values": {"age": ["a"]}}
    pyreadstat.write_dta(tagged, dta := tmp_path / "d.dta", **options)
    for path in (sav, dta):
        expected = least_squares(TABLE.age, rows=TABLE.age < 99)
        assert_allclose(lineal.fit(path, "y ~ age").coef, expected)


DAYS = [datetime.date(1950 + i, 1 + 6 * (i % 2), 1) for i in range(N)]


@pytest.mark.parametrize("form", ["tc", "td", "tm", "tq", "th"])
def test_statas_dates(tmp_path, form):
    table = TABLE.assign(day=pd.to_datetime(DAYS))
    table.to_stata(path := tmp_path / "d.dta", convert_dates={"day": form})
    expected = least_squares(np.array(DAYS, "M8[D]").astype(float))
    assert_allclose((model := lineal.fit(path, "y ~ day")).coef, expected)
    assert_allclose(model.predict({"day": ["1970-01-02"]}), expected.sum())


@pytest.mark.parametrize("kind", ["sav", "por", "xport"])
@pytest.mark.parametrize("convert", [list, lambda days: np.array(days, "M8[us]")])
def test_the_dates_of_spss_and_sas(tmp_path, tune, kind, convert):
    tune(statistical_bytes=1000)
    getattr(pyreadstat, f"write_{kind}")(TABLE.assign(day=convert(DAYS)), path := tmp_path / "d")
    expected = least_squares(np.array(DAYS, "M8[D]").astype(float))
    assert_allclose(lineal.fit(path, "y ~ day").coef, expected)
    path.write_bytes(path.read_bytes()[:-333])
    with pytest.raises(LinealError, match="cut short"):
        lineal.fit(path, "y ~ day")


@pytest.mark.parametrize("formula", ["y ~ school", "y ~ factor(school)", "y ~ 1 | school"])
def test_a_text_file_that_has_only_the_codes_is_refused(save, tmp_path, formula):
    TABLE[40:].to_csv(text := tmp_path / "rest.csv", index=False)
    labelled = save(TABLE[:40])
    for paths in ([labelled, text], [text, labelled]):
        with pytest.raises(LinealError, match=r"bare codes in \S*rest.csv.*--codes school"):
            lineal.fit(paths, formula)
    expected = least_squares(TABLE.school == 2, TABLE.school == 3)
    assert_allclose(lineal.fit(File(paths, codes="school"), "y ~ factor(school)").coef, expected)
    TABLE[40:].assign(school=TABLE.school.map(LABELS["school"])).to_csv(text, index=False)
    assert_allclose(lineal.fit([labelled, text], "y ~ school").coef, expected)


def test_codes_that_one_file_labels_and_another_does_not_are_refused(save, tmp_path):
    empty = save(TABLE.assign(school=np.nan)).rename(tmp_path / "empty")
    bare = save(TABLE[40:], {}).rename(tmp_path / "bare")
    labelled = save(TABLE[:40])
    for paths in ([labelled, bare], [bare, labelled]):
        with pytest.raises(LinealError, match="--codes school"):
            lineal.fit(paths, "y ~ school")
        model = lineal.fit(File(paths, codes="school"), "y ~ factor(school)")
        assert_allclose(model.coef, least_squares(TABLE.school == 2, TABLE.school == 3))
    with pytest.warns(lineal.LinealWarning, match="Dropped 90 rows"):
        assert lineal.fit([labelled, empty], "y ~ school").n == 40


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_codes_given_later_for_a_labelled_column_are_refused(save, tmp_path, missing):
    TABLE.to_csv(text := tmp_path / "codes.csv", index=False)
    model = lineal.fit(labelled := save(TABLE), "y ~ school", missing=missing)
    refusal = r"column 'school': \d is a code.*--codes school"
    for new in ({"school": [1, 2]}, {"school": 1.0}, text):
        with pytest.raises(LinealError, match=refusal):
            model.predict(new)
    assert_allclose(
        model.predict({"school": [LABELS["school"][1]]}), TABLE.y[TABLE.school == 1].mean()
    )
    running = lineal.Accumulator("y ~ school").add(labelled)
    with pytest.raises(LinealError, match=refusal):
        running.add(text)
    assert_allclose(running.fit().coef, model.coef)
