"""A read-out with its calibration: predictions, deviations, quantiles and probabilities.

The read-out gives a mean and a variance. Its held-out errors say how many deviations an interval
needs, or which temperature the classes' scores need. Both are worked out when first asked for, and
again after further learning.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.observations import FEWEST_TO_LEAD
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.products import strip_rows
from stable_elm._runtime.values import cached_property, changed
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.conformal import ConformalScores, Pooling
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.quantile_table import QuantileTable
from stable_elm.models.calibration.temperature import LINK_OFFSET, TemperatureScaling
from stable_elm.models.read_out import ReadOut

ClassColumns = tuple[int, ...]  # the one-hot columns of one output's classes


@dataclass(frozen=True)
class Predictor(Part):
    """It evaluates to the (n, t) predictions."""

    read_out: ReadOut
    fewest_to_lead: int = FEWEST_TO_LEAD
    link_offset: float = LINK_OFFSET
    links: tuple[
        tuple[ClassColumns, TemperatureScaling], ...
    ] = ()  # as saved; fitted anew after further learning
    shapes: tuple[Pooling, ...] = ()  # of each target's errors, likewise

    def learn(self, batch: Batch) -> Self:
        return changed(self, read_out=self.read_out.learn(batch), links=(), shapes=())

    def with_classes(self, n_targets: int, ranks: Array | None) -> Self:
        return replace(self, read_out=self.read_out.with_classes(n_targets), links=())

    def with_block_size(self, block_size: int) -> Self:
        state = replace(self.read_out.state, block_size=block_size)
        return replace(self, read_out=replace(self.read_out.force_solve(), state=state))

    def finalise_scores(self) -> Self:
        return replace(self, read_out=self.read_out.finalise_scores())

    def for_saving(self, outputs: Iterable[ClassColumns]) -> Self:
        links = tuple((columns, self._fitted_link(columns)) for columns in outputs)
        shapes = () if links else self._shapes
        read_out = self.read_out.for_saving(np.array([shape.step for shape in shapes]))
        return replace(self, read_out=read_out, links=links, shapes=shapes)

    @property
    def held_out(self) -> HeldOut:
        return self.read_out.held_out

    @cached_property
    def counts(self) -> Array:
        return self.held_out.counts(self.fewest_to_lead)

    @cached_property
    def _errors(self) -> list[ConformalScores]:
        steps = np.array([shape.step for shape in self._shapes])
        return self.held_out.rounded(steps).errors(self.counts)

    @property
    def _shapes(self) -> tuple[Pooling, ...]:
        return self.shapes or self.held_out.shapes

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self.mean_in_user_units(ops, self.learned_mean(ops, x))

    def learned_mean(self, ops: Ops, x: Value) -> Value:
        posterior, stack = self.read_out.posterior, self.read_out.stack
        if ops is NUMPY and (device := devices.current()):
            (mean,) = device.evaluated(posterior.evaluate, x)
        else:
            mean = ops.by_rows(partial(posterior.evaluate, ops), x, self._strip_rows)
        for correction in self.read_out.corrections:
            mean = mean + correction.evaluate(ops, x)
        return self.smoothed(ops, stack.mixed(ops, x, mean) if stack else mean)

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """Of the targets as the read-out learns them, with the variance in units of the noise."""
        posterior = self.read_out.posterior
        if ops is NUMPY and (device := devices.current()):
            both = device.evaluated(posterior.mean_and_variance, x)
        else:
            both = ops.by_rows(partial(posterior.mean_and_variance, ops), x, 2 * self._strip_rows)
        for correction in self.read_out.corrections:
            both = correction.corrected(ops, x, *both)
        if self.read_out.stack:
            noise = float(self.read_out.posterior.tuning.noise[0])
            both = self.read_out.stack.corrected(ops, x, both[0], both[1], noise)
        return self.smoothed(ops, both[0]), both[1]

    def covariance(self, A: Array, B: Array) -> Array:
        """Of the noise-free function, in the same units."""
        return self.read_out.posterior.covariance(A, B)

    @property
    def function(self) -> Any:
        """What gives that covariance, with a `mean_and_variance` to match."""
        return self.read_out.posterior

    @property
    def tuning_factor(self) -> float:
        """By which errors exceed the posterior's, since its scales were tuned on the same rows."""
        return 1.0

    @cached_property
    def _strip_rows(self) -> int:
        return strip_rows(self.read_out.posterior.width)

    def variance_factor(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        level = self.read_out.noise_level
        return level.variance_factor(ops, x, mean, variance) if level else 1.0

    def scale(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        """What a score is multiplied by, at each row."""
        return ops.sqrt(variance * self.variance_factor(ops, x, mean, variance))

    @property
    def score_deviation(self) -> Array:
        """(t,)"""
        return self.gaussian_deviation

    @property
    def gaussian_deviation(self) -> Array:
        return np.sqrt(self.read_out.posterior.tuning.noise)

    def mean_and_deviation(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        mean, variance = self.mean_and_variance(ops, x)
        return mean, self.scale(ops, x, mean, variance) * self.score_deviation

    def quantile_table(self, levels: Array, calibrate: bool) -> QuantileTable:
        deviations = self.gaussian_deviation
        if not calibrate:
            scores = special.ndtri(levels)[:, None, None] * deviations
            return QuantileTable(np.zeros((1, len(deviations))), scores)
        by_target = zip(self._errors, self._shapes, deviations, strict=True)
        return QuantileTable.of(self._shapes, [e.quantiles(s, levels, d) for e, s, d in by_target])

    def quantiles(
        self, ops: Ops, x: Value, table: QuantileTable, factor: Value = 1.0
    ) -> tuple[Value, ...]:
        """The value at a score of 0, and then the quantile at each level."""
        mean, variance = self.mean_and_variance(ops, x)
        scale = self.scale(ops, x, mean, variance) * factor
        values = [mean, *(mean + scale * scores for scores in table.evaluate(ops, mean))]
        return tuple(self.in_user_units(ops, value) for value in values)

    def scores_like(self, normal: Array, means: Array, calibrate: bool) -> Array:
        """Scores with the ranks of these (n, t, draws) standard normal numbers."""
        if not calibrate:
            return normal * self.gaussian_deviation[:, None]
        by_target = enumerate(zip(self._errors, self._shapes, self.gaussian_deviation, strict=True))
        columns = [
            e.at_normal_scores(s, normal[:, j], means[:, j], d) for j, (e, s, d) in by_target
        ]
        return np.stack(columns, axis=1)

    # What lies between the read-out and the user, for AutoELM.

    keeps_its_penalty = False  # whether other parts were fitted in units of it

    @property
    def is_ranked(self) -> bool:
        """Whether it learns the ranks of ordered classes."""
        return False

    def as_learned(self, rows: Rows) -> Rows:
        return rows

    def smoothed(self, ops: Ops, mean: Value) -> Value:
        return mean

    def in_user_units(self, ops: Ops, value: Value) -> Value:
        return value

    def mean_in_user_units(self, ops: Ops, mean: Value) -> Value:
        return mean

    def link(self, columns: ClassColumns) -> TemperatureScaling:
        """The map from scores to probabilities for the classes in these columns."""
        return self._fitted_link(columns)

    def _fitted_link(self, columns: ClassColumns) -> TemperatureScaling:
        if columns not in self._known_links:
            scores, truth = self.held_out.means[:, columns], self.held_out.targets[:, columns]
            self._known_links[columns] = TemperatureScaling.fit(
                scores, truth, self.counts, self.link_offset
            )
        return self._known_links[columns]

    @cached_property
    def _known_links(self) -> dict[ClassColumns, TemperatureScaling]:
        return dict(self.links)
