"""Input and output records from files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._core.arrays import Array
from stable_elm.narx.records import check_sample_time, timing
from stable_elm.tables.files import ReadOptions, TableFile
from stable_elm.tables.frames import finite_matrix
from stable_elm.tables.reading import find_columns, gather, open_table

_TIME_NAMES = ("t", "time", "timestamp", "date", "datetime", "seconds", "sample", "step")


@dataclass(frozen=True)
class PlantRecord:
    table: pa.Table
    time: Array | None

    def part(self, start: int, stop: int | None = None) -> "PlantRecord":
        return PlantRecord(
            self.table[start:stop], None if self.time is None else self.time[start:stop]
        )

    def signals(self, names: list[str], role: str) -> Array:
        return (
            finite_matrix(self.table.select(names), role)
            if names
            else np.empty((len(self.table), 0))
        )

    def stamps(self, model: Any) -> Array:
        """Time stamps that agree with the model's sample time; else sample numbers."""
        if self.time is None:
            return np.arange(len(self.table))
        check_sample_time(timing(self.time, None)[0], model.sample_time_)
        return self.time


def open_record(path: Path, options: ReadOptions) -> TableFile:
    return open_table(path, replace(options, rows_are_consecutive=True))


def time_column(file: TableFile, named: str | None, taken: list[str]) -> str | None:
    if named is not None:
        return find_columns([named], file.names)[0]
    stems = {
        name: name.lower().replace("_", " ").replace("(", " ").replace("[", " ").split()[:1]
        for name in file.names
    }
    is_time = (n for n, stem in stems.items() if n.lower() in _TIME_NAMES or stem == ["time"])
    return next((name for name in is_time if name not in taken and name != "T"), None)


def read_record(file: TableFile, names: list[str], time: str | None) -> PlantRecord:
    kinds: dict[str, str | None] = dict.fromkeys(find_columns(names, file.names), "number")
    table = gather(file.select(kinds | ({time: None} if time else {})))
    stamps = table[time].to_numpy() if time else None
    if stamps is not None and all(isinstance(s, str) and s.isdecimal() for s in stamps):
        stamps = stamps.astype(float)  # sample numbers with leading zeros, which are read as codes
    if stamps is not None and stamps.dtype.kind not in "fiuMm":
        raise ValueError(f"Column {time!r} does not hold times. Name the time column with --time.")
    return PlantRecord(table.select(list(kinds)).rename_columns(names), stamps)
