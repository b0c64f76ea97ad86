"""StaELM's kernel on the correlation of hidden outputs (He et al., Eq. 20-23), and its features.

With ρ Pearson's correlation across the L entries of two rows h and h' of H (Eq. 23),

    q(h, h') = ((ρ + 1) / 2)²    (Eq. 22)

`evaluate` gives the vector q of Eq. 21, and `gram` the matrix Q of Eq. 20. A distance between
hidden rows grows with L, but a correlation settles to a limit. So more units make this kernel
steadier from seed to seed, and no narrower, which is why StaELM does not over-fit as it grows.

The paper solves an N × N system, but need not. If u is h centred and scaled to length 1, then ρ =
u·u', and with v = (u, 1) / √2,

    q = (v·v')² = φ·φ',    φ = the products vᵢ vⱼ for i ≤ j, times √2 where i < j.

u lies in L - 1 dimensions, so v has L entries and φ has L (L + 1) / 2. StaELM is thus exactly a
linear read-out on φ, and its time is linear in N.
"""

from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import EPSILON, Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.layers.feature_map import FeatureMap
from stable_elm.models.layers.layer import Layer

FLATNESS = 2 * EPSILON  # a row that varies less than this, relative to its mean, is round-off


def unit_rows(ops: Ops, hidden: Value, flatness: float) -> tuple[Value, Value]:
    """Rows centred and scaled to length 1, so that u·u' is Pearson's ρ; and their lengths.

    ρ is undefined for a constant row: one whose deviation is at most ``flatness`` times its mean.
    Such a row becomes 0, and so is uncorrelated with every row.
    """
    width = hidden.shape[1]
    mean = ops.row_sums(hidden) / width
    centred = hidden - mean
    centred -= ops.row_sums(centred) / width  # near saturation one sweep leaves a bias
    length = ops.sqrt(ops.row_squares(centred))
    length = ops.where(ops.greater(length, flatness * width**0.5 * ops.abs(mean)), length, np.inf)
    centred /= length
    return centred, length


@dataclass(frozen=True)
class CorrelationKernel(Kernel):
    """q = ((ρ + 1) / 2)²  (He et al., Eq. 22-23)."""

    layer: Layer
    flatness: float = FLATNESS

    def embed(self, ops: Ops, x: Value) -> Value:
        """u, so that the product of two embedded rows is the ρ of Eq. 23."""
        return unit_rows(ops, self.layer.evaluate(ops, x), self.flatness)[0]

    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        return self._of_correlation(embedded @ stored.T)

    def diagonal(self, ops: Ops, embedded: Value) -> Value:
        """1, except for a constant row, whose ρ with itself is taken as 0."""
        return self._of_correlation(ops.row_squares(embedded))

    def _of_correlation(self, rho: Value) -> Value:
        """Eq. 22, in place, since the matrix may be N × N."""
        q = rho
        q += 1
        q *= 0.5
        q *= q
        return q

    @property
    def exact_features(self) -> FeatureMap | None:
        return QuadraticFeatures(self)


@dataclass(frozen=True)
class QuadraticFeatures(FeatureMap):
    """φ with φ·φ' = ((ρ + 1) / 2)² exactly: the pairwise products of v = (u, 1) / √2."""

    kernel: CorrelationKernel

    solver = "features"

    @property
    def layer(self) -> Layer:
        return self.kernel.layer

    @property
    def width(self) -> int:
        return self.layer.width * (self.layer.width + 1) // 2

    def evaluate(self, ops: Ops, x: Value) -> Value:
        u, n = self.kernel.embed(ops, x), self.layer.width
        # A Householder reflection takes the all-ones direction, which u lacks, to the last
        # axis; the constant 1 then takes that free place.
        reflected = u - ops.columns(u, np.array([n - 1])) / (np.sqrt(n) + 1)
        v = ops.where(np.arange(n) == n - 1, 1.0, reflected)
        v *= np.sqrt(0.5)
        return ops.pair_products(v)
