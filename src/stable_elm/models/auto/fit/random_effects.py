"""Choosing the columns of whole numbers that get a random effect."""

import numpy as np

from stable_elm._numerics.arrays import Array, whole_columns
from stable_elm.models.auto.fit.intraclass import intraclass_correlation
from stable_elm.models.terms.random_effects import RandomEffect, RandomEffects, keys_of

_FEWEST_VALUES, _MOST_COLUMNS = 12, 3
_LEAST_GAIN = 0.01


def fit_random_effects(
    X: Array, targets: Array, residuals: Array, is_text: Array
) -> RandomEffects | None:
    columns = np.flatnonzero(whole_columns(X) & ~is_text).tolist()
    codes = {j: np.unique(X[:, j], return_inverse=True) for j in columns}
    codes = {j: coded for j, coded in codes.items() if len(coded[0]) >= _FEWEST_VALUES}
    lookups, left_out = list[RandomEffect](), np.zeros((len(X), 1 + residuals.shape[1]))
    while codes and len(lookups) < _MOST_COLUMNS:
        left = residuals - left_out[:, 1:]
        column = max(codes, key=lambda j: intraclass_correlation(codes[j][1], left).gain)
        values, bins = codes.pop(column)
        shared = intraclass_correlation(bins, left)
        if shared.gain < _LEAST_GAIN or not shared.is_clear:
            break
        variances = 1 / (np.append(shared.sizes, 0)[:, None] + shared.shrinkage)
        effects = np.vstack([shared.sums, 0 * shared.sums[0]]) * variances
        lookups.append(RandomEffect(column, values, np.hstack([variances, effects])))
        left_out += np.hstack([1 / (1 / variances[bins] - 1), shared.left_out])
    if not lookups:
        return None
    order = np.argsort(keys := keys_of(X, targets))
    return RandomEffects(tuple(lookups), keys[order], left_out[order])
