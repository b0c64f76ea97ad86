"""Excel workbooks, .xlsx and .xls."""

import io
import re
import zipfile
from datetime import timedelta
from typing import Any

from python_calamine import CalamineWorkbook

from stable_elm._checks import listing, suggestion
from stable_elm.tables.files import MOST_UNPACKED_BYTES, ReadOptions, TableError, check_size
from stable_elm.tables.grids import Grid, block_of
from stable_elm.tables.layout import find_layout
from stable_elm.tables.levels import level_name

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"(?:[^>]*[^/])?>')
_SNIFFED_ROWS = 200


def sheet_grid(content: bytes, options: ReadOptions) -> Grid:
    if content.startswith(b"PK"):
        _check_archive(content)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheet = workbook.get_sheet_by_name(_sheet_name(workbook, options))
    rows = enumerate(sheet.to_python(skip_empty_area=False), start=1)
    records = [(n, list(map(_text, row))) for n, row in rows if n not in options.skip_lines]
    filled = [record for record in records if any(record[1])]
    layout = find_layout(filled[:_SNIFFED_ROWS], options, "Row")
    block = block_of([r for r in filled if r[0] >= layout.first_data_line], layout.width, "Row")
    return Grid(layout, lambda: iter([block]), "Row", has_decimal_points=True)


def _check_archive(content: bytes) -> None:
    """The reader allocates the whole rectangle round the cells, so measure that first."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > MOST_UNPACKED_BYTES:
            raise TableError(f"It unpacks to {size:,} bytes; the limit is {MOST_UNPACKED_BYTES:,}.")
        for name in archive.namelist():
            if name.endswith(".xml") and "worksheets/" in name:
                n_rows, last = 0, b"A"
                for cell in _FILLED_CELL.finditer(archive.read(name)):
                    n_rows = max(n_rows, int(cell[2]))
                    if (len(cell[1]), cell[1]) > (len(last), last):
                        last = cell[1]
                check_size(n_rows, sum((c - 64) * 26**i for i, c in enumerate(reversed(last))))


def _sheet_name(workbook: CalamineWorkbook, options: ReadOptions) -> str:
    names, asked = workbook.sheet_names, options.sheet
    if asked is not None:
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        found = ({name.casefold(): name for name in names}).get(
            asked.casefold(), numbered.get(asked)
        )
        if found is None:
            raise TableError(
                f"It has no sheet {asked!r}, only {listing(names)}.{suggestion(asked, names)}"
            )
        return found
    sheets = {name: workbook.get_sheet_by_name(name) for name in names}
    sizes = {name: s.height * s.width for name, s in sheets.items() if min(s.height, s.width) > 1}
    if len(sizes) <= 1:
        return next(iter(sizes), names[0])
    first = next(iter(sizes))
    if sizes[first] < max(sizes.values()):
        raise TableError(f"Several sheets hold tables: {listing(sizes)}. Choose one with --sheet.")
    options.note(f"Reading sheet {first!r} of {listing(sizes)} (change with --sheet).")
    return first


def _text(cell: Any) -> str:
    """Cells go through the same inference as CSV, since numbers are often stored as text."""
    return level_name(cell.total_seconds() if isinstance(cell, timedelta) else cell).strip()
