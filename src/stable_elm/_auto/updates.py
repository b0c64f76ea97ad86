"""AutoELM's later batches, in which gross errors are told from a new level."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stable_elm._auto.curves import CurvePredictor
from stable_elm._auto.predictor import AutoPredictor
from stable_elm._data.batch import Batch, NoRowsError
from stable_elm._data.gross_errors import Wild, by_target, without_faulty_curves
from stable_elm._data.wild_targets import (
    MOST_SHARE,
    share_a_cause,
    unexplained,
    without,
    without_real_zeros,
)
from stable_elm._numerics.arrays import Rows

_MOST_REFUSED_BATCHES = 2


def learn_without_outliers(
    predictors: Sequence[AutoPredictor], batch: Batch, wild: Wild
) -> tuple[AutoPredictor, ...]:
    if isinstance(predictors[0], CurvePredictor):
        return (predictors[0].learn(without_faulty_curves(batch, wild)),)
    return by_target(
        lambda column, own: _learn(predictors[column], column, batch, own), batch, wild
    )


def _learn(
    predictor: AutoPredictor, column: int, batch: Batch, wild: Rows
) -> tuple[AutoPredictor, Rows]:
    """The predictor with the batch learned, and the rows that it left out."""
    if len(wild) == 0 or _is_a_new_level(predictor, batch, wild):
        return predictor.learn(batch), wild[:0]
    median = float(np.median(predictor.known_targets))
    outliers = unexplained(without_real_zeros(wild), median, predictor)
    if len(outliers) == 0:
        return predictor.learn(batch), outliers
    try:
        predictor = predictor.learn(without(batch, column, outliers))
    except NoRowsError:
        predictor = replace(predictor, n_refused=predictor.n_refused + 1)
    return predictor.with_outliers(outliers), outliers


def _is_a_new_level(predictor: AutoPredictor, batch: Batch, wild: Rows) -> bool:
    """Whether far values are many, keep coming, share a cause, or were learned before."""
    known = predictor.known_targets
    reach = np.abs(known - np.median(known)).max()
    return bool(
        len(wild) > max(MOST_SHARE * batch.n_distinct, 1)
        or predictor.n_refused >= _MOST_REFUSED_BATCHES
        or share_a_cause(wild.X, batch.sample.X)
        or np.abs(wild.Y - np.median(known)).max() < 2 * reach
    )
