"""Feature maps that turn a kernel model into a linear one, with a cost linear in the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.linalg import lapack

from stable_elm._core.arrays import Array, row_squares
from stable_elm._core.kernels import CorrelationKernel, Kernel


class FeatureMap(Protocol):
    @property
    def width(self) -> int: ...

    def __call__(self, X: Array) -> Array: ...


@dataclass(frozen=True)
class QuadraticFeatures:
    """φ with φ·φ' = ((ρ + 1) / 2)² exactly: the pairwise products of v = (u, 1) / √2."""

    kernel: CorrelationKernel

    @property
    def width(self) -> int:
        n = self.kernel.layer.width
        return n * (n + 1) // 2

    def __call__(self, X: Array) -> Array:
        u = self.kernel.embed(X).T
        n = len(u)
        # A Householder reflection takes the all-ones direction, which u lacks, to the last
        # axis; the constant 1 then takes that free place.
        v = np.ascontiguousarray(u - u[-1] / (np.sqrt(n) + 1))
        v[-1] = 1
        v *= np.sqrt(0.5)
        products = np.empty((self.width, len(X)))
        np.square(v, out=products[:n])
        start = n
        for i, scaled in enumerate(np.sqrt(2) * v[:-1]):
            np.multiply(scaled, v[i + 1 :], out=products[start : start + n - 1 - i])
            start += n - 1 - i
        return products.T


@dataclass(frozen=True)
class InducingFeatures:
    """φ = k(x, Z) C⁻ᵀ for inducing rows Z with k(Z, Z) = C Cᵀ (Nyström)."""

    kernel: Kernel
    basis: Array
    whitener: Array

    @classmethod
    def select(cls, kernel: Kernel, candidates: Array, max_rank: int, tolerance: float) -> Self:
        """Pivoted Cholesky: add the worst-represented row until all are within tolerance."""
        embedded = kernel.embed(candidates)
        gram = kernel(embedded, embedded)
        # The diagonal is constant, so round-off would choose the first pivot, and with it the rest.
        np.fill_diagonal(gram, gram.diagonal().round(9))
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=tolerance, lower=1, overwrite_a=1)
        rank = max(min(rank, max_rank), 1)
        inverse, _ = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=1)
        return cls(kernel, candidates[pivots[:rank] - 1], np.ascontiguousarray(inverse.T))

    @property
    def width(self) -> int:
        return len(self.basis)

    @cached_property
    def _embedded_basis(self) -> Array:
        return self.kernel.embed(self.basis)

    def similarities(self, X: Array) -> Array:
        return self.kernel(self.kernel.embed(X), self._embedded_basis)

    def __call__(self, X: Array) -> Array:
        return times_upper(self.similarities(X), self.whitener)

    def with_remainder(self, X: Array) -> tuple[Array, Array]:
        """φ, and the prior variance k(x, x) - φ·φ that the basis does not carry."""
        embedded = self.kernel.embed(X)
        features = times_upper(self.kernel(embedded, self._embedded_basis), self.whitener)
        return features, np.maximum(self.kernel.diagonal(embedded) - row_squares(features), 0)


def times_upper(matrix: Array, upper: Array, panel: int = 256) -> Array:
    """``matrix @ upper``, skipping the zeros. SciPy's ``dtrmm`` would hold the GIL."""
    product = np.empty_like(matrix)
    for start in range(0, len(upper), panel):
        stop = start + panel
        np.matmul(matrix[:, :stop], upper[:stop, start:stop], out=product[:, start:stop])
    return product
