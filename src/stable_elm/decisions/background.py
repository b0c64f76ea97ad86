"""Rows that stand for the training data, against which a prediction is explained."""

import numpy as np
from scipy import stats

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.scaling import standardised
from stable_elm.decisions.quantity import Quantity

_MOST_ROWS = 2000
_N_EXCHANGES = 3


def typical_rows(quantity: Quantity, n_rows: int) -> Array:
    """Encoded. They are made up from the columns' summaries if the model holds none."""
    known = np.random.default_rng(0).permutation(quantity.fitted.typical_rows)[:_MOST_ROWS]
    return _like_all(quantity, known, n_rows) if len(known) else _made_up(quantity, n_rows)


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


def _made_up(quantity: Quantity, n_rows: int) -> Array:
    """Independent columns: levels by their frequencies, and numbers by a Beta distribution."""
    seen, inputs = quantity.fitted.seen, quantity.fitted.inputs
    rng, columns = np.random.default_rng(0), []
    shares = (np.arange(n_rows) + 0.5) / n_rows
    for span, levels in zip(inputs.spans, inputs.levels, strict=True):
        at = span.start
        low, width = seen.low[at], seen.high[at] - seen.low[at]
        if levels:
            cells = np.searchsorted(np.cumsum(seen.mean[span][: len(levels)]), shares) * 1.0
        elif width == 0:
            cells = np.full(n_rows, low)
        else:
            mean = np.clip((seen.mean[at] - low) / width, 1e-9, 1 - 1e-9)
            size = max(mean * (1 - mean) / max(seen.deviation[at] / width, 1e-6) ** 2 - 1, 1e-3)
            cells = low + width * stats.beta.ppf(shares, mean * size, (1 - mean) * size)
            cells += seen.mean[at] - cells.mean()
        columns.append(rng.permutation(cells))
    return quantity.encoded(np.column_stack(columns))
