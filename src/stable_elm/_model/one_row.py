"""A fast path for one ordinary row through one hidden layer, in six calls of NumPy."""

from collections.abc import Callable
from operator import le

import numpy as np

from stable_elm._features.activations import ACTIVATIONS
from stable_elm._features.layer import Layer
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._solvers.linear import LinearPosterior

MOST_COLUMNS = 100  # beyond this the range is better checked by NumPy
OneRow = Callable[[Array], Array | None]


def one_row(layer: Layer, posterior: LinearPosterior, limits: tuple[Array, Array]) -> OneRow:
    """From a (1, d) array to its (t,) predictions; None for a row beyond the limits, or NaN."""
    weights, coef, direct = posterior.affine_parts(layer)
    offset, level, activation = layer.scaling.offset, direct[-1], ACTIVATIONS[layer.activation]
    if layer.activation == "sigmoid":  # ½ + ½ tanh(z / 2), which cannot overflow
        weights, coef, level = weights / 2, coef / 2, level + coef.sum(axis=0) / 2
    is_tanh = layer.activation in ("sigmoid", "tanh")
    weights = weights if is_tanh else activation.slope * weights
    slopes, biases = weights[:-1], weights[-1]
    links = direct[:-1] if layer.direct_links or layer.is_affine else None
    low, high = (limit.tolist() for limit in limits)

    def predict(X: Array) -> Array | None:
        cells = (row := X[0]).tolist()
        if not (all(map(le, low, cells)) and all(map(le, cells, high))):
            return None
        z = (centred := row - offset).dot(slopes)
        z += biases
        result = (np.tanh(z, z) if is_tanh else activation.finish(NUMPY, z)).dot(coef)
        result += level
        return result if links is None else result + centred.dot(links)

    return predict
