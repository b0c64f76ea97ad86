"""The random layer alone, as a transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from stable_elm._features.layer import Layer
from stable_elm._features.random_layer import RandomLayer
from stable_elm._numerics.arrays import Array, read_only
from stable_elm._numerics.row_pass import map_rows, strip_rows
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import make_rng
from stable_elm._runtime.estimator import Estimator
from stable_elm.tables.encode.frames import column_names, finite_matrix, in_memory, time_unit
from stable_elm.tables.encode.inputs import Inputs, feature_names_in, n_features_in


@dataclass(frozen=True)
class FittedLayer:
    inputs: Inputs
    layer: Layer

    def verify(self) -> None:
        self.layer(np.zeros((1, self.inputs.n_columns)))


@dataclass(eq=False, repr=False)
class HiddenLayer(TransformerMixin, Estimator):  # type: ignore[misc]
    """A random hidden layer, h(x) = g(z W + b), where z is the scaled input.

    The five families from the papers take these parameters too, and draw the same layer from
    the same ``random_state``.

    Parameters
    ----------
    n_hidden : int, default=200
        Number of units. With ``direct_links`` it may be 0, which gives a linear model.
    activation : {"sigmoid", "tanh", "relu", "sine", "linear"}, default="sigmoid"
    weight_distribution : {"normal", "uniform", "positive"}, default="normal"
        Of W and b: standard normal, uniform on [-1, 1], or uniform on [0, 1].
    weight_scale : float or "auto", default="auto"
        A factor on W and b. "auto" shrinks W with the number of inputs, so that units are
        nonlinear but not saturated.
    bias_scale : float or "auto", default="auto"
        A factor on b alone, in place of ``weight_scale``.
    direct_links : bool, default=False
        Append z to the output.
    input_scaling : {"standard", "symmetric", "unit", "none"}, default="standard"
        Zero mean and unit variance, the range [-1, 1], the range [0, 1], or unchanged.
    dtype : {"float64", "float32"}, default="float64"
    random_state : int, Generator, RandomState or None
    """

    n_hidden: int = 200
    _: KW_ONLY
    activation: str = "sigmoid"
    weight_distribution: str = "normal"
    weight_scale: float | str = "auto"
    bias_scale: float | str = "auto"
    direct_links: bool = False
    input_scaling: str = "standard"
    dtype: str = "float64"
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    n_features_in_ = n_features_in
    feature_names_in_ = feature_names_in

    def fit(self, X: Any, y: Any = None) -> Self:
        """Freeze the scaling and draw the weights."""
        RandomLayer.of(self).check()
        X = in_memory(X)
        matrix, rng = finite_matrix(X), make_rng(self.random_state)
        summary = ColumnSummary.of(matrix, np.ones(len(matrix)))
        layer = RandomLayer.of(self).draw(summary, matrix, rng)
        inputs = Inputs("HiddenLayer", matrix.shape[1], column_names(X), time_unit=time_unit(X))
        self._fitted = FittedLayer(inputs, layer)
        return self

    def transform(self, X: Any) -> Array:
        """Return H, one row per row of X."""
        layer = self._state.layer
        return map_rows(layer, self._state.inputs(X).matrix, strip_rows(layer.width))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """``hidden0``, ``hidden1`` and so on, then the inputs that are linked directly."""
        layer, inputs = self._state.layer, self._state.inputs.checked_labels(input_features)
        names = [f"hidden{i}" for i in range(layer.n_units)] + inputs * layer.direct_links
        return np.array(names, dtype=object)

    @property
    def weights_(self) -> Array:
        """W, of shape (n_inputs, n_hidden). It acts on the scaled inputs."""
        return read_only(self._state.layer.weights[:-1])

    @property
    def biases_(self) -> Array:
        """b, of shape (n_hidden,)."""
        return read_only(self._state.layer.weights[-1])
