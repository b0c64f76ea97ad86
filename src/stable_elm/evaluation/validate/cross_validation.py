"""The one loop over folds: fit to some rows, and predict the others."""

from dataclasses import dataclass, replace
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
from stable_elm.data.prepare import is_given
from stable_elm.data.structure import Structure
from stable_elm.data.targets import ranking_of, target_columns
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.evaluation.validate.outcomes import (
    COVERAGES,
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


def fitted_on(model: Any, X: Any, y: Any, said: dict[str, Any], weights: Any = None) -> Any:
    """``said`` of groups and time goes to this package's models, and groups to a search too."""
    if isinstance(model, Pipeline) and (said or weights is not None):
        if len(model) > 1:  # step by step, which needs no routing of metadata to be set up
            X = (first_steps := model[:-1]).fit_transform(X, y)
            model.steps[:-1] = first_steps.steps
        fitted_on(model[-1], X, y, said, weights)
        return model
    extras = {} if weights is None else {"sample_weight": weights}
    if isinstance(model, BaseELM):
        extras |= said
    elif isinstance(getattr(model, "cv", None), _GROUP_FOLDS) and is_given(said.get("groups")):
        extras["groups"] = said["groups"]
    return model.fit(X, y, **extras)


@dataclass(frozen=True)
class Folds:
    X: Any
    y: Any
    splits: list[Split]
    structure: Structure
    weights: Array | None = None

    def rows(self, at: Array) -> tuple[Any, Any, Array | None]:
        weights = None if self.weights is None else self.weights[at]
        return take_rows(self.X, at), take_rows(self.y, at), weights

    def fit(self, model: Any, at: Array) -> Any:
        """The model itself, to these rows."""
        X, y, weights = self.rows(at)
        y = y if isinstance(model, BaseELM) and ranking_of(y) else target_array(y)
        return fitted_on(model, X, y, self.structure.for_fit(at), weights)

    def test(
        self, model: Any, at: Array, coverages: tuple[float, ...] = COVERAGES
    ) -> list[Outcome]:
        X, y, weights = self.rows(at)
        return outcomes_of(model, X, y, coverages, weights)

    def outcomes(self, model: Any) -> tuple[list[Outcome], Any]:
        """Each target's outcome over all the folds, and the last fold's model."""
        parts = []
        with (
            advancing("Cross-validating", len(self.splits)) as advance,
            suppress_warnings(DataWarning, ExtrapolationWarning),  # these are said of the whole
        ):
            for train, test in self.splits:
                parts.append(self.test(fitted := self.fit(clone(model), train), test))
                advance(1)
        pairs = zip(pooled(parts), target_columns(self.y), strict=True)
        return [replace(outcome, target=name) for outcome, name in pairs], fitted
