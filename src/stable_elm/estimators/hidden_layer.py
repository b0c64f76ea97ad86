"""The random layer alone, as a transformer."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from stable_elm._numerics.arrays import Array, read_only
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.products import strip_rows
from stable_elm._numerics.projection import sparse_summary
from stable_elm._numerics.row_pass import map_rows
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import make_rng
from stable_elm._runtime.estimator import Estimator
from stable_elm.data.encoding.inputs import Inputs, feature_names_in, n_features_in
from stable_elm.io.frames import column_names, finite_matrix, in_memory, time_unit
from stable_elm.io.sparse import checked_csr, in_blocks, is_sparse, is_wide, row_blocks
from stable_elm.models.layers.activations import Unit
from stable_elm.models.layers.layer import Layer
from stable_elm.models.layers.random_layer import Distribution, RandomLayer


@dataclass(frozen=True)
class FittedLayer:
    inputs: Inputs
    layer: Layer

    def verify(self) -> None:
        self.layer(self.inputs.evaluate(NUMPY, np.zeros((1, self.inputs.n_columns))))


@dataclass(eq=False, repr=False)
class HiddenLayer(TransformerMixin, Estimator):  # type: ignore[misc]
    """A random hidden layer, h(x) = g(z W + b), where z is the scaled input.

    All families but AutoELM and KernelELM take these parameters too, and draw the same layer from
    the same ``random_state``.

    Parameters
    ----------
    n_hidden : int, default=200
        Number of units. With ``direct_links`` it may be 0, which gives a linear model.
    activation : str or function, default="sigmoid"
        "sigmoid", "tanh", "relu", "sine", "linear", "hardlim" (1 from 0 up, else 0), "tribas"
        (max(1 - |a|, 0)), or "rbf". That is exp(-b ‖z - w‖²), with centres w on training rows and b
        scaled by the square of ``weight_scale``. A function takes a matrix z W + b and returns one
        of the same shape; such a model can be pickled, but not saved, exported or differentiated.
    weight_distribution : str or function, default="normal"
        Of W and b: "normal", "uniform" on [-1, 1], "positive" on [0, 1], or "orthogonal", which at
        ``weight_scale=1`` has orthonormal rows or columns and ‖b‖ = 1. A function
        ``g(rng, scaled_X, n_hidden)`` gets a sample of the rows and returns (W, b), which are used
        as they are. If it has a parameter ``y``, it also gets those rows' targets. "rbf" ignores
        the named ones.
    weight_scale : float or "auto", default="auto"
        A factor on W and b. "auto" shrinks W with the number of inputs, so that units are
        nonlinear but not saturated.
    bias_scale : float or "auto", default="auto"
        A factor on b alone, in place of ``weight_scale``.
    direct_links : bool, default=False
        Append z to the output.
    input_scaling : {"auto", "standard", "symmetric", "unit", "none"}, default="auto"
        "auto" is as "standard", but spares a column that is nearly always the same, such as a pixel
        at the edge. The others give zero mean and unit variance, the range [-1, 1], the range [0,
        1], or unchanged.
    dtype : {"float64", "float32"}, default="float64"
    random_state : int, Generator, RandomState or None
    """

    n_hidden: int = 200
    _: KW_ONLY
    activation: Unit = "sigmoid"
    weight_distribution: Distribution = "normal"
    weight_scale: float | str = "auto"
    bias_scale: float | str = "auto"
    direct_links: bool = False
    input_scaling: str = "auto"
    dtype: str = "float64"
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    n_features_in_ = n_features_in
    feature_names_in_ = feature_names_in

    def fit(self, X: Any, y: Any = None) -> Self:
        """Freeze the scaling and draw the weights."""
        RandomLayer.of(self).check()
        X = in_memory(X)
        if is_sparse(X):
            self._fitted = self._on_sparse(checked_csr(X), y)
            return self
        matrix, rng = finite_matrix(X), make_rng(self.random_state)
        summary = ColumnSummary.of(matrix, np.ones(len(matrix)))
        layer = RandomLayer.of(self).seeing(lambda: _given(y)).draw(summary, matrix, rng)
        inputs = Inputs("HiddenLayer", matrix.shape[1], column_names(X), time_unit=time_unit(X))
        self._fitted = FittedLayer(inputs, layer)
        return self

    def _on_sparse(self, X: Any, y: Any) -> FittedLayer:
        settings, rng = RandomLayer.of(self), make_rng(self.random_state)
        summary = sparse_summary(X, np.ones(X.shape[0]))
        inputs = Inputs("HiddenLayer", X.shape[1], None)
        first = X[:: (stride := len(row_blocks(X, is_wide(X))))]
        if not is_wide(X):
            settings = settings.seeing(lambda: _given(y)[::stride])
            return FittedLayer(inputs, settings.draw(summary, first.toarray(), rng))
        projection = settings.projection(summary, rng)
        return FittedLayer(
            replace(inputs, projection=projection), settings.after_projection(projection(first))
        )

    def transform(self, X: Any) -> Array:
        """Return H, one row per row of X."""
        layer, inputs = self._state.layer, self._state.inputs

        def hidden(rows: Any) -> tuple[Array]:
            return (map_rows(layer, inputs(rows).matrix, strip_rows(layer.width)),)

        return in_blocks(hidden, X, bool(inputs.projection))[0]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """``hidden0``, ``hidden1`` and so on, then the inputs that are linked directly."""
        layer, inputs = self._state.layer, self._state.inputs.checked_labels(input_features)
        names = [f"hidden{i}" for i in range(layer.n_units)] + inputs * layer.direct_links
        return np.array(names, dtype=object)

    @property
    def weights_(self) -> Array:
        """W, of shape (n_inputs, n_hidden). It acts on the scaled inputs."""
        return read_only((self._state.inputs.projection or self._state.layer).weights[:-1])

    @property
    def biases_(self) -> Array:
        """b, of shape (n_hidden,)."""
        return read_only((self._state.inputs.projection or self._state.layer).weights[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _given(y: Any) -> Array:
    if y is None:
        raise ValueError("weight_distribution has a parameter y, so fit needs the targets.")
    return np.asarray(y)
