"""A sheet of runs: which columns are settings and results, and which runs are done."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm.data.encoding.identifiers import identifiers, is_named_as_id
from stable_elm.data.encoding.levels import near_twins
from stable_elm.experiments.constraints import names_in
from stable_elm.io.columns import plain_table
from stable_elm.io.formats.delimited import delimited_grid
from stable_elm.io.grids import table_of_grids
from stable_elm.io.reading import find_columns, match_columns, open_table
from stable_elm.io.sheets import csv_text
from stable_elm.io.spellings import MISSING_VALUE, is_value
from stable_elm.io.streams import Bytes, Text
from stable_elm.io.table_file import ReadOptions, TableError, TableFile

_MOST_RUNS = 20_000
EMPTY_BYTES = 5  # a file with just a byte-order mark and a line end


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that a command names, as they were typed."""

    goals: Sequence[str]  # names or expressions
    constraints: Sequence[str]
    limited: Sequence[str]  # by a bound or a fixed value
    targets: Sequence[str]
    use: Sequence[str]
    drop: Sequence[str]
    failed: Sequence[str]  # the words that mark a run with no result


@dataclass(frozen=True)
class Campaign:
    file: TableFile
    written: pa.Table  # every cell, as text
    settings: pa.Table
    results: pa.Table
    has_failed: Array
    last_line: int
    percentages: list[str]  # columns typed as 45%, which count as 45

    @classmethod
    def of(cls, path: Path | None, options: ReadOptions, wishes: ColumnRoles) -> Self:
        options = replace(options, missing=(*options.missing, *wishes.failed))
        file = _opened(path, options, wishes)
        written = whole_table(file, dict.fromkeys(file.names, "verbatim"))
        if len(written) > _MOST_RUNS:
            raise TableError(f"A sheet has at most {_MOST_RUNS:,} runs. Use fit on a larger table.")
        lines = whole_table(file, {file.names[0]: "line"})[0].to_pylist()
        results, settings = _roles(file, wishes)
        marks = pa.array([text.strip().lower() for text in wishes.failed], pa.string())
        has_failed, words = np.zeros(len(written), bool), list(options.missing)
        for name in (name for name in file.names if name not in settings):
            has_failed |= np.array(is_mark := pc.is_in(pc.utf8_lower(written[name]), marks), bool)
            words += written[name].filter(is_mark).unique().to_pylist()
        for name in results:
            _refuse_words(name, written[name], words, lines)
        file = table_of_grids([file.grid], replace(options, missing=words), is_large=False)
        table = whole_table(file, dict.fromkeys(settings) | dict.fromkeys(results, "number"))
        percentages = [name for name in table.column_names if _is_in_percent(written[name])]
        table = pa.table({n: _as_typed(table[n], written[n]) for n in table.column_names})
        asked = find_columns([*wishes.limited, *wishes.use], file.names)
        records = _records(table.select(settings), asked)
        if not (settings := [name for name in settings if name not in records]):
            raise TableError("No setting stands left of the results. Name each with --use.")
        for name in (name for name in settings if name not in asked):
            if twins := near_twins(map(str, table[name].drop_null().unique().to_pylist())):
                raise TableError(
                    f"Column {name!r} holds both {twins[0]!r} and {twins[1]!r}. Spell them alike, "
                    f"or pass --use {name!r} if they differ."
                )
        options.note(f"Settings: {listing(settings, 30)}. Results: {listing(results)}.")
        if others := [name for name in file.names if name not in (*settings, *results)]:
            options.note(f"Not settings: {listing(others, 30)} (change with --use or --drop).")
        last = lines[-1] if lines else file.grid.layout.first_data_line - 1
        measured = pa.table({name: table[name].cast(pa.float64()) for name in results})
        return cls(file, written, table.select(settings), measured, has_failed, last, percentages)

    @property
    def is_done(self) -> Array:
        is_measured = [np.array(column.is_valid(), bool) for column in self.results.columns]
        return np.any(is_measured, axis=0) & ~self.has_failed

    @property
    def pending(self) -> pa.Table:
        return self.settings.filter(~self.is_done & ~self.has_failed)

    @property
    def failed(self) -> pa.Table:
        return self.settings.filter(self.has_failed)

    def next_numbers(self, n: int) -> dict[str, list[Any]]:
        """For each column that numbers the runs, as 7 or R07."""
        numbers: dict[str, list[Any]] = {}
        for name in set(self.file.names).difference(self.settings.column_names):
            cells = self.written[name].to_pylist()
            parts = [re.fullmatch(r"(\D*)(\d{1,9})", cell) for cell in cells] or [None]
            is_counter = len(set(cells)) == len(cells) and (all(parts) or not cells)
            if is_counter and (is_named_as_id(name) or name in self.file.left_out):
                last = max((int(part[2]) for part in parts if part), default=0)
                start, digits = parts[-1].groups() if parts[-1] else ("", "1")
                counts = range(last + 1, last + 1 + n)
                is_text = bool(start) or any(cell.startswith("00") for cell in cells)
                numbers[name] = [f"{start}{k:0{len(digits)}}" if is_text else k for k in counts]
        return numbers


def _opened(path: Path | None, options: ReadOptions, wishes: ColumnRoles) -> TableFile:
    """An empty sheet gets the columns that the command names."""
    if path and (not path.is_file() or path.stat().st_size > EMPTY_BYTES):
        file = open_table(path, options)
        if file.grid is None or file.grid.delimiter == " " or not file.has_header:
            raise TableError(f"{path}: A sheet of runs is a CSV or Excel file with a header.")
        return file
    results = [*wishes.targets]
    results += [goal for goal in wishes.goals if not names_in(goal, [*wishes.limited, *results])]
    if not (results and wishes.limited):
        raise ValueError(
            "With no runs yet, name each setting with --bound and each result with --goal, as in "
            "--bound pH=5:8:0.1 --goal strength=max."
        )
    header = csv_text([list(dict.fromkeys([*wishes.limited, *results]))], ",", ".", "\n")
    plain = ReadOptions(delimiter=",", header=True)
    grid = delimited_grid(Text(Bytes(header.encode()), "utf-8"), plain, "Line")
    return table_of_grids([grid], plain, is_large=False)


def whole_table(file: TableFile, kinds: dict[str, Any]) -> pa.Table:
    tables = [table for piece in file.select(kinds) for table in piece()]
    empty = {name: pa.array([], kind and pa.string()) for name, kind in kinds.items()}
    return pa.concat_tables(tables or [pa.table(empty)])


def _is_in_percent(written: pa.ChunkedArray) -> bool:
    cells = [cell for cell in written.to_pylist() if re.match(r"-?[\d.,]", cell)]
    return bool(cells) and all(re.fullmatch(r"-?[\d.,]+\s?%", cell) for cell in cells)


def _as_typed(column: pa.ChunkedArray, written: pa.ChunkedArray) -> pa.ChunkedArray:
    """So that limits are stated, and new runs written, as the sheet has them."""
    is_number = pa.types.is_floating(column.type)
    if is_number and _is_in_percent(written):
        return pc.round(pc.multiply(column, 100), 10)
    is_clock = is_number and pc.any(pc.match_substring(written, ":")).as_py()
    is_label = is_clock or pa.types.is_boolean(column.type)
    return pc.if_else(column.is_valid(), written, None) if is_label else column


def _roles(file: TableFile, wishes: ColumnRoles) -> tuple[list[str], list[str]]:
    """The results, and the columns that may be settings: those to the left of the first result.

    Whatever else was measured stands to the right, and must not be given made-up values.
    """
    names, drop = file.names, find_columns(wishes.drop, file.names)
    asked = find_columns([*wishes.limited, *wishes.use], names)
    results = find_columns(wishes.targets, names)
    for goal in wishes.goals:
        mentioned = _mentioned(goal, names) or find_columns([goal], names)
        if len(mentioned) == 1 or not set(mentioned) & set(results):
            results += [name for name in mentioned if name not in asked][-1:]
    results = results or [name for name in names if name not in (*asked, *drop)][-1:]
    if not results:
        raise TableError("The sheet has no column for a result.")
    first = min(map(names.index, results))
    for text in (*wishes.goals, *wishes.constraints):
        results += [n for n in _mentioned(text, names) if n in names[first:] and n not in asked]
    results = [name for name in names if name in results]
    if clash := set(results) & {*asked, *drop}:
        raise TableError(f"{min(clash)!r} is a result. Limit it with --goal NAME=LOW:HIGH.")
    is_first = all(is_named_as_id(name) or name in file.left_out for name in names[:first])
    unwanted = {*results, *drop, *file.left_out, *(() if is_first else names[first:])}
    return results, [name for name in names if name in asked or name not in unwanted]


def _mentioned(text: str, names: list[str]) -> list[str]:
    exact = match_columns([text], names)[text]
    return [exact] if exact else names_in(text, names)


def _records(table: pa.Table, asked: Collection[str]) -> set[str]:
    """Columns that describe a run and cannot be chosen: its number, its date, or a remark."""
    found = set(identifiers(plain_table(table), None)) if len(table) else set()
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_label = pa.types.is_string(column.type)
        is_name = is_named_as_id(name) and (not is_label or len(column.unique()) == len(column))
        is_date = pa.types.is_temporal(column.type) or name.lower() == "date"  # or a day's number
        if is_name or is_date or 2 * column.null_count > len(column):
            found.add(name)
    return found.difference(asked)


def _refuse_words(name: str, cells: pa.ChunkedArray, known: list[str], lines: list[int]) -> None:
    are_values = is_value(cells.combine_chunks()).to_pylist()
    for line, cell, is_known in zip(lines, cells.to_pylist(), are_values, strict=True):
        if not (is_known or cell in known or cell.lower() in MISSING_VALUE):
            raise TableError(
                f"Row {line}, column {name!r}: {cell!r} is not a number. Pass --failed {cell!r} "
                f"if the run gave no result, or --missing {cell!r} if it is still to be measured."
            )
