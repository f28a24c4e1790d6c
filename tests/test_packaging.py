import doctest
import importlib
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import lineal

ROOT = Path(__file__).parents[1]


def loaded_by(code):
    script = f"import sys, lineal\n{code}\nprint(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(run.stdout.split())


def test_small_jobs_import_little():
    assert "numpy" not in loaded_by("")
    assert not {"polars", "numba", "scipy"} & loaded_by("lineal.fit([[1], [2], [4]], [1, 2, 3]).se")
    assert "numba" not in loaded_by(
        f"print(lineal.fit({str(ROOT / 'examples/houses.csv')!r}, 'price'))"
    )


def test_a_command_imports_only_what_it_uses():
    # Polars reads its allocator's settings as it loads, which must be after `main` sets them.
    assert not {"numpy", "polars", "rich"} & loaded_by("import lineal.cli")
    arguments = ["lineal", "fit", str(ROOT / "examples/houses.csv"), "price"]
    unused = {"lineal.api.cross_validation", "rich.progress", "pydantic", "pyarrow", "numba"}
    assert not unused & loaded_by(f"import lineal.cli; sys.argv = {arguments}; lineal.cli.main()")


@pytest.mark.parametrize("dtype", [np.float64, np.int8])
def test_an_array_is_never_copied_whole(dtype, monkeypatch):
    monkeypatch.setenv("LINEAL_THREADS", "2")
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 100, (2_000_000, 10)).astype(dtype), rng.normal(size=2_000_000)
    lineal.fit(X[:100_000], y[:100_000])  # loads the kernels
    tracemalloc.start()
    lineal.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 3


@pytest.mark.parametrize("module", sorted({"", *lineal._HOMES.values()}))
def test_examples_in_docstrings(module):
    assert doctest.testmod(importlib.import_module(f"lineal.{module}".rstrip("."))).failed == 0
