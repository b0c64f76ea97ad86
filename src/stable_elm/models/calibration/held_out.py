"""Each row as the model would have predicted it without that row. All calibration starts here.

A training residual understates the error, and the posterior's variance is right only if the model
is. Held-out errors assume neither, and both solvers give them in closed form. Each is divided by
the root of its predicted variance, which gives a score that is alike for easy and for hard rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import (
    Array,
    pad_columns,
    root_mean_square,
    rounded_to,
    row_squares,
)
from stable_elm._numerics.observations import FEWEST_TO_LEAD, Observations
from stable_elm._runtime.values import cached_property, changed
from stable_elm.models.calibration.conformal import ConformalScores, Pooling, left_out_shift

WINDOW = 4000  # rows kept for calibration: coverage is then known to about 0.3 points
_STEP = 1 / 16  # of a target's deviation
SHIFTS_APART = 2  # predictions must differ by this many `left_out_shift`s, to tell of the noise


@dataclass(frozen=True)
class HeldOut:
    """Each row as predicted by the model without it."""

    targets: Array  # (n, t)
    means: Array  # (n, t)
    variance: Array  # (n,) predictive variance, in units of the noise variance
    weights: Array  # (n,)
    observations: Array  # (n,) how many each row stands for
    variance_factor: Array | None = None  # (n,) the factor on the variance where the noise varies

    @property
    def factors(self) -> Array:
        return np.ones(len(self.weights)) if self.variance_factor is None else self.variance_factor

    def followed_by(self, later: Self) -> Self:
        def joined(name: str) -> Array:
            return np.concatenate([getattr(self, name), getattr(later, name)])[-WINDOW:]

        is_even = self.variance_factor is None and later.variance_factor is None
        names = "targets", "means", "variance", "weights", "observations"
        return type(self)(*map(joined, names), None if is_even else joined("factors"))  # type: ignore[call-arg]

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else changed(self, weights=self.weights * factor)

    def with_classes(self, width: int) -> Self:
        targets, means = pad_columns(self.targets, width), pad_columns(self.means, width)
        return replace(self, targets=targets, means=means)

    @property
    def steps(self) -> Array:
        """Coarse enough to hide a target's exact value; 0 for the columns of classes."""
        sizes = np.array([root_mean_square(y - y.mean()) if len(y) else 0 for y in self.targets.T])
        is_real = (sizes > 0) & ((self.targets != 0) & (self.targets != 1)).any(axis=0)
        return is_real * 2.0 ** np.floor(np.log2(np.where(is_real, _STEP * sizes, 1)))

    def rounded(self, steps: Array) -> Self:
        """The same errors, about predictions that are rounded to each target's step."""
        means = rounded_to(self.means, steps)
        targets = np.where(means == self.means, self.targets, means + (self.targets - self.means))
        return replace(self, targets=targets, means=means)

    @property
    def signed_scores(self) -> Array:
        """Residuals, each divided by the square root of its variance."""
        return (self.targets - self.means) / np.sqrt(self.variance * self.factors)[:, None]

    @property
    def scores(self) -> Array:
        return np.abs(self.signed_scores)

    def errors(self, counts: Array) -> list[ConformalScores]:
        pairs = zip(self.signed_scores.T, self.means.T, strict=True)
        return [ConformalScores.of(scores, means, counts) for scores, means in pairs]

    @cached_property
    def shapes(self) -> tuple[Pooling, ...]:
        """For each target."""
        if not self.weights.any():
            return (Pooling(),) * self.targets.shape[1]
        pairs = zip(self.errors(self.counts()), (self.targets - self.means).T, strict=True)
        shapes = [
            errors.best_shape(SHIFTS_APART * left_out_shift(residuals, self.variance))
            for errors, residuals in pairs
        ]
        stepped = zip(shapes, self.steps.tolist(), strict=True)
        return tuple(replace(shape, step=step) for shape, step in stepped)

    def counts(self, fewest_to_lead: int = FEWEST_TO_LEAD) -> Array:
        """The weights, scaled to sum to Kish's effective number of observations."""
        counts, known = np.zeros(len(self.weights)), self.weights > 0
        if known.any():
            observations = self.observations[known]
            single = (
                Observations(observations, self.weights[known] / observations)
                .capped(fewest_to_lead)
                .weights
            )
            single /= single.max()
            counts[known] = (
                observations * single * (observations @ single) / (observations @ single**2)
            )
        return counts


def squared_errors(*models: HeldOut) -> list[Array]:
    """Of each row under each model, in a common unit that no square of them can overflow."""
    errors = [model.targets - model.means for model in models]
    unit = root_mean_square(errors[0]) or 1.0
    return [row_squares(each / unit) for each in errors]
