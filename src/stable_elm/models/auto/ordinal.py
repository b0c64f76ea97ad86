"""Ordered classes: a regression on their ranks, cut by a cumulative logit link (McCullagh)."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property, changed
from stable_elm.data.batch import Batch
from stable_elm.models.auto.model import AutoPredictor
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.predictor import ClassColumns
from stable_elm.models.terms.stack import LEAST_CHANCE

_PRIOR_DEVIATION = 1.0  # of the logarithm of each gap between cuts, about the even spacing


@dataclass(frozen=True)
class OrdinalPredictor(AutoPredictor):
    """It evaluates to the probabilities. P(rank ≤ k) = σ(slope · (cut k - predicted rank))."""

    ranks: Array = field(kw_only=True)  # of each one-hot column
    cuts: Array | None = None  # [slope | cuts], as saved; fitted anew after further learning

    def learn(self, batch: Batch) -> Self:
        ranked = batch.map_targets(lambda Y: Y @ self.ranks[:, None])
        return changed(super().learn(ranked), cuts=None)

    def as_learned(self, rows: Rows) -> Rows:
        return rows.with_targets(rows.Y @ self.ranks[:, None])

    def with_classes(self, n_targets: int, ranks: Array | None) -> Self:
        assert ranks is not None
        return replace(self, ranks=ranks, cuts=None, links=())

    def for_saving(self, outputs: Iterable[ClassColumns]) -> Self:
        return replace(super().for_saving(outputs), cuts=self._cuts)

    @property
    def is_ranked(self) -> bool:
        return True

    def _fitted_link(self, columns: ClassColumns) -> TemperatureScaling:
        return TemperatureScaling(0.0, 1.0, LEAST_CHANCE)

    def link(self, columns: ClassColumns) -> TemperatureScaling:
        return self._fitted_link(columns)

    def _chances(self, ops: Ops, mean: Value, cuts: Array) -> Value:
        below = ops.logistic(cuts[0] * (mean - cuts[1:]), 1.0)
        chances = ops.join([below, mean * 0.0 + 1]) - ops.join([mean * 0.0, below])
        return ops.columns(chances, np.argsort(np.argsort(self.ranks)))

    def mean_in_user_units(self, ops: Ops, mean: Value) -> Value:
        return self._chances(ops, mean, self._cuts)

    def held_out_losses(self, cuts: Array | None = None) -> Array:
        held_out = self.held_out
        chances = self._chances(NUMPY, held_out.means, self._cuts if cuts is None else cuts)
        own = chances[np.arange(len(chances)), abs(held_out.targets - self.ranks).argmin(axis=1)]
        return -np.log(np.maximum(own, 0) + 1e-6)

    @cached_property
    def _cuts(self) -> Array:
        if self.cuts is not None:
            return self.cuts
        ranks = np.sort(self.ranks)
        even = (ranks[1:] + ranks[:-1]) / 2

        def unpacked(theta: Array) -> Array:
            gaps = np.diff(even) * np.exp(theta[2:])
            return np.r_[np.exp(theta[0]), even[0] + theta[1] + np.r_[0, np.cumsum(gaps)]]

        def loss(theta: Array) -> float:
            penalty = theta @ theta / _PRIOR_DEVIATION**2 / 2 - 0.45 * theta[0] ** 2
            return float(self.counts @ self.held_out_losses(unpacked(theta)) + penalty)

        cuts = unpacked(minimize(loss, np.zeros(len(ranks)), method="L-BFGS-B").x)
        return np.r_[cuts[0] / self.interval_inflation, cuts[1:]]
