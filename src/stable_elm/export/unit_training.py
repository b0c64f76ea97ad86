"""Moving tanh units to fit a known function, with the read-out solved at every step."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads, own_threads

_BLOCK_ROWS = 2048


def trained_weights(Z: Array, Y: Array, weights: Array, penalty: float, n_steps: int) -> Array:
    """L-BFGS on the ridge loss of [tanh([Z | 1] W) | Z | 1], by variable projection.

    The read-out is at its optimum, so the gradient by W is that with the read-out held.
    """
    inputs, n_units = np.c_[Z, np.ones(len(Z))], weights.shape[1]
    blocks = slices(len(Z), _BLOCK_ROWS)
    features = np.hstack([np.empty((len(Z), n_units)), inputs])
    ridge = np.diag(np.r_[np.full(features.shape[1] - 1, penalty), 0])

    def loss(flat: Array) -> tuple[float, Array]:
        def sums(rows: slice) -> Array:
            z = inputs[rows] @ flat.reshape(weights.shape)
            features[rows, :n_units] = NUMPY.tanh(z, out=z)
            return np.hstack([features[rows].T @ features[rows], features[rows].T @ Y[rows]])

        gram, cross = np.split(np.sum(map_threads(sums, blocks), axis=0), [len(ridge)], axis=1)
        coef = cho_solve(cho_factor(gram + ridge), cross)

        def misfit(rows: slice) -> tuple[float, Array]:
            errors = features[rows] @ coef - Y[rows]
            slopes = 1 - features[rows, :n_units] ** 2
            slopes *= errors @ coef[:n_units].T
            return float(np.vdot(errors, errors)), inputs[rows].T @ slopes

        squares, gradients = zip(*map_threads(misfit, blocks), strict=True)
        total = sum(squares) + float(np.vdot(coef, ridge @ coef)) + 1e-12 * len(Z)
        advance(1)
        return float(np.log(total)), 2 * np.sum(gradients, axis=0).ravel() / total

    with advancing("Moving the units", n_steps) as advance, own_threads():
        options: Any = {"maxiter": n_steps, "maxfun": n_steps, "maxcor": 30}
        result = minimize(loss, weights.ravel(), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(weights.shape)
