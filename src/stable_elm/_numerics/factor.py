"""The one factorisation of a Gaussian process's system, A = K + penalty / weights.

With A⁻¹ = R Rᵀ and R triangular, everything follows from R (Rasmussen and Williams, "Gaussian
Processes for Machine Learning"):

    a = A⁻¹ y,    leave-one-out error = a / diag(A⁻¹),    log det A = -2 Σ log diag(R)
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics import triangular
from stable_elm._numerics.arrays import EPSILON, Array
from stable_elm._runtime.values import cached_property


@dataclass(frozen=True)
class Factor:
    """Of one system, or with leading axes of several."""

    root: Array  # R, upper triangular
    penalty: float = 0.0  # as asked, or raised if round-off demanded it

    @classmethod
    def of(cls, gram: Array, weights: Array | float, penalty: float) -> Self:
        while np.isfinite(penalty):
            system = np.ascontiguousarray(np.tril(gram))
            system.flat[:: len(gram) + 1] += penalty / weights
            if triangular.factorise(system):
                triangular.invert_factor(system)
                return cls(system.T, penalty)
            penalty = max(10 * penalty, EPSILON * len(gram) * float(np.max(weights)))
        raise ValueError(
            "The kernel matrix is not finite. Scale the inputs, or remove extreme values."
        )

    @classmethod
    def of_small(cls, systems: Array) -> Self:
        """Whole systems, of a few dozen rows each."""
        steadied = systems * (1 + 1e-11 * np.eye(systems.shape[-1]))
        return cls(np.linalg.inv(np.linalg.cholesky(steadied)).mT)

    def solve(self, Y: Array) -> Array:
        return self.root @ (self.root.mT @ Y)

    @cached_property
    def precision(self) -> Array:
        """The diagonal of A⁻¹."""
        return np.einsum("...ij,...ij->...i", self.root, self.root)

    def errors(self, solved: Array) -> Array:
        """Of each row when it is left out, from `solve` of the targets."""
        return solved / self.precision[..., None]

    @property
    def log_determinant(self) -> float:
        return -2 * float(np.log(self.root.diagonal()).sum())
