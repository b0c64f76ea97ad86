"""Noise that depends on the inputs: a second, small ELM on the sizes of the held-out errors."""

from dataclasses import dataclass, replace
from typing import Self

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm.models.layers.steps import Steps


@dataclass(frozen=True)
class InputNoise:
    """log deviation = steps([x | prediction]) coef + level."""

    steps: Steps
    coef: Array  # (units, 1)
    level: float
    usual_variance: float  # any beyond this comes of being far from the data, and is not lowered
    strength: float = 1.0  # fades with forgetting

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, strength=self.strength * factor)

    def variance_factor(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        def factor(rows: Value) -> Value:
            log_deviation = self.steps.evaluate(ops, rows) @ self.coef + self.level
            return ops.exp(2 * self.strength * log_deviation)

        near = ops.by_rows(factor, ops.join([x, mean]), 1024)
        far_share = ops.maximum(1 - self.usual_variance / variance, 0.0)
        return near + ops.maximum(1 - near, 0.0) * far_share
