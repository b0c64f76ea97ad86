"""A model's predictions beside the truth, and their scores."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm.tables.encode.frames import as_frame, in_memory

HEADLINE_COVERAGE = 0.95
COVERAGES = (0.5, 0.6, 0.7, 0.8, 0.9, HEADLINE_COVERAGE)
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class RegressionOutcome:
    target: str
    truth: Array
    predicted: Array
    intervals: dict[float, tuple[Array, Array]]

    error_name = "rmse"

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        def ends(level: float, side: int) -> Array:
            return np.concatenate([part.intervals[level][side] for part in parts])

        return cls(
            parts[0].target,
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            {level: (ends(level, 0), ends(level, 1)) for level in parts[0].intervals},
        )

    @property
    def error(self) -> float:
        return root_mean_square(self.predicted - self.truth)

    def coverage(self, level: float) -> float:
        lower, upper = self.intervals[level]
        return float(np.mean((lower <= self.truth) & (self.truth <= upper)))

    def scores(self) -> dict[str, float]:
        scores = {"rmse": self.error, "mae": float(np.abs(self.predicted - self.truth).mean())}
        if spread := root_mean_square(self.truth - self.truth.mean()):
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

    error_name = "error_rate"

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(
            parts[0].target, *map(joined, ("truth", "predicted", "confidence", "chance_of_truth"))
        )

    @property
    def error(self) -> float:
        return float(np.mean(self.predicted != self.truth))

    def scores(self) -> dict[str, float]:
        scores = {"accuracy": 1 - self.error}
        if self.chance_of_truth is not None:
            scores["log_loss"] = float(
                -np.log(np.maximum(self.chance_of_truth, _LEAST_PROBABILITY)).mean()
            )
        return scores


Outcome = RegressionOutcome | ClassOutcome


def target_columns(y: Any) -> dict[str, Array]:
    y = in_memory(y)
    if (frame := as_frame(y)) is not None:
        return {str(column.name): column.to_numpy() for column in frame.iter_columns()}
    array = np.asarray(y)
    if array.ndim == 1:
        return {str(getattr(y, "name", None) or "y"): array}
    return {f"y{j}": column for j, column in enumerate(array.T)}


def outcomes_of(
    model: Any, X: Any, y: Any, coverages: tuple[float, ...] = COVERAGES
) -> list[Outcome]:
    """One outcome per target, for any fitted scikit-learn regressor or classifier."""
    truths = target_columns(y)

    def columns(values: Any) -> Array:
        return np.asarray(values).reshape(-1, len(truths)).T

    predicted = columns(model.predict(X))
    if is_classifier(model):
        return list(_class_outcomes(model, X, truths, predicted))
    intervals = {}
    for level in coverages if hasattr(model, "predict_interval") else ():
        with warnings.catch_warnings():  # the coverage achieved is what is being measured
            warnings.filterwarnings("ignore", "A calibrated")
            intervals[level] = list(
                zip(*map(columns, model.predict_interval(X, level)), strict=True)
            )
    return [
        RegressionOutcome(
            name, truth.astype(float), predicted[j], {c: ends[j] for c, ends in intervals.items()}
        )
        for j, (name, truth) in enumerate(truths.items())
    ]


def _class_outcomes(
    model: Any, X: Any, truths: dict[str, Array], predicted: Array
) -> list[ClassOutcome]:
    pairs: Any = [None] * len(truths)
    if hasattr(model, "predict_proba"):
        chances, classes = model.predict_proba(X), model.classes_
        pairs = (
            list(zip(chances, classes, strict=True)) if len(truths) > 1 else [(chances, classes)]
        )
    outcomes = []
    for (name, truth), guess, pair in zip(truths.items(), predicted, pairs, strict=True):
        confidence = of_truth = None
        if pair is not None:  # a class that the model never saw has probability 0
            confidence, of_truth = (
                pair[0].max(axis=1),
                (pair[0] * (pair[1] == truth[:, None])).sum(axis=1),
            )
        outcomes.append(ClassOutcome(name, truth, guess, confidence, of_truth))
    return outcomes


def pooled(parts: list[list[Outcome]]) -> list[Outcome]:
    """From outcomes by part and target, to outcomes by target."""
    return [type(own[0]).pooled(list(own)) for own in zip(*parts, strict=True)]


def score_rows(results: dict[str, list[Outcome]]) -> list[dict[str, Any]]:
    """A table of scores, target by target, from each model's outcomes."""
    return [
        {"target": outcome.target, "model": name, **outcome.scores()}
        for own in zip(*results.values(), strict=True)
        for name, outcome in zip(results, own, strict=True)
    ]
