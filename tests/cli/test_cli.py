"""The command line: in this process where that will do, since a new one is slow to start."""

import csv
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import lineal
from lineal.cli.commands import app
from lineal.cli.output import showing_progress
from lineal.cli.writing import write_table
from lineal.execution import progress

# By hand: y = 0.6 + 0.8 x, with R² 0.64.
TABLE = "id,x,y\n001,1,1\n002,2,3\n003,3,2\n004,4,5\n005,5,4\n006,,9\n"
COMMAND = [sys.executable, "-m", "lineal"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(TABLE)
    lineal.fit("d.csv", "y ~ x").save("m.json")


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_then_show():
    printed = run("fit", "d.csv", "y ~ x", "-o", "new.json")
    assert printed == run("show", "new.json") == f"{lineal.load('m.json')}\n"
    assert "80% lower" in run("show", "new.json", "--level", "0.8")


def test_json_is_strict():
    text = run("fit", "d.csv", "y ~ x + I(2 * x)", "--json", "-o", "new.json")
    found = json.loads(text, parse_constant=pytest.fail)
    assert found["terms"] == ["Intercept", "x", "I(2 * x)"]
    assert found["coef"] == [pytest.approx(0.6), pytest.approx(0.8), None]
    assert (found["n"], found["rank"], found["r2"]) == (5, 2, pytest.approx(0.64))
    assert len(found["notes"]) == 2
    assert run("show", "new.json", "--json") == text


def test_options_reach_the_fit():
    Path("e.csv").write_text("y;w\n1,5;1\n4,5;2\n-99;1\n")
    text = run("fit", "e.csv", "y", "--weights", "w", "--na", "-99", "--decimal", ",", "--json")
    assert json.loads(text)["coef"] == [pytest.approx(3.5)]
    with pytest.raises(lineal.LinealError, match="missing"):
        run("fit", "d.csv", "y ~ x", "--missing", "error")


def test_predict_writes_a_row_for_each_row():
    with pytest.warns(lineal.LinealWarning, match="1 row could not be predicted"):
        text = run("predict", "m.json", "d.csv", "--keep", "id", "--level", "0.5")
    found, table = rows(text), lineal.load("m.json").intervals("d.csv", 0.5)
    assert [row["id"] for row in found] == ["001", "002", "003", "004", "005", "006"]
    assert [float(row["prediction"]) for row in found[:5]] == pytest.approx([1.4, 2.2, 3, 3.8, 4.6])
    assert [float(row["upper"]) for row in found[:5]] == table["upper"].to_list()[:5]
    assert (found[5]["prediction"], found[5]["note"]) == ("", "missing value in 'x'")
    assert run("predict", "m.json", "d.csv", "--keep", "id", "--level", "0.5", "-o", "o.csv") == ""
    assert Path("o.csv").read_text() == text


def test_no_rows_still_give_a_header():
    Path("e.csv").write_text("x\n")
    assert (
        run("predict", "m.json", "e.csv") == "prediction,lower,upper,mean_lower,mean_upper,note\n"
    )


def test_kept_text_drives_neither_spreadsheet_nor_terminal():
    Path("e.csv").write_text("=id,x\n=SUM(A1),1\n@a,1\n-1+2,1\n-5,1\na\x1b[2J,1\n")
    found = rows(run("predict", "m.json", "e.csv", "--keep", "=id"))
    assert [row["'=id"] for row in found] == ["'=SUM(A1)", "'@a", "'-1+2", "-5", r"a\x1b[2J"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "d.csv", "y ~ x", "-o", "./d.csv"], "also an input"),
        (["fit", "*.csv", "y ~ x", "-o", "d.csv"], "also an input"),
        (["fit", "~/d.csv", "y ~ x", "-o", "d.csv"], "also an input"),
        (["predict", "m.json", "d.csv", "-o", "m.json"], "also an input"),
        (["predict", "~/m.json", "d.csv", "-o", "m.json"], "also an input"),
        (["predict", "m.json", "d.csv", "-o", "link"], "also an input"),
        (["fit", "d.csv", "y ~ x", "-o", "absent/m.json"], "folder that exists"),
        (["fit", "d.csv", "y ~ x", "-o", ""], "folder that exists"),
        (["fit", "d.csv", "y ~ x", "-o", "-"], "name of a file"),
        (["fit", "d.csv", "y ~ x", "-o", "~no-such-user/m.json"], "Cannot write"),
        (["show", "~no-such-user/m.json"], "Cannot read"),
        (["fit", "d.csv", "y ~ x", "-o", "results.csv"], "End its name in .json"),
        (["fit", "d.csv", "y ~ x", "--report", "r.pdf"], "End its name in .html"),
        (["report", "m.json", "d.csv", "-o", "r.PNG"], "End its name in .html"),
        (["predict", "m.json", "d.csv", "-o", "p.xlsx"], "End its name in .csv"),
        (["check", "m.json", "d.csv", "-o", "d.csv"], "also an input"),
        (["synth", "-o", "m.json"], "End its name in .csv"),
        (["show", "d.csv"], "not a lineal model"),
        (["show", "m.json", "--json", "--level", "95"], "between 0 and 1"),
    ],
)
def test_refusals_leave_the_files_alone(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("link").symlink_to("d.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(lineal.LinealError, match=message):
        run(*arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failure_midway_keeps_the_old_output():
    def tables():
        yield lineal.load("m.json").intervals("d.csv")
        raise lineal.LinealError("a bad row")

    Path("o.csv").write_text("old")
    with pytest.raises(lineal.LinealError, match="a bad row"):
        write_table(tables(), "o.csv")
    assert Path("o.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["d.csv", "m.json", "o.csv"]


def test_help_and_version():
    assert all(command in run("--help") for command in ("fit", "predict", "show"))
    assert "Example: lineal fit" in run("fit", "--help")
    assert "Example: lineal predict" in run("predict", "-h")
    assert run("--version") == f"lineal {lineal.__version__}\n"


@pytest.mark.parametrize("arguments", [["fit"], ["nothing"], ["show", "m.json", "--level", "x"]])
def test_wrong_usage_exits_with_2(arguments):
    assert CliRunner().invoke(app, arguments).exit_code == 2


def test_standard_input_and_notes_on_standard_error():
    command = [*COMMAND, "predict", "m.json", "-"]
    done = subprocess.run(command, input=TABLE, capture_output=True, text=True, check=True)
    assert done.stdout == run("predict", "m.json", "d.csv")
    assert done.stderr == "Note: 1 row could not be predicted; the note column says why.\n"


def test_bad_input_exits_with_2_and_one_message():
    done = subprocess.run([*COMMAND, "fit", "d.csv", "y ~ x \x1b"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: The formula needs")
    assert done.stderr.endswith("\n  y ~ x \\x1b\n        ^\n")


def test_a_closed_pipe_is_no_error():
    Path("e.csv").write_text("x\n" + "1\n" * 5000)
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "predict", "m.json", "e.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_redirected_input_is_not_overwritten():
    with Path("d.csv").open("rb") as file:
        command = [*COMMAND, "fit", "-", "y ~ x", "-o", "d.csv"]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert (done.returncode, Path("d.csv").read_text()) == (2, TABLE)
    assert "also an input" in done.stderr


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_on_a_terminal_only(terminal, monkeypatch, tune):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    tune(progress_delay=-1)
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress():
        progress.report("Reading d.csv", 0.5)
    assert ("Reading d.csv" in screen.getvalue()) == terminal


def test_closed_streams_are_no_error():
    script = '"$@" fit d.csv "y ~ x" -o new.json >&- 2>&-'
    subprocess.run(["sh", "-c", script, "sh", *COMMAND], check=True)
    assert lineal.load("new.json").coef == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize(
    "flag",
    [
        *("--epochs=3", "--batch-size=2", "--learning-rate=1", "--engine=torch", "--seed=1"),
        *("--no-standardize", "--alpha=0", "--l1-ratio=0", "--folds=3", "--groups=id"),
    ],
)
def test_a_flag_that_would_do_nothing_is_named(flag):
    with pytest.raises(lineal.LinealError, match=f"{flag.partition('=')[0]} works only with --"):
        run("fit", "d.csv", "y ~ x", flag)


def test_choices_take_any_letter_case():
    assert "HC3 errors" in run("fit", "d.csv", "y ~ x", "--se", "HC3")


def test_an_output_is_in_the_format_that_its_name_says():
    predict = ("predict", "m.json", "d.csv", "--keep", "id")
    run(*predict, "-o", "p.csv.gz")
    run(*predict, "-o", "p.parquet")
    assert gzip.decompress(Path("p.csv.gz").read_bytes()).decode() == run(*predict)
    assert pl.read_parquet("p.parquet").write_csv() == run(*predict)
    Path("e.csv").write_text("x\n")
    run("predict", "m.json", "e.csv", "-o", "p.parquet")
    assert pl.read_parquet("p.parquet").shape == (0, 6)


def test_check_writes_each_rows_residual():
    assert run("check", "m.json", "d.csv", "-o", "r.csv") == run("check", "m.json", "d.csv")
    residuals = pl.read_csv("r.csv")["residual"].to_list()
    assert residuals == pytest.approx([-0.4, 0.8, -1, 1.2, -0.6, None])
    command = [*COMMAND, "check", "m.json", "-", "-o", "-"]
    done = subprocess.run(command, input=TABLE, capture_output=True, text=True, check=True)
    assert done.stdout == Path("r.csv").read_text()


def test_help_has_groups():
    text = run("fit", "--help")
    marks = ["DATA ", "Options:", "--output", "Penalties:", "--alpha", "Reading the file:", "--na"]
    assert sorted(marks, key=text.index) == marks


def test_an_unquoted_formula_is_explained():
    done = subprocess.run([*COMMAND, "fit", "d.csv", "y", "~", "x"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Put quotes around a formula" in done.stderr


@pytest.mark.parametrize(("arguments", "status"), [([], 2), (["-h"], 0)])
def test_help_goes_to_standard_output(arguments, status):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, "")
    assert done.stdout.startswith("Usage: lineal ")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("interrupted", [False, True])
def test_a_table_from_the_keyboard(interrupted):
    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [*COMMAND, "fit", "-", "y ~ x"],
        stdin=terminal,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert b"Ctrl-D" in process.stderr.readline()
            if interrupted:
                time.sleep(0.5)  # Python misses a signal that comes just as it starts to read
                process.send_signal(signal.SIGINT)
            else:
                os.write(keyboard, TABLE.encode() + b"\x04")
            assert process.wait(30) == (130 if interrupted else 0)
        finally:
            os.close(keyboard)
            os.close(terminal)


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "d.csv", "y ~ x", "--weights", "x", "--weights=id"],
        ["fit", "d.csv", "y ~ x", "-o", "a.json", "--output", "b.json"],
        ["fit", "d.csv", "y ~ x", "--solver", "sgd", "--standardize", "--no-standardize"],
        ["predict", "m.json", "d.csv", "--level", "0.8", "--level", "0.9"],
        ["inspect", "d.csv", "--footer", "1", "--footer", "2"],
    ],
)
def test_a_repeated_option_is_refused(arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2 and "is given 2 times" in result.output
