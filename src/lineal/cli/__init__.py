"""The `lineal` command."""

import atexit
import gc
import os
import signal
import sys
import warnings

import click

from lineal.cli.commands import app
from lineal.errors import LinealError, LinealWarning, printable


def main() -> None:
    # Collecting during imports, and at exit, costs a tenth of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Polars' allocator keeps freed buffers in each thread's arena, so a long read would creep up.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    # Unwind on a kill too, so that no half-written file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # started with it closed
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
        getattr(sys, name).reconfigure(errors="backslashreplace")
    warnings.simplefilter("always", LinealWarning)
    warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
    try:
        try:  # Click's own `main` would give status 1 for an interrupt, and for a closed pipe
            with app.make_context("lineal", sys.argv[1:] or ["--help"]) as context:
                app.invoke(context)
        finally:
            sys.stdout.flush()
    except click.exceptions.Exit:  # after the help or the version
        sys.exit(0 if sys.argv[1:] else 2)
    except click.UsageError as error:
        error.show()
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (LinealError, OSError, MemoryError) as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes it again
        if not isinstance(error, BrokenPipeError):
            lines = (str(error) or "There is not enough memory.").split("\n")
            print("Error:", "\n".join(map(printable, lines)), file=sys.stderr, flush=True)
            sys.exit(2)
