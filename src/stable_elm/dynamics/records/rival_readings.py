"""Signals that can be read in two ways, told apart by what they do and not by how they look."""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.paired_test import beats
from stable_elm.dynamics.records.regressions import lags_of

_OUTPUT_LAGS, _INPUT_LAGS = 3, 12
_FEWEST_SAMPLES = 60
_MARGIN, _STANDARD_ERRORS = 0.9, 2.0
_FEWEST_CHANGES = 10


def is_answered(u: Array, value: float, outputs: Array) -> bool:
    """Whether some output is predicted better with this value of an input than with a gap bridged.

    A discharge current of -1000 looks like a code for "missing", but the voltage follows it.
    """
    is_other = ~np.isnan(u) & (u != value)
    if len(u) < _FEWEST_SAMPLES or not is_other.any():
        return False
    times = np.arange(len(u))
    bridged = np.where(u == value, np.interp(times, times[is_other], u[is_other]), u)
    for y in outputs.T:
        given, as_gap = _arx_losses(u, y), _arx_losses(bridged, y)
        if beats(
            given, as_gap, np.ones(len(given)), margin=_MARGIN, standard_errors=_STANDARD_ERRORS
        ):
            return True
    return False


def _arx_losses(u: Array, y: Array) -> Array:
    """The squared leave-one-out errors of a regression of y on its own lags and on those of u."""
    of_u, of_y = (lags_of(signal, _INPUT_LAGS, 0) for signal in (u, y))
    rows = np.c_[np.ones(len(of_u)), of_u, of_y[:, _OUTPUT_LAGS::-1]]
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < _FEWEST_SAMPLES:
        return np.empty(0)
    axes, target = np.linalg.qr(rows[:, :-1])[0], rows[:, -1]
    spare = np.maximum(1 - np.sum(axes**2, axis=1), 1e-12)
    return ((target - axes @ (axes.T @ target)) / spare) ** 2


def catches_up(y: Array) -> bool:
    """Whether a signal that mostly repeats is held between measurements, and jumps at each.

    Two that are measured throughout repeat as well. One that rests at a limit moves in every sample
    once it has left it. One from a coarse instrument moves by a single count.
    """
    steps = np.abs(np.diff(y[~np.isnan(y)]))
    at = np.flatnonzero(steps)
    if len(at) < _FEWEST_CHANGES:
        return False
    comes_singly = np.mean(np.diff(at) == 1) < 0.5
    return bool(comes_singly and np.median(steps[at]) > 1.5 * steps[at].min())
