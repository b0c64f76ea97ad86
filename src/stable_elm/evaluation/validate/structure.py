"""What ties the rows of a table together, so that random folds would flatter a model."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.observations import input_combinations, observations_per_row
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.data.encoding.codes import retyped
from stable_elm.data.folds import Split, group_splits, make_splits, time_splits
from stable_elm.data.repeated_subjects import MOST_COLUMNS, named_subjects, unnamed_subjects
from stable_elm.io.columns import plain_table, value_numbers
from stable_elm.io.sparse import is_sparse

_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")
_FEWEST_TIMES = 10
_MOST_CLASSES = 20
_LEAST_SHARE_OF_COPIES = 0.05
_ROWS_IN_ORDER, _SMOOTH = 5000, 0.7


@dataclass(frozen=True)
class Structure:
    """With neither ``groups`` nor ``times``, the rows are independent."""

    groups: Array | None = None  # numbered from 0
    times: Array | None = None
    name: str = ""  # of the groups or of the times, as it stands in a sentence
    finding: str = ""  # where the user did not state it: what was found, and what follows

    @classmethod
    def found_in(cls, X: Any, y: Array, is_classes: bool) -> Self:
        if is_sparse(X):
            return cls()
        table = _typed(plain_table(X))
        ranks = np.column_stack(list(map(value_numbers, table.columns))).astype(float)
        # Ranks, which no code for missing data can sway.
        values = np.unique(y, return_inverse=True)[1][:, None]
        Y = values == np.arange(min(values.max() + 1, _MOST_CLASSES)) if is_classes else values
        rows = Rows(ranks, Y.astype(float), np.ones(len(y))).identified()
        dates, subjects = cls._of_dates(table), cls._of_subjects(table, rows)
        # Where each subject has one date, tests on later rows keep the subjects whole too.
        if subjects and not (dates and _is_constant_within(subjects.groups, dates.times)):
            return subjects
        return dates or cls._of_series(table, y) or cls._of_copies(rows) or cls()

    @classmethod
    def _of_dates(cls, table: pa.Table) -> Self | None:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_timestamp(column.type) and not _BIRTH.search(name):
                times = value_numbers(column)
                if times.max() >= _FEWEST_TIMES and 2 * column.null_count < len(column):
                    times[np.array(column.is_null())] = 0  # never tested, since they may be early
                    finding = f"The rows are dated by {name!r}, so the score is for later dates"
                    return cls(times=times, name=repr(name), finding=finding)
        return None

    @classmethod
    def _of_series(cls, table: pa.Table, y: Array) -> Self | None:
        if not _is_a_series(table[:_ROWS_IN_ORDER], y[:_ROWS_IN_ORDER]):
            return None
        finding = "The rows look like a time series, so the score is for later rows"
        return cls(times=np.arange(len(y)), name="the table", finding=finding)

    @classmethod
    def _of_subjects(cls, table: pa.Table, rows: Rows) -> Self | None:
        _, first, copy_of = np.unique(rows.keys, return_index=True, return_inverse=True)
        numbers = [name for name in table.column_names if table[name].type == pa.float64()]
        subjects = named_subjects(rows.X[first], table.column_names, rows.Y[first])
        if not subjects and (numbers := numbers[:MOST_COLUMNS]):
            cells = np.column_stack([table[name].to_numpy()[first] for name in numbers])
            cells = np.nan_to_num(cells, posinf=0, neginf=0)
            subjects = unnamed_subjects(cells, numbers, rows.Y[first])
        if not subjects:
            return None
        finding = f"The rows are repeated measurements ({subjects.sign}), so the score is for new"
        return cls(subjects.numbers[copy_of], name="subject", finding=f"{finding} subjects")

    @classmethod
    def _of_copies(cls, rows: Rows) -> Self | None:
        distinct = rows.merged()
        if (share := 1 - len(distinct) / len(rows)) < _LEAST_SHARE_OF_COPIES:
            return None
        assert distinct.hashes is not None
        totals = distinct.weights, distinct.n_copies, input_combinations(distinct.X)
        if observations_per_row(distinct.hashes, *totals).max() > 1:  # they coincide by chance
            return None
        finding = f"{share:.0%} of the rows copy another, so the score is for rows that do not"
        groups = np.unique(rows.keys, return_inverse=True)[1]
        return cls(groups, name="distinct row", finding=finding)

    @property
    def stated_groups(self) -> Array | None:
        """Groups that were only found do not change how a model is fitted."""
        return None if self.finding else self.groups

    def splits(
        self, y: Any, is_classes: bool, n_folds: int, rng: np.random.Generator
    ) -> list[Split]:
        if self.times is not None:
            return time_splits(self.times, n_folds)
        if self.groups is not None:
            return group_splits(self.groups, n_folds, rng)
        return make_splits(y, is_classes, n_folds, rng)


def _typed(table: pa.Table) -> pa.Table:
    """With dates that came as text read as dates."""

    def typed(name: str) -> pa.Array:
        try:
            return retyped(name, table[name].combine_chunks())[0]
        except ValueError:  # a fit will say so, unless it was told to take the column as it is
            return table[name].combine_chunks()

    with suppress_warnings(DataWarning):
        return pa.table({name: typed(name) for name in table.column_names})


def _is_constant_within(groups: Any, values: Any) -> bool:
    return len(np.unique(np.c_[groups, values], axis=0)) == groups.max() + 1


def _is_a_series(table: pa.Table, y: Array) -> bool:
    """The target and a third of the measured inputs wander. Sorting and sweeps do not count."""

    def is_measured(values: Array) -> bool:
        return len(np.unique(values)) > max(len(values) ** 0.5 * 2, 20)

    def wanders(values: Array) -> bool:
        ranks = np.unique(values, return_inverse=True)[1].astype(float)
        steps = np.diff(ranks)
        turns = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
        return bool(turns > 2 and np.mean(steps**2) < 2 * (1 - _SMOOTH) * ranks.var())

    def rises(values: Array) -> bool:
        return bool((np.diff(values) > 0).all())

    numbers = (
        column.drop_null().to_numpy() for column in table.columns if column.type == pa.float64()
    )
    measured = list(filter(is_measured, numbers))
    n_wandering = sum(map(wanders, measured))
    has_clock = any(map(rises, measured)) and len(measured) > 1
    return (n_wandering >= max(len(measured) / 3, 1) or has_clock) and wanders(y)
