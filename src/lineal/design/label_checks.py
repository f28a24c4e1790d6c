"""What only the whole set of a column's labels can show."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from lineal.data import codes, distinct, spelling
from lineal.data.batch import ColumnType, case_twins, clean_label
from lineal.data.kinds import are_marked_numbers
from lineal.data.texts import Texts
from lineal.design.design import Design, title
from lineal.design.levels import MISSING_LEVEL
from lineal.errors import LinealError, file_option, listed, quoted
from lineal.formula.parser import spelled
from lineal.place import Place

_MISREAD_UTF8 = r"[Â-ô][^\x00-\x7fÀ-ÿ]"  # a leading byte and a following one, as Windows-1252


class LabelledRows(Protocol):
    """All that these checks ask of the rows."""

    takes_options: bool  # those of `File`

    @property
    def case(self) -> str | None:
        """What to do with labels that differ only in letter case, if the user has said."""

    def place_of_rarer(self, name: str, labels: Sequence[str]) -> Place | str:
        """Returns where the least common of some labels first stands."""


def label_notes(design: Design, table: LabelledRows) -> Iterator[str]:
    """Yields notes on the labels, and raises where they would make a wrong model."""
    design.check_references()
    kept: dict[str, list[str]] = {}
    for factor, levels in zip(design.factors, design.levels, strict=True):
        if len(levels) == 1:
            yield f"{title(factor)} is {quoted(levels[0])} in every row, so it explains nothing."
        name = factor.columns[0]
        levels = [level for level in levels if level != MISSING_LEVEL]
        kind = design.types[name]
        if kind.kind == "number" and (twins := codes.twins(kind.order or ())):
            raise LinealError(
                f"In {quoted(name)}, the codes {quoted(twins[0])} and {quoted(twins[1])} were "
                "read as one number, since the first batch had no such pair. Make the column "
                "categorical in every batch, or give all the files to lineal.fit."
            )
        if kind.kind != "label" or kind.order is not None:
            continue
        _refuse_garbled_twins(name, levels, table)
        if table.case is None:
            _refuse_case_twins(name, levels, table)
        if factor.kind == "name":
            yield from _number_notes(name, levels, table)
        for level in levels:
            if level.lower() in spelling.MISSING:
                kept.setdefault(level, []).append(name)
    for level, names in kept.items():
        remedy = f"pass {file_option('na', level)}" if table.takes_options else "set it to missing"
        yield (
            f"In {listed(map(quoted, dict.fromkeys(names)))}, {quoted(level)} is kept as a level. "
            f"If it means missing, {remedy}."
        )


def check_ids(name: str, ids: distinct.Values, kind: ColumnType, table: LabelledRows) -> None:
    """Refuses two spellings of one id of an effect, a cluster or a group. There may be millions."""
    if not isinstance(ids, Texts) or kind.order is not None:
        return
    if not ids.is_ascii and ids.has_match(_MISREAD_UTF8):
        _refuse_garbled_twins(name, ids, table)
    if table.case is None and ids.may_differ_in_case:
        places, caseless = distinct.numbered(ids.in_capitals())
        if len(caseless) < len(ids):
            twins = np.flatnonzero(np.bincount(places)[places] > 1)
            _refuse_case_twins(name, ids.take(twins), table)


def _refuse_garbled_twins(name: str, levels: Sequence[str], table: LabelledRows) -> None:
    """Refuses a level that rows in UTF-8 among rows in Windows-1252 have split in two."""
    foreign = {level for level in levels if not level.isascii()}
    for level in sorted(foreign):
        if (
            twin := clean_label(level.encode(errors="replace").decode("cp1252", "replace"))
        ) in foreign:
            raise LinealError(
                f"{table.place_of_rarer(name, (twin, level))}, column {quoted(name)}: "
                f"{quoted(twin)} is {quoted(level)} in another encoding, so the data mixes two. "
                "Save all of it as UTF-8."
            )


def _refuse_case_twins(name: str, levels: Sequence[str], table: LabelledRows) -> None:
    if twins := case_twins(levels):
        remedy = f"Say what they are with {file_option('case', 'merge')}, or keep."
        if not table.takes_options:
            remedy = "Spell them one way, or make the column categorical to keep both."
        raise LinealError(
            f"{table.place_of_rarer(name, twins)}, column {quoted(name)}: the labels "
            f"{quoted(twins[0])} and {quoted(twins[1])} differ only in letter case. {remedy}"
        )


def _number_notes(name: str, levels: Sequence[str], table: LabelledRows) -> Iterator[str]:
    given = spelling.filled(levels, frozenset())
    words = [level for level in given if not spelling.is_number(level)]
    if are_marked_numbers(given):
        marked = next(filter(spelling.has_unit, given))
        raise LinealError(
            f"{table.place_of_rarer(name, [marked])}, column {quoted(name)}: {quoted(marked)} is "
            "not a number. Take the unit or flag out of the cells. If the column is a category, "
            f"write factor({spelled(name)})."
        )
    if 2 * len(words) > len(given) or len(given) < 2:
        return
    written = spelled(name)
    if words:
        raise LinealError(
            f"{table.place_of_rarer(name, words[:1])}, column {quoted(name)}: "
            f"{quoted(words[0])} is not a number, and most other values are. Correct it or make it "
            f"missing. If the column is a category, write factor({written}) in the formula."
        )
    yield (
        f"{quoted(name)} holds numbers as text, and is fitted as {len(levels):,} categories. "
        f"Write I({written}) to fit it as a number, or factor({written}) to confirm this."
    )
