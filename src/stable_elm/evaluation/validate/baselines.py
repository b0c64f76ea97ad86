"""The simple models that a fitted one must beat: a constant, and a linear model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.warnings import ignoring
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.data.targets import RARE_SHARE, target_columns, without_slips
from stable_elm.estimators.elm import ELMRegressor
from stable_elm.evaluation.validate.cross_validation import Folds
from stable_elm.evaluation.validate.outcomes import Outcome
from stable_elm.evaluation.validate.screened import screens_targets
from stable_elm.io.sparse import is_sparse


def baseline_outcomes(folds: Folds, model: Any, event: Any) -> dict[str, list[Outcome]]:
    """On the same folds. The linear one has the model's encoder, class weights and threshold.

    ``event`` is the class that the threshold is for, if there is one.
    """

    def by_target(baseline: Any, X: Any) -> list[Any]:
        return [
            replace(replace(folds, X=X, y=without_slips(y)).outcomes(baseline)[0][0], target=target)
            for target, y in target_columns(folds.y).items()
        ]

    encoder = getattr(model, "encoder", None) or TableEncoder()
    no_inputs = np.zeros((len(next(iter(target_columns(folds.y).values()))), 1))
    if not is_classifier(model):
        results = {"baseline: mean": by_target(DummyRegressor(), no_inputs)}
        if not is_sparse(folds.X):
            ridge = ELMRegressor(
                0, direct_links=True, encoder=encoder, drop_outliers=screens_targets(model)
            )
            results["baseline: linear"] = folds.outcomes(ridge)[0]
        return results
    settings = (getattr(model, name, None) for name in ("class_weight", "threshold"))
    results = {
        "baseline: commonest class": by_target(DummyClassifier(), no_inputs),
        "baseline: linear": by_target(_Logistic(encoder, *settings, event), folds.X),
    }
    return {name: [replace(one, event=event) for one in own] for name, own in results.items()}


@dataclass(eq=False, repr=False)
class _Logistic(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression on the encoded columns, with the numbers standardised."""

    encoder: TableEncoder
    class_weight: Any = None
    threshold: float | None = None
    event: Any = None

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, labels = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        totals = np.bincount(labels, weights)
        self._rare = int(totals[0] > RARE_SHARE * totals.sum())
        if self.event is not None:
            self._rare = int(self.classes_[0] != self.event)
        if self.class_weight == "balanced":
            weights = weights * (totals.mean() / np.maximum(totals, 1e-300))[labels]
        elif self.class_weight:
            factors = [self.class_weight.get(label, 1.0) for label in self.classes_.tolist()]
            weights = weights * np.array(factors)[labels]
        if not is_sparse(X):
            encoded = np.asarray(self.encoder.fit(X, y).transform(X))  # set_config may give a frame
            summary = ColumnSummary.of(encoded, np.ones(len(y)))
            # Scaled up, the indicator of a rare level would escape the penalty.
            is_indicator, scaling = summary.high - summary.low == 1, summary.scaling("standard")
            self._scaling = replace(scaling, scale=np.where(is_indicator, 1.0, scaling.scale))
        self._model = LogisticRegression(max_iter=300) if len(totals) > 1 else DummyClassifier()
        with ignoring(ConvergenceWarning, UserWarning):  # the latter, of many small classes
            self._model.fit(self._features(X), labels, sample_weight=weights)
        return self

    def _features(self, X: Any) -> Any:
        return X if is_sparse(X) else self._scaling(np.asarray(self.encoder.transform(X)))

    def predict_proba(self, X: Any) -> Array:
        return np.asarray(self._model.predict_proba(self._features(X)))

    def predict(self, X: Any) -> Array:
        chances = self.predict_proba(X)
        if self.threshold is None or len(self.classes_) != 2:
            return self.classes_[chances.argmax(axis=1)]
        is_flagged = chances[:, self._rare] > self.threshold
        return self.classes_[np.where(is_flagged, self._rare, 1 - self._rare)]
