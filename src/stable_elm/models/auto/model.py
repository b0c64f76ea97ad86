"""AutoELM's predictor: a read-out behind a target warp, with calibration that allows for tuning."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property, changed
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.layers.warps import TargetWarp
from stable_elm.models.predictor import ClassColumns, Predictor
from stable_elm.models.terms.late_levels import LateLevels, positive
from stable_elm.models.terms.stack import LEAST_CHANCE, Stack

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

    late: tuple[LateLevels, ...] = ()  # for each category

    keeps_its_penalty = True

    def learn(self, batch: Batch) -> Self:
        predictor = self._with_batch(learned_targets(batch, self.column, self.warp))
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

    def _with_batch(self, batch: Batch) -> Self:
        """The read-out learns a number less the late levels' effects, and classes as they are."""
        if not any(late.has(batch.summary.high[None])[0] for late in self.late):
            return Predictor.learn(self, batch)
        if self._is_scores:
            return Predictor.learn(self, batch)._with_late_levels(batch)
        late = (predictor := self._with_late_levels(batch))._active

        def without_effects(rows: Rows) -> Rows:
            effects = sum(each.effects(NUMPY, rows.X)[:, 1:] for each in late)
            return rows.identified().with_targets(rows.Y - effects)

        source, sample = batch.source.map(without_effects), without_effects(batch.sample)
        return Predictor.learn(predictor, changed(batch, source=source, sample=sample))

    def _with_late_levels(self, batch: Batch) -> Self:
        late, unit = list(self.late), self.read_out.posterior.tuning.unit
        for at, own in enumerate(late):
            if len(rows := batch.sample[own.has(batch.sample.X)]):
                others = changed(self, late=(*late[:at], *late[at + 1 :]))
                predicted = others.learned_mean(NUMPY, rows.X)
                if self._is_scores:
                    predicted = positive(NUMPY, predicted)
                    predicted /= predicted.sum(axis=1, keepdims=True)
                late[at] = own.after(rows.faded(1 / unit), predicted, batch.fade)
        return changed(self, late=tuple(late))

    @property
    def _active(self) -> list[LateLevels]:
        return [late for late in self.late if len(late.observed)]

    @property
    def _is_scores(self) -> bool:
        """Whether the read-out learns one-hot classes."""
        return self.column is None and type(self) is AutoPredictor

    def _with_effects(
        self, ops: Ops, x: Value, mean: Value, variance: Value
    ) -> tuple[Value, Value]:
        for late in self._active:
            if self._is_scores:
                mean = late.reweighted(ops, x, mean)
            else:
                effects = late.effects(ops, x)
                mean, variance = mean + effects[:, 1:], variance + effects[:, :1]
        return mean, variance

    def learned_mean(self, ops: Ops, x: Value) -> Value:
        return self._with_effects(ops, x, self.own_mean(ops, x), 0.0)[0]

    def own_mean(self, ops: Ops, x: Value) -> Value:
        return Predictor.learned_mean(self, ops, x)

    def own_mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        return Predictor.mean_and_variance(self, ops, x)

    @property
    def tuning_factor(self) -> float:
        return self.interval_inflation

    def with_classes(self, n_targets: int, ranks: Array | None) -> Self:
        late = tuple(late.with_classes(n_targets) for late in self.late)
        return replace(super().with_classes(n_targets, ranks), late=late)

    def stacked(self, stack: Stack, scored: Array) -> Self:
        """``scored`` are the inputs of the held-out rows."""
        held_out = self.read_out.scored and stack.corrected_held_out(self.read_out.scored, scored)
        predictor = replace(self, read_out=replace(self.read_out, stack=stack, scored=held_out))
        offset = LEAST_CHANCE if stack.link else self.link_offset  # its scores are probabilities
        inflation = 1 + (self.interval_inflation - 1) * (1 - stack.share / 2)
        return replace(predictor, interval_inflation=inflation, link_offset=offset)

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
        mean, variance = self._with_effects(ops, x, *self.own_mean_and_variance(ops, x))
        for start, stop, extra in self.level_variances:
            variance = variance + extra * ops.equal(ops.row_max(x[:, start:stop]), 0.0)
        return mean, variance

    def scale(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        return self.tuning_factor * super().scale(ops, x, mean, variance)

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

    def link(self, columns: ClassColumns) -> TemperatureScaling:
        return super().link(columns).softened(self.interval_inflation)
