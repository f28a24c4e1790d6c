"""The error and the warning that users see, and the wording they share."""

import importlib
import numbers
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from types import FrameType, TracebackType
from typing import Any


class LinealError(ValueError):
    """The `ValueError` that bad input raises. Its message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Gives IPython the message below the caller's frames, without those of lineal."""
        entries, entry, shown = [], self.__traceback__, None
        while entry and _package(entry.tb_frame) != "lineal":
            entries.append(entry)
            entry = entry.tb_next
        for entry in reversed(entries):
            if _package(entry.tb_frame) != "IPython":
                shown = TracebackType(shown, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        bare = LinealError(str(self))  # which has no cause, with more frames to show
        formatter = sys.modules["IPython"].get_ipython().InteractiveTB
        return list(formatter.structured_traceback(type(self), bare, shown, tb_offset=0))


class LinealWarning(UserWarning):
    """The `UserWarning` for something that a script must not miss, such as dropped rows."""


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def warn(message: str) -> None:
    """Warn at the caller's line, however deep inside the package this is."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and _package(frame) == "lineal":
        frame, depth = frame.f_back, depth + 1
    warnings.warn(printable(message), LinealWarning, stacklevel=depth)


def printable(text: str) -> str:
    """Spell out control characters, so that a label cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: object) -> str:
    """A user's text, made safe and short enough for a message."""
    shown = str(text)
    return f"'{printable(shown if len(shown) <= 60 else shown[:57] + '...')}'"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _flag(name: str, value: object) -> str:
    flag = "--" + name.replace("_", "-")
    if value is True:
        return flag
    if value is False and name == "header":
        return "--no-header"
    if isinstance(value, list):
        return " ".join(_flag(name, each) for each in value)
    if isinstance(value, str) and not value.isalnum():
        value = "'" + value.replace("'", r"'\''") + "'"
    return f"{flag} {value}"


def option(name: str, value: object = None) -> str:
    """Spells an option of `fit` for both Python and the command line."""
    if value is None:
        return f"{name}= ({_flag(name, True)})"
    written = f'"{value}"' if isinstance(value, str) else value
    return f"{name}={written} ({_flag(name, value)})"


def file_option(name: str, value: object) -> str:
    """Spells an option of `lineal.File` for both the command line and Python."""
    return file_options({name: value})


def file_options(values: Mapping[str, object]) -> str:
    """Spells several, as in: --footer 2 --na a --na b (in Python, ...footer=2, na=["a", "b"])."""
    flags = " ".join(_flag(name, value) for name, value in values.items())
    arguments = ", ".join(f"{name}={_literal(value)}" for name, value in values.items())
    return f"{flags} (in Python, lineal.File(path, {arguments}))"


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return f'"{repr(value)[1:-1]}"' if isinstance(value, str) and '"' not in value else repr(value)


def suggestion(name: str, known: Sequence[str]) -> str:
    """' Did you mean ...?' for the nearest known name, or nothing."""
    import difflib

    spellings = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), spellings, n=1)
    return f" Did you mean {quoted(spellings[near[0]])}?" if near else ""


def data_changed() -> LinealError:
    """Returns the error for a source whose second pass differs from its first."""
    return LinealError("The data gave other rows when it was read again. Collect or save it first.")


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LinealError(
            f"This needs {module}, which could not be imported ({error}). Install lineal[{extra}]: "
            f'in a copy of the project, pip install ".[{extra}]".'
        ) from None


def check_whole(option: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise LinealError(f"{option} is {quoted(value)}; give a whole number from {least}.")


def check_choice(option: str, value: object, choices: Sequence[object]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise LinealError(f"{option} is {quoted(value)}; it must be one of {allowed}.")
