"""Absorbed effects with errors clustered by worker, on 1M rows unless a case says otherwise."""

import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Race, case, peak_mib

ROWS = 1_000_000


def random_firms(rows, rng):
    """Ten years of each worker, each in a firm drawn at random."""
    index = np.arange(rows)
    return index // 10, rng.integers(0, round(rows / 230), rows), index % 10


def firms_in_a_ring(rows, rng):
    """The same, with each row in the next firm, so that only neighbours share workers."""
    index = np.arange(rows)
    return index // 10, index % round(rows / 230), index % 10


def few_movers(rows, rng):
    """Five years of each worker. Each year 8% move, mostly to a nearby firm. Rows are shuffled."""
    shape, firms = (rows // 5, 5), rows // 50
    far = rng.random(shape) < 0.02
    steps = np.where(far, rng.integers(0, firms, shape), rng.integers(-20, 21, shape))
    steps *= rng.random(shape) < 0.08
    steps[:, 0] = rng.integers(0, firms, len(steps))
    order = rng.permutation(rows)
    return order // 5, (steps.cumsum(axis=1) % firms).ravel()[order], order % 5


DESIGNS = {"random firms": random_firms, "a ring of firms": firms_in_a_ring}
DESIGNS["few movers"] = few_movers


def panel(design, width, rows=ROWS):
    """Returns a frame and its formula."""
    rng = np.random.default_rng(0)
    ids = dict(zip(("worker", "firm", "year"), DESIGNS[design](rows, rng), strict=True))
    effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in ids.values())
    columns = {f"x{i}": rng.normal(size=rows) + 0.3 * effects for i in range(width)}
    y = sum(columns.values()) / width + effects + rng.normal(size=rows)
    formula = f"y ~ {' + '.join(columns)} | worker + firm + year"
    return pd.DataFrame({"y": y, **columns, **ids}, copy=False), formula


def by_lineal(data, formula):
    import lineal

    model = lineal.fit(data, formula, cluster="worker")
    return np.append(model.coef, model.se)


def by_peer(name, frame, formula):
    model = __import__(name).feols(formula, frame, vcov={"CRV1": "worker"})
    return np.append(model.coef(), model.se())


def peaks(*shape):
    """Each in a new process, which also makes the frame."""
    ours, theirs = (
        peak_mib(sys.executable, "-m", __name__, name, *shape) for name in ("lineal", "fereg")
    )
    return f"peak {ours:,.0f} MiB, against fereg's {theirs:,.0f}"


def race(design, width, rows=ROWS, text=False):
    frame, formula = panel(design, width, rows)
    if text:
        frame = frame.assign(
            **{name: name + frame[name].astype(str) for name in ("worker", "firm")}
        )
    # On the other designs pyfixest takes minutes.
    names = ["fereg", "pyfixest"] if design == "random firms" and rows == ROWS else ["fereg"]
    peers = {name: functools.partial(by_peer, name, frame, formula) for name in names}
    remark = str if text else functools.partial(peaks, design, width, rows)
    return Race(lambda: by_lineal(frame, formula), peers, {"fastest": 2}, remark=remark)


for design in DESIGNS:
    for width, predictors in [(1, "1 predictor"), (10, "10 predictors")]:
        case(f"panels: {design}, {predictors}")(functools.partial(race, design, width))
case("panels: text ids")(functools.partial(race, "random firms", 1, text=True))
case("panels: 10M rows, 1M levels")(functools.partial(race, "random firms", 1, 10 * ROWS))


@case("panels: a Parquet file")
def from_a_file():
    frame, formula = panel("random firms", 10)
    folder = tempfile.TemporaryDirectory()

    def path():  # which keeps the folder alive
        return Path(folder.name) / "panel.parquet"

    frame.to_parquet(path())
    peers = {"pandas and fereg": lambda: by_peer("fereg", pd.read_parquet(path()), formula)}
    return Race(lambda: by_lineal(path(), formula), peers, {"fastest": 2})


_FIT_FILE = "import sys, lineal; lineal.fit(*sys.argv[1:], cluster='worker')"


def one_effect(rows):
    """A file with 100,000 workers in no order, however many its rows."""
    rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()
    worker, (x, noise) = rng.integers(0, 100_000, rows), rng.normal(size=(2, rows))
    frame = pd.DataFrame({"y": x + np.sin(worker) + noise, "x": x, "worker": worker})

    def path():  # which keeps the folder alive
        return Path(folder.name) / "panel.parquet"

    def peak():
        return f"peak {peak_mib(sys.executable, '-c', _FIT_FILE, path(), formula):,.0f} MiB"

    frame.to_parquet(path(), row_group_size=250_000)
    formula = "y ~ x | worker"
    peers = {"pandas and fereg": lambda: by_peer("fereg", pd.read_parquet(path()), formula)}
    return Race(lambda: by_lineal(path(), formula), peers, {"fastest": 2}, remark=peak)


for millions in (2, 10):
    case(f"panels: one effect, a file of {millions}M rows")(
        functools.partial(one_effect, millions * ROWS)
    )


if __name__ == "__main__":
    entrant, design, width, rows = sys.argv[1:]
    run = by_lineal if entrant == "lineal" else functools.partial(by_peer, entrant)
    run(*panel(design, int(width), int(rows)))
