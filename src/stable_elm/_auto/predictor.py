"""AutoELM's predictor: a read-out behind a target warp, with calibration that allows for tuning."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._auto.warps import TargetWarp
from stable_elm._data.batch import Batch
from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property, changed
from stable_elm._solvers.calibration import HeldOut, Link
from stable_elm._solvers.predictor import Columns, Predictor

_FEWEST_RESIDUALS = 10


def learned_targets(batch: Batch, column: int | None, warp: TargetWarp | None) -> Batch:
    if column is None:
        return batch
    span = slice(column, column + 1)
    return batch.map_targets(lambda Y: warp(Y[:, span].astype(float)) if warp else Y[:, span])


@dataclass(frozen=True)
class AutoPredictor(Predictor):
    column: int | None = None  # the regression target; None for all the classes, or a curve
    warp: TargetWarp | None = None
    interval_inflation: float = 1.0  # the scales saw the rows, so leave-one-out errors understate
    outliers: HeldOut | None = None  # left out of the fit, but not out of the calibration
    # Stored models without an `UnfamiliarRule` widen for a new level by these: each category's
    # encoded columns, and the variance of its levels' effects.
    level_variances: tuple[tuple[int, int, float], ...] = ()
    fewest_residuals: int = _FEWEST_RESIDUALS  # for them, not the evidence, to give the noise

    keeps_its_penalty = True

    def learn(self, batch: Batch) -> Self:
        predictor = super().learn(learned_targets(batch, self.column, self.warp))
        # The scales never saw the new rows, so those rows' errors are not flattered.
        before, after = self.read_out.state, predictor.read_out.state
        share = 1.0
        if before.weight and batch.forgetting != 1:
            share = before.weight * batch.fade / after.weight
        elif before.weight and self.interval_inflation > 1:
            share = min(before.n_distinct / after.n_distinct, 1)
        return changed(
            predictor,
            interval_inflation=1 + (self.interval_inflation - 1) * share,
            outliers=self.outliers and self.outliers.faded(batch.fade),
        )

    def as_learned(self, rows: Rows) -> Rows:
        """With its own target, warped, and without those that were left out."""
        if self.column is None:
            return rows
        Y = rows.Y[:, self.column : self.column + 1]
        rows = rows.with_targets(self.warp(Y) if self.warp else Y)
        return rows[~np.isin(rows.Y[:, 0], self.outliers.targets)] if self.outliers else rows

    def with_outliers(self, rows: Rows) -> Self:
        """Count rows that were left out of the fit when intervals are sized."""
        mean, variance = self.mean_and_variance(NUMPY, rows.X)
        share = min(float(self.read_out.held_out.weights.sum()) / self.read_out.state.weight, 1)
        targets, shares = self.warp(rows.Y) if self.warp else rows.Y, np.full(len(rows), share)
        fresh = HeldOut(targets, mean, variance[:, 0], rows.weights * share, shares)
        fresh = self.read_out.with_variance_factor(fresh, rows.X)
        return replace(self, outliers=self.outliers.followed_by(fresh) if self.outliers else fresh)

    @cached_property
    def _learned_held_out(self) -> HeldOut:
        return self.read_out.held_out

    @cached_property
    def held_out(self) -> HeldOut:
        learned = self._learned_held_out
        return learned.followed_by(self.outliers) if self.outliers else learned

    def in_user_units(self, ops: Ops, value: Value) -> Value:
        return self.warp.inverse(ops, value) if self.warp else value

    def mean_in_user_units(self, ops: Ops, mean: Value) -> Value:
        return self.warp.mean(ops, mean) if self.warp else mean

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        mean, variance = super().mean_and_variance(ops, x)
        for start, stop, extra in self.level_variances:
            variance = variance + extra * ops.equal(ops.row_max(x[:, start:stop]), 0.0)
        return mean, variance

    def scale(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        return self.interval_inflation * super().scale(ops, x, mean, variance)

    @cached_property
    def score_deviation(self) -> Array:
        held_out = self._learned_held_out
        if len(held_out.weights) < self.fewest_residuals:
            return self.gaussian_deviation
        return np.sqrt(np.average(held_out.scores**2, axis=0, weights=held_out.weights))

    def mean_and_deviation(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        mean, deviation = super().mean_and_deviation(ops, x)
        if self.warp is None:
            return mean, deviation
        lower, upper = (self.warp.inverse(ops, z) for z in (mean - deviation, mean + deviation))
        return self.warp.mean(ops, mean), (upper - lower) / 2

    def link(self, columns: Columns) -> Link:
        return super().link(columns).softened(self.interval_inflation)
