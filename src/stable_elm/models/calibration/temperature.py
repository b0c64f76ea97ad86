"""Class probabilities from the scores of a regression on one-hot targets (temperature scaling).

He et al. predict the class with the largest score, and stop there. Scores may be negative and need
not sum to 1. So a softmax with two or three slopes is fitted to the held-out scores, by log loss.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value

LINK_OFFSET = 0.05
_RARE, _FEWEST_EVENTS = 0.2, 10
_PROBABILITIES = 1e-9  # an offset this small is for scores that need only a temperature


@dataclass(frozen=True)
class TemperatureScaling(Part):
    """Class probabilities softmax(a·s + b·log(max(s, 0) + c)) from one-hot regression scores s.

    Scores estimate probabilities, so the logarithm suits overlapping classes, and the linear
    term, a temperature, suits separable ones. Both rise with s: the top score stays on top.
    """

    linear: float
    logarithmic: float
    offset: float
    below: float = 0.0  # a further slope for scores under 0, where a rare class's small risks are

    @classmethod
    def fit(cls, scores: Array, one_hot: Array, counts: Array, offset: float = LINK_OFFSET) -> Self:
        total = float(counts.sum())
        if total == 0:
            return cls(1.0, 1.0, offset)
        # Label smoothing by half a row keeps the optimum finite when every row is classified right.
        smoothing = 0.5 / (total + 1)
        truth = one_hot * (1 - smoothing) + smoothing / one_hot.shape[1]

        def fitted(offset: float, most_below: float) -> tuple[float, Any]:
            parts = scores, _logarithms(NUMPY, scores, offset), np.minimum(scores, 0) / offset
            terms = np.stack(parts, axis=-1)

            def loss(slopes: Array) -> tuple[float, Array]:
                log_p = special.log_softmax(terms @ slopes, axis=1)
                residuals = (np.exp(log_p) - truth) * counts[:, None]
                value = -counts @ (truth * log_p).sum(axis=1)
                return value / total, np.tensordot(residuals, terms, 2) / total

            best = minimize(
                loss,
                np.array([2.0, 0.5, 0.0]),
                jac=True,
                method="L-BFGS-B",
                bounds=[(0.05, 200 if offset > _PROBABILITIES else 0.05), (0, 20), (0, most_below)],
                options={"ftol": 1e-14, "gtol": 1e-9},
            )
            linear, logarithmic, below = best.x.tolist()
            return best.fun * total, cls(linear, logarithmic, offset, below / offset)

        least, link = fitted(offset, 0.0)
        rare = float((counts @ one_hot).min()) / total
        if (
            one_hot.shape[1] == 2
            and offset == LINK_OFFSET
            and _FEWEST_EVENTS / total <= rare < _RARE
        ):
            loss, richer = min((fitted(own, 5.0) for own in (offset, rare / 4)), key=itemgetter(0))
            return richer if loss < least - 1 else link  # by Akaike's criterion
        return link

    def softened(self, factor: float) -> Self:
        slopes = self.linear / factor, self.logarithmic / factor
        return type(self)(*slopes, self.offset, self.below / factor)

    def evaluate(
        self, ops: Ops, x: Value, deviation: Value = None, softening: Value = 1.0
    ) -> Value:
        """Scores with a further ``deviation`` are averaged over by MacKay's approximation.

        A logit of variance v acts as one that is divided by √(1 + π v / 8).
        """
        logits = self.linear * x + self.logarithmic * _logarithms(ops, x, self.offset)
        logits = logits + self.below * ops.minimum(x, 0.0) if self.below else logits
        if deviation is not None:
            slope = self.linear + self.logarithmic / (0.5 + self.offset)
            variance = ops.row_squares(deviation) * (4 * slope**2 / x.shape[1])
            softening = ops.sqrt(softening * softening + np.pi / 8 * variance)
        return ops.softmax(logits / softening)


def _logarithms(ops: Ops, scores: Value, offset: float) -> Value:
    return ops.log(ops.maximum(scores, 0.0) + offset)
