"""What makes a family a regressor or a classifier."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from stable_elm._numerics.arrays import Array, read_only
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import (
    check_flag,
    check_integer,
    check_number,
    checked_levels,
    listing,
    make_rng,
)
from stable_elm._runtime.locks import lock_of
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.data.class_weights import check_class_weight
from stable_elm.data.cluster import map_lazily
from stable_elm.data.targets import Labels, RealTargets
from stable_elm.estimators._base.base_elm import BaseELM, refuse_overflow
from stable_elm.io.columns import level_name
from stable_elm.io.frames import in_memory, is_dask, row_weights
from stable_elm.models.bounds import Bounds
from stable_elm.models.draws import draws
from stable_elm.models.fitted import Answer, Fitted
from stable_elm.models.offset import with_offset


@dataclass(eq=False, repr=False, kw_only=True)
class Regression(RegressorMixin, BaseELM):  # type: ignore[misc]
    # A family's regressor must be a dataclass too, to take this beside the family's parameters.
    target_bounds: tuple[Any, Any] | None = None

    _target_kind = RealTargets

    def _first_bounds(self, batch: Batch) -> Bounds | None:
        if self.target_bounds is None:
            return None
        return Bounds.stated(self.target_bounds, batch.sample.Y.shape[1])

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        forgetting: float = 1.0,
        offset_only: bool = False,
    ) -> Self:
        """Add rows. The first call, like ``fit``, freezes the scaling and the hidden layer.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.
        forgetting : float in (0, 1], default=1
            Each new row multiplies the weight of all earlier rows by this factor, so the
            model remembers about ``1 / (1 - forgetting)`` rows.
        offset_only : bool, default=False
            Move the level of a fitted model towards these rows' errors, and learn nothing else.
            NaN in y means "not measured". A Kalman filter learns how far to trust each batch,
            and leaves out gross errors.
        """
        check_flag("offset_only", offset_only)
        if not offset_only:
            return self._partial_fit(X, y, sample_weight, forgetting)
        check_number("forgetting", forgetting, "(0, 1]")
        with lock_of(self):
            self._fitted = self._with_offset(in_memory(X), y, sample_weight, forgetting)
        return self

    def _with_offset(self, X: Any, y: Any, sample_weight: Any, forgetting: float) -> Fitted:
        fitted: Fitted = self._state
        (rows,) = self._apply(lambda rows, _: (rows,), X)
        weights = row_weights(in_memory(sample_weight), len(rows))
        return with_offset(fitted, rows, measured_at(fitted, y, len(rows)), weights, forgetting)

    def predict(self, X: Any) -> Any:
        """Return predictions with the columns of the training y."""
        fitted = self._predicting_state
        is_array = type(X) is np.ndarray and X.dtype.char in "fd"
        is_one_row = is_array and X.shape == (1, fitted.inputs.n_columns)
        if (
            is_one_row
            and not getattr(self, "device", None)
            and (mean := fitted.one_row(X)) is not None
        ):
            return mean if fitted.targets.is_flat else mean[None]
        return self._apply(lambda rows, _: (fitted.targets.shaped(fitted.mean(rows)),), X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        from sklearn.metrics import r2_score

        return self._scored(r2_score, X, y, sample_weight)

    def predict_interval(
        self, X: Any, coverage: float = 0.95, *, simultaneous: bool = False
    ) -> tuple[Array, Array]:
        """Return the lower and upper ends of an interval for a new observation at each row.

        They are the quantiles at (1 ± coverage) / 2, target by target. With ``simultaneous``, the
        band holds all the targets of a row at once, such as a whole curve.
        """
        check_flag("simultaneous", simultaneous)
        lower, upper = _shaped(self, interval_of(self, coverage, simultaneous), X)
        return lower, upper

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Return the quantiles of a new observation at each row. They never cross.

        ``quantiles`` lists levels in (0, 1). The shape is (n_rows, n_levels), or
        (n_rows, n_targets, n_levels) if y had columns.
        """
        answer = quantiles_of(self, checked_levels("quantiles", quantiles))
        return _shaped(self, lambda *rows: (np.stack(answer(*rows), axis=-1),), X)[0]

    def sample(
        self, X: Any, n_samples: int = 100, noise: bool = True, random_state: Any = 0
    ) -> Array:
        """Return joint draws at the rows, of shape (n_rows, [n_targets,] n_samples).

        Parameters
        ----------
        X : array or data frame
        n_samples : int, default=100
        noise : bool, default=True
            True draws new observations, which follow `predict_quantiles`. False draws the mean
            response: each draw is one function that the data allow.
        random_state : int, Generator, RandomState or None, default=0
        """
        check_integer("n_samples", n_samples, 1)
        check_flag("noise", noise)
        fitted, rng, calibrate = _spread_of(self), make_rng(random_state), _calibrates(self)

        def drawn(_: Any, rows: Array, cells: Any = None) -> tuple[Array]:
            refuse_overflow(fitted.deviation(rows))
            return (draws(fitted, rows, cells, n_samples, noise, calibrate, rng),)

        return _shaped(self, drawn, in_memory(X), is_joint=True)[0]

    def predict_gradient(self, X: Any) -> Any:
        """Return the derivative of the prediction by each column, in the columns' own units.

        The shape is (n_rows, n_columns), or (n_rows, n_targets, n_columns) if y had columns. A
        date counts in seconds, with its cycles included. A category, or a missing cell, gets NaN.
        """
        fitted: Fitted = self._state
        fitted.inputs.require_cells("A gradient")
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


def interval_of(model: BaseELM, coverage: float, is_simultaneous: bool = False) -> Answer:
    check_number("coverage", coverage, "(0, 1)")
    return _spread_of(model).interval(coverage, _calibrates(model), is_simultaneous)


def quantiles_of(model: BaseELM, levels: Array) -> Answer:
    return _spread_of(model).quantiles(levels, _calibrates(model))


def measured_at(fitted: Fitted, y: Any, n_rows: int) -> Array:
    """The targets of so many rows, with NaN where they were not measured."""
    if y is None:
        raise ValueError("y is None, but the measured values are needed.")
    if len(Y := fitted.targets.encode(in_memory(y), has_gaps=True)) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(Y)}.")
    return Y


def votes_of(model: Any) -> Answer:
    return model._solved_state.votes(_bars(model))


def _bars(model: Any) -> Array | None:
    """Each class's threshold. Above p for the event is below 1 - p for the other class."""
    if (threshold := _threshold(model)) is None:
        return None
    fitted = model._solved_state  # the early part has not counted the classes
    return np.where(np.arange(2) == _event_among(fitted, model.event), threshold, 1 - threshold)


def event_of(model: Any) -> Any:
    """The label that a fitted model's threshold is for. None if it has none, or is not ours."""
    if not isinstance(model, Classification) or model.threshold is None:
        return None
    return model.classes_.tolist()[_event_among(model._solved_state, model.event)]


def _event_among(fitted: Fitted, event: Any) -> int:
    """Its position among the two classes. The label may be given as text, in any case."""
    fitted.require_two_classes()
    if event is None:
        return fitted.rare_class
    labels = fitted.targets.classes[0].tolist()
    if event in labels:
        return int(labels.index(event))
    if level_name(event).lower() not in (names := [level_name(label).lower() for label in labels]):
        raise ValueError(f"The event must be one of the classes {listing(labels)}; got {event!r}.")
    return names.index(level_name(event).lower())


def _threshold(model: Any) -> float | None:
    if model.threshold is not None:
        check_number("threshold", model.threshold, "(0, 1)")
    return model.threshold


def _spread_of(model: BaseELM) -> Fitted:
    return model._solved_state if _calibrates(model) else model._solved_state.uncalibrated


def _calibrates(model: BaseELM) -> bool:
    check_flag("calibrate", calibrate := getattr(model, "calibrate", True))
    return calibrate


def _shaped(model: BaseELM, answer: Answer, X: Any, is_joint: bool = False) -> tuple[Any, ...]:
    targets = model._state.targets
    return model._apply(lambda *rows: tuple(map(targets.shaped, answer(NUMPY, *rows))), X, is_joint)


class BayesianRegression(Regression):
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return predictions, and if asked their standard deviations, noise included."""
        if return_std:
            return _shaped(self, _spread_of(self).mean_and_deviation, X)
        return super().predict(X)


@dataclass(eq=False, repr=False, kw_only=True)
class Classification(ClassifierMixin, BaseELM):  # type: ignore[misc]
    """Regression on one-hot targets; the largest score wins.

    Parameters
    ----------
    class_weight : "balanced" or dict of label to weight, optional
        Factors on the rows' weights. "balanced" gives each class of the first batch an equal
        total. The probabilities are then those of the weighted rows.
    threshold : float in (0, 1), optional
        For two classes: predict the rare one wherever its probability is above this. If each has
        at least 40% of the rows, that is the later one in ``classes_``, such as 1, True or "yes".
    event : label, optional
        The class that ``threshold`` is for, if not that one.
    """

    class_weight: str | dict[Any, float] | None = None
    threshold: float | None = None
    event: Any = None

    _target_kind = Labels

    def _check_fitted(self, fitted: Fitted) -> None:
        super()._check_fitted(fitted)
        if len(fitted.targets.order) > 1 and self.threshold:  # a second class may come later
            fitted.require_two_classes()
            _event_among(fitted, self.event)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_class_weight(self.class_weight)
        _threshold(self)
        if not getattr(self, "calibrate", True):
            warn(
                "calibrate=False has no effect on a classifier: its probabilities are always "
                "calibrated.",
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

        return self._partial_fit(X, y, sample_weight, forgetting, classes)

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of such arrays if y has several columns."""
        classes = list(map(read_only, self._predicting_state.targets.classes))
        return classes[0] if len(classes) == 1 else classes

    def predict(self, X: Any) -> Any:
        """Return each row's label: the most probable one, unless there is a ``threshold``."""
        # Without a threshold the largest score wins, which needs no calibration.
        fitted = self._predicting_state if _threshold(self) is None else self._solved_state
        votes = fitted.votes(_bars(self))

        def labels(rows: Array, cells: Any) -> tuple[Array]:
            return (fitted.targets.decode(map(refuse_overflow, votes(NUMPY, rows, cells))),)

        return self._apply(labels, X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all predicted rightly."""
        from sklearn.metrics import accuracy_score

        return self._scored(accuracy_score, X, y, sample_weight)

    def predict_proba(self, X: Any) -> Any:
        """Return probabilities in the order of ``classes_``; a list if y has several columns."""
        probabilities = self._solved_state.probabilities()
        results = self._apply(partial(probabilities, NUMPY), X)
        return results[0] if len(results) == 1 else list(results)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of ``predict_proba``."""
        chances = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, chances)) if isinstance(chances, list) else np.log(chances)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
