"""The random layer's parameters, and the layer alone as a transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from stable_elm._checks import check_choice, check_flag, check_integer, check_number, make_rng
from stable_elm._core.activations import ACTIVATIONS
from stable_elm._core.arrays import Array, read_only
from stable_elm._core.hidden import DISTRIBUTIONS, Layer, draw_weights
from stable_elm._core.memory_limits import require_memory
from stable_elm._core.row_pass import map_rows, strip_rows
from stable_elm._core.scaling import SCALINGS, ColumnSummary
from stable_elm._warnings import ModelWarning, warn
from stable_elm.tables.frames import column_names, finite_matrix, in_memory, time_unit
from stable_elm.tables.inputs import FittedOnInputs, Inputs

_SATURATED_SHARE = 0.5


def precision_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
    check_choice("dtype", name, ("float64", "float32"))
    return name


@dataclass(eq=False, repr=False)
class LayerParameters:
    n_hidden: int = 200
    _: KW_ONLY
    activation: str = "sigmoid"
    weight_distribution: str = "normal"
    weight_scale: float | str = "auto"
    bias_scale: float | str = "auto"
    direct_links: bool = False
    input_scaling: str = "standard"

    def _check_layer(self, n_hidden_keyword: str | None = None) -> None:
        check_integer("n_hidden", self.n_hidden, 1, n_hidden_keyword)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("weight_distribution", self.weight_distribution, DISTRIBUTIONS)
        check_number("weight_scale", self.weight_scale, "(0, inf)", "auto")
        check_number("bias_scale", self.bias_scale, "[0, inf)", "auto")
        check_flag("direct_links", self.direct_links)
        check_choice("input_scaling", self.input_scaling, SCALINGS)

    def _draw_layer(
        self,
        n_units: int,
        summary: ColumnSummary,
        X: Array,
        rng: np.random.Generator,
        dtype: str = "float64",
    ) -> Layer:
        d = X.shape[1]
        require_memory(24 * (d + 1) * n_units, f"A layer of {n_units:,} units", "Lower n_hidden.")
        weights = draw_weights(
            rng,
            d,
            int(n_units),
            self.weight_distribution,
            self.weight_scale,
            self.activation,
            self.bias_scale,
        )
        scaling = summary.scaling(self.input_scaling)
        layer = Layer(scaling, weights, self.activation, bool(self.direct_links), dtype)
        if (
            layer.saturated_share(X[:: 1 + len(X) // min(100, strip_rows(n_units))])
            > _SATURATED_SHARE
        ):
            warn(
                "Most hidden units are saturated, so rows look alike to the model. Use "
                "weight_distribution='normal', weight_scale='auto' and input_scaling='standard'.",
                ModelWarning,
            )
        return layer


@dataclass(frozen=True)
class FittedLayer:
    inputs: Inputs
    layer: Layer

    def verify(self) -> None:
        self.layer(np.zeros((1, self.inputs.n_columns)))


@dataclass(eq=False, repr=False, kw_only=True)
class HiddenLayer(TransformerMixin, LayerParameters, FittedOnInputs):  # type: ignore[misc]
    """A random hidden layer, h(x) = g(z W + b), where z is the scaled input.

    The five families from the papers take these parameters too, and draw the same layer from
    the same ``random_state``.

    Parameters
    ----------
    n_hidden : int, default=200
        Number of units.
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

    dtype: str = "float64"
    random_state: int | np.random.Generator | np.random.RandomState | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Freeze the scaling and draw the weights."""
        self._check_layer()
        X = in_memory(X)
        matrix, rng = finite_matrix(X), make_rng(self.random_state)
        summary = ColumnSummary.of(matrix, np.ones(len(matrix)))
        layer = self._draw_layer(self.n_hidden, summary, matrix, rng, precision_name(self.dtype))
        inputs = Inputs("HiddenLayer", matrix.shape[1], column_names(X), time_unit=time_unit(X))
        self._fitted = FittedLayer(inputs, layer)
        return self

    def transform(self, X: Any) -> Array:
        """Return H, one row per row of X."""
        layer = self._state.layer
        return map_rows(layer, self._inputs(X), strip_rows(layer.width))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """``hidden0``, ``hidden1`` and so on, then the inputs that are linked directly."""
        layer, inputs = self._state.layer, self._input_names(input_features)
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
