"""Choosing the columns of whole numbers that get a random effect."""

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square, row_squares, whole_columns
from stable_elm._numerics.paired_test import beats
from stable_elm.models.auto.draft import Draft
from stable_elm.models.auto.intraclass import intraclass_correlation
from stable_elm.models.terms.base import keys_of
from stable_elm.models.terms.random_effect import RandomEffect

_FEWEST_VALUES, _MOST_COLUMNS, _FEWEST_ROWS = 12, 3, 30
_MOST_CANDIDATES = 600
_N_FOLDS = 16
_MARGIN = 0.99


def with_random_effects(draft: Draft, is_text: Array) -> Draft:
    """A dense base can follow single rows, so there the effects are of its held-out errors."""
    scored, X = draft.folds.scored, draft.rows.X
    at = scored if draft.is_dense else np.arange(len(X))
    columns = np.flatnonzero(whole_columns(X) & ~is_text).tolist()
    if len(columns) > _MOST_CANDIDATES:  # so many are pixels or counts, and no names
        return draft
    codes = {j: np.unique(X[at, j], return_inverse=True) for j in columns}
    codes = {j: coded for j, coded in codes.items() if len(coded[0]) >= _FEWEST_VALUES}
    if not codes or len(at) < _FEWEST_ROWS:
        return draft
    left = draft.held_out.targets - draft.held_out.means if draft.is_dense else draft.residuals
    weights, unit = draft.rows.weights[at] / draft.rows.weights[at].mean(), root_mean_square(left)
    folds = None if draft.folds.groups is None else draft.folds.numbers(_N_FOLDS)[at]
    for _ in range(min(_MOST_COLUMNS, len(codes)) * (unit > 0)):
        found = {j: intraclass_correlation(codes[j][1], left / unit, weights, folds) for j in codes}
        column = max(found, key=lambda j: found[j].gain)
        shared, values = found[column], codes.pop(column)[0]
        left_out = np.c_[shared.left_out[:, 0], shared.left_out[:, 1:] * unit]
        new, old = [row_squares(each / unit) for each in (left - left_out[:, 1:], left)]
        # The best of many columns must gain by more than one would.
        if not beats(new, old, np.ones(len(at)), weights, margin=_MARGIN, standard_errors=2):
            break
        sums = shared.sizes, shared.sums * unit, 0 * shared.sums, shared.prior_rows
        known = (
            keys_of(draft.X, draft.held_out.targets),
            left_out if draft.is_dense else left_out[scored],
        )
        effect = RandomEffect(column, column + 1, values, *sums, 1 / shared.prior_rows, *known)
        left = left - left_out[:, 1:]
        draft = draft.with_term(effect, effect.held_out(draft.held_out, draft.X), left)
    return draft
