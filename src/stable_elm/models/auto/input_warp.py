"""Choosing a warp for each input that is far from Gaussian, by likelihood."""

from collections.abc import Collection

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm.models.layers.warps import InputWarp

_WORTHWHILE_GAIN = 0.15  # in log likelihood per row, under a Gaussian
_WIDE = 100  # columns that are no indicators
_FEW_RUNS = 200
BELOW_THE_LEAST = 3  # by this factor, a logarithm turns linear
_WIDTHS = np.array([0.5, 1.0, 2.0, 4.0])  # in units of the typical distance from the median


def spans_decades(low: float, high: float, mean: float) -> bool:
    """Whether values with this range and mean are spaced by ratios, and not evenly."""
    return bool(high >= 100 * low > 0 and mean < 0.3 * high)


def _best_warp(column: Array, is_log: bool) -> tuple[float, float] | None:
    low, median, high = np.quantile(column, [0, 0.5, 1])
    if is_log and high > 0:
        return 0.0, float(column[column > 0].min()) / BELOW_THE_LEAST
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
    # A few runs over decades, as of a dose, are spaced by ratios all the way down.
    if len(column) <= _FEW_RUNS and spans_decades(low, high, column.mean()):
        logs = np.log(column / typical)
        if -np.log(logs.std()) - logs.mean() - plain > best_gain:
            return _best_warp(column, is_log=True)
    return best


def fit_input_warp(
    X: Array, whole: ColumnSummary, used: Array | None = None, logs: Collection[int] = ()
) -> InputWarp:
    """``logs`` are the encoded columns that are known to act by their logarithms."""
    places = np.arange(X.shape[1])[slice(None) if used is None else used]
    X, scale = (
        a[..., slice(None) if used is None else used] for a in (X, whole.scaling("symmetric").scale)
    )
    if np.count_nonzero(~((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)) >= _WIDE:
        # Pixels or wavelengths share a unit, and a warp of each would blow up the quiet ones.
        none, floored = np.empty(0), ColumnSummary.of(X, np.ones(len(X))).scaling("auto")
        return InputWarp(none.astype(int), Scaling(none, none), floored, used)
    warps = {
        j: best for j, column in enumerate(X.T) if (best := _best_warp(column, places[j] in logs))
    }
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
