"""The one predictor of every family: a base, its terms, an output map and a calibration.

    prediction = output(base(x) + terms(x))

The base is a linear read-out, a dense Gaussian process or an ensemble. The papers' families have no
terms, and their output map is the identity. AutoELM adds whichever terms pay on held-out rows. The
calibration is worked out when it is first asked for, and again after further learning.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from stable_elm._numerics import devices
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.products import strip_rows
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.calibration import Calibration, Calibrator, ClassColumns
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.quantile_table import QuantileTable
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.outputs.base import Output
from stable_elm.models.outputs.ordinal import Ordinal
from stable_elm.models.read_out import ReadOut
from stable_elm.models.terms.random_effect import RandomEffect
from stable_elm.models.terms.stack import LEAST_CHANCE

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels


@dataclass(frozen=True)
class Predictor(Part):
    """It evaluates to the (n, t) predictions."""

    read_out: ReadOut  # the base and its terms
    output: Output = field(default_factory=Output)
    calibration: Calibration = field(default_factory=Calibration)
    late: tuple[RandomEffect, ...] = ()  # of levels that the fit lacked, which no score includes

    def learn(self, batch: Batch) -> Self:
        batch = batch if type(self.output) is Output else batch.map_targets(self.output.learned)
        late, batch = self._with_late_levels(batch) if self.late else ((), batch)
        read_out, before, kept = self.read_out.learn(batch), self.read_out.state, 1.0
        if self.calibration.optimism > 1 and before.weight:
            kept = before.weight * batch.fade / read_out.state.weight
            if batch.forgetting == 1:  # copies tell nothing new
                kept = min(before.n_distinct / read_out.state.n_distinct, 1)
        calibration = self.calibration.after(batch.fade, kept)
        return type(self)(read_out, self.output.unfitted(), calibration, late)

    def _with_late_levels(self, batch: Batch) -> tuple[tuple[RandomEffect, ...], Batch]:
        """Their effects, and the batch without those that add to its targets."""
        late = [effect.learn(batch) for effect in self.late]
        if not any(effect.is_late(batch.summary.high[None])[0] for effect in late):
            return tuple(late), batch
        unit = self.read_out.base.tuning.unit
        for at, effect in enumerate(late):
            if len(rows := batch.sample[effect.is_late(batch.sample.X)]):
                others = replace(self, late=(*late[:at], *late[at + 1 :]))
                predicted = others.learned_mean(NUMPY, rows.X)
                late[at] = effect.with_late_rows(rows.faded(1 / unit), predicted)
        added = [effect for effect in late if len(effect.values) and not effect.is_ratio]

        def effects(X: Array) -> Array | float:
            return sum((effect.mean(NUMPY, X, 0.0) for effect in added), 0.0)

        return tuple(late), batch.less(effects) if added else batch

    def with_classes(self, labels: "Labels") -> Self:
        calibration = replace(self.calibration, links=())
        if isinstance(self.output, Ordinal):  # which learns one number, however many classes
            return replace(self, output=self.output.with_classes(labels), calibration=calibration)
        late = tuple(effect.with_classes(labels) for effect in self.late)
        return type(self)(self.read_out.with_classes(labels), self.output, calibration, late)

    def with_block_size(self, block_size: int) -> Self:
        state = replace(self.read_out.state, block_size=block_size)
        return replace(self, read_out=replace(self.read_out.force_solve(), state=state))

    def finalise_scores(self) -> Self:
        return replace(self, read_out=self.read_out.finalise_scores())

    def for_saving(self, outputs: Iterable[ClassColumns]) -> Self:
        links = tuple((columns, self._plain_link(columns)) for columns in outputs)
        shapes = () if links else self.calibrator.shapes
        read_out = self.read_out.for_saving(np.array([shape.step for shape in shapes]))
        calibration = replace(self.calibration, links=links, shapes=shapes)
        return type(self)(read_out, self.fitted_output, calibration, self.late)

    @cached_property
    def fitted_output(self) -> Output:
        if not self.output.is_fitted_to_errors:
            return self.output
        held_out, calibration = self.read_out.held_out, self.calibration
        counts = held_out.counts(calibration.fewest_to_lead)
        return self.output.fitted(held_out, counts, calibration.optimism)

    @cached_property
    def calibrator(self) -> Calibrator:
        held_out, is_ensemble = self.read_out.held_out, bool(self.read_out.ensemble)
        if self.output.is_fitted_to_errors:
            held_out = replace(held_out, means=self.fitted_output.smoothed(NUMPY, held_out.means))
        return Calibrator(self.calibration, held_out, self.gaussian_deviation, is_ensemble)

    @property
    def held_out(self) -> HeldOut:
        return self.calibrator.held_out

    @property
    def gaussian_deviation(self) -> Array:
        return np.sqrt(self.read_out.base.tuning.noise)

    @property
    def optimism(self) -> float:
        return self.calibrator.optimism if self.read_out.ensemble else self.calibration.optimism

    @property
    def score_deviation(self) -> Array:
        """(t,)"""
        is_measured = self.calibration.fewest_residuals is not None
        return self.calibrator.score_deviation if is_measured else self.gaussian_deviation

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self.fitted_output.mean(ops, self.learned_mean(ops, x))

    def learned_mean(self, ops: Ops, x: Value) -> Value:
        base = self.read_out.base
        if ops is NUMPY and (device := devices.current()):
            (mean,) = device.evaluated(base.evaluate, x)
        else:
            mean = ops.by_rows(partial(base.evaluate, ops), x, self._strip_rows)
        for term in self.read_out.terms:
            mean = term.mean(ops, x, mean)
        mean = self.fitted_output.smoothed(ops, mean)
        for effect in self._active_late:
            mean = effect.mean(ops, x, mean)
        return mean

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """Of the targets as the read-out learns them, with the variance in units of the noise."""
        base = self.read_out.base
        if ops is NUMPY and (device := devices.current()):
            mean, variance = device.evaluated(base.mean_and_variance, x)
        else:
            mean, variance = ops.by_rows(
                partial(base.mean_and_variance, ops), x, 2 * self._strip_rows
            )
        for term in self.read_out.terms:
            mean, variance = term.mean_and_variance(ops, x, mean, variance, base.tuning.noise)
        mean = self.fitted_output.smoothed(ops, mean)
        for effect in self._active_late:
            mean, variance = effect.mean_and_variance(ops, x, mean, variance, base.tuning.noise)
        return mean, variance

    @cached_property
    def _active_late(self) -> list[RandomEffect]:
        return [effect for effect in self.late if len(effect.values)]

    @cached_property
    def _strip_rows(self) -> int:
        return strip_rows(self.read_out.base.width)

    def scale(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        """What a score is multiplied by, at each row."""
        if level := self.read_out.noise_level:
            variance = variance * level.variance_factor(ops, x, mean, variance)
        return ops.sqrt(variance) * self.optimism

    def mean_and_deviation(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        mean, variance = self.mean_and_variance(ops, x)
        deviation = self.scale(ops, x, mean, variance) * self.score_deviation
        if not self.output.warp:
            return mean, deviation
        lower, upper = (self.output.value(ops, z) for z in (mean - deviation, mean + deviation))
        return self.output.mean(ops, mean), (upper - lower) / 2

    def quantile_table(self, levels: Array, calibrate: bool) -> QuantileTable:
        if calibrate:
            return self.calibrator.quantile_table(levels)
        return QuantileTable.even(special.ndtri(levels), self.gaussian_deviation)

    def quantiles(
        self, ops: Ops, x: Value, table: QuantileTable, factor: Value = 1.0
    ) -> tuple[Value, ...]:
        """The value at a score of 0, and then the quantile at each level."""
        mean, variance = self.mean_and_variance(ops, x)
        scale = self.scale(ops, x, mean, variance) * factor
        values = [mean, *(mean + scale * scores for scores in table.evaluate(ops, mean))]
        return tuple(self.output.value(ops, value) for value in values)

    def scores_like(self, normal: Array, means: Array, calibrate: bool) -> Array:
        """Scores with the ranks of these (n, t, draws) standard normal numbers."""
        if calibrate:
            return self.calibrator.scores_like(normal, means)
        return normal * self.gaussian_deviation[:, None]

    def _plain_link(self, columns: ClassColumns) -> TemperatureScaling:
        if isinstance(self.output, Ordinal):  # whose cuts are calibrated already
            return TemperatureScaling(0.0, 1.0, LEAST_CHANCE)
        known = dict(self.calibration.links)
        return known.get(columns) or self.calibrator.link(columns)

    def link(self, columns: ClassColumns) -> TemperatureScaling:
        """The map from scores to probabilities for the classes in these columns."""
        is_ranked = isinstance(self.output, Ordinal)
        return self._plain_link(columns).softened(1.0 if is_ranked else self.calibration.optimism)
