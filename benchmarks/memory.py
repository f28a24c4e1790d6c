"""Peak memory and time of each command, on 500 MB and on 5 GB: python -m benchmarks.memory [WORD].

It needs 25 GB of free disk space, and about a quarter of an hour.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.harness import peak_mib

COMMAND = Path(sys.executable).with_name("lineal")
BLOCK_ROWS = 250_000


def write(path, size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((BLOCK_ROWS, 10))
    block = pl.DataFrame(X, [f"x{i}" for i in range(10)], orient="row").with_columns(
        y=X.sum(axis=1) + rng.standard_normal(BLOCK_ROWS),
        region=rng.choice([f"r{i}" for i in range(20)], BLOCK_ROWS),
    )
    with path.open("wb") as file:
        if path.suffix == ".csv":
            file.write(block.head(0).write_csv().encode())
            text = block.write_csv(include_header=False).encode()
            while file.tell() < size:
                file.write(text)
        else:
            table = block.to_arrow()
            with pq.ParquetWriter(file, table.schema, use_dictionary=["region"]) as writer:
                while file.tell() < size:
                    writer.write_table(table)


def jobs(data, model):
    fit = ["fit", data, "y"]
    return {
        "fit": [*fit, "-o", model],
        "cross-validation": [*fit, "--cv", "10"],
        "HC3 errors": [*fit, "--se", "hc3"],
        "splines": ["fit", data, "y ~ bs(x0, 6) + ns(x1, 4)"],
        "SGD": [*fit, "--solver", "sgd", "--epochs", "2"],
        "predict": ["predict", model, data, "-o", os.devnull],
        "report": ["report", model, data, "-o", model.with_suffix(".html")],
    }


def main():
    for suffix in (s for s in (".csv", ".parquet") if all(word in s for word in sys.argv[1:])):
        found = {}
        for size in (500e6, 5e9):
            with tempfile.TemporaryDirectory() as folder:
                write(data := Path(folder, f"data{suffix}"), size)
                for name, arguments in jobs(data, Path(folder, "model.json")).items():
                    start, peak = time.perf_counter(), peak_mib(COMMAND, *arguments)
                    seconds = time.perf_counter() - start
                    found.setdefault(name, []).append(f"{peak:5.0f} MiB {seconds:6.1f} s")
                    print(f"{suffix:9}{name:18}", *found[name], sep="   ", flush=True)


if __name__ == "__main__":
    main()
