"""The one loop over folds: fit to some rows, and predict the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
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
from stable_elm.data.folds import Split
from stable_elm.data.targets import ranking_of, target_columns
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.evaluation.validate.outcomes import (
    COVERAGES,
    FoldOutcomes,
    Outcome,
    outcomes_of,
    pooled,
)
from stable_elm.io.frames import take_rows

_GROUP_FOLDS = (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    LeavePGroupsOut,
    StratifiedGroupKFold,
)


def target_array(y: Any) -> Array:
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
class Folds:
    X: Any
    y: Any
    splits: list[Split]
    groups: Array | None = None
    weights: Array | None = None

    def run(self, model: Any, coverages: tuple[float, ...] = COVERAGES) -> tuple[FoldOutcomes, Any]:
        """Each fold's outcomes, and the last fold's model."""
        parts = []
        with (
            advancing("Cross-validating", len(self.splits)) as advance,
            suppress_warnings(DataWarning, ExtrapolationWarning),  # these are said of the whole
        ):
            for train, test in self.splits:
                X, y, groups, weights = self._rows(train)
                y = y if isinstance(model, BaseELM) and ranking_of(y) else target_array(y)
                fitted = fitted_on(clone(model), X, y, groups, weights)
                X, y, _, weights = self._rows(test)
                parts.append(outcomes_of(fitted, X, y, coverages, weights))
                advance(1)
        return parts, fitted

    def outcomes(self, model: Any) -> list[Outcome]:
        return pooled(self.run(model)[0])

    def _rows(self, rows: Array) -> list[Any]:
        parts = self.X, self.y, self.groups, self.weights
        return [None if part is None else take_rows(part, rows) for part in parts]
