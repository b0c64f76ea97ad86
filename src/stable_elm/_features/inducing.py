"""Features that turn any kernel model into a linear one, with a cost linear in the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from stable_elm._features.parts import FeatureMap, HiddenUnits, Kernel
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value


@dataclass(frozen=True)
class InducingFeatures(FeatureMap):
    """φ = k(x, Z) C⁻ᵀ for inducing rows Z with k(Z, Z) = C Cᵀ (Nyström)."""

    kernel: Kernel
    basis: Array
    whitener: Array

    solver = "low_rank"

    @classmethod
    def select(cls, kernel: Kernel, candidates: Array, max_rank: int, tolerance: float) -> Self:
        """Pivoted Cholesky: add the worst-represented row until all are within tolerance."""
        gram = kernel.gram(kernel.embed(NUMPY, candidates))
        # The diagonal is constant, so round-off would choose the first pivot, and with it the rest.
        np.fill_diagonal(gram, gram.diagonal().round(9))
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=tolerance, lower=1, overwrite_a=1)
        rank = max(min(rank, max_rank), 1)
        inverse, _ = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=1)
        return cls(kernel, candidates[pivots[:rank] - 1], np.ascontiguousarray(inverse.T))

    @property
    def width(self) -> int:
        return len(self.basis)

    @property
    def layer(self) -> HiddenUnits:
        return self.kernel.layer

    @cached_property
    def _embedded_basis(self) -> Array:
        return self.kernel.embed(NUMPY, self.basis)

    def in_precision(self, dtype: str) -> FeatureMap:
        if dtype == "float64":
            return self
        return type(self)(self.kernel.in_precision(dtype), self.basis, self.whitener.astype(dtype))

    def before_mixing(self, ops: Ops, x: Value) -> Value:
        return self.kernel.evaluate(ops, self.kernel.embed(ops, x), self._embedded_basis)

    def with_mixing(self, coef: Array) -> Array:
        return self.whitener @ coef

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ops.times_upper(self.before_mixing(ops, x), self.whitener)

    def with_remainder(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        embedded = self.kernel.embed(ops, x)
        similarities = self.kernel.evaluate(ops, embedded, self._embedded_basis)
        features = ops.times_upper(similarities, self.whitener)
        remainder = self.kernel.diagonal(ops, embedded) - ops.row_squares(features)
        return features, ops.maximum(remainder, 0.0)
