"""From the parameters that a user gives to a drawn layer.

All the families that have a random layer draw it here, so one seed gives them the same one, and a
comparison among them is of their read-outs alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.products import strip_rows
from stable_elm._numerics.projection import Projection
from stable_elm._numerics.scaling import SCALINGS, ColumnSummary, Scaling
from stable_elm._runtime.checks import check_choice, check_flag, check_integer, check_number
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.models.layers.activations import ACTIVATIONS, Unit
from stable_elm.models.layers.layer import DISTRIBUTIONS, Layer, draw_radial_weights, draw_weights

Distribution = str | Callable[..., tuple[Any, Any]]
_SATURATED_SHARE = 0.5


def precision_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
    check_choice("dtype", name, ("float64", "float32"))
    return name


@dataclass(frozen=True)
class RandomLayer:
    n_hidden: int
    activation: Unit
    weight_distribution: Distribution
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
        for name, choices in (("activation", ACTIVATIONS), ("weight_distribution", DISTRIBUTIONS)):
            if not callable(value := getattr(self, name)):
                check_choice(name, value, choices, "a function")
        check_number("weight_scale", self.weight_scale, "(0, inf)", "auto")
        check_number("bias_scale", self.bias_scale, "[0, inf)", "auto")
        check_choice("input_scaling", self.input_scaling, SCALINGS)
        precision_name(self.dtype)

    def seeing(self, targets: Callable[[], Any]) -> Self:
        """With the targets given to a weight function that has a parameter ``y``."""
        function = self.weight_distribution
        if not (callable(function) and "y" in signature(function).parameters):
            return self
        return replace(self, weight_distribution=partial(function, y=targets()))

    def draw(
        self,
        summary: ColumnSummary,
        X: Array,
        rng: np.random.Generator,
        is_used: Array | None = None,
    ) -> Layer:
        """``X`` is a sample of the rows. An unused column draws nothing, as if it were absent."""
        scaling = summary.scaling(self.input_scaling)
        if (
            is_used is None
            or is_used.all()
            or not is_used.any()
            or callable(self.weight_distribution)
        ):
            return self._checked(scaling, self._weights(X.shape[1], lambda: scaling(X), rng), X)
        drawn = self._weights(int(is_used.sum()), lambda: scaling(X)[:, is_used], rng)
        weights = np.zeros((X.shape[1] + 1, drawn.shape[1]))
        weights[np.append(is_used, True)] = drawn
        return self._checked(scaling, weights, X)

    def projection(self, summary: ColumnSummary, rng: np.random.Generator) -> Projection:
        """z W + b, for sparse rows too wide to hold. `after_projection` completes the layer."""
        if self.direct_links or self.activation == "rbf" or callable(self.weight_distribution):
            raise ValueError(
                f"A sparse X of {len(summary.mean):,} columns is never made dense, as "
                "direct_links, activation='rbf' or a weight_distribution function would need."
            )
        weights = self._weights(len(summary.mean), lambda: np.empty(0), rng)
        return Projection(summary.scaling(self.input_scaling), weights)

    def after_projection(self, X: Array) -> Layer:
        n = X.shape[1]
        return self._checked(Scaling(np.zeros(n), np.ones(n)), np.eye(n + 1, n), X)

    def _weights(self, d: int, scaled: Callable[[], Array], rng: np.random.Generator) -> Array:
        n_units, distribution = int(self.n_hidden), self.weight_distribution
        require_memory(24 * (d + 1) * n_units, f"A layer of {n_units:,} units", "Lower n_hidden.")
        if callable(distribution):
            return _stacked(distribution(rng, scaled(), n_units), d, n_units)
        if self.activation == "rbf":
            return draw_radial_weights(rng, scaled(), n_units, self.weight_scale)
        return draw_weights(
            rng, d, n_units, distribution, self.weight_scale, self.activation, self.bias_scale
        )

    def _checked(self, scaling: Scaling, weights: Array, X: Array) -> Layer:
        dtype = precision_name(self.dtype)
        layer = Layer(scaling, weights, self.activation, bool(self.direct_links), dtype)
        is_tame = (
            self.input_scaling in ("auto", "standard")
            and self.weight_scale == self.bias_scale == "auto"
        )
        if is_tame and self.weight_distribution == "normal" and not callable(self.activation):
            return layer
        few = X[:: 1 + len(X) // min(100, strip_rows(layer.width))]
        if callable(self.activation) and not np.allclose(
            layer(few)[:1], layer(few[:1]), 1e-3, 1e-4
        ):
            raise ValueError(
                "activation must give a row the same result each time, whatever rows come with it."
            )
        if self.activation == "rbf" and (weights[-1] <= 0).any():
            raise ValueError("For activation='rbf', weight_distribution must give positive b.")
        if layer.saturated_share(few) > _SATURATED_SHARE:
            warn(
                "Most hidden units are saturated, so rows look alike to the model. Use "
                "weight_distribution='normal', weight_scale='auto' and input_scaling='auto'.",
                ModelWarning,
            )
        return layer


def _stacked(drawn: Any, d: int, n_units: int) -> Array:
    shapes = tuple(map(np.shape, drawn)) if isinstance(drawn, tuple | list) else np.shape(drawn)
    if shapes != ((d, n_units), (n_units,)):
        raise ValueError(
            f"weight_distribution must return (W, b), of shapes {(d, n_units)} and {(n_units,)}; "
            f"got {shapes}."
        )
    weights = np.vstack(drawn, dtype=float)
    if not np.isfinite(weights).all():
        raise ValueError("weight_distribution gave NaN or infinity.")
    return weights
