"""Tests of a model on later rows than those it learned, from which its `Drift` is measured."""

from collections.abc import Callable

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.warnings import suppress_warnings
from stable_elm.data.folds import time_splits
from stable_elm.data.targets import Labels
from stable_elm.models.calibration.drift import COVERAGE, Drift, interval_factor, temperature
from stable_elm.models.fitted import Fitted

_N_STRETCHES = 3
_FEWEST_FITTED = 15  # rows; on fewer, the model is too unlike the whole one


def drift_of(
    fit: Callable[[Rows], Fitted], rows: Rows, times: Array, column: int | None
) -> Drift | None:
    """None if later rows are predicted as well as the model claims."""
    splits = time_splits(times, _N_STRETCHES) if len(rows) and np.ptp(times) else []
    splits = [split for split in splits if len(split[0]) >= _FEWEST_FITTED]
    if not splits:
        return None
    answers = []
    with suppress_warnings():
        for earlier, later in splits:
            model, X = fit(rows[earlier]), rows.X[later]
            if is_classes := isinstance(model.targets, Labels):
                answers.append(model.probabilities()(NUMPY, X))
            else:
                answers.append((model.mean(X), *model.interval(COVERAGE, True)(NUMPY, X)))
    Y = np.vstack([rows.Y[later] for _, later in splits]).astype(float)
    pooled = [np.vstack(parts) for parts in zip(*answers, strict=True)]
    if is_classes:
        outputs = zip(model.targets.columns, pooled, strict=True)
        factors = np.array([temperature(Y[:, list(own)], chances) for own, chances in outputs])
    else:
        factors = np.array(list(map(interval_factor, Y.T, *(part.T for part in pooled))))
    horizon = (times.max() - times[splits[0][0]].max()) / len(splits)
    return Drift(factors, column, float(horizon)) if factors.max() > 1 else None
