"""Intervals and probabilities from leave-one-out predictions."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array, pad_columns
from stable_elm._numerics.observations import FEWEST_TO_LEAD, Observations
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._runtime.values import changed
from stable_elm._runtime.warnings import ModelWarning, warn

WINDOW = 4000  # rows kept for calibration: coverage is then known to about 0.3 points
LINK_OFFSET = 0.05


@dataclass(frozen=True)
class HeldOut:
    """Each row as predicted by the model without it."""

    targets: Array  # (n, t)
    means: Array  # (n, t)
    variance: Array  # (n,) predictive variance, in units of the noise variance
    weights: Array  # (n,)
    observations: Array  # (n,) how many each row stands for

    def followed_by(self, later: Self) -> Self:
        return type(self)(
            *(
                np.concatenate([getattr(self, field.name), getattr(later, field.name)])[-WINDOW:]
                for field in fields(self)
            )
        )

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else changed(self, weights=self.weights * factor)

    def widened(self, width: int) -> Self:
        targets, means = pad_columns(self.targets, width), pad_columns(self.means, width)
        return replace(self, targets=targets, means=means)

    @property
    def scores(self) -> Array:
        """Absolute residuals, each divided by the square root of its variance."""
        scores: Array = np.abs(self.targets - self.means) / np.sqrt(self.variance)[:, None]
        return scores

    def counts(self, fewest_to_lead: int = FEWEST_TO_LEAD) -> Array:
        """The weights, scaled to sum to Kish's effective number of observations."""
        counts, known = np.zeros(len(self.weights)), self.weights > 0
        if known.any():
            own = self.observations[known]
            single = Observations(own, self.weights[known] / own).capped(fewest_to_lead).weights
            single /= single.max()
            counts[known] = own * single * (own @ single) / (own @ single**2)
        return counts


def gaussian_quantile(coverage: float) -> float:
    return float(special.ndtri((1 + coverage) / 2))


def conformal_quantile(scores: Array, counts: Array, coverage: float, fallback: float) -> float:
    """The ⌈(n + 1) · coverage⌉-th smallest of n scores."""
    order = np.argsort(scores)
    position = np.searchsorted(np.cumsum(counts[order]), (counts.sum() + 1) * coverage - 1e-9)
    if position < len(scores):
        return float(scores[order[position]])
    warn(
        f"A calibrated {coverage:.4g} interval needs at least "
        f"{np.ceil(coverage / (1 - coverage) - 1e-9):.0f} leave-one-out residuals, but there are "
        f"{counts.sum():.0f}. Using the larger of the Gaussian width and the largest residual; "
        "its coverage is not assured.",
        ModelWarning,
    )
    return max(float(scores.max(initial=0.0)), fallback)


@dataclass(frozen=True)
class Link(Part):
    """Class probabilities softmax(a·s + b·log(max(s, 0) + c)) from one-hot regression scores s.

    Scores estimate probabilities, so the logarithm suits overlapping classes, and the linear
    term, a temperature, suits separable ones. Both rise with s: the top score stays on top.
    """

    linear: float
    logarithmic: float
    offset: float

    @classmethod
    def fit(cls, scores: Array, one_hot: Array, counts: Array, offset: float = LINK_OFFSET) -> Self:
        total = float(counts.sum())
        if total == 0:
            return cls(1.0, 1.0, offset)
        # Half a row of doubt keeps the optimum finite when every row is classified right.
        doubt = 0.5 / (total + 1)
        truth = one_hot * (1 - doubt) + doubt / one_hot.shape[1]
        terms = np.stack([scores, _logarithms(NUMPY, scores, offset)], axis=-1)

        def loss(slopes: Array) -> tuple[float, Array]:
            log_p = special.log_softmax(terms @ slopes, axis=1)
            surprise = (np.exp(log_p) - truth) * counts[:, None]
            value = -counts @ (truth * log_p).sum(axis=1)
            return value / total, np.tensordot(surprise, terms, 2) / total

        slopes = minimize(
            loss,
            np.array([2.0, 0.5]),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0.05, 200), (0, 20)],
            options={"ftol": 1e-14, "gtol": 1e-9},
        ).x
        return cls(float(slopes[0]), float(slopes[1]), offset)

    def softened(self, factor: float) -> Self:
        return replace(self, linear=self.linear / factor, logarithmic=self.logarithmic / factor)

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ops.softmax(self.linear * x + self.logarithmic * _logarithms(ops, x, self.offset))


def _logarithms(ops: Ops, scores: Value, offset: float) -> Value:
    return ops.log(ops.maximum(scores, 0.0) + offset)
