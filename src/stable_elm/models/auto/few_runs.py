"""AutoELM's predictor for few runs, whose answers come from an ensemble."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, stdtrit

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.auto.ensemble import Ensemble, Kernels
from stable_elm.models.auto.model import AutoPredictor
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.quantile_table import QuantileTable
from stable_elm.models.layers.warps import InputWarp
from stable_elm.models.solvers.training_state import RowState

MOST_RUNS = 99
_FEWEST_TO_RANK, _STRIP_ROWS = 40, 1024
_PRIOR_RUNS = 20  # the weight of the belief that the posterior's own deviation is right


@dataclass(frozen=True)
class FewRunsPredictor(AutoPredictor):
    """The read-out holds the runs, and takes over once there are many."""

    kernels: Kernels = field(kw_only=True)
    scaling: Scaling = field(kw_only=True)

    def learn(self, batch: Batch) -> Any:
        later = super().learn(batch)
        is_few = (
            isinstance(later.read_out.state, RowState) and later.read_out.state.width <= MOST_RUNS
        )
        return later if is_few and batch.forgetting == 1 else AutoPredictor(**fields_of(later))

    def _inputs(self, ops: Ops, x: Value) -> Value:
        return self.scaling.evaluate(ops, warp_of(self).plain(ops, x))

    @property
    def _rows(self) -> Rows:
        assert isinstance(self.read_out.state, RowState)
        assert self.read_out.state.rows is not None
        return self.read_out.state.rows

    @cached_property
    def _ensemble(self) -> Ensemble:
        rows = self._rows
        weights = rows.weights / rows.weights.mean()
        return Ensemble(self.kernels, self._inputs(NUMPY, rows.X), rows.Y[:, 0], weights)

    def own_mean(self, ops: Ops, x: Value) -> Value:
        return ops.by_rows(lambda x: self._ensemble.mean(ops, self._inputs(ops, x)), x, _STRIP_ROWS)

    def own_mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        def of_rows(x: Value) -> tuple[Value, Value]:
            return self._ensemble.mean_and_variance(ops, self._inputs(ops, x))

        mean, variance = ops.by_rows(of_rows, x, _STRIP_ROWS)
        return mean, 1 + variance / self._ensemble.noise

    def covariance(self, A: Array, B: Array) -> Array:
        inputs = (self._inputs(NUMPY, rows) for rows in (A, B))
        return self._ensemble.covariance(*inputs) / self._ensemble.noise

    @property
    def function(self) -> Self:
        return self

    @property
    def _has_few_errors(self) -> bool:
        """The largest of so few is a noisy measure of a tail, so Student's t gives the shape."""
        return len(self.held_out.weights) < _FEWEST_TO_RANK

    @cached_property
    def tuning_factor(self) -> float:
        """The size of the held-out errors over the posterior's, shrunk towards 1."""
        if not self._has_few_errors:
            return 1.0
        squares = self.held_out.scores**2 / self._ensemble.noise
        return float(np.sqrt((_PRIOR_RUNS + squares.sum()) / (_PRIOR_RUNS + len(squares))))

    def quantile_table(self, levels: Array, calibrate: bool) -> QuantileTable:
        if not self._has_few_errors:
            return super().quantile_table(levels, calibrate)
        scores = stdtrit(len(self._rows) + 1, levels) * self.gaussian_deviation
        return QuantileTable(np.zeros((1, 1)), scores[:, None, None])

    def scores_like(self, normal: Array, means: Array, calibrate: bool) -> Array:
        if not self._has_few_errors:
            return super().scores_like(normal, means, calibrate)
        return stdtrit(len(self._rows) + 1, ndtr(normal)) * self.gaussian_deviation

    @property
    def gaussian_deviation(self) -> Array:
        return np.array([self._ensemble.noise**0.5])

    @property
    def score_deviation(self) -> Array:
        return self.gaussian_deviation

    @cached_property
    def _learned_held_out(self) -> HeldOut:
        rows, (means, variances) = self._rows, self._ensemble.held_out()
        variances = variances / self._ensemble.noise
        return HeldOut(rows.Y, means[:, None], variances, rows.weights, np.ones(len(rows)))


def warp_of(predictor: AutoPredictor) -> InputWarp:
    return predictor.read_out.state.layer.warp  # type: ignore[attr-defined]


def fields_of(predictor: AutoPredictor) -> dict[str, Any]:
    return {entry.name: getattr(predictor, entry.name) for entry in fields(AutoPredictor)}
