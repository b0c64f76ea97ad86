"""1HNBKM's kernel on the distance between hidden outputs (He et al., Eq. 12-14).

    k(h, h') = exp(-‖h - h'‖² / 2λ²)    (Eq. 14)

`gram` gives the matrix K of Eq. 12, and `evaluate` the vector k of Eq. 13. Each further unit adds
to the distance (Eq. 28-34). So at a fixed λ the kernel narrows as L grows, K tends to I, and the
fit of Eq. 24 passes through every target. That is the over-fitting that the paper shows. A λ that
is chosen by evidence grows with L, and avoids it.
"""

from dataclasses import dataclass

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import Ops, Value
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.layers.layer import Layer


@dataclass(frozen=True)
class RadialKernel(Kernel):
    """k = exp(-‖h - h'‖² / 2λ²)  (He et al., Eq. 14)."""

    layer: Layer
    length: float
    centre: Array  # subtracted from h, so that expanding the square does not cancel

    def embed(self, ops: Ops, x: Value) -> Value:
        return (self.layer.evaluate(ops, x) - self.centre) / self.length

    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        return bell(ops, embedded, stored)


def bell(ops: Ops, rows: Value, stored: Array) -> Value:
    """exp(-‖a - b‖² / 2), for each of these rows and each stored one."""
    exponent = rows @ stored.T
    exponent -= ops.row_squares(rows) / 2
    exponent -= row_squares(stored) / 2
    exponent = ops.minimum(exponent, 0.0, out=exponent)
    return ops.exp(exponent, out=exponent)
