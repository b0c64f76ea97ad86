"""The multi-layer ELM (Kasun, Zhou, Huang and Vong 2013): autoencoders beside a random layer.

Each layer's weights come from an ELM that reconstructs the layer before, so depth needs no
back-propagation. See `models.layers.autoencoders`. The read-out is ridge on all the layers at once,
and a layer is added only while it lowers the leave-one-out error.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Rows, read_only
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import check_integer, check_number, given
from stable_elm.data.batch import Batch
from stable_elm.data.sources import InMemory
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.families import LayerFamily
from stable_elm.estimators._base.tasks import Classification, Regression
from stable_elm.models.layers.autoencoders import DeepLayers, autoencoder
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import MomentState

_MOST_LAYERS, _CLEAR_GAIN = 3, 0.98


@dataclass(eq=False, repr=False)
class _DeepELM(LayerFamily):
    _: KW_ONLY
    depth: int | str = "auto"
    alpha: float | str = "auto"
    direct_links: bool = True

    _projection = BaseELM._projection
    alpha_ = property(attributes.penalty)
    output_weights_ = property(attributes.output_weights)
    intercept_ = property(attributes.intercept)

    def _check_parameters(self) -> None:
        check_integer("n_hidden", self.n_hidden, 1)
        super()._check_parameters()
        check_integer("depth", self.depth, 0, "auto")
        check_number("alpha", self.alpha, "(0, inf)", "auto")
        if self.activation == "rbf":
            raise ValueError("activation must not be 'rbf': an autoencoder has no centres to give.")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> MomentState:
        prior, rows = Prior(bool(self.fit_intercept), "gcv", given(self.alpha)), batch.sample
        best = MomentState(
            layers := DeepLayers(self._draw_layer(batch, rng)), prior, self.block_size
        )
        is_open = isinstance(self.depth, str)
        least = _held_out_error(best, rows) if is_open else np.inf
        for _ in range(_MOST_LAYERS if is_open else int(self.depth)):
            X = layers.encoded(NUMPY, rows.X)[-1]
            scaling = (
                ColumnSummary.of(X, rows.weights).scaling("standard")
                if layers.stack
                else layers.random.scaling
            )
            layers = replace(
                layers,
                stack=(*layers.stack, autoencoder(layers.random, scaling, X, rows.weights, rng)),
            )
            deeper = replace(best, features=layers)
            if is_open:
                if not (error := _held_out_error(deeper, rows)) < _CLEAR_GAIN * least:
                    break
                least = error
            best = deeper
        return best

    @property
    def depth_(self) -> int:
        """The autoencoders in use."""
        return len(self._layers()[0].stack)

    @property
    def hidden_weights_(self) -> Any:
        """A list of W: each autoencoder's, on its standardised input, then the random layer's."""
        (layers,) = self._layers()
        return [read_only(layer.weights[:-1]) for layer in (*layers.stack, layers.random)]

    @property
    def hidden_biases_(self) -> Any:
        """A list of b, in the same order."""
        (layers,) = self._layers()
        return [read_only(layer.weights[-1]) for layer in (*layers.stack, layers.random)]


def _held_out_error(state: MomentState, rows: Rows) -> float:
    """Leave-one-out, with each target in its own standard deviations."""
    held_out = ReadOut(state).learn(Batch.survey(InMemory(rows), len(rows), 1.0)).held_out
    scale = ColumnSummary.of(rows.Y, rows.weights).scaling("standard").scale
    squares = np.sum(((held_out.targets - held_out.means) / scale) ** 2, axis=1)
    return float(np.sqrt(held_out.weights @ squares / max(held_out.weights.sum(), 1e-300)))


@dataclass(eq=False, repr=False)
class DeepELMRegressor(Regression, _DeepELM):
    """Ridge on stacked ELM autoencoders, a random layer and the inputs.

    Each layer's weights are the transposed output weights of an ELM that reconstructs the layer
    before (Kasun, Zhou, Huang and Vong, "Representational Learning with ELMs for Big Data"). The
    paper reads out the last layer alone. Here the read-out sees them all, so depth 0 is
    `ELMRegressor` with direct links. It takes that class's parameters but ``dtype``, with
    ``direct_links=True`` by default, and this one.

    Parameters
    ----------
    depth : int or "auto", default="auto"
        Autoencoders, of ``n_hidden`` units each. "auto" adds up to three, while each saves 2% of
        the leave-one-out error on at most 4,000 rows.

    Attributes
    ----------
    depth_, alpha_, output_weights_, intercept_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class DeepELMClassifier(Classification, _DeepELM):
    """`DeepELMRegressor` on one-hot targets, with calibrated probabilities."""
