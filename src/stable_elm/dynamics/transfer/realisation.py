"""The equations in state-space form: a static map of delayed inputs drives a filtered system.

Each output has these states in turn: the last values of each path, any integrator, and the
disturbance's. Pair p of (output, input) is driven by B curve(u[t - delay]).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag, solve_discrete_lyapunov

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Part, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm.dynamics.state_space.system import System
from stable_elm.dynamics.transfer.equation import WANDERING_POLE, Equation

_UNKNOWN = 100.0  # the variance of an integrator's level


@dataclass(frozen=True)
class Drive(Part):
    """From taps, each a (lag, input), to a signal for each pair: linear, plus the curves' units."""

    lags: Array
    channels: Array
    scaling: Scaling
    linear: Array
    hidden: Array
    read_out: Array

    @classmethod
    def of(cls, equations: Sequence[Equation], inputs: Scaling) -> Self:
        paths, m = [path for equation in equations for path in equation.paths], len(inputs.scale)
        used = {(lag, p % m) for p, path in enumerate(paths) for lag in path.lags.tolist()}
        taps = sorted(used or {(0, 0)}, key=lambda tap: (-tap[0], tap[1]))
        linear, hidden, read_out = np.zeros((len(taps), len(paths))), [], []
        for p, path in enumerate(paths):
            for lag, b in zip(path.lags.tolist(), path.b, strict=True):
                linear[tap := taps.index((lag, p % m)), p] = b
                for centre, weight in zip(path.curve.centres, path.curve.weights, strict=True):
                    hidden.append(np.r_[np.eye(len(taps))[tap], -centre] / path.curve.width)
                    read_out.append(b * weight * np.eye(len(paths))[p])
        lags, channels = np.array(taps).T
        scaling = Scaling(inputs.offset[channels], inputs.scale[channels])
        return cls(lags, channels, scaling, linear, np.transpose(hidden), np.array(read_out))

    def oldest_lags(self, n_inputs: int) -> Array:
        oldest = np.zeros(n_inputs, int)
        np.maximum.at(oldest, self.channels, self.lags)
        return oldest

    def of_record(self, u: Array, first: int) -> Array:
        """From this sample on."""
        return self(u[np.arange(first, len(u))[:, None] - self.lags, self.channels])

    def evaluate(self, ops: Ops, x: Value) -> Value:
        z = self.scaling.evaluate(ops, x)
        if not len(self.read_out):
            return z @ self.linear
        a = ops.affine(z, self.hidden)
        return z @ self.linear + (a / ops.sqrt(1 + a * a)) @ self.read_out


def _n_states(equation: Equation) -> int:
    n_plant = sum(len(path.f) for path in equation.paths) + equation.integrates
    return n_plant + len(_disturbance(equation)[0])


def _disturbance(equation: Equation) -> tuple[Array, Array]:
    """s⁺ = A s + K e. The disturbance is s[0] + e, and any record's own level, which is last."""
    n = max(equation.noise_order, 1)
    c, d = (np.pad(polynomial, (0, n - len(polynomial))) for polynomial in (equation.c, equation.d))
    levels = [WANDERING_POLE**0.1] * equation.has_own_levels
    return block_diag(np.c_[-d, np.eye(n, n - 1)], *levels), np.pad(c - d, (0, len(levels)))


def realised(equations: Sequence[Equation]) -> tuple[System, Array]:
    """The system on the drive's signals, and the covariance of the noise on its [x⁺; y]."""
    n, k, m = sum(map(_n_states, equations)), len(equations), len(equations[0].paths)
    columns = np.eye(n + k * m + 1)
    M, Z, shocks, at = np.zeros((n + k, len(columns))), [], np.zeros((n + k, 2 * k)), 0
    for i, equation in enumerate(equations):
        total = np.zeros(len(columns))
        for j, path in enumerate(equation.paths):
            states = columns[at : at + len(path.f)]
            total += (effect := columns[n + i * m + j] - path.f @ states)
            M[at : at + len(path.f)] = np.vstack([effect, states])[:-1]
            at += len(path.f)
        Z += [total] * bool(len(equation.curve.weights))
        M[n + i] = total + equation.level * columns[-1]
        if equation.integrates:
            M[at] = M[n + i] = M[n + i] + columns[at]
            shocks[at, k + i] = equation.level_spread
            at += 1
        A, K = _disturbance(equation)
        M[at : at + len(A), at : at + len(A)], M[n + i, at] = A, 1
        M[n + i, at + len(A) - 1] += equation.has_own_levels
        shocks[at : at + len(A), i], shocks[n + i, i] = K * equation.deviation, equation.deviation
        at += len(A)
    return _with_curves(n, M, np.array(Z), equations), shocks @ shocks.T


def _with_curves(n: int, M: Array, Z: Array, equations: Sequence[Equation]) -> System:
    if not (curved := [i for i, equation in enumerate(equations) if len(equation.curve.weights)]):
        return System.linear(n, M)
    curves = [equations[i].curve for i in curved]
    slopes = block_diag(*(np.full(len(curve.centres), 1 / curve.width) for curve in curves))
    biases = np.concatenate([-curve.centres / curve.width for curve in curves])
    beta, gains = block_diag(*(curve.weights for curve in curves)), np.eye(len(M))[:, n:][:, curved]
    return System(n, np.hstack([M, gains]), Z, beta, np.vstack([slopes, biases]))


def plant_states(equations: Sequence[Equation]) -> Array:
    """Whether each state is the plant's, and not the disturbance's."""
    sizes = ((_n_states(equation), len(_disturbance(equation)[0])) for equation in equations)
    return np.concatenate([np.arange(n) < n - n_noise for n, n_noise in sizes])


def first_belief(equations: Sequence[Equation], driven: Array) -> tuple[Array, Array]:
    """Of the state, given only the last [drive | 1]: a regression on a training record."""
    system, noise = realised(equations)
    n, skipped = system.n_states, len(driven) // 10
    states = system.run(np.zeros(n), driven)[0][skipped:]
    known = np.c_[driven[skipped:], np.ones(len(states))]
    weights, ends = (
        np.linalg.lstsq(known, states, 1e-8)[0],
        np.cumsum(list(map(_n_states, equations))),
    )
    spread = (states - known @ weights).T @ (states - known @ weights) / len(states)
    for equation, end in zip(equations, ends, strict=True):
        first = end - len(A := _disturbance(equation)[0])
        spread[first:end, first:end] = solve_discrete_lyapunov(A, noise[first:end, first:end])
        spread[end - 1, end - 1] += equation.has_own_levels * equation.level_spread**2
        if equation.integrates:
            weights[:, first - 1] = spread[first - 1] = spread[:, first - 1] = 0
            spread[first - 1, first - 1] = _UNKNOWN
    return weights, spread
