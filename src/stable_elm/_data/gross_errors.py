"""Looking at every regression target for gross errors, and saying what became of them."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._data.wild_targets import FEWEST_ROWS_TO_JUDGE, among, fences, wild_rows, without
from stable_elm._numerics.arrays import Array, Rows
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn

T = TypeVar("T")
Wild = dict[int, Rows]  # by target
_MOST_FAULTY_CELLS = 2


def screen(
    batch: Batch, old_fences: Array | None, known: Callable[[int], Array]
) -> tuple[Wild, Array | None]:
    """The batch's wild rows, and the fences for the next batch."""
    low, high = batch.target_range
    if old_fences is None:
        is_doubtful = np.ones(len(low), dtype=bool)
    else:
        is_doubtful = (low < old_fences[0]) | (high > old_fences[1])
        if not np.count_nonzero(is_doubtful):
            return {}, old_fences
    wild, new_fences = {}, np.empty((2, len(low))) if old_fences is None else old_fences.copy()
    for column in np.flatnonzero(is_doubtful).tolist():
        earlier = known(column)
        targets = np.r_[earlier, batch.sample.Y[:, column]]
        if len(targets) < FEWEST_ROWS_TO_JUDGE:
            return {}, None
        new_fences[:, column] = own = fences(targets)
        if low[column] < own[0] or high[column] > own[1]:
            wild[column] = wild_rows(batch, column, earlier)
    return {column: rows for column, rows in wild.items() if len(rows)}, new_fences


def by_target(
    learn: Callable[[int, Rows], tuple[T, Rows]], batch: Batch, wild: Wild
) -> tuple[T, ...]:
    """``learn`` takes a target and its wild rows, and gives a result and the rows left out."""
    results, none = [], batch.sample[:0].with_targets(np.empty((0, 1)))
    for column in range(batch.sample.Y.shape[1]):
        result, dropped = learn(column, own := wild.get(column, none))
        results.append(result)
        if len(dropped):
            _warn_of_dropped(dropped)
        if len(kept := own[~among(own, dropped)]):
            warn_of_kept(kept)
    return tuple(results)


def _warn_of_dropped(rows: Rows) -> None:
    warn(
        f"Left {len(rows)} rows out of the fit because their targets look like gross errors: "
        f"{_values(rows)}. Check them, or set drop_outliers=False.",
        DataWarning,
    )


def warn_of_kept(rows: Rows) -> None:
    warn(
        f"The targets of {len(rows)} rows lie far beyond all the others: {_values(rows)}. They "
        "are learned, and pull the whole fit. Remove them if they are errors.",
        DataWarning,
    )


def _values(rows: Rows) -> str:
    return listing((float(f"{value:.6g}") for value in rows.Y[:, 0]), 4)


def without_faulty_curves(batch: Batch, wild: Wild) -> Batch:
    """Leave out the rows of related targets in which a few cells, or equal ones, are wild.

    A longer stretch of wild values is a feature of its curve.
    """
    if not wild:
        return batch
    first, *others = wild.values()
    cells, columns = first.joined(*others), np.repeat(list(wild), list(map(len, wild.values())))
    _, once, row = np.unique(cells.X, axis=0, return_index=True, return_inverse=True)
    n_values = np.bincount(np.unique(np.c_[row, cells.Y], axis=0)[:, 0].astype(int))
    is_faulty = n_values <= _MOST_FAULTY_CELLS
    is_faulty &= is_faulty.sum() < batch.n_distinct
    for column in np.unique(columns[faulty := once[is_faulty]]).tolist():
        batch = without(batch, column, cells[faulty[columns[faulty] == column]])
    for say, chosen in ((_warn_of_dropped, is_faulty), (warn_of_kept, ~is_faulty)):
        if len(rows := cells[once[chosen]]):
            say(rows)
    return batch
