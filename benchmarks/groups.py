"""A fit for each group. lineal also gives standard errors, and polars-ds does not."""

import tempfile

import numpy as np
import polars as pl

import lineal
from benchmarks.harness import Race, case


def even():
    return np.arange(10_000).repeat(200)


def shuffled():
    return np.random.default_rng(1).permutation(even())


def as_text(groups):
    return pl.Series(groups).cast(pl.String) + "s"


def table(groups, width=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(width, len(groups)))
    y = X.sum(axis=0) + rng.normal(size=len(groups))
    return pl.DataFrame({"g": groups, "y": y, **{f"x{i}": x for i, x in enumerate(X)}})


def ours(data):
    return lineal.fit_each(data, "y ~ .", by="g").coef


def race(groups):
    import polars_ds as pds

    data = table(groups)
    fit = pds.lin_reg(*data.columns[2:], target="y", add_bias=True).alias("coef")

    def peer():  # its groups come in any order, and its intercept comes last
        coef = data.group_by("g").agg(fit)["coef"].explode().to_numpy()
        return np.roll(coef.reshape(-1, 6).mean(axis=0), 1)

    return Race(lambda: ours(data).mean(axis=0), {"polars-ds": peer}, {"polars-ds": 5})


def alone(groups, width=5):
    data = table(groups, width)
    return Race(lambda: ours(data), {}, {})


case("groups: 10,000 of 200 x 5, sorted")(lambda: race(even()))
case("groups: 10,000 of 200 x 5, shuffled")(lambda: race(shuffled()))
case("groups: 10,000 of 200 x 5, sorted text keys")(lambda: race(as_text(even())))
case("groups: 10,000 of 200 x 5, shuffled text keys")(lambda: race(as_text(shuffled())))
case("groups: a million of 5 x 2")(lambda: alone(np.arange(1_000_000).repeat(5), 2))


@case("groups: very uneven, 2M x 5")
def uneven():
    return alone(np.minimum(np.random.default_rng(1).zipf(1.3, 2_000_000), 10_000))


@case("groups: 10,000 of 200 x 5, Parquet")
def parquet():
    folder = tempfile.TemporaryDirectory()  # which lasts as long as the race
    table(even()).write_parquet(f"{folder.name}/groups.parquet")
    return Race(lambda: ours(f"{folder.name}/groups.parquet"), {}, {})
