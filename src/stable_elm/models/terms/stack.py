"""The Gaussian process, stacked with a generalised linear model (Wolpert; Breiman).

Least squares on a bounded kernel cannot follow a long tail, tell thousands of levels apart, read
text, or tell a risk of 1e-2 from one of 1e-5. The linear model m can. With S the kernel's fit, the
stack has three members, whose weights come from held-out error:

    w₁ S y + w₂ m + w₃ (m + S (y - m))  =  (1 - share) (c m + S (y - c m)) + share · m

S is linear in its target, so one base serves the first and the third. It learns what c m leaves,
with c = w₃ / (w₁ + w₃). Classes have no third member, and are pooled through their logarithms.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.calibration import ClassColumns
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.layers.warps import TargetWarp
from stable_elm.models.terms.base import Term, keys_of, looked_up
from stable_elm.models.terms.linear_model import LinearModel

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels

LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class Stack(Term):
    """It takes and gives means as the read-out has them; but for classes it gives probabilities."""

    model: LinearModel
    share: float
    warp: TargetWarp | None
    links: tuple[tuple[ClassColumns, TemperatureScaling], ...]  # of the base's scores, by output
    keys: Array  # of the rows that may yet be scored
    left_out: Array  # their [linear predictors | change in the offset], from fits without them
    carried: float = 0.0  # c
    # The base's earlier targets had these dense coefficients taken off, so the offset keeps them.
    first_coef: Array | None = None
    weight: float | None = None  # of all the rows, if the share rests on so few that it fades

    @cached_property
    def _coef(self) -> Array:
        """The linear model's, and beside them those of the offset."""
        if self.first_coef is None:
            return self.model.coef
        own = np.vstack([self.first_coef, self.model.coef[len(self.first_coef) :]])
        return np.hstack([self.model.coef, own])

    def _predictors(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """The linear model's, and the offset."""
        eta, k = self.model.design.times(ops, x, self._coef), self.model.coef.shape[1]
        return (eta[:, :k], self.offset_of(ops, eta[:, k:])) if self.carried else (eta, 0.0)

    def offset_of(self, ops: Ops, eta: Value) -> Value:
        means = self.model.means(ops, eta)
        return self.carried * (self.warp.forward(ops, means) if self.warp else means)

    @property
    def offset(self) -> Callable[[Array], Array] | None:
        def of_rows(X: Array) -> Array:
            eta = self.model.design.times(NUMPY, X, self._coef[:, self.model.coef.shape[1] :])
            # Rounded, so that a row gets the same bits in any batch, and is known again by them.
            return self.offset_of(NUMPY, eta.astype(np.float32).astype(float))

        return of_rows if self.carried else None

    def mean(self, ops: Ops, x: Value, mean: Value) -> Value:
        eta, offset = self._predictors(ops, x)
        return self.mixed(ops, eta, mean + offset if self.carried else mean)

    def mixed(self, ops: Ops, eta: Value, mean: Value) -> Value:
        linear, share = self.model.means(ops, eta), self.share
        if self.links:
            return self._pooled(ops, linear, mean)
        if self.warp is None:
            return mean + share * (linear - mean)
        return self.warp.of_mean(ops, (1 - share) * self.warp.mean(ops, mean) + share * linear)

    def _pooled(self, ops: Ops, linear: Value, scores: Value) -> Value:
        """A class that came later keeps the base's probability."""
        parts, order = [], [np.sort(columns) for columns, _ in self.links]
        for columns, (_, link) in zip(order, self.links, strict=True):
            chances, known = (
                link.evaluate(ops, ops.columns(scores, columns)),
                columns < linear.shape[1],
            )
            first, own = chances[:, : known.sum()], ops.columns(linear, columns[known])
            logs = (1 - self.share) * ops.log(first + LEAST_CHANCE) + self.share * ops.log(own)
            pooled = ops.softmax(logs)
            parts += (
                [pooled]
                if known.all()
                else [pooled * ops.row_sums(first), chances[:, known.sum() :]]
            )
        return ops.columns(ops.join(parts), np.argsort(np.concatenate(order)))

    def mean_and_variance(
        self, ops: Ops, x: Value, mean: Value, variance: Value, noise: Array
    ) -> tuple[Value, Value]:
        eta, offset = self._predictors(ops, x)
        mean = mean + offset if self.carried else mean
        mixed, variance = self.mixed(ops, eta, mean), self._variance(ops, x, variance)
        if self.links:
            return mixed, variance
        # Near a learned row the base may be sure and right, and the move from it is all error.
        return mixed, ops.maximum(
            variance, ops.row_squares(mixed - mean) / max(noise.sum(), 1e-300)
        )

    def _variance(self, ops: Ops, x: Value, variance: Value) -> Value:
        if self.links or not self.model.design.tokens:
            return variance
        of_linear = self.share + (1 - self.share) * self.carried
        return variance + of_linear**2 * self.model.level_variance(ops, x)

    def members(self, held_out: HeldOut, X: Array) -> tuple[Array, HeldOut]:
        """The linear predictors, and the base with its offset, each without the row."""
        k = self.model.coef.shape[1]
        is_learned, at = looked_up(keys_of(X, held_out.targets[:, :1]), self.keys)
        found = np.zeros((len(X), self.left_out.shape[1]))
        found[is_learned] = self.left_out[at]
        if not is_learned.all():
            found[~is_learned, :k] = self.model(X[~is_learned])
        if self.offset:
            offset = self.offset(X)
            means = held_out.means + offset + found[:, k:]
            held_out = replace(held_out, targets=held_out.targets + offset, means=means)
        return found[:, :k], held_out

    def held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
        eta, base = self.members(held_out, X)
        variance = self._variance(NUMPY, X, base.variance[:, None])[:, 0]
        return replace(base, means=self.mixed(NUMPY, eta, base.means), variance=variance)

    def learn(self, batch: Batch) -> Self:
        """Its rows are scored by the model as it was before them."""
        rows = batch.sample if batch.forgetting == 1 else batch.gather(len(batch.sample))
        weights = rows.weights * batch.aged_summary.weight / rows.weights.sum()
        Y = self.warp.inverse(NUMPY, rows.Y) if self.warp else rows.Y.astype(float)
        later = replace(self, model=self.model.learn(rows.X, Y, weights, batch.fade))
        if self.weight:
            kept, weight = self.weight * batch.fade, self.weight * batch.fade + weights.sum()
            later = replace(later, share=self.share * kept / weight, weight=weight)
        left_out, learned = self.model(rows.X), rows.Y
        if self.offset and later.offset:
            offset = later.offset(rows.X)
            left_out, learned = np.c_[left_out, self.offset(rows.X) - offset], learned - offset
        return replace(
            later,
            keys=np.r_[self.keys, keys_of(rows.X, learned[:, :1])][-2 * WINDOW :],
            left_out=np.vstack([self.left_out, left_out])[-2 * WINDOW :],
        )

    def without_rows(self) -> Self:
        return replace(self, keys=self.keys[:0], left_out=self.left_out[:0])

    def with_classes(self, labels: "Labels") -> Self:
        pairs = zip(labels.columns, self.links, strict=True)
        return replace(self, links=tuple((columns, link) for columns, (_, link) in pairs))
