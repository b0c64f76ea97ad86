"""What every format's reader takes and gives, and the limits that they share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from stable_elm.io.columns import as_text
from stable_elm.io.frames import without_views

MOST_COLUMNS = 100_000
MOST_CELLS_IN_MEMORY = 200_000_000  # for formats that cannot be streamed, sparse ones included
MOST_UNPACKED_BYTES = 2**30  # for a workbook; gzip may exceed it within MOST_COMPRESSION
MOST_COMPRESSION = 100
STREAM_ABOVE_BYTES = 64 * 2**20
INDEX = "indexes or identifiers"
# NA may be a label or a blank. "category" leaves that to the file; a model knows which it is.
TEXT_KINDS = ("category", "labels", "labels with NA")

Piece = Callable[[], Iterator[pa.Table]]  # part of a table that can be read by itself, repeatedly


class TableError(ValueError):
    """A file cannot be read as a table, or can be read in more than one way."""


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: Sequence[int] = ()
    missing: Sequence[str] = ()
    note: Callable[[str], None] = lambda message: None  # told of each decision
    require_targets: bool = False
    keep_totals: bool = False
    keep_outliers: bool = False
    keeps_unmeasured: bool = False  # whether a small file's rows may lack some of their targets
    rows_are_consecutive: bool = False  # samples in time, where an empty row is a gap
    keeps_empty_rows: bool = False  # for predictions, which must line up with the file
    known_styles: Collection[str] = ()  # those of a model's training file
    keeps_sparse: bool = False  # whether the caller can do without names for a wide LIBSVM file
    skips_words: bool = False  # whether stray words among numbers count as missing, as in a frame
    # Of a historian's export.
    every: str | None = None
    tag: str | None = None
    value: str | None = None
    quality: Sequence[str] = ()


@dataclass(frozen=True)
class TableFile:
    """An opened file whose columns are named, but not yet typed or read.

    ``select`` takes the wanted columns, each with the kind that it must have: "number", "date",
    one of `TEXT_KINDS`, "verbatim" (as written), "copy" (typed only where nothing is lost), or None
    to infer it. A grid also has "line", which gives each row's line number.
    """

    names: list[str]
    select: Callable[[Mapping[str, str | None]], list[Piece]]
    has_header: bool = True
    is_large: bool = False
    declared_targets: list[str] = field(default_factory=list)
    omits_zero_columns: bool = False
    left_out: dict[str, str] = field(default_factory=dict)  # no inputs by default, each with why
    styles: set[str] = field(default_factory=set)  # of numbers and dates, found by ``select``
    matrix: Any = None  # a LIBSVM file's inputs, sparse, with index j in column j
    is_pivoted: bool = False  # from a row for each tag and time, with its quality flags applied
    grid: Any = None  # of a single CSV file or sheet
    places: Mapping[str, int] = field(default_factory=dict)  # of the columns in that grid


def check_size(n_rows: int, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise TableError(f"It has {n_columns:,} columns; the limit is {MOST_COLUMNS:,}.")
    if n_rows * n_columns > MOST_CELLS_IN_MEMORY:
        raise TableError(
            f"It spans {n_rows:,} rows by {n_columns:,} columns; the limit for this format is "
            f"{MOST_CELLS_IN_MEMORY:,} cells. CSV and Parquet have no such limit."
        )


def select_typed(table: pa.Table, kinds: Mapping[str, str | None]) -> pa.Table:
    """Columns of a format that has types of its own, changed only where a kind demands it."""
    columns, table = [], without_views(table.select(list(kinds)))
    for name, kind in kinds.items():
        column = table[name]
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        if kind in TEXT_KINDS:
            column = as_text(column.combine_chunks())
        elif kind == "number" and (is_text or pa.types.is_dictionary(column.type)):
            try:
                column = as_text(column.combine_chunks()).cast(pa.float64())
            except pa.ArrowInvalid as error:
                raise TableError(f"Column {name!r} must hold numbers: {error}.") from None
        columns.append(column)
    return pa.table(columns, names=list(kinds))


def in_memory(table: pa.Table, targets: Sequence[str] = (), sparse: bool = False) -> TableFile:
    if len(set(table.column_names)) < table.num_columns:
        raise TableError("Two columns have the same name.")
    return TableFile(
        table.column_names,
        lambda kinds: [lambda: iter([select_typed(table, kinds)])],
        declared_targets=list(targets),
        omits_zero_columns=sparse,
    )
