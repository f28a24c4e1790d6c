"""Writes the fit that a search ends in, as Python and as a command."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from lineal.data.opening import names_files
from lineal.data.options import File


def _literal(value: object) -> str:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        given = ", ".join(f"{name}={_literal(each)}" for name, each in _changed(value).items())
        return f"lineal.{type(value).__name__}({given})"
    if isinstance(value, str) and '"' not in value and "'" not in value:
        return f'"{repr(str(value))[1:-1]}"'
    return repr(value)


def _changed(settings: Any) -> dict[str, Any]:
    """Returns the fields of a dataclass that are not at their defaults."""
    fields = (each for each in dataclasses.fields(settings) if each.init)
    found = ((each, getattr(settings, each.name)) for each in fields)
    return {each.name: value for each, value in found if value != each.default}


def python_call(formula: str, options: Mapping[str, Any]) -> str:
    """Writes the call. The table is `data`, so that a saved model holds no path."""
    given = (f"{name}={_literal(value)}" for name, value in options.items())
    return f"lineal.fit({', '.join(['data', _literal(formula), *given])})"


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if dataclasses.is_dataclass(value):
            yield from (flag, type(value).__name__.lower(), *_flags(_changed(value)))
        elif isinstance(value, bool):
            yield flag if value else f"--no-{flag[2:]}"
        elif name == "names":
            yield from (flag, ",".join(value))
        else:
            for each in value if isinstance(value, list | tuple | frozenset) else [value]:
                yield from (flag, str(each))


def shell_command(data: Any, formula: str, options: Mapping[str, Any]) -> str:
    """Writes the command. The table is DATA, with the flags by which it was read."""
    reading = _changed(data) if names_files(data) and isinstance(data, File) else {}
    reading.pop("path", None)
    return shlex.join(["lineal", "fit", "DATA", formula, *_flags(options), *_flags(reading)])
