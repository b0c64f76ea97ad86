"""Expected improvement, as it stands once the runs that are pending have been made."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.values import cached_property
from stable_elm.experiments.goals import Goal, beside_draws, normal_draws
from stable_elm.experiments.pareto import is_on_front, open_boxes
from stable_elm.models.outputs.ordinal import Ordinal
from stable_elm.models.predictor import Predictor

_LEAST_VARIANCE = 1e-12
_PENDING_NOISE = 1e-4  # of a run's
_BELOW_NADIR = 0.1  # of the front's range


@dataclass(frozen=True)
class Belief:
    """Of one target's noise-free response, in the units that the model learns in."""

    predictor: Predictor
    column: int
    pending: Array  # encoded rows

    @cached_property
    def _whitener(self) -> Array:
        """Pending runs count as almost free of noise, which keeps the next ones away from them."""
        values, vectors = np.linalg.eigh(
            self.predictor.read_out.base.covariance(self.pending, self.pending)
        )
        return vectors / np.sqrt(np.maximum(values, 0) + _PENDING_NOISE + 1e-10 * abs(values[-1]))

    def __call__(self, X: Array) -> tuple[Array, Array, Array]:
        """The mean, the deviation, and the share of its square that the pending runs leave."""
        predictor = self.predictor
        mean, variance = predictor.mean_and_variance(NUMPY, X)
        latent, unknown = np.maximum(variance[:, 0] - 1, _LEAST_VARIANCE), np.ones(len(X))
        if len(self.pending):
            explained = row_squares(
                predictor.read_out.base.covariance(self.pending, X).T @ self._whitener
            )
            unknown = np.maximum(1 - explained / latent, _LEAST_VARIANCE)
        units = predictor.optimism * predictor.score_deviation
        if isinstance(predictor.output, Ordinal):  # a rank's deviation stands in for its classes'
            mean = predictor.fitted_output.mean(NUMPY, mean)
            units = np.repeat(units / mean.shape[1], mean.shape[1])
        return mean[:, self.column], (units[self.column] or 1.0) * np.sqrt(latent), unknown


@dataclass(frozen=True)
class Improvement:
    """Of the hypervolume above the front, times the chance of meeting the specifications.

    With one aim the front is the best run, and this is the usual expected improvement. Pending
    runs are believed to give their means.
    """

    goal: Goal
    beliefs: dict[int, Belief]  # by target
    front: Array  # of merits
    reference: Array

    @classmethod
    def of(cls, goal: Goal, known: Array, pool: Array) -> Self:
        """The front is the model's view of the ``known`` cells, which allows for noise.

        Without any, it is of what the model is fairly sure of in the ``pool``.
        """
        none = goal.quantity.encoded(pool[:1])[:0]
        learners = (replace(goal.quantity, position=j).learner for j in goal.targets)
        beliefs = {j: Belief(*pair, none) for j, pair in zip(goal.targets, learners, strict=True)}
        start, cells = cls(goal, beliefs, none, none), known if len(known) else pool
        merits, deviations, chances, _ = start._moments(cells)
        merits = merits - deviations * (start._value is not None or len(known) == 0)
        is_met = chances > np.log(0.5)
        front = merits[is_met][is_on_front(merits[is_met])]
        reference = merits.min(axis=0)
        if len(goal.aims) > 1:
            ends = merits[is_on_front(merits)]
            margin = _BELOW_NADIR * np.maximum(np.ptp(ends, axis=0), merits.std(axis=0))
            reference = np.maximum(ends.min(axis=0), np.median(merits, axis=0)) - margin
        return cls(goal, beliefs, front, reference)

    @cached_property
    def _value(self) -> float | None:
        """That a lone target is to hit, in the units that the model learns in."""
        goal = self.goal
        if (j := goal.lone_target) is None or (value := goal.aims[0].value) is None:
            return None
        if level := goal.quantity.fitted.level:
            value -= level.offset[j]
        warp = self.beliefs[j].predictor.output.warp
        return float(warp(np.array([[value]]))[0, 0]) if warp else value

    def _moments(self, cells: Array) -> tuple[Array, Array, Array, Array]:
        """The merits' means and deviations, the log chance, and the share that is still unknown."""
        goal, X = self.goal, self.goal.quantity.encoded(cells)
        found = {j: belief(X) for j, belief in self.beliefs.items()}
        unknown = np.mean([shares for *_, shares in found.values()], axis=0)
        merits, deviations = np.zeros((2, len(cells), len(goal.aims)))
        chances = np.zeros(len(cells))
        if goal.specifications or goal.lone_target is None:
            columns = beside_draws(cells, self._draws(found))
            chances = goal.log_chance_of(columns)
            for at, aim in enumerate(goal.aims):
                values = aim.merit(aim.expression(columns))
                merits[:, at], deviations[:, at] = values.mean(axis=1), values.std(axis=1)
        if goal.lone_target is not None:  # it is nearest to normal on the model's own scale
            mean, deviation, unknown = found[goal.lone_target]
            merits[:, 0] = replace(goal.aims[0], value=self._value).merit(mean)
            deviations[:, 0] = deviation * (np.sqrt(unknown) if self._value is None else 1)
        return merits, np.maximum(deviations, 1e-13 * abs(merits) + 1e-300), chances, unknown

    def _draws(self, found: dict[int, tuple[Array, Array, Array]]) -> Array:
        """(rows, draws, targets), in the user's units."""
        fitted = self.goal.quantity.fitted
        normal = normal_draws(fitted.targets.width)
        draws = np.zeros((len(next(iter(found.values()))[0]), *normal.shape))
        for j, (mean, deviation, unknown) in found.items():
            own = mean[:, None] + (deviation * np.sqrt(unknown))[:, None] * normal[:, j]
            draws[:, :, j] = self.beliefs[j].predictor.fitted_output.mean(NUMPY, own)
        return fitted.finished(NUMPY, draws)

    def after(self, cells: Array, has_results: bool = True) -> Self:
        """A run that failed has no result, but the next need not be made beside it."""
        if not len(cells):
            return self
        X, front = self.goal.quantity.encoded(cells), self.front
        if has_results and self._value is None:
            merits, _, chances, _ = self._moments(cells)
            front = np.vstack([front, merits[chances > np.log(0.5)]])
        beliefs = {
            j: replace(b, pending=np.vstack([b.pending, X])) for j, b in self.beliefs.items()
        }
        return replace(self, beliefs=beliefs, front=front[is_on_front(front)])

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        return open_boxes(self.front, self.reference)

    def __call__(self, cells: Array) -> Array:
        """Its logarithm, which keeps a slope where the improvement is tiny."""
        merits, deviations, chances, unknown = self._moments(cells)
        if not self.goal.aims:
            return chances + np.log(unknown)
        # In a box, each aim adds E(f - low)⁺ - E(f - high)⁺.
        near, far = (_log_excess((merits[:, None] - c) / deviations[:, None]) for c in self._boxes)
        if self._value is None:
            is_closed = np.isfinite(self._boxes[1])
            logs = near + np.log1p(-np.minimum(np.exp(far - near), 1 - 1e-16)) * is_closed
        else:
            # E(δ - |f - v|)⁺ is a second difference of E(f - c)⁺, at c = v - δ, v and v + δ.
            gap, half_width = -merits / deviations, -self._boxes[0] / deviations
            middle, far = (
                np.exp(_log_excess(z)[:, None] - near) for z in (-gap, -gap - half_width)
            )
            # A run that is believed to hit would leave nothing to gain, so it only repels.
            logs = near + np.log(np.maximum(1 - 2 * middle + far, 1e-14))
            chances = chances + 2 * np.log(unknown)
        in_units = np.log(deviations).sum(axis=1)
        return special.logsumexp(logs.sum(axis=2), axis=1) + in_units + chances


def _log_excess(z: Array) -> Array:
    """log E(z + N)⁺ = log(φ(z) + z Φ(z)), for a standard normal N."""
    z = np.clip(z, -1e100, 1e100)
    left, right = np.clip(z, -1e4, 0), np.maximum(z, 0)
    scaled = 1 / np.sqrt(2 * np.pi) + left * special.erfcx(-left / np.sqrt(2)) / 2
    above = np.exp(-(right**2) / 2) / np.sqrt(2 * np.pi) + right * special.ndtr(right)
    return np.where(z < 0, np.log(scaled) - z**2 / 2, np.log(above))
