"""Writing Excel workbooks with openpyxl: a new one, or rows added to a user's own.

openpyxl keeps cells, formats, links and lists. It drops charts and pictures, so a workbook with
those is not replaced. It also drops the values that Excel last computed for formulas, which are put
back, since no reader but a spreadsheet could compute them.
"""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import chain, islice
from typing import IO, Any, Literal
from xml.sax.saxutils import escape

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.formatting.formatting import ConditionalFormattingList
from openpyxl.formula.translate import Translator
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange, MultiCellRange
from openpyxl.writer.excel import ExcelWriter

from stable_elm._runtime.warnings import own_filters

ColumnForm = Literal["duration", "formula"]
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
_SERIAL: Any = to_excel
_MOST_DIGITS = 15  # that a cell holds
_MEASURED_ROWS, _WIDEST = 100, 60
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_DROPPED_PARTS = {
    "charts/": "chart",
    "media/": "picture",
    "drawings/drawing": "drawing",
    "slicer": "slicer",
    "threadedComments/": "comment thread",
    "ctrlProps/": "control",
    "embeddings/": "embedded object",
    "connections": "data connection",
    "metadata": "dynamic array",
    "vbaProject": "macro",
}
_FORMULA_CELL = re.compile(
    rb'<c r="([A-Z]+\d+)"([^>]*)>(<f.*?(?:</f>|/>))<v ?(?:/>|></v>)', re.DOTALL
)


def _put(cell: Any, value: Any) -> Any:
    """Text stays text, so that none becomes a formula, and so does a key too long for a number."""
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
        value = value.date() if value.time() == time() else value
    if isinstance(value, float) and not math.isfinite(value):
        value = None if math.isnan(value) else str(value)
    is_long = isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS
    if is_long or getattr(value, "year", 1900) < 1900:
        value = str(value)
    if not isinstance(value, str):
        cell.value = value
    elif len(value) > _LONGEST_TEXT:
        raise ValueError(f"Excel cannot hold a text of {len(value):,} characters. Write a .csv.")
    elif value:
        cell.value = _CONTROL.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        cell.data_type = "s"
    return cell


def write_workbook(rows: Iterable[Sequence[Any]], output: IO[bytes]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet, first = book.create_sheet("Sheet1"), list(islice(rest := iter(rows), _MEASURED_ROWS))
    for j in range(min(max(map(len, first), default=0), _MOST_COLUMNS)):
        width = max(len(str(row[j] or "")) for row in first if j < len(row))
        sheet.column_dimensions[get_column_letter(j + 1)].width = min(max(width, 8) + 2, _WIDEST)
    try:
        for number, row in enumerate(chain(first, rest), start=1):
            if number > _MOST_ROWS or len(row) > _MOST_COLUMNS:
                raise ValueError(f"Excel cannot hold row {number:,}. Write a .csv or .parquet.")
            sheet.append([_put(WriteOnlyCell(sheet), value) for value in row])
    finally:  # which also removes its temporary file
        # `book.save` leaves its archive open on a full disk, to fail again at exit.
        with zipfile.ZipFile(whole := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).save()
    output.write(whole.getvalue())


@dataclass(frozen=True)
class OwnWorkbook:
    """A user's workbook, and the sheet that holds the table. Rows count from 1, columns from 0."""

    content: bytes
    book: Any
    sheet: Any
    lost_parts: list[str]  # if it is saved

    @classmethod
    def of(cls, content: bytes, title: str | None) -> "OwnWorkbook":
        with own_filters(), warnings.catch_warnings(record=True, action="always") as caught:
            book = openpyxl.load_workbook(io.BytesIO(content), rich_text=True)
        found = (re.match(r"(.+ extension) is not supported", str(w.message)) for w in caught)
        lost = [*_dropped_parts(content), *(match[1].lower() for match in found if match)]
        return cls(content, book, book[title] if title else book.active, list(dict.fromkeys(lost)))

    def column_form(self, column: int, rows: Sequence[int]) -> ColumnForm | None:
        """A formula counts only if it uses its own row, since a user may type a value as =1/3."""
        cells = [self.sheet.cell(row, column + 1) for row in rows]
        filled = [cell for cell in cells if cell.value is not None] or cells
        if 2 * sum(map(_uses_its_row, filled)) > len(filled):
            return "formula"
        return "duration" if any(isinstance(cell.value, timedelta) for cell in filled) else None

    def columns_read(self, column: int, rows: Sequence[int]) -> set[int]:
        """By this column's formulas, in their own rows."""
        read = set[int]()
        for cell in filter(_uses_its_row, (self.sheet.cell(row, column + 1) for row in rows)):
            own = rf"\$?([A-Z]{{1,3}}){cell.row}\b"
            for first, last in re.findall(rf"(?<![!\w]){own}(?::{own})?", cell.value):
                ends = column_index_from_string(first), column_index_from_string(last or first)
                read.update(range(ends[0] - 1, ends[1]))
        return read

    def is_in_percent(self, column: int, rows: Sequence[int]) -> bool:
        cells = [self.sheet.cell(row, column + 1) for row in rows]
        cells = [c for c in cells if c.value is not None and c.data_type != "s"] or cells
        # A quoted or escaped sign is only text, and does not scale the number.
        shown = (re.sub(r'"[^"]*"|\\.', "", cell.number_format) for cell in cells)
        return 2 * sum("%" in form for form in shown) > len(cells)

    def add_rows(
        self, last: int, rows: list[dict[int, Any]], first: int | None, filled_down: Iterable[int]
    ) -> None:
        """Below row ``last``, with the formulas in ``filled_down``.

        They take the formats of the rows from ``first`` on, which is None if there are none.
        """
        sheet = self.sheet
        self._make_room(last, rows)
        for row, values in enumerate(rows, start=last + 1):
            for above in sheet[last] if first else ():
                cell = sheet.cell(row, above.column)
                if not cell.has_style:  # a mark on one run, such as a struck-out result, is its own
                    cell._style = copy(self._usual_style(above, first or last))
                if above.column - 1 in filled_down and cell.value is None and _uses_its_row(above):
                    cell.value = Translator(above.value, above.coordinate).translate_formula(
                        cell.coordinate
                    )
            for column, value in values.items():
                _put(sheet.cell(row, column + 1), value)
        self._extend_ranges(last, last + len(rows))

    def _usual_style(self, last: Any, first: int) -> Any:
        rows = range(max(last.row - 4, first), last.row + 1)
        styles = [self.sheet.cell(row, last.column)._style for row in rows]
        return max(styles, key=styles.count)

    def _make_room(self, last: int, rows: list[dict[int, Any]]) -> None:
        """Inserting rows moves cells and nothing that refers to them, so only plain ones may."""
        sheet = self.sheet
        below = [cell for row in sheet.iter_rows(min_row=last + 1) for cell in row]
        blocking = [
            cell.row
            for cell in below
            if cell.row <= last + len(rows)
            and (
                cell.coordinate in sheet.merged_cells
                or (cell.value is not None and not _uses_its_row(cell))
            )
        ]
        if not blocking:
            return
        cells = (cell for each in self.book.worksheets for row in each.iter_rows() for cell in row)
        is_referred_to = any(cell.data_type == "f" for cell in cells) or self.book.defined_names
        is_anchored = any(c.hyperlink or c.coordinate in sheet.merged_cells for c in below)
        if is_referred_to or is_anchored:
            raise ValueError(
                f"Row {blocking[0]} of the workbook stands where the new runs would. Insert "
                f"{last + len(rows) + 1 - blocking[0]} empty rows above it, or move it to "
                "another sheet."
            )
        sheet.insert_rows(last + 1, len(rows))

    def _extend_ranges(self, last: int, end: int) -> None:
        """Tables, filters, lists and colour scales that reached the last row reach the new ones."""

        def extended(ranges: Any) -> str:
            parts = [CellRange(part.coord) for part in MultiCellRange(str(ranges))]
            for part in parts:
                if part.min_row < last <= part.max_row < end:
                    part.max_row = end
            return " ".join(part.coord for part in parts)

        sheet, tables = self.sheet, list(self.sheet.tables.values())
        for part in (sheet.auto_filter, *tables, *(table.autoFilter for table in tables)):
            if part and part.ref:
                part.ref = extended(part.ref)
        for validation in sheet.data_validations.dataValidation:
            validation.sqref = extended(validation.sqref)
        old, sheet.conditional_formatting = (
            sheet.conditional_formatting,
            ConditionalFormattingList(),
        )
        for each in old:
            for rule in each.rules:
                sheet.conditional_formatting.add(extended(each.sqref), rule)

    def save(self, output: IO[bytes]) -> None:
        self.book.save(saved := io.BytesIO())
        with own_filters(), warnings.catch_warnings(action="ignore"):
            computed = openpyxl.load_workbook(io.BytesIO(self.content), data_only=True)
        parts = {f"xl/worksheets/sheet{n}.xml": s for n, s in enumerate(computed.worksheets, 1)}
        with (
            zipfile.ZipFile(saved) as old,
            zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for name in old.namelist():
                xml = old.read(name)
                new.writestr(name, _with_values(xml, parts[name]) if name in parts else xml)


def _uses_its_row(cell: Any) -> bool:
    own_row = rf"(?<![!\w])\$?[A-Z]{{1,3}}{cell.row}\b|\[@|This Row"
    return cell.data_type == "f" and bool(re.search(own_row, str(cell.value)))


def _dropped_parts(content: bytes) -> Iterator[str]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for start, part in _DROPPED_PARTS.items():
            names = [n for n in archive.namelist() if n.startswith(f"xl/{start}") and n[-1] != "/"]
            # Some programs give every sheet an empty drawing.
            if any(part != "drawing" or b"Anchor" in archive.read(name) for name in names):
                yield part
                return


def _with_values(xml: bytes, computed: Any) -> bytes:
    """A sheet's XML, with each formula's value as it was."""

    def restored(match: re.Match[bytes]) -> bytes:
        cell = computed[match[1].decode()]
        if (value := cell.value) is None:
            return match[0]
        kind = {"s": "str", "d": "n"}.get(cell.data_type, cell.data_type)
        value = _SERIAL(value) if cell.data_type == "d" else int(value) if kind == "b" else value
        start = b'<c r="%s"%s t="%s">' % (
            match[1],
            re.sub(rb' t="\w+"', b"", match[2]),
            kind.encode(),
        )
        return start + match[3] + f"<v>{escape(str(value))}</v>".encode()

    return _FORMULA_CELL.sub(restored, xml)
