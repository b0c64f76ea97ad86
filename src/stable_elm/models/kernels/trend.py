"""A quadratic response surface within the kernel, for small designed experiments."""

from dataclasses import dataclass

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._numerics.scaling import Scaling

_HALF_WIDTH = 4.0


@dataclass(frozen=True)
class Trend(Part):
    """It evaluates to the terms [z | z² | √2 zᵢzⱼ], each times its prior deviation."""

    scaling: Scaling
    deviations: Array
    half_width: float = _HALF_WIDTH  # z is held within this, so that the surface stays finite

    def evaluate(self, ops: Ops, x: Value) -> Value:
        z = ops.clip(self.scaling.evaluate(ops, x), -self.half_width, self.half_width)
        return ops.join([z, ops.pair_products(z)]) * self.deviations
