"""Rows that stand for the training data, against which a prediction is explained."""

import numpy as np
from scipy import stats

from stable_elm._model.made_up import made_up_rows
from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.scaling import standardised
from stable_elm.decisions.quantity import Quantity

_MOST_ROWS = 2000
_N_EXCHANGES = 3


def typical_rows(quantity: Quantity, n_rows: int) -> Array:
    """Encoded. They are made up from the columns' summaries if the model holds none."""
    known = np.random.default_rng(0).permutation(quantity.fitted.typical_rows)[:_MOST_ROWS]
    if len(known):
        return _like_all(quantity, known, n_rows)
    return made_up_rows(quantity.fitted.inputs, quantity.fitted.seen, n_rows)


def _like_all(quantity: Quantity, X: Array, n_rows: int) -> Array:
    """A few rows with the mean prediction of them all, and each column's mean and shape."""
    if len(X) <= n_rows:
        return X
    ranks = stats.rankdata(X, axis=0) / len(X) - 0.5
    traits = standardised(np.column_stack([X, ranks**2, ranks**3, quantity(X)]))
    shares = np.concatenate(
        [[1 / (s.stop - s.start)] * (s.stop - s.start) for s in quantity.fitted.inputs.spans]
    )
    traits *= np.r_[np.sqrt(shares), np.tile(np.sqrt(shares) / 2, 2), 4]
    chosen, sizes = np.arange(n_rows), row_squares(traits)
    for place in np.tile(np.arange(n_rows), _N_EXCHANGES):
        others = np.delete(chosen, place)
        costs = sizes + 2 * traits @ traits[others].sum(axis=0)
        costs[others] = np.inf
        chosen[place] = np.argmin(costs)
    return X[chosen]
