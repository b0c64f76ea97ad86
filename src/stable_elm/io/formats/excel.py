"""Excel workbooks, .xlsx and .xls."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing, suggestion
from stable_elm.io.columns import level_name
from stable_elm.io.grids import Grid, block_of
from stable_elm.io.layout import SNIFFED_ROWS, Layout, find_layout
from stable_elm.io.sheets import SheetContent
from stable_elm.io.table_file import MOST_UNPACKED_BYTES, ReadOptions, TableError, check_size

MOST_CELLS = 100_000_000
_MOST_SPARSE_CELLS = 20_000_000
_LEAST_FILLED_SHARE, _SMALL_SHEET = 0.25, 10**6
_VALUE = re.compile(rb"<(?:\w+:)?(?:v|is|f)[ >]")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"(?:[^>]*[^/])?>')


class _Extent(NamedTuple):
    height: int
    width: int
    n_filled: int = 0


def sheet_grid(content: bytes, options: ReadOptions) -> Grid:
    extents = dict(_extents(content)) if content.startswith(b"PK") else {}
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    name = _sheet_name(workbook, extents, options)
    _check_extent(name, extents.get(name, _Extent(0, 0)))
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    cells = np.array(sheet.to_python(skip_empty_area=False), dtype=object, ndmin=2)
    is_filled = cells != ""
    rows = np.setdiff1d(np.flatnonzero(is_filled.any(axis=1)), np.subtract(options.skip_lines, 1))
    rows, columns = rows.astype(int), np.flatnonzero(is_filled.any(axis=0))

    def records(chosen: Array) -> list[tuple[int, list[str]]]:
        block = cells[np.ix_(chosen, columns)].tolist()
        return [
            (n + 1, list(map(_text, row))) for n, row in zip(chosen.tolist(), block, strict=True)
        ]

    layout = find_layout(records(rows[:SNIFFED_ROWS]), options, "Row")
    layout = _fill_merged(cells, sheet.merged_cell_ranges, layout, columns)
    rows = np.arange(layout.first_data_line - 1, len(cells))
    rows = rows[~np.isin(rows + 1, options.skip_lines)]
    is_used = (cells[np.ix_(rows, columns)] != "").any(axis=1)
    # Only predictions need the empty rows, of which a stray cell far below makes a million.
    used = rows if options.keeps_empty_rows else rows[is_used]
    block = block_of(records(used), layout.width, "Row")
    block = replace(
        block,
        blank_lines=(np.setdiff1d(rows, used) + 1).tolist(),
        numbers=[_exact_numbers(column) for column in cells[np.ix_(used, columns)].T],
    )
    whole = partial(
        SheetContent, columns=columns.tolist(), ends=range(1, len(cells) + 1), title=name
    )
    return Grid(layout, lambda: iter([block]), "Row", None, lambda: whole(cells.tolist()))


def is_blank_workbook(path: Path) -> bool:
    """Whether it is an .xlsx file with no value in any cell."""
    if path.suffix.lower() != ".xlsx" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        parts = [part for _, part in _sheet_parts(archive)]
        are_small = all(archive.getinfo(part).file_size < _SMALL_SHEET for part in parts)
        return bool(parts) and are_small and not any(_VALUE.search(archive.read(p)) for p in parts)


def _fill_merged(cells: Array, ranges: Any, layout: Layout, columns: Array) -> Layout:
    """Give each cell of a merged range its value. One as wide as the table is a remark."""
    header = layout.header and list(layout.header)
    for (top, left), (bottom, right) in ranges:
        inside = np.flatnonzero((left <= columns) & (columns <= right))
        if top >= len(cells) or left >= cells.shape[1] or 1 < len(inside) == len(columns):
            continue
        if top + 1 >= layout.first_data_line:
            cells[top : bottom + 1, left : right + 1] = cells[top, left]
        elif header and len(inside) and header[inside[0]] == _text(cells[top, left]):
            header[inside[0] : inside[-1] + 1] = [header[inside[0]]] * len(inside)
    return replace(layout, header=header)


def _extents(content: bytes) -> Iterator[tuple[str, _Extent]]:
    """The reader allocates the whole rectangle round a sheet's cells, so measure that first."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > MOST_UNPACKED_BYTES:
            raise TableError(f"It unpacks to {size:,} bytes; the limit is {MOST_UNPACKED_BYTES:,}.")
        for name, part in _sheet_parts(archive):
            rows, letters, n_filled = set(), set(), 0
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                letters.add(cell[1])
                rows.add(cell[2])
                n_filled += 1
            last = max(letters, key=lambda text: (len(text), text), default=b"")
            width = sum((c - 64) * 26**i for i, c in enumerate(reversed(last)))
            if n_filled:  # a writer may leave out the cells' addresses
                is_table = min(len(rows), len(letters)) > 1
                yield name, _Extent(max(map(int, rows)), width, n_filled * is_table)


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    if "xl/workbook.xml" not in archive.namelist():
        return
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in book.iterfind(".//{*}sheet"):
        target = targets[next(value for key, value in sheet.items() if key.endswith("}id"))]
        yield sheet.get("name", ""), target[1:] if target.startswith("/") else f"xl/{target}"


def _check_extent(name: str, extent: _Extent) -> None:
    height, width, n_filled = extent
    is_sparse = height * width > max(_MOST_SPARSE_CELLS, n_filled / _LEAST_FILLED_SHARE)
    if is_sparse or height * width > MOST_CELLS:
        limit = f"{_MOST_SPARSE_CELLS:,} where most are empty" if is_sparse else f"{MOST_CELLS:,}"
        raise TableError(
            f"Sheet {name!r} spans {height:,} rows by {width:,} columns, and the limit on cells is "
            f"{limit}. Delete any stray cell at the far end, or save the table as CSV."
        )
    check_size(0, width)


def _sheet_name(
    workbook: CalamineWorkbook, extents: dict[str, _Extent], options: ReadOptions
) -> str:
    names, asked = workbook.sheet_names, options.sheet
    if asked is not None:
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        match = {name.casefold(): name for name in names}.get(asked.casefold(), numbered.get(asked))
        if match is None:
            raise TableError(
                f"It has no sheet {asked!r}, only {listing(names)}.{suggestion(asked, names)}"
            )
        return match

    def size(name: str) -> int:
        if name in extents:
            return extents[name].n_filled
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        return sheet.height * sheet.width * (min(sheet.height, sheet.width) > 1)

    shown = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ] or names
    sizes = {name: n for name in shown if (n := size(name))} if len(shown) > 1 else {}
    first = next(iter(sizes), shown[0])
    if sizes and sizes[first] < max(sizes.values()):
        raise TableError(f"Several sheets hold tables: {listing(sizes)}. Choose one with --sheet.")
    if len(sizes) > 1 or len(shown) < len(names):
        options.note(f"Reading sheet {first!r} of {listing(names)} (change with --sheet).")
    return first


def _text(cell: Any) -> str:
    return level_name(cell.total_seconds() if isinstance(cell, timedelta) else cell).strip()


def _exact_numbers(column: Array) -> pa.Array:
    """Numeric cells spelt with no decimal mark, as 1125e-3, which every style reads alike."""

    def spelt(cell: Any) -> str | None:
        cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
        if type(cell) not in (int, float):
            return None
        digits, _, power = level_name(cell).partition("e")
        whole, _, fraction = digits.partition(".")
        return (
            f"{int(whole + fraction)}e{int(power or 0) - len(fraction)}"
            if fraction or power
            else whole
        )

    return pa.array(map(spelt, column.tolist()), pa.string(), size=len(column))
