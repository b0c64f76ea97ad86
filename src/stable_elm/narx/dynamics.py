"""A fitted regressor as a recursion, with the least work per step.

For a linear read-out this is a fast path: the scaling and the lags are folded into one matrix.
"""

from collections.abc import Callable

import numpy as np

from stable_elm._features.activations import activation_of
from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm.narx.lags import Lags
from stable_elm.narx.view import View, Viewed

# Takes the last depth + 1 samples, each [y | u | 1], laid end to end, and writes the newest y.
Transition = Callable[[Array, Array], object]


def transition(
    fitted: Fitted, view: View | None, lags: Lags, n_inputs: int, n_outputs: int
) -> Transition:
    stride = n_outputs + n_inputs + 1
    positions = lags.positions(n_inputs, n_outputs, stride)
    if (parts := fitted.layer_and_read_out) is None:
        mean = (Viewed(fitted, view) if view else fitted).mean
        return lambda window, out: np.copyto(out, mean(window[None, positions])[0])

    layer = parts[0]
    weights, coef, direct = parts[1].affine_parts(layer)
    activation, n_units = activation_of(layer.activation), weights.shape[1]
    finish = activation.finish
    if layer.activation == "tanh":  # 2 / (1 + e) - 1, with the 2 and the 1 folded into the read-out
        direct[-1] -= coef.sum(axis=0)
        coef = 2 * coef
    compact = np.hstack([activation.slope * weights, direct])
    compact[-1] -= layer.scaling.offset @ compact[:-1]
    matrix = np.zeros(((lags.depth + 1) * stride, compact.shape[1]))
    matrix[np.append(positions, -1)] = view.folded(compact) if view else compact
    if n_units == 0:
        return lambda window, out: np.copyto(out, window.dot(matrix))

    values, read_out = np.empty(matrix.shape[1]), np.vstack([coef, np.eye(n_outputs)])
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


def history(u: Array, y_initial: Array) -> Array:
    """Samples [y | u | 1], with zeros for the outputs still to come."""
    samples = np.hstack([np.zeros((len(u), y_initial.shape[1])), u, np.ones((len(u), 1))])
    samples[: len(y_initial), : y_initial.shape[1]] = y_initial
    return samples


def simulate(step: Transition, depth: int, u: Array, y_initial: Array) -> Array:
    samples, start, n_outputs = history(u, y_initial), *y_initial.shape
    stride = samples.shape[1]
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
