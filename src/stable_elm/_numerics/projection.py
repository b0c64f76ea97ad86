"""A hidden layer's first product, taken straight from sparse rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm._runtime.values import cached_property


@dataclass(frozen=True)
class Projection(Part):
    """z W + b for the scaled inputs z. The offset goes into b, so that zeros stay zeros."""

    scaling: Scaling
    weights: Array  # (d + 1, L); the last row holds the biases

    @cached_property
    def _level(self) -> Array:
        return self.weights[-1] - (self.scaling.offset / self.scaling.scale) @ self.weights[:-1]

    def evaluate(self, ops: Ops, x: Value) -> Value:
        scaled = (
            x.multiply(1 / self.scaling.scale).tocsr()
            if hasattr(x, "nnz")
            else x / self.scaling.scale
        )
        return scaled @ self.weights[:-1] + self._level


def sparse_summary(X: Any, weights: Array) -> ColumnSummary:
    """Of a CSR array with no repeated entries."""
    X, weights = (X, weights) if weights.all() else (X[weights > 0], weights[weights > 0])
    shares, d = weights / weights.sum(), X.shape[1]
    cell_shares = np.repeat(shares, np.diff(X.indptr))
    mean = np.bincount(X.indices, cell_shares * X.data, d)
    has_zeros = np.bincount(X.indices, minlength=d) < X.shape[0]
    of_zeros = has_zeros * np.maximum(1 - np.bincount(X.indices, cell_shares, d), 0) * mean**2
    variance = np.bincount(X.indices, cell_shares * (X.data - mean[X.indices]) ** 2, d) + of_zeros
    low, high = np.where(has_zeros, 0, np.inf), np.where(has_zeros, 0, -np.inf)
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    return ColumnSummary(len(weights), float(weights.sum()), mean, np.sqrt(variance), low, high)
