"""A model's predictions beside the truth, and their scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import CoverageWarning, suppress_warnings
from stable_elm.data.targets import RARE_SHARE, respelled, target_columns
from stable_elm.estimators._base.tasks import event_of
from stable_elm.evaluation.validate.events import Costs, Events

HEADLINE_COVERAGE = 0.95
COVERAGES = (0.5, 0.6, 0.7, 0.8, 0.9, HEADLINE_COVERAGE)
_MOST_CLASSES_KEPT = 40
_LEAST_PROBABILITY = 1e-4


def _joined(parts: list[Any], name: str) -> Any:
    arrays = [getattr(part, name) for part in parts]
    return None if arrays[0] is None else np.concatenate(arrays)


def _taken(outcome: Any, at: Array, **others: Any) -> Any:
    fields = {name: value for name, value in vars(outcome).items() if isinstance(value, np.ndarray)}
    return replace(outcome, **{name: rows[at] for name, rows in fields.items()}, **others)


def _rms(values: Array, weights: Array | None) -> float:
    return root_mean_square(
        values if weights is None else values * np.sqrt(weights / weights.mean())
    )


@dataclass(frozen=True)
class RegressionOutcome:
    target: str
    truth: Array
    predicted: Array
    intervals: dict[float, tuple[Array, Array]]
    weights: Array | None = None

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        def ends(level: float, side: int) -> Array:
            return np.concatenate([part.intervals[level][side] for part in parts])

        return cls(
            parts[0].target,
            _joined(parts, "truth"),
            _joined(parts, "predicted"),
            {level: (ends(level, 0), ends(level, 1)) for level in parts[0].intervals},
            _joined(parts, "weights"),
        )

    def take(self, at: Array) -> Self:
        intervals = {level: (low[at], high[at]) for level, (low, high) in self.intervals.items()}
        return _taken(self, at, intervals=intervals)

    @property
    def misses(self) -> Array:
        """Each row's part in the error."""
        return ((self.predicted - self.truth) / (self.error or 1.0)) ** 2

    @property
    def error(self) -> float:
        return _rms(self.predicted - self.truth, self.weights)

    @property
    def bias(self) -> float:
        """Positive where the predictions run low, as in `monitor`."""
        return float(np.average(self.truth - self.predicted, weights=self.weights))

    @property
    def loss(self) -> float:
        return self.error

    def coverage(self, level: float) -> float:
        lower, upper = self.intervals[level]
        return float(
            np.average((lower <= self.truth) & (self.truth <= upper), weights=self.weights)
        )

    def errors(self) -> dict[str, float]:
        """The scores that make sense for any part of the rows."""
        return {name: score for name, score in self.scores().items() if name != "r2"}

    def scores(self) -> dict[str, float]:
        mae = float(np.average(np.abs(self.predicted - self.truth), weights=self.weights))
        scores = {"rmse": self.error, "mae": mae, "bias": self.bias}
        if spread := _rms(self.truth - np.average(self.truth, weights=self.weights), self.weights):
            scores["r2"] = 1 - (self.error / spread) ** 2
        if HEADLINE_COVERAGE in self.intervals:
            scores["coverage"] = self.coverage(HEADLINE_COVERAGE)
        return scores


@dataclass(frozen=True)
class ClassOutcome:
    target: str
    truth: Array
    predicted: Array
    confidence: Array | None  # probability given to the predicted class
    chance_of_truth: Array | None
    chances: dict[Any, Array]  # by class; none where there are very many
    weights: Array | None = None
    event: Any = None  # the class that the model's threshold is for, which may be common here

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        chances = {
            label: np.concatenate([p.chances.get(label, np.zeros(len(p.truth))) for p in parts])
            for label in dict.fromkeys(label for part in parts for label in part.chances)
        }
        return cls(
            parts[0].target,
            _joined(parts, "truth"),
            _joined(parts, "predicted"),
            _joined(parts, "confidence"),
            _joined(parts, "chance_of_truth"),
            chances if all(part.chances for part in parts) else {},
            _joined(parts, "weights"),
            parts[-1].event,
        )

    def take(self, at: Array) -> Self:
        return _taken(self, at, chances={label: p[at] for label, p in self.chances.items()})

    @property
    def misses(self) -> Array:
        return np.asarray(self.predicted != self.truth, float)

    @property
    def error(self) -> float:
        return float(np.average(self.misses, weights=self.weights))

    @property
    def loss(self) -> float:
        """Unlike the share of wrong labels, this can tell of a rare class."""
        if self.chance_of_truth is None:
            return self.error
        losses = -np.log(np.maximum(self.chance_of_truth, _LEAST_PROBABILITY))
        return float(np.average(losses, weights=self.weights))

    @cached_property
    def _by_class(self) -> tuple[list[Any], Array, Array]:
        """The classes that occur, their weights, and their recalls."""
        classes, class_of = np.unique(self.truth, return_inverse=True)
        weights = np.ones(len(class_of)) if self.weights is None else self.weights
        totals = np.bincount(class_of, weights)
        n_right = np.bincount(class_of, weights * (self.predicted == self.truth))[totals > 0]
        return classes[totals > 0].tolist(), totals[totals > 0], n_right / totals[totals > 0]

    @property
    def rare_class(self) -> Any:
        """The rarest; of two that are about even, the later."""
        if self.event is not None:
            return self.event
        classes, totals, _ = self._by_class
        is_even = len(classes) == 2 and totals.min() >= RARE_SHARE * totals.sum()
        return classes[1 if is_even else np.argmin(totals)]

    def errors(self) -> dict[str, float]:
        """The scores that make sense for any part of the rows."""
        loss = {} if self.chance_of_truth is None else {"log_loss": self.loss}
        return {"accuracy": 1 - self.error} | loss

    def scores(self) -> dict[str, float]:
        """AUC is the mean over the classes, each against the rest."""
        from sklearn.metrics import roc_auc_score

        classes, _, recalls = self._by_class
        scores = self.errors() | {"balanced_accuracy": float(recalls.mean())}
        if self.rare_class in classes:
            scores["recall"] = float(recalls[classes.index(self.rare_class)])
        if self.chances and len(classes) > 1:
            areas = [
                roc_auc_score(
                    self.truth == label, self.chances_of(label), sample_weight=self.weights
                )
                for label in classes
            ]
            scores["auc"] = float(np.mean(areas))
        return scores

    def chances_of(self, label: Any) -> Array:
        return self.chances.get(label, np.zeros(len(self.truth)))


Outcome = RegressionOutcome | ClassOutcome
FoldOutcomes = list[list[Outcome]]  # by fold or chunk, and then by target


def outcomes_of(
    model: Any,
    X: Any,
    y: Any,
    coverages: tuple[float, ...] = COVERAGES,
    weights: Array | None = None,
) -> list[Outcome]:
    """One outcome per target, for any fitted scikit-learn regressor or classifier."""
    truths = target_columns(y)

    def columns(values: Any) -> Array:
        return np.asarray(values).reshape(-1, len(truths)).T

    predicted = columns(model.predict(X))
    if is_classifier(model):
        return list(_class_outcomes(model, X, truths, predicted, weights))
    intervals = {}
    model, X = _last_step(model, X) if coverages else (model, X)
    for level in coverages if hasattr(model, "predict_interval") else ():
        with suppress_warnings(CoverageWarning):  # the coverage achieved is what is being measured
            intervals[level] = list(
                zip(*map(columns, model.predict_interval(X, level)), strict=True)
            )
    return [
        RegressionOutcome(
            name,
            truth.astype(float),
            predicted[j],
            {c: ends[j] for c, ends in intervals.items()},
            weights,
        )
        for j, (name, truth) in enumerate(truths.items())
    ]


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """With its inputs. A pipeline or a search does not forward ``predict_interval``."""
    if isinstance(model, Pipeline):
        return _last_step(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return _last_step(model.best_estimator_, X) if hasattr(model, "best_estimator_") else (model, X)


def _class_outcomes(
    model: Any, X: Any, truths: dict[str, Array], predicted: Array, weights: Array | None
) -> list[ClassOutcome]:
    pairs: Any = [None] * len(truths)
    if hasattr(model, "predict_proba"):
        chances, classes = model.predict_proba(X), model.classes_
        pairs = (
            list(zip(chances, classes, strict=True)) if len(truths) > 1 else [(chances, classes)]
        )
    outcomes, event = [], event_of(model)
    for (name, truth), guess, pair in zip(truths.items(), predicted, pairs, strict=True):
        confidence, of_truth, by_class = None, None, {}
        truth = truth if pair is None else respelled(truth, pair[1])
        if pair is not None:  # a class that the model never saw has probability 0
            confidence, of_truth = (
                (pair[0] * (pair[1] == labels[:, None])).sum(axis=1) for labels in (guess, truth)
            )
            if len(pair[1]) <= _MOST_CLASSES_KEPT:
                by_class = dict(zip(pair[1].tolist(), pair[0].T, strict=True))
        outcomes.append(
            ClassOutcome(name, truth, guess, confidence, of_truth, by_class, weights, event)
        )
    return outcomes


def pooled(parts: FoldOutcomes) -> list[Outcome]:
    """From outcomes by part and target, to outcomes by target."""
    return [type(pieces[0]).pooled(list(pieces)) for pieces in zip(*parts, strict=True)]


def score_rows(results: dict[str, list[Outcome]], costs: Costs | None) -> list[dict[str, Any]]:
    """A table of scores, target by target, from each model's outcomes."""
    rows = []
    for by_model in zip(*results.values(), strict=True):
        first = Events.of(by_model[0], bool(costs))
        for name, outcome in zip(results, by_model, strict=True):
            events = first and Events.of(outcome, is_asked=True)
            counts = events.scaled_to(first).scores(costs) if first and events else {}
            rows.append({"target": outcome.target, "model": name, **counts, **outcome.scores()})
    return rows
