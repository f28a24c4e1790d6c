"""The kernels' cache of object code, with toy kernels."""

import importlib
import io
import os
import subprocess
import sys

import numpy as np
import pytest

from lineal.linalg.backends.numba import compiler, loader

KERNEL = """
from lineal.linalg.backends.numba.simd import kernel
from toy_helper import scaled

@kernel
def toy(values_in, times, out):
    for i in range(len(values_in)):
        out[i] = scaled(values_in[i]) * times
    return out[0], out[1]
"""
HELPER = """
from lineal.linalg.backends.numba.simd import inner
from toy_constant import FACTOR

@inner
def scaled(x):
    return FACTOR * x{}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the toy afresh, as a new process would, and says whether it was compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("LINEAL_CACHE", str(tmp_path / "cache"))
    calls, compiled = [], compiler.compiled
    monkeypatch.setattr(compiler, "compiled", lambda *given: calls.append(1) or compiled(*given))

    def run(factor=2.0, more=""):
        texts = {"toy": KERNEL, "toy_helper": HELPER.format(more)}
        for name, text in (texts | {"toy_constant": f"FACTOR = {factor}"}).items():
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        loader._file_digest.cache_clear()
        calls.clear()
        found = importlib.import_module("toy").toy(np.arange(9, dtype="f4")[1::4], 3, np.empty(2))
        return found, "compiled" if calls else "loaded"

    return run


def test_the_cache_is_renewed_when_anything_in_a_kernel_changes(run, monkeypatch):
    assert (run(), run()) == (((6, 30), "compiled"), ((6, 30), "loaded"))
    assert run(factor=10.0) == ((30, 150), "compiled")
    assert run(more=" + 1") == ((9, 33), "compiled")
    assert run() == ((6, 30), "loaded")
    monkeypatch.setattr(loader, "_tools", lambda: "another library, or another processor")
    assert run() == ((6, 30), "compiled")


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_file_is_replaced(run, share, tmp_path):
    run()
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert (run(), run()) == (((6, 30), "compiled"), ((6, 30), "loaded"))


def test_no_folder_is_needed(run, tmp_path):
    (tmp_path / "cache").touch()
    assert run() == run() == ((6, 30), "compiled")


def test_a_compilation_says_so_only_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    run()
    assert not screen.getvalue()
    screen.isatty = lambda: True
    run(factor=3.0), run(factor=3.0)
    assert screen.getvalue() == "lineal is compiling toy for this machine, once.\n"


def modules_after_a_fit(rows, **environment):
    script = (
        f"import sys, numpy, lineal; X = numpy.random.default_rng(0).random(({rows}, 9)); "
        "lineal.fit(X[:, 1:], X[:, 0]); print(*sys.modules)"
    )
    command, environment = [sys.executable, "-c", script], os.environ | environment
    return subprocess.check_output(command, env=environment, text=True).split()


def test_a_small_fit_compiles_nothing_and_a_cached_kernel_needs_no_numba(tmp_path):
    assert "llvmlite" not in modules_after_a_fit(5000, LINEAL_CACHE=str(tmp_path))
    modules_after_a_fit(50_000)
    assert {"llvmlite", "numba"}.intersection(modules_after_a_fit(50_000)) == {"llvmlite"}
