"""A generalised linear model with the target's own likelihood, which goes on learning."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._runtime.values import cached_property
from stable_elm.models.solvers.glm import GlmPosterior, GlmProblem, Likelihood
from stable_elm.models.terms.design_matrix import DesignMatrix


@dataclass(frozen=True)
class LinearModel(Part):
    """It evaluates to the linear predictors: one for a number or two classes, else one a class."""

    design: DesignMatrix
    family: Likelihood
    posteriors: tuple[GlmPosterior, ...]  # each of one or more of the linear predictors
    centre: Array  # the targets that it learns are (y - centre) / scale
    scale: Array
    highest: float  # linear predictor under the log link, so that it cannot extrapolate wildly
    unit: float  # the weight of one observation

    @cached_property
    def coef(self) -> Array:
        return np.hstack([posterior.coef for posterior in self.posteriors])

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self.design.times(ops, x, self.coef)

    def means(self, ops: Ops, eta: Value) -> Value:
        """In the user's units; for classes, each one's chance against the rest."""
        if self.family.link == "logit":
            eta = ops.join([eta, -eta]) if eta.shape[1] == 1 else eta
            return self.family.mean(ops, ops.clip(eta, -25.0, 25.0))
        eta = ops.minimum(eta, self.highest) if self.family.link == "log" else eta
        return self.centre + self.scale * self.family.mean(ops, eta)

    def level_variance(self, ops: Ops, x: Value) -> Value:
        """Of the effects of a row's levels, in units of the noise."""
        (posterior, *_), total = self.posteriors, x[:, :1] * 0.0
        start, penalties = 0, posterior.penalties[len(posterior.precision.dense) :]
        for tokens in self.design.tokens:
            span = slice(start, start := start + len(tokens.vocabulary))
            if tokens.stop - tokens.start == 1:
                known = 1 / posterior.precision.sparse[span] - 1 / penalties[span]
                total = total + tokens.times(ops, x, known[:, None]) + 1 / penalties[span.start]
        return total

    def learn(self, X: Array, Y: Array, weights: Array, fade: float) -> Self:
        design, Y = self.design.of_rows(X), (Y[:, : len(self.centre)] - self.centre) / self.scale
        Y = np.maximum(Y, 0) if self.family.link == "log" else Y
        parts = np.hsplit(Y, len(self.posteriors))
        posteriors = (
            posterior.updated(
                GlmProblem(design, part, weights[:, None] / self.unit, self.family), fade
            )
            for posterior, part in zip(self.posteriors, parts, strict=True)
        )
        return replace(self, posteriors=tuple(posteriors))
