"""Input and output records, checked for the faults that would corrupt a dynamic model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm.dynamics.records.clock import Clock
from stable_elm.dynamics.records.timing import check_sample_time, timing
from stable_elm.io.frames import (
    as_frame,
    column_names,
    finite_matrix,
    in_memory,
    is_pandas,
    select_by_name,
)


@dataclass(frozen=True)
class Record:
    u: Array
    y: Array
    sample_time: float | None = None
    end_time: float | None = None
    clock: Clock | None = None

    def after(self, earlier: "Record") -> Self:
        return replace(self, u=np.vstack([earlier.u, self.u]), y=np.vstack([earlier.y, self.y]))

    def part(self, start: int, stop: int) -> Self:
        clock = (self.clock or Clock.of_rows(len(self.y))).advanced(stop - len(self.y))
        end = None if self.end_time is None else float(clock.ahead(np.array([0]))[0])
        u, y = self.u[start:stop], self.y[start:stop]
        return replace(self, u=u, y=y, end_time=end, clock=clock)

    @property
    def signals(self) -> Array:
        """[y | u], in the order of the channels' ``labels``."""
        return np.hstack([self.y, self.u])

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.u).any() or np.isnan(self.y).any())

    def last(self, n_samples: int) -> Self:
        start = max(len(self.y) - n_samples, 0)
        return replace(self, u=self.u[start:].copy(), y=self.y[start:].copy())


@dataclass(frozen=True)
class Channels:
    input_names: tuple[str, ...] | None
    output_names: tuple[str, ...] | None
    n_inputs: int
    n_outputs: int
    is_flat: bool

    @classmethod
    def of(cls, u: Any, y: Any) -> Self:
        u, y = in_memory(u), in_memory(y)
        n_inputs = 0 if u is None else _signal(u, "u").shape[1]
        is_flat = as_frame(y) is None and np.ndim(y) == 1
        return cls(_names(u), _names(y), n_inputs, _signal(y, "y").shape[1], is_flat)

    @property
    def input_labels(self) -> list[str]:
        return list(self.input_names or (f"u{i}" for i in range(self.n_inputs)))

    @property
    def output_labels(self) -> list[str]:
        return list(self.output_names or (f"y{i}" for i in range(self.n_outputs)))

    @property
    def labels(self) -> tuple[str, ...]:
        return (*self.output_labels, *self.input_labels)

    def inputs(self, u: Any, n_steps: int) -> Array:
        if u is None:
            return _of_width(np.empty((n_steps, 0)), "u", self.n_inputs)
        return _of_width(_signal(select_by_name(u, self.input_names, "u"), "u"), "u", self.n_inputs)

    def one_input(self, u: Any) -> Array:
        row = np.ravel(in_order(u, self.input_names, "u0"))[None]
        return _of_width(_signal(row, "u0", has_gaps=False), "u0", self.n_inputs)[0]

    def outputs(self, y: Any, role: str = "y", has_gaps: bool = True) -> Array:
        signal = _signal(select_by_name(in_memory(y), self.output_names, role), role, has_gaps)
        return _of_width(signal, role, self.n_outputs)

    def record(self, u: Any, y: Any, time: Any = None) -> Record:
        """It may have gaps, which `prepare` deals with."""
        signals, timed_by = self.signals(u, y, time)
        outputs, inputs = map(np.ascontiguousarray, np.hsplit(signals, [self.n_outputs]))
        return Record(inputs, outputs, *timing(time, timed_by))

    def signals(self, u: Any, y: Any, time: Any) -> tuple[Array, Any]:
        """[y | u], and the one of the two whose index may hold the stamps."""
        u, y = in_memory(u), in_memory(y)
        inputs = self.inputs(u, len(outputs := self.outputs(y)))
        if len(inputs) != len(outputs):
            raise ValueError(
                f"u has {len(inputs)} samples but y has {len(outputs)}: the two signals of a "
                "record must have the same length."
            )
        if time is not None and len(time) != len(outputs):
            raise ValueError(
                f"time has {len(time)} stamps, but the record has {len(outputs)} samples."
            )
        if is_pandas(u) and is_pandas(y) and not u.index.equals(y.index):
            raise ValueError("u and y have different indexes, so their samples may not line up.")
        is_timed_by_y = time is not None or u is None or is_pandas(y)
        return np.hstack([outputs, inputs]), y if is_timed_by_y else u

    def shaped(self, y: Array) -> Array:
        return y[:, 0] if self.is_flat else y

    def columns(self, signals: dict[str, Array]) -> dict[str, Array]:
        """For a table: output by output, each with its name in front if there are several."""
        return {
            f"{label}_{name}" if self.n_outputs > 1 else name: signal[:, j]
            for j, label in enumerate(self.output_labels)
            for name, signal in signals.items()
        }


def split_records(u: Any, y: Any, time: Any) -> list[tuple[Any, Any, Any]]:
    """A list of arrays or frames is several records; anything else is one."""
    if y is None:
        raise ValueError("y is None. For a series with no inputs, call fit(None, y).")
    if not (
        isinstance(y, list | tuple) and len(y) and all(getattr(part, "shape", ()) for part in y)
    ):
        return [(u, y, time)]
    for name, parts in (("u", u), ("time", time)):
        if parts is not None and not (isinstance(parts, list | tuple) and len(parts) == len(y)):
            raise ValueError(f"y is a list of {len(y)} records, so {name} must be such a list too.")
    return list(zip(u or [None] * len(y), y, time or [None] * len(y), strict=True))


def read_records(u: Any, y: Any, time: Any) -> tuple[Channels, list[Record]]:
    parts = split_records(u, y, time)
    channels = Channels.of(*parts[0][:2])
    return channels, checked_sample_times([channels.record(*part) for part in parts])


def checked_sample_times(records: list[Record]) -> list[Record]:
    sample_time = next((record.sample_time for record in records if record.sample_time), None)
    for record in records:
        check_sample_time(record.sample_time, sample_time)
    return records


def longest(records: list[Record]) -> Record:
    return max(records, key=lambda record: len(record.y))


def _names(signal: Any) -> tuple[str, ...] | None:
    name = getattr(signal, "name", None)
    return (
        (name,)
        if isinstance(name, str) and name and as_frame(signal) is None
        else column_names(signal)
    )


def _signal(values: Any, role: str, has_gaps: bool = True) -> Array:
    if as_frame(values) is None:
        values = np.asanyarray(values)
        values = values.reshape(-1, 1) if values.ndim < 2 else values
        if values.size == 0:
            return np.empty(values.shape)
    return np.ascontiguousarray(finite_matrix(values, role, has_gaps=has_gaps), dtype=float)


def _of_width(signal: Array, role: str, width: int) -> Array:
    if signal.shape[1] != width:
        raise ValueError(
            f"{role} has {signal.shape[1]} channels (columns), but the model has {width}."
        )
    return signal


def in_order(row: Any, names: Sequence[str] | None, role: str) -> Any:
    """The values of a row that has names, in the model's order if it has names too."""
    if (frame := as_frame(row)) is not None:
        if len(frame) != 1:
            raise ValueError(f"{role} must be one sample; got {len(frame)} rows.")
        row = dict(zip(frame.columns, frame.row(0), strict=True))
    if not hasattr(row, "keys"):
        return row
    by_name = {str(name): value for name, value in row.items()}
    has_names = any(isinstance(name, str) for name, _ in row.items())
    if names is None or not (has_names or by_name.keys() >= set(names)):
        return list(by_name.values())
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"{role} lacks {listing(missing)}; it has {listing(by_name)}.")
    return [by_name[name] for name in names]
