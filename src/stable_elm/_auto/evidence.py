"""The evidence for AutoELM's kernel, and its gradient.

With a = A⁻¹y and the signal variance v profiled out, d(-log evidence) = trace(G dA) for
G = (A⁻¹ - a aᵀ / v) / 2. That is chained through the kernel's profile, the correlation, the row
normalisation and tanh: one Cholesky factor and one inverse per step, whatever the inputs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from stable_elm._auto.kernel import Component
from stable_elm._features.correlation import unit_rows
from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.threads import map_threads

_PANEL = 96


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


class _Gram:
    """One component's lower triangle, in row panels, kept for the backward sweep."""

    def __init__(self, component: Component, block: EvidenceBlock) -> None:
        self.component, self.block = component, block
        self.hidden = component.hidden(NUMPY, block.Z, block.steps)
        self.unit, self.lengths = unit_rows(NUMPY, self.hidden, component.flatness)
        self.panels = []
        for rows in slices(len(block.Z), _PANEL):
            r = component.distances(NUMPY, self.unit[rows] @ self.unit[: rows.stop].T)
            decay = np.exp(-r)
            value = component.polynomial(r)
            value *= decay
            self.panels.append((rows, r, decay, value))

    def gradient(self, G: Array, trace: float) -> ComponentGradient:
        """``G`` is strictly lower triangular, and doubled to stand for both triangles."""
        c, unit = self.component, self.unit
        by_unit = np.zeros_like(unit)
        sums: Any = np.zeros(4)  # Σ G exp(-r) rⁱ for i = 0 to 3
        for rows, r, decay, _ in self.panels:
            weighted = np.multiply(G[rows, : rows.stop], decay, out=decay)
            times_r = weighted * r
            sums += weighted.sum(), times_r.sum(), np.vdot(times_r, r), np.vdot(times_r, r * r)
            # dk/dr / r, short of the factor `variance`; then dr/dρ = -sharpness² / 2r.
            np.divide(c.linear - 1, r, out=r)
            r += 2 * c.quadratic - c.linear
            weighted *= r
            times_r *= c.quadratic
            weighted -= times_r
            by_unit[rows] += weighted @ unit[: rows.stop]
            by_unit[: rows.stop] += weighted.T @ unit[rows]
        by_unit -= unit * np.einsum("ij,ij->i", by_unit, unit)[:, None]
        by_hidden = by_unit * (-c.variance * c.sharpness**2 / 2 / self.lengths)
        n_dense = len(c.biases)
        by_activation = by_hidden[:, :n_dense] * (
            c.height - self.hidden[:, :n_dense] ** 2 / c.height
        )
        return ComponentGradient(
            input_scales=np.sum((self.block.Z.T @ by_activation) * c.weights, axis=1),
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
    grams = map_threads(lambda component: _Gram(component, block), components)
    system = np.zeros((n, n))
    for rows in slices(n, _PANEL):
        system[rows, : rows.stop] = intercept
    for gram in grams:
        for rows, _, _, value in gram.panels:
            system[rows, : rows.stop] += value
    system.flat[:: n + 1] += noise / block.weights

    # The transpose is in Fortran order, where this triangle is the upper one.
    factor, failed = lapack.dpotrf(system.T, lower=0, clean=1, overwrite_a=1)
    if failed:
        return None
    centred = Y - Y.mean(axis=0) if intercept else Y
    solved = lapack.dpotrs(factor, centred, lower=0)[0]
    count = k * (n + block.repeats)
    signal = (np.vdot(solved, centred) + block.scatter / noise) / count + 1e-300
    loss = (
        k * np.log(factor.diagonal()).sum()
        + (count * np.log(signal) + k * block.repeats * np.log(noise)) / 2
    )

    inverse = lapack.dpotri(factor, lower=0, overwrite_c=1)[0]
    G = blas.dsyrk(-1 / signal, solved, beta=k, c=inverse, lower=0, overwrite_c=1).T
    diagonal = G.diagonal() / 2
    G.flat[:: n + 1] = 0
    by_noise = (
        noise * (diagonal / block.weights).sum()
        + (k * block.repeats - block.scatter / noise / signal) / 2
    )
    gradients = map_threads(lambda gram: gram.gradient(G, diagonal.sum()), grams)
    return BlockEvidence(
        loss, gradients, by_noise, (solved - bool(intercept) * solved.mean(axis=0)) / signal
    )
