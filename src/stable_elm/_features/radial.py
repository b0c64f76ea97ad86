"""1HNBKM's kernel on the distance between hidden outputs."""

from dataclasses import dataclass

from stable_elm._features.layer import Layer
from stable_elm._features.parts import Kernel
from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import Ops, Value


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
