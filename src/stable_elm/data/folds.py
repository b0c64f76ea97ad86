"""The one builder of folds: which rows are fitted, and which are tested.

Independent rows are dealt out at random. Rows of one subject stay in one fold, since a model may
know a subject again. Rows in a time order are tested only after a fit to earlier ones.
"""

from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array, Rows

Split = tuple[Array, Array]


def splits_of(fold_of: Array) -> list[Split]:
    """From each row's fold, numbered from 0."""
    folds = range(fold_of.max() + 1)
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in folds]


def random_splits(
    classes: Array | None, n_rows: int, n_folds: int, rng: np.random.Generator
) -> list[Split]:
    """Rows are dealt out class by class, which works for a class of any size."""
    order = rng.permutation(n_rows)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    fold_of = np.empty(n_rows, dtype=int)
    fold_of[order] = np.arange(n_rows) % n_folds
    return splits_of(fold_of)


def group_splits(groups: Array, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Whole groups, numbered from 0, go in a random order to the fold with the fewest rows."""
    sizes = np.bincount(groups)
    fold_of, filled = np.empty(len(sizes), int), np.zeros(min(n_folds, len(np.unique(groups))))
    for group in rng.permutation(len(sizes)):
        fold_of[group] = fold = np.argmin(filled)
        filled[fold] += sizes[group]
    return splits_of(fold_of[groups])


def restricted(splits: list[Split], rows: Array) -> list[Split]:
    """To these rows. A split with an empty side is dropped."""
    kept = ((train[np.isin(train, rows)], test[np.isin(test, rows)]) for train, test in splits)
    return [split for split in kept if all(map(len, split))]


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


@dataclass(frozen=True)
class GroupedRows:
    """A sample of whole groups, encoded."""

    groups: list[Rows]
    n_groups: int  # in all
    source: str  # "stated" by the user, "named" by a column, or "suspected" from the numbers
