"""The kernels' disk cache, with a toy kernel in a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import lineal

KERNEL = """
from lineal.linalg import toy_helper
from lineal.linalg.backends.numba.simd import kernel

@kernel
def toy(x):
    return toy_helper.scaled(x)
"""
HELPER = """
from lineal.linalg.backends.numba.simd import inner
from lineal.linalg.toy_constant import FACTOR

@inner
def scaled(x):
    return FACTOR * x
"""
# Each call imports the toy afresh, as a new process would, at the cost of one start of Numba.
SCRIPT = """
import importlib, pathlib, resource, signal, sys
import llvmlite
from numba.core import event

def run():
    for name in [name for name in sys.modules if name.startswith("lineal.linalg.toy")]:
        del sys.modules[name]
        delattr(sys.modules["lineal.linalg"], name.rpartition(".")[2])
    cache = importlib.import_module("lineal.linalg.backends.numba.kernel_cache")
    cache.stamp_of.cache_clear()
    cache._source.cache_clear()
    with event.install_recorder("numba:compile") as compiled:
        value = importlib.import_module("lineal.linalg.toy").toy(1.0)
    return value, "compiled" if compiled.buffer else "loaded"

def set_factor(text):
    pathlib.Path("lineal/linalg/toy_constant.py").write_text(f"FACTOR = {text}")

set_factor("2.0")
assert (run(), run()) == ((2, "compiled"), (2, "loaded"))
set_factor("30.0")
assert (run(), run()) == ((30, "compiled"), (30, "loaded"))
llvmlite.__version__ += ".1"
assert (run(), run()) == ((30, "compiled"), (30, "loaded"))

for ending in ("nbi", "nbc"):
    for share in (0, 0.5):
        (path,) = pathlib.Path("cache").rglob(f"*.{ending}")
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        assert (run(), run()) == ((30, "compiled"), (30, "loaded")), (ending, share)

# A disk with room for the index but not for the code must not leave the old code in use.
set_factor("400.0")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, resource.RLIM_INFINITY))
assert (run(), run()) == ((400, "compiled"), (400, "compiled"))

# Files stand where every folder of the cache would be.
pathlib.Path("cache").rename("old")
for name in ("cache", "lineal/linalg/__pycache__"):
    pathlib.Path(name).touch()
assert (run(), run()) == ((400, "compiled"), (400, "compiled"))
"""


def test_the_cache_is_renewed_and_survives_damage(tmp_path):
    copy = tmp_path / "lineal"
    shutil.copytree(
        Path(lineal.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "linalg/toy.py").write_text(KERNEL)
    (copy / "linalg/toy_helper.py").write_text(HELPER)
    folders = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(tmp_path / "cache"))
    done = subprocess.run(
        [sys.executable, "-B", "-c", SCRIPT],
        cwd=tmp_path,
        env=os.environ | folders | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_a_real_kernel_is_keyed_on_its_helpers(monkeypatch):
    from lineal.linalg.backends.numba import kernel_cache, sparse

    read, source = set(), kernel_cache._source
    monkeypatch.setattr(kernel_cache, "_source", lambda name: read.add(name) or source(name))
    kernel_cache.stamp_of.__wrapped__(sparse.__name__)
    helpers = (
        "linalg.backends.numba.extended",
        "linalg.backends.numba.tiles",
        "linalg.backends.numba.simd",
        "linalg.double_double",
    )
    assert {f"lineal.{name}" for name in helpers} <= read
