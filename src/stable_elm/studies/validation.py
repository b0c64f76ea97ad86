"""Folds, and out-of-sample predictions beside simple baselines."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    LeavePGroupsOut,
    StratifiedGroupKFold,
)
from sklearn.pipeline import Pipeline

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, ExtrapolationWarning, suppress_warnings
from stable_elm.estimators.base import BaseELM
from stable_elm.estimators.elm import ELMClassifier, ELMRegressor
from stable_elm.studies.outcomes import Outcome, outcomes_of, pooled, target_columns
from stable_elm.tables.encode.encoder import TableEncoder
from stable_elm.tables.encode.frames import take_rows

Split = tuple[Array, Array]
_GROUP_FOLDS = (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    LeavePGroupsOut,
    StratifiedGroupKFold,
)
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


def group_splits(groups: Array, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Whole groups, numbered from 0, go in a random order to the fold with the fewest rows."""
    sizes = np.bincount(groups)
    fold_of, filled = np.empty(len(sizes), int), np.zeros(min(n_folds, len(np.unique(groups))))
    for group in rng.permutation(len(sizes)):
        fold_of[group] = fold = np.argmin(filled)
        filled[fold] += sizes[group]
    own = fold_of[groups]
    return [(np.flatnonzero(own != k), np.flatnonzero(own == k)) for k in range(len(filled))]


def time_splits(times: Array, n_folds: int) -> list[Split]:
    """The later half in stretches, each tested after a fit to all before it. Ties stay together."""
    edges = np.sort(times)[len(times) * (n_folds + np.arange(n_folds)) // (2 * n_folds)]
    distinct = np.unique(times)
    if len(distinct) < 2:
        raise ValueError("Every row has the same time, so none comes later to be tested.")
    edges = np.unique(np.maximum(edges, distinct[1]))
    stretch = np.searchsorted(edges, times, side="right")
    return [
        (np.flatnonzero(stretch <= k), np.flatnonzero(stretch == k + 1)) for k in range(len(edges))
    ]


def plain_targets(y: Any) -> Array:
    """y as any scikit-learn estimator takes it."""
    columns = list(target_columns(y).values())
    if len({column.dtype for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def fitted_on(model: Any, X: Any, y: Any, groups: Any = None, weights: Any = None) -> Any:
    """Groups go to an estimator that can use them, as this package's and a search can."""
    last, prefix = model, ""
    while isinstance(last, Pipeline):
        last, prefix = last[-1], f"{prefix}{last.steps[-1][0]}__"
    extras = {} if weights is None else {f"{prefix}sample_weight": weights}
    takes_groups = isinstance(last, BaseELM) or isinstance(getattr(last, "cv", None), _GROUP_FOLDS)
    if takes_groups and groups is not None and len(np.unique(groups)) > 1:
        extras[f"{prefix}groups"] = groups
    return model.fit(X, y, **extras)


@dataclass(frozen=True)
class Validation:
    X: Any
    y: Any
    splits: list[Split]
    groups: Array | None = None
    weights: Array | None = None

    def outcomes(self, model: Any) -> list[Outcome]:
        parts = []
        with (
            advancing("Cross-validating", len(self.splits)) as advance,
            suppress_warnings(*_SAID_OF_THE_WHOLE),
        ):
            for train, test in self.splits:
                X, y, groups, weights = self._rows(train)
                fitted = fitted_on(clone(model), X, plain_targets(y), groups, weights)
                X, y, _, weights = self._rows(test)
                parts.append(outcomes_of(fitted, X, y, weights=weights))
                advance(1)
        return pooled(parts)

    def _rows(self, rows: Array) -> list[Any]:
        parts = self.X, self.y, self.groups, self.weights
        return [None if own is None else take_rows(own, rows) for own in parts]

    def baselines(self, model: Any) -> dict[str, list[Outcome]]:
        """A constant prediction, and a ridge regression on the encoded columns."""
        name, naive = "mean", DummyRegressor()
        linear: Any = ELMRegressor(0, direct_links=True, encoder=TableEncoder())
        if is_classifier(model):
            name, naive = "commonest class", DummyClassifier()
            linear = ELMClassifier(0, direct_links=True, encoder=TableEncoder())
            first, *others = target_columns(self.y).values()
            if not others and np.array_equal(np.unique(first), model.classes_):
                linear.set_params(class_weight=model.class_weight, threshold=model.threshold)
        constant = [
            replace(replace(self, X=np.zeros((len(y), 1)), y=y).outcomes(naive)[0], target=target)
            for target, y in target_columns(self.y).items()
        ]
        return {f"baseline: {name}": constant, "baseline: linear": self.outcomes(linear)}
