"""Nyström features, which turn any kernel model into a linear one with a cost linear in the rows.

A dense solve takes N³ operations, but a smooth kernel's matrix is often of low numerical rank. With
m inducing rows Z, and k(Z, Z) = C Cᵀ,

    φ(x) = k(x, Z) C⁻ᵀ,    so that    φ·φ' = k(x, Z) k(Z, Z)⁻¹ k(Z, x') ≈ k(x, x').

What the features miss of a row is k(x, x) - φ·φ, which is never negative. Pivoted Cholesky takes as
the next inducing row the one of which most is missed. The mean of that remainder is the error bound
that a model reports, and a prediction's variance has it added back.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import lapack

from stable_elm._numerics.arrays import Array, row_squares, slices
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.threads import map_threads, own_threads, thread_count
from stable_elm._runtime.values import cached_property
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.layers.feature_map import FeatureMap, HiddenUnits

_BLOCK_ROWS = 256
_MOST_STORED, _STEEPEST = 300, 1e4  # inducing rows, and the inverse of the least pivot


@dataclass(frozen=True)
class InducingFeatures(FeatureMap):
    """φ = k(x, Z) C⁻ᵀ for inducing rows Z with k(Z, Z) = C Cᵀ (Nyström)."""

    kernel: Kernel
    basis: Array
    known_whitener: Array | None

    solver = "low_rank"

    @classmethod
    def select(cls, kernel: Kernel, candidates: Array, max_rank: int, tolerance: float) -> Self:
        """Add the worst-represented row until all are within tolerance."""
        with own_threads():
            embedded = map_rows(partial(kernel.embed, NUMPY), candidates, _BLOCK_ROWS)
            pivots, factor = _pivoted_cholesky(kernel, embedded, max_rank, tolerance)
            inverse, _ = lapack.dtrtri(factor, lower=1)
        return cls(kernel, candidates[pivots], np.ascontiguousarray(inverse.T))

    @property
    def width(self) -> int:
        return len(self.basis)

    @property
    def layer(self) -> HiddenUnits:
        return self.kernel.layer

    @cached_property
    def whitener(self) -> Array:
        if self.known_whitener is not None:
            return self.known_whitener
        gram = self.kernel.gram(self._embedded_basis)
        np.fill_diagonal(gram, _diagonal(self.kernel, self._embedded_basis))
        return np.ascontiguousarray(Factor.of(gram, 1.0, 0.0).root)

    @property
    def stored_whitener(self) -> Array | None:
        """None for a large one whose pivots are far above round-off, and so can be found again."""
        known = self.known_whitener
        is_spare = known is None or (
            self.width > _MOST_STORED and known.diagonal().max() < _STEEPEST
        )
        return None if is_spare else known

    def _similarities(self, ops: Ops, embedded: Value) -> Value:
        stored = self.kernel.stored(ops, self.basis) if ops.has_tables else self._embedded_basis
        return self.kernel.evaluate(ops, embedded, stored)

    @cached_property
    def _embedded_basis(self) -> Array:
        return self.kernel.embed(NUMPY, self.basis)

    def in_precision(self, dtype: str) -> FeatureMap:
        if dtype == "float64":
            return self
        return type(self)(self.kernel.in_precision(dtype), self.basis, self.whitener.astype(dtype))

    def before_mixing(self, ops: Ops, x: Value) -> Value:
        return self._similarities(ops, self.kernel.embed(ops, x))

    def with_mixing(self, coef: Array) -> Array:
        return self.whitener @ coef

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ops.times_upper(self.before_mixing(ops, x), self.whitener)

    def with_remainder(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        embedded = self.kernel.embed(ops, x)
        features = ops.times_upper(self._similarities(ops, embedded), self.whitener)
        remainder = self.kernel.diagonal(ops, embedded) - ops.row_squares(features)
        return features, ops.maximum(remainder, 0.0)


def _diagonal(kernel: Kernel, embedded: Array) -> Array:
    """It is constant, so round-off would choose the first pivot, and with it the rest."""
    return np.round(kernel.diagonal(NUMPY, embedded) + np.zeros((len(embedded), 1)), 9)[:, 0]


def _pivoted_cholesky(
    kernel: Kernel, embedded: Array, max_rank: int, tolerance: float
) -> tuple[Array, Array]:
    """The first pivots and their factor, without the whole Gram matrix.

    LAPACK pivots among the worst-represented rows, for as long as no other row can be worse.
    """
    n, rank = len(embedded), 0
    factor, pivots = np.empty((n, min(max_rank, n))), np.empty(min(max_rank, n), dtype=int)
    left = _diagonal(kernel, embedded)
    while rank < len(pivots) and (rank == 0 or left.max() > tolerance):
        worst = np.argsort(-left, kind="stable")[: _BLOCK_ROWS + 1]
        bar = max(left[worst[-1]] if n > _BLOCK_ROWS else 0, tolerance)
        block, known = worst[:_BLOCK_ROWS], factor[worst[:_BLOCK_ROWS], :rank]
        residual = kernel.gram(embedded[block]) - known @ known.T
        np.fill_diagonal(residual, np.maximum(left[block], 1e-300))
        root, order, n_new, _ = lapack.dpstrf(residual, tol=bar, lower=1)
        n_new = min(max(n_new, 1), len(pivots) - rank)
        new, root = block[order[:n_new] - 1], np.tril(root[:n_new, :n_new])
        columns = _new_columns(kernel, embedded, factor[:, :rank], new, root)
        columns[new], columns[pivots[:rank]] = root, 0
        factor[:, rank : rank + n_new], pivots[rank : rank + n_new] = columns, new
        left -= row_squares(columns)
        left[new], rank = -np.inf, rank + n_new
    return pivots[:rank], factor[pivots[:rank], :rank]


def _new_columns(kernel: Kernel, embedded: Array, known: Array, new: Array, root: Array) -> Array:
    stored, new_rows, inverse = embedded[new], known[new], lapack.dtrtri(root, lower=1)[0]

    def of_rows(rows: slice) -> Array:
        return (
            kernel.evaluate(NUMPY, embedded[rows], stored) - known[rows] @ new_rows.T
        ) @ inverse.T

    return np.vstack(
        map_threads(of_rows, slices(len(embedded), -(-len(embedded) // thread_count())))
    )
