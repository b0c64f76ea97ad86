"""Sums that held in every run, such as the fractions of a recipe."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.models.fitted import Fitted

_FEWEST_RUNS, _MOST_TRIED_IN_ANY_ORDER = 5, 12
_ROUNDING = 0.03  # the sum's deviation, over its parts' mean deviation


Sums = Iterator[tuple[tuple[int, ...], float]]  # the smallest sets of columns, with their totals


def sums_in_training(fitted: Fitted) -> Sums:
    moments, seen = fitted.profile.moments, fitted.seen
    if moments is not None and moments.count >= _FEWEST_RUNS:
        at = np.array([span.start for span in fitted.inputs.spans])
        is_part = np.equal(fitted.inputs.kinds, "number") & (seen.low[at] >= 0)
        covariance = moments.matrix[np.ix_(at, at)] / moments.weight
        yield from _sums(moments.mean[at], covariance, is_part & ~seen.is_constant[at])


def sums_in(runs: Array) -> Sums:
    """Columns with blanks take no part."""
    if len(runs) >= _FEWEST_RUNS and runs.shape[1] > 1:
        is_part = (runs.min(axis=0) >= 0) & (np.ptp(runs, axis=0) > 0)
        yield from _sums(runs.mean(axis=0), np.cov(runs.T, bias=True), is_part)


def _sums(mean: Array, covariance: Array, is_part: Array) -> Sums:
    parts, taken = np.flatnonzero(is_part).tolist(), set[int]()
    for size in range(2, len(parts) + 1):
        neighbours = (tuple(parts[i : i + size]) for i in range(len(parts) - size + 1))
        for chosen in (
            combinations(parts, size) if len(parts) <= _MOST_TRIED_IN_ANY_ORDER else neighbours
        ):
            block = covariance[np.ix_(chosen, chosen)]
            slack = _ROUNDING * np.sqrt(block.diagonal()).mean()
            is_each_needed = np.sqrt(block.diagonal()).min() > slack
            if taken.isdisjoint(chosen) and is_each_needed and block.sum() < slack**2:
                taken.update(chosen)
                yield chosen, _roundest(mean[list(chosen)], np.sqrt(abs(block.sum())))


def _roundest(means: Array, deviation: float) -> float:
    roundings = (float(f"{means.sum():.{digits}g}") for digits in range(1, 18))
    return next(x for x in roundings if abs(x - means.sum()) <= deviation + 1e-12 * abs(x))
