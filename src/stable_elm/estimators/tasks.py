"""What makes a family a regressor or a classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from stable_elm._checks import check_flag, check_number
from stable_elm._core.arrays import Array, read_only
from stable_elm.estimators.base import BaseELM, refuse_overflow
from stable_elm.estimators.fitted import Fitted
from stable_elm.estimators.targets import Labels, RealTargets


class Regression(RegressorMixin, BaseELM):  # type: ignore[misc]
    _target_kind = RealTargets
    _paper_scaling = "symmetric"

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, forgetting: float = 1.0
    ) -> Self:
        """Add rows. The first call, like ``fit``, freezes the scaling and the hidden layer.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.
        forgetting : float in (0, 1], default=1
            Each new row multiplies the weight of all earlier rows by this factor, so the
            model remembers about ``1 / (1 - forgetting)`` rows.
        """
        return self._partial_fit(X, y, sample_weight, forgetting, lambda targets: targets)

    def predict(self, X: Any) -> Any:
        """Return predictions with the columns of the training y."""
        fitted: Fitted = self._state
        return self._apply(lambda rows: (fitted.targets.shaped(fitted.mean(rows)),), X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        return self._scored(r2_score, X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of an interval for a new observation at each row."""
        check_number("coverage", coverage, "(0, 1)")
        fitted: Fitted = self._state
        calibrate = getattr(self, "calibrate", True)
        check_flag("calibrate", calibrate)
        multipliers = [head.multipliers(coverage, calibrate) for head in fitted.heads]

        def ends(rows: Array) -> tuple[Array, ...]:
            pairs = [h.interval(rows, m) for h, m in zip(fitted.heads, multipliers, strict=True)]
            return tuple(fitted.targets.shaped(np.hstack(end)) for end in zip(*pairs, strict=True))

        lower, upper = self._apply(ends, X)
        return lower, upper


class BayesianRegression(Regression):
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return predictions, and if asked their standard deviations, noise included."""
        if not return_std:
            return super().predict(X)
        fitted: Fitted = self._state

        def mean_and_deviation(rows: Array) -> tuple[Array, ...]:
            both = fitted.across_heads(lambda head: head.mean_and_deviation(rows))
            return tuple(map(fitted.targets.shaped, both))

        return self._apply(mean_and_deviation, X)


class Classification(ClassifierMixin, BaseELM):  # type: ignore[misc]
    """Regression on one-hot targets; the largest score wins."""

    _target_kind = Labels
    _paper_scaling = "unit"

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        forgetting: float = 1.0,
    ) -> Self:
        """Add rows, as for a regressor. A class may first appear in any batch.

        ``classes`` is optional: it gives classes that have not appeared yet their column in
        ``predict_proba``.
        """

        def declare(labels: Labels) -> Labels:
            if classes is None:
                return labels
            per_output = [classes] if len(labels.classes) == 1 else classes
            return labels.with_classes([Labels.of(own).classes[0] for own in per_output])

        return self._partial_fit(X, y, sample_weight, forgetting, declare)

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of such arrays if y has several columns."""
        classes = list(map(read_only, self._state.targets.classes))
        return classes[0] if len(classes) == 1 else classes

    def predict(self, X: Any) -> Any:
        """Return the most probable label of each row."""
        fitted: Fitted = self._state

        def labels(rows: Array) -> tuple[Array]:
            return (fitted.targets.decode(refuse_overflow(fitted.mean(rows))),)

        return self._apply(labels, X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all predicted rightly."""
        return self._scored(accuracy_score, X, y, sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """Return probabilities in the order of ``classes_``; a list if y has several columns."""
        head, outputs = self._head, self._state.targets.columns
        links = [(head.link(columns), list(columns)) for columns in outputs]

        def probabilities(rows: Array) -> tuple[Array, ...]:
            scores = head.mean(rows)
            return tuple(link(scores[:, columns]) for link, columns in links)

        results = self._apply(probabilities, X)
        return results[0] if len(results) == 1 else list(results)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
