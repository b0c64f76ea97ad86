"""The kernel ELM's Gaussian kernel, on the scaled inputs themselves.

    k(x, x') = exp(-γ ‖z - z'‖²)

Huang, Zhou, Ding and Zhang (2012) note that a ridge read-out needs only the products h·h', so a
kernel can stand for a hidden layer that is never drawn.
"""

from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.values import cached_property
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.kernels.radial import bell
from stable_elm.models.layers.layer import Layer


@dataclass(frozen=True)
class GaussianKernel(Kernel):
    """k = exp(-γ ‖z - z'‖²)  (Huang et al. 2012)."""

    scaling: Scaling
    centre: Array  # subtracted from z, so that expanding the square does not cancel
    gamma: float

    @cached_property
    def layer(self) -> Layer:
        """It has no units, and passes z on."""
        return Layer(self.scaling, np.empty((len(self.centre) + 1, 0)), "linear", direct_links=True)

    def embed(self, ops: Ops, x: Value) -> Value:
        return (self.scaling.evaluate(ops, x) - self.centre) * (2 * self.gamma) ** 0.5

    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        return bell(ops, embedded, stored)

    def units_at(self, X: Array) -> Layer:
        """k(·, x) for each of these rows, as a radial unit."""
        return Layer(
            self.scaling, np.vstack([self.scaling(X).T, np.full(len(X), self.gamma)]), "rbf"
        )
