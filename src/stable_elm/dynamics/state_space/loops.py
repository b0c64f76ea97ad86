"""The recursions of a state-space ELM, compiled. `System` states the equations.

``parts`` is (M, Z, β, W), with a unit's bias as the last row of W. ``v`` is [x; u; 1; w].
"""

import math
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.jit import compiled

Parts = tuple[Array, Array, Array, Array]


@compiled
def _advance(parts: Parts, v: Array, units: Array, out: Array) -> None:
    """Fill the w of ``v``, the units' values and slopes, and out = [x⁺; y]."""
    M, Z, beta, W = parts
    d, n_units = Z.shape[1], W.shape[1]
    for unit in range(n_units):
        units[0, unit] = W[-1, unit]
    for i in range(Z.shape[0]):
        z = 0.0
        for j in range(d):
            z += Z[i, j] * v[j]
        for unit in range(n_units):
            units[0, unit] += z * W[i, unit]
    for unit in range(n_units):
        root = 1 / math.sqrt(1 + units[0, unit] ** 2)
        units[0, unit] *= root
        units[1, unit] = root * root * root
    for i in range(beta.shape[0]):
        w = 0.0
        for unit in range(n_units):
            w += beta[i, unit] * units[0, unit]
        v[d + i] = w
    for i in range(M.shape[0]):
        total = 0.0
        for j in range(M.shape[1]):
            total += M[i, j] * v[j]
        out[i] = total


@compiled
def _slopes(parts: Parts, units: Array, by_z: Array, by_x: Array) -> None:
    """The derivatives of [x⁺; y] by z, and by as many of [x; u] as ``by_x`` has columns."""
    M, Z, beta, W = parts
    for i in range(M.shape[0]):
        for j in range(by_x.shape[1]):
            by_x[i, j] = M[i, j]
    for a in range(Z.shape[0]):
        for i in range(M.shape[0]):
            by_z[i, a] = 0.0
        for p in range(beta.shape[0]):
            slope = 0.0
            for unit in range(W.shape[1]):
                slope += beta[p, unit] * units[1, unit] * W[a, unit]
            for i in range(M.shape[0]):
                by_z[i, a] += M[i, Z.shape[1] + p] * slope
        for i in range(M.shape[0]):
            for j in range(by_x.shape[1]):
                by_x[i, j] += by_z[i, a] * Z[a, j]


@compiled
def _load(v: Array, x: Array, n: int, u: Array, t: int) -> None:
    for j in range(n):
        v[j] = x[j]
    for j in range(u.shape[1]):
        v[n + j] = u[t, j]


@compiled
def run(parts: Parts, x: Array, u: Array) -> Any:
    """A row [x[t + 1] | y[t]] for each input."""
    rows, v = np.empty((len(u), len(parts[0]))), np.ones(parts[0].shape[1])
    units, out = np.empty((2, parts[3].shape[1])), np.empty(len(parts[0]))
    for t in range(len(u)):
        _load(v, out if t else x, len(x), u, t)
        _advance(parts, v, units, out)
        for i in range(len(out)):
            rows[t, i] = out[i]
    return rows


@compiled
def condition(mean: Array, covariance: Array, y: Array, column: Array) -> float:
    """On the outputs that are not NaN. Returns twice their negative log likelihood."""
    deviance, size = 0.0, len(mean)
    for at in range(size - len(y), size):
        innovation, variance = y[at - size] - mean[at], covariance[at, at]
        if math.isnan(y[at - size]) or not variance > 0:
            continue
        deviance += math.log(variance) + innovation**2 / variance
        for i in range(size):
            column[i] = covariance[i, at]
        for i in range(size):
            mean[i] += column[i] * innovation / variance
            for j in range(size):
                covariance[i, j] -= column[i] * column[j] / variance
    return deviance


@compiled
def _blur(parts: Parts, v: Array, covariance: Array, n: int, units: Array) -> None:
    """Each unit's slope, as in `System.mean_slopes`."""
    _, Z, _, W = parts
    for unit in range(W.shape[1]):
        units[0, unit], units[1, unit] = W[-1, unit], 1.0
    for a in range(len(Z)):
        z, variance = 0.0, 0.0
        for i in range(Z.shape[1]):
            z += Z[a, i] * v[i]
            for j in range(n if i < n else 0):
                variance += Z[a, i] * covariance[i, j] * Z[a, j]
        for unit in range(W.shape[1]):
            units[0, unit] += W[a, unit] * z
            units[1, unit] += W[a, unit] ** 2 * abs(variance)
    for unit in range(W.shape[1]):
        total = units[1, unit] + units[0, unit] ** 2
        units[1, unit] /= total * math.sqrt(total)


@compiled
def track(
    parts: Parts, noise: Array, mean: Array, covariance: Array, u: Array, y_previous: Array
) -> Any:
    """The extended Kalman filter. ``mean`` and ``covariance``, of [x⁺; y], are updated in place.

    Returns a row [x[t] | y[t]] for each input, given the outputs before t, and their deviance.
    """
    M, Z, _, W = parts
    size, n = len(M), len(M) - y_previous.shape[1]
    v, units, column = np.ones(M.shape[1]), np.empty((2, W.shape[1])), np.empty(size)
    by_z, by_x, half = np.empty((size, len(Z))), np.empty((size, n)), np.empty((size, n))
    rows, deviance = np.empty((len(u), size)), 0.0
    for t in range(len(u)):
        deviance += condition(mean, covariance, y_previous[t], column)
        _load(v, mean, n, u, t)
        _advance(parts, v, units, mean)
        _blur(parts, v, covariance, n, units)
        _slopes(parts, units, by_z, by_x)
        for i in range(size):
            rows[t, i] = v[i] if i < n else mean[i]
            half[i] = 0.0
            for c in range(n):
                if by_x[i, c]:  # nearly all are 0 for the transfer functions of a large unit
                    for j in range(n):
                        half[i, j] += by_x[i, c] * covariance[c, j]
        for j in range(size):
            column[:] = noise[j]
            for c in range(n):
                if by_x[j, c]:
                    for i in range(j, size):
                        column[i] += half[i, c] * by_x[j, c]
            for i in range(j, size):
                covariance[i, j] = covariance[j, i] = column[i]
    return rows, deviance


@compiled
def sensitivities(parts: Parts, x: Array, u: Array, y: Array, weights: Array) -> Any:
    """A weighted row [∂ŷ/∂(M, Z, β, x[0]) | y - ŷ] per output, by the chain rule in time."""
    M, Z, beta, W = parts
    n, k, d, width, n_units = len(x), y.shape[1], Z.shape[1], M.shape[1], W.shape[1]
    at_beta = M.size + Z.size
    at_x = at_beta + beta.size
    rows, n_rows = np.empty((y.size, at_x + n + 1)), 0
    now, then = np.zeros((n + k, at_x + n)), np.zeros((n + k, at_x + n))
    v, units, out = np.ones(width), np.empty((2, n_units)), np.empty(n + k)
    by_z, by_x = np.empty((n + k, len(Z))), np.empty((n + k, n))
    for j in range(n):
        now[j, at_x + j] = 1.0
    for t in range(len(u)):
        _load(v, out if t else x, n, u, t)
        _advance(parts, v, units, out)
        _slopes(parts, units, by_z, by_x)
        for i in range(n + k):
            row = then[i]
            for c in range(len(row)):
                row[c] = 0.0
            for j in range(n):
                slope, earlier = by_x[i, j], now[j]
                for c in range(len(row)):
                    row[c] += slope * earlier[c]
            for c in range(width):
                row[i * width + c] += v[c]
            for a in range(len(Z)):
                for c in range(d):
                    row[M.size + a * d + c] += by_z[i, a] * v[c]
            for p in range(len(beta)):
                by_beta, gain = row[at_beta + p * n_units :], M[i, d + p]
                for unit in range(n_units):
                    by_beta[unit] += gain * units[0, unit]
            for c in range(at_x, at_x + n):
                if abs(row[c]) < 1e-100:  # subnormal numbers are slow
                    row[c] = 0.0
            if i >= n and weights[t, i - n] > 0:
                weight = weights[t, i - n]
                for c in range(len(row)):
                    rows[n_rows, c] = weight * row[c]
                rows[n_rows, -1] = weight * (y[t, i - n] - out[i])
                n_rows += 1
        now, then = then, now
    return rows[:n_rows]
