"""The random hidden layer (He et al., Eq. 4-6; Zhao et al., Eq. 1 and 3).

With z the scaled inputs, a row's hidden outputs are

    h(x) = g(z W + b)

and H has one such row for each training row. W and b are drawn once and never trained, which is
what makes the rest of an ELM linear. Direct links append z itself to h, so that a straight line
costs no units. Radial units are exp(-b ‖z - w‖²) instead, for each column w of W (Huang, Zhu and
Siew 2006).

Both papers draw W and b uniformly from [0, 1]. With many inputs z W is then large, the units
saturate, and all rows look alike. So by default W is normal and divided by √d, which keeps z W at
the activation's own scale whatever d is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value
from stable_elm._numerics.products import LogisticUnits
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime import compiled
from stable_elm._runtime.values import cached_property
from stable_elm.models.layers.activations import Unit, activation_of
from stable_elm.models.layers.feature_map import FeatureMap

DISTRIBUTIONS = ("normal", "uniform", "positive", "orthogonal")
_SATURATION_MARGIN = 1e-6  # a sigmoid is this near a bound once |z| passes 14
_RADIAL_JITTER = 0.3  # deviations, by which centres that share a row are moved apart


@dataclass(frozen=True)
class Layer(FeatureMap):
    """h(x), with its scaling and its weights frozen."""

    scaling: Scaling
    weights: Array  # (d + 1, L); the last row holds the biases
    activation: Unit
    direct_links: bool = False
    dtype: str = "float64"

    @property
    def layer(self) -> Self:
        return self

    @property
    def n_units(self) -> int:
        return int(self.weights.shape[1])

    @property
    def width(self) -> int:
        return self.n_units + self.direct_links * (len(self.weights) - 1)

    @property
    def is_affine(self) -> bool:
        return self.activation == "linear" or self.n_units == 0

    @cached_property
    def unscaled_weights(self) -> Array:
        """For inputs that are shifted, but not scaled."""
        return self.weights / np.r_[self.scaling.scale, 1][:, None]

    @cached_property
    def _sloped_weights(self) -> Array:
        if self.activation == "rbf":  # the square written out, for [z | ‖z‖² | 1]
            centres, b = self.weights[:-1], self.weights[-1]
            return (b * np.vstack([2 * centres, -np.ones(len(b)), -np.sum(centres**2, 0)])).astype(
                self.dtype
            )
        return (activation_of(self.activation).slope * self.weights).astype(self.dtype)

    def evaluate(self, ops: Ops, x: Value) -> Value:
        z = self.scaling.evaluate(ops, x)  # in float64, so a large offset costs no precision
        terms = ops.join([z, ops.row_squares(z)]) if self.activation == "rbf" else z
        hidden = activation_of(self.activation).finish(ops, ops.affine(terms, self._sloped_weights))
        return ops.join([hidden, ops.as_type(z, self.dtype)]) if self.direct_links else hidden

    @property
    def logistic_units(self) -> LogisticUnits | None:
        if self.direct_links or not (bounds := activation_of(self.activation).bounds):
            return None
        return LogisticUnits(self.scaling.offset, self.scaling.scale, self._sloped_weights, *bounds)

    def write_shifted(self, X: Array, shift: Array, out: Array) -> None:
        loops, bounds = compiled.loops(), activation_of(self.activation).bounds
        if not (loops and bounds):
            return super().write_shifted(X, shift, out)
        # Both bounded activations are least + height / (1 + exp(·)).
        (least, most), n = bounds, self.n_units
        z = np.empty((len(X), len(self.weights)), self.dtype)
        loops.scaled_and_augmented(
            np.ascontiguousarray(X, float), self.scaling.offset, self.scaling.scale, z
        )
        loops.logistic(z @ self._sloped_weights, z.dtype.type(most - least), shift[:n] - least, out)
        if self.direct_links:
            np.subtract(z[:, :-1], shift[n:], out=out[:, n : self.width])

    def saturated_share(self, X: Array) -> float:
        """The share of these rows' hidden outputs that sit at a bound of the activation."""
        bounds = activation_of(self.activation).bounds
        if bounds is None or self.n_units == 0:
            return 0.0
        hidden = self(X)[:, : self.n_units]
        return float(
            np.mean(np.minimum(hidden - bounds[0], bounds[1] - hidden) < _SATURATION_MARGIN)
        )


def draw_weights(
    rng: np.random.Generator,
    n_inputs: int,
    n_units: int,
    distribution: str,
    scale: float | str,
    activation: Unit,
    bias_scale: float | str = "auto",
) -> Array:
    """Weights and biases, unit by unit, so that a larger layer extends a smaller one."""
    shape = (n_units, n_inputs + 1)
    if distribution in ("normal", "orthogonal"):
        weights, deviation = rng.standard_normal(shape), 1.0
    else:
        weights, deviation = rng.uniform(-1.0 * (distribution == "uniform"), 1.0, shape), 3**-0.5
    if distribution == "orthogonal" and n_units:
        weights[:, :-1] = _orthonormal(weights[:, :-1])
        weights[:, -1] /= np.linalg.norm(weights[:, -1])
        if isinstance(scale, str):  # to the size of normal weights
            weights *= np.sqrt(np.r_[np.full(n_inputs, max(n_inputs, n_units)), n_units])
    if isinstance(scale, str):
        weights[:, :-1] /= np.sqrt(n_inputs)
        scale = activation_of(activation).gain / deviation
    weights[:, :-1] *= scale
    weights[:, -1] *= scale if isinstance(bias_scale, str) else bias_scale
    return np.ascontiguousarray(weights.T)


def _orthonormal(matrix: Array) -> Array:
    """Gram-Schmidt on the rows or on the columns, whichever are fewer."""
    is_wide = len(matrix) < matrix.shape[1]
    axes, triangle = np.linalg.qr(matrix.T if is_wide else matrix)
    axes *= np.sign(triangle.diagonal())
    return axes.T if is_wide else axes


def draw_radial_weights(
    rng: np.random.Generator, Z: Array, n_units: int, scale: float | str
) -> Array:
    """Centres on the scaled rows, and widths near the typical distance between them."""
    rows = rng.permutation(np.unique(Z, axis=0))
    variance = float(rows.var(axis=0).sum()) or 1.0
    centres = np.resize(rows, (n_units, Z.shape[1])).astype(float)
    extra = centres[len(rows) :]  # more units than rows
    extra += _RADIAL_JITTER * np.sqrt(variance / Z.shape[1]) * rng.standard_normal(extra.shape)
    sharpness = (1 if isinstance(scale, str) else scale) ** 2 / variance
    return np.vstack([centres.T, sharpness * 2 ** rng.uniform(-2, 1, n_units)])
