"""Turns the first fault of a table into one remedy for all of them, by trying it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl

from lineal.data.batch import Batch, BatchSource, ColumnType, clean_label
from lineal.data.closing import TOTALS, Closing, Lined, find_closing
from lineal.data.faults import (
    FEW_WORDS,
    BadCell,
    Fault,
    MissingCodes,
    Strays,
    TotalRow,
    as_is_advice,
    describe_strays,
)
from lineal.data.reader import Reader
from lineal.errors import LinealError, counted, file_options, listed, quoted

_LONGEST_MARKER = 40


class Trial(BatchSource, Protocol):
    """A table that reads stray cells as missing, and counts them."""

    readers: Sequence[Reader]
    strays: dict[str, Strays]


# Makes a trial of the same table or of other readers, and types the columns that are in use.
Rehearse = Callable[[Sequence[Reader] | None], tuple[Trial, Mapping[str, ColumnType]]]


@dataclass
class _Outcome:
    """What a trial has shown."""

    trial: Trial
    types: Mapping[str, ColumnType]
    strays: Mapping[str, Strays] = field(default_factory=dict)
    values: dict[str, int] = field(default_factory=dict)  # how many each column has
    refusal: LinealError | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it read every row. Totals and codes are judged only then."""
        return self.refusal is None or isinstance(self.refusal, TotalRow | MissingCodes)


def advise(fault: Fault, readers: Sequence[Reader], rehearse: Rehearse) -> None:
    """Rewrites the fault's message: every finding once, one remedy, and then `as_is`.

    This reads the table again, in bounded memory.
    """
    options = readers[0].options
    endings = [_ending(reader, rehearse) for reader in readers]
    mended = [ending.reader for ending in endings]
    ended = next((ending for ending in endings if ending.findings), None)
    outcome = endings[0].outcome if len(readers) == 1 else None
    outcome = outcome or _tried(rehearse, mended if ended else None)
    refusal = outcome.refusal
    repeats = isinstance(refusal, Fault) and refusal.problem == fault.problem
    is_stray = isinstance(fault, BadCell) and fault.column in outcome.strays
    remains = not ended or repeats or is_stray  # once the closing lines are skipped

    findings, remedies = list[Fault](), list[str]()
    advised: dict[str, object] = {}
    counts = _stray_counts(outcome, told=is_stray)
    if remains:
        problem = f"{fault.problem} {counts}".strip() if is_stray else fault.problem
        findings.append(Fault(problem, fault.advice, fault.suspect))
    elif isinstance(fault, BadCell):
        fault.is_word = False  # it stands in a closing line, and says nothing of its column
    if ended:
        first, *others = ended.findings
        if not remains and not first.suspect:
            first = Fault(f"{fault.problem} {first.problem}", suspect=fault.suspect)
        findings += [first, *others]
        fault.footers = [reader.options.footer for reader in mended]
        if len(set(fault.footers)) == 1:
            advised["footer"] = fault.footers[0]
        else:
            remedies.append("The files do not all end alike, so delete such lines from each.")
    if counts and not is_stray:
        findings.append(Fault(counts))

    markers = list[str]()
    if outcome.strays and not _hopeless(outcome):
        if not options.path:
            remedies.append(_in_memory(outcome))
        elif not options.stray and not (markers := _markers(outcome)):
            advised["stray"] = "missing"
    if isinstance(refusal, MissingCodes) and refusal.codes:
        markers += refusal.codes
        findings.append(Fault(refusal.problem, suspect=refusal.suspect))
    elif refusal and not repeats:
        findings.append(refusal if isinstance(refusal, Fault) else Fault(str(refusal)))
    if markers:
        advised["na"] = [*sorted(options.missing_markers), *markers]
    if advised:
        remedies.append(_remedy(advised))
    fault.args = (_message(findings, remedies),)


def _message(findings: Sequence[Fault], remedies: Sequence[str]) -> str:
    """Makes a paragraph of one finding, and gives several a line each."""
    lines = [f"{each.problem} {each.advice}".strip() for each in findings]
    closing = filter(None, [*remedies, as_is_advice(each.suspect for each in findings)])
    if len(lines) == 1:
        return " ".join([*lines, *closing])
    heading = f"The data has {len(lines)} problems."
    return "\n".join([heading, *(f"- {line}" for line in lines), *closing])


def _stray_counts(outcome: _Outcome, told: bool) -> str:
    """Counts the stray cells, unless the only one has been `told` of."""
    sentences = []
    if sum(each.count for each in outcome.strays.values()) > told:
        have = "have" if outcome.is_whole else "have at least"
        sentences.append(f"The columns in use {have} {describe_strays(outcome.strays)}.")
    if hopeless := _hopeless(outcome):
        sentences.append(f"Most cells of {listed(map(quoted, hopeless))} are like that.")
    return " ".join(sentences)


def _remedy(advised: Mapping[str, object]) -> str:
    aims = []
    if "footer" in advised:
        aims.append("skip the lines that are not data")
    if advised.keys() - {"footer"}:
        aims.append("read such cells as missing")
    return f"To {' and '.join(aims)}, give {file_options(advised)}."


@dataclass
class _Ending:
    reader: Reader  # with the footer that the file needs
    findings: list[Fault] = field(default_factory=list)
    outcome: _Outcome | None = None


def _ending(reader: Reader, rehearse: Rehearse) -> _Ending:
    """Takes notes or a second table off a file, and then any totals that this lays bare."""
    ending, source = _Ending(reader), reader.source.file
    if not isinstance(source, Lined):
        return ending

    def skip(footer: int, finding: Fault) -> None:
        ending.reader = with_footer(reader, footer)
        ending.findings.append(Fault(finding.problem, suspect=finding.suspect))

    if closing := find_closing(source):
        footer = source.footer_from(closing.place)
        total = _tried(rehearse, [reader]).refusal if closing.content == TOTALS else None
        if isinstance(total, TotalRow) and total.footer >= footer:
            skip(total.footer, total)  # which says more than the look of the line does
        else:
            skip(footer, Fault(_closing_sentence(closing, footer)))
    while True:
        ending.outcome = _tried(rehearse, [ending.reader])
        total = ending.outcome.refusal
        if not isinstance(total, TotalRow) or total.footer <= (ending.reader.options.footer or 0):
            return ending
        skip(total.footer, total)


def with_footer(reader: Reader, footer: int | None) -> Reader:
    """Returns a reader of the same file, without this many lines at its end."""
    if footer is None or not isinstance(file := reader.source.file, Lined):
        return reader
    source = reader.source.with_file(file.with_footer(footer))
    if len(source.header) == len(reader.source.header):
        source.header = reader.source.header  # which `inspect` has made distinct
    return Reader(source, replace(reader.options, footer=footer))


def _closing_sentence(closing: Closing, footer: int) -> str:
    return (
        f"From {closing.place.within_source} to its end ({counted(footer, 'line')}), "
        f"{closing.place.source} seems to hold {closing.content}."
    )


def _count_values(batch: Batch) -> dict[str, int]:
    return {name: int((~np.isnan(values)).sum()) for name, values in batch.numbers.items()}


def _tried(rehearse: Rehearse, readers: Sequence[Reader] | None) -> _Outcome:
    outcome = _Outcome(*rehearse(readers))
    try:
        for counts in outcome.trial.map(outcome.types, _count_values, fitting=True):
            outcome.values |= {n: outcome.values.get(n, 0) + each for n, each in counts.items()}
    except LinealError as refusal:
        outcome.refusal = refusal
    outcome.strays = outcome.trial.strays
    return outcome


def _hopeless(outcome: _Outcome) -> list[str]:
    """Returns the columns that are not numbers with some strays, but something else."""
    return [
        name
        for name, strays in outcome.strays.items()
        if strays.count > (values := outcome.values.get(name, 0))
        and len(strays.words) > (FEW_WORDS if values else 1)
    ]


def _words(outcome: _Outcome) -> list[str]:
    """Returns all the distinct stray cells if they are few and can be typed, or else none."""
    words = sum(outcome.strays.values(), Strays()).words
    typable = all(word.isprintable() and len(word) <= _LONGEST_MARKER for word in words)
    return [*words] if outcome.is_whole and typable and len(words) <= FEW_WORDS else []


def _markers(outcome: _Outcome) -> list[str]:
    """Returns the words for `na`, or none if they are amounts, or values of another column."""
    words = list(dict.fromkeys(word.strip() for word in _words(outcome)))
    if any(character.isdigit() for word in words for character in word):
        return []
    labels = {name: kind for name, kind in outcome.types.items() if kind.kind == "label"}
    if words and labels and any(outcome.trial.map(labels, partial(_has_label, words))):
        return []
    return words


def _has_label(words: Sequence[str], batch: Batch) -> bool:
    cleaned = set(map(clean_label, words))
    return any(not cleaned.isdisjoint(labels.values) for labels in batch.labels.values())


def _in_memory(outcome: _Outcome) -> str:
    """Words a remedy for a frame. NA keeps whole numbers in text from being taken for codes."""
    names, lead = list(outcome.strays), "To read such cells as missing,"
    reader = outcome.trial.readers[0]
    if any(reader.source.native_type(reader.find(name)) for name in names):
        return f"{lead} set them to null."
    columns = ", ".join(map(repr, names))
    if words := _words(outcome):
        return (
            f"{lead} write 'NA' in them: data.replace({dict.fromkeys(names, words)}, 'NA') in "
            f"pandas or Dask, or data.with_columns(pl.col({columns}).replace({words}, 'NA')) in "
            "Polars."
        )
    if not outcome.trial.is_spread and all(_is_plain(reader, n, outcome) for n in names):
        return (
            f"{lead} convert the columns: data[{names}] = data[{names}].apply(pd.to_numeric, "
            f"errors='coerce') in pandas, or data.with_columns(pl.col({columns}).str.strip_chars()"
            ".cast(pl.Float64, strict=False)) in Polars."
        )
    return (
        f"{lead} set them to null, or save the table as CSV and read it with "
        "lineal.File(path, stray='missing')."
    )


def _is_plain(reader: Reader, name: str, outcome: _Outcome) -> bool:
    """Whether a plain conversion would keep every value, as it would not keep $5 or 1,234."""
    texts = (text for _, text in reader.source.texts(reader.find(name)))
    plain = sum(text.cast(pl.Float64, strict=False).drop_nans().count() for text in texts)
    return outcome.types[name].kind == "number" and plain == outcome.values.get(name)
