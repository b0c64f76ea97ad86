"""What `monitor` sees of a regressor or a classifier."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from stable_elm._data.targets import Labels
from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.state import state_of
from stable_elm.decisions.quantity import target_labels
from stable_elm.estimators.base import BaseELM, refuse_overflow
from stable_elm.estimators.tasks import interval_of, measured_at, quantiles_of
from stable_elm.monitoring.observed import (
    COVERAGE,
    RANGE_MARGIN,
    Observed,
    ObservedInputs,
    ObservedOutput,
    unjudged,
)
from stable_elm.tables.encode.frames import in_memory

_GRID = np.arange(-2.75, 2.8, 0.25)  # of normal scores


def of_table_model(model: BaseELM, X: Any, y: Any) -> Observed:
    fitted: Fitted = state_of(model)
    fitted.inputs.require_columns("monitor")
    cells, rows, _, is_novel = fitted.inputs.read(X)
    firsts, kinds = [span.start for span in fitted.inputs.spans], np.array(fitted.inputs.kinds)
    is_known = np.isin(kinds, ("number", "date"))
    is_beyond = np.zeros(cells.shape, bool)
    is_beyond[:, is_known] = fitted.seen.outside(rows, RANGE_MARGIN)[:, np.array(firsts)[is_known]]
    holds = None
    if fitted.profile.n_rows:
        holds = np.zeros(len(kinds), int)
        holds[kinds == "number"] = fitted.profile.holds[np.array(firsts)[kinds == "number"]]
    codes = fitted.inputs.encoding.columns if fitted.inputs.encoding else ()
    was_whole = np.array([code.lacks_blanks for code in codes] or True)
    inputs = ObservedInputs(
        fitted.inputs.labels,
        np.where(kinds == "number", cells, np.nan),
        holds,
        is_beyond,
        np.isnan(cells) & was_whole,
        fitted.outside()(NUMPY, rows)[0][:, 0] | is_novel,
    )
    labels = target_labels(fitted.targets)
    if y is None:
        return inputs, [unjudged(label, len(rows)) for label in labels]
    if isinstance(fitted.targets, Labels):
        return inputs, _of_classes(fitted, rows, cells, in_memory(y))
    truth, predicted = measured_at(fitted, y, len(rows)), refuse_overflow(fitted.mean(rows))
    lower, upper = interval_of(model, COVERAGE)(NUMPY, rows, cells)
    unknown = truth * 0
    is_missed = ((truth < lower) | (truth > upper)) + unknown
    scores = _normal_scores(truth, quantiles_of(model, ndtr(_GRID))(NUMPY, rows, cells)) + unknown
    columns = zip(labels, (truth - predicted).T, is_missed.T, scores.T, strict=True)
    return inputs, [ObservedOutput(*column) for column in columns]


def _normal_scores(truth: Array, quantiles: tuple[Array, ...]) -> Array:
    """E(Z | a < Z < b), for the quantiles that enclose each value. It suits skew and ties."""
    edges = np.r_[-np.inf, _GRID, np.inf]
    a = edges[sum(quantile < truth for quantile in quantiles)]
    b = edges[1 + sum(quantile <= truth for quantile in quantiles)]
    return (np.exp(-(a**2) / 2) - np.exp(-(b**2) / 2)) / np.sqrt(2 * np.pi) / (ndtr(b) - ndtr(a))


def _of_classes(fitted: Fitted, rows: Array, cells: Array, y: Any) -> list[ObservedOutput]:
    """A class that the model has never seen is a miss."""
    known, observed = fitted.targets, []
    truths = known.read(y)
    by_target = zip(
        target_labels(known),
        known.classes,
        fitted.probabilities()(NUMPY, rows, cells),
        truths,
        strict=True,
    )
    for label, classes, chances, truth in by_target:
        if len(truth) != len(rows):
            raise ValueError(f"X has {len(rows)} rows, but y has {len(truth)}.")
        is_known = np.array([label is not None for label in truth])
        is_missed = np.where(is_known, classes[chances.argmax(axis=1)] != truth, np.nan)
        observed.append(
            ObservedOutput(label, is_missed * np.nan, is_missed, None, 1 - chances.max(axis=1))
        )
    return observed
