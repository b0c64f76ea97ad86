"""Telling a later batch in other units from one that only goes further."""

from collections.abc import Callable

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns, root_mean_square
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.batch import Batch
from stable_elm.data.outliers.bad_cells import least_ratio, telling_rows
from stable_elm.data.outliers.univariate import FEWEST_TO_JUDGE, MOST_OUTLIERS, gap_ratio

_FEWEST_KNOWN, _FEWEST_TO_COMPARE, _MOST_ROWS = 30, 10, 300
_LEAST_SHARE, _CHANCE = 0.2, 1e-3
_LEAST_FACTOR, _LEAST_FACTOR_OF_DRIFT = 1.6, 8.0
_RESTORED = 0.5  # of the error
_MARGIN = 2.0  # standard errors


def in_other_units(
    batch: Batch,
    known: ColumnSummary,
    is_judged: Array,
    n_far_before: int,
    predict: Callable[[Array], Array],
) -> Array:
    """Positions in [inputs | targets]. ``n_far_before`` rows just before were all left out."""
    if known.n_rows < _FEWEST_KNOWN or len(batch) + n_far_before <= MOST_OUTLIERS:
        return np.empty(0, int)
    rows = subsample(batch.sample, _MOST_ROWS)
    table, n_inputs = np.hstack([rows.X, rows.Y]), rows.X.shape[1]
    is_judged = is_judged & (known.deviation > 0)
    is_far = _lie_far_off(table, known, is_judged, n_inputs, n_far_before)
    mean, deviation = table.mean(axis=0), table.std(axis=0)
    if batch.forgetting != 1:  # the model is meant to follow a new level
        is_far &= deviation > _LEAST_FACTOR_OF_DRIFT * known.deviation
    if is_far.any() or len(table) < _FEWEST_TO_COMPARE:
        return np.flatnonzero(is_far)

    # The few levels of a designed experiment may change from batch to batch.
    is_judged &= (
        np.count_nonzero(np.diff(np.sort(table, axis=0), axis=0), axis=0) >= FEWEST_TO_JUDGE
    )
    factors = np.divide(known.deviation, deviation, out=np.ones(len(mean)), where=is_judged)
    has_left = known.outside(table, 0.0).mean(axis=0) > _LEAST_SHARE
    least = np.where(has_left & (batch.forgetting == 1), _LEAST_FACTOR, _LEAST_FACTOR_OF_DRIFT)
    is_scaled = np.abs(np.log(factors)) > np.log(least)
    converted = known.mean + (table - mean) * factors
    is_target = np.arange(len(mean)) >= n_inputs

    def error(table: Array) -> float:
        """In units of the targets' own spread."""
        Y = table[:, n_inputs:]
        spread = root_mean_square(Y - Y.mean(axis=0))
        predicted = pad_columns(predict(table[:, :n_inputs]), Y.shape[1])  # for any new class
        return root_mean_square(predicted - Y) / spread if spread else np.inf

    # Converted columns must restore the model's accuracy, and do better than ignored ones. A real
    # change in an input moves the target too, so converting one side alone does not help there.
    for is_chosen in (is_scaled & is_target, is_scaled & ~is_target):
        if is_chosen.any():
            restored = error(np.where(is_chosen, converted, table))
            ignored = error(np.where(is_chosen, known.mean, table))
            beyond_chance = min(ignored, 1) * (1 - _MARGIN / np.sqrt(len(table)))
            if restored < min(_RESTORED * error(table), beyond_chance):
                return np.flatnonzero(is_chosen)
    return np.empty(0, int)


def _lie_far_off(
    table: Array, known: ColumnSummary, is_judged: Array, n_inputs: int, n_far_before: int
) -> Array:
    """Columns with more far values than would fall into one batch by chance."""
    extents = np.maximum(known.high - known.mean, known.mean - known.low)
    distances, is_far = np.abs(table - known.mean), np.zeros(len(extents), bool)
    for column in np.flatnonzero(is_judged & (distances.max(axis=0) > 2 * extents)).tolist():
        extent, least = extents[column], least_ratio(column, n_inputs)
        ratio = gap_ratio(
            extent, 0.67 * known.deviation[column], telling_rows(known, column), least
        )
        far = table[distances[:, column] > ratio * extent, column]
        n_far, n_rows = len(far), len(table)
        if len(np.unique(far)) + n_far_before <= MOST_OUTLIERS:  # a new level of a design
            continue
        if n_far == n_rows:
            n_far = n_rows = n_rows + n_far_before
        is_many = n_far > max(MOST_OUTLIERS, _LEAST_SHARE * n_rows)
        is_far[column] = is_many and (n_rows / (n_rows + known.n_rows)) ** n_far < _CHANCE
    return is_far
