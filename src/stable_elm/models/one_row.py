"""A fast path for one ordinary row through one hidden layer, in six calls of NumPy."""

from collections.abc import Callable
from operator import le

import numpy as np

from stable_elm._numerics.arrays import Array, pad_columns
from stable_elm._numerics.ops import NUMPY
from stable_elm.models.layers.activations import Activation, activation_of
from stable_elm.models.layers.layer import Layer
from stable_elm.models.solvers.linear import LinearPosterior

MOST_COLUMNS = 100  # beyond this the range is better checked by NumPy
_LARGEST_EXPONENT = 200
OneRow = Callable[[Array], Array | None]


def one_row(layer: Layer, posterior: LinearPosterior, limits: tuple[Array, Array]) -> OneRow:
    """From a (1, d) array to its (t,) predictions; None for a row beyond the limits, or NaN."""
    weights, coef, direct = posterior.affine_parts(layer)
    offset, activation = layer.scaling.offset, activation_of(layer.activation)
    half_width = np.abs(np.array(limits) - offset).max(axis=0)
    through_units = _through(activation, activation.slope * weights, coef, direct[-1], half_width)
    links = direct[:-1] if layer.direct_links or layer.is_affine else None
    low, high = (limit.tolist() for limit in limits)

    def predict(X: Array) -> Array | None:
        cells = (row := X[0]).tolist()
        if not (all(map(le, low, cells)) and all(map(le, cells, high))):
            return None
        result = through_units(centred := row - offset)
        return result if links is None else result + centred.dot(links)

    return predict


def _through(
    activation: Activation, weights: Array, coef: Array, level: Array, half_width: Array
) -> Callable[[Array], Array]:
    """g([x | 1] weights) coef + level, for |x| ≤ half_width."""
    slopes, biases = weights[:-1], weights[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        cannot_overflow = (np.append(half_width, 1) @ np.abs(weights) < _LARGEST_EXPONENT).all()
    if not (activation.bounds and cannot_overflow):
        return lambda x: activation.finish(NUMPY, x.dot(slopes) + biases).dot(coef) + level
    # 1 / (1 + exp(z + b)) = c / (c + exp(z)) for c = exp(-b). An idle unit carries the level.
    (least, most), c = activation.bounds, np.exp(-np.append(biases, 0))
    slopes = pad_columns(slopes, len(c))
    coef = c[:, None] * np.vstack([(most - least) * coef, 2 * (level + least * coef.sum(axis=0))])

    def logistic(x: Array) -> Array:
        z = x.dot(slopes)
        np.exp(z, z)
        z += c
        return np.reciprocal(z, z).dot(coef)

    return logistic
