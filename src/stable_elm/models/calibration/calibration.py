"""The one calibration of a predictor: from its held-out errors to intervals and probabilities.

The errors say how many deviations an interval needs, or which temperature the classes' scores need.
Where scales were tuned on the same rows, those errors are too small, by one factor: the optimism.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.observations import FEWEST_TO_LEAD
from stable_elm._runtime.values import cached_property
from stable_elm.models.calibration.conformal import ConformalScores, Pooling
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.quantile_table import QuantileTable
from stable_elm.models.calibration.temperature import LINK_OFFSET, TemperatureScaling

ClassColumns = tuple[int, ...]  # the one-hot columns of one output's classes
_FEWEST_TO_RANK = 40
_PRIOR_RUNS = 20  # the weight of the belief that an ensemble's own deviation is right


@dataclass(frozen=True)
class Calibration:
    """What is stored."""

    optimism: float = 1.0
    fewest_residuals: int | None = None  # from so many on, they give the noise, not the evidence
    outliers: HeldOut | None = None  # left out of the fit, but not out of the calibration
    fewest_to_lead: int = FEWEST_TO_LEAD
    link_offset: float = LINK_OFFSET
    # As saved. They are fitted anew after further learning.
    links: tuple[tuple[ClassColumns, TemperatureScaling], ...] = ()
    shapes: tuple[Pooling, ...] = ()  # of each target's errors

    def after(self, fade: float, kept_share: float) -> Self:
        """The scales never saw the new rows, so only the others' share is flattered."""
        if self.optimism == 1 and not (self.outliers or self.links or self.shapes):
            return self
        optimism = 1 + (self.optimism - 1) * kept_share
        outliers = self.outliers and self.outliers.faded(fade)
        return replace(self, optimism=optimism, outliers=outliers, links=(), shapes=())


@dataclass(frozen=True)
class Calibrator:
    """A calibration with the errors that it rests on. Each answer waits until it is asked for."""

    stored: Calibration
    learned: HeldOut
    gaussian_deviation: Array  # (t,) of the noise, as the posterior has it
    is_ensemble: bool

    @cached_property
    def held_out(self) -> HeldOut:
        outliers = self.stored.outliers
        return self.learned.followed_by(outliers) if outliers else self.learned

    @cached_property
    def counts(self) -> Array:
        return self.held_out.counts(self.stored.fewest_to_lead)

    @property
    def shapes(self) -> tuple[Pooling, ...]:
        return self.stored.shapes or self.held_out.shapes

    @cached_property
    def _errors(self) -> list[ConformalScores]:
        steps = np.array([shape.step for shape in self.shapes])
        return self.held_out.rounded(steps).errors(self.counts)

    @property
    def _is_student(self) -> bool:
        """The largest of so few errors is a noisy measure of a tail, so Student's t gives it."""
        return self.is_ensemble and len(self.counts) < _FEWEST_TO_RANK

    @cached_property
    def optimism(self) -> float:
        """An ensemble allows for its scales, so its few errors only correct it a little."""
        if not self._is_student:
            return 1.0 if self.is_ensemble else self.stored.optimism
        squares = (self.held_out.scores / self.gaussian_deviation) ** 2
        return float(np.sqrt((_PRIOR_RUNS + squares.sum()) / (_PRIOR_RUNS + len(squares))))

    @cached_property
    def score_deviation(self) -> Array:
        """(t,)"""
        held_out = self.learned
        if self.is_ensemble or len(held_out.weights) < (self.stored.fewest_residuals or 0):
            return self.gaussian_deviation
        return np.sqrt(np.average(held_out.scores**2, axis=0, weights=held_out.weights))

    def quantile_table(self, levels: Array) -> QuantileTable:
        deviations = self.gaussian_deviation
        if self._is_student:
            scores = special.stdtrit(len(self.learned.weights) + 1, levels)
            return QuantileTable.even(scores, deviations)
        by_target = zip(self._errors, self.shapes, deviations, strict=True)
        return QuantileTable.of(self.shapes, [e.quantiles(s, levels, d) for e, s, d in by_target])

    def scores_like(self, normal: Array, means: Array) -> Array:
        """Scores with the ranks of these (n, t, draws) standard normal numbers."""
        if self._is_student:
            scores = special.stdtrit(len(self.learned.weights) + 1, special.ndtr(normal))
            return scores * self.gaussian_deviation
        by_target = enumerate(zip(self._errors, self.shapes, self.gaussian_deviation, strict=True))
        columns = [
            e.at_normal_scores(s, normal[:, j], means[:, j], d) for j, (e, s, d) in by_target
        ]
        return np.stack(columns, axis=1)

    def link(self, columns: ClassColumns) -> TemperatureScaling:
        """From scores to probabilities, for the classes in these columns, with no optimism."""
        if columns not in self._links:
            scores, truth = self.held_out.means[:, columns], self.held_out.targets[:, columns]
            offset = self.stored.link_offset
            self._links[columns] = TemperatureScaling.fit(scores, truth, self.counts, offset)
        return self._links[columns]

    @cached_property
    def _links(self) -> dict[ClassColumns, TemperatureScaling]:
        return {}
