"""Runs a page of the manual as a reader would, in an empty folder that has `examples/`.

- A `python` or `sh` block is run. The `python` blocks of a page share their variables.
- The `text` block that follows it, with no prose between, is its whole output, with warnings and
  errors. There `...` stands for any text. A block that has none must print nothing.
- A block with `title="name"` is saved as that file.
- A block under the line `<!-- not run: the reason -->` is skipped.

`python tests/manual.py PAGE...` writes the true output under each block that shows another.
"""

import contextlib
import doctest
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import lineal

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(
    r"(?P<skipped><!-- not run: .+ -->\n+)?"
    r'^```(?P<language>\w+)(?: title="(?P<file>.+)")?\n(?P<code>(?s:.*?))^```\n'
    r"(?P<output>\n```text\n(?P<shown>(?s:.*?))^```\n)?",
    re.MULTILINE,
)
ENVIRONMENT = {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "COLUMNS": "100",
    "POLARS_TABLE_WIDTH": "100",
}
REFUSED = 2  # the command's exit status for bad input


class Example(NamedTuple):
    block: re.Match
    printed: str

    @property
    def shown(self):
        return self.block["shown"] or ""

    @property
    def is_true(self):
        shown, printed = rounded(self.shown), rounded(self.printed)
        return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


def rounded(text):
    """Cuts long numbers to ten digits, since the last ones vary with the processor."""
    return re.sub(r"(?=[\d.]{12})\d+\.\d+", lambda number: f"{float(number[0]):.10g}", text)


def run_python(code, variables):
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        warnings.simplefilter("always", lineal.LinealWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # as Python does for a library's
        warnings.showwarning = lambda text, kind, *_, **__: print(f"{kind.__name__}: {text}")
        try:
            exec(code, variables)
        except lineal.LinealError as error:
            print(f"LinealError: {error}")
    return printed.getvalue()


def run_shell(code):
    run = subprocess.run(
        ["sh", "-ec", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    assert run.returncode in (0, REFUSED), run.stdout
    return run.stdout


def run_page(text):
    """Returns each block that was run, with what it printed."""
    examples, variables = [], {"__name__": "page"}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, ENVIRONMENT),
    ):
        shutil.copytree(ROOT / "examples", "examples")
        for block in BLOCK.finditer(text):
            code, language = block["code"], block["language"]
            if block["file"]:
                Path(block["file"]).write_text(code, encoding="utf-8")
            elif language in ("python", "sh") and not block["skipped"]:
                printed = run_shell(code) if language == "sh" else run_python(code, variables)
                lines = printed.rstrip().splitlines()
                examples.append(Example(block, "".join(line.rstrip() + "\n" for line in lines)))
    return examples


def refresh(page):
    text = page.read_text(encoding="utf-8")
    for example in reversed(run_page(text)):
        if not example.is_true:
            start, end = example.block.end("code") + len("```\n"), example.block.end()
            output = f"\n```text\n{example.printed}```\n" if example.printed else ""
            text = text[:start] + output + text[end:]
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
