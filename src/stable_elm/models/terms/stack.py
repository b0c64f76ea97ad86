"""The Gaussian process, stacked with a generalised linear model that has the target's likelihood.

Least squares on a bounded kernel cannot follow a long tail, tell thousands of levels apart, read
text, or tell a risk of 1e-2 from one of 1e-5. The linear model can, and held-out error sets its
share of the answer.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.layers.warps import TargetWarp
from stable_elm.models.solvers.glm import GlmPosterior, GlmProblem, Likelihood
from stable_elm.models.terms.design_matrix import DesignMatrix
from stable_elm.models.terms.random_effects import keys_of

LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class LinearModel(Part):
    """It evaluates to the linear predictors: one for a number or two classes, else one a class."""

    links: DesignMatrix
    family: Likelihood
    posteriors: tuple[GlmPosterior, ...]
    centre: float  # the targets that it learns are (y - centre) / scale
    scale: float
    highest: float  # linear predictor under the log link, so that it cannot extrapolate wildly
    unit: float  # the weight of one observation

    @cached_property
    def _coef(self) -> Array:
        return np.column_stack([posterior.coef for posterior in self.posteriors])

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self.links.times(ops, x, self._coef)

    def means(self, ops: Ops, eta: Value) -> Value:
        """In the user's units; for classes, each one's chance against the rest."""
        if self.family.link == "logit":
            eta = ops.join([eta, -eta]) if len(self.posteriors) == 1 else eta
            return self.family.mean(ops, ops.clip(eta, -25.0, 25.0))
        eta = ops.minimum(eta, self.highest) if self.family.link == "log" else eta
        return self.centre + self.scale * self.family.mean(ops, eta)

    def level_variance(self, ops: Ops, x: Value) -> Value:
        """Of the effects of a row's levels, in units of the noise."""
        (posterior, *_), total = self.posteriors, x[:, :1] * 0.0
        start, penalties = 0, posterior.penalties[len(posterior.precision.dense) :]
        for tokens in self.links.tokens:
            span = slice(start, start := start + len(tokens.vocabulary))
            if tokens.stop - tokens.start == 1:
                known = 1 / posterior.precision.sparse[span] - 1 / penalties[span]
                total = total + tokens.times(ops, x, known[:, None]) + 1 / penalties[span.start]
        return total

    def learn(self, X: Array, Y: Array, weights: Array, fade: float) -> Self:
        design, Y = self.links.design(X), (Y - self.centre) / self.scale
        Y = np.maximum(Y, 0) if self.family.link == "log" else Y
        posteriors = (
            posterior.updated(
                GlmProblem(design, y, weights[:, None] / self.unit, self.family), fade
            )
            for posterior, y in zip(self.posteriors, Y.T, strict=False)
        )
        return replace(self, posteriors=tuple(posteriors))


@dataclass(frozen=True)
class Stack:
    """It takes and gives means as the read-out has them; but for classes it gives probabilities."""

    model: LinearModel
    share: float
    warp: TargetWarp | None
    link: TemperatureScaling | None  # from the read-out's scores to its probabilities
    keys: Array  # of the rows that may yet be scored
    left_out: Array  # their linear predictors, from fits that had not seen them

    def mixed(self, ops: Ops, x: Value, mean: Value) -> Value:
        return self._mixed(ops, self.model.evaluate(ops, x), mean)

    def _mixed(self, ops: Ops, eta: Value, mean: Value) -> Value:
        linear, share = self.model.means(ops, eta), self.share
        if self.link is None:
            if self.warp is None:
                return mean + share * (linear - mean)
            return self.warp.of_mean(ops, (1 - share) * self.warp.mean(ops, mean) + share * linear)
        # A logarithmic pool. A class that came later keeps the read-out's probability.
        chances = self.link.evaluate(ops, mean)
        first = chances[:, : (n := linear.shape[1])]
        pooled = ops.softmax((1 - share) * ops.log(first + LEAST_CHANCE) + share * ops.log(linear))
        if n == chances.shape[1]:
            return pooled
        return ops.join([pooled * ops.row_sums(first), chances[:, n:]])

    def corrected(
        self, ops: Ops, x: Value, mean: Value, variance: Value, noise: float
    ) -> tuple[Value, Value]:
        mixed, variance = self.mixed(ops, x, mean), self._variance(ops, x, variance)
        if self.link:
            return mixed, variance
        # Near a learned row the read-out may be sure and right, and the move from it is all error.
        return mixed, ops.maximum(variance, ops.row_squares(mixed - mean) / max(noise, 1e-300))

    def _variance(self, ops: Ops, x: Value, variance: Value) -> Value:
        if self.link or not self.model.links.tokens:
            return variance
        return variance + self.share**2 * self.model.level_variance(ops, x)

    def corrected_held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
        keys, order = keys_of(X, held_out.targets[:, :1]), np.argsort(self.keys)
        eta, is_known = np.empty((len(X), self.left_out.shape[1])), np.isin(keys, self.keys)
        eta[is_known] = self.left_out[order[np.searchsorted(self.keys[order], keys[is_known])]]
        if not is_known.all():
            eta[~is_known] = self.model(X[~is_known])
        variance = self._variance(NUMPY, X, held_out.variance[:, None])[:, 0]
        return replace(held_out, means=self._mixed(NUMPY, eta, held_out.means), variance=variance)

    def learn(self, batch: Batch) -> Self:
        """Its targets are as the read-out has them."""
        rows = batch.sample if batch.forgetting == 1 else batch.gather(len(batch.sample))
        weights = rows.weights * batch.aged_summary.weight / rows.weights.sum()
        Y = self.warp.inverse(NUMPY, rows.Y) if self.warp else rows.Y.astype(float)
        return replace(
            self,
            model=self.model.learn(rows.X, Y, weights, batch.fade),
            keys=np.r_[self.keys, keys_of(rows.X, rows.Y[:, :1])][-2 * WINDOW :],
            left_out=np.vstack([self.left_out, self.model(rows.X)])[-2 * WINDOW :],
        )
