"""Whether a controller moved an input, and what that leaves to be learned of the plant.

A controller's input is a function of the outputs up to the same sample. A model that may use that
input at once learns the controller's inverse instead of the plant. And if nothing else moved the
input, no model can tell the two apart.

    Outputs explain the input               Result
    exactly, with integral action           a refusal, since no plant's inverse is like that
    to rounding, or by a gain alone         unknown gains, since a plant with no lag looks the same
    in part, or between set points' moves   no effect within the sample
"""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.records.record import Channels, Record
from stable_elm.dynamics.records.regressions import adds_to, lags_of, left_by, variance_left

_LAGS, _OWN_LAGS, _MOST_SAMPLES = 6, 30, 5000
_NO_OTHER_CAUSE = 0.02  # the share of an input's surprises that the outputs leave unexplained
_FEWEST_FOR_A_CONTROLLER = 10  # samples for each coefficient
_QUIET_SHARE = 0.9  # of the samples, in which no set point moves
_FEWEST_POSITIONS = 5
_CLEARLY = 4  # one variance over another
_BEYOND_CHANCE = 1e-4


def _is_testable(record: Record) -> bool:
    fewest = _FEWEST_FOR_A_CONTROLLER * (_LAGS + 1) * record.y.shape[1]
    return len(record.y) >= fewest and not record.has_gaps


def _may_be_controlled(record: Record) -> dict[int, Array]:
    """By position, the inputs that were not stepped. A rounded controller holds, but creeps."""
    if not _is_testable(record):
        return {}
    inputs = {}
    for j, u in enumerate(record.u[-_MOST_SAMPLES:].T):
        moves = abs(np.diff(u))
        if len(np.unique(u)) >= _FEWEST_POSITIONS and (
            np.median(moves) > 0 or np.median(moves[moves > 0]) < 1.5 * count_of(u)
        ):
            inputs[j] = u
    return inputs


def count_of(signal: Array) -> float:
    """The step to which it was rounded."""
    return float(np.diff(np.unique(signal)).min(initial=np.ptp(signal)))


def refuse_pure_feedback(record: Record, channels: Channels) -> None:
    """Integral action needs the outputs' levels, and a plant's inverse only their changes.

    A smooth input is told by its own past, and by the outputs only through that.
    """
    for j, u in _may_be_controlled(record).items():
        y, moves = record.y[-len(u) :], np.diff(u, prepend=u[0])
        causes = (
            lags_of(y, _LAGS, 0),
            lags_of(np.diff(y, axis=0), _LAGS - 1, 0),
            lags_of(moves, _LAGS),
        )
        by_levels, *by_others = (variance_left(moves[_LAGS:], X) / moves.var() for X in causes)
        is_explained = np.median(abs(moves)) and by_levels < _NO_OTHER_CAUSE
        if is_explained and min(by_others) > max(_CLEARLY * by_levels, 1e-6):
            raise ValueError(
                f"{channels.input_labels[j]!r} moves only by feedback from the outputs, so the "
                "record shows the controller and not the plant. Run a test that steps the set "
                "point, or that steps this input with the loop in manual."
            )


def hidden_by_feedback(record: Record) -> Array:
    """For each input, whether it is an output times a gain, or a rounded controller's."""
    is_hidden = np.zeros(record.u.shape[1], bool)
    for j, u in _may_be_controlled(record).items():
        y, now = record.y[-len(u) :], u[_LAGS:]
        surprise, lagged = variance_left(now, lags_of(u, _LAGS)), lags_of(y, _LAGS, 0)
        of_outputs = min(count_of(column) / (column.std() or 1) for column in y.T) * u.std()
        rounding = 1.5 * (count_of(u) ** 2 + of_outputs**2) / 12
        # A historian may log the valve a sample after the measurement that moved it.
        by_gain = min(variance_left(now, lagged[:, at : at + y.shape[1]]) for at in (0, y.shape[1]))
        summed = np.c_[np.cumsum(y, axis=0), np.arange(len(y))][_LAGS:]
        by_integral, by_lags = variance_left(now, lagged, summed), variance_left(now, lagged)
        left = min(by_gain, by_integral if 2 * by_integral < by_lags else np.inf)
        is_hidden[j] = left < min(2.5 * _NO_OTHER_CAUSE * surprise + rounding, 0.7 * surprise)
    return is_hidden


def fed_back(record: Record) -> Array:
    """For each input, whether a controller moved it, as well as something else."""
    flags, y = np.zeros(record.u.shape[1], bool), record.y[-_MOST_SAMPLES:]
    if _is_testable(record):
        flags[:] = [_follows_the_past(u, y) for u in record.u[-_MOST_SAMPLES:].T]
    for j, u in _may_be_controlled(record).items():
        flags[j] |= _has_set_points(u, y)
    return flags


def _has_set_points(u: Array, y: Array) -> bool:
    """Whether the outputs explain the input in most samples, and by no means in a few.

    Under integral action a set point's move shows in just two of the input's second differences.
    """
    turns, changes = np.diff(u, 2), lags_of(np.diff(y, axis=0)[1:], _LAGS, 0)
    target, own = turns[_LAGS:], lags_of(turns, _LAGS)
    misses = left_by(target, changes)[0] ** 2
    is_quiet = misses <= np.quantile(misses, _QUIET_SHARE)
    left, by_past = (variance_left(target[is_quiet], X[is_quiet]) for X in (changes, own))
    return bool(min(by_past, misses.mean() / 2) > max(_CLEARLY * left, 1e-6 * turns.var()))


def _follows_the_past(u: Array, y: Array) -> bool:
    """Granger's test, which finds a loop that is dithered, coarsely rounded or seldom run.

    The outputs also recall the input's own past, so the test needs many of its lags. For a smooth
    input no number is enough.
    """
    n_lags = min(_OWN_LAGS, len(u) // _FEWEST_FOR_A_CONTROLLER)
    now, own = u[n_lags:], lags_of(u, n_lags)
    is_smooth = variance_left(now, own) <= _NO_OTHER_CAUSE * u.var() / _CLEARLY
    return not is_smooth and adds_to(now, own, lags_of(y, _LAGS)[-len(now) :]) < _BEYOND_CHANCE


def instant_effects(record: Record) -> Array:
    """For each output and input, whether they move together within a sample, with no feedback."""
    record = record.last(_MOST_SAMPLES)
    is_instant = np.zeros((record.y.shape[1], record.u.shape[1]), bool)
    for j in np.flatnonzero(~fed_back(record)):
        u = record.u[:, j]
        for i, y in enumerate(record.y.T):
            pasts = lags_of(np.c_[u, y], _LAGS)
            is_instant[i, j] = adds_to(y[_LAGS:], pasts, u[_LAGS:, None]) < _BEYOND_CHANCE
    return is_instant
