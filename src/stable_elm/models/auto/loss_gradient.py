"""The misfit of AutoELM's kernel to a block of rows, and its gradient.

A criterion gives d(loss) = trace(G dA). That is chained through the kernel's profile, the
correlation, the row normalisation and tanh: one factorisation per step, whatever the inputs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._numerics import triangular
from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime import compiled
from stable_elm._runtime.threads import map_threads
from stable_elm.models.auto.criteria import Criterion, EvidenceBlock, KernelSystem, Misfit
from stable_elm.models.kernels.auto import Component, quickest_precision
from stable_elm.models.kernels.correlation import unit_rows

_PANEL = 128
_BELOW_DIAGONAL = np.tri(_PANEL, k=-1, dtype=np.float32)


@dataclass(frozen=True)
class ComponentGradient:
    """Derivatives by the logarithm of each scale, and by the two polynomial coefficients."""

    input_scales: Array
    step_scales: Array
    sharpness: float
    linear: float
    quadratic: float
    variance: float


def _matern_slopes(c: Component, correlations: Array, adjoints: Array) -> Array:
    """For adjoints a: returns Σ a exp(-r) rⁱ for i ≤ 3, and leaves a (dk/dr) / (variance r)."""
    if loops := compiled.loops():
        return loops.matern_slopes(correlations, adjoints, c.shape)
    r = c.distances(NUMPY, correlations)
    weighted = np.negative(r)
    np.exp(weighted, out=weighted)
    weighted *= adjoints
    times_r = weighted * r
    sums = np.array([weighted.sum(), times_r.sum(), np.vdot(times_r, r), np.vdot(times_r, r * r)])
    np.divide(c.linear - 1, r, out=r)
    r += 2 * c.quadratic - c.linear
    r *= weighted
    times_r *= c.quadratic
    r -= times_r
    return sums


class _Gram:
    """One component's lower triangle, in row panels, kept for the backward sweep."""

    def __init__(self, component: Component, block: EvidenceBlock, dtype: str) -> None:
        self.component, self.Z = component.in_precision(dtype), block.Z.astype(dtype, copy=False)
        self.hidden = self.component.hidden(NUMPY, self.Z, block.steps.astype(dtype, copy=False))
        self.unit, self.lengths = unit_rows(NUMPY, self.hidden, component.flatness)
        self.panels = slices(len(block.Z), _PANEL)
        self.correlations = [self.unit[rows] @ self.unit[: rows.stop].T for rows in self.panels]
        for rows, correlations in zip(self.panels, self.correlations, strict=True):
            np.fill_diagonal(correlations[:, rows], 1)  # the root magnifies round-off most here
        self.values = [
            self.component.added(NUMPY, correlation.copy(), None)
            for correlation in self.correlations
        ]

    def gradient(self, adjoints: list[Array], trace: float) -> ComponentGradient:
        """``adjoints`` are the panels of G, strictly lower, and doubled for the other triangle."""
        c, unit = self.component, self.unit
        by_unit = np.zeros_like(unit)
        sums: Any = np.zeros(4)
        for rows, slopes, adjoint in zip(self.panels, self.correlations, adjoints, strict=True):
            sums += _matern_slopes(c, slopes, adjoint)  # dr/dρ is then -sharpness² / 2r
            by_unit[rows] += slopes @ unit[: rows.stop]
            by_unit[: rows.stop] += slopes.T @ unit[rows]
        by_unit -= unit * np.einsum("ij,ij->i", by_unit, unit)[:, None]
        by_hidden = by_unit * (-c.variance * c.sharpness**2 / 2 / self.lengths)
        n_dense = len(c.biases)
        by_activation = by_hidden[:, :n_dense] * (
            c.height - self.hidden[:, :n_dense] ** 2 / c.height
        )
        return ComponentGradient(
            input_scales=np.sum((self.Z.T @ by_activation) * c.weights, axis=1),
            step_scales=np.einsum("ij,ij->j", by_hidden[:, n_dense:], self.hidden[:, n_dense:]),
            sharpness=c.variance
            * (sums[1:] @ [c.linear - 1, 2 * c.quadratic - c.linear, -c.quadratic]),
            linear=c.variance * sums[1],
            quadratic=c.variance * sums[2],
            variance=c.variance * (trace + sums[:3] @ [1, c.linear, c.quadratic]),
        )


def block_misfit(
    criterion: Criterion,
    components: tuple[Component, ...],
    noise: float,
    intercept: float,
    block: EvidenceBlock,
) -> tuple[Misfit, list[ComponentGradient]] | None:
    """None if the system is singular. ``noise`` and ``intercept`` are relative variances."""
    n, dtype = len(block.Y), quickest_precision(components, noise)
    grams = map_threads(lambda component: _Gram(component, block, dtype), components)
    panels, system = grams[0].panels, np.zeros((n, n))
    for rows, *values in zip(panels, *(gram.values for gram in grams), strict=True):
        np.add(sum(values[1:], values[0]), intercept, out=system[rows, : rows.stop], dtype=float)
    system.flat[:: n + 1] += noise / block.weights
    if not triangular.factorise(system):
        return None
    misfit = criterion(KernelSystem.of(system, block, noise, bool(intercept), dtype))
    adjoints, diagonal = [misfit.adjoints(rows) for rows in panels], np.empty(n)
    for rows, adjoint in zip(panels, adjoints, strict=True):
        diagonal[rows] = adjoint[:, rows].diagonal() / 2
        adjoint[:, rows] *= _BELOW_DIAGONAL[: len(adjoint), : len(adjoint)]
    misfit = misfit._replace(by_noise=misfit.by_noise + noise * (diagonal / block.weights).sum())
    return misfit, map_threads(lambda gram: gram.gradient(adjoints, diagonal.sum()), grams)
