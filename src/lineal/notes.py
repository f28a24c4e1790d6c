"""What a user must know of a result, and why something cannot be had."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lineal.errors import warn


@dataclass(frozen=True, slots=True)
class Note:
    """A sentence for people, and a code for programs. A warning is also raised as one."""

    code: str
    severity: Literal["warning", "remark"]
    text: str

    @classmethod
    def warning(cls, code: str, text: str) -> "Note":
        return cls(code, "warning", text)

    @classmethod
    def remark(cls, code: str, text: str) -> "Note":
        return cls(code, "remark", text)


def by_severity(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Puts the warnings first, and otherwise keeps the order."""
    return tuple(sorted(notes, key=lambda note: note.severity != "warning"))


def warn_of_notes(notes: Iterable[Note]) -> None:
    """Issues a `LinealWarning` for each note that is a warning."""
    for note in notes:
        if note.severity == "warning":
            warn(note.text)


@dataclass(frozen=True, slots=True)
class Unavailable:
    """Stands in for a value that a method cannot give. It is false, so `if value:` tells."""

    reason: str  # a clause, such as "a penalised fit has no leverage"

    def __bool__(self) -> Literal[False]:
        return False
