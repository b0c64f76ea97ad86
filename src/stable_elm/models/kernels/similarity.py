"""A researcher's own function of the correlation ρ, in place of He et al.'s Eq. 22.

It must be a covariance. By Schoenberg's theorem, that holds for any number of units exactly when
f(ρ) = Σ aₖ ρᵏ with every aₖ ≥ 0. A function cannot be inspected, so it is tried on some rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm.models.kernels.correlation import CorrelationKernel

_ROWS_TRIED = 300


@dataclass(frozen=True)
class SimilarityKernel(CorrelationKernel):
    similarity: Callable[[Array], Array] = field(kw_only=True)

    def embed(self, ops: Ops, x: Value) -> Value:
        if ops is not NUMPY:
            raise ValueError(
                "This model's similarity is a Python function, which cannot be exported, "
                "differentiated or run on a device."
            )
        return super().embed(ops, x)

    @property
    def exact_features(self) -> None:
        return None

    @property
    def height(self) -> float:
        return float(self._of_correlation(np.ones((1, 1)))[0, 0])

    def _of_correlation(self, rho: Array) -> Array:
        q = np.array(self.similarity(np.clip(rho, -1, 1)), dtype=float)
        if q.shape != rho.shape or not np.isfinite(q).all():
            raise ValueError("similarity must give one finite number for each ρ from -1 to 1.")
        return q

    def check(self, X: Array) -> None:
        values = np.linalg.eigvalsh(self.gram(self.embed(NUMPY, X[:: 1 + len(X) // _ROWS_TRIED])))
        if values[0] < -1e-7 * values[-1] or values[-1] <= 0:
            raise ValueError(
                f"similarity is no covariance: its matrix has the eigenvalue {values[0]:.2g}, so "
                "variances would be negative. Use a sum of whole powers of ρ with positive "
                "coefficients, such as exp(ρ - 1) or ((ρ + 1) / 2) ** 4."
            )
