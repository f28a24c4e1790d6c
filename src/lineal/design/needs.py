"""What a row needs of its own cells, and what it takes from another row through lag or diff."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from lineal.design.design import Design
from lineal.formula import functions
from lineal.formula.parser import Node


class Lack(IntEnum):
    """Why a lag or a difference has no value. Where several reasons hold, the last counts."""

    NONE = 0
    UNDEFINED = 1
    MISSING = 2
    EARLIER_ROW = 3


def lack_key(shift: Node) -> str:
    """Returns the name, which no column has, under which a batch holds each row's `Lack`."""
    return f"\0lack of {shift.text}"


class Needs(NamedTuple):
    columns: list[str]  # that stand outside every lag and diff
    shifts: list[Node]  # the outermost


def needs_of(expressions: Iterable[Node], design: Design) -> Needs:
    names = dict.fromkeys(name for each in expressions for name in functions.reads(each))
    shifts = {shift.text: shift for shift in design.shifts if shift.text in names}
    return Needs([name for name in names if name not in shifts], [*shifts.values()])


def needs_of_prediction(design: Design) -> Needs:
    columns, shifts = needs_of((*design.variables, *design.offsets), design)
    ordering = ordering_columns(design) if shifts else []
    return Needs([*columns, *design.absorbed_columns, *ordering], shifts)


def fitted_shifts(design: Design) -> list[Node]:
    """Returns the lags that a fitted row must have. The condition is judged whatever it lacks."""
    if not design.shifts:
        return []
    return needs_of((design.target, *design.variables, *design.offsets), design).shifts


def ordering_columns(design: Design) -> list[str]:
    return [name for name in (design.time, design.panel) if name is not None]
