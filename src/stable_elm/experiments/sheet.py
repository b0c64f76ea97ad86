"""A sheet of runs, read as the scientist sees it: 45% is 45, and a duration is in hours."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm.io.formats.delimited import delimited_grid
from stable_elm.io.formats.excel import is_blank_workbook
from stable_elm.io.grids import table_of_grids
from stable_elm.io.reading import open_table
from stable_elm.io.sheets import csv_text
from stable_elm.io.spellings import MISSING_VALUE, is_value
from stable_elm.io.streams import Bytes, Text
from stable_elm.io.table_file import ReadOptions, TableError, TableFile
from stable_elm.io.workbook import ColumnForm, OwnWorkbook

_MOST_RUNS = 20_000
_EMPTY_BYTES = 5  # a file with just a byte-order mark and a line end
HOUR = 3600.0
_BOUNDED = re.compile(r"([<≤>≥])=?\s*(-?\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s?%?")


def is_empty(path: Path | None) -> bool:
    if path is None or not path.is_file():
        return path is None
    return path.stat().st_size <= _EMPTY_BYTES or is_blank_workbook(path)


@dataclass(frozen=True)
class Sheet:
    file: TableFile
    options: ReadOptions
    written: pa.Table  # every cell, as text
    lines: Array  # of the rows, as the user counts them
    workbook: OwnWorkbook | None
    is_new: bool  # whether its header is still to be written

    @classmethod
    def of(cls, path: Path | None, options: ReadOptions, header: Sequence[str]) -> Self:
        """An empty one gets this header."""
        content = path.read_bytes() if path and path.is_file() else b""
        if is_new := is_empty(path):
            text = Text(Bytes(csv_text([header], ",", ".", "\n").encode()), "utf-8")
            plain = ReadOptions(delimiter=",", header=True)
            file = table_of_grids([delimited_grid(text, plain, "Line")], plain, is_large=False)
        else:
            assert path is not None
            file = open_table(path, options)
        if file.grid is None or file.grid.delimiter == " " or not file.has_header:
            raise TableError(f"{path}: A sheet of runs is a CSV or Excel file with a header.")
        written = whole_table(file, dict.fromkeys(file.names, "verbatim"))
        if len(written) > _MOST_RUNS:
            raise TableError(f"A sheet has at most {_MOST_RUNS:,} runs. Use fit on a larger table.")
        lines = np.array(whole_table(file, {file.names[0]: "line"})[0].to_pylist(), int)
        is_workbook = content.startswith(b"PK") and (is_new or file.grid.delimiter is None)
        workbook = OwnWorkbook.of(content, file.grid.cells().title) if is_workbook else None
        return cls(file, options, written, lines, workbook, is_new)

    @property
    def names(self) -> list[str]:
        return self.file.names

    @property
    def first_line(self) -> int:
        return int(self.file.grid.layout.first_data_line)

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the columns in the file, from 0."""
        columns = self.file.grid.cells().columns
        return {name: int(columns[j]) for name, j in self.file.places.items()}

    @cached_property
    def decimal(self) -> str:
        cells = (cell for column in self.written.columns for cell in column.to_pylist())
        marks = {m[1] for cell in cells if (m := re.fullmatch(r"[<>≤≥= -]*\d+([.,])\d+ ?%?", cell))}
        is_comma = self.file.grid.delimiter == ";" if len(marks) != 1 else marks == {","}
        return self.options.decimal or ".,"[is_comma and self.file.grid.delimiter is not None]

    def form(self, name: str) -> ColumnForm | None:
        if self.workbook and not self.is_new:
            return self.workbook.column_form(
                self.places[name], self.lines.tolist() or [self.first_line]
            )
        return None

    def read_by(self, name: str) -> list[str]:
        """The columns from which a formula's column is computed, through other formulas too."""
        if not (self.workbook and self.form(name) == "formula"):
            return []
        read, waiting = set[str](), [name]
        while waiting:
            places = self.workbook.columns_read(self.places[waiting.pop()], self.lines.tolist())
            waiting += (found := {n for n in self.names if self.places[n] in places} - read)
            read |= found
        return [n for n in self.names if n in read and self.form(n) != "formula"]

    def is_typed_in_percent(self, name: str) -> bool:
        """As text, with the sign."""
        cells = [cell for cell in self.written[name].to_pylist() if re.match(r"-?[\d.,]", cell)]
        return bool(cells) and all(re.fullmatch(r"-?[\d.,]+\s?%", cell) for cell in cells)

    def unit(self, name: str) -> float:
        """The value that is read from the file, for 1 as the scientist counts."""
        rows = self.lines.tolist() or [self.first_line]
        is_shown = (
            self.workbook
            and not self.is_new
            and self.workbook.is_in_percent(self.places[name], rows)
        )
        if is_shown or self.is_typed_in_percent(name):
            return 0.01
        return HOUR if self.form(name) == "duration" else 1.0

    def typed(self, kinds: Mapping[str, str | None], blanks: Collection[str] = ()) -> pa.Table:
        """A column of no stated kind that holds times of day, or true and false, holds levels."""
        options = replace(self.options, missing=(*self.options.missing, *blanks))
        table = whole_table(table_of_grids([self.file.grid], options, is_large=False), kinds)
        columns = {}
        for name, column in zip(kinds, table.columns, strict=True):
            written, is_number = self.written[name], pa.types.is_floating(column.type)
            is_clock = is_number and pc.any(pc.match_substring(written, ":")).as_py()
            if not kinds[name] and (is_clock or pa.types.is_boolean(column.type)):
                column = pc.if_else(column.is_valid(), written, None)
            elif is_number and (unit := self.unit(name)) != 1:
                column = pc.round(pc.divide(column, unit), 10)
            columns[name] = column
        return pa.table(columns)

    def measured(self, name: str, marks: Collection[str]) -> tuple[Array, Array]:
        """A result's values; and -1 or 1 where the true one is below or above that, as in <0.05.

        ``marks`` are the words of a failed run, in lower case.
        """
        cells, blanks = self.written[name].to_pylist(), set()
        are_values, is_formula = (
            is_value(self.written[name].combine_chunks()).to_pylist(),
            self.form(name) == "formula",
        )
        limits, sides = np.zeros((2, len(cells)))
        for row, (cell, is_number) in enumerate(zip(cells, are_values, strict=True)):
            if bounded := _BOUNDED.fullmatch(cell):
                limits[row], sides[row] = (
                    float(bounded[2].replace(",", ".")),
                    1 - 2 * (bounded[1] in "<≤"),
                )
            elif is_number or cell in self.options.missing or cell.lower() in MISSING_VALUE:
                continue
            elif not (cell.lower() in marks or (is_formula and cell.startswith("#"))):
                raise TableError(
                    f"Row {self.lines[row]}, column {name!r}: {cell!r} is not a number. Pass "
                    f"--failed {cell!r} if the run gave no result, or --missing {cell!r} if it is "
                    "still to be measured. Type a result beyond a limit with its number, as <0.05."
                )
            blanks.add(cell)
        values = self.typed({name: "number"}, blanks)[0].cast(pa.float64()).to_numpy()
        return np.where(sides != 0, limits, values), sides


def whole_table(file: TableFile, kinds: Mapping[str, Any]) -> pa.Table:
    tables = [table for piece in file.select(kinds) for table in piece()]
    types = {"number": pa.float64(), None: pa.null()}
    empty = {name: pa.array([], types.get(kind, pa.string())) for name, kind in kinds.items()}
    return pa.concat_tables(tables or [pa.table(empty)])
