"""Fitting where the noise is loud: gamma regression on the sizes of held-out errors."""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.paired_test import beats
from stable_elm.models.calibration.conformal import left_out_shift
from stable_elm.models.calibration.held_out import SHIFTS_APART, HeldOut
from stable_elm.models.layers.steps import Steps
from stable_elm.models.terms.input_noise import InputNoise

_FEWEST_ROWS = 60
_EDGES = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
_N_STEPS = 12
_FLOOR = 0.02  # in mean sizes; a stretch of exact zeros must not close the intervals
_LARGEST_RESIDUAL = 10.0
_USUAL_SHARE = 0.9


def fit_input_noise(
    held_out: HeldOut, X: Array, columns: Array, groups: Array, folds: Array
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

    unseen = np.empty(len(H))
    for is_out in folds == np.unique(folds)[:, None]:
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
