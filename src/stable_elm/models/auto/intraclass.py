"""Inputs along which rows agree on what a model leaves unexplained, such as a map's two axes."""

from typing import NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, row_squares
from stable_elm._numerics.sampling import subsample

_MOST_GROUPS = 3
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22
_ROWS_PER_BIN = 3
_WORTH_A_GROUP = 1.3
_LEAST_GAIN = 0.01


class IntraclassCorrelation(NamedTuple):
    """Of the residuals in each bin, as a random effect."""

    gain: float  # the share of the squares that the other rows of a bin explain
    prior_rows: float  # noise variance over the effect's
    sums: Array  # (bins, t)
    sizes: Array
    left_out: Array  # each row's [variance | effect], from the others


def intraclass_correlation(
    bins: Array, residuals: Array, weights: Array, folds: Array | None = None
) -> IntraclassCorrelation:
    """The weights have a mean of 1. With ``folds``, a row is left out with its whole fold."""
    weighted = np.c_[weights, weights[:, None] * residuals]

    def totals(parts: Array) -> Array:
        return np.column_stack([np.bincount(parts, column) for column in weighted.T])

    whole, own = totals(bins), weighted
    if folds is not None:
        parts = bins * (folds.max() + 1) + folds
        own = totals(parts)[parts]
    others, squares = whole[bins] - own, np.vdot(weighted[:, 1:], residuals) + 1e-300
    covariance = np.vdot(weighted[:, 1:], others[:, 1:]) / max(weights @ others[:, 0], 1)
    prior_rows = 1 / float(np.clip(covariance * len(bins) / squares, 1e-6, 0.99)) - 1
    variance = 1 / (others[:, :1] + prior_rows)
    gain = 1 - weights @ row_squares(residuals - others[:, 1:] * variance) / squares
    left_out = np.c_[variance, others[:, 1:] * variance]
    return IntraclassCorrelation(float(gain), prior_rows, whole[:, 1:], whole[:, 0], left_out)


def telling_groups(residuals: Rows, groups: Array) -> list[int]:
    """The few groups of inputs, chosen greedily, on whose fine grid the residuals agree most."""
    residuals = subsample(residuals, min(_MOST_ROWS, _MOST_CELLS // residuals.X.shape[1]))
    n, Y = len(residuals), residuals.Y
    places = [_places(residuals.X[:, groups == group]) for group in range(groups[-1] + 1)]

    def gain(chosen: list[int]) -> float:
        bins, n_per_axis = np.zeros(n, dtype=int), int((n / _ROWS_PER_BIN) ** (1 / len(chosen)))
        for group in chosen:
            bins = bins * n_per_axis + (places[group] * n_per_axis).astype(int)
        return intraclass_correlation(bins, Y, np.ones(n)).gain

    chosen: list[int] = []
    best = 0.0
    while len(chosen) < min(_MOST_GROUPS, len(places)):
        others = (group for group in range(len(places)) if group not in chosen)
        most, group = max((gain([*chosen, group]), group) for group in others)
        if most < _WORTH_A_GROUP * best:
            break
        chosen, best = [*chosen, group], most
    return chosen if best > _LEAST_GAIN else []


def _places(columns: Array) -> Array:
    """In [0, 1): the share of rows below each. A category counts by its level."""
    values = columns @ np.arange(1.0, columns.shape[1] + 1)
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts)[positions] / len(values)
