"""Step units: soft thresholds on single inputs.

Dense random units mix all the inputs, and need many rows to find a jump in one of them. A step unit
looks at one input, and rises between two neighbouring quantiles of it. AutoELM's layer has both
kinds, and learns how much each input's steps count.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value

_MOST_STEPS_PER_INPUT = 16
_STEP_BUDGET = 1024
_STEP_WIDTH = 0.5
_LEAST_GAP = 1e-6  # a step between closer values would respond to round-off


@dataclass(frozen=True)
class Steps(Part):
    """Units height · tanh((z[input] - place) / width) + lift: the thresholds that trees find."""

    inputs: Array
    places: Array
    widths: Array
    heights: Array
    lifts: Array

    @classmethod
    def at_quantiles(cls, Z: Array, is_level: Array) -> Self:
        """A step between each pair of neighbouring quantiles. A category's level gets one."""
        most = int(np.clip(_STEP_BUDGET // max((~is_level).sum(), 1), 2, _MOST_STEPS_PER_INPUT))
        quantiles = np.quantile(Z, np.linspace(0, 1, most + 1), axis=0, method="nearest")
        edges = [row[np.r_[True, np.diff(row) > _LEAST_GAP]] for row in quantiles.T]
        counts = np.array([len(edge) - 1 for edge in edges])
        inputs = np.repeat(np.arange(Z.shape[1]), counts)
        # Alternating signs cancel in a row's mean, which ρ would otherwise subtract.
        heights = (-1.0) ** np.arange(len(inputs)) * (
            _MOST_STEPS_PER_INPUT / counts[inputs]
        ) ** 0.25
        return cls(
            inputs,
            np.concatenate([(edge[1:] + edge[:-1]) / 2 for edge in edges]),
            np.concatenate([np.diff(edge) for edge in edges]) * _STEP_WIDTH,
            heights,
            # Hundreds of levels that are absent from a row should add nothing to it.
            heights * is_level[inputs] * np.tanh(0.5 / _STEP_WIDTH),
        )

    def evaluate(self, ops: Ops, x: Value) -> Value:
        units = ops.columns(x, self.inputs)
        units -= self.places
        units /= self.widths
        units = ops.tanh(units, out=units)
        units *= self.heights
        units += self.lifts
        return units
