"""AutoELM's hidden layer and kernel: StaELM's correlation, with a scale on every input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stable_elm._auto.warps import InputWarp
from stable_elm._features.correlation import FLATNESS, unit_rows
from stable_elm._features.parts import Kernel
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value

_SMOOTHING = 1e-10
_PANEL_CELLS = 2**16
_MOST_STEPS_PER_INPUT = 16
_STEP_BUDGET = 1024
_STEP_WIDTH = 0.5
_LEAST_GAP = 1e-6  # a step between closer values would respond to round-off


@dataclass(frozen=True)
class Steps(Part):
    """Units height · tanh((z[input] - place) / width) + lift: the thresholds that trees find."""

    inputs: Array
    places: Array
    widths: Array
    heights: Array
    lifts: Array

    @classmethod
    def at_quantiles(cls, Z: Array, is_level: Array) -> Self:
        """A step between each pair of neighbouring quantiles. A category's level gets one."""
        most = int(np.clip(_STEP_BUDGET // max((~is_level).sum(), 1), 2, _MOST_STEPS_PER_INPUT))
        quantiles = np.quantile(Z, np.linspace(0, 1, most + 1), axis=0, method="nearest")
        edges = [own[np.r_[True, np.diff(own) > _LEAST_GAP]] for own in quantiles.T]
        counts = np.array([len(own) - 1 for own in edges])
        inputs = np.repeat(np.arange(Z.shape[1]), counts)
        # Alternating signs cancel in a row's mean, which ρ would otherwise subtract.
        heights = (-1.0) ** np.arange(len(inputs)) * (
            _MOST_STEPS_PER_INPUT / counts[inputs]
        ) ** 0.25
        return cls(
            inputs,
            np.concatenate([(own[1:] + own[:-1]) / 2 for own in edges]),
            np.concatenate([np.diff(own) for own in edges]) * _STEP_WIDTH,
            heights,
            # Hundreds of levels that are absent from a row should add nothing to it.
            heights * is_level[inputs] * np.tanh(0.5 / _STEP_WIDTH),
        )

    def evaluate(self, ops: Ops, x: Value) -> Value:
        units = ops.columns(x, self.inputs)
        units -= self.places
        units /= self.widths
        units = ops.tanh(units, out=units)
        units *= self.heights
        units += self.lifts
        return units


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

    def of_correlations(self, ops: Ops, correlations: Value) -> Value:
        r = self.distances(ops, correlations)
        value = self.polynomial(r)
        r *= -1
        value *= ops.exp(r, out=r)
        return value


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

    def by_component(self, ops: Ops, x: Value) -> list[Value]:
        z = self.warp.evaluate(ops, x)
        steps = self.steps.evaluate(ops, z)
        return [component.hidden(ops, z, steps) for component in self.components]

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return ops.join(self.by_component(ops, x))


@dataclass(frozen=True)
class AutoKernel(Kernel):
    layer: AutoLayer

    @cached_property
    def _spans(self) -> list[slice]:
        stops = np.cumsum([component.width for component in self.layer.components]).tolist()
        return [slice(*ends) for ends in zip([0, *stops], stops, strict=False)]

    def embed(self, ops: Ops, x: Value) -> Value:
        pairs = zip(self.layer.components, self.layer.by_component(ops, x), strict=True)
        return ops.join([unit_rows(ops, hidden, own.flatness)[0] for own, hidden in pairs])

    def evaluate(self, ops: Ops, embedded: Value, stored: Array) -> Value:
        def of_panel(panel: Value) -> Value:
            total, *others = (
                component.of_correlations(ops, panel[:, span] @ stored[:, span].T)
                for component, span in zip(self.layer.components, self._spans, strict=True)
            )
            for term in others:
                total += term
            return total

        return ops.in_panels(of_panel, embedded, max(_PANEL_CELLS // max(len(stored), 1), 64))

    def diagonal(self, ops: Ops, embedded: Value) -> Value:
        return sum(component.variance for component in self.layer.components)
