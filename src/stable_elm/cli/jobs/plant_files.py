"""Input and output records from files."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.data.encoding.codes import MOST_LEVELS, ColumnCode
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.historian import by_tag, flag_columns, is_flagged, tag_and_value
from stable_elm.dynamics.records.prepare import bridged, runs_of, without_codes
from stable_elm.dynamics.records.resampling import BAD, Log
from stable_elm.dynamics.records.splits import N_SETTLING
from stable_elm.dynamics.records.timing import check_sample_time, read_stamps, timing
from stable_elm.experiments.axes import Axis
from stable_elm.experiments.constraints import alternatives_of, any_holds, names_in
from stable_elm.io.columns import arrow_columns
from stable_elm.io.frames import finite_matrix
from stable_elm.io.reading import find_columns, gather, match_columns, open_table
from stable_elm.io.table_file import ReadOptions, TableFile
from stable_elm.persist.model_file import load

_TIME_NAMES = ("t", "time", "timestamp", "date", "datetime", "seconds", "sample", "step")
_PERIOD_NAMES = ("year", "quarter", "month", "week", "day", "period")
_FIRST_COLUMNS = 3


@dataclass(frozen=True)
class PlantRecord:
    table: pa.Table
    time: Array | None

    def part(self, start: int, stop: int | None = None) -> "PlantRecord":
        return PlantRecord(
            self.table[start:stop], None if self.time is None else self.time[start:stop]
        )

    def signals(self, names: list[str], role: str, has_gaps: bool = False) -> Array:
        return (
            finite_matrix(self.table.select(names), role, has_gaps=has_gaps)
            if names
            else np.empty((len(self.table), 0))
        )

    def columns(self, names: list[str]) -> pa.Table | None:
        return self.table.select(names) if names else None

    def scorable(self, model: Any) -> "PlantRecord":
        """With its short gaps bridged, the longest stretch that a run can be compared with."""
        plant, names = state_of(model), self.table.column_names
        if not plant.dynamics.reads_outputs or self.has_all(names):
            return self
        with suppress_warnings(DataWarning):
            filled = self.bridged(names)
        runs = runs_of(~np.isnan(filled.signals(names, "The test", has_gaps=True).sum(axis=1)))
        if not len(runs):
            raise ValueError("No row of the test has every signal.")
        return filled.part(*runs[np.argmax(np.diff(runs))].tolist())

    def bridged(self, names: list[str]) -> "PlantRecord":
        """With the short gaps in these signals bridged."""
        table, signals = self.table, bridged(self.signals(names, "u", has_gaps=True), names)
        for name, column in zip(names, signals.T, strict=True):
            table = table.set_column(
                table.column_names.index(name), name, pa.array(column, from_pandas=True)
            )
        return replace(self, table=table)

    def has_all(self, names: list[str]) -> bool:
        return not any(self.table[n].is_null(nan_is_null=True).to_numpy().any() for n in names)

    def n_to_start(self, model: Any, outputs: list[str]) -> int:
        """A filter finds the state better from more samples than it needs."""
        if not state_of(model).dynamics.reads_outputs:
            return 0
        if not hasattr(model, "n_states_"):
            return model.n_initial_
        counts = range(min(N_SETTLING, len(self.table) // 4), model.n_initial_, -1)
        return next((n for n in counts if self.part(0, n).has_all(outputs)), model.n_initial_)

    def stamps(self, model: Any) -> Array:
        """Time stamps that agree with the model's sample time; else sample numbers."""
        if self.time is None:
            return np.arange(len(self.table))
        check_sample_time(timing(self.time, None).sample_time, model.sample_time_)
        return self.time


@dataclass(frozen=True)
class PlantColumns:
    inputs: list[str]
    outputs: list[str]
    clock: str | None
    running: str | None = None  # a condition on the file's columns

    @classmethod
    def choose(
        cls,
        file: TableFile,
        targets: tuple[str, ...],
        inputs: tuple[str, ...],
        drop: tuple[str, ...],
        time: str | None,
        running: str | None = None,
    ) -> "PlantColumns":
        """Unless they are named, the last free column is the output and the others are inputs."""
        outputs, named, dropped = (
            find_columns(typed, file.names) for typed in (targets, inputs, drop)
        )
        given = [*outputs, *named, *dropped]
        clock = time_column(file, time, given) or _dated_column(file, given, is_due=not named)
        taken = {clock, *outputs, *named, *dropped, *file.left_out}
        if running:  # a column that only says whether the plant runs is no signal
            rows = pa.array(rows_where(running, file) == 1)
            tested = gather(file.select(dict.fromkeys(names_in(running, file.names)))).filter(rows)
            taken |= {name for name in tested.column_names if _is_a_state(tested[name])}
        free = [name for name in file.names if name not in taken]
        outputs = outputs or free[-1:]
        named = named or [name for name in free if name not in outputs]
        if not outputs or len({*outputs, *named}) < len(outputs) + len(named):
            raise ValueError("Name at least one output with --target, and no column twice.")
        return cls(named, outputs, clock, running)

    def __str__(self) -> str:
        return (
            f"Outputs: {listing(self.outputs)}. Inputs: {listing(self.inputs) or 'none'}. Time: "
            f"{self.clock or 'none'}"
        )

    def read(self, file: TableFile, options: ReadOptions, kind: str = "auto") -> PlantRecord:
        """On an even grid, with a gap for each flagged value."""
        names, clock = (
            [*self.outputs, *self.inputs],
            self.clock and time_column(file, self.clock, []),
        )
        record, flags = read_record(file, names, clock), flag_columns(file, options)
        signals = np.empty((len(record.table), len(names)))
        for out, name, column in zip(
            signals.T, find_columns(names, file.names), record.table.columns, strict=True
        ):
            out[:] = np.where(
                is_flagged(name, flags, file.names), BAD, column.cast(pa.float64()).to_numpy()
            )
        if record.time is None and options.every:
            raise ValueError("--every needs time stamps: name their column with --time.")
        signals = np.c_[
            signals, rows_where(self.running, file) if self.running else np.ones(len(signals))
        ]
        log = None if record.time is None else Log(record.time, signals, len(self.outputs))
        stamps, signals = (log and log.on_grid(options.every, kind)) or (record.time, signals)
        signals = np.where((signals == BAD) | (signals[:, -1:] < 1), np.nan, signals)[:, :-1]
        if not options.keep_outliers:  # here, since the record is scored as well as learned
            signals = without_codes(signals, names, len(self.outputs))
        columns = [pa.array(column, from_pandas=True) for column in signals.T]
        table = pa.table(columns, names) if names else record.table
        return PlantRecord(table, None if stamps is None else np.asarray(stamps))


def rows_where(condition: str, file: TableFile) -> Array:
    """1 where it holds, and else 0. A blank cell has the last value above it, as in a historian."""
    table = gather(file.select(dict.fromkeys(names_in(condition, file.names) or file.names[:1])))
    codes = [ColumnCode(name, "number") for name in file.names]
    cells = np.zeros((len(table), len(codes)))
    for name, column in zip(table.column_names, arrow_columns(table), strict=True):
        column, j = pc.fill_null_forward(column), file.names.index(name)
        codes[j] = ColumnCode.fit(name, column, np.ones(len(column)), MOST_LEVELS)
        cells[:, j] = np.where(column.is_valid(), codes[j].read(column)[0], np.nan)
    options = alternatives_of(condition, [Axis.of(code, 0, 0, False) for code in codes], [])
    if not (holds := any_holds(options, cells)).any():
        raise ValueError(f"--running {condition!r} holds in no row.")
    return 1.0 * holds


def _is_a_state(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or len(column.drop_null().unique()) <= 1


def load_plant(path: Path) -> Any:
    if not isinstance(model := load(path), Plant):
        raise ValueError(f"{path} is not a dynamic model: use stable-elm predict.")
    return model


def open_record(path: Path, options: ReadOptions, time: str | None) -> TableFile:
    """With a column for each signal. Status words among numbers are gaps."""
    file = open_table(
        path, options := replace(options, rows_are_consecutive=True, skips_words=True)
    )
    if not (columns := tag_and_value(file, options)):
        flags = dict.fromkeys(flag_columns(file, options), "quality flags")
        return replace(file, left_out=file.left_out | flags)
    if not (clock := time_column(file, time, columns) or _dated_column(file, columns, is_due=True)):
        raise ValueError(f"{path} has a row for each tag, so it needs a time column: pass --time.")
    return by_tag(file, columns, clock, options)


def time_column(file: TableFile, named: str | None, taken: list[str]) -> str | None:
    if named is not None:
        return find_columns([named], file.names)[0]
    stems = {
        name: name.lower().replace("_", " ").replace("(", " ").replace("[", " ").split()[:1]
        for name in file.names
    }
    is_time = (n for n, stem in stems.items() if n.lower() in _TIME_NAMES or stem == ["time"])
    return next((name for name in is_time if name not in taken and name != "T"), None)


def _dated_column(file: TableFile, taken: list[str], is_due: bool) -> str | None:
    """Dates under any name; or numbers that rise evenly, under a name such as "year" or "run_time".

    Unless times are due, a column that is uneven or unreadable is passed over.
    """
    free = [name for name in file.names if name not in taken]
    for name in (n for i, n in enumerate(free) if i < _FIRST_COLUMNS or n.lower() in _PERIOD_NAMES):
        try:
            column = gather(file.select({name: None}))[name]
            is_date = read_stamps(column, is_index=True).dtype.kind == "M"
        except ValueError:
            if is_due and name.lower() in _PERIOD_NAMES:
                raise
            continue
        with suppress(ValueError):
            is_like = is_date or name.lower() in _PERIOD_NAMES or "time" in name.lower()
            if (is_date and is_due) or (is_like and timing(column, None).sample_time):
                return name
    return None


def read_for(
    model: Any,
    path: Path,
    time: str | None,
    options: ReadOptions,
    needs_outputs: bool = True,
    targets: tuple[str, ...] = (),
) -> tuple[PlantColumns, PlantRecord]:
    """A saved model's columns. Unless they are needed, the outputs are read only if present.

    ``targets`` are the outputs' names in this file.
    """
    plant = state_of(model)
    file = open_record(path, replace(options, known_styles=plant.file_styles), time)
    inputs, outputs = plant.channels.input_labels, plant.channels.output_labels
    if len(named := list(targets) or outputs) != len(outputs):
        raise ValueError(f"The model has {len(outputs)} outputs; name each once with --target.")
    if not (needs_outputs or targets or any(match_columns(outputs, file.names).values())):
        named = outputs = []
    taken = list(filter(None, match_columns([*inputs, *named], file.names).values()))
    clock = time_column(file, time, taken)
    if clock is None and plant.sample_time:
        clock = _dated_column(file, taken, is_due=True)
    kind = "auto" if plant.dynamics.reads_outputs else "sensor"
    record = PlantColumns(inputs, named, clock).read(file, options, kind)
    record = replace(record, table=record.table.rename_columns([*outputs, *inputs]))
    if plant.dynamics.reads_outputs and record.time is not None:
        record = record.bridged(inputs)
    return PlantColumns(inputs, outputs, clock), record


def read_record(file: TableFile, names: list[str], time: str | None) -> PlantRecord:
    kinds: dict[str, str | None] = dict.fromkeys(find_columns(names, file.names), "number")
    table = gather(file.select(kinds | ({time: None} if time else {})))
    stamps = table[time].to_numpy() if time else None
    if stamps is not None and all(isinstance(s, str) and s.isdecimal() for s in stamps):
        stamps = stamps.astype(float)  # sample numbers with leading zeros, which are read as codes
    if stamps is not None and (stamps := read_stamps(stamps, True)).dtype.kind not in "fiuMm":
        raise ValueError(f"Column {time!r} does not hold times. Name the time column with --time.")
    return PlantRecord(table.select(list(kinds)).rename_columns(names), stamps)
