"""Ways to split rows into those that are fitted and those that are tested."""

from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm.data.subjects import one_column
from stable_elm.data.targets import target_columns
from stable_elm.io.columns import as_times, plain, value_numbers

Split = tuple[Array, Array]


def make_splits(y: Any, is_classes: bool, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Shuffled folds. Rows are dealt out class by class, which works for a class of any size."""
    first = next(iter(target_columns(y).values()))
    order = rng.permutation(len(first))
    if is_classes:
        order = order[np.argsort(first[order], kind="stable")]
    fold_of = np.empty(len(order), dtype=int)
    fold_of[order] = np.arange(len(order)) % n_folds
    return [
        (np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k))
        for k in range(min(n_folds, len(order)))
    ]


def group_splits(groups: Array, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Whole groups, numbered from 0, go in a random order to the fold with the fewest rows."""
    sizes = np.bincount(groups)
    fold_of, filled = np.empty(len(sizes), int), np.zeros(min(n_folds, len(np.unique(groups))))
    for group in rng.permutation(len(sizes)):
        fold_of[group] = fold = np.argmin(filled)
        filled[fold] += sizes[group]
    row_folds = fold_of[groups]
    return [
        (np.flatnonzero(row_folds != k), np.flatnonzero(row_folds == k)) for k in range(len(filled))
    ]


def restricted(splits: list[Split], rows: Array) -> list[Split]:
    """To these rows. A split with an empty side is dropped."""
    kept = ((train[np.isin(train, rows)], test[np.isin(test, rows)]) for train, test in splits)
    return [split for split in kept if all(map(len, split))]


def time_numbers(time: Any, n_rows: int, name: str = "time") -> Array:
    """The rank of each row's date or number."""
    column = plain(one_column(time, n_rows, name))
    if column.type == pa.string():
        try:
            column = as_times(column)
        except pa.ArrowInvalid:
            raise ValueError(
                f"{name} must hold dates or numbers, but has {column[0].as_py()!r}."
            ) from None
    return value_numbers(pa.chunked_array([column]))


def time_splits(times: Array, n_folds: int) -> list[Split]:
    """The later half in stretches, each tested after a fit to all before it. Ties stay together."""
    edges = np.sort(times)[len(times) * (n_folds + np.arange(n_folds)) // (2 * n_folds)]
    distinct = np.unique(times)
    if len(distinct) < 2:
        raise ValueError("Every row has the same time, so none comes later to be tested.")
    edges = np.unique(np.maximum(edges, distinct[1]))
    stretch = np.searchsorted(edges, times, side="right")
    return [
        (np.flatnonzero(stretch <= k), np.flatnonzero(stretch == k + 1)) for k in range(len(edges))
    ]
