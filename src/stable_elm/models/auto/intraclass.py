"""How far the rows that share a bin agree in their errors: the intraclass correlation.

It is the share of the variance that lies between the bins, and so sets how far a random effect is
shrunk. On coarse bins of one input, it tells how much that input explains alone.
"""

from typing import NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, row_squares

_COARSE_BINS, _FLOOR = 8, 0.3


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


def relevances(rows: Rows, groups: Array) -> Array:
    """For each group of inputs, the log of the share that it explains alone, about their mean."""
    Y = rows.Y - rows.Y.mean(axis=0)
    places = (_places(rows.X[:, groups == group]) for group in range(groups[-1] + 1))
    gains = np.maximum(
        [
            intraclass_correlation((place * _COARSE_BINS).astype(int), Y, np.ones(len(Y))).gain
            for place in places
        ],
        0,
    )
    logs = np.log(gains + _FLOOR * gains.mean() + 3 / len(Y))
    return logs - logs.mean()


def _places(columns: Array) -> Array:
    """In [0, 1): the share of rows below each. A category counts by its level."""
    values = columns @ np.arange(1.0, columns.shape[1] + 1)
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts)[positions] / len(values)
