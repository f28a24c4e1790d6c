"""Sums for each level come from one pass, however the rows are cut up."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import lineal
from lineal.data.table import Table
from lineal.design.by_key import PerLevel, reduce_by_key
from lineal.jobs.inputs import with_input
from lineal.jobs.job import Job


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    worker = rng.integers(0, 700, 3000)
    columns = {"y": rng.normal(size=3000), "x": rng.normal(size=3000), "worker": worker}
    columns |= {"name": [f"w{each}" for each in worker], "year": rng.integers(0, 3, 3000) / 2}
    frame = pd.DataFrame(columns | {"g": np.sort(rng.choice(list("abc"), 3000))[::-1]})
    frame.loc[100:400, "x"] = np.nan
    return frame


def reduced(data, names, formula="y ~ x", client=None):
    """Each level's count and mean of y, and the scatter within the levels."""

    def sums(block, codes, count):
        rows = np.bincount(codes, minlength=count)
        means = np.bincount(codes, block.target) / rows
        return PerLevel((rows, means), ((block.target - means[codes]) ** 2).sum())

    def merge(totals, places, part):
        before, step = totals[0][places], part[1] - totals[1][places]
        totals[0][places] = rows = before + part[0]
        totals[1][places] += step * part[0] / rows
        return (before * part[0] / rows * step**2).sum()

    def run(given):
        return reduce_by_key(given.dataset(given.job.estimator), names, sums, merge)

    return with_input(data, formula, Job(method={"cluster": names, "client": client}), run)


def check(found, frame, names):
    groups = frame.dropna().groupby(names).y
    expected = groups.agg(["size", "mean"]).reset_index()
    for name, codes in zip(names, found.levels, strict=True):
        assert_array_equal(np.asarray(found.layout.keys[name].values)[codes], expected[name])
    assert_array_equal(found.arrays[0], expected["size"])
    assert_allclose(found.arrays[1], expected["mean"], atol=1e-14)
    assert_allclose(found.common, (groups.var(ddof=0) * groups.size()).sum())


@pytest.mark.parametrize("names", [["worker"], ["name"], ["year", "name"]], ids=str)
@pytest.mark.parametrize("piece_bytes", [3000, 1 << 20])
def test_a_file_is_read_once(frame, names, piece_bytes, tmp_path, tune, monkeypatch):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    tune(piece_bytes=piece_bytes, kept_bytes=0)
    passes, original = [], Table.map

    def counted(self, *arguments, **options):
        passes.append(arguments)
        return original(self, *arguments, **options)

    monkeypatch.setattr(Table, "map", counted)
    check(reduced(path, names), frame, names)
    assert len(passes) == 1


def test_factors_get_their_levels_first(frame, tmp_path, tune):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    tune(piece_bytes=3000)
    check(reduced(path, ["name"], "y ~ x + g"), frame, ["name"])


def test_levels_that_memory_cannot_hold_are_an_error(frame, tmp_path, monkeypatch):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    monkeypatch.setattr("lineal.design.by_key.memory_bytes", lambda: 120_000)
    assert lineal.fit(path, "y ~ x | name").terms == ["x"]
    with pytest.raises(lineal.LinealError, match=r"at least 6\d\d levels.* Use fewer terms"):
        lineal.fit(path, "y ~ x + g | name")


def test_on_dask(frame, tmp_path, tune):
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    tune(share_bytes=25_000)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for data in (path, dd.from_pandas(frame, npartitions=11)):
            for names in (["worker"], ["name", "year"]):
                check(reduced(data, names, client=client), frame, names)
