"""What AutoELM's scales are tuned on: the evidence, or the leave-one-out error.

With A = K + noise / weights and a = A⁻¹y, each gives its loss and the G of d(loss) = trace(G dA).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from stable_elm._numerics import triangular
from stable_elm._numerics.arrays import Array, row_squares


@dataclass(frozen=True)
class EvidenceBlock:
    """Distinct rows whose misfit is computed together. Blocks count as independent."""

    Z: Array
    steps: Array
    Y: Array
    weights: Array
    scatter: float  # of repeated measurements about their means
    repeats: float
    n_free_targets: int  # one-hot columns sum to 1, so one of them is not free

    @property
    def count(self) -> float:
        return self.n_free_targets * (len(self.Y) + self.repeats)


@dataclass(frozen=True)
class KernelSystem:
    block: EvidenceBlock
    noise: float
    centred: Array  # y
    solved: Array  # a
    inverse: Array  # the lower triangle of A⁻¹
    log_determinant: float

    @classmethod
    def of(
        cls, factor: Array, block: EvidenceBlock, noise: float, has_intercept: bool, dtype: str
    ) -> Self:
        centred = block.Y - block.Y.mean(axis=0) if has_intercept else block.Y
        solved = lapack.dpotrs(factor.T, centred, lower=0)[0]
        log_determinant = 2 * float(np.log(factor.diagonal()).sum())
        inverse = factor.astype(dtype, copy=False)
        triangular.invert_from_factor(inverse)
        return cls(block, noise, centred, solved, inverse, log_determinant)


class Misfit(NamedTuple):
    loss: float
    adjoints: Callable[[slice], Array]  # 2 G[rows, : rows.stop], needed up to the diagonal
    by_noise: float  # by its logarithm; a criterion leaves out what passes through A
    by_target: Array  # by the centred targets


Criterion = Callable[[KernelSystem], Misfit]


def evidence(system: KernelSystem) -> Misfit:
    """-log evidence, with the signal variance v profiled out: G = (A⁻¹ - a aᵀ / v) / 2."""
    block, noise, inverse = system.block, system.noise, system.inverse
    k, scatter = block.n_free_targets, block.scatter / noise
    signal = (np.vdot(system.solved, system.centred) + scatter) / block.count + 1e-300
    loss = k * (system.log_determinant + block.repeats * np.log(noise))
    scaled = (system.solved / np.sqrt(signal)).astype(inverse.dtype)

    def adjoints(rows: slice) -> Array:
        panel = np.dot(scaled[rows], -scaled[: rows.stop].T)
        panel += inverse[rows, : rows.stop] if k == 1 else k * inverse[rows, : rows.stop]
        return panel

    by_noise = (k * block.repeats - scatter / signal) / 2
    return Misfit(
        (loss + block.count * np.log(signal)) / 2, adjoints, by_noise, system.solved / signal
    )


def squared_error(system: KernelSystem) -> Misfit:
    """On the scale of -log evidence. Unlike the evidence, it does not take the kernel for true."""
    block, residuals = system.block, _residuals(system)
    total = block.weights @ row_squares(residuals) + block.scatter + 1e-300
    by_residuals = residuals * (block.count / total * block.weights[:, None])
    return _through_residuals(system, block.count / 2 * np.log(total), by_residuals)


def squared_error_of_zero(block: EvidenceBlock) -> float:
    """That loss, for a model that predicts nothing."""
    return block.count / 2 * np.log(block.weights @ row_squares(block.Y) + block.scatter + 1e-300)


def log_loss(system: KernelSystem) -> Misfit:
    """Of the leave-one-out scores of classes, through a softmax at its best temperature."""
    weights, Y = system.block.weights, system.block.Y
    scores, smoothing = Y - _residuals(system), 0.5 / (weights.sum() + 1)
    truth = Y * (1 - smoothing) + smoothing / Y.shape[1]

    def loss(log_slope: float) -> float:
        return float(-weights @ np.sum(truth * log_softmax(np.exp(log_slope) * scores, 1), axis=1))

    best = minimize_scalar(loss, bounds=(-1, 6), method="bounded", options={"xatol": 1e-4})
    slope = np.exp(best.x)
    by_residuals = slope * weights[:, None] * (truth - softmax(slope * scores, axis=1))
    return _through_residuals(system, best.fun, by_residuals)


def _residuals(system: KernelSystem) -> Array:
    """Of each row, when it is left out: r = a / d, with d the diagonal of A⁻¹."""
    return system.solved / system.inverse.diagonal()[:, None]


def _through_residuals(system: KernelSystem, loss: float, by_residuals: Array) -> Misfit:
    """With h = ∂loss/∂r and b = A⁻¹ (h / d): G = A⁻¹ diag(h r / d) A⁻¹ - (a bᵀ + b aᵀ) / 2."""
    inverse = np.tril(system.inverse)
    inverse += np.tril(inverse, -1).T
    by_solved = by_residuals / inverse.diagonal()[:, None]
    middle = 2 * (by_solved * _residuals(system)).sum(axis=1).astype(inverse.dtype)
    a, b = system.solved.astype(inverse.dtype), inverse @ by_solved.astype(inverse.dtype)
    left, right = np.hstack([a, b]), np.hstack([b, a])

    def adjoints(rows: slice) -> Array:
        panel = (inverse[rows] * middle) @ inverse[: rows.stop].T
        panel -= left[rows] @ right[: rows.stop].T
        return panel

    return Misfit(loss, adjoints, 0.0, b)
