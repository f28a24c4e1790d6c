"""Tells a file's format from its first bytes, whatever its name, and opens it."""

import re
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from lineal.data import excel
from lineal.data.csv.delimited import Delimited
from lineal.data.csv.text import TextFile
from lineal.data.formats import packing
from lineal.data.options import File
from lineal.data.source import Source
from lineal.errors import LinealError

_HEAD_BYTES = 1024
_MOST_PACKINGS = 2  # one inside the other


class _Given(NamedTuple):
    path: Path
    name: str
    options: File
    wanted: Collection[str]
    cleanup: ExitStack


class _Format(NamedTuple):
    signature: bytes
    name: str
    how: Callable[[_Given], Source] | str  # to open it, or what the user can do instead
    is_text: bool = False  # and so is read while it is unpacked


def _delimited(given: _Given) -> Source:
    return Delimited(given.path, given.name, given.options, given.wanted)


def _workbook(given: _Given) -> Source:
    return excel.open_sheet(given.path, given.name, given.options, given.wanted)


def _parquet(given: _Given) -> Source:
    from lineal.data.formats.parquet import Parquet

    return Parquet(given.path, given.name)


def _arrow(given: _Given) -> Source:
    from lineal.data.formats.arrow import ArrowFile

    return ArrowFile(given.path, given.name)


def _json_lines(given: _Given) -> Source:
    from lineal.data.formats.json_lines import JsonLines

    return JsonLines(given.path, given.name, given.options, given.cleanup)


def _arff(given: _Given) -> Source:
    from lineal.data.formats.arff import Arff, is_arff

    # Its opening comments may run to any length, and other text may begin with % too.
    file = TextFile(given.path, given.name, given.options.encoding, 1)
    return Arff(file, given.cleanup) if is_arff(file) else _delimited(given)


def _statistical(extension: str) -> Callable[[_Given], Source]:
    def opened(given: _Given) -> Source:
        from lineal.data.formats.statistical import Statistical

        return Statistical(extension, *given)

    return opened


def _load(how: str) -> str:
    return f"Load it with {how}, and pass the table or save it as CSV or Parquet."


_FROM_R = "In R, load it and save the table with write.csv or arrow::write_parquet."
_QUERY = (
    "In Python, pass a cursor, as in {}.connect(path).execute('select * from t'); or export CSV."
)
_UNPACK = "Unpack it, and name the file or the folder to read."
_EXPORT = "Get the table as CSV, Parquet or a workbook."
_SAS = rb"\0{12}\xc2\xea\x81"
_START = rb"(\xef\xbb\xbf)?\s*"
_NOTES = rb"((#|//|```)[^\n]*\n\s*)*"  # which JSON lines are then told not to have

# The first that fits. Each has to rule out a text file whose first column is named PAR1 or ORC.
_FORMATS = (
    _Format(rb"PK\x03\x04|\xd0\xcf\x11\xe0", "a workbook", _workbook),
    _Format(rb"PAR1(?![\t\r\n -~])", "a Parquet file", _parquet),
    _Format(rb"ARROW1\0\0|\xff{4}...\0", "an Arrow file", _arrow),
    _Format(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", "a Stata file", _statistical("dta")),
    _Format(rb"\$FL[23]@\(#\)", "an SPSS file", _statistical("sav")),
    _Format(rb".{40}ASCII SPSS PORT FILE", "an SPSS portable file", _statistical("por")),
    _Format(_SAS + rb"\x60", "a SAS file", _statistical("sas7bdat")),
    _Format(rb"HEADER RECORD\*{7}LIB", "a SAS transport file", _statistical("xport")),
    _Format(_START + _NOTES + rb'\{[ \t]*["}]', "a file of JSON lines", _json_lines, is_text=True),
    _Format(_START + rb'\{\s*"', "a JSON document", _load("pandas.read_json")),
    _Format(_START + rb'\[\s*(\{\s*"|\[\s*["0-9-])', "a JSON array", _load("pandas.read_json")),
    _Format(_SAS + rb"\x63", "a SAS catalog of formats", "Name the .sas7bdat file beside it."),
    _Format(rb"\*\*COMPRESSED\*\*", "a SAS CPORT file", "In SAS, unpack it with PROC CIMPORT."),
    _Format(rb"FEA1\0", "a Feather file of version 1", _load("R's feather package")),
    _Format(rb"RD[XAB][23]\n", "an RData file", _FROM_R),
    _Format(rb"X\n\0\0\0[\x02\x03]", "an RDS file", _FROM_R),
    _Format(rb"MATLAB [57]\.[0-9] MAT-file", "a MATLAB file", _load("scipy.io.loadmat")),
    _Format(rb"\x89HDF\r\n", "an HDF5 file", _load("pandas.read_hdf or h5py")),
    _Format(rb"CDF[\x01\x02\x05]", "a NetCDF file", _load("xarray")),
    _Format(rb"SQLite format 3\0", "an SQLite database", _QUERY.format("sqlite3")),
    _Format(rb".{8}DUCK..\0\0", "a DuckDB database", _QUERY.format("duckdb")),
    _Format(rb"\0\x01\0\0Standard (Jet|ACE)", "an Access database", _EXPORT),
    _Format(rb"\x93NUMPY", "a NumPy array", "Load it with numpy.load, and pass the array."),
    _Format(
        rb"\x80[\x02-\x05]",
        "a pickle",
        "Opening one can run any code. If you trust it, load it yourself and pass the table.",
    ),
    _Format(rb"ORC(?![\t\r -~]|\n[\t\r\n -~]*\Z)", "an ORC file", _load("pyarrow.orc")),
    _Format(rb"Obj\x01", "an Avro file", _load("polars.read_avro")),
    _Format(rb".{257}ustar[\0 ]", "a tar archive", _UNPACK),
    _Format(rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    _Format(rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    _Format(rb"\x04\x22\x4d\x18|\x1f\x9d", "compressed with lz4 or compress", _UNPACK),
    _Format(rb"%PDF-", "a PDF document", _EXPORT),
    _Format(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP", "an image", _EXPORT),
    _Format(
        _START + rb"(?i:<(!doctype html|html|table)[\s>])",
        "a web page",
        "If it was meant to be a download, fetch the raw file. For a table on the page, use "
        "pandas.read_html.",
    ),
    _Format(_START + rb"<\?xml\s", "an XML document", _load("pandas.read_xml")),
    _Format(_START + rb"(%|(?i:@relation)\s)", "an ARFF file", _arff, is_text=True),
    _Format(
        rb"version https://git-lfs\.",
        "a Git LFS pointer",
        "Fetch the file itself with git lfs pull.",
    ),
    _Format(rb"", "a text file", _delimited, is_text=True),
)


def head_of(path: Path, name: str) -> tuple[bytes, bool]:
    """Returns the first bytes of a file's contents, and whether they are packed."""
    with path.open("rb") as file:
        kind = packing.packing_of(head := file.peek(_HEAD_BYTES)[:_HEAD_BYTES])
        if not kind or (kind == "zip" and not packing.is_archive(path, name)):
            return head, False
        with packing.unpacked(file, name) as stream:
            return stream.read(_HEAD_BYTES), True


def open_file(
    path: Path, name: str, options: File, wanted: Collection[str], cleanup: ExitStack
) -> Source:
    """Opens a file. A binary format that is packed is first unpacked to a temporary file."""
    readable = path
    for _ in range(_MOST_PACKINGS + 1):
        head, is_packed = head_of(readable, name)
        found = next(each for each in _FORMATS if re.match(each.signature, head, re.DOTALL))
        if isinstance(found.how, str):
            raise LinealError(f"{name} is {found.name}, which lineal does not read. {found.how}")
        if not is_packed or (found.is_text and not packing.packing_of(head)):
            break
        readable = packing.copy_of(packing.unpacked_pieces(readable, name), name, cleanup)
    else:
        raise LinealError(f"{name} is an archive of archives. {_UNPACK}")
    if options.sheet is not None and found.how is not _workbook:
        raise LinealError(f"{name} is not a workbook, so it has no sheets. Leave that option out.")
    source = found.how(_Given(readable, name, options, wanted, cleanup))
    source.is_copy |= readable != path
    return source
