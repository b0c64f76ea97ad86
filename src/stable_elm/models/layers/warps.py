"""Monotone maps asinh((x - centre) / width) that tame skew and outliers.

With the centre at one end of the data the map acts as a logarithm; in the middle it pulls in
both tails; with a large width it is linear.
"""

from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.values import cached_property


@dataclass(frozen=True)
class InputWarp(Part):
    """Warps the columns that are far from Gaussian, then standardises all."""

    columns: Array
    before: Scaling  # of those columns
    after: Scaling  # of every column
    used: Array | None = None  # the encoded columns that it sees at all; None for all

    def plain(self, ops: Ops, x: Value) -> Value:
        return x if self.used is None else ops.columns(x, self.used)

    def narrowed(self, rows: Rows) -> Rows:
        return replace(rows, X=self.plain(NUMPY, rows.X))

    def evaluate(self, ops: Ops, x: Value) -> Value:
        x = self.plain(ops, x)
        if len(self.columns):
            warped = ops.arcsinh(self.before.evaluate(ops, ops.columns(x, self.columns)))
            x = ops.columns(ops.join([x, warped]), self._with_warped_in_place)
        return self.after.evaluate(ops, x)

    @cached_property
    def _with_warped_in_place(self) -> Array:
        positions = np.arange(len(self.after.scale))
        positions[self.columns] = len(positions) + np.arange(len(self.columns))
        return positions


@dataclass(frozen=True)
class TargetWarp:
    """The model learns z = asinh((y - centre) / width) - shift."""

    centre: float
    width: float
    low: float  # z is inverted exactly on [low, high], and along the tangent outside it,
    high: float  # so that extrapolation cannot grow exponentially
    smearing: float = 1.0  # E[sinh(z + ε)] = sinh(z) E[cosh ε], for symmetric errors ε

    shift: float = 0.0  # from updates of the offset alone

    def __call__(self, y: Array) -> Array:
        return self.forward(NUMPY, y)

    def forward(self, ops: Ops, y: Value) -> Value:
        return self._forward(ops, (y - self.centre) / self.width)

    def of_mean(self, ops: Ops, y: Value) -> Value:
        """The inverse of `mean`."""
        return self._forward(ops, (y - self.centre) / (self.smearing * self.width))

    def _forward(self, ops: Ops, u: Value) -> Value:
        z = ops.clip(ops.arcsinh(u), self.low, self.high)
        return z + (u - ops.sinh(z)) / ops.cosh(z) - self.shift

    def inverse(self, ops: Ops, z: Value) -> Value:
        z = z + self.shift if self.shift else z
        inside = ops.clip(z, self.low, self.high)
        return self.centre + self.width * (ops.sinh(inside) + (z - inside) * ops.cosh(inside))

    def mean(self, ops: Ops, z: Value) -> Value:
        return self.centre + self.smearing * (self.inverse(ops, z) - self.centre)
