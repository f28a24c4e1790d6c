"""Times explain and score on a million rows, against predict plus the making of their output.

Run it on one thread, since it counts processor time:
LINEAL_THREADS=1 POLARS_MAX_THREADS=1 OMP_NUM_THREADS=1 python -m benchmarks.explaining
"""

import tempfile
import time
import timeit

import numpy as np
import polars as pl

import lineal


def ms(run, *arguments):
    times = timeit.repeat(lambda: run(*arguments), timer=time.process_time, repeat=3, number=1)
    return 1000 * min(times)


def compare(name, model, data, *y):
    predict, output = ms(model.predict, data), ms(np.ones, model.explain(data).shape)
    explain, score = ms(model.explain, data), ms(model.score, data, *y)
    print(
        f"{name}: predict {predict:.0f} ms, explain {explain / (predict + output):.2f}x with its "
        f"output, score {score / predict:.2f}x"
    )


rng = np.random.default_rng(0)
X = rng.normal(size=(1_000_000, 10))
y = X.sum(axis=1) + rng.normal(size=len(X))
frame = pl.DataFrame(X, list("abcdefhijk")).with_columns(y=y, g=rng.integers(0, 8, len(X)))
compare("array", lineal.fit(X[:9999], y[:9999]), X, y)
model = lineal.fit(frame[:9999], "y ~ a * C(g) + b + c + d + e + f + h + i + j + k")
compare("frame", model, frame)
with tempfile.TemporaryDirectory() as folder:
    frame.write_parquet(path := f"{folder}/rows.parquet", compression="uncompressed")
    compare("Parquet", model, path)
