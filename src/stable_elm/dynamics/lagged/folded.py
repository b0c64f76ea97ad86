"""The fast path of a NARX step: the scaling, the lags and the units folded into one matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm.dynamics.base import Tracker
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.models.fitted import Fitted
from stable_elm.models.layers.activations import activation_of

# Takes the last depth + 1 samples [y | u], laid end to end and followed by 1; writes the newest y.
Transition = Callable[[Array, Array], object]


def transition(
    regressor: Fitted, features: LagFeatures | None, positions: Array, n_cells: int
) -> Transition:
    """``positions`` are those of the lags in a window of ``n_cells``."""
    assert regressor.layer_and_read_out is not None
    layer, posterior = regressor.layer_and_read_out
    weights, coef, direct = posterior.affine_parts(layer)
    activation, n_units = activation_of(layer.activation), weights.shape[1]
    finish = activation.finish
    if layer.activation == "tanh":  # 2 / (1 + e) - 1, with the 2 and the 1 folded into the read-out
        direct[-1] -= coef.sum(axis=0)
        coef = 2 * coef
    compact = np.hstack([activation.slope * weights, direct])
    compact[-1] -= layer.scaling.offset @ compact[:-1]
    matrix = np.zeros((n_cells, compact.shape[1]))
    matrix[np.append(positions, -1)] = features.folded(compact) if features else compact
    if n_units == 0:
        return lambda window, out: np.copyto(out, window.dot(matrix))

    values, read_out = np.empty(matrix.shape[1]), np.vstack([coef, np.eye(coef.shape[1])])
    hidden, ones = values[:n_units], np.ones(n_units)

    def logistic_step(window: Array, out: Array) -> None:
        window.dot(matrix, values)
        np.exp(hidden, hidden)
        np.add(hidden, ones, hidden)
        np.reciprocal(hidden, hidden)
        values.dot(read_out, out)

    def general_step(window: Array, out: Array) -> None:
        window.dot(matrix, values)
        hidden[:] = finish(NUMPY, hidden)
        values.dot(read_out, out)

    return logistic_step if layer.activation in ("sigmoid", "tanh") else general_step


def tracker(step: Transition, n_inputs: int, n_outputs: int) -> Tracker:
    stride = n_outputs + n_inputs
    blank = np.append(np.zeros(stride), 1)

    def track(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
        window = np.concatenate([memory, blank])
        newest = window[-stride - 1 : -1]
        newest[n_outputs:] = u
        if y_previous is not None and len(memory):
            window[-2 * stride - 1 : -stride - n_inputs - 1] = y_previous
        step(window, newest[:n_outputs])
        return window[stride:-1], newest

    return track


def run(step: Transition, depth: int, u: Array, y_initial: Array) -> Array:
    """Here every sample ends in 1, so that each window is a view of the one history."""
    start, n_outputs = y_initial.shape
    samples = np.hstack([np.zeros((len(u), n_outputs)), u, np.ones((len(u), 1))])
    samples[:start, :n_outputs], stride = y_initial, samples.shape[1]
    if start < len(u):
        windows = np.lib.stride_tricks.sliding_window_view(samples.ravel(), (depth + 1) * stride)
        with np.errstate(all="ignore"):  # divergence is looked for afterwards
            for window, out in zip(
                windows[(start - depth) * stride :: stride],
                samples[start:, :n_outputs],
                strict=True,
            ):
                step(window, out)
    return samples[:, :n_outputs].copy()
