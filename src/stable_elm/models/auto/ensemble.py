"""Gaussian processes for few runs, averaged over the scales that the runs allow.

A dozen runs cannot fix a scale for each input, and a model that takes its best guess for known is
too sure. So the scales are drawn from their posterior, by sequential Monte Carlo.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property

_LEVEL_VARIANCE = 3.0  # of the Matérn term's


@dataclass(frozen=True)
class Kernels:
    """k = Matérn 5/2 of ‖u - u'‖, plus a t + b t² and a constant.

    Here u = scales · z, and t = 6 u·u' / ‖scales‖². The polynomial terms carry main effects and a
    quadratic surface far from any run.
    """

    scales: Array  # (members, inputs)
    linear: Array  # (members,)
    quadratic: Array
    noise: Array

    def between(self, A: Array, B: Array) -> Array:
        """(members, len(A), len(B))"""
        a, b = A * self.scales[:, None], B * self.scales[:, None]
        products = a @ b.mT
        squares = np.sum(a * a, axis=2)[:, :, None] + np.sum(b * b, axis=2)[:, None] - 2 * products
        return self._profile(NUMPY, squares, products, (slice(None), None, None))

    def _profile(self, ops: Ops, squares: Value, products: Value, member: Any) -> Value:
        r = ops.sqrt(ops.maximum(5 * squares, 1e-30))
        t = products * (6 / np.sum(self.scales**2, axis=1))[member]
        trend = t * (self.linear[member] + self.quadratic[member] * t)
        return (1 + r * (1 + r / 3)) * ops.exp(-r) + trend + _LEVEL_VARIANCE

    def of_member(self, ops: Ops, member: int, z: Value, stored: Array) -> tuple[Value, Value]:
        """With the stored rows, and of each row with itself."""
        u, v = z * self.scales[member], stored * self.scales[member]
        lengths, products = ops.row_squares(u), u @ v.T
        squares = lengths + np.sum(v * v, axis=1) - 2 * products
        own = self._profile(ops, lengths * 0.0, lengths, member)
        return self._profile(ops, squares, products, member), own

    def systems(self, Z: Array, weights: Array) -> Array:
        return self.between(Z, Z) + self.noise[:, None, None] * np.diag(1 / weights)


@dataclass(frozen=True)
class Ensemble:
    """Of one target. Its variances are in the target's units, squared."""

    kernels: Kernels
    Z: Array  # the runs' inputs, each scaled to a range of about 1
    y: Array
    weights: Array  # in observations

    @cached_property
    def _roots(self) -> Array:
        """R, with R Rᵀ the inverse of each member's system."""
        systems = self.kernels.systems(self.Z, self.weights)
        return np.linalg.inv(np.linalg.cholesky(systems * (1 + 1e-11 * np.eye(len(self.y))))).mT

    @cached_property
    def _coef(self) -> Array:
        return (self._roots @ (self._roots.mT @ (self.y - self.y.mean())[:, None]))[:, :, 0]

    @cached_property
    def _signals(self) -> Array:
        """The posterior mean of each member's signal variance."""
        return self._coef @ (self.y - self.y.mean()) / max(len(self.y) - 3, 1) + 1e-300

    @cached_property
    def noise(self) -> float:
        return float(np.mean(self._signals * self.kernels.noise))

    def mean(self, ops: Ops, z: Value) -> Value:
        members = enumerate(self._coef[:, :, None])
        means = [self.kernels.of_member(ops, at, z, self.Z)[0] @ coef for at, coef in members]
        return ops.row_sums(ops.join(means)) / len(means) + self.y.mean()

    def mean_and_variance(self, ops: Ops, z: Value) -> tuple[Value, Value]:
        """Of the noise-free response: the members' own variance, and their disagreement."""
        means, variance = [], 0.0
        for member, root in enumerate(self._roots):
            similarities, own = self.kernels.of_member(ops, member, z, self.Z)
            means.append(similarities @ self._coef[member, :, None])
            left = ops.maximum(own - ops.row_squares(similarities @ root), 0.0)
            variance = variance + self._signals[member] * left
        each = ops.join(means)
        mean = ops.row_sums(each) / len(means)
        return mean + self.y.mean(), (variance + ops.row_squares(each - mean)) / len(means)

    def covariance(self, A: Array, B: Array) -> Array:
        a, b = (self.kernels.between(rows, self.Z) for rows in (A, B))
        within = self.kernels.between(A, B) - (a @ self._roots) @ (b @ self._roots).mT
        means = [(k @ self._coef[:, :, None])[:, :, 0] for k in (a, b)]
        gaps = [each - each.mean(axis=0) for each in means]
        return (np.tensordot(self._signals, within, 1) + gaps[0].T @ gaps[1]) / len(within)

    def held_out(self) -> tuple[Array, Array]:
        """The mean and the variance of each run without it, noise included.

        The members are reweighted as if they had not seen it (importance sampling).
        """
        precision = np.sum(self._roots**2, axis=2)
        errors, n = self._coef / precision, len(self.y)
        misfits = self._signals[:, None] * max(n - 3, 1)
        without = np.maximum(misfits - errors * self._coef, 1e-9 * misfits)
        logs = (n - 1) / 2 * np.log(misfits / without) + 0.5 * np.log(without / precision)
        shares = softmax(logs, axis=0)
        error = np.sum(shares * errors, axis=0)
        variances = without / max(n - 4, 1) / precision + (errors - error) ** 2
        return self.y - error, np.sum(shares * variances, axis=0)
