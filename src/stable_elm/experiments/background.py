"""Rows that stand for the training data, against which a prediction is explained."""

import numpy as np
from scipy import stats

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.scaling import standardised
from stable_elm.data.domain.synthetic import synthetic_rows
from stable_elm.experiments.quantity import Quantity
from stable_elm.models.fitted import Fitted
from stable_elm.models.solvers.training_state import RowState

_MOST_ROWS = 2000
_N_EXCHANGES, _RIDGE = 3, 0.01


def typical_rows(quantity: Quantity, n_rows: int) -> Array:
    """Encoded. They are made up from the columns' summaries if the model holds none."""
    fitted = quantity.fitted
    if not len(known := fitted.typical_rows):
        return synthetic_rows(fitted.inputs, fitted.seen, n_rows, has_blanks=True)
    if np.ptp(weights := _weights(fitted, known)):
        places = (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS * weights.sum()
        known = known[np.searchsorted(np.cumsum(weights), places)]
    return _like_all(quantity, np.random.default_rng(0).permutation(known)[:_MOST_ROWS], n_rows)


def _weights(fitted: Fitted, known: Array) -> Array:
    """The rows' own; or for a sample, the most even ones that give each column its mean."""
    state = fitted.predictors[0].read_out.state
    if isinstance(state, RowState) and state.rows is not None:
        return state.rows.weights
    scaled = fitted.seen.scaling("standard")(known)[:, ~fitted.inputs.is_token]
    centred = scaled - scaled.mean(axis=0)
    system = centred.T @ centred / len(known) + _RIDGE * np.eye(scaled.shape[1])
    return np.maximum(1 - centred @ np.linalg.solve(system, scaled.mean(axis=0)), 0)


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
