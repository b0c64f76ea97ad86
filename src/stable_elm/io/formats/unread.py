"""Formats that are not read, which are refused by name before they can pass for CSV."""

import re
from pathlib import Path

from stable_elm.io.table_file import TableError

_BY_FIRST_BYTES = {
    rb"ARROW1|FEA1": "an Arrow (Feather) file",
    rb"\x89HDF\r": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"SQLite format 3": "an SQLite database",
    rb"Obj\x01": "an Avro file",
    rb"%PDF-\d": "a PDF document",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed, and not by gzip",
}
_BY_FIRST_TEXT = {
    r'\{\s*"[^"\n]*"\s*:|\[\s*[{\[]': "JSON or JSON lines",
    r'\[[-\d"][^\[\]\n]*,[^\[\]\n]*\]\s*\n\s*\[': "JSON lines",
    r"<\?xml|<!doctype|<html|<table": "XML or HTML",
}
_BY_ENTRY = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
}


def refuse_by_bytes(head: bytes) -> None:
    _refuse([name for pattern, name in _BY_FIRST_BYTES.items() if re.match(pattern, head)])


def refuse_by_text(head: str) -> None:
    text = head[:4096].lstrip()
    _refuse([name for pattern, name in _BY_FIRST_TEXT.items() if re.match(pattern, text, re.I)])


def refuse_by_entries(folder: Path) -> None:
    """Such folders keep files that are no longer part of the table."""
    _refuse([name for entry, name in _BY_ENTRY.items() if any(folder.rglob(entry))])


def _refuse(names: list[str]) -> None:
    if names:
        raise TableError(f"It is {names[0]}, which is not read. Save the table as CSV or Parquet.")
