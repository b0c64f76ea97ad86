"""Calibration by time: how much less sure a model must be of later rows than of its own.

Leave-one-out errors are those of filling in between known rows. So the model is fitted again to
earlier rows alone, and tested on a later stretch. If its intervals fall short there by more than
chance, they get the factor f that would have held; a classifier's log odds are divided by one.

A level that drifts is a random walk, whose variance grows with the time. So a row that lies k such
stretches after the last one learned gets √(1 + (f² - 1) max(k, 1)). Earlier rows get nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.scaling import ColumnSummary

COVERAGE = 0.95
_MOST = 100.0
_TEMPERATURES = np.geomspace(1, 20, 40)
_LEAST_GAIN = 2.0  # in the log likelihood, which one more parameter seldom gives by chance


@dataclass(frozen=True)
class Drift:
    factors: Array  # for each target, or each output of classes
    column: int | None  # the encoded one that holds the time; with none, every row is a later one
    horizon: float  # the length of a tested stretch, in that column's units

    def evaluate(self, ops: Ops, x: Value, seen: ColumnSummary) -> Value:
        """The factors at these rows."""
        if self.column is None:
            return self.factors[None]
        gap = (x[:, self.column : self.column + 1] - seen.high[self.column]) / self.horizon
        stretches = ops.where(ops.greater(gap, 0.0), ops.clip(gap, 1.0, _MOST), 0.0)
        return ops.sqrt(1 + stretches @ (self.factors[None] ** 2 - 1))


def interval_factor(truth: Array, predicted: Array, lower: Array, upper: Array) -> float:
    """Of one target, by which these intervals must widen to hold."""
    n_held = np.count_nonzero((lower <= truth) & (truth <= upper))
    if special.bdtr(n_held, len(truth), COVERAGE) > 0.05:  # short by chance at most
        return 1.0
    errors = truth - predicted
    room = np.where(errors > 0, upper - predicted, predicted - lower)
    needed = np.abs(errors) / np.maximum(room, np.abs(errors) / _MOST + 1e-300)
    return float(max(np.quantile(needed, COVERAGE, method="higher"), 1))


def temperature(one_hot: Array, chances: Array) -> float:
    """Of one output, by which the log odds must be divided."""
    logs = np.log(np.maximum(chances, 1e-12))
    fits = np.array(
        [np.sum(special.log_softmax(logs / t, axis=1) * one_hot) for t in _TEMPERATURES]
    )
    return float(_TEMPERATURES[fits.argmax()]) if fits.max() > fits[0] + _LEAST_GAIN else 1.0
