"""Each limit refuses, and an output that is cut short leaves the old file whole."""

import errno
import gzip
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import lineal
from lineal import LinealError
from lineal.data import excel
from lineal.data.csv import layout
from lineal.design import dot
from lineal.export import document

ROWS = {"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4]}


def test_a_category_too_large_for_memory():
    with pytest.raises(LinealError, match=r"terms.*from factor\(g\).*SGD"):
        lineal.fit({"g": np.arange(200_000), "y": np.ones(200_000)}, "y ~ factor(g)")


@pytest.mark.parametrize("solver", [None, lineal.SGD()])
def test_an_interaction_of_large_categories(solver):
    rows = dict.fromkeys("aby", np.arange(3000))
    with pytest.raises(LinealError, match=r"9,000,000 terms.*factor\(a\):factor\(b\)"):
        lineal.fit(rows, "y ~ factor(a):factor(b)", solver=solver)


def test_levels(tune):
    tune(most_levels=4)
    with pytest.raises(LinealError, match="more than 4 levels"):
        lineal.fit(ROWS, "y ~ factor(x)")


def test_a_wide_array():
    with pytest.raises(LinealError, match="13,000 columns"):
        lineal.fit(np.ones((3, 13_000)), np.ones(3))


def test_a_wide_file(tmp_path):
    names = ",".join(f"x{i}" for i in range(13_000))
    (path := tmp_path / "d.csv").write_text(f"y,{names}\n" + ("1," * 13_000 + "1\n") * 3)
    with pytest.raises(LinealError, match="13,000 terms"):
        lineal.fit(path, "y ~ .")


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (layout, "MOST_COLUMNS", "more than 2 fields"),
        (dot, "MOST_TERMS", "more than 2 columns"),
    ],
)
def test_columns(module, limit, message, tmp_path, monkeypatch):
    monkeypatch.setattr(module, limit, 2)
    (path := tmp_path / "d.csv").write_text("y,a,b,c\n1,2,3,4\n")
    with pytest.raises(LinealError, match=message):
        lineal.fit(path, "y ~ .")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + " * 50_000 + "x", "200,000"),
        ("(" * 41 + "x" + ")" * 41, "40"),
        ("poly(x, 31)", "30"),
        ("bs(x, df=201)", "200"),
    ],
    ids=["length", "nesting", "degree", "df"],
)
def test_formulas(right, message):
    with pytest.raises(LinealError, match=message):
        lineal.fit(ROWS, f"y ~ {right}")


def test_a_formula_that_expands_too_far():
    rows = {f"x{i}": [1, 2] for i in range(500)} | {"y": [1, 2]}
    with pytest.raises(LinealError, match="100,000"):
        lineal.fit(rows, "y ~ .^3")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_long_line(pack, tmp_path, tune):
    tune(piece_bytes=1 << 16)
    tune(line_bytes=1 << 20)
    (path := tmp_path / "d.csv").write_bytes(pack(b"x,y\n1," + b"1" * (2 << 20) + b"\n"))
    with pytest.raises(LinealError, match="line longer than 1 MB"):
        lineal.fit(path, "y ~ x")


def write_book(path, far=None, value="stray"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, (name, values) in enumerate(ROWS.items()):
            sheet.write_column(0, number, [name, *values])
        if far:
            sheet.write(far, value, book.add_format({"bold": True}))
    return path


def test_a_workbook_that_unpacks_too_far(tmp_path, tune):
    tune(unpacked_bytes=1 << 20)
    with zipfile.ZipFile(path := write_book(tmp_path / "b.xlsx"), "a", zipfile.ZIP_DEFLATED) as z:
        z.writestr("xl/worksheets/sheet2.xml", b" " * (2 << 20))
    with pytest.raises(LinealError, match="unpacks to more than 1 MB"):
        lineal.fit(path, "y ~ x")


@pytest.mark.parametrize("far", ["XFD1048576", "AB1048576", "XFD1800"])
def test_a_stray_far_cell(far, tmp_path):
    with pytest.raises(LinealError, match="stray cell"):
        lineal.fit(write_book(tmp_path / "b.xlsx", far), "y ~ x")


def test_a_tall_narrow_sheet_is_within_the_limit(tmp_path):
    excel._check_size(write_book(tmp_path / "b.xlsx", "S1048576"), "b.xlsx")
    with pytest.raises(LinealError, match="stray cell"):
        excel._check_size(write_book(tmp_path / "b.xlsx", "T1048576"), "b.xlsx")


def test_a_far_cell_that_is_only_formatted(tmp_path):
    path = write_book(tmp_path / "b.xlsx", "XFD1048576", None)
    assert_allclose(lineal.fit(path, "y ~ x").coef, [0.6, 0.8])


@pytest.mark.parametrize("limit", ["MOST_BYTES", "_MOST_VALUES"])
def test_a_large_model_file(limit, tmp_path, monkeypatch):
    lineal.fit(ROWS, "y ~ x").save(tmp_path / "m.json")
    monkeypatch.setattr(document, limit, 10)
    with pytest.raises(LinealError, match="larger than"):
        lineal.load(tmp_path / "m.json")


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "out").write_text("old")
    return path


def is_untouched(path):
    return path.read_text() == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_old_output(number, old):
    command = [sys.executable, "-m", "lineal", "synth", "--rows", "100000000", "-o", old]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(draft.stat().st_size for draft in old.parent.glob(".lineal-*")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert is_untouched(old)


def test_a_write_that_fails_midway_leaves_the_old_output(old):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "lineal", "synth", "-o", old],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert done.returncode == 2
    assert b"Cannot write" in done.stderr
    assert is_untouched(old)


def test_a_full_disk_leaves_the_old_model(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = lineal.fit(ROWS, "y ~ x")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LinealError, match="No space left"):
        model.save(old)
    assert is_untouched(old)
