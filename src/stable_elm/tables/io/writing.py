"""Writing predictions as CSV or Parquet, one chunk at a time."""

import csv
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stable_elm._runtime.files import atomic_output, naming_failures
from stable_elm._runtime.text import printable

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")


def inert(text: str | None) -> str | None:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    is_formula = text and _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


class _Lines(list[str]):
    """The csv module quotes a carriage return only if its own line end has one."""

    def write(self, line: str) -> None:
        self.append(line.removesuffix("\r\n") + "\n")


def write_csv(tables: Iterable[pa.Table], output: IO[bytes]) -> None:
    shown = printable if output.isatty() else str

    def cells(column: pa.ChunkedArray) -> list[str | None]:
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return pc.cast(column, pa.string()).to_pylist()
        return [None if cell is None else inert(shown(cell)) for cell in column.to_pylist()]

    for position, table in enumerate(tables):
        writer = csv.writer(lines := _Lines())
        if position == 0:
            writer.writerow(inert(shown(name)) for name in table.column_names)
        writer.writerows(zip(*map(cells, table.columns), strict=True))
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


def write_tables(tables: Iterable[pa.Table], path: Path | None) -> None:
    """To a file, in the format that its name gives, or as CSV to standard output."""
    if path is None or str(path) == "-":
        with naming_failures("standard output"):
            write_csv(tables, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".gz", ".json", ".tsv"):
        raise ValueError(f"Cannot write {path}: the output formats are .csv and .parquet.")
    with atomic_output(path) as stream:
        (write_parquet if suffix in (".parquet", ".pq") else write_csv)(tables, stream)
