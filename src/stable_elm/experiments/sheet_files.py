"""Writing a sheet of runs with the next ones added, so that no measurement is lost."""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from stable_elm._runtime.file_kinds import refusal
from stable_elm._runtime.files import atomic_output, holds_content, naming_failures
from stable_elm._runtime.text import printable
from stable_elm.experiments.campaign import EMPTY_BYTES, Campaign, whole_table
from stable_elm.io.columns import level_name
from stable_elm.io.reading import open_table
from stable_elm.io.sheets import holds_more_than_values
from stable_elm.io.table_file import ReadOptions, TableFile
from stable_elm.io.writing import write_workbook


def check_sheet_output(campaign: Campaign, sheet: Path | None, output: Path | None) -> None:
    """A file may be replaced if all that it holds beside settings is in the sheet too."""
    if output is None or str(output) == "-":
        return
    if (suffix := output.suffix.lower()) not in (".xlsx", ".csv", ".tsv", ".txt", ""):
        raise ValueError(f"Cannot write {output}: a sheet of runs is written as .csv or .xlsx.")
    if not holds_content(output) or output.stat().st_size <= EMPTY_BYTES:
        return
    if suffix == ".xlsx" and holds_more_than_values(output.read_bytes()):
        raise refusal(output, "its formulas, colours, comments or other sheets would be lost")
    if sheet and sheet.is_file() and output.samefile(sheet):
        return
    with suppress(ValueError):
        old, new = open_table(output, ReadOptions()), campaign.file
        proposed = {*campaign.settings.column_names, *campaign.next_numbers(0)}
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


def write_sheet(campaign: Campaign, runs: pa.Table, output: Path | None) -> None:
    """The predictions in ``runs`` stay out, since the results are still to be measured."""
    file, cells = campaign.file, campaign.file.grid.cells()
    is_comma = "," in file.styles or (cells.delimiter == ";" and "." not in file.styles)
    decimal, place = ".,"[is_comma], {name: cells.columns[j] for name, j in file.places.items()}
    copied = set(file.names).intersection(runs.column_names) - set(campaign.results.column_names)
    columns = campaign.next_numbers(len(runs)) | {name: runs[name].to_pylist() for name in copied}
    for name in copied.intersection(campaign.percentages):
        columns[name] = [f"{level_name(x).replace('.', decimal)}%" for x in columns[name]]
    by_place, width = (
        {place[name]: column for name, column in columns.items()},
        cells.columns[-1] + 1,
    )
    new = [
        [by_place[j][i] if j in by_place else None for j in range(width)] for i in range(len(runs))
    ]
    if output is None or str(output) == "-":
        text = cells.as_csv(campaign.last_line, new, decimal).removeprefix("\ufeff")
        if sys.stdout.isatty():
            text = "".join(f"{printable(line)}\n" for line in text.splitlines())
        with naming_failures("standard output"):
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
        return
    with atomic_output(output, "table") as stream:
        if output.suffix.lower() == ".xlsx":
            labels = {place[f.name] for f in campaign.settings.schema if f.type == pa.string()}
            write_workbook(cells.as_values(campaign.last_line, new, decimal, labels), stream)
        else:
            stream.write(cells.as_csv(campaign.last_line, new, decimal).encode(cells.encoding))
