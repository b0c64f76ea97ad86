"""Choosing a warp for each input that is far from Gaussian, by likelihood."""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm.models.layers.warps import InputWarp

_WORTHWHILE_GAIN = 0.15  # in log likelihood per row, under a Gaussian
_WIDE = 100  # columns that are no indicators
_WIDTHS = np.array([0.5, 1.0, 2.0, 4.0])  # in units of the typical distance from the median


def _best_warp(column: Array) -> tuple[float, float] | None:
    low, median, high = np.quantile(column, [0, 0.5, 1])
    if ((column == low) | (column == high)).all():
        return None
    typical = float(np.median(np.abs(column[column != median] - median)))
    plain = -np.log(np.std((column - median) / typical))
    best, best_gain = None, _WORTHWHILE_GAIN
    for centre in (low, median, high):
        u = (column - centre) / typical / _WIDTHS[:, None]
        slopes = np.log(_WIDTHS) + np.log(np.hypot(1, u)).mean(axis=1)
        gains = -np.log(np.arcsinh(u).std(axis=1) + 1e-300) - slopes - plain
        if gains.max() > best_gain + 1e-9:
            best, best_gain = (float(centre), typical * float(_WIDTHS[gains.argmax()])), gains.max()
    return best


def fit_input_warp(X: Array, whole: ColumnSummary, used: Array | None = None) -> InputWarp:
    X, scale = (
        a[..., slice(None) if used is None else used] for a in (X, whole.scaling("symmetric").scale)
    )
    if np.count_nonzero(~((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)) >= _WIDE:
        # Pixels or wavelengths share a unit, and a warp of each would blow up the quiet ones.
        none, floored = np.empty(0), ColumnSummary.of(X, np.ones(len(X))).scaling("auto")
        return InputWarp(none.astype(int), Scaling(none, none), floored, used)
    warps = {j: best for j, column in enumerate(X.T) if (best := _best_warp(column))}
    columns = np.array(list(warps), dtype=int)
    before = Scaling(*np.reshape(list(warps.values()), (-1, 2)).T.copy())
    warped = X.copy()
    warped[:, columns] = np.arcsinh(before(X[:, columns]))
    summary = ColumnSummary.of(warped, np.ones(len(X)))
    standard = summary.scaling("standard")
    # Standardising a rare indicator would make it huge.
    is_binary = ((warped == summary.low) | (warped == summary.high)).all(axis=0)
    after = Scaling(standard.offset, np.where(is_binary, scale, standard.scale))
    return InputWarp(columns, before, after, used)
