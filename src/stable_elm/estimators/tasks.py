"""What makes a family a regressor or a classifier."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from stable_elm._data.cluster import map_lazily
from stable_elm._data.targets import Labels, RealTargets
from stable_elm._model.fitted import Answer, Fitted
from stable_elm._numerics.arrays import Array, read_only
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import check_flag, check_number
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.estimators.base import BaseELM, refuse_overflow
from stable_elm.tables.encode.frames import is_dask

# Parameters that a family's classifier shares with its regressor, and has no use for.
_FOR_REGRESSORS = {
    "calibrate": "its probabilities are always calibrated",
    "drop_outliers": "it always learns every row",
}


class Regression(RegressorMixin, BaseELM):  # type: ignore[misc]
    _target_kind = RealTargets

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
        is_array = type(X) is np.ndarray and X.dtype.char in "fd"
        is_one_row = is_array and X.shape == (1, fitted.inputs.n_columns)
        if is_one_row and (mean := fitted.one_row(X)) is not None:
            return mean if fitted.targets.is_flat else mean[None]
        return self._apply(lambda rows: (fitted.targets.shaped(fitted.mean(rows)),), X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        from sklearn.metrics import r2_score

        return self._scored(r2_score, X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of an interval for a new observation at each row."""
        lower, upper = _shaped(self, interval_of(self, coverage), X)
        return lower, upper

    def predict_gradient(self, X: Any) -> Any:
        """Return the derivative of the prediction by each column, in the columns' own units.

        The shape is (n_rows, n_columns), or (n_rows, n_targets, n_columns) if y had columns. A
        date counts in seconds. A category, or a missing cell, gets NaN.
        """
        fitted: Fitted = self._state
        is_category = np.array(fitted.inputs.kinds) == "category"

        def slopes(cells: Array) -> tuple[Array]:
            gradient = refuse_overflow(fitted.gradient(cells))
            is_undefined = (is_category | np.isnan(cells))[:, None]
            return (fitted.targets.shaped(np.where(is_undefined, np.nan, gradient)),)

        def checked(part: Any) -> tuple[Array]:
            encoded = fitted.inputs(part)
            fitted.known_range.warn_of(encoded.matrix)
            return slopes(encoded.cells)

        if is_dask(X):
            return map_lazily(checked, X, slopes(np.zeros((1, len(is_category)))))[0]
        return checked(X)[0]


def interval_of(model: BaseELM, coverage: float) -> Answer:
    check_number("coverage", coverage, "(0, 1)")
    calibrate = getattr(model, "calibrate", True)
    check_flag("calibrate", calibrate)
    return model._state.interval(coverage, calibrate)


def _shaped(model: BaseELM, answer: Answer, X: Any) -> tuple[Any, ...]:
    targets = model._state.targets
    return model._apply(lambda rows: tuple(map(targets.shaped, answer(NUMPY, rows))), X)


def predict_with_std(self: Any, X: Any, return_std: bool = False) -> Any:
    """Return predictions, and if asked their standard deviations, noise included."""
    if return_std:
        return _shaped(self, self._state.mean_and_deviation, X)
    return Regression.predict(self, X)


class Classification(ClassifierMixin, BaseELM):  # type: ignore[misc]
    """Regression on one-hot targets; the largest score wins."""

    _target_kind = Labels

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for field in fields(self):
            if field.name in _FOR_REGRESSORS and getattr(self, field.name) != field.default:
                warn(
                    f"{field.name}={getattr(self, field.name)} has no effect on a classifier: "
                    f"{_FOR_REGRESSORS[field.name]}.",
                    ModelWarning,
                )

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
        from sklearn.metrics import accuracy_score

        return self._scored(accuracy_score, X, y, sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """Return probabilities in the order of ``classes_``; a list if y has several columns."""
        probabilities = self._state.probabilities()
        results = self._apply(lambda rows: probabilities(NUMPY, rows), X)
        return results[0] if len(results) == 1 else list(results)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
