"""The feature scatter, decomposed once for ridge at any penalty.

With HᵀH = V diag(s) Vᵀ and c = Vᵀ HᵀY, the read-out of He et al.'s Eq. 3 and 8 is

    β = V (c / (s + λ))

so a search over λ needs no further factorisation. The s are the squares of H's singular values, and
the root of their ratio is the κ(H) of Zhao et al.'s Eq. 7 and 11. Eigenvalues that round-off alone
could have made are left out at λ = 0, as a pseudo-inverse leaves them out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import EPSILON, Array
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.spectral import Eigenbasis


@dataclass(frozen=True)
class Eigensystem:
    values: Array
    basis: Eigenbasis
    cross: Array  # (k, t) moments of each eigenvector with each target
    total: Array  # (t,) sums of squared targets
    roundoff: float  # the size of eigenvalue that round-off alone could have made

    @classmethod
    def of(cls, moments: Moments, p: int, dtype: str = "float64") -> Self:
        """``moments`` are of ``p`` features, computed in ``dtype``, and then the targets."""
        matrix = moments.matrix
        if moments.is_root:
            vectors, singular, left = devices.thin_svd(matrix[:, :p].T)
            values, cross = singular**2, singular[:, None] * (left @ matrix[:, p:])
            basis = Eigenbasis(vectors)
        else:
            values, basis = Eigenbasis.of(matrix[:p, :p])
            cross = basis.coordinates(matrix[:, p:])
        total = np.maximum(moments.target_squares, 0)
        roundoff = roundoff_of(values, moments, p, float(np.finfo(dtype).eps))
        return cls(np.maximum(values, 0), basis, cross, total, roundoff)

    def resolved(self) -> Self:
        """Without the directions that cannot be told from round-off."""
        kept = self.values > self.roundoff
        basis = replace(self.basis, inner=self.basis.inner[:, kept])
        return replace(self, values=self.values[kept], basis=basis, cross=self.cross[kept])

    def coefficients(self, penalty: float) -> Array:
        """Ridge, with a penalty of at least round-off; at 0, the Moore-Penrose solution."""
        system, penalty = (self, max(penalty, self.roundoff)) if penalty else (self.resolved(), 0)
        return system.basis.combined(system.cross / (system.values + penalty)[:, None])


def roundoff_of(values: Array, moments: Moments, p: int, eps: float) -> float:
    """The largest eigenvalue that the errors of the features or of their products could make."""
    top = values.max(initial=0.0)
    uncentred = top + moments.weight * moments.mean[:p] @ moments.mean[:p]
    # The usual rank rule for a pseudo-inverse, and the features' own last digits.
    in_features = uncentred * max(EPSILON * max(p, min(moments.count, 1e4)), eps) ** 2
    in_products = max(
        8 * EPSILON * top, eps * values.sum() / np.sqrt(p), -4 * values.min(initial=0)
    )
    return float(max(in_features, 0 if moments.is_root else in_products, 1e-300))


def condition_number(moments: Moments, p: int) -> float:
    """κ of the weighted feature matrix. From a scatter it cannot be seen past about 1e8."""
    raw = moments.about_zero()
    if raw.is_root:
        singular = np.linalg.svd(raw.matrix[:, :p], compute_uv=False)[: round(moments.count)]
    else:
        values = np.linalg.eigvalsh(raw.matrix[:p, :p])
        singular = np.sqrt(np.maximum(values, EPSILON * values[-1]))
    return float(singular.max() / singular.min()) if singular.all() and len(singular) else np.inf
