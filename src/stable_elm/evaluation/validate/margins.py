"""95% confidence intervals for scores that rest on few rows, subjects or events."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from stable_elm._runtime.text import cell, heading
from stable_elm.evaluation.validate.outcomes import ClassOutcome, Outcome, RegressionOutcome

_FEW_ROWS, _FEW_EVENTS = 200, 100
_Z = 1.96
Interval = tuple[str, float, float]


def score_intervals(outcomes: list[Outcome], n_independent: int) -> list[dict[str, Any]]:
    """``n_independent`` counts the tested rows, or their groups."""
    return [
        {"target": outcome.target, "score": score, "lower": lower, "upper": upper}
        for outcome in outcomes
        for score, lower, upper in _intervals(outcome, min(n_independent, len(outcome.truth)))
    ]


def in_words(intervals: list[dict[str, Any]]) -> str:
    if not intervals:
        return ""
    is_one_target = len({row["target"] for row in intervals}) == 1
    parts = [
        f"{heading(row['score'])}{'' if is_one_target else ' of ' + repr(row['target'])} "
        + " to ".join(cell(row["score"], row[end]) for end in ("lower", "upper"))
        for row in intervals[:6]
    ]
    return f"These figures rest on few cases. With 95% confidence: {'; '.join(parts)}."


def _intervals(outcome: Outcome, n: int) -> Iterator[Interval]:
    if isinstance(outcome, ClassOutcome):
        yield from _of_classes(outcome, n)
    elif 1 < n < _FEW_ROWS:
        yield _of_error(outcome, n)
        if "coverage" in (scores := outcome.scores()):
            yield "coverage", *_wilson(scores["coverage"], n)


def _of_error(outcome: RegressionOutcome, n: int) -> Interval:
    """By the χ² distribution, with fewer degrees of freedom where the errors have long tails."""
    squares = ((outcome.predicted - outcome.truth) / (outcome.error or 1.0)) ** 2
    freedom = 2 * n / max(squares.var(), 2.0)
    lower, upper = outcome.error * np.sqrt(freedom / special.chdtri(freedom, [0.025, 0.975]))
    return "rmse", float(lower), float(upper)


def _of_classes(outcome: ClassOutcome, n: int) -> Iterator[Interval]:
    scores = outcome.scores()
    n_events = n * float(np.mean(outcome.truth == outcome.rare_class))
    if n < _FEW_ROWS:
        yield "accuracy", *_wilson(scores["accuracy"], n)
    if 0 < n_events < _FEW_EVENTS:
        yield "recall", *_wilson(scores["recall"], n_events)
        if "auc" in scores and len(outcome.chances) == 2:
            yield "auc", *_of_area(scores["auc"], n_events, n - n_events)


def _wilson(share: float, n: float) -> tuple[float, float]:
    centre, scale = share + _Z**2 / (2 * n), 1 + _Z**2 / n
    margin = _Z * np.sqrt(max(share * (1 - share), 0) / n + _Z**2 / (4 * n**2))
    return float(max(centre - margin, 0) / scale), float(min((centre + margin) / scale, 1))


def _of_area(area: float, n_events: float, n_others: float) -> tuple[float, float]:
    """Wilson's interval, for the number of trials that has Hanley and McNeil's variance."""
    factor = 1 + (n_events - 1) * (1 - area) / (2 - area) + (n_others - 1) * area / (1 + area)
    return _wilson(area, n_events * n_others / max(factor, 1))
