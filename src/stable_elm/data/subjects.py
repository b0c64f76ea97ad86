"""Rows that come in groups, such as a subject's visits: as the user says, or as they look."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime.checks import suggestion
from stable_elm._runtime.warnings import SubjectsWarning, warn
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.folds import GroupedRows
from stable_elm.data.ingest import Chunk, Targets
from stable_elm.data.repeated_subjects import MOST_COLUMNS, named_subjects, unnamed_subjects
from stable_elm.data.sources import InMemory, Source
from stable_elm.io.columns import arrow_columns
from stable_elm.io.frames import (
    as_frame,
    column_names,
    in_memory,
    row_weights,
    select_by_name,
    take_rows,
)

_MOST_GROUPS = 500


def one_column(values: Any, n_rows: int, name: str) -> pa.Array:
    """With a value for every row."""
    values = in_memory(values)
    if as_frame(values) is None:
        values = np.array(values, dtype=object if isinstance(values, list | tuple) else None)
        values = values.reshape(-1, 1) if values.ndim < 2 else values
    column, *others = arrow_columns(values)
    if others or len(column) != n_rows:
        raise ValueError(
            f"{name} must have one label for each of the {n_rows:,} rows; got {len(column):,} "
            f"rows of {1 + len(others)}."
        )
    if (row := pc.index(column.is_null(nan_is_null=True), True).as_py()) >= 0:
        raise ValueError(f"{name} is missing at row {row}. Give every row one.")
    return column


def group_numbers(groups: Any, n_rows: int) -> Array:
    """From 0, in the order of first appearance."""
    column = one_column(groups, n_rows, "groups")
    numbers = np.unique(column.dictionary_encode().indices.to_numpy(), return_inverse=True)[1]
    if numbers.max() == 0:
        raise ValueError("groups holds one group alone, so none can be held out.")
    return numbers


def _of_some_groups(numbers: Array, present: Array) -> Array:
    """The positions of their rows, group by group."""
    at = np.flatnonzero(np.isin(numbers, present[shuffled_positions(len(present))[:_MOST_GROUPS]]))
    return at[np.argsort(numbers[at], kind="stable")]


def _by_group(rows: Rows, numbers: Array) -> list[Rows]:
    return [rows[at] for at in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(numbers)) + 1)]


def subjects_of(rows: Rows, inputs: Inputs) -> GroupedRows | None:
    """Subjects that the model could recognise by its numeric inputs.

    One that a category names needs nothing here: a new one is a new level.
    """
    if inputs.projection or len(rows) < 2:
        return None
    numbers = [j for j, kind in enumerate(inputs.kinds) if kind == "number"][:MOST_COLUMNS]
    spans, labels = inputs.spans, inputs.labels
    table = rows.X[:, [spans[j].start for j in numbers]], [labels[j] for j in numbers], rows.Y
    if not (subjects := named_subjects(*table) or unnamed_subjects(*table)):
        return None
    is_suspected = not subjects.column
    effect = "Intervals are" if is_suspected else "Intervals and probabilities are"
    warn(
        f"The rows seem to be repeated measurements: {subjects.sign}. "
        f"{effect} calibrated for new subjects. To fit the model for them, pass groups= (--group); "
        "if the rows are independent, pass groups=False (--shuffle).",
        SubjectsWarning,
    )
    at = _of_some_groups(subjects.numbers, present := np.unique(subjects.numbers))
    groups = _by_group(rows[at], subjects.numbers[at])
    return GroupedRows(groups, len(present), "suspected" if is_suspected else "named")


def column_or_values(X: Any, given: Any, role: str) -> Any:
    """``given`` itself, or the column of X that it names."""
    if not isinstance(given, str):
        return given
    if given not in (names := column_names(X) or ()):
        raise ValueError(f"{role} names {given!r}, which X lacks.{suggestion(given, names)}")
    return select_by_name(X, [given])


def encoded_rows(chunk: Chunk, inputs: Inputs, targets: Targets, at: Array) -> Rows:
    """Those at these positions."""
    X, y, sample_weight = chunk
    Y = targets.encode(y)
    table = X if as_frame(X) is not None or hasattr(X, "shape") else np.array(X, object)
    weights = row_weights(sample_weight, len(Y))
    return Rows(inputs.read(take_rows(table, at)).matrix, Y[at].astype(float), weights[at])


def without_column(X: Any, groups: Any) -> Any:
    """A column that names the groups is no input, since every new row has a new name."""
    if not isinstance(groups, str):
        return X
    return select_by_name(X, [name for name in column_names(X) or () if name != groups])


def stated_groups(
    source: Source[Chunk], inputs: Inputs, targets: Targets, given: Any
) -> GroupedRows:
    if not isinstance(source, InMemory):
        raise ValueError("groups needs the rows in memory, not on Dask or in a stream.")
    n_rows = len(targets.encode(source.chunk[1]))
    weights, numbers = row_weights(source.chunk[2], n_rows), group_numbers(given, n_rows)
    present = np.unique(numbers[weights > 0])
    if len(present) < 2:
        raise ValueError("Only one of the groups has any weight, so none can be held out.")
    at = _of_some_groups(numbers, present)
    rows = encoded_rows(source.chunk, inputs, targets, at := at[weights[at] > 0])
    return GroupedRows(_by_group(rows, numbers[at]), len(present), "stated")
