"""Gaussian processes for few runs, averaged over the scales that the runs allow.

A dozen runs cannot fix a scale for each input, and a model that takes its best guess for known is
too sure. So the scales are drawn from their posterior, by sequential Monte Carlo.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.solvers.posterior import Posterior, Tuning

MOST_RUNS = 99
_REACH = 1.5  # ranges from the mean; further out the quadratic term would run away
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


def by_ratios(ops: Ops, x: Value, knees: Array | None) -> Value:
    """The logarithm of each column above its knee, and linear below. A knee of 0 is none."""
    if knees is None:
        return x
    is_log = 1.0 * (knees > 0)
    return x * (1 - is_log) + ops.arcsinh(x / np.where(knees > 0, knees, 1)) * is_log


@dataclass(frozen=True)
class Members:
    """An ensemble as it is stored: the drawn kernels, and the inputs that they see."""

    kernels: Kernels
    scaling: Scaling  # which gives each input a range of about 1
    used: Array | None  # the encoded columns; None for all
    reach: float = _REACH
    knees: Array | None = None  # as `by_ratios` takes them

    def inputs(self, ops: Ops, x: Value) -> Value:
        x = x if self.used is None else ops.columns(x, self.used)
        z = self.scaling.evaluate(ops, by_ratios(ops, x, self.knees))
        return ops.clip(z, -self.reach, self.reach)

    def solve(self, rows: Rows) -> "Ensemble":
        """Of one target."""
        Z, unit, y = self.inputs(NUMPY, rows.X), rows.weights.mean(), rows.Y - rows.Y.mean()
        factor = Factor.of_small(self.kernels.systems(Z, rows.weights / unit))
        coef = factor.solve(y)
        signals = coef[:, :, 0] @ y[:, 0] / max(len(y) - 3, 1) + 1e-300
        tuning = Tuning(1.0, 0.0, np.mean(signals * self.kernels.noise, keepdims=True), unit)
        return Ensemble(tuning, self, rows, Z, factor, coef, signals)


@dataclass(frozen=True)
class Ensemble(Posterior):
    members: Members
    rows: Rows
    Z: Array
    factor: Factor  # of each member's system
    coef: Array  # (members, runs, 1)
    signals: Array  # the posterior mean of each member's signal variance

    @property
    def width(self) -> int:
        return len(self.Z)

    def evaluate(self, ops: Ops, x: Value) -> Value:
        z, kernels = self.members.inputs(ops, x), self.members.kernels
        means = [kernels.of_member(ops, at, z, self.Z)[0] @ a for at, a in enumerate(self.coef)]
        return ops.row_sums(ops.join(means)) / len(means) + self.rows.Y.mean()

    def mean_and_variance(self, ops: Ops, x: Value) -> tuple[Value, Value]:
        """The variance is the members' own, and their disagreement."""
        z, means, variance = self.members.inputs(ops, x), [], 0.0
        for member, root in enumerate(self.factor.root):
            similarities, own = self.members.kernels.of_member(ops, member, z, self.Z)
            means.append(similarities @ self.coef[member])
            left = ops.maximum(own - ops.row_squares(similarities @ root), 0.0)
            variance = variance + self.signals[member] * left
        each = ops.join(means)
        mean = ops.row_sums(each) / len(means)
        variance = (variance + ops.row_squares(each - mean)) / len(means)
        return mean + self.rows.Y.mean(), 1 + variance / self.tuning.noise[0]

    def covariance(self, A: Array, B: Array) -> Array:
        kernels, roots = self.members.kernels, self.factor.root
        A, B = self.members.inputs(NUMPY, A), self.members.inputs(NUMPY, B)
        a, b = kernels.between(A, self.Z), kernels.between(B, self.Z)
        within = kernels.between(A, B) - (a @ roots) @ (b @ roots).mT
        means = [(k @ self.coef)[:, :, 0] for k in (a, b)]
        gaps = [each - each.mean(axis=0) for each in means]
        total = np.tensordot(self.signals, within, 1) + gaps[0].T @ gaps[1]
        return total / len(within) / self.tuning.noise[0]

    def held_out(self) -> HeldOut:
        """The members are reweighted as if they had not seen the run (importance sampling)."""
        precision, n = self.factor.precision, self.width
        errors = self.factor.errors(self.coef)[:, :, 0]
        misfits = self.signals[:, None] * max(n - 3, 1)
        without = np.maximum(misfits - errors * self.coef[:, :, 0], 1e-9 * misfits)
        logs = (n - 1) / 2 * np.log(misfits / without) + 0.5 * np.log(without / precision)
        shares = softmax(logs, axis=0)
        error = np.sum(shares * errors, axis=0)
        variances = without / max(n - 4, 1) / precision + (errors - error) ** 2
        variance, Y = np.sum(shares * variances, axis=0) / self.tuning.noise[0], self.rows.Y
        return HeldOut(Y, Y - error[:, None], variance, self.rows.weights, np.ones(n))
