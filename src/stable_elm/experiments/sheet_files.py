"""Writing a sheet with the next runs added, so that nothing in it is lost."""

import re
import sys
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from stable_elm._runtime.file_kinds import refusal
from stable_elm._runtime.files import atomic_output, holds_content, naming_failures
from stable_elm._runtime.text import printable
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.encoding.identifiers import is_named_as_id
from stable_elm.experiments.campaign import Campaign
from stable_elm.experiments.sheet import Sheet, is_empty, whole_table
from stable_elm.io.columns import level_name
from stable_elm.io.reading import open_table
from stable_elm.io.sheets import holds_more_than_values
from stable_elm.io.table_file import ReadOptions, TableFile
from stable_elm.io.workbook import write_workbook


def check_sheet_output(campaign: Campaign, path: Path | None, output: Path) -> None:
    """Another file may be replaced if all that it holds beside settings is in the sheet too."""
    if (suffix := output.suffix.lower()) not in (".xlsx", ".csv", ".tsv", ".txt", ""):
        raise ValueError(f"Cannot write {output}: a sheet of runs is written as .csv or .xlsx.")
    for lock in map(output.with_name, (f"~${output.name}", f".~lock.{output.name}#")):
        if lock.exists():  # its next save there would take the new runs away
            raise PermissionError(
                f"{output} is open in a spreadsheet. Save and close it, and run this again. If it "
                f"is closed, delete the leftover {lock.name!r}."
            )
    workbook = campaign.sheet.workbook
    lost = workbook.lost_parts[0] if workbook and workbook.lost_parts and suffix == ".xlsx" else ""
    if path and path.is_file() and output.exists() and output.samefile(path):
        if lost:
            raise FileExistsError(
                f"{output} is left as it is, since saving would lose its {lost}. Move that to "
                "another workbook. Or pass --output - to print the runs, and paste the new ones in."
            )
        return
    if lost:
        warn(f"The copy in {output} lacks the workbook's {lost}.", DataWarning)
    if not holds_content(output) or is_empty(output):
        return
    if suffix == ".xlsx" and holds_more_than_values(output.read_bytes()):
        raise refusal(output, "its formulas, colours, comments or other sheets would be lost")
    with suppress(ValueError):
        old, new = open_table(output, ReadOptions()), campaign.sheet.file
        proposed = {
            *campaign.definition.settings,
            *campaign.definition.keep,
            *_next_numbers(campaign, 0),
        }
        if old.names == new.names and not _entries(old, proposed) - _entries(new, proposed):
            return
    raise refusal(output, "it holds results or columns that the new sheet lacks")


def _entries(file: TableFile, skipped: set[str]) -> Counter[tuple[str, Any]]:
    def value(cell: str) -> Any:
        with suppress(ValueError):
            return float(cell.replace(",", "."))
        return cell

    table = whole_table(file, {name: "verbatim" for name in file.names if name not in skipped})
    return Counter((n, value(c)) for n, cells in table.to_pydict().items() for c in cells if c)


def _next_numbers(campaign: Campaign, n: int) -> dict[str, list[Any]]:
    """For each column that numbers the runs, as 7 or R07."""
    sheet, numbers = campaign.sheet, dict[str, list[Any]]()
    for name in campaign.definition.other_columns:
        cells = sheet.written[name].take(campaign.rows).to_pylist()
        parts = [re.fullmatch(r"(\D*)(\d{1,9})", cell) for cell in cells] or [None]
        is_counter = len(set(cells)) == len(cells) and (all(parts) or not cells)
        if is_counter and (is_named_as_id(name) or name in sheet.file.left_out):
            last = max((int(part[2]) for part in parts if part), default=0)
            start, digits = parts[-1].groups() if parts[-1] else ("", "1")
            counts = range(last + 1, last + 1 + n)
            is_text = bool(start) or any(cell.startswith("00") for cell in cells)
            numbers[name] = [f"{start}{k:0{len(digits)}}" if is_text else k for k in counts]
    return numbers


def _as_cells(sheet: Sheet, name: str, values: list[Any]) -> list[Any]:
    """In the column's own form."""
    if sheet.is_typed_in_percent(name):
        return [f"{level_name(x).replace('.', sheet.decimal)}%" for x in values]
    if sheet.form(name) == "duration":
        return [timedelta(hours=x) for x in values]
    if (unit := sheet.unit(name)) != 1:
        return [float(f"{x * unit:.15g}") for x in values]
    if not sheet.workbook:
        return values
    # A level may be a time of day, a flag or a number in the workbook, though it is read as text.
    cells = (
        sheet.workbook.sheet.cell(line, sheet.places[name] + 1) for line in sheet.lines.tolist()
    )
    typed = zip(sheet.written[name].to_pylist(), cells, strict=True)
    own = {text: cell.value for text, cell in typed if cell.data_type in "ndb"}
    return [own.get(x, x) if isinstance(x, str) else x for x in values]


def write_sheet(campaign: Campaign, runs: pa.Table, output: Path | None) -> None:
    """The predictions in ``runs`` stay out, since the results are still to be measured."""
    sheet, definition, cells = campaign.sheet, campaign.definition, campaign.sheet.file.grid.cells()
    columns = _next_numbers(campaign, len(runs))
    columns |= {name: runs[name].to_pylist() for name in definition.keep}
    columns |= {n: _as_cells(sheet, n, runs[n].to_pylist()) for n in definition.settings}
    places = [sheet.places[name] for name in columns]
    new = [dict(zip(places, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    last = int(sheet.lines[campaign.rows[-1]]) if len(campaign.rows) else sheet.first_line - 1
    rows = [[row.get(j) for j in range(cells.columns[-1] + 1)] for row in new]
    if output is None:
        text = cells.as_csv(last, rows, sheet.decimal).removeprefix("\ufeff")
        if sys.stdout.isatty():
            text = "".join(f"{printable(line)}\n" for line in text.splitlines())
        with naming_failures("standard output"):
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
        return
    with atomic_output(output, "table") as stream:
        if output.suffix.lower() != ".xlsx":
            stream.write(_encoded(cells.as_csv(last, rows, sheet.decimal), cells.encoding))
        elif sheet.workbook:
            _add_to_workbook(campaign, last, new, stream)
        else:
            labels = {sheet.places[n] for n in definition.settings if definition.is_category(n)}
            write_workbook(cells.as_values(last, rows, sheet.decimal, labels), stream)


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        word = re.split(r'[,;\t\r\n"]', text[error.start :])[0]
        raise ValueError(
            f"The sheet is in {encoding}, which cannot hold {word!r}. Save it as UTF-8 or as .xlsx."
        ) from None


def _add_to_workbook(
    campaign: Campaign, last: int, new: list[dict[int, Any]], stream: IO[bytes]
) -> None:
    """A formula among the results is not filled down, or its 0 would pass for a measurement."""
    sheet, workbook = campaign.sheet, campaign.sheet.workbook
    assert workbook is not None
    if sheet.is_new:
        last, new = 0, [dict(enumerate(sheet.names)), *new]
    places = {name: sheet.places[own[0]] for name, own in campaign.definition.results.items()}
    computed = [places.pop(name) for name in campaign.computed]
    first_row = sheet.first_line if len(campaign.rows) else None
    workbook.add_rows(last, new, first_row, [*range(min(places.values())), *computed])
    workbook.save(stream)
