"""The `lineal` command."""

import atexit
import gc
import os
import signal
import sys
import warnings

from lineal.errors import LinealError, LinealWarning, printable


def main() -> None:
    gc.set_threshold(
        200_000
    )  # collecting during imports, and at exit, costs a tenth of a small job
    atexit.register(gc.freeze)
    # Polars' allocator keeps freed buffers in each thread's arena, so a long read would creep up.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    from lineal.cli.commands import app

    # Unwind on a kill too, so that no half-written file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # started with it closed
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
        getattr(sys, name).reconfigure(errors="backslashreplace")
    warnings.simplefilter("always", LinealWarning)
    warnings.showwarning = lambda message, *_, **__: print(f"Note: {message}", file=sys.stderr)
    try:
        try:
            app(prog_name="lineal")
        except SystemExit as stop:
            if isinstance(stop.__context__, BrokenPipeError):  # Typer makes that a failure
                raise stop.__context__ from None
            raise
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LinealError, OSError, MemoryError) as error:
        lines = (str(error) or "There is not enough memory.").split("\n")
        print("Error:", "\n".join(map(printable, lines)), file=sys.stderr, flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)
