"""AutoELM's hidden layer and kernel: StaELM's correlation, with a scale on every input.

He et al.'s kernel treats all inputs alike, and is a fixed quadratic in ρ (Eq. 22). Here each input
has a learned scale on its dense units and another on its step units, so that idle inputs drop out.
And √(1 - ρ), which is a distance between the rows, goes through a Matérn profile:

    k = Σ variance · (1 + a r + b r²) exp(-r),    r = sharpness · √(1 - ρ)

A regression sums two such components, a broad one and a rough one.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._runtime import compiled
from stable_elm._runtime.values import cached_property
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.kernels.correlation import FLATNESS, unit_rows
from stable_elm.models.kernels.trend import Trend
from stable_elm.models.layers.steps import Steps
from stable_elm.models.layers.warps import InputWarp

_SMOOTHING = 1e-10
_MOST_EXPORTED = 2**20
_PANEL_CELLS = 2**16
_COMPILED_PANEL_CELLS = 2**18
_ROUND_OFF_IN_FLOAT32 = 3e-7  # of ρ
_NOISE_OVER_ROUND_OFF = 10


@dataclass(frozen=True)
class Component:
    """One term of the kernel: variance · (1 + a r + b r²) exp(-r), r = sharpness · √(1 - ρ).

    ρ is taken over the dense units height · tanh(z W + biases) and the scaled steps. The polynomial
    mixes the Matérn kernels of order 1/2, 3/2 and 5/2.
    """

    weights: Array  # (d, dense units), with the input scales folded in
    biases: Array
    height: float  # of the dense units
    step_scales: Array
    sharpness: float
    linear: float
    quadratic: float
    variance: float
    smoothing: float = _SMOOTHING  # added to 1 - ρ, lest the root magnify round-off near ρ = 1
    flatness: float = FLATNESS

    @property
    def width(self) -> int:
        return len(self.biases) + len(self.step_scales)

    def in_precision(self, dtype: str) -> Self:
        arrays = {
            name: getattr(self, name).astype(dtype) for name in ("weights", "biases", "step_scales")
        }
        return replace(self, **arrays)

    @cached_property
    def shape(self) -> tuple[Any, ...]:
        """For the compiled loops."""
        numbers = 1, self.smoothing, self.sharpness, self.linear, self.quadratic, self.variance
        return tuple(map(self.weights.dtype.type, numbers))

    def hidden(self, ops: Ops, z: Value, steps: Value) -> Value:
        dense = z @ self.weights
        dense += self.biases
        dense = ops.tanh(dense, out=dense)
        dense *= self.height
        return ops.join([dense, steps * self.step_scales])

    def distances(self, ops: Ops, correlations: Value) -> Value:
        r = ops.subtract(1 + self.smoothing, correlations, out=correlations)
        r = ops.sqrt(ops.maximum(r, self.smoothing, out=r), out=r)
        r *= self.sharpness
        return r

    def polynomial(self, r: Value) -> Value:
        value = r * (self.variance * self.quadratic)
        value += self.variance * self.linear
        value *= r
        value += self.variance
        return value

    def added(self, ops: Ops, correlations: Value, total: Value) -> Value:
        """``total`` plus this term, or with None the term alone. It may overwrite both."""
        if ops is NUMPY and (loops := compiled.loops()):
            total = np.zeros_like(correlations) if total is None else total
            loops.add_matern(correlations.reshape(-1), self.shape, total.reshape(-1))
            return total
        r = self.distances(ops, correlations)
        value = self.polynomial(r)
        r *= -1
        value *= ops.exp(r, out=r)
        return value if total is None else ops.add(total, value, out=total)


def quickest_precision(components: tuple[Component, ...], noise_ratio: float) -> str:
    """For learning: float32 where the noise dwarfs its round-off, but never in a small fit."""
    round_off = 0.0
    for c in components:  # the kernel's fall from its peak, where it is steepest in ρ
        r = c.sharpness * _ROUND_OFF_IN_FLOAT32**0.5
        round_off += c.variance * ((1 - c.linear) * r + r**2 + 3 * _ROUND_OFF_IN_FLOAT32)
    is_dwarfed = noise_ratio > _NOISE_OVER_ROUND_OFF * round_off
    return "float32" if compiled.loops() and is_dwarfed else "float64"


@dataclass(frozen=True)
class AutoLayer(Part):
    warp: InputWarp
    steps: Steps
    components: tuple[Component, ...]

    @property
    def width(self) -> int:
        return sum(component.width for component in self.components)

    @property
    def n_units(self) -> int:
        return self.width

    @property
    def weights(self) -> Array:
        """Of every unit's tanh, on the warped inputs. The last row holds the biases."""
        steps, d = self.steps, len(self.components[0].weights)
        of_steps = np.vstack([np.eye(d)[:, steps.inputs], -steps.places]) / steps.widths
        dense = (np.vstack([component.weights, component.biases]) for component in self.components)
        return np.hstack([part for units in dense for part in (units, of_steps)])

    def by_component(self, ops: Ops, x: Value) -> list[Value]:
        z = self.warp.evaluate(ops, x)
        steps = self.steps.evaluate(ops, z)
        z, steps = (ops.as_type(value, self.components[0].weights.dtype) for value in (z, steps))
        return [component.hidden(ops, z, steps) for component in self.components]

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ops.join(self.by_component(ops, x))


@dataclass(frozen=True)
class AutoKernel(Kernel):
    layer: AutoLayer
    trend: Trend | None = None

    @cached_property
    def _spans(self) -> list[slice]:
        stops = np.cumsum([component.width for component in self.layer.components]).tolist()
        return [slice(*ends) for ends in zip([0, *stops], stops, strict=False)]

    def embed(self, ops: Ops, x: Value) -> Value:
        pairs = zip(self.layer.components, self.layer.by_component(ops, x), strict=True)
        parts = [unit_rows(ops, hidden, component.flatness)[0] for component, hidden in pairs]
        parts += [self.trend.evaluate(ops, self.layer.warp.plain(ops, x))] if self.trend else []
        return ops.join(parts)

    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        def of_panel(panel: Value) -> Value:
            return self._summed(ops, panel, stored)

        n_cells = _COMPILED_PANEL_CELLS if compiled.loops() else _PANEL_CELLS
        n_stored = stored.shape[0] or 1
        return ops.in_panels(of_panel, embedded, max(n_cells // n_stored, 64))

    def stored(self, ops: Ops, rows: Array) -> Value:
        """A row has far more units than inputs, so a large export embeds the rows by itself."""
        if ops.has_tables and len(rows) * self.layer.width > _MOST_EXPORTED:
            return self.embed(ops, ops.table(rows))
        return self.embed(NUMPY, rows)

    def _summed(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        total = None
        for component, span in zip(self.layer.components, self._spans, strict=True):
            total = component.added(ops, embedded[:, span] @ stored[:, span].T, total)
        if self.trend:
            total += embedded[:, self.layer.width :] @ stored[:, self.layer.width :].T
        return total

    def gram(self, embedded: Array) -> Array:
        """In one piece where the sweep is compiled, since NumPy then does half the products."""
        if not compiled.loops():
            return super().gram(embedded)
        gram = self._summed(NUMPY, embedded, embedded)
        if gram.dtype == np.float32:  # the root magnifies round-off most at ρ = 1
            np.fill_diagonal(gram, self.diagonal(NUMPY, embedded))
        return gram.astype(float, copy=False)

    def in_precision(self, dtype: str) -> "AutoKernel":
        components = tuple(component.in_precision(dtype) for component in self.layer.components)
        return AutoKernel(replace(self.layer, components=components), self.trend)

    def with_trend(self, trend: Trend, share: float) -> "AutoKernel":
        components = (replace(c, variance=share * c.variance) for c in self.layer.components)
        return AutoKernel(replace(self.layer, components=tuple(components)), trend)

    def diagonal(self, ops: Ops, embedded: Value) -> Value:
        even = sum(component.variance for component in self.layer.components)
        return even + ops.row_squares(embedded[:, self.layer.width :]) if self.trend else even
