"""The activation functions g of the hidden units. He et al. use the sigmoid 1 / (1 + exp(-z)).

Each is written in `Ops`, so that the same line is computed, exported and differentiated. The
sigmoid and tanh are both forms of 1 / (1 + exp(·)), which the compiled pass has one loop for. Each
function may overwrite its argument.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value

Unit = str | Callable[[Array], Array]  # a name, or the user's function


def _tanh(ops: Ops, z: Value) -> Value:
    z = ops.logistic(z, 2.0, out=z)
    z -= 1
    return z


@dataclass(frozen=True)
class Activation:
    """g(z) = finish(slope · z); the slope is folded into the weights, which saves a sweep."""

    finish: Callable[[Ops, Value], Value]
    slope: float = 1.0
    gain: float = 1.0  # the default deviation of z: nonlinear, but short of saturation
    bounds: tuple[float, float] | None = None


ACTIVATIONS = {
    "sigmoid": Activation(
        lambda ops, z: ops.logistic(z, 1.0, out=z), slope=-1.0, gain=1.5, bounds=(0.0, 1.0)
    ),
    "tanh": Activation(_tanh, slope=-2.0, gain=0.75, bounds=(-1.0, 1.0)),
    "relu": Activation(lambda ops, z: ops.maximum(z, 0.0, out=z)),
    "sine": Activation(lambda ops, z: ops.sin(z, out=z)),
    "linear": Activation(lambda ops, z: z),
    "hardlim": Activation(lambda ops, z: ops.as_type(1.0 - ops.greater(0.0, z), z.dtype)),
    "tribas": Activation(lambda ops, z: ops.maximum(1 - ops.abs(z), 0.0), gain=0.5),
    "rbf": Activation(lambda ops, z: ops.exp(z, out=z)),  # of -b ‖z - w‖², as `Layer` forms it
}


def activation_of(unit: Unit) -> Activation:
    if isinstance(unit, str):
        return ACTIVATIONS[unit]

    def finish(ops: Ops, z: Value) -> Value:
        if ops is not NUMPY:
            raise ValueError(
                "This model's activation is a Python function, which cannot be exported, "
                "differentiated or run on a device. Use one of the named activations."
            )
        hidden = np.array(unit(z), dtype=z.dtype)
        if hidden.shape != z.shape:
            raise ValueError(f"activation must keep the shape {z.shape}; it gave {hidden.shape}.")
        if not np.isfinite(hidden).all():
            raise ValueError("activation gave NaN or infinity. It must take any real numbers.")
        return hidden

    return Activation(finish)
