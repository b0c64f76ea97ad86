"""Expected improvement, as it stands once the experiments already chosen have been run."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.values import cached_property
from stable_elm._solvers.predictor import Predictor
from stable_elm.decisions.question import Question

_LEAST_VARIANCE = 1e-12
_LEAST_LOG = -1e5
_PENDING_NOISE = 1e-4  # of a run's
_DOUBT = 1.6  # on the deviation, which takes scales learned from few runs for known


@dataclass(frozen=True)
class Improvement:
    """In the units that the model learns in. Pending runs are believed to give their means."""

    predictor: Predictor
    column: int
    sign: int
    value: float | None
    pending: Array  # encoded rows
    best: float = -np.inf  # the merit to improve on
    leader: Array = field(default_factory=lambda: np.empty(0))  # the encoded row that has it

    @classmethod
    def of(cls, question: Question, known: Array, pool: Array) -> Self:
        """The best so far is the model's view of the ``known`` rows, which allows for noise.

        Without any, it is the best that the model is fairly sure of in the ``pool``.
        """
        quantity, value = question.region.quantity, question.value
        predictor, column = quantity.learner
        if value is not None and (level := quantity.fitted.level):
            value -= level.offset[quantity.position]
        if value is not None and (warp := getattr(predictor, "warp", None)):
            value = float(warp(np.array([[value]]))[0, 0])
        start = cls(predictor, column, question.sign, value, pool[:0])
        mean, deviation = start.belief(rows := known if len(known) else pool)
        merits = start._merit(mean) - deviation * (value is not None or len(known) == 0)
        return replace(start, best=float(merits.max()), leader=rows[[np.argmax(merits)]])

    def _merit(self, mean: Array) -> Array:
        return self.sign * mean if self.value is None else -np.abs(mean - self.value)

    @property
    def _unit(self) -> float:
        return _DOUBT * float(self.predictor.score_deviation[self.column]) or 1.0

    def belief(self, X: Array) -> tuple[Array, Array]:
        """The mean and the deviation of the noise-free response, before any pending run."""
        mean, variance = self.predictor.mean_and_variance(NUMPY, X)
        latent = np.maximum(variance[:, 0] - 1, _LEAST_VARIANCE)
        return mean[:, self.column], self._unit * np.sqrt(latent)

    def after(self, X: Array) -> Self:
        best = max(self.best, *self._merit(self.belief(X)[0])) if self.value is None else self.best
        return replace(self, pending=np.vstack([self.pending, X]), best=best)

    @cached_property
    def _whitener(self) -> Array:
        """Pending runs count as almost free of noise, which keeps the next ones away from them."""
        covariance = self.predictor.read_out.posterior.covariance(self.pending, self.pending)
        values, vectors = np.linalg.eigh(covariance)
        return vectors / np.sqrt(np.maximum(values, 0) + _PENDING_NOISE + 1e-10 * abs(values[-1]))

    def __call__(self, X: Array) -> Array:
        """Its logarithm, which keeps a slope where the improvement is tiny."""
        mean, deviation = self.belief(X)
        unknown = self._unknown_share(X, deviation)
        if self.value is None:
            deviation = deviation * np.sqrt(unknown)
            logs = _log_excess((self._merit(mean) - self.best) / deviation)
        else:
            # E(δ - |f - v|)⁺ is a second difference of E(f - c)⁺, at c = v - δ, v and v + δ.
            gap, half_width = np.abs(mean - self.value) / deviation, -self.best / deviation
            logs = _log_excess(half_width - gap)
            middle, far = (np.exp(_log_excess(z) - logs) for z in (-gap, -gap - half_width))
            # A run that is believed to hit would leave nothing to gain, so it only repels.
            logs += np.log(np.maximum(1 - 2 * middle + far, 1e-14)) + 2 * np.log(unknown)
        return np.maximum(logs + np.log(deviation), _LEAST_LOG)

    def _unknown_share(self, X: Array, deviation: Array) -> Array:
        """Of each row's variance, what the pending runs leave."""
        if len(self.pending) == 0:
            return np.ones(len(X))
        shared = self.predictor.read_out.posterior.covariance(self.pending, X).T
        explained = row_squares(shared @ self._whitener) * (self._unit / deviation) ** 2
        return np.maximum(1 - explained, _LEAST_VARIANCE)


def _log_excess(z: Array) -> Array:
    """log E(z + N)⁺ = log(φ(z) + z Φ(z)), for a standard normal N."""
    z = np.maximum(z, -1e4)
    left, right = np.minimum(z, 0), np.maximum(z, 0)
    scaled = 1 / np.sqrt(2 * np.pi) + left * special.erfcx(-left / np.sqrt(2)) / 2
    plain = np.exp(-(np.minimum(right, 40) ** 2) / 2) / np.sqrt(2 * np.pi) + right * special.ndtr(
        right
    )
    return np.where(z < 0, np.log(scaled) - left**2 / 2, np.log(plain))
