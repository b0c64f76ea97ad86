"""A user's CSV or Excel sheet, written again with rows added below its last."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stable_elm.io.columns import level_name
from stable_elm.io.spellings import inert

Row = Sequence[Any]
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(%s\d+)?([eE][-+]?\d\d?)?"
_MORE_THAN_VALUES = re.compile(rb'<(\w+:)?f[ >/]|patternType="solid"')
_OTHER_PART = re.compile(r"comment|drawing|vba|sheets/(?!sheet1\.xml|_rels)", re.IGNORECASE)


@dataclass(frozen=True)
class SheetContent:
    """All that a sheet holds, titles included."""

    rows: list[Row]  # text from a CSV file; values of any type from a workbook
    columns: Sequence[int]  # the place of each column of the table
    ends: Sequence[int]  # the number of each row's last line
    text: str | None = None  # of a CSV file
    delimiter: str = ","
    encoding: str = "utf-8"
    title: str | None = None  # of a workbook's sheet

    @classmethod
    def of_text(cls, text: str, delimiter: str, encoding: str, width: int) -> "SheetContent":
        stream = io.StringIO(text.removeprefix("\ufeff"), newline="")
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        numbered = [(row, reader.line_num) for row in reader]
        rows, ends = [row for row, _ in numbered], [end for _, end in numbered]
        return cls(list(rows), range(width), ends, text, delimiter, encoding)

    def n_rows_to(self, line: int) -> int:
        return 1 + sum(end < line for end in self.ends)

    def as_csv(self, line: int, new: list[Row], decimal: str) -> str:
        """``new`` follow the row on that line. A CSV file's own characters all stay."""
        at = self.n_rows_to(line)
        if self.text is None:
            return csv_text([*self.rows[:at], *new, *self.rows[at:]], ",", ".", "\n")
        lines = io.StringIO(self.text, newline="").readlines()
        before, after = "".join(lines[: self.ends[at - 1]]), "".join(lines[self.ends[at - 1] :])
        end = "\r\n" if "\r\n" in self.text else "\n"
        before += end * (not before.endswith(("\n", "\r")))
        return before + csv_text(new, self.delimiter, decimal, end) + after

    def as_values(self, line: int, new: list[Row], decimal: str, labels: set[int]) -> list[Row]:
        """A CSV file's plain numbers become numbers, except in the columns of ``labels``."""
        number = re.compile(_PLAIN_NUMBER % re.escape(decimal))

        def typed(place: int, cell: Any) -> Any:
            is_number = self.text and place not in labels and number.fullmatch(cell.strip())
            return float(cell.replace(decimal, ".")) if is_number else cell

        rows: list[Row] = [[typed(*pair) for pair in enumerate(row)] for row in self.rows]
        return rows[: (at := self.n_rows_to(line))] + new + rows[at:]


def csv_text(rows: list[Row], delimiter: str, decimal: str, end: str) -> str:
    def spelt(cell: Any) -> str | None:
        if isinstance(cell, float):
            return level_name(cell).replace(".", decimal)
        return None if cell is None else inert(level_name(cell).removesuffix(" 00:00:00"))

    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator=end).writerows(
        map(spelt, row) for row in rows
    )
    return stream.getvalue()


def holds_more_than_values(workbook: bytes) -> bool:
    """Formulas, colours, comments, charts or other sheets, which `write_workbook` would lose."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return any(
            _OTHER_PART.search(name) or _MORE_THAN_VALUES.search(archive.read(name))
            for name in archive.namelist()
        )
    return True
