"""The parameters of a random layer, checked and drawn."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from stable_elm._features.activations import ACTIVATIONS
from stable_elm._features.layer import DISTRIBUTIONS, Layer, draw_weights
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.row_pass import strip_rows
from stable_elm._numerics.scaling import SCALINGS, ColumnSummary
from stable_elm._runtime.checks import check_choice, check_flag, check_integer, check_number
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.warnings import ModelWarning, warn

_SATURATED_SHARE = 0.5


def precision_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
    check_choice("dtype", name, ("float64", "float32"))
    return name


@dataclass(frozen=True)
class RandomLayer:
    n_hidden: int
    activation: str
    weight_distribution: str
    weight_scale: float | str
    bias_scale: float | str
    direct_links: bool
    input_scaling: str
    dtype: Any = "float64"

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """From an estimator's parameters of the same names."""
        names = (field.name for field in fields(cls) if hasattr(estimator, field.name))
        return cls(**{name: getattr(estimator, name) for name in names})

    def check(self, n_hidden_keyword: str | None = None) -> None:
        check_flag("direct_links", self.direct_links)
        check_integer("n_hidden", self.n_hidden, 0 if self.direct_links else 1, n_hidden_keyword)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("weight_distribution", self.weight_distribution, DISTRIBUTIONS)
        check_number("weight_scale", self.weight_scale, "(0, inf)", "auto")
        check_number("bias_scale", self.bias_scale, "[0, inf)", "auto")
        check_choice("input_scaling", self.input_scaling, SCALINGS)
        precision_name(self.dtype)

    def draw(self, summary: ColumnSummary, X: Array, rng: np.random.Generator) -> Layer:
        """``X`` is a sample of the rows, on which saturation is looked for."""
        d, n_units = X.shape[1], int(self.n_hidden)
        require_memory(24 * (d + 1) * n_units, f"A layer of {n_units:,} units", "Lower n_hidden.")
        weights = draw_weights(
            rng,
            d,
            n_units,
            self.weight_distribution,
            self.weight_scale,
            self.activation,
            self.bias_scale,
        )
        scaling, dtype = summary.scaling(self.input_scaling), precision_name(self.dtype)
        layer = Layer(scaling, weights, self.activation, bool(self.direct_links), dtype)
        few = X[:: 1 + len(X) // min(100, strip_rows(layer.width))]
        if layer.saturated_share(few) > _SATURATED_SHARE:
            warn(
                "Most hidden units are saturated, so rows look alike to the model. Use "
                "weight_distribution='normal', weight_scale='auto' and input_scaling='standard'.",
                ModelWarning,
            )
        return layer
