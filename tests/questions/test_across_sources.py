"""What the questions share: the order of groups, and what they say of rows that are left out."""

import warnings

import numpy as np
import pandas as pd
import pytest
from margin_data import table

import lineal


@pytest.mark.parametrize("source", ["pandas", "dict", "arrow", "parquet"])
def test_groups_keep_the_order_of_a_categorical(source, tmp_path):
    import pyarrow as pa

    order, d = ["low", "mid", "high"], table().to_pandas()
    d["band"] = pd.Categorical.from_codes(d.k - 1, order)
    d.to_parquet(path := tmp_path / "d.parquet")
    data = {"pandas": d, "dict": dict(d), "arrow": pa.table(d), "parquet": path}[source]
    model = lineal.fit(d, "y ~ x * z")
    found = model.effects(data, "x", by="band")
    assert found["band"].to_list() == order
    slopes = [model["x"].coef + model["x:z"].coef * d.z[d.band == each].mean() for each in order]
    assert found["estimate"].to_list() == pytest.approx(slopes)


def test_only_faulty_rows_are_warned_of():
    d = table().to_pandas().assign(t=np.arange(240))
    model = lineal.fit(d, "diff(y) ~ lag(x) + z", time="t", where="k > 1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.effects(d.assign(k=np.where(d.t == 0, 2, d.k)))
    d.loc[d.index[d.k > 1][5], "z"] = np.nan
    with pytest.warns(lineal.LinealWarning, match="leave out 1 row .the first: missing value"):
        model.effects(d)


def test_a_note_of_several_models_is_given_once():
    d = table()
    models = {name: lineal.fit(d, f"y ~ {name}") for name in "xz"}
    models["some"] = lineal.fit(d, "y ~ x", where="k > 1")
    with pytest.warns(lineal.LinealWarning) as warned:
        notes = lineal.scores(models, d).notes
    assert [note.split(":")[0] for note in notes] == ["x, z", "some"]
    assert [str(w.message) for w in warned] == ["These scores have 2 warnings among their notes."]


def test_days_in_by_are_spelled_as_dates():
    d = table().to_pandas()
    d["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(d.d, "D")
    found = lineal.fit(d, "y ~ x").effects(d, by="day")
    assert found["day"].to_list() == ["2020-01-01", "2020-01-02"]


def test_slips_get_a_remedy():
    model = lineal.fit(d := table(), "y ~ x * z")
    for wrong in ({"by": d["d"]}, {"by": d["d"].to_numpy()}, {"column": 0}, {"column": 1}):
        with pytest.raises(lineal.LinealError, match="by its name"):
            model.effects(d, **wrong)
    assert model.effects(d, np.array(["x", "z"]))["column"].to_list() == ["x", "z"]
    with pytest.raises(lineal.LinealError, match="Did you mean 'x:z'"):
        model.estimate("z + z:x")
    with pytest.raises(lineal.LinealError, match="type is the text '2'; give the number"):
        model.term_tests("2")
