"""Which files a path, a glob or a folder stands for, and what their folders' names say of them."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from urllib.parse import unquote

from lineal.errors import LinealError, listed, printable, quoted

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_PACKED = re.compile(r"\.(gz|bz2|xz|zst|zip)$")
_ABOUT = re.compile(
    r"(?i)(read_?me|licen[cs]e|codebook)(\.(txt|md|rst))?|.*\.(md|rst|pdf|docx?|html?|names)"
)
_WILDCARD = re.compile(r"[*?[]")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def tables_among(names: Iterable[str]) -> list[str]:
    """Leaves out what writers keep beside their tables: hidden files, markers and documentation."""
    return [
        name
        for name in names
        if not any(map(_is_hidden, PurePath(name).parts))
        and not _ABOUT.fullmatch(PurePath(name).name)
    ]


def files_of(given: str) -> list[str]:
    """Expands a glob or a folder. A path that exists is never taken for a glob."""
    root = _root(given)
    if os.path.lexists(given):
        return _in_folder(given) if given != "-" and Path(given).is_dir() else [given]
    _refuse_a_versioned_table(root)
    found = []
    for match in sorted(glob.glob(given, recursive=True)):  # noqa: PTH207
        path = Path(match)
        *folders, name = path.parts[len(root.parts) :] or ("",)
        # A file such as _old.csv is the user's own; _SUCCESS and _temporary are not.
        unsure = [*folders, name] if path.is_dir() or not path.suffix else folders
        if any(_is_hidden(part) for part in unsure) and not _asks_for_hidden(given, root):
            continue
        found += _in_folder(match, may_be_empty=True) if path.is_dir() else [match]
    return list(dict.fromkeys(found)) or [given]


def _asks_for_hidden(pattern: str, root: Path) -> bool:
    return any(map(_is_hidden, Path(pattern).parts[len(root.parts) :]))


def _root(given: str) -> Path:
    """Returns the folder that the user named, below which all is found."""
    path = Path(given)
    if os.path.lexists(given):
        return path if path.is_dir() else path.parent
    return Path(*itertools.takewhile(lambda part: not _WILDCARD.search(part), path.parts[:-1]))


def _refuse_a_versioned_table(folder: Path) -> None:
    for log, kind in _TABLE_LOGS.items():
        if os.path.lexists(folder / log):
            raise LinealError(
                f"{printable(str(folder))} is a {kind} table, whose files may hold deleted rows. "
                "Open it with its own library, and pass the Arrow dataset or stream that it gives."
            )


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link to a folder above it
        return
    _refuse_a_versioned_table(folder)
    for entry in folder.iterdir():
        if not _is_hidden(entry.name):
            yield from _walk(entry, above | {real}) if entry.is_dir() else [entry]


def _in_folder(folder: str, may_be_empty: bool = False) -> list[str]:
    """Lists a folder's tables, with part.10 after part.9."""
    name = printable(folder)
    try:
        below = tables_among(str(path.relative_to(folder)) for path in _walk(Path(folder)))
    except OSError as error:
        raise LinealError(f"Cannot read {printable(error.filename)}: {error.strerror}.") from None
    below.sort(key=_in_numeric_order)
    if not below and not may_be_empty:
        raise LinealError(f"The folder {name} holds no table. Check that the export finished.")
    endings = {Path(_PACKED.sub("", each.lower())).suffix: each for each in below}
    if len(kinds := [each for each in endings if not each[1:].isdigit()]) > 1:
        raise LinealError(
            f"The folder {name} holds files of several kinds, such as "
            f"{listed(quoted(endings[each]) for each in kinds)}. Name those to read, as in "
            f"'{name.rstrip('/')}/**/*{printable(Path(endings[max(kinds)]).suffix)}'."
        )
    return [str(Path(folder, each)) for each in below]


def _in_numeric_order(name: str) -> list[tuple[int, str]]:
    pieces = re.split("([0-9]+)", name)
    return [(int(piece) if i % 2 else 0, piece) for i, piece in enumerate(pieces)]


def partition_keys(given: Sequence[str], files: Sequence[str]) -> list[dict[str, str | None]]:
    """Returns what folders such as year=2024 say of each file, below the folder that all share."""
    if not any("=" in file for file in files):
        return [{}] * len(files)
    roots = [Path(os.path.abspath(_root(each))).parts for each in given]  # noqa: PTH100
    levels = zip(*roots, strict=False)
    shared = len(list(itertools.takewhile(lambda names: len({*names}) == 1, levels)))
    found = []
    for file in files:
        folders = Path(os.path.abspath(file)).parts[shared:-1]  # noqa: PTH100
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
        found.append({unquote(k): None if v == _NULL_KEY else unquote(v) for k, v in pairs})
    return found
