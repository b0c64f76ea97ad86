"""A stream of rows as `monitor` sees it, for every kind of model."""

from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.data.domain.collinearity import CollinearityCheck

COVERAGE = 0.95
RANGE_MARGIN = 0.25


@dataclass(frozen=True)
class ObservedInputs:
    labels: list[str]
    values: Array  # NaN where missing, and for columns that are not numbers
    holds: Array  # the longest run of one value in training; 0 where runs say nothing
    is_beyond: Array  # of each value: well outside its range
    is_missing: Array  # of each value
    usual_blanks: Array  # how many each input had in training
    outside: Array  # of each row
    is_echo: Array  # of each row: outside only for a bad value that its windows still hold
    ties: CollinearityCheck | None
    is_new: Array | None = None  # of each value: a category that was not learned
    chance_of_new: Array | None = None  # for each input, while nothing has changed


@dataclass(frozen=True)
class ObservedOutput:
    """Each array has NaN in the rows that cannot be judged."""

    label: str
    error: Array  # measured less predicted
    is_missed: Array  # by the interval, or by the likeliest class
    score: Array | None  # standard normal while the model is right
    chance_of_miss: Array | None = None  # of a class
    correlation_time: float = 1.0


Observed = tuple[ObservedInputs, list[ObservedOutput]]


def unjudged(label: str, n_rows: int) -> ObservedOutput:
    return ObservedOutput(label, np.full(n_rows, np.nan), np.full(n_rows, np.nan), None)
