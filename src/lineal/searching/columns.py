"""Which of a table's columns a search may use."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lineal.data.kinds import nearly_unique
from lineal.data.table import Table
from lineal.design.binding import Formula, bind
from lineal.design.code_columns import code_type
from lineal.design.design import Design
from lineal.design.key_columns import check_time
from lineal.design.row_names import has_id_name
from lineal.errors import LinealError, listed, option, quoted
from lineal.estimators.estimator import most_terms
from lineal.formula.parser import spelled
from lineal.notes import Note

MOST_LEVELS = 3000  # of all the categories together, since the final fit holds levels by levels
_TINY = 1e-140  # the squares of smaller differences underflow
_TIME_NAME = re.compile(
    r"(?i)(?:.*[\W_])?(?:t|time|trend|period|step|year|yr|quarter|month|week|day|hour)s?(?:[\W_].*)?"
)
_LEFT_OUT = ", so the search leaves it out."


@dataclass(frozen=True)
class Roles:
    """The columns that a search's options name."""

    exclude: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()
    time: str | None = None
    groups: str | None = None
    weights: str | None = None


@dataclass(frozen=True)
class Bound:
    """A search's target and candidates, bound to the columns of a table."""

    design: Design  # of the target on every candidate, with the types of all the columns to read
    roles: Roles  # as the design spells them
    notes: list[Note]

    def is_exempt(self, name: str) -> bool:
        """Whether a column may count the rows, or rise with the target, as time does."""
        named = name in self.roles.trust or name == self.roles.time
        return named or self.design.types[name].kind == "date" or bool(_TIME_NAME.fullmatch(name))


def left_side(table: Table, target: str) -> str:
    """Spells the target, which is a column's name or else a left side, for a formula."""
    if table.has(target):
        return spelled(target)
    if "~" in target:
        raise LinealError(
            f"The search finds the right side itself. Give only the target, such as "
            f"{quoted(target.partition('~')[0].strip() or 'price')}, and leave columns out with "
            f"{option('exclude')}."
        )
    return target if "(" in target or "`" in target else spelled(target)


def _refuse_target_in_role(table: Table, left: str, roles: Roles) -> None:
    targets = {table.position(name) for name in Formula.of(f"{left} ~ 1", True).columns} - {None}
    named = [("time", roles.time), *(("trust", name) for name in roles.trust)]
    for role, name in named:
        if name and table.position(name) in targets:
            raise LinealError(
                f"{option(role)} names {quoted(name)}, which is the target. Name another column, "
                "or leave the option out."
            )


def bound_columns(table: Table, left: str, roles: Roles, where: str | None) -> Bound:
    """Types every column that a dot would stand for, less those that the options set aside."""
    _refuse_target_in_role(table, left, roles)
    excluded = {table.position(name) for name in roles.exclude}
    reserved = [*roles.exclude, *filter(None, [roles.groups])]
    for name in roles.trust:
        if table.position(name) in {table.position(each) for each in reserved}:
            raise LinealError(f"{quoted(name)} is both trusted and left out. Name it only once.")
    named = list(roles.trust)
    if roles.time and roles.time != roles.groups and table.position(roles.time) not in excluded:
        named.append(roles.time)
    formula = Formula.of(" + ".join([f"{left} ~ .", *map(spelled, named)]), True)
    design, texts = bind(formula, table, roles.weights, reserved, where=where)
    if design.shifts:
        raise LinealError("A search takes no lag or diff. Add that as a column of the table.")
    types = dict(design.types)
    if roles.groups and roles.groups not in types:
        kind = table.column_type(roles.groups, "factor")
        types[roles.groups] = code_type(table, roles.groups, kind)
    if roles.time and roles.time not in types:
        types[roles.time] = table.column_type(roles.time, "number")
    design = replace(design, types=types, fills={})
    check_time(replace(design, time=roles.time), table)
    # The table's own notes come with the final fit.
    own = (text.partition(", so . leaves it out.") for text in texts)
    notes = [Note.warning("columns", reason + _LEFT_OUT) for reason, dot, _ in own if dot]
    return Bound(design, roles, notes)


def most_levels() -> int:
    """Returns how many levels the categories may have in all."""
    return min(MOST_LEVELS, most_terms() // 2)


def usable_columns(
    bound: Bound, rows: pl.DataFrame, levels: Mapping[str, int], counters: Collection[str]
) -> tuple[list[str], list[Note]]:
    """Returns the candidates that the sample leaves, and notes on the others.

    `levels` counts each column's in the whole table, and `counters` equal the row's number.
    """
    reasons: dict[str, str] = {}
    names = bound.design.inputs
    for name in names:
        column = rows[name]
        distinct, filled = column.drop_nulls().n_unique(), len(column) - column.null_count()
        is_label = bound.design.types[name].kind == "label"
        if column.n_unique() == 1:
            reasons[name] = "constant" if filled else "empty"
        elif column.dtype == pl.Float64 and 0 < np.ptp(column.drop_nulls().to_numpy()) < _TINY:
            raise LinealError(
                f"Column {quoted(name)} varies by under {_TINY:g}, too little for a search. "
                f"Rescale it, or leave it out with {option('exclude', name)}."
            )
        elif bound.is_exempt(name) and not is_label:
            continue
        elif name in counters and names[1:]:
            reasons[name] = "only a count of the rows"
        elif name not in bound.roles.trust and nearly_unique(distinct, filled):
            whole = column.dtype == pl.Float64 and (column == column.round()).all()
            if is_label or (whole and has_id_name(name)):
                reasons[name] = "an identifier, nearly unique for each row"
    labels = (name for name in names if bound.design.types[name].kind == "label")
    sizes = {name: levels[name] for name in labels if name not in reasons}
    while sum(sizes.values()) > most_levels():
        del sizes[largest := max(sizes, key=sizes.__getitem__)]
        reasons[largest] = f"a category that takes the table past {most_levels():,} levels"
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    notes = [
        Note.warning(
            "columns",
            f"{'Each of ' if found[1:] else ''}{listed(map(quoted, found))} is {reason}{_LEFT_OUT}",
        )
        for reason, found in by_reason.items()
    ]
    return [name for name in names if name not in reasons], notes
