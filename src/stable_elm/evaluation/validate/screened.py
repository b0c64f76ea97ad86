"""Which rows may be scored: not those whose target is a code, nor those already learned."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.data.dataset import Stated
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.outliers.univariate import may_hold_outliers
from stable_elm.data.prepare import prepare
from stable_elm.data.sources import InMemory
from stable_elm.data.targets import RealTargets, target_columns
from stable_elm.io.frames import column_names
from stable_elm.io.sparse import is_sparse
from stable_elm.models.calibration.held_out import WINDOW
from stable_elm.models.fitted import Fitted
from stable_elm.models.solvers.training_state import RowState


def screens_targets(model: Any) -> bool:
    return not is_classifier(model) and getattr(model, "drop_outliers", True)


def bad_targets(X: Any, y: Any) -> dict[str, Array]:
    """By target, the values that a fit would leave out."""
    truths = target_columns(y)
    if not all(t.dtype.kind in "fiu" and np.isfinite(t).all() for t in truths.values()):
        return {}
    Y = np.column_stack(list(truths.values())).astype(float)
    if not may_hold_outliers(Y, Y.min(axis=0), Y.max(axis=0)).any():
        return {}
    X = np.zeros((X.shape[0], 1)) if is_sparse(X) else X
    encoder = TableEncoder(use=column_names(X))  # so that it refuses no column
    stated = Stated("validate", RealTargets, WINDOW, encoder, groups=False, time=False)
    with suppress_warnings(DataWarning):
        data = prepare(InMemory((X, y, None)), None, stated)
    return {list(truths)[at - data.columns.n_inputs]: values for at, values in data.wrong.items()}


def sound_rows(y: Any, bad: dict[str, Array]) -> Array:
    """Their positions."""
    flags = [np.isin(column, bad.get(name, ())) for name, column in target_columns(y).items()]
    return np.flatnonzero(~np.any(flags, axis=0))


def learned_share(fitted: Fitted, X: Any, y: Any) -> float:
    """The share of these rows that the model has learned, as far as its fingerprints tell."""
    if len(fitted.predictors) > 1:
        return 0.0
    try:
        Y = fitted.targets.encode(y) if isinstance(fitted.targets, RealTargets) else None
        Y = fitted.targets.extended(y).encode(y) if Y is None else Y
    except ValueError:
        return 0.0
    keys = Rows(fitted.inputs.read(X).matrix, Y, np.ones(len(Y))).keys
    state: Any = fitted.predictors[0].read_out.state
    if isinstance(state, RowState):
        return float(np.isin(keys, state.rows.keys).mean())  # type: ignore[union-attr]
    keys = keys[keys / 2**64 < (state.sketch.limit or 1)]
    return float(np.isin(keys, state.sketch.keys).mean()) if len(keys) else 0.0


def coded_targets(fitted: Fitted, y: Any) -> dict[str, Array]:
    """By target, the values that are codes beside those that the model learned."""
    Y = fitted.targets.encode(y, has_gaps=True)
    is_code = np.isnan(fitted.screen.without_codes(Y)) & ~np.isnan(Y)
    columns = zip(target_columns(y), Y.T, is_code.T, strict=True)
    return {name: np.unique(values[flags]) for name, values, flags in columns if flags.any()}
