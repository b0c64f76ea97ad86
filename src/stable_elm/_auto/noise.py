"""Noise that depends on the inputs: a second, small ELM on the sizes of the held-out errors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._auto.kernel import Steps
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.paired import beats
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._solvers.calibration import SHIFTS_APART, HeldOut
from stable_elm._solvers.errors import left_out_shift

_FEWEST_ROWS = 60
_EDGES = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
_N_FOLDS, _N_STEPS = 3, 12
_FLOOR = 0.02  # in mean sizes; a stretch of exact zeros must not close the intervals
_LARGEST_RESIDUAL = 10.0
_USUAL_SHARE = 0.9


@dataclass(frozen=True)
class InputNoise:
    """log deviation = steps([x | prediction]) coef + level."""

    steps: Steps
    coef: Array  # (units, 1)
    level: float
    usual_variance: float  # any beyond this comes of being far from the data, and is not lowered
    strength: float = 1.0  # fades with forgetting

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, strength=self.strength * factor)

    def variance_factor(self, ops: Ops, x: Value, mean: Value, variance: Value) -> Value:
        def factor(rows: Value) -> Value:
            log_deviation = self.steps.evaluate(ops, rows) @ self.coef + self.level
            return ops.exp(2 * self.strength * log_deviation)

        near = ops.by_rows(factor, ops.join([x, mean]), 1024)
        far_share = ops.maximum(1 - self.usual_variance / variance, 0.0)
        return near + ops.maximum(1 - near, 0.0) * far_share


def input_noise(
    held_out: HeldOut, X: Array, columns: Array, groups: Array
) -> tuple[InputNoise, float] | None:
    """The model of these ``columns``, and the factor by which it flatters the rows' errors.

    None unless it predicts the errors' sizes on unseen folds better than chance would.
    """
    counts, sizes = held_out.counts(), held_out.scores[:, 0]
    if counts.sum() < _FEWEST_ROWS or not counts @ sizes:
        return None
    sizes, means = sizes / np.average(sizes, weights=counts) + _FLOOR, held_out.means[:, 0]
    shift = left_out_shift(held_out.targets[:, 0] - means, held_out.variance)
    if np.ptp(np.quantile(means, [0.25, 0.75])) > SHIFTS_APART * shift:
        columns = np.append(columns, X.shape[1])
    X = np.column_stack([X, means])
    steps = _steps(X, columns)
    if len(steps.inputs) == 0:
        return None
    H, unit_groups = steps(X), np.append(groups, groups[-1] + 1)[steps.inputs]

    folds, unseen = shuffled_positions(len(H)) % _N_FOLDS, np.empty(len(H))
    for is_out in folds == np.arange(_N_FOLDS)[:, None]:
        coef, level = _regressed(H[~is_out], sizes[~is_out], counts[~is_out], unit_groups)
        unseen[is_out] = H[is_out] @ coef + level
    if not beats(sizes * np.exp(-unseen) + unseen, sizes, counts):  # in the gamma's deviance
        return None
    coef, level = _regressed(H, sizes, counts, unit_groups)
    optimism = (counts @ (sizes * np.exp(-unseen))) / (counts @ (sizes * np.exp(-H @ coef - level)))
    usual = float(np.quantile(held_out.variance, _USUAL_SHARE))
    return InputNoise(steps, coef[:, None], level, usual), float(np.clip(optimism, 1, 2))


def _steps(X: Array, columns: Array) -> Steps:
    edges = np.quantile(X[:, columns], _EDGES, axis=0, method="nearest").T
    gaps = np.diff(edges, axis=1)
    column, place = np.nonzero(gaps > 1e-9 * np.abs(edges[:, 1:]))
    widths = gaps[column, place] / 2
    ones = np.ones(len(widths))
    return Steps(columns[column], edges[column, place] + widths, widths, ones, 0 * ones)


def _regressed(H: Array, sizes: Array, counts: Array, groups: Array) -> tuple[Array, float]:
    """Gamma regression with a log link, by Fisher scoring, whose weights are constant.

    Each group of units has a penalty of its own, set by MacKay's rule for the evidence.
    """
    shares = counts / counts.sum()
    H = H - (centre := shares @ H)
    scatter, fitted = (H.T * counts) @ H, np.zeros(len(H))
    penalties = np.full(H.shape[1], 30.0)
    for _ in range(_N_STEPS):
        residuals = np.minimum(sizes * np.exp(-fitted) - 1, _LARGEST_RESIDUAL)
        inverse = np.linalg.inv(scatter + np.diag(penalties))
        coef = inverse @ (H.T @ (counts * (fitted + residuals)))
        level = float(shares @ (fitted + residuals))
        fitted = H @ coef + level
        freedom = np.bincount(groups, 1 - penalties * inverse.diagonal())
        ratios = (freedom + 1e-3) / (np.bincount(groups, coef**2) + 1e-7)
        penalties = np.maximum(shares @ residuals**2 * ratios[groups], 1.0)
    return coef, level - float(centre @ coef)
