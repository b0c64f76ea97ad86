"""Many related targets, such as the points of a curve: one kernel for all, and shared shapes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solveh_banded

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.outputs.base import Output

FEWEST_CURVES = 10
_DIFFERENCE = np.array([1.0, -3, 3, -1])  # the third, which leaves parabolas alone
_STIFFNESSES = 10.0 ** np.arange(-2, 8.1, 0.5)


@dataclass(frozen=True)
class Smoothing(Part):
    """It evaluates predicted curves to (x - centre) into shapes + level."""

    centre: Array
    into: Array  # (t, k)
    shapes: Array  # (k, t)
    level: Array

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ((x - self.centre) @ self.into) @ self.shapes + self.level

    @classmethod
    def fit(cls, held_out: HeldOut, counts: Array) -> Self:
        """Principal shapes of the held-out predictions, each with its gain on the targets.

        They are then smoothed along the columns (Whittaker), as far as that lowers the error.
        """
        shares, targets = counts / counts.sum(), held_out.targets
        errors = ColumnSummary.of(targets - held_out.means, shares)
        unit = np.hypot(errors.mean, errors.deviation)
        unit, centre = np.where(unit > 0, unit, 1), targets[0] + shares @ (targets - targets[0])
        predicted, actual = (held_out.means - centre) / unit, (targets - centre) / unit
        axes = np.linalg.svd(predicted * np.sqrt(shares)[:, None], full_matrices=False)[2]
        along = predicted @ axes.T
        products = along * (actual @ axes.T)
        gains = np.clip(shares @ products / (shares @ along**2 + 1e-300), 0, 1)
        # A shape that fits no better than chance holds noise.
        is_kept = counts @ products > np.sqrt(counts @ products**2)
        is_kept[0] = True
        into = (axes[is_kept] * gains[is_kept, None] / unit).T
        rough = np.vstack([axes[is_kept] * unit, centre])
        amounts = np.column_stack([(held_out.means - centre) @ into, np.ones(len(targets))])

        curves = _smoothed(rough, amounts, targets, counts, unit)
        return cls(centre, into, curves[:-1], curves[-1])


def _smoothed(rough: Array, amounts: Array, targets: Array, counts: Array, unit: Array) -> Array:
    """Each curve at the stiffness with the least Mallows' Cp.

    A rough curve holds these rows' noise, which flatters it by 2 trace(S Σ) for a smoother S.
    """
    residuals = targets - amounts @ rough
    noise = residuals * np.sqrt(counts / counts.sum())[:, None]
    sizes, cross = counts @ amounts**2, (amounts.T * counts) @ residuals / unit
    best, least = rough, np.full(len(rough), 2 * np.sum((noise / unit) ** 2))
    with np.errstate(over="ignore", invalid="ignore"):  # columns of far other sizes are no curve
        for stiffness in _STIFFNESSES:
            curves = _whittaker(rough, stiffness)
            moves = (curves - rough) / unit
            costs = sizes * row_squares(moves) - 2 * np.sum(moves * cross, axis=1)
            costs += 2 * np.vdot(noise / unit, _whittaker(noise, stiffness) / unit)
            best, least = np.where((costs < least)[:, None], curves, best), np.fmin(costs, least)
    return best


def _whittaker(curves: Array, stiffness: float) -> Array:
    """Each row z minimises ‖z - curve‖² + stiffness · ‖D z‖²."""
    t, order = curves.shape[1], len(_DIFFERENCE) - 1
    bands = np.zeros((order + 1, t))
    for lag in range(order + 1):
        products = _DIFFERENCE[lag:] * _DIFFERENCE[: order + 1 - lag]
        bands[lag, : t - lag] = stiffness * np.convolve(np.ones(t - order), products)
    bands[0] += 1
    return solveh_banded(bands, curves.T, lower=True).T


@dataclass(frozen=True)
class Curve(Output):
    smoothing: Smoothing | None = None

    is_fitted_to_errors = True

    def smoothed(self, ops: Ops, mean: Value) -> Value:
        return self.smoothing.evaluate(ops, mean) if self.smoothing else mean

    def fitted(self, held_out: HeldOut, counts: Array, optimism: float) -> Self:
        if self.smoothing or len(counts) < FEWEST_CURVES:
            return self
        return type(self)(Smoothing.fit(held_out, counts))

    def unfitted(self) -> Self:
        return type(self)()
