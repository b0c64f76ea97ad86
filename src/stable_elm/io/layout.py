"""Finding the table in a grid of text: title rows, the header, and the columns' names."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm.io.spellings import MISSING_VALUE, is_value, read_numbers, unguarded
from stable_elm.io.table_file import ReadOptions, TableError, check_size

TextRow = tuple[int, list[str]]  # a line number and its trimmed cells
SNIFFED_ROWS = 200
_MOST_TITLE_LINES, _MOST_HEADER_ROWS = 30, 3
_TYPED_COLUMNS = 300  # enough to judge a header by


@dataclass(frozen=True)
class Layout:
    width: int
    header: list[str] | None
    first_data_line: int
    value_columns: list[int]  # that hold numbers or dates; of a wide table, some of them


@dataclass(frozen=True)
class Block:
    """Rows of text."""

    columns: list[pa.Array]
    lines: Array
    numbers: list[pa.Array] | None = None  # a sheet's numeric cells, spelt so that no style matters
    blank_lines: Sequence[int] = ()

    def exact(self, position: int) -> pa.Array:
        """A column as it should be read for numbers."""
        cells = self.columns[position]
        return cells if self.numbers is None else pc.coalesce(self.numbers[position], cells)

    def trimmed(self) -> Self:
        columns = [pc.utf8_trim_whitespace(column) for column in self.columns]
        return type(self)(columns, self.lines, self.numbers, self.blank_lines)

    def kept(self, mask: Array) -> Self:
        if mask.all():
            return self
        numbers = self.numbers and [column.filter(mask) for column in self.numbers]
        return type(self)(
            [column.filter(mask) for column in self.columns], self.lines[mask], numbers
        )


def usual_width(records: list[TextRow]) -> int:
    """The commonest number of cells. Later rows break a tie, since titles come first."""
    widths = [len(cells) for _, cells in reversed(records) if any(cells)]
    return Counter(widths).most_common(1)[0][0] if widths else 0


def find_layout(records: list[TextRow], options: ReadOptions, place: str) -> Layout:
    records = [record for record in records if any(record[1])]
    width = usual_width(records)
    if width == 0:
        raise TableError("It is empty.")
    check_size(0, width)
    grid = _ClassedCells(records, width)
    top = grid.first_table_row()
    line, cells = records[top]
    has_header = grid.is_header(top, place) if options.header is None else options.header
    if top and not has_header and options.header is None and grid.could_be_short_header(top - 1):
        above, names = records[top - 1]
        raise TableError(
            f"{place} {above} looks like a header with {sum(map(bool, names))} names, but the rows "
            f"have {width} cells. Correct it, or pass --delimiter or --no-header."
        )
    if top:
        options.note(f"Skipped the text above {place.lower()} {line} as a title.")
    if not has_header:
        options.note("No header: columns are named column1, column2, ... (change with --header).")
        return Layout(width, None, line, grid.value_columns)
    if options.header is None and not grid.has_words_over_values(top):
        options.note(f"{place} {line} is taken as the header (change with --no-header).")
    if any(cells[width:]):
        raise TableError(f"{place} {line} has {len(cells)} names, but the rows have {width} cells.")
    for below in range(top + 1, min(top + 1 + _MOST_HEADER_ROWS, len(records))):
        if not grid.describes_columns(below, options.rows_are_consecutive):
            break
        top, line = below, records[below][0]
        options.note(f"Skipped {place.lower()} {line} as a row of units.")
    first_data_line = records[top + 1][0] if top + 1 < len(records) else line + 1
    return Layout(width, (cells + [""] * width)[:width], first_data_line, grid.value_columns)


class _ClassedCells:
    """The first rows, each cell classed as blank, a value (number, date) or a word."""

    def __init__(self, records: list[TextRow], width: int) -> None:
        self.records, self.width = records, width
        kept = np.unique(np.linspace(0, width - 1, min(width, _TYPED_COLUMNS), dtype=int))
        padded = ((cells + [""] * width)[:width] for _, cells in records)
        self.cells = np.array([[row[j] for j in kept] for row in padded], dtype=object)
        flat = self.cells.ravel().tolist()
        self.values = np.array(is_value(pa.array(flat, pa.string()))).reshape(self.cells.shape)
        blank = np.reshape([cell.lower() in MISSING_VALUE for cell in flat], self.cells.shape)
        self.words = ~self.values & ~blank
        later = slice(min(len(records) // 2, _MOST_TITLE_LINES), None)
        self.in_use = (self.cells[later] != "").any(axis=0)
        self.of_values = self.values[later].sum(axis=0) > self.words[later].sum(axis=0)
        self.value_columns: list[int] = kept[self.of_values].tolist()

    def looks_like_data(self, row: int) -> bool:
        return bool(
            self.values[row, self.of_values].any() and not self.words[row, self.of_values].any()
        )

    def describes_columns(self, row: int, is_log: bool) -> bool:
        """Units in brackets. In a log, any words will do in a row that has no value or time."""
        cells = self.records[row][1]
        if is_log and self.words[row, self.of_values].any() and not self.values[row].any():
            return len(set(filter(None, cells))) > 1 or not cells[0]  # or it is a row of "Bad"
        are_units = all(cell[0] + cell[-1] in ("()", "[]", "--") for cell in cells if cell)
        return are_units and not self.looks_like_data(row)

    def _is_full(self, row: int) -> bool:
        cells = self.records[row][1]
        filled = (self.cells[row, self.in_use] != "").sum()
        return not any(cells[self.width :]) and bool(filled > self.in_use.sum() / 2)

    def could_be_short_header(self, row: int) -> bool:
        return sum(map(bool, self.records[row][1])) > 1

    def first_table_row(self) -> int:
        rows = range(min(len(self.records), _MOST_TITLE_LINES))
        # Notes as wide as the table, set apart by a blank line from a header that has data below.
        for row in rows[1:10]:
            is_apart = self.records[row][0] > self.records[row - 1][0] + 1
            is_all_words = self.words[row, self.in_use].all() and self.of_values.any()
            is_a_repeat = any(self.records[row][1] == cells for _, cells in self.records[:row])
            if (
                is_apart
                and is_all_words
                and not is_a_repeat
                and sum(map(self.looks_like_data, range(row))) < 3
            ):
                return row
        for row in rows:
            cells = self.records[row][1]
            is_remark = (
                cells[0].startswith("#") and row + 1 in rows and not self.looks_like_data(row + 1)
            )
            if is_remark and self.of_values.any():
                continue
            has_all_cells = len(cells) > np.flatnonzero(self.in_use).max(initial=0)
            is_sparse_data = self.looks_like_data(row) and not self.words[row, 0]
            is_sparse_header = (
                len(cells) == self.width
                and sum(map(bool, cells)) > 1
                and row + 1 in rows
                and self.looks_like_data(row + 1)
            )
            if (has_all_cells and self._is_full(row)) or is_sparse_data or is_sparse_header:
                return row
        return 0

    def has_words_over_values(self, row: int) -> bool:
        return bool(self.words[row, self.of_values].sum() > self.values[row, self.of_values].sum())

    def is_header(self, row: int, place: str) -> bool:
        line, cells = self.records[row]
        first, rest = self.cells[row], self.cells[row + 1 :]
        named = [cell for cell in cells if cell]
        if len(named) > 2 and named == list(map(str, range(len(named)))):  # as pandas writes them
            return True
        recurs = (rest == first).any(axis=0) & self.words[row]
        n_levels = np.array([len(set(column)) for column in rest.T])
        is_odd_label = self.words[row] & ~recurs & (10 * n_levels <= len(rest))
        n_words = self.words[row, self.of_values].sum()
        if not self.of_values.any():
            if not (recurs.any() and is_odd_label.any()):
                return not recurs.any()
            doubt = f"has {first[np.argmax(recurs)]!r}, which later rows have too"
        elif self.has_words_over_values(row):
            return True
        elif self._names_columns_by_number(row, is_odd_label.any()):
            if self.words[row].any() and not recurs.any():
                return True
            doubt = "has numbers in order, as years or wavelengths are"
        elif n_words:
            word = first[np.argmax(self.words[row] & self.of_values)]
            doubt = f"has numbers, but also {word!r} above a column of numbers"
        else:
            return False
        raise TableError(
            f"{place} {line} {doubt}, so it may or may not be a header. Pass --header or "
            "--no-header."
        )

    def _names_columns_by_number(self, row: int, has_odd_label: bool) -> bool:
        """Whether the row's numbers come in order, and are unlike those below them."""
        cells = self.cells[row:, self.values[row]]
        if min(cells.shape) < 2:
            return False
        flat = pa.array(np.char.replace(cells.ravel().astype(str), ",", "."), pa.string())
        numbers = read_numbers(flat, ".").to_numpy(zero_copy_only=False).reshape(cells.shape)
        first, rest = numbers[0], numbers[1:]
        steps, is_year = np.diff(first), (first >= 1900) & (first <= 2100) & (first % 1 == 0)
        is_long = len(first) > 3 or (len(first) == 3 and steps[0] == steps[1])
        is_in_order = (steps > 0).all() or (steps < 0).all()
        if not (is_in_order and (is_long or (len(first) > 1 and is_year.all()))):
            return False
        low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
        is_far = np.abs(first - (low + high) / 2) > high - low
        is_only_whole = (first % 1 == 0) & (np.mean(rest % 1 > 0, axis=0) > 0.8)
        return bool(has_odd_label or (len(rest) > 4 and np.mean(is_far | is_only_whole) > 0.7))


def column_names(header: list[str] | None, positions: list[int], options: ReadOptions) -> list[str]:
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for number, position in enumerate(positions, start=1):
        written = " ".join(unicodedata.normalize("NFC", header[position]).split()) if header else ""
        name = (written := unguarded(written)) or f"column{number}"
        while name in names:
            copies[written] += 1
            name = f"{written or 'column'}_{copies[written] + 1}"
        if written and name != written:
            options.note(f"A second column is named {written!r}; it is read as {name!r}.")
        names[name] = None
    return list(names)
