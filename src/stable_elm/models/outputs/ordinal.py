"""Ordered classes: a regression on their ranks, cut by a cumulative logit link (McCullagh)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.outputs.base import Output

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels

_PRIOR_DEVIATION = 1.0  # of the logarithm of each gap between cuts, about the even spacing


@dataclass(frozen=True)
class Ordinal(Output):
    """Its mean is the probabilities. P(rank ≤ k) = σ(slope · (cut k - predicted rank))."""

    ranks: Array  # of each one-hot column
    cuts: Array | None = None  # [slope | cuts]

    is_fitted_to_errors = True

    def learned(self, Y: Array) -> Array:
        return Y @ self.ranks[:, None]

    def mean(self, ops: Ops, z: Value) -> Value:
        assert self.cuts is not None
        below = ops.logistic(self.cuts[0] * (z - self.cuts[1:]), 1.0)
        chances = ops.join([below, z * 0.0 + 1]) - ops.join([z * 0.0, below])
        return ops.columns(chances, np.argsort(np.argsort(self.ranks)))

    def log_losses(self, held_out: HeldOut) -> Array:
        chances = self.mean(NUMPY, held_out.means)
        own = chances[np.arange(len(chances)), abs(held_out.targets - self.ranks).argmin(axis=1)]
        return -np.log(np.maximum(own, 0) + 1e-6)

    def fitted(self, held_out: HeldOut, counts: Array, optimism: float) -> "Ordinal":
        if self.cuts is not None:
            return self
        ranks = np.sort(self.ranks)
        even = (ranks[1:] + ranks[:-1]) / 2

        def unpacked(theta: Array, flattening: float = 1.0) -> "Ordinal":
            cuts = even[0] + theta[1] + np.r_[0, np.cumsum(np.diff(even) * np.exp(theta[2:]))]
            return replace(self, cuts=np.r_[np.exp(theta[0]) / flattening, cuts])

        def loss(theta: Array) -> float:
            penalty = theta @ theta / _PRIOR_DEVIATION**2 / 2 - 0.45 * theta[0] ** 2
            return float(counts @ unpacked(theta).log_losses(held_out) + penalty)

        return unpacked(minimize(loss, np.zeros(len(ranks)), method="L-BFGS-B").x, optimism)

    def unfitted(self) -> Self:
        return replace(self, cuts=None)

    def with_classes(self, labels: "Labels") -> Self:
        return type(self)(labels.ranks)
