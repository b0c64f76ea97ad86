"""The eigendecomposition of a symmetric matrix, without the product that gives its vectors.

LAPACK reduces S to a tridiagonal T = Qᵀ S Q, decomposes T = U diag(s) Uᵀ, and then multiplies Q U.
That last step is a third to a half of the cost, and a ridge problem only needs V = Q U applied to a
few columns. So Q stays as its Householder reflections.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array
from stable_elm._runtime.values import cached_property

_SMALLEST_REDUCED = 48  # below this, the further calls cost more than the product
_PANEL = 16


@dataclass(frozen=True)
class Eigenbasis:
    """V = Q U."""

    inner: Array  # U
    reflections: tuple[Array, Array] | None = None  # None where Q is the identity

    @classmethod
    def of(cls, matrix: Array) -> tuple[Array, Self]:
        """With the eigenvalues, rising."""
        if len(matrix) >= _SMALLEST_REDUCED and not devices.current():
            # The transpose is in Fortran's order, and its lower triangle is as good.
            packed, diagonal, beside, sizes, _ = lapack.dsytrd(matrix.T, 1, _PANEL * len(matrix))
            values, inner, failed = lapack.dstevd(diagonal, beside)
            if not failed:
                return values, cls(inner, (np.asfortranarray(packed[1:, :-1]), sizes))
        values, vectors = devices.eigh(matrix)
        return values, cls(vectors)

    def _reflected(self, columns: Array, transposed: str) -> Array:
        if self.reflections is None:
            return columns
        n_work = 64 * (columns.shape[1] + 65) if columns.shape[1] > _PANEL else _PANEL
        rest = lapack.dormqr("L", transposed, *self.reflections, columns[1:], n_work)[0]
        return np.concatenate([columns[:1], rest])

    def coordinates(self, columns: Array) -> Array:
        """Vᵀ columns."""
        return self.inner.T @ self._reflected(columns, "T")

    def combined(self, coordinates: Array) -> Array:
        """V coordinates."""
        return self._reflected(self.inner @ coordinates, "N")

    @cached_property
    def vectors(self) -> Array:
        return self._reflected(self.inner, "N")
