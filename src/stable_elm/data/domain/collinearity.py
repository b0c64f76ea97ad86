"""Inputs that move together, so that one of them can be checked against the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.moments import Moments

MOST_COLUMNS = 100
APART = 6.0  # deviations of an input's residual
_MOST_LEFT, _LEAST_LEFT = 0.1, 1e-4  # of a tied input's variance, which the others do not explain
_FEWEST_ROWS, _ROWS_PER_COLUMN = 30, 5


def input_moments(X: Array, n_rows: float, earlier: Moments | None = None) -> Moments | None:
    """Of so many rows, of which X is a sample. None if they are too wide or too large to keep."""
    if X.shape[1] > MOST_COLUMNS or not len(X):
        return earlier
    with np.errstate(all="ignore"):
        centred = X - (mean := X.mean(axis=0, dtype=float))
        scatter = centred.T @ centred * (n_rows / len(X))
        moments = Moments(float(len(X)), float(n_rows), mean, scatter, False, np.empty(0))
        moments = earlier.merge(moments) if earlier else moments
    return moments if np.isfinite(moments.matrix.trace()) else None


@dataclass(frozen=True)
class CollinearityCheck:
    """The residual of each tied input's regression on the others: (x - mean) @ weights."""

    tied: Array
    partners: Array  # the input that says most about each
    mean: Array
    weights: Array  # which give the residuals in their own deviations
    deviations: Array

    @classmethod
    def of(cls, moments: Moments | None, columns: Array) -> Self | None:
        """Among these columns. None if there are none, or too few rows to tell."""
        if not moments or moments.count < max(_FEWEST_ROWS, _ROWS_PER_COLUMN * len(columns)):
            return None
        sizes = np.sqrt(moments.matrix.diagonal() / moments.weight)
        columns = columns[sizes[columns] > 1e-12 * abs(moments.mean[columns])]
        sizes = sizes[columns]
        covariance = moments.matrix[np.ix_(columns, columns)] / moments.weight
        correlation = covariance / np.outer(sizes, sizes) + _LEAST_LEFT * np.eye(len(columns))
        precision = np.linalg.inv(correlation)
        left = 1 / precision.diagonal() * moments.count / (moments.count - len(columns))
        if not (is_tied := left < _MOST_LEFT).any():
            return None
        slopes = precision[:, is_tied] / precision.diagonal()[is_tied]
        weights = np.zeros((len(moments.mean), slopes.shape[1]))
        weights[columns] = slopes / sizes[:, None] / np.sqrt(left[is_tied])
        partners = np.argmax(abs(slopes - np.eye(len(columns))[:, is_tied]), axis=0)
        deviations = (sizes * np.sqrt(left))[is_tied]
        return cls(columns[is_tied], columns[partners], moments.mean, weights, deviations)

    def scores(self, X: Array) -> Array:
        return abs((X - self.mean) @ self.weights)
