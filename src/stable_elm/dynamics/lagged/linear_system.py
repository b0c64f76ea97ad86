"""A linear model's difference equation (Zhao et al., Eq. 18), and its state-space form."""

import numpy as np

from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.lagged.features import LagFeatures
from stable_elm.dynamics.lagged.lags import Lags


def affine_map(regressor: Fitted, features: LagFeatures | None) -> Array:
    """A linear regressor's outputs are [lags | 1] times this."""
    assert regressor.layer_and_read_out is not None
    layer, posterior = regressor.layer_and_read_out
    direct = posterior.affine_parts(layer)[2]
    direct = np.vstack([direct[:-1], direct[-1] - layer.scaling.offset @ direct[:-1]])
    return features.folded(direct) if features else direct


def by_lag(slopes: Array, lags: Lags, n_inputs: int) -> tuple[Array, Array]:
    """a and b, from the slopes (regressors, outputs)."""
    k, cut = slopes.shape[1], len(lags.outputs) * slopes.shape[1]
    a = slopes[:cut].reshape(len(lags.outputs), k, k).transpose(0, 2, 1)
    return a, slopes[cut:].reshape(len(lags.inputs), n_inputs, k).transpose(0, 2, 1)


def observer_form(a: Array, b: Array, lags: Lags) -> tuple[Array, ...]:
    """The observer canonical form, with one block of states for each lag."""
    k, m, depth = a.shape[1], b.shape[2], max(lags.depth, 1)
    by_output, by_input = np.zeros((depth + 1, k, k)), np.zeros((depth + 1, k, m))
    by_output[list(lags.outputs)], by_input[list(lags.inputs)] = a, b
    feedback, through = by_output[1:].reshape(depth * k, k), by_input[0]
    transition = np.eye(depth * k, k=k)
    transition[:, :k] = feedback
    drive = by_input[1:].reshape(depth * k, m) + feedback @ through
    return transition, drive, np.eye(k, depth * k), through
