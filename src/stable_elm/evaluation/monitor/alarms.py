"""``monitor``."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.state import state_of
from stable_elm.data.domain.collinearity import APART
from stable_elm.data.domain.repeats import frozen_after, run_lengths
from stable_elm.dynamics.plant import Plant
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.evaluation.monitor import cusum
from stable_elm.evaluation.monitor.observed import Observed, ObservedInputs, ObservedOutput
from stable_elm.evaluation.monitor.observed_plants import of_plant
from stable_elm.evaluation.monitor.observed_tables import of_table_model

RECENT = 50  # measurements behind the running figures
_ROWS_BEYOND, _ROWS_UNLIKE, _MOST_BLANKS, _NEW_ODDS = 4, 20, 200, 10.0
# What a healthy model may miss, which is above its nominal share, and the odds that are looked for.
_INTERVAL_MISSES, _INTERVAL_ODDS = 0.07, 6.0
_CLASS_SLACK, _CLASS_ODDS = 0.03, 4.0


class Alarm(NamedTuple):
    is_on: Array  # in each row
    label: str | None  # of the input or output at fault
    reason: str


def monitor(model: Any, X: Any, y: Any = None) -> pa.Table:
    """Say, row by row, whether a model still fits a stream of rows in time order.

    The errors are judged by sequential tests (CUSUM), which raise a false alarm in about 1 steady
    stream of 1,000 rows in 100 if the model's intervals are right. A shift of 1.5 standard
    deviations takes about 11 measurements to show.

    Parameters
    ----------
    model : fitted regressor, classifier or plant model
    X : the model's inputs
        None for a series with no inputs.
    y : measured outputs, optional
        NaN means "not measured". Without y, the inputs alone are judged.

    Returns
    -------
    table
        ``bias`` is the mean of measured less predicted over the last 50 measurements, and
        ``coverage`` the share of them within their 95% intervals; for a classifier, the share whose
        likeliest class was right. With several outputs, both come for each, after its name.
        ``outside`` marks inputs unlike the training rows. ``alarm`` is on while a test finds a
        shift, too many misses, a new category, inputs that part company, or an input that is
        frozen, missing or outside its range, and ``reason`` says which.
    """
    if isinstance(model, Plant):
        stream = of_plant(state_of(model), X, y)
    else:
        stream = of_table_model(single_estimator(model, "monitor"), X, y)
    return as_table(stream, alarms_of(stream))


def alarms_of(stream: Observed) -> list[Alarm]:
    """Those that are on in some row."""
    inputs, outputs = stream
    if not len(inputs.outside):
        raise ValueError("There are no rows to monitor.")
    by_output = (_output_alarms(output, len(outputs)) for output in outputs)
    return [alarm for alarm in chain(_input_alarms(inputs), *by_output) if alarm.is_on.any()]


def as_table(stream: Observed, alarms: list[Alarm]) -> pa.Table:
    (inputs, outputs), columns = stream, {}
    for output in outputs:
        for name, values in (("bias", output.error), ("coverage", 1 - output.is_missed)):
            name = f"{output.label}_{name}" if len(outputs) > 1 else name
            columns[name] = pa.array(running_mean(values), from_pandas=True)
    reasons = np.full(len(inputs.outside), "", object)
    for alarm in alarms:
        reasons[alarm.is_on] = [
            f"{reason} {alarm.reason}".lstrip() for reason in reasons[alarm.is_on]
        ]
    verdict = {
        "outside": inputs.outside,
        "alarm": reasons != "",
        "reason": pa.array(reasons, pa.string()),
    }
    return pa.table(columns | verdict)


def running_mean(values: Array) -> Array:
    is_known = ~np.isnan(values)
    # Each window is summed by itself: a running sum would never recover from one huge value.
    sums, counts = np.convolve(np.r_[0, values[is_known]], np.ones(RECENT)), np.cumsum(is_known)
    return sums[counts] / np.where(counts, np.minimum(counts, RECENT), np.nan)


def _input_alarms(inputs: ObservedInputs) -> Iterator[Alarm]:
    for j, label in enumerate(inputs.labels):
        for is_on, fault in _faults_of(inputs, j):
            yield Alarm(is_on, label, f"Input {label!r} {fault}.")
    is_explained = (inputs.is_beyond | inputs.is_missing).any(axis=1) | inputs.is_echo
    if ties := inputs.ties:
        with np.errstate(all="ignore"):
            is_apart = (ties.scores(np.nan_to_num(inputs.values)) > APART) & ~is_explained[:, None]
        pairs: dict[frozenset[int], Array] = {}
        for j, partner, flags in zip(ties.tied, ties.partners, is_apart.T, strict=True):
            pair = frozenset((j, partner))
            pairs[pair] = pairs.get(pair, False) | flags
        for pair, flags in pairs.items():
            first, second = (inputs.labels[j] for j in sorted(pair))
            reason = f"Inputs {first!r} and {second!r} have parted company, unlike in training."
            yield Alarm(cusum.persists(flags, _ROWS_UNLIKE), first, reason)
        is_explained |= is_apart.any(axis=1)
    if inputs.is_new is not None:
        is_explained |= inputs.is_new.any(axis=1)
    is_unlike = cusum.persists(inputs.outside & ~is_explained, _ROWS_UNLIKE)
    yield Alarm(is_unlike, None, "The inputs are unlike the training rows.")


def _faults_of(inputs: ObservedInputs, j: int) -> Iterator[tuple[Array, str]]:
    if inputs.holds[j]:
        limit = frozen_after(inputs.holds)[j]
        is_frozen = run_lengths(inputs.values[:, [j]])[:, 0] > limit
        yield is_frozen, f"is frozen: it has kept one value for over {limit} rows"
    yield cusum.persists(inputs.is_beyond[:, j], _ROWS_BEYOND), "is outside its training range"
    is_missing = inputs.is_missing[:, j]
    if n_blanks := inputs.usual_blanks[j]:  # they may all have come in one run
        lengths = run_lengths(is_missing[:, None])[:, 0] * is_missing
        yield lengths > _ROWS_UNLIKE + min(n_blanks, _MOST_BLANKS), "is missing"
    else:
        yield cusum.persists(is_missing, _ROWS_BEYOND), "is missing"
    if inputs.is_new is not None and inputs.chance_of_new is not None and inputs.is_new[:, j].any():
        is_on = cusum.is_too_often(inputs.is_new[:, j], inputs.chance_of_new[j], _NEW_ODDS, 1)
        yield is_on, "has categories that the model never learned"


def _output_alarms(output: ObservedOutput, n_outputs: int) -> Iterator[Alarm]:
    def alarm(is_on: Array, fault: str) -> Alarm:
        return Alarm(is_on, output.label, f"Output {output.label!r} {fault}.")

    if output.chance_of_miss is not None:
        chance = output.chance_of_miss * (1 - _CLASS_SLACK) + _CLASS_SLACK
        is_on = cusum.is_too_often(output.is_missed, chance, _CLASS_ODDS, n_outputs)
        yield alarm(is_on, "is misclassified more often than its probabilities allow")
    if output.score is None:
        return
    time = output.correlation_time
    is_high, is_low = (cusum.has_risen(sign * output.score, n_outputs, time) for sign in (1, -1))
    yield alarm(is_high, "has shifted: it measures higher than predicted (bias)")
    yield alarm(is_low, "has shifted: it measures lower than predicted (bias)")
    is_missed = np.where(is_high | is_low, 0, output.is_missed)  # a shift is not told twice
    is_on = cusum.is_too_often(is_missed, _INTERVAL_MISSES, _INTERVAL_ODDS, n_outputs, time)
    yield alarm(is_on, "falls outside its 95% intervals too often")
