"""What `monitor` sees of a regressor or a classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import suppress_warnings
from stable_elm.data.domain.collinearity import CollinearityCheck
from stable_elm.data.encoding.codes import UNSEEN
from stable_elm.data.targets import Labels
from stable_elm.estimators._base.base_elm import BaseELM, refuse_overflow
from stable_elm.estimators._base.tasks import interval_of, measured_at, quantiles_of
from stable_elm.evaluation.monitor.observed import (
    COVERAGE,
    RANGE_MARGIN,
    Observed,
    ObservedInputs,
    ObservedOutput,
    unjudged,
)
from stable_elm.experiments.quantity import target_labels
from stable_elm.io.frames import in_memory
from stable_elm.models.fitted import Fitted

_GRID = np.arange(-2.75, 2.8, 0.25)  # of normal scores
_FEW_VALUES, _LEAST_NEW = 12, 0.005


def of_table_model(model: BaseELM, X: Any, y: Any) -> Observed:
    fitted: Fitted = state_of(model)
    fitted.inputs.require_columns("monitor")
    cells, rows, _, is_novel = fitted.inputs.read(X, has_gaps=True)
    # With no encoder a blank has no prediction, but a dead input is there to be reported.
    is_dead = np.isnan(rows.sum(axis=1))
    rows = np.where(np.isnan(rows), fitted.seen.mean, rows)
    is_novel = is_novel | is_dead
    inputs, labels = _inputs(fitted, cells, rows, is_novel), target_labels(fitted.targets)
    if y is None:
        return inputs, [unjudged(label, len(rows)) for label in labels]
    if isinstance(fitted.targets, Labels):
        return inputs, _of_classes(fitted, rows, cells, in_memory(y), is_dead)
    truth, predicted = measured_at(fitted, y, len(rows)), refuse_overflow(fitted.mean(rows))
    lower, upper = interval_of(model, COVERAGE)(NUMPY, rows, cells)
    truth = np.where(is_dead[:, None], np.nan, truth)
    unknown = truth * 0
    is_missed = ((truth < lower) | (truth > upper)) + unknown
    with suppress_warnings():  # that few residuals cannot place the outermost quantiles
        quantiles = quantiles_of(model, ndtr(_GRID))(NUMPY, rows, cells)
    scores = _normal_scores(truth, quantiles) + unknown
    columns = zip(labels, (truth - predicted).T, is_missed.T, scores.T, strict=True)
    return inputs, [ObservedOutput(*column) for column in columns]


def _inputs(fitted: Fitted, cells: Array, rows: Array, is_novel: Any) -> ObservedInputs:
    inputs, seen, profile = fitted.inputs, fitted.seen, fitted.profile
    firsts, kinds = np.array([span.start for span in inputs.spans]), np.array(inputs.kinds)
    is_number = kinds == "number"
    is_beyond = fitted.known_range.is_beyond(rows, RANGE_MARGIN)[:, firsts] & (
        is_number | (kinds == "date")
    )
    is_switch = profile.is_whole & (seen.high - seen.low < _FEW_VALUES)
    holds = (profile.holds * ~is_switch)[firsts] * is_number
    blanks, others = np.zeros((2, len(kinds)))
    for j, code in enumerate(inputs.encoding.columns if inputs.encoding else ()):
        shares = seen.mean[inputs.spans[j]][: code.width - code.n_tokens]
        blanks[j] = (
            0 if code.lacks_blanks else shares[-1] * seen.n_rows if code.flags_missing else 1
        )
        # By Good and Turing, new levels come as often as levels that were seen only once.
        n_rare = np.count_nonzero(shares * seen.n_rows < 1.5) + 1
        pooled = 1 - shares.sum() if not code.has_every_level else code.n_unmarked / seen.n_rows
        others[j] = np.clip(pooled + n_rare / seen.n_rows, _LEAST_NEW, 1)
    moments = profile.moments and replace(
        profile.moments,
        mean=profile.moments.mean[firsts],
        matrix=profile.moments.matrix[np.ix_(firsts, firsts)],
    )
    return ObservedInputs(
        inputs.labels,
        np.where(is_number, cells, np.nan),
        holds,
        is_beyond,
        np.isnan(cells),
        blanks,
        fitted.outside()(NUMPY, rows)[0][:, 0] | is_novel,
        np.zeros(len(rows), bool),
        CollinearityCheck.of(moments, np.flatnonzero(is_number)),
        (cells == UNSEEN) & (kinds == "category"),
        others,
    )


def _normal_scores(truth: Array, quantiles: tuple[Array, ...]) -> Array:
    """E(Z | a < Z < b), for the quantiles that enclose each value. It suits skew and ties."""
    edges = np.r_[-np.inf, _GRID, np.inf]
    a = edges[sum(quantile < truth for quantile in quantiles)]
    b = edges[1 + sum(quantile <= truth for quantile in quantiles)]
    return (np.exp(-(a**2) / 2) - np.exp(-(b**2) / 2)) / np.sqrt(2 * np.pi) / (ndtr(b) - ndtr(a))


def _of_classes(
    fitted: Fitted, rows: Array, cells: Array, y: Any, is_dead: Array
) -> list[ObservedOutput]:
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
        is_known = np.array([label is not None for label in truth]) & ~is_dead
        is_missed = np.where(is_known, classes[chances.argmax(axis=1)] != truth, np.nan)
        observed.append(
            ObservedOutput(label, is_missed * np.nan, is_missed, None, 1 - chances.max(axis=1))
        )
    return observed
