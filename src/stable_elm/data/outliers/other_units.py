"""Telling a later batch in other units from one that only goes further.

How far a batch lies says nothing: a machine that starts up lies far from where it idled. So the
batch is converted, and the model is tried on it both ways. It is in other units only if the model
is inaccurate as it stands, and accurate once it is converted. A real change in an input moves the
target too, so converting one side alone does not help there.
"""

from collections.abc import Callable

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns, root_mean_square
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.batch import Batch
from stable_elm.data.outliers.univariate import FEWEST_TO_JUDGE

_FEWEST_KNOWN, _MOST_ROWS = 30, 300
_FEWEST_FOR_A_SPREAD = 10
_LEAST_SHARE = 0.2  # of the rows, that have left the learned range
_LEAST_FACTOR = 1.6  # Fahrenheit's 1.8 is the least among common units
_LEAST_FACTOR_OF_DRIFT = 8.0  # within the range, or where the model is meant to follow a change
_INACCURATE, _ACCURATE = 0.3, 1.25  # errors in spreads of the targets; a weak model has 1
_MARGIN = 2.0  # standard errors
# From Fahrenheit and from kelvin to Celsius, and back. Four tries must gain more than one.
_TEMPERATURES = (1 / 1.8, -32 / 1.8), (1.0, -273.15), (1.8, 32.0), (1.0, 273.15)


def in_other_units(
    batch: Batch, known: ColumnSummary, is_judged: Array, predict: Callable[[Array], Array]
) -> Array:
    """Positions in [inputs | targets]."""
    if known.n_rows < _FEWEST_KNOWN:
        return np.empty(0, int)
    rows = subsample(batch.sample, _MOST_ROWS)
    table, n_inputs = np.hstack([rows.X, rows.Y]), rows.X.shape[1]
    is_judged, is_target = is_judged & (known.deviation > 0), np.arange(len(is_judged)) >= n_inputs
    mean, deviation = table.mean(axis=0), table.std(axis=0)
    has_left = known.outside(table, 0.0).mean(axis=0) > _LEAST_SHARE
    are_many = len(table) >= _FEWEST_FOR_A_SPREAD

    def error(is_chosen: Array | bool, replacement: Array) -> float:
        trial = np.where(is_chosen, replacement, table)
        Y = trial[:, n_inputs:]
        spread = np.maximum(Y.std(axis=0), known.deviation[n_inputs:])
        predicted = pad_columns(predict(trial[:, :n_inputs]), Y.shape[1])  # for any new class
        return root_mean_square(predicted - Y) / (root_mean_square(spread) or np.nan)

    # The batch did not shape a power of ten or a scale of temperature, so those have less to prove.
    with np.errstate(all="ignore"):
        sizes = np.hypot(known.mean, known.deviation) / np.hypot(mean, deviation)
        decimal = np.nan_to_num(10 ** np.round(np.log10(sizes)), posinf=1.0, nan=1.0)
    exact = [(is_judged & (decimal != 1) & (has_left | are_many), table * decimal, 2)]
    may_be_heat = is_judged & has_left & (batch.forgetting == 1)
    exact += [(may_be_heat, table * slope + shift, 4) for slope, shift in _TEMPERATURES]
    # Any other is found by matching the learned mean and spread. The few levels of a designed
    # experiment may change from batch to batch, so they have no spread to match.
    n_steps = np.count_nonzero(np.diff(np.sort(table, axis=0), axis=0), axis=0)
    is_measured = is_judged & (n_steps >= FEWEST_TO_JUDGE) & are_many
    factors = np.divide(known.deviation, deviation, out=np.ones(len(mean)), where=is_measured)
    least = np.where(has_left & (batch.forgetting == 1), _LEAST_FACTOR, _LEAST_FACTOR_OF_DRIFT)
    is_scaled = np.abs(np.log(factors)) > np.log(least)

    is_suspect = exact[0][0] | may_be_heat | is_scaled
    if not is_suspect.any() or not (as_given := error(False, table)) > _INACCURATE:
        return np.empty(0, int)
    for side in (is_target, ~is_target):
        for may_convert, converted, gain in exact:
            is_chosen = side & may_convert & ~known.outside(converted, 0.5).any(axis=0)
            enough = min(as_given / gain, _ACCURATE if are_many else 0.5)
            if is_chosen.any() and error(is_chosen, converted) < enough:
                return np.flatnonzero(is_chosen)
        if (is_chosen := side & is_scaled).any():  # it must do better than ignoring the columns
            by_chance = min(error(is_chosen, known.mean), 1) * (1 - _MARGIN / np.sqrt(len(table)))
            if error(is_chosen, known.mean + (table - mean) * factors) < min(
                as_given / 2, by_chance
            ):
                return np.flatnonzero(is_chosen)
    return np.empty(0, int)
