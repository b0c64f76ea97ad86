"""Which columns are targets or inputs, and whether the task is classification."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CLASS_NAME = re.compile(r"(?i)(.*[\W_])?(class|label|category|type|species|digit)(es|s)?")
MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 50


@dataclass(frozen=True)
class Roles:
    """What the user said. The rest is judged from the data."""

    targets: tuple[str, ...] = ()
    task: str | None = None
    drop: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    ranking: tuple[str, ...] = ()  # the target's classes, from the lowest
    by: tuple[str, ...] = ()  # the scores are split by these, whether or not they are inputs
    shuffle: bool = False  # whether to take the rows as independent, whatever they look like


def is_numeric(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def present(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.filter(pc.invert(column.is_null(nan_is_null=True)))


def distinct_whole_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    if not is_numeric(column):
        return None
    values = np.unique(present(column).cast(pa.float64(), safe=False).to_numpy())
    return values if np.isfinite(values).all() and (values == values.round()).all() else None


def judge_task(name: str, column: pa.ChunkedArray) -> tuple[str, str]:
    """The task, and the reason for it."""
    if not is_numeric(column):
        return "classification", "it holds labels"
    values = distinct_whole_numbers(column)
    if values is not None and len(values) == 2:
        return "classification", "it has two values"
    if values is not None and len(values) <= _MOST_NUMBERED_CLASSES and _CLASS_NAME.fullmatch(name):
        return "classification", f"its name and its {len(values)} whole values suggest classes"
    if values is not None and len(values) <= _MOST_NUMBERED_CLASSES:
        return "regression", f"it holds numbers, though only {len(values)} whole ones"
    return "regression", "it holds numbers"
