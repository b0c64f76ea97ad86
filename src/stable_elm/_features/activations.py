"""Activation functions. Each may overwrite its argument."""

from collections.abc import Callable
from dataclasses import dataclass

from stable_elm._numerics.ops import Ops, Value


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
}
