"""What ties the rows of a table together, so that random folds would flatter a model.

The folds follow only what the user states or a column names. Subjects that the numbers merely
suggest are kept beside them, for a second score.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.observations import input_combinations, observations_per_row
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.data.folds import Split, group_splits, random_splits, time_splits
from stable_elm.data.repeated_subjects import (
    MOST_COLUMNS,
    Subjects,
    named_subjects,
    unnamed_subjects,
)
from stable_elm.data.subjects import column_or_values, group_numbers
from stable_elm.data.targets import without_slips
from stable_elm.data.time_order import time_column_of, time_values
from stable_elm.io.columns import plain_table, value_numbers
from stable_elm.io.sparse import is_sparse
from stable_elm.io.text_columns import typed

_MOST_CLASSES = 20
_LEAST_SHARE_OF_COPIES = 0.05


@dataclass(frozen=True)
class Structure:
    """With neither ``groups`` nor ``times``, the rows are independent."""

    groups: Array | None = None  # numbered from 0
    times: Array | None = None  # ranks
    name: str = ""  # of the groups or of the times, as it stands in a sentence
    is_stated: bool = True
    suspected: Subjects | None = None
    clock: pa.Table | None = None  # one column: the times themselves, as dates or numbers

    @classmethod
    def stated(cls, X: Any, groups: Any, time: Any, n_rows: int) -> Self | None:
        """Each is a column's name, or values."""
        if groups is not None:
            numbers = group_numbers(column_or_values(X, groups, "groups"), n_rows)
            return cls(numbers, name=repr(groups) if isinstance(groups, str) else "group")
        if time is not None:
            values = time_values(column_or_values(X, time, "time"), n_rows)
            column, name = (time, repr(time)) if isinstance(time, str) else ("time", "time")
            return cls(times=value_numbers(values), name=name, clock=pa.table({column: values}))
        return None

    @classmethod
    def found_in(cls, X: Any, y: Array, is_classes: bool) -> Self:
        if is_sparse(X):
            return cls(is_stated=False)
        table = plain_table(X)
        # A fit will name any fault, unless it was told to take the column as it is.
        with suppress_warnings(DataWarning), suppress(ValueError):
            table = typed(table)[0]
        names = table.column_names
        # Ranks, which no code for missing data can sway.
        ranks = np.column_stack(list(map(value_numbers, table.columns))).astype(float)
        values = np.unique(y, return_inverse=True)[1][:, None]
        Y = values == np.arange(min(values.max() + 1, _MOST_CLASSES)) if is_classes else values
        rows = Rows(ranks, Y.astype(float), np.ones(len(y))).identified()
        _, first, copy_of = np.unique(rows.keys, return_index=True, return_inverse=True)

        types = table.schema.types
        subjects = named = named_subjects(rows.X[first], names, rows.Y[first])
        if not named and (some := [j for j, kind in enumerate(types) if kind == pa.float64()]):
            cells = np.column_stack(
                [table.column(j).to_numpy()[first] for j in some[:MOST_COLUMNS]]
            )
            labels = [names[j] for j in some[:MOST_COLUMNS]]
            subjects = unnamed_subjects(
                np.nan_to_num(cells, posinf=0, neginf=0), labels, rows.Y[first]
            )
        subjects = (
            subjects._replace(numbers=subjects.numbers[copy_of]) if subjects else _copies(rows)
        )

        if (j := time_column_of(table)) is not None:
            # A row with no time is never tested, since it may be early.
            times = np.where(table.column(j).is_null(nan_is_null=True), 0, ranks[:, j]).astype(int)
            return cls(None, times, repr(names[j]), False, subjects, table.select([j]))
        if named and subjects:
            return cls(subjects.numbers, name=named.column, is_stated=False)
        return cls(is_stated=False, suspected=subjects)

    @property
    def finding(self) -> str:
        """What was found, where the user did not state it, as a sentence."""
        if self.is_stated or not self.name:
            return ""
        if self.times is not None:
            return f"The rows are dated by {self.name}, so the score is for later rows. "
        return f"Rows share their {self.name}, so the score is for new subjects. "

    def splits(
        self, y: Array, is_classes: bool, n_folds: int, rng: np.random.Generator
    ) -> list[Split]:
        if self.times is not None:
            return time_splits(self.times, n_folds)
        if self.groups is not None:
            return group_splits(self.groups, n_folds, rng)
        return random_splits(without_slips(y) if is_classes else None, len(y), n_folds, rng)

    def for_fit(self, rows: Array) -> dict[str, Any]:
        """What to tell a fit to these rows. One that is told nothing finds the same by itself."""
        if not self.is_stated:
            return {}
        if self.groups is not None:
            return {"groups": self.groups[rows]} if np.ptp(self.groups[rows]) else {}
        return (
            {"groups": False, "time": False} if self.times is None else {"time": self.times[rows]}
        )


def _copies(rows: Rows) -> Subjects | None:
    """Rows that repeat another exactly, and not by chance."""
    distinct = rows.merged()
    if (share := 1 - len(distinct) / len(rows)) < _LEAST_SHARE_OF_COPIES or len(distinct) < 2:
        return None
    assert distinct.hashes is not None
    totals = distinct.weights, distinct.n_copies, input_combinations(distinct.X)
    if observations_per_row(distinct.hashes, *totals).max() > 1:
        return None
    numbers = np.unique(rows.keys, return_inverse=True)[1]
    return Subjects(numbers, f"{share:.0%} of the rows copy another")
