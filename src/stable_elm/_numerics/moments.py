"""The statistic that every way of fitting folds: weight, mean and centred scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns, triangular_root


@dataclass(frozen=True)
class Moments:
    """Moments of [features | targets] in float64, with no penalty in them.

    When ``is_root``, ``matrix`` is a factor R of the scatter RᵀR. That keeps the condition
    number unsquared, which least squares without a penalty needs, and is the smaller form
    while there are fewer rows than features. Otherwise ``matrix`` is the scatter itself.
    """

    count: float
    weight: float
    mean: Array
    matrix: Array
    is_root: bool

    def merge(self, other: Self) -> Self:
        """Chan's formula: the scatters add, plus a term for the gap between the means."""
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        between = (self.weight * other.weight / weight) ** 0.5 * gap
        is_root = self.is_root and other.is_root
        if is_root:
            matrix = np.concatenate([self.matrix, other.matrix, between[None]])
            if len(matrix) > 2 * matrix.shape[1]:  # waiting keeps one row at O(width²)
                matrix = triangular_root(matrix)
        else:
            matrix = np.multiply.outer(between, between)
            for part in (self, other):
                if len(part.matrix):
                    matrix += part.scatter
        mean = self.mean + gap * (other.weight / weight)
        return type(self)(self.count + other.count, weight, mean, matrix, is_root)

    @property
    def scatter(self) -> Array:
        return self.matrix.T @ self.matrix if self.is_root else self.matrix

    def sum_of_squares(self, p: int) -> float:
        """Σ w ‖φ‖² over the rows, for the first ``p`` columns."""
        about_mean = np.sum(self.matrix[:, :p] ** 2) if self.is_root else self.matrix[:p].trace()
        return float(about_mean + self.weight * self.mean[:p] @ self.mean[:p])

    def squared(self) -> Self:
        return type(self)(self.count, self.weight, self.mean, self.scatter, False)

    def about_zero(self) -> Self:
        """The uncentred moments, for a model with no intercept."""
        row = np.sqrt(self.weight) * self.mean
        matrix = np.vstack([self.matrix, row]) if self.is_root else self.matrix + np.outer(row, row)
        return type(self)(self.count, self.weight, np.zeros_like(row), matrix, self.is_root)

    def faded(self, factor: float) -> Self:
        if factor == 1:
            return self
        matrix = self.matrix * (factor**0.5 if self.is_root else factor)
        return type(self)(
            self.count * factor, self.weight * factor, self.mean, matrix, self.is_root
        )

    def widened(self, width: int) -> Self:
        matrix = pad_columns(self.matrix, width)
        if not self.is_root:
            matrix = pad_columns(matrix.T, width)
        mean = pad_columns(self.mean, width)
        return type(self)(self.count, self.weight, mean, matrix, self.is_root)
