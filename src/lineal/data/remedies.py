"""Turns the first fault of a table into one remedy for all of them, by trying it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl

from lineal.data.batch import Batch, BatchSource, ColumnType, clean_label
from lineal.data.closing import Closing, Lined, find_closing
from lineal.data.faults import (
    FEW_WORDS,
    BadCell,
    Fault,
    MissingCodes,
    Strays,
    TotalRow,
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
    """Rewrites the fault's message. This reads the table again, in bounded memory."""
    options, sentences = readers[0].options, [fault.problem]
    advised: dict[str, object] = {}
    endings = [_ending(reader, rehearse) for reader in readers]
    footers = {ending.reader.options.footer for ending in endings}
    mended = [ending.reader for ending in endings]
    outcome = endings[0].outcome if len(readers) == 1 else None
    outcome = outcome or _tried(rehearse, mended if footers != {options.footer} else None)
    ended = next((ending for ending in endings if ending.sentences), None)
    if ended:
        sentences += [each for each in ended.sentences if each != fault.problem]
        if len(footers) == 1:
            advised["footer"] = ended.reader.options.footer
        else:
            sentences.append("The files do not all end alike, so delete such lines from each.")
    refusal, codes = outcome.refusal, list[str]()
    if isinstance(refusal, MissingCodes) and refusal.codes:
        codes = [*refusal.codes]
        sentences.append(refusal.problem)
    hopeless = _hopeless(outcome)
    if sum(each.count for each in outcome.strays.values()) > isinstance(fault, BadCell):
        counts = "have" if outcome.is_whole else "have at least"
        sentences.append(f"The columns in use {counts} {describe_strays(outcome.strays)}.")
    repeats = isinstance(refusal, Fault) and refusal.problem == fault.problem
    if not ended or repeats or (isinstance(fault, BadCell) and fault.column in outcome.strays):
        sentences.append(fault.advice)
    elif isinstance(fault, BadCell):
        fault.is_word = False  # it stands in a closing line, and says nothing of its column
    if hopeless:
        sentences.append(f"Most cells of {listed(map(quoted, hopeless))} are like that.")
    elif outcome.strays and not options.path:
        sentences.append(_in_memory(outcome))
    elif outcome.strays and not options.stray:
        words = _markers(outcome)
        advised |= {} if words else {"stray": "missing"}
        codes = [*words, *codes]
    if codes:
        advised["na"] = [*sorted(options.missing_markers), *codes]
    if advised:
        sentences.append(_sentence(advised))
    if refusal and not repeats and not getattr(refusal, "codes", ()):
        sentences.append(f"There is another fault too. {refusal}")
    fault.args = (" ".join(filter(None, sentences)),)


def _sentence(advised: Mapping[str, object]) -> str:
    aims = []
    if "footer" in advised:
        aims.append("skip the lines that are not data")
    if advised.keys() - {"footer"}:
        aims.append("read such cells as missing")
    return f"To {' and '.join(aims)}, give {file_options(advised)}."


@dataclass
class _Ending:
    reader: Reader  # with the footer that the file needs
    sentences: list[str] = field(default_factory=list)
    outcome: _Outcome | None = None


def _ending(reader: Reader, rehearse: Rehearse) -> _Ending:
    """Takes notes or a second table off a file, and then any totals that this lays bare."""
    ending, source = _Ending(reader), reader.source.file
    if not isinstance(source, Lined):
        return ending

    def skip(footer: int, sentence: str) -> None:
        options = replace(reader.options, footer=footer)
        ending.reader = Reader(reader.source.with_file(source.with_footer(footer)), options)
        ending.sentences.append(sentence)

    if closing := find_closing(source):
        footer = source.footer_from(closing.place)
        skip(footer, _closing_sentence(closing, footer))
    while True:
        ending.outcome = _tried(rehearse, [ending.reader])
        total = ending.outcome.refusal
        if not isinstance(total, TotalRow) or total.footer <= (ending.reader.options.footer or 0):
            return ending
        skip(total.footer, total.problem)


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
