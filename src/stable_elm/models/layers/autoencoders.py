"""Stacked ELM autoencoders (Kasun, Zhou, Huang and Vong 2013).

An ELM autoencoder is an ELM whose targets are its own inputs: β minimises ‖H β - Z‖² + α ‖β‖². The
rows of β then point along the directions in which the data vary, so βᵀ makes better hidden weights
than random ones. Each layer of the stack is made so from the outputs of the one before.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.scaling import ColumnSummary, Scaling
from stable_elm.models.layers.activations import activation_of
from stable_elm.models.layers.feature_map import FeatureMap
from stable_elm.models.layers.layer import Layer, draw_weights

PENALTY = 1e-3  # of an autoencoder, per unit of the rows' weight


@dataclass(frozen=True)
class DeepLayers(FeatureMap):
    """[H₁ | … | Hₖ | the random layer], where each H encodes the one before, and H₁ the inputs."""

    random: Layer
    stack: tuple[Layer, ...] = ()

    @property
    def layer(self) -> Self:
        return self

    @property
    def n_units(self) -> int:
        return sum(layer.n_units for layer in (*self.stack, self.random))

    @property
    def width(self) -> int:
        return sum(layer.width for layer in (*self.stack, self.random))

    def encoded(self, ops: Ops, x: Value) -> list[Value]:
        codes = [x]
        for layer in self.stack:
            codes.append(layer.evaluate(ops, codes[-1]))
        return codes

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ops.join([*self.encoded(ops, x)[1:], self.random.evaluate(ops, x)])


def autoencoder(
    like: Layer, scaling: Scaling, X: Array, weights: Array, rng: np.random.Generator
) -> Layer:
    """g(s z βᵀ + b), where β reconstructs z from orthogonal random units g(z A + b), by ridge.

    The factor s gives the units' inputs the activation's usual size.
    """
    drawn = draw_weights(rng, X.shape[1], like.n_units, "orthogonal", "auto", like.activation)
    layer = replace(like, scaling=scaling, weights=drawn, direct_links=False)
    H, z, shares = layer(X), scaling(X), weights[:, None] / weights.sum()
    beta = np.linalg.solve(H.T @ (shares * H) + PENALTY * np.eye(like.n_units), H.T @ (shares * z))
    size = np.sqrt(np.mean(ColumnSummary.of(z @ beta.T, weights).deviation ** 2))
    factor = activation_of(like.activation).gain / size if size > 1e-9 else 0.0
    return replace(layer, weights=np.vstack([factor * beta.T, drawn[-1]]))
