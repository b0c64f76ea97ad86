"""CSV, TSV and whitespace-separated text."""

import csv
import io
import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, chain, islice
from typing import IO

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stable_elm.io.grids import Grid, block_of
from stable_elm.io.layout import SNIFFED_ROWS, Block, Layout, TextRow, find_layout, usual_width
from stable_elm.io.sheets import SheetContent
from stable_elm.io.streams import Text, arrow_reader
from stable_elm.io.table_file import ReadOptions, TableError

# The measure is slow, and the starts of a few wide rows are enough for it.
_SNIFFED_CHARACTERS, _SNIFFED_WIDTH = 2**15, 2**12
_BLOCK_CHARACTERS = 2**23
_LONGEST_LINE = 2**24
_LONGEST_CELL = 131_072  # the csv module's own limit
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?|nan")


def delimited_grid(text: Text, options: ReadOptions, place: str) -> Grid:
    with text.open() as stream:
        lines = list(islice(iter(lambda: _line(stream), ""), SNIFFED_ROWS))
    skipped = set(options.skip_lines)
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(
        options.delimiter or "", options.delimiter
    )
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        delimiter, skipped = delimiter or declared[1], skipped | {1}
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\n\r'):
        raise TableError(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    delimiter = delimiter or _sniff_delimiter(lines, skipped)
    records = _with_makers_header(_head(lines, delimiter, skipped), lines)
    layout = find_layout(records, options, place)
    for _ in _records(lines[: layout.first_data_line - 1], delimiter, 1, place, strict=True):
        pass  # a stray quote above the table could swallow its first rows

    def cells() -> SheetContent:
        whole = text.content.head(-1).decode(text.encoding)
        return SheetContent.of_text(whole, delimiter, text.encoding, layout.width)

    blocks = partial(_blocks, text, delimiter, layout, skipped, place)
    return Grid(layout, blocks, place, delimiter, cells)


def _with_makers_header(records: list[TextRow], lines: list[str]) -> list[TextRow]:
    """NumPy writes its header as a comment, and R's lacks a name for the row labels."""
    records, width = [record for record in records if any(record[1])], usual_width(records)
    top = next((i for i, (_, cells) in enumerate(records) if cells[0][:1] != "#"), 0)
    if top and re.match("# (?!of )", lines[records[top - 1][0] - 1]):
        line, (first, *others) = records[top - 1]
        names = others if first == "#" else [first[1:].strip(), *others]
        if len(names) == width and all(map(_NUMBER.fullmatch, records[top][1])):
            return [(line, names), *records[top:]]
    if len(records) > 1 and len(records[0][1]) == width - 1 > 0:
        labels = [cells[0] for _, cells in records[1:]]
        are_quoted = all(lines[line - 1].startswith('"') for line, _ in records)
        are_numbered = labels == [str(n + 1) for n in range(len(labels))]
        is_above_data = any(map(_NUMBER.fullmatch, records[1][1]))  # a title has a header below
        if is_above_data and len(set(labels)) == len(labels) and (are_quoted or are_numbered):
            return [(records[0][0], ["", *records[0][1]]), *records[1:]]
    return records


def _line(stream: IO[str]) -> str:
    line = stream.readline(_LONGEST_LINE)
    if len(line) == _LONGEST_LINE:
        raise TableError(f"A line is longer than the limit of {_LONGEST_LINE:,} characters.")
    return line


def _records(
    lines: Iterable[str], delimiter: str, first_line: int, place: str, strict: bool
) -> Iterator[TextRow]:
    consumed: list[str] = []

    def feed() -> Iterator[str]:
        for line in lines:
            consumed.append(line.replace("\t", " ").strip() + "\n" if delimiter == " " else line)
            yield consumed[-1]

    number = first_line
    try:
        for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True):
            if strict and (len(consumed) > 1 or (cells and cells[-1].endswith("\n"))):
                # A quote left open would swallow the rows after it without a word.
                list(csv.reader(consumed, delimiter=delimiter, skipinitialspace=True, strict=True))
                _refuse_swallowed_rows(consumed, cells, delimiter, f"{place} {number}")
            yield number, cells
            number += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise TableError(
            f"{place} {number} has a quote that is not closed, or a cell longer than "
            f"{_LONGEST_CELL:,} characters ({error})."
        ) from None


def _refuse_swallowed_rows(lines: list[str], cells: list[str], delimiter: str, place: str) -> None:
    """Two stray quotes make one cell of the rows between them, each of which is whole."""
    numeric = [j for j, cell in enumerate(cells) if _NUMBER.fullmatch(cell.strip())]

    def is_row(line: str) -> bool:
        parts = line.split(None if delimiter == " " else delimiter)
        if len(parts) != len(cells):
            return False
        n_numbers = sum(bool(_NUMBER.fullmatch(parts[j].strip())) for j in numeric)
        return not numeric or 2 * n_numbers > len(numeric)

    if sum(map(is_row, lines)) > 1:
        raise TableError(
            f"{place} opens a quote that closes {len(lines) - 1} lines later, and those lines look "
            "like rows. Remove the stray quotes, or write them doubled in a quoted cell."
        )


def _head(lines: list[str], delimiter: str, skipped: set[int]) -> list[TextRow]:
    records = _records(lines, delimiter, 1, "Line", strict=False)
    return [(n, [cell.strip() for cell in cells]) for n, cells in records if n not in skipped]


def _sniff_delimiter(lines: list[str], skipped: set[int]) -> str:
    """By van den Burg, Nazábal and Sutton's measure: the rows are alike, and the cells typed."""
    rows = [
        line.rstrip("\n")[:_SNIFFED_WIDTH] for n, line in enumerate(lines, 1) if n not in skipped
    ]
    rows = [row + "\n" for row in rows if row.strip() and not row.startswith("#")]
    n_short = bisect(list(accumulate(map(len, rows))), _SNIFFED_CHARACTERS)
    # A backslash or an apostrophe is plain text to us, so it must not count as quoting.
    # A NUL character is refused later, with its line.
    sample = re.sub(r"[\\'~\0]", "x", "".join(rows[:n_short]))
    words = sample.split()  # any text has spaces: they count only between numbers
    has_numbers = 4 * sum(bool(_NUMBER.fullmatch(word)) for word in words) > len(words)
    sniff, others = partial(clevercsv.Sniffer().sniff, sample), "\t;|" + " " * has_numbers
    dialect = sniff(others + ",") or sniff(others)  # a comma may be a decimal mark: it loses a tie
    return (dialect and dialect.delimiter) or ","


def _blocks(
    text: Text, delimiter: str, layout: Layout, skipped: set[int], place: str
) -> Iterator[Block]:
    with text.open() as stream:
        number = layout.first_data_line
        for _ in range(number - 1):
            _line(stream)
        while chunk := stream.read(_BLOCK_CHARACTERS):
            chunk += _line(stream)
            if "\0" in chunk:
                line = number + chunk.count("\n", 0, chunk.index("\0"))
                raise TableError(f"{place} {line} holds a NUL character: the file is damaged.")
            end = number + chunk.count("\n") + (not chunk.endswith("\n"))
            is_plain = (
                delimiter != " " and delimiter.isascii() and '"' not in chunk and "#" not in chunk
            )
            block = _plain_block(chunk, delimiter, layout.width, number) if is_plain else None
            if block is None or len(block.lines) != end - number:
                records = []
                lines = chain(io.StringIO(chunk), iter(lambda: _line(stream), ""))
                for line, cells in _records(lines, delimiter, number, place, strict=True):
                    first = cells[0] if cells else ""
                    is_remark = first[:1] == "#" and (
                        len(cells) != layout.width or (first, delimiter) == ("#", " ")
                    )
                    if line not in skipped and not is_remark:
                        records.append((line, cells))
                    number = line + 1 + sum(cell.count("\n") for cell in cells)
                    if number >= end:
                        break
                yield block_of(records, layout.width, place)
            else:
                number = end
                yield block.kept(~np.isin(block.lines, list(skipped)))


def _plain_block(chunk: str, delimiter: str, width: int, first_line: int) -> Block | None:
    """Arrow's parser is ten times as fast. Whatever it refuses is left to the csv module."""
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            arrow_reader(chunk.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    if any((pc.max(pc.binary_length(column)).as_py() or 0) > _LONGEST_CELL for column in columns):
        return None
    return Block(columns, first_line + np.arange(len(table)))
