"""The one statistic that every way of fitting folds: weight, mean and centred scatter.

A linear read-out sees its rows only through HᵀH and HᵀY (He et al., Eq. 3 and 8). So a model need
not keep its rows, and a fit is one pass over them. With v = [features | targets] and weights w:

    W = Σ w,    v̄ = Σ w v / W,    S = Σ w (v - v̄)ᵀ (v - v̄)

S is kept about the mean, since sigmoid units all lie near 1/2, and sums about zero would spend most
of their digits on that. Two parts a and b merge exactly, by the formula of Chan, Golub and LeVeque:

    S = Sₐ + S_b + (Wₐ W_b / W) (v̄_b - v̄ₐ)ᵀ (v̄_b - v̄ₐ)

That one formula serves the blocks of a pass, threads, a cluster's partitions and `partial_fit`.
Forgetting multiplies W and S by a factor. No penalty is in S, so it can be chosen afterwards.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns, row_squares


@dataclass(frozen=True)
class Moments:
    """Moments of [p features | t targets] in float64, with no penalty in them.

    ``matrix`` holds the features' p rows of the scatter. No read-out needs the product of one
    target with another, so the size is linear in t.

    When ``is_root``, ``matrix`` is instead a factor R, and those rows are R[:, :p]ᵀ R. That keeps
    the condition number unsquared, which least squares without a penalty needs, and is the smaller
    form while there are fewer rows than features.
    """

    count: float
    weight: float
    mean: Array
    matrix: Array
    is_root: bool
    target_squares: Array  # (t,) Σ w (y - ȳ)²

    @classmethod
    def of_centred(cls, count: float, weight: float, mean: Array, rows: Array, p: int) -> Self:
        """From √w ([φ | y] - mean)."""
        return cls(count, weight, mean, _reduced(rows, p), True, row_squares(rows[:, p:].T))

    @property
    def n_features(self) -> int:
        return len(self.mean) - len(self.target_squares)

    def merge(self, other: Self) -> Self:
        """Chan's formula: the scatters add, plus a term for the gap between the means."""
        weight, p = self.weight + other.weight, self.n_features
        gap = other.mean - self.mean
        between = (self.weight * other.weight / weight) ** 0.5 * gap
        is_root = self.is_root and other.is_root
        if is_root:
            matrix = np.concatenate([self.matrix, other.matrix, between[None]])
            if len(matrix) > 2 * (p + 1):  # waiting keeps one row at O(width²)
                matrix = _reduced(matrix, p)
        else:
            matrix = np.multiply.outer(between[:p], between)
            for part in (self, other):
                if len(part.matrix):
                    matrix += part.scatter
        mean = self.mean + gap * (other.weight / weight)
        squares = self.target_squares + other.target_squares + between[p:] ** 2
        return type(self)(self.count + other.count, weight, mean, matrix, is_root, squares)

    @property
    def scatter(self) -> Array:
        """(p, p + t)"""
        return self.matrix[:, : self.n_features].T @ self.matrix if self.is_root else self.matrix

    @property
    def feature_squares(self) -> float:
        """Σ w ‖φ‖² over the rows."""
        p = self.n_features
        about_mean = np.sum(self.matrix[:, :p] ** 2) if self.is_root else self.matrix.trace()
        return float(about_mean + self.weight * self.mean[:p] @ self.mean[:p])

    def squared(self) -> Self:
        """In the form of a scatter, which is smaller than a root once rows outnumber features."""
        squares = self.target_squares
        return type(self)(self.count, self.weight, self.mean, self.scatter, False, squares)

    def about_zero(self) -> Self:
        """The uncentred moments, for a model with no intercept."""
        row, p = np.sqrt(self.weight) * self.mean, self.n_features
        if self.is_root:
            matrix = np.vstack([self.matrix, row])
        else:
            matrix = self.matrix + np.outer(row[:p], row)
        squares = self.target_squares + row[p:] ** 2
        return type(self)(self.count, self.weight, 0 * row, matrix, self.is_root, squares)

    def faded(self, factor: float) -> Self:
        """With every row's weight multiplied by ``factor``. The mean stays as it is."""
        if factor == 1:
            return self
        count, weight = self.count * factor, self.weight * factor
        squares = self.target_squares * factor
        matrix = self.matrix * (factor**0.5 if self.is_root else factor)
        return type(self)(count, weight, self.mean, matrix, self.is_root, squares)

    def with_classes(self, n_targets: int) -> Self:
        """With targets that were 0 in all these rows, as a new class's one-hot column was."""
        width = self.n_features + n_targets
        mean, matrix = pad_columns(self.mean, width), pad_columns(self.matrix, width)
        squares = pad_columns(self.target_squares, n_targets)
        return type(self)(self.count, self.weight, mean, matrix, self.is_root, squares)


def _reduced(root: Array, p: int) -> Array:
    """Qᵀ root, for the QR factorisation of its first p columns."""
    if len(root) <= p:
        return root
    if root.shape[1] <= 2 * p:  # this does without forming Q
        return np.asarray(np.linalg.qr(root, mode="r"))[:p]
    axes, triangle = np.linalg.qr(root[:, :p])
    return np.hstack([triangle, axes.T @ root[:, p:]])
