"""Folds, and out-of-sample predictions beside simple baselines."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, ExtrapolationWarning, unsaid
from stable_elm.estimators.elm import ELMClassifier, ELMRegressor
from stable_elm.studies.outcomes import Outcome, outcomes_of, pooled, target_columns
from stable_elm.tables.encode.encoder import TableEncoder
from stable_elm.tables.encode.frames import take_rows

Split = tuple[Array, Array]
_SAID_OF_THE_WHOLE = (DataWarning, ExtrapolationWarning)


def make_splits(y: Any, is_classes: bool, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Shuffled folds. Rows are dealt out class by class, which works for a class of any size."""
    first = next(iter(target_columns(y).values()))
    order = rng.permutation(len(first))
    if is_classes:
        order = order[np.argsort(first[order], kind="stable")]
    fold_of = np.empty(len(order), dtype=int)
    fold_of[order] = np.arange(len(order)) % n_folds
    return [
        (np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k))
        for k in range(min(n_folds, len(order)))
    ]


def plain_targets(y: Any) -> Array:
    """y as any scikit-learn estimator takes it."""
    columns = list(target_columns(y).values())
    if len({column.dtype for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def out_of_sample(model: Any, X: Any, y: Any, splits: list[Split]) -> list[Outcome]:
    parts = []
    with advancing("Cross-validating", len(splits)) as advance, unsaid(*_SAID_OF_THE_WHOLE):
        for train, test in splits:
            fitted = clone(model).fit(take_rows(X, train), plain_targets(take_rows(y, train)))
            parts.append(outcomes_of(fitted, take_rows(X, test), take_rows(y, test)))
            advance(1)
    return pooled(parts)


def baseline_outcomes(model: Any, X: Any, y: Any, splits: list[Split]) -> dict[str, list[Outcome]]:
    """A constant prediction, and a ridge regression on the encoded columns."""
    is_classes = is_classifier(model)
    kind = ELMClassifier if is_classes else ELMRegressor
    linear = kind(0, direct_links=True, encoder=TableEncoder())
    name, naive = (
        ("commonest class", DummyClassifier()) if is_classes else ("mean", DummyRegressor())
    )
    columns = target_columns(y)
    constant = [
        replace(out_of_sample(naive, np.zeros((len(column), 1)), column, splits)[0], target=target)
        for target, column in columns.items()
    ]
    return {f"baseline: {name}": constant, "baseline: linear": out_of_sample(linear, X, y, splits)}
