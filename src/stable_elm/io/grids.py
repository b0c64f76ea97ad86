"""From grids of text, as CSV files and sheets are, to typed columns."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.io.inference import ColumnEvidence, CopyEvidence, Styles, convert
from stable_elm.io.layout import Block, Layout, TextRow, column_names
from stable_elm.io.sheets import SheetContent
from stable_elm.io.table_file import INDEX, Piece, ReadOptions, TableError, TableFile
from stable_elm.io.total_rows import TotalRows

_TOTAL = re.compile(r"((grand )?totals?|sum|average):?", re.IGNORECASE)
_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|rownames|Row\.names")


@dataclass(frozen=True)
class Grid:
    layout: Layout
    blocks: Callable[[], Iterator[Block]]
    place: str  # the word for a position in messages: "Line" or "Row"
    delimiter: str | None  # None for a sheet
    cells: Callable[[], SheetContent]


def block_of(records: list[TextRow], width: int, place: str) -> Block:
    """A blank line is no row, unless the table has one column. A line of delimiters is one."""
    rows, blank_lines = [], []
    for line, cells in records:
        if any(cell.strip() for cell in cells):
            if len(cells) < width or any(cell.strip() for cell in cells[width:]):
                raise TableError(
                    f"{place} {line} has {len(cells)} cells where the other rows have {width}. "
                    f"Correct it, or pass --skip-line {line} or --delimiter."
                )
            rows.append((line, cells[:width]))
        elif len(cells) > 1 or width == 1:
            rows.append((line, [""] * width))
        else:
            blank_lines.append(line)
    columns = list(zip(*(cells for _, cells in rows), strict=True)) or [()] * width
    lines = np.array([line for line, _ in rows], int)
    return Block([pa.array(c, pa.string()) for c in columns], lines, blank_lines=blank_lines)


def _is_filled(block: Block) -> Array:
    is_filled = np.zeros(len(block.lines), dtype=bool)
    for column in block.columns:
        is_filled |= np.array(pc.not_equal(column, ""))
        if is_filled.all():
            break
    return is_filled


@dataclass(frozen=True)
class _DataRows:
    """Which of a grid's rows are the table's."""

    last_line: int
    skipped: list[int]
    keeps_empty: bool

    def of(self, grid: Grid) -> Iterator[Block]:
        for block in (block.trimmed() for block in grid.blocks()):
            is_row = block.lines <= self.last_line if self.keeps_empty else _is_filled(block)
            if len((block := block.kept(is_row & ~np.isin(block.lines, self.skipped))).lines):
                yield block


def _survey(grid: Grid, options: ReadOptions, look: Callable[[Block], None]) -> _DataRows:
    """Show ``look`` the rows of data, and say which others there are."""
    place, totals, skipped = grid.place.lower(), TotalRows(grid.layout, options.missing), []
    empty, blank, last_line = list[int](), list[int](), 0

    def filled_blocks() -> Iterator[Block]:
        for block in (block.trimmed() for block in grid.blocks()):
            is_filled = _is_filled(block)
            empty.extend(block.lines[~is_filled].tolist())
            blank.extend(block.blank_lines)
            if is_filled.any():
                yield block.kept(is_filled)

    for block, following in pairwise(chain(filled_blocks(), [None])):
        assert block is not None
        if not options.keep_totals:
            skipped += totals.lines_in(block, is_last=following is None)
        last_line, block = int(block.lines[-1]), block.kept(~np.isin(block.lines, skipped))
        if options.rows_are_consecutive:
            _refuse_gaps(block.lines, grid.place, options)
        look(block)
        if following is None and len(block.lines) > 2 and not options.keep_totals:
            _check_a_false_total(block, totals, place)
    dropped = [line for line in empty if line > last_line or not options.keeps_empty_rows]
    for lines, what in (
        (sorted(skipped), "as a summary of other rows (keep with --keep-totals)"),
        (sorted([*dropped, *(line for line in blank if line < last_line)]), "as empty"),
    ):
        if lines:
            options.note(f"Skipped {place}{'s' * (len(lines) > 1)} {listing(lines)} {what}.")
    return _DataRows(last_line, skipped, options.keeps_empty_rows)


def _check_a_false_total(block: Block, totals: TotalRows, place: str) -> None:
    column = next(column for column in block.columns if column[-1].as_py())
    label, line = column[-1].as_py(), block.lines[-1]
    if _TOTAL.fullmatch(label) and pc.sum(pc.equal(column, label)).as_py() == 1:
        sizes = np.nan_to_num(np.abs(totals.values(block)))
        finding = f"The last {place} is labelled {label!r}, but does not sum up the others"
        if 2 * np.sum(sizes[-1] > 2 * sizes[:-1].max(axis=0)) > np.count_nonzero(sizes[-1]):
            raise TableError(f"{finding}. Pass --skip-line {line}, or --keep-totals if it is data.")
        warn(
            f"{finding}, so it is read as data. If it is not, pass --skip-line {line}.",
            DataWarning,
        )


def _refuse_gaps(lines: Array, place: str, options: ReadOptions) -> None:
    if len(lines) > 1 and not (np.diff(lines) == 2).all():  # double spacing is no gap
        absent = np.setdiff1d(np.arange(lines[0], lines[-1]), [*lines, *options.skip_lines])
        if len(absent):
            raise TableError(
                f"{place} {absent[0]} holds no sample, so the record has a gap. Split the file "
                f"there, or pass --skip-line {absent[0]} if no sample is missing."
            )


def _columns_of(grid: Grid, options: ReadOptions) -> dict[str, int]:
    """Each column's position. One with neither a name nor any cell does not count."""
    header = grid.layout.header
    blank = {j for j in range(grid.layout.width) if not (header and header[j])}
    for block in (block.trimmed() for block in grid.blocks()) if blank else ():
        blank = {j for j in blank if not pc.any(pc.not_equal(block.columns[j], "")).as_py()}
        if not blank:
            break
    positions = [j for j in range(grid.layout.width) if j not in blank]
    return dict(zip(column_names(header, positions, options), positions, strict=True))


def _index_columns(grid: Grid, positions: dict[str, int]) -> list[str]:
    """The leading columns in which pandas or R wrote their row labels."""
    header, indices = grid.layout.header, []
    for name, j in list(positions.items())[:-1]:
        if not (header and _INDEX_NAME.fullmatch(header[j])):
            break
        cells = next(grid.blocks(), block_of([], grid.layout.width, "")).trimmed().columns[j]
        is_whole, is_fraction = (
            pc.match_substring_regex(cells, pattern) for pattern in (r"^\d*$", r"^-?\d+[.,]\d+$")
        )
        is_distinct = pc.count_distinct(cells).as_py() > 0.9 * len(cells)
        if pc.all(is_whole).as_py() or (is_distinct and not pc.any(is_fraction).as_py()):
            indices.append(name)
    return indices


def table_of_grids(grids: list[Grid], options: ReadOptions, is_large: bool) -> TableFile:
    """One table from grids with the same columns. Types are decided over all of them."""
    positions = [_columns_of(grid, options) for grid in grids]
    for grid, places in zip(grids, positions, strict=True):
        if differing := places.keys() ^ positions[0].keys():
            raise TableError(f"{grid.place} 1: column {min(differing)!r} is not in every file.")
    missing, styles_found = tuple(options.missing), set[str]()

    def read(
        grid: Grid, rows: _DataRows, places: dict[str, int], readings: dict[str, str]
    ) -> Iterator[pa.Table]:
        for block in rows.of(grid):
            yield pa.table({n: convert(block, places[n], r, missing) for n, r in readings.items()})

    def select(kinds: Mapping[str, str | None]) -> list[Piece]:
        silent = replace(options, note=lambda _: None)
        evidence = [
            CopyEvidence(name, None, silent)
            if kind == "copy"
            else ColumnEvidence(name, kind, options)
            for name, kind in kinds.items()
        ]

        def look(place: str, places: dict[str, int], block: Block) -> None:
            for column in evidence:
                column.add(block, places[column.name], place)
            advance(len(block.lines))

        pairs = list(zip(grids, positions, strict=True))
        with advancing("Checking cells", None) as advance:
            rows = [
                _survey(grid, options, partial(look, grid.place, places)) for grid, places in pairs
            ]
        styles = Styles.of(evidence, {grid.delimiter for grid in grids}, options.known_styles)
        readings = {column.name: column.decide(styles) for column in evidence}
        styles_found.update(styles.to_keep(evidence, readings))
        return [
            partial(read, grid, kept, places, readings)
            for (grid, places), kept in zip(pairs, rows, strict=True)
        ]

    return TableFile(
        list(positions[0]),
        select,
        grids[0].layout.header is not None,
        is_large,
        left_out=dict.fromkeys(_index_columns(grids[0], positions[0]), INDEX),
        styles=styles_found,
        grid=grids[0] if len(grids) == 1 else None,
        places=positions[0],
    )
