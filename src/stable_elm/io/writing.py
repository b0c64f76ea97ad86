"""Writing predictions as CSV, Parquet or Excel, one chunk at a time."""

import csv
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from stable_elm._runtime.checks import listing
from stable_elm._runtime.file_kinds import refusal
from stable_elm._runtime.files import atomic_output, holds_content, naming_failures
from stable_elm._runtime.text import printable
from stable_elm.io.sheets import holds_more_than_values
from stable_elm.io.spellings import inert

# Every table that we write has one of these columns, perhaps after a target's name.
_RESULT = r"(.+_)?(prediction|simulated)|chance|baseline|alarm|first_order|test_error|Data set"
_DETAIL = r"(.+_)?(lower|upper|probability_.+|quantile_.+|bias|coverage)|outside(_training)?"
_LONGEST_MEASURED = 13  # characters; a number as short as this was typed or measured
_LONGEST_HEADER = 2**24
_PARQUET = (".parquet", ".pq")


class _Lines(list[str]):
    """The csv module quotes a carriage return only if its own line end has one."""

    def write(self, line: str) -> None:
        self.append(line.removesuffix("\r\n") + "\n")


def _shortened(cells: Sequence[str | None], types: list[pa.DataType]) -> list[str | None]:
    """A row for the eye: four digits, and more where its numbers differ only in later ones."""
    computed = {
        j: float(cell)
        for j, (cell, kind) in enumerate(zip(cells, types, strict=True))
        if pa.types.is_floating(kind) and cell and len(cell) > _LONGEST_MEASURED
    }
    values, digits = set(computed.values()), 4
    while digits < 17 and len({f"{value:.{digits - 2}g}" for value in values}) < len(values):
        digits += 1
    rounded = {j: repr(float(f"{value:.{digits}g}")) for j, value in computed.items()}
    return [rounded[j].removesuffix(".0") if j in rounded else cell for j, cell in enumerate(cells)]


def write_csv(tables: Iterable[pa.Table], output: IO[bytes]) -> None:
    """A file or a pipe gets every digit, and a terminal those that matter."""
    shown = printable if output.isatty() else str

    def cells(column: pa.ChunkedArray) -> list[str | None]:
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return pc.cast(column, pa.string()).to_pylist()
        return [None if cell is None else inert(shown(cell)) for cell in column.to_pylist()]

    for position, table in enumerate(tables):
        writer = csv.writer(lines := _Lines())
        if position == 0:
            writer.writerow(inert(shown(name)) for name in table.column_names)
        rows: Iterable[Any] = zip(*map(cells, table.columns), strict=True)
        if output.isatty():
            rows = map(partial(_shortened, types=table.schema.types), rows)
        writer.writerows(rows)
        output.write("".join(lines).encode())


def write_parquet(tables: Iterable[pa.Table], output: IO[bytes]) -> None:
    writer = None
    try:
        for table in tables:
            writer = writer or pq.ParquetWriter(output, table.schema)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer is not None:
            writer.close()


def _header(path: Path) -> list[str]:
    """Empty for a file that we could not have written."""
    try:
        if path.suffix.lower() in _PARQUET:
            return list(pq.read_schema(path).names)
        if path.suffix.lower() == ".xlsx":
            if holds_more_than_values(path.read_bytes()):
                return []
            sheet = CalamineWorkbook.from_path(str(path)).get_sheet_by_index(
                0, load_merged_cells=False
            )
            return list(map(str, chain(*sheet.to_python(nrows=1))))
        with path.open(encoding="utf-8-sig", newline="") as stream:
            return next(csv.reader([stream.readline(_LONGEST_HEADER)]))
    except (ValueError, csv.Error, CalamineError):
        return []


def _holds_results(header: list[str]) -> bool:
    are_steps = len(header) > 1 and header[0] == "sample" and all(":" in n for n in header[1:])
    return are_steps or any(re.fullmatch(_RESULT, name) for name in header)


def keeps_types(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".xlsx", *_PARQUET)


def check_table_output(path: Path) -> None:
    """What can be known before the table is. Only our own results may be replaced."""
    if path.suffix.lower() in (".xls", ".gz", ".json", ".tsv"):
        raise ValueError(f"Cannot write {path}: the output formats are .csv, .xlsx and .parquet.")
    if holds_content(path) and not _holds_results(_header(path)):
        raise refusal(path, "it is no table of results that stable-elm wrote")


def _check_nothing_is_lost(path: Path, names: Collection[str]) -> None:
    """Results may not be replaced once measurements were added to them."""
    known = {*names, *map(inert, names)}
    others = [name for name in _header(path) if not re.fullmatch(f"{_RESULT}|{_DETAIL}", name)]
    if lost := [name for name in others if name not in known]:
        raise refusal(path, f"its column{'s' * (len(lost) > 1)} {listing(lost)} would be lost")


def write_tables(
    tables: Iterable[pa.Table], path: Path | None, held_elsewhere: Collection[str] = ()
) -> None:
    """To a file, in the format that its name gives, or as CSV to standard output.

    ``held_elsewhere`` names columns that the file being replaced may have had as copies.
    """
    if path is None or str(path) == "-":
        with naming_failures("standard output"):
            write_csv(tables, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    suffix = path.suffix.lower()
    with atomic_output(path, "table") as stream:
        check_table_output(path)
        first = next(rest := iter(tables))
        if holds_content(path):
            _check_nothing_is_lost(path, [*first.column_names, *held_elsewhere])
        if suffix == ".xlsx":
            from stable_elm.io.workbook import write_workbook  # openpyxl is slow to import

            parts = (
                zip(*table.to_pydict().values(), strict=True) for table in chain([first], rest)
            )
            write_workbook(chain([first.column_names], chain.from_iterable(parts)), stream)
        else:
            (write_parquet if suffix in _PARQUET else write_csv)(chain([first], rest), stream)
