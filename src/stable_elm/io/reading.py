"""Opening any supported file. A file's format is told by its content, a folder's by its names."""

import logging
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from python_calamine import CalamineError

from stable_elm._runtime.checks import check_choice, listing, suggestion
from stable_elm._runtime.files import PathLike
from stable_elm.io.formats import unread
from stable_elm.io.formats.arff import is_arff, read_arff
from stable_elm.io.formats.delimited import delimited_grid
from stable_elm.io.formats.excel import sheet_grid
from stable_elm.io.formats.libsvm import is_libsvm, read_libsvm
from stable_elm.io.formats.matlab import is_matlab, read_matlab
from stable_elm.io.formats.parquet import hive_keys, read_parquet
from stable_elm.io.grids import table_of_grids
from stable_elm.io.streams import Bytes, Text
from stable_elm.io.table_file import (
    MOST_UNPACKED_BYTES,
    STREAM_ABOVE_BYTES,
    Piece,
    ReadOptions,
    TableError,
    TableFile,
    check_size,
)

_FOLDER_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_DAMAGE = (
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
    CalamineError,
    ParseError,
    pa.ArrowException,
    OSError,
)


def read_table(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_lines: Sequence[int] = (),
    missing: Sequence[str] = (),
    categorical: Sequence[str] = (),
    keep_totals: bool = False,
) -> pa.Table:
    """Read CSV, TSV, spaced text, Excel, Parquet, ARFF, KEEL, LIBSVM or MATLAB into Arrow.

    Everything is detected. If a file can be read in two ways, a ValueError names the line, the
    column and the command-line flag that settles it; each flag is also an argument here.
    Decisions are logged at level INFO to the logger "stable_elm".

    Parameters
    ----------
    path : str or path
        A file, perhaps gzipped; a folder of CSV or Parquet files; or "-" for standard input.
    sheet : str or int, optional
        A sheet's name, or its number from 1.
    delimiter : str, optional
        One character, "tab" or "space".
    decimal : "." or ",", optional
    date_order : "dmy", "mdy" or "ymd", optional
    encoding : str, optional
    header : bool, optional
    skip_lines : sequence of int
        Lines, or rows of a sheet, to ignore, counted from 1.
    missing : sequence of str
        Further spellings of a missing value.
    categorical : sequence of str
        Columns to read as text, whatever they hold.
    keep_totals : bool, default=False
        Read rows that sum up the others as data.

    Returns
    -------
    pyarrow.Table
        Every estimator takes it as it is; ``to_pandas()`` converts it.
    """
    options = ReadOptions(
        None if sheet is None else str(sheet),
        delimiter,
        decimal,
        date_order,
        encoding,
        header,
        tuple(skip_lines),
        (missing,) if isinstance(missing, str) else tuple(missing),
        logging.getLogger("stable_elm").info,
        keep_totals=keep_totals,
    )
    file = open_table(path, options)
    if file.matrix is not None:
        with _naming(Path(path)):
            check_size(*file.matrix.shape)
    as_text = set(
        find_columns([categorical] if isinstance(categorical, str) else categorical, file.names)
    )
    return gather(
        file.select({name: "category" if name in as_text else None for name in file.names})
    )


def gather(pieces: Iterable[Piece]) -> pa.Table:
    tables = [table for piece in pieces for table in piece() if len(table)]
    if not tables:
        raise TableError("The table has no rows.")
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="permissive")


def match_columns(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str | None]:
    """Each exact name, or else the only one that differs just in case, spaces or underscores."""

    def folded(name: str) -> str:
        return "".join(name.casefold().removeprefix("# ").replace("_", " ").split())

    exact, matches = set(names), dict.fromkeys(wanted)
    spare: dict[str, str | None] = {}
    for name in names if matches.keys() - exact else ():
        if name not in matches:
            spare[folded(name)] = None if folded(name) in spare else name
    return {name: name if name in exact else spare.get(folded(name)) for name in matches}


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    matches = match_columns(wanted := list(wanted), names)
    if absent := [name for name, match in matches.items() if match is None]:
        spare = [name for name in names if name not in matches]
        hint = suggestion(absent[0], spare) or f" Its columns are {listing(names, 20)}."
        raise TableError(f"The table has no column {listing(absent)}.{hint}")
    return [str(matches[name]) for name in wanted]


def open_table(path: PathLike, options: ReadOptions) -> TableFile:
    for name, choices in (("decimal", (".", ",")), ("date_order", ("dmy", "mdy", "ymd"))):
        if getattr(options, name) is not None:
            check_choice(name, getattr(options, name), choices)
    path = Path(path)
    if str(path) != "-" and not path.exists():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    with _naming(path):
        file = _open_folder(path, options) if path.is_dir() else _open_file(Bytes.of(path), options)

    def guarded(piece: Piece) -> Piece:
        def read() -> Iterator[pa.Table]:
            with _naming(path):
                yield from piece()

        return read

    def select(kinds: Mapping[str, str | None]) -> list[Piece]:
        with _naming(path):
            return list(map(guarded, file.select(kinds)))

    return replace(file, select=select)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    name = "Standard input" if str(path) == "-" else str(path)
    try:
        yield
    except TableError as error:
        raise TableError(f"{name}: {error}") from None
    except PermissionError:
        raise
    except BaseException as error:  # the Excel reader's panics are not Exceptions
        if not (isinstance(error, _DAMAGE) or type(error).__name__ == "PanicException"):
            raise
        raise TableError(
            f"{name}: It is damaged, or in a format not read here ({error})."
        ) from None


def _open_file(content: Bytes, options: ReadOptions) -> TableFile:
    head, size = content.head(64), content.size()
    unread.refuse_by_bytes(head)

    def check_fits() -> None:
        if size > MOST_UNPACKED_BYTES:
            raise TableError(f"This format is read whole, up to {MOST_UNPACKED_BYTES:,} bytes.")

    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        check_fits()
        return table_of_grids([sheet_grid(content.head(-1), options)], options, is_large=False)
    if options.sheet is not None:
        raise TableError("--sheet was given, but it is not an Excel workbook.")
    if head.startswith(b"PAR1") and not head[4:8].isalnum() and head[4:5] not in b",;\t |":
        return read_parquet([(content, Path())])
    if is_matlab(head):
        check_fits()
        return read_matlab(content.head(-1), options)
    text = Text.of(content, options)
    opening = text.head()
    unread.refuse_by_text(opening)
    if is_arff(opening):
        check_fits()
        return read_arff(text.head(-1), options)
    if options.delimiter is None and is_libsvm(opening):
        check_fits()
        return read_libsvm(text.head(-1), options)
    return table_of_grids(
        [delimited_grid(text, options, "Line")], options, size > STREAM_ABOVE_BYTES
    )


def _open_folder(folder: Path, options: ReadOptions) -> TableFile:
    unread.refuse_by_entries(folder)
    paths = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.name.lower().endswith(_FOLDER_SUFFIXES)
    ]
    files = [(Bytes.of(folder / p), p) for p in paths if not any(s[0] in "._" for s in p.parts)]
    are_parquet = {path.suffix.lower() in (".parquet", ".pq") for _, path in files}
    if len(are_parquet) != 1:
        raise TableError("A folder must hold either Parquet files or CSV files.")
    if are_parquet.pop():
        return read_parquet(files)
    if keys := hive_keys(files[0][1]):
        options.note(
            f"Folder names become columns only for Parquet, so there is no {listing(keys)}."
        )
    size = sum(content.size() for content, _ in files)
    grids = [
        delimited_grid(Text.of(c, options), options, f"File {path}, line") for c, path in files
    ]
    return table_of_grids(grids, options, size > STREAM_ABOVE_BYTES)
