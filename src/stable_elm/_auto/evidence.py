"""The evidence for AutoELM's kernel, and its gradient.

With a = A⁻¹y and the signal variance v profiled out, d(-log evidence) = trace(G dA) for
G = (A⁻¹ - a aᵀ / v) / 2. That is chained through the kernel's profile, the correlation, the row
normalisation and tanh: one Cholesky factor and one inverse per step, whatever the inputs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from stable_elm._auto.kernel import Component, quickest_precision
from stable_elm._features.correlation import unit_rows
from stable_elm._numerics import triangular
from stable_elm._numerics.arrays import Array, row_squares, slices
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime import compiled
from stable_elm._runtime.threads import map_threads

_PANEL = 128
_BELOW_DIAGONAL = np.tri(_PANEL, k=-1, dtype=np.float32)


@dataclass(frozen=True)
class EvidenceBlock:
    """Distinct rows whose evidence is computed together. Blocks count as independent."""

    Z: Array
    steps: Array
    Y: Array
    weights: Array
    scatter: float  # of repeated measurements about their means
    repeats: float
    n_free_targets: int  # one-hot columns sum to 1, so one of them is not free


@dataclass(frozen=True)
class ComponentGradient:
    """Derivatives by the logarithm of each scale, and by the two polynomial coefficients."""

    input_scales: Array
    step_scales: Array
    sharpness: float
    linear: float
    quadratic: float
    variance: float


def _matern_slopes(c: Component, correlations: Array, pulls: Array) -> Array:
    """Returns Σ pull exp(-r) rⁱ for i = 0 to 3, and leaves pull (dk/dr) / (variance r) in place."""
    if loops := compiled.loops():
        return loops.matern_slopes(correlations, pulls, c.shape)
    r = c.distances(NUMPY, correlations)
    weighted = np.negative(r)
    np.exp(weighted, out=weighted)
    weighted *= pulls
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
        for rows, own in zip(self.panels, self.correlations, strict=True):
            np.fill_diagonal(own[:, rows], 1)  # the root magnifies round-off most here
        self.values = [self.component.added(NUMPY, own.copy(), None) for own in self.correlations]

    def gradient(self, pulls: list[Array], trace: float) -> ComponentGradient:
        """``pulls`` are the panels of G, strictly lower, and doubled for the other triangle."""
        c, unit = self.component, self.unit
        by_unit = np.zeros_like(unit)
        sums: Any = np.zeros(4)
        for rows, slopes, own in zip(self.panels, self.correlations, pulls, strict=True):
            sums += _matern_slopes(c, slopes, own)  # dr/dρ is then -sharpness² / 2r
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


@dataclass(frozen=True)
class BlockEvidence:
    loss: float
    components: list[ComponentGradient]
    by_noise: float  # by its logarithm
    by_target: Array


def block_evidence(
    components: tuple[Component, ...],
    noise: float,
    intercept: float,
    block: EvidenceBlock,
    Y: Array,
) -> BlockEvidence | None:
    """-log evidence of the targets ``Y`` and its gradient; None if the system is singular.

    ``noise`` and ``intercept`` are variances, relative to the signal's.
    """
    n, k = len(Y), block.n_free_targets
    dtype = quickest_precision(components, noise)
    grams = map_threads(lambda component: _Gram(component, block, dtype), components)
    system = np.zeros((n, n))
    for rows, *values in zip(grams[0].panels, *(gram.values for gram in grams), strict=True):
        np.add(sum(values[1:], values[0]), intercept, out=system[rows, : rows.stop], dtype=float)
    system.flat[:: n + 1] += noise / block.weights

    if not triangular.factorise(system):
        return None
    centred = Y - Y.mean(axis=0) if intercept else Y
    solved = lapack.dpotrs(system.T, centred, lower=0)[0]
    count = k * (n + block.repeats)
    signal = (np.vdot(solved, centred) + block.scatter / noise) / count + 1e-300
    loss = (
        k * np.log(system.diagonal()).sum()
        + (count * np.log(signal) + k * block.repeats * np.log(noise)) / 2
    )

    inverse, scaled = system.astype(dtype, copy=False), (solved / np.sqrt(signal)).astype(dtype)
    triangular.invert_from_factor(inverse)
    diagonal = (k * inverse.diagonal().astype(float) - row_squares(scaled)) / 2
    pulls = []
    for rows in grams[0].panels:
        pulls.append(own := np.dot(scaled[rows], -scaled[: rows.stop].T))
        own += inverse[rows, : rows.stop] if k == 1 else k * inverse[rows, : rows.stop]
        own[:, rows] *= _BELOW_DIAGONAL[: len(own), : len(own)]
    by_noise = (
        noise * (diagonal / block.weights).sum()
        + (k * block.repeats - block.scatter / noise / signal) / 2
    )
    gradients = map_threads(lambda gram: gram.gradient(pulls, diagonal.sum()), grams)
    return BlockEvidence(
        loss, gradients, by_noise, (solved - bool(intercept) * solved.mean(axis=0)) / signal
    )
