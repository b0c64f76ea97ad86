"""Rows that come in groups, such as a subject's visits: as the user says, or as they look."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from stable_elm._data.ingest import Chunk, Targets
from stable_elm._data.sources import InMemory, Source
from stable_elm._numerics.arrays import Array, Rows, row_squares
from stable_elm._numerics.sampling import shuffled_positions, thinned
from stable_elm._numerics.scaling import standardised
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.tables.encode.columns import arrow_columns
from stable_elm.tables.encode.frames import as_frame, in_memory, row_weights, take_rows
from stable_elm.tables.encode.inputs import Inputs

SUBJECTS = "The rows look like repeated measurements"
_MOST_GROUPS = 500
_FEWEST_SUBJECTS, _MOST_COLUMNS = 15, 40
_FEWEST_SHARED, _LEAST_LIKENESS = 3, 0.5
_N_PROBES, _FAR_RANK, _CLOSE = 32, 25, 0.04


def group_numbers(groups: Any, n_rows: int) -> Array:
    """From 0, in the order of first appearance."""
    groups = in_memory(groups)
    if as_frame(groups) is None:
        groups = np.array(groups, dtype=object if isinstance(groups, list | tuple) else None)
        groups = groups.reshape(-1, 1) if groups.ndim < 2 else groups
    column, *others = arrow_columns(groups)
    if others or len(column) != n_rows:
        raise ValueError(
            f"groups must have one label for each of the {n_rows:,} rows; got {len(column):,} "
            f"rows of {1 + len(others)}."
        )
    if (row := pc.index(column.is_null(nan_is_null=True), True).as_py()) >= 0:
        raise ValueError(f"groups is missing at row {row}. Give every row a group.")
    numbers = np.unique(column.dictionary_encode().indices.to_numpy(), return_inverse=True)[1]
    if numbers.max() == 0:
        raise ValueError("groups holds one group alone, so none can be held out.")
    return numbers


@dataclass(frozen=True)
class GroupedRows:
    """A sample of whole groups, encoded."""

    groups: list[Rows]
    n_groups: int  # in all

    @classmethod
    def of(cls, source: Source[Chunk], inputs: Inputs, targets: Targets, given: Any) -> Self:
        if not isinstance(source, InMemory):
            raise ValueError("groups needs the rows in memory, not on Dask or in a stream.")
        X, y, sample_weight = source.chunk
        Y = targets.encode(y)
        weights, numbers = row_weights(sample_weight, len(Y)), group_numbers(given, len(Y))
        present = np.unique(numbers[weights > 0])
        if len(present) < 2:
            raise ValueError("Only one of the groups has any weight, so none can be held out.")
        chosen = present[shuffled_positions(len(present))[:_MOST_GROUPS]]
        at = np.flatnonzero(np.isin(numbers, chosen) & (weights > 0))
        at = at[np.argsort(numbers[at], kind="stable")]
        table = X if as_frame(X) is not None or hasattr(X, "shape") else np.array(X, object)
        rows = Rows(inputs.read(take_rows(table, at)).matrix, Y[at].astype(float), weights[at])
        cuts = np.flatnonzero(np.diff(numbers[at])) + 1
        return cls([rows[own] for own in np.split(np.arange(len(at)), cuts)], len(present))


def warn_of_subjects(rows: Rows, inputs: Inputs) -> None:
    if sign := sign_of_subjects(rows, inputs):
        warn(
            f"{SUBJECTS}: {sign}. Errors, intervals and probabilities then hold for more rows of "
            "the same subjects, and flatter for new ones. To allow for that, pass groups= "
            "(--group).",
            DataWarning,
        )


def sign_of_subjects(rows: Rows, inputs: Inputs) -> str:
    """In words; empty if there is none."""
    if inputs.projection:
        return ""
    numbers = [j for j, kind in enumerate(inputs.kinds) if kind == "number"][:_MOST_COLUMNS]
    if len(rows) < 2 * _FEWEST_SUBJECTS or len(numbers) < _FEWEST_SHARED:
        return ""
    rows = thinned(rows, 5000)
    X = rows.X[:, [inputs.spans[j].start for j in numbers]]
    if len(shared := _shared_columns(X, rows.Y)):
        return f"sets of rows share their {listing((inputs.labels[numbers[j]] for j in shared), 4)}"
    return "most rows have a near twin" if _have_twins(X) else ""


def _shared_columns(X: Array, Y: Array) -> Array:
    """Columns whose many values recur together, in rows whose targets are alike too."""
    counts = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    for anchor in np.flatnonzero((counts >= _FEWEST_SUBJECTS) & (2 * counts <= len(X))):
        order = np.argsort(X[:, anchor])
        is_pair = np.diff(X[order, anchor]) == 0
        is_shared = ~np.diff(X[order], axis=0)[is_pair].any(axis=0) & (counts > 1)
        # With all of them shared, the rows are replicates, which the fit allows for.
        if is_shared.sum() >= _FEWEST_SHARED and not is_shared[counts > 1].all():
            within = np.mean(np.diff(Y[order], axis=0)[is_pair] ** 2) / 2
            if within < (1 - _LEAST_LIKENESS) * Y.var(axis=0).mean():
                return np.flatnonzero(is_shared)
    return counts[:0]


def _have_twins(X: Array) -> bool:
    """Whether the nearest other row is far closer than any spread over two dimensions has it."""
    Z = standardised(X)
    probes = Z[shuffled_positions(len(Z))[:_N_PROBES]]
    squares = row_squares(probes)[:, None] - 2 * probes @ Z.T + row_squares(Z)
    squares[squares < 1e-12] = np.inf
    near, far = squares.min(axis=1), np.partition(squares, _FAR_RANK, axis=1)[:, _FAR_RANK]
    return bool(np.mean((near < _CLOSE**2 * far) & (far < np.inf)) > 0.75)
