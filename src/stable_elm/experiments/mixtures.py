"""Sums that held in every run, such as the fractions of a recipe."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.models.fitted import Fitted

_FEWEST_RUNS, _MOST_TRIED_IN_ANY_ORDER = 5, 12
_USUAL_SHARE = 0.8
_ROUNDING = 0.03  # the sum's deviation, over its parts' mean deviation


Sums = Iterator[tuple[tuple[int, ...], float]]  # the smallest sets of columns, with their totals


def sums_in_training(fitted: Fitted) -> Sums:
    moments, seen = fitted.profile.moments, fitted.seen
    if moments is not None and moments.count >= _FEWEST_RUNS:
        at = np.array([span.start for span in fitted.inputs.spans])
        is_part = np.equal(fitted.inputs.kinds, "number") & (seen.low[at] >= 0)
        covariance = moments.matrix[np.ix_(at, at)] / moments.weight
        taken = set[int]()
        for chosen in _subsets(is_part & ~seen.is_constant[at]):
            total = _total(moments.mean[at[list(chosen)]], covariance[np.ix_(chosen, chosen)])
            if total is not None and taken.isdisjoint(chosen):
                taken.update(chosen)
                yield chosen, total


def sums_in(runs: Array) -> Iterator[tuple[tuple[int, ...], float, Array]]:
    """Of a sheet, with the rows that break each: one thinned batch does not free a mixture.

    Columns with blanks take no part.
    """
    if len(runs) < _FEWEST_RUNS:
        return
    taken = set[int]()
    for chosen in _subsets((runs.min(axis=0) >= 0) & (np.ptp(runs, axis=0) > 0)):
        parts = runs[:, chosen]
        gaps = abs(parts.sum(axis=1) - np.median(parts.sum(axis=1)))
        is_usual = gaps <= 2 * _ROUNDING * parts.std(axis=0).mean()
        if taken.isdisjoint(chosen) and is_usual.sum() >= max(
            _USUAL_SHARE * len(runs), _FEWEST_RUNS
        ):
            total = _total(parts[is_usual].mean(axis=0), np.cov(parts[is_usual].T, bias=True))
            if total is not None:
                taken.update(chosen)
                yield chosen, total, np.flatnonzero(~is_usual)


def _subsets(is_part: Array) -> Iterator[tuple[int, ...]]:
    """The smallest first. Of many columns, only neighbours."""
    parts = np.flatnonzero(is_part).tolist()
    for size in range(2, len(parts) + 1):
        if len(parts) <= _MOST_TRIED_IN_ANY_ORDER:
            yield from combinations(parts, size)
        else:
            yield from (tuple(parts[i : i + size]) for i in range(len(parts) - size + 1))


def _total(means: Array, covariance: Array) -> float | None:
    """None unless each part varies, and their sum does not."""
    deviations = np.sqrt(covariance.diagonal())
    slack = _ROUNDING * deviations.mean()
    if deviations.min() > slack and covariance.sum() < slack**2:
        return _roundest(means, np.sqrt(abs(covariance.sum())))
    return None


def _roundest(means: Array, deviation: float) -> float:
    roundings = (float(f"{means.sum():.{digits}g}") for digits in range(1, 18))
    return next(x for x in roundings if abs(x - means.sum()) <= deviation + 1e-12 * abs(x))
