"""AutoELM's head: a learner behind a target warp, with calibration that allows for tuning."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stable_elm._core.arrays import Array, Rows
from stable_elm._core.sampling import shuffled_columns
from stable_elm._core.warps import TargetWarp
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.calibration import HeldOut, Link
from stable_elm._readouts.head import Head

_FEWEST_RESIDUALS = 10


def learned_targets(batch: Batch, column: int | None, warp: TargetWarp | None) -> Batch:
    if column is None:
        return batch
    return batch.map_targets(
        lambda Y: warp(Y[:, [column]].astype(float)) if warp else Y[:, [column]]
    )


@dataclass(frozen=True)
class AutoHead(Head):
    column: int | None = None  # the regression target; None for all the one-hot columns
    warp: TargetWarp | None = None
    caution: float = 1.0  # how much leave-one-out errors understate, since the scales saw the rows
    outliers: HeldOut | None = None  # left out of the fit, but not out of the calibration
    # For each category, its encoded columns and the spread between its levels' effects. An unseen
    # level is encoded as all zeros, amid the others, where the model would be far too sure.
    level_spreads: tuple[tuple[int, int, float], ...] = ()
    n_refused: int = 0  # batches in a row that held gross errors alone

    def absorb(self, batch: Batch) -> Self:
        head = super().absorb(learned_targets(batch, self.column, self.warp))
        # The scales never saw the new rows, so those rows' errors are not flattered.
        before, after = self.learner.memory, head.learner.memory
        share = 1.0
        if before.weight and batch.forgetting != 1:
            share = before.weight * batch.fade / after.weight
        elif before.weight and self.caution > 1:
            share = min(before.n_distinct / after.n_distinct, 1)
        return replace(
            head,
            caution=1 + (self.caution - 1) * share,
            outliers=self.outliers and self.outliers.faded(batch.fade),
            n_refused=0,
        )

    def with_outliers(self, rows: Rows) -> Self:
        """Count rows that were left out of the fit when intervals are sized."""
        mean, spread = self.mean_and_spread(rows.X)
        share = min(float(self.learner.held_out.weights.sum()) / self.learner.memory.weight, 1)
        targets, shares = self.warp(rows.Y) if self.warp else rows.Y, np.full(len(rows), share)
        fresh = HeldOut(targets, mean, spread[:, 0], rows.weights * share, shares)
        return replace(self, outliers=self.outliers.followed_by(fresh) if self.outliers else fresh)

    @property
    def known_targets(self) -> Array:
        targets = self.learner.known_targets
        return self.warp.inverse(targets) if self.warp else targets

    @cached_property
    def held_out(self) -> HeldOut:
        learned = self.learner.held_out
        return learned.followed_by(self.outliers) if self.outliers else learned

    def mean(self, X: Array) -> Array:
        return self.warp.mean(super().mean(X)) if self.warp else super().mean(X)

    def with_level_spreads(self, X: Array, categories: list[slice]) -> Self:
        posterior, spreads = self.learner.posterior, []
        base, noise = posterior.mean(X), max(float(posterior.tuning.noise.sum()), 1e-300)
        for span in categories:
            change = posterior.mean(shuffled_columns(X, span)) - base
            spreads.append((span.start, span.stop, float(np.sum(change**2)) / (2 * len(X)) / noise))
        return replace(self, level_spreads=tuple(spreads))

    def mean_and_spread(self, X: Array) -> tuple[Array, Array]:
        mean, spread = super().mean_and_spread(X)
        for start, stop, extra in self.level_spreads:
            spread = spread + extra * ~X[:, start:stop].any(axis=1, keepdims=True)
        return mean, spread

    def mean_and_deviation(self, X: Array) -> tuple[Array, Array]:
        mean, spread = self.mean_and_spread(X)
        noise, held_out = self.learner.posterior.tuning.noise, self.learner.held_out
        if len(held_out.weights) >= _FEWEST_RESIDUALS:
            noise = np.average(held_out.scores**2, axis=0, weights=held_out.weights)
        deviation = self.caution * np.sqrt(spread * noise)
        if self.warp is None:
            return mean, deviation
        return self.warp.mean(mean), (
            self.warp.inverse(mean + deviation) - self.warp.inverse(mean - deviation)
        ) / 2

    def multipliers(self, coverage: float, calibrate: bool) -> Array:
        return self.caution * super().multipliers(coverage, calibrate)

    def interval(self, X: Array, multipliers: Array) -> tuple[Array, Array]:
        lower, upper = super().interval(X, multipliers)
        return (self.warp.inverse(lower), self.warp.inverse(upper)) if self.warp else (lower, upper)

    def link(self, columns: tuple[int, ...]) -> Link:
        return super().link(columns).softened(self.caution)
