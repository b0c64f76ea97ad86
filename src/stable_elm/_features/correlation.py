"""StaELM's kernel on the correlation of hidden outputs, and its exact features."""

from dataclasses import dataclass

import numpy as np

from stable_elm._features.layer import Layer
from stable_elm._features.parts import FeatureMap, Kernel
from stable_elm._numerics.arrays import EPSILON, Array
from stable_elm._numerics.ops import Ops, Value

FLATNESS = 2 * EPSILON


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
        return unit_rows(ops, self.layer.evaluate(ops, x), self.flatness)[0]

    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        return self._of_correlation(embedded @ stored.T)

    def diagonal(self, ops: Ops, embedded: Value) -> Value:
        return self._of_correlation(ops.row_squares(embedded))

    @staticmethod
    def _of_correlation(q: Value) -> Value:
        q += 1
        q *= 0.5
        q *= q
        return q

    @property
    def exact_features(self) -> FeatureMap:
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
