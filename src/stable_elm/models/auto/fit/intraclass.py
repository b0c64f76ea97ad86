"""Inputs along which rows agree on what a model leaves unexplained, such as a map's two axes."""

from typing import NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, row_squares
from stable_elm._numerics.paired_test import beats
from stable_elm._numerics.sampling import subsample

_MOST_GROUPS = 3
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22
_ROWS_PER_BIN = 3
_COARSE_BINS, _FLOOR = 8, 0.3
_WORTH_A_GROUP = 1.3
_LEAST_GAIN = 0.01


class IntraclassCorrelation(NamedTuple):
    """Of the residuals in each bin, as a random effect."""

    gain: float  # the share of the squares that the other rows of a bin explain
    is_clear: bool  # whether that is twice its standard error
    shrinkage: float  # noise variance over the effect's, in rows
    sums: Array  # (bins, t)
    sizes: Array
    left_out: Array  # (n, t): each row's effect, from the others


def intraclass_correlation(bins: Array, residuals: Array) -> IntraclassCorrelation:
    sizes, squares = np.bincount(bins), float(np.vdot(residuals, residuals)) + 1e-300
    sums = np.column_stack([np.bincount(bins, column) for column in residuals.T])
    n_pairs = max(float(sizes @ (sizes - 1.0)), 1)
    correlation = (row_squares(sums).sum() / squares - 1) * len(bins) / n_pairs
    shrinkage = 1 / float(np.clip(correlation, 1e-6, 0.99)) - 1
    left_out = (sums[bins] - residuals) / (sizes[bins, None] - 1 + shrinkage)
    new, old = row_squares(residuals - left_out), row_squares(residuals)
    is_clear = beats(new, old, np.ones(len(bins)), standard_errors=2)
    return IntraclassCorrelation(
        float(np.sum(old - new) / squares), is_clear, shrinkage, sums, sizes, left_out
    )


def telling_groups(residuals: Rows, groups: Array) -> list[int]:
    """The few groups of inputs, chosen greedily, on whose fine grid the residuals agree most."""
    residuals = subsample(residuals, min(_MOST_ROWS, _MOST_CELLS // residuals.X.shape[1]))
    n, Y = len(residuals), residuals.Y
    places = [_places(residuals.X[:, groups == group]) for group in range(groups[-1] + 1)]

    def gain(chosen: list[int]) -> float:
        bins, n_per_axis = np.zeros(n, dtype=int), int((n / _ROWS_PER_BIN) ** (1 / len(chosen)))
        for group in chosen:
            bins = bins * n_per_axis + (places[group] * n_per_axis).astype(int)
        return intraclass_correlation(bins, Y).gain

    chosen: list[int] = []
    best = 0.0
    while len(chosen) < min(_MOST_GROUPS, len(places)):
        others = (group for group in range(len(places)) if group not in chosen)
        most, group = max((gain([*chosen, group]), group) for group in others)
        if most < _WORTH_A_GROUP * best:
            break
        chosen, best = [*chosen, group], most
    return chosen if best > _LEAST_GAIN else []


def relevances(rows: Rows, groups: Array) -> Array:
    """For each group of inputs, the log of the share that it explains alone, about their mean."""
    Y = rows.Y - rows.Y.mean(axis=0)
    places = (_places(rows.X[:, groups == group]) for group in range(groups[-1] + 1))
    gains = np.maximum(
        [intraclass_correlation((place * _COARSE_BINS).astype(int), Y).gain for place in places], 0
    )
    logs = np.log(gains + _FLOOR * gains.mean() + 3 / len(Y))
    return logs - logs.mean()


def _places(columns: Array) -> Array:
    """In [0, 1): the share of rows below each. A category counts by its level."""
    values = columns @ np.arange(1.0, columns.shape[1] + 1)
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts)[positions] / len(values)
