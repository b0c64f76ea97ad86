"""Calibration by time: how much less sure a model must be of later rows than of its own."""

from dataclasses import replace

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array
from stable_elm.evaluation.validate.outcomes import (
    HEADLINE_COVERAGE,
    ClassOutcome,
    FoldOutcomes,
    Outcome,
    RegressionOutcome,
    pooled,
)

_MOST = 100.0
_TEMPERATURES = np.geomspace(1, 20, 40)
_LEAST_GAIN = 2.0  # in the log likelihood, which one more parameter seldom gives by chance


def widening(outcomes: list[Outcome]) -> Array:
    """For each target, the factor on its intervals' widths, or the temperature of its classes."""
    return np.array(
        [_temperature(one) if isinstance(one, ClassOutcome) else _factor(one) for one in outcomes]
    )


def cross_widened(parts: FoldOutcomes) -> FoldOutcomes:
    """Each fold's intervals, widened as the other folds ask, so that their coverage is fair."""
    if len(parts) < 2:
        return parts
    return [
        list(map(_widened, part, widening(pooled(parts[:k] + parts[k + 1 :]))))
        for k, part in enumerate(parts)
    ]


def _factor(outcome: RegressionOutcome) -> float:
    if HEADLINE_COVERAGE not in outcome.intervals:
        return 1.0
    n, held = len(outcome.truth), outcome.coverage(HEADLINE_COVERAGE)
    if special.bdtr(round(n * held), n, HEADLINE_COVERAGE) > 0.05:  # short by chance at most
        return 1.0
    (lower, upper), errors = outcome.intervals[HEADLINE_COVERAGE], outcome.truth - outcome.predicted
    room = np.where(errors > 0, upper - outcome.predicted, outcome.predicted - lower)
    needed = np.abs(errors) / np.maximum(room, np.abs(errors) / _MOST + 1e-300)
    return float(max(np.quantile(needed, HEADLINE_COVERAGE, method="higher"), 1))


def _temperature(outcome: ClassOutcome) -> float:
    if len(outcome.chances) < 2:
        return 1.0
    logs = np.log(np.maximum(np.column_stack(list(outcome.chances.values())), 1e-12))
    is_true = outcome.truth[:, None] == np.array(list(outcome.chances))
    fits = np.array([special.log_softmax(logs / t, axis=1)[is_true].sum() for t in _TEMPERATURES])
    return float(_TEMPERATURES[fits.argmax()]) if fits.max() > fits[0] + _LEAST_GAIN else 1.0


def _widened(outcome: Outcome, factor: float) -> Outcome:
    if isinstance(outcome, ClassOutcome) or factor == 1:
        return outcome
    centre = outcome.predicted
    intervals = {
        level: (centre + factor * (lower - centre), centre + factor * (upper - centre))
        for level, (lower, upper) in outcome.intervals.items()
    }
    return replace(outcome, intervals=intervals)
