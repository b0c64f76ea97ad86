"""A linear model's difference equation (Zhao et al., Eq. 18), and its state-space form."""

import numpy as np

from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array
from stable_elm.narx.lags import Lags
from stable_elm.narx.view import View


def is_linear(fitted: Fitted) -> bool:
    parts = fitted.layer_and_read_out
    return parts is not None and parts[0].is_affine


def difference_equation(
    fitted: Fitted, view: View | None, lags: Lags, n_inputs: int
) -> tuple[Array, Array, Array]:
    """a (lags, outputs, outputs), b (lags, outputs, inputs) and c in y = Σ a y + Σ b u + c."""
    parts = fitted.layer_and_read_out
    if parts is None or not is_linear(fitted):
        raise ValueError(
            "This model is nonlinear, so it has no such coefficients. For a linear one, pass "
            "estimator=WellConditionedELMRegressor()."
        )
    direct = parts[1].affine_parts(parts[0])[2]
    direct = np.vstack([direct[:-1], direct[-1] - parts[0].scaling.offset @ direct[:-1]])
    direct = view.folded(direct) if view else direct
    return *by_lag(direct[:-1], lags, n_inputs), direct[-1]


def by_lag(slopes: Array, lags: Lags, n_inputs: int) -> tuple[Array, Array]:
    """a and b, from the slopes (regressors, outputs)."""
    k, cut = slopes.shape[1], len(lags.outputs) * slopes.shape[1]
    a = slopes[:cut].reshape(len(lags.outputs), k, k).transpose(0, 2, 1)
    return a, slopes[cut:].reshape(len(lags.inputs), n_inputs, k).transpose(0, 2, 1)


def state_space(a: Array, b: Array, lags: Lags) -> tuple[Array, ...]:
    """The observer canonical form, with one block of states for each lag."""
    k, m, depth = a.shape[1], b.shape[2], max(lags.depth, 1)
    by_output, by_input = np.zeros((depth + 1, k, k)), np.zeros((depth + 1, k, m))
    by_output[list(lags.outputs)], by_input[list(lags.inputs)] = a, b
    feedback, through = by_output[1:].reshape(depth * k, k), by_input[0]
    transition = np.eye(depth * k, k=k)
    transition[:, :k] = feedback
    drive = by_input[1:].reshape(depth * k, m) + feedback @ through
    return transition, drive, np.eye(k, depth * k), through
