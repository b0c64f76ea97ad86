"""Linear systems to start from: a subspace estimate of each order, refined on simulation error."""

from collections.abc import Iterator, Sequence

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.threads import map_threads
from stable_elm.dynamics.state_space.fit.candidate import Candidate
from stable_elm.dynamics.state_space.shooting import MultipleShooting, Signals
from stable_elm.dynamics.state_space.system import System

_WINDOWS = (6, 14, 30)
_SAMPLES_PER_LAG, _MOST_ROWS, _MOST_COLUMNS = 4, 10_000, 1500
_SLOWEST_POLE = 0.9995
_NEARLY_ONE = 0.002  # a pole this close to 1 may be an integrator
_LEAST_DRIVEN_SHARE = 0.02
_WHITE, _SMALL = 1.5, 0.2  # errors like these leave nothing for more states to explain
_WIDE = 1e3


def linear_fits(signals: Signals, segments: list[slice], orders: Sequence[int]) -> list[Candidate]:
    """The best of each order, with and without an integrator, best first."""

    def fitted(start: Candidate) -> Candidate:
        return start.improved(signals, 30)

    estimates = list(_subspace_estimates(signals, segments, orders))
    fits: list[Candidate] = []
    for order in orders:
        starts = [
            rebased(shots, signals, integrates)
            for shots in estimates
            if shots.system.n_states == order
            for integrates in {False, _has_pole_near_one(shots.system)}
        ]
        is_explained = any(fit.memory < _WHITE and fit.error.max() < _SMALL for fit in fits)
        fits += map_threads(fitted, starts)
        if is_explained and min(fits, key=lambda fit: fit.score).shots.system.n_states < order:
            break
    best: dict[tuple[int, bool], Candidate] = {}
    for leader in sorted(fits, key=lambda fit: fit.score):
        n = leader.shots.system.n_states
        is_needless = leader.integrates and any(m <= n and not integrates for m, integrates in best)
        if np.isfinite(leader.score) and not is_needless and _is_driven(leader.shots, signals):
            best.setdefault((n, leader.integrates), leader)
    return list(best.values())


def _subspace_estimates(
    signals: Signals, segments: list[slice], orders: Sequence[int]
) -> Iterator[MultipleShooting]:
    """The state is what the past says of the future outputs, in few numbers (N4SID)."""
    u, y = signals.u, signals.y
    width = 2 * u.shape[1] + y.shape[1]
    for window in sorted({*_WINDOWS, 2, -(-max(orders) // y.shape[1]) + 1}):
        times = np.concatenate(
            [np.arange(r.start + window, r.stop - window) for r in signals.records]
        )
        is_needless = len(times) > 100 * width if window == 2 else window * width > _MOST_COLUMNS
        if len(times) < _SAMPLES_PER_LAG * window * width / 2 or is_needless:
            continue
        times = times[:: -(-len(times) // _MOST_ROWS)]
        directions = _state_directions(signals, times, window)
        now, then = (_past(signals, times + ahead, window) @ directions for ahead in (0, 1))
        nearest = times[[np.argmin(abs(times - segment.start)) for segment in segments]]
        starts = _past(signals, nearest, window) @ directions
        for n in (n for n in orders if n <= directions.shape[1]):
            known = np.column_stack([now[:, :n], u[times], np.ones(len(times))])
            M = np.linalg.lstsq(known, np.hstack([then[:, :n], y[times]]))[0].T
            M[:n, :n] = _stable(M[:n, :n])
            yield MultipleShooting(System.linear(n, M), segments, starts[:, :n])


def _past(signals: Signals, times: Array, window: int) -> Array:
    earlier = times[:, None] - 1 - np.arange(window)
    return np.hstack([signal[earlier].reshape(len(times), -1) for signal in (signals.y, signals.u)])


def _state_directions(signals: Signals, times: Array, window: int) -> Array:
    past, later = _past(signals, times, window), times[:, None] + np.arange(window)
    inputs, outputs = (signal[later].reshape(len(times), -1) for signal in (signals.u, signals.y))
    known = np.column_stack([past, inputs, np.ones(len(times))])
    coef = np.linalg.lstsq(known, outputs, rcond=1e-10)[0][: past.shape[1]]
    _, sizes, axes = np.linalg.svd(past @ coef / np.sqrt(len(times)), full_matrices=False)
    is_used = sizes > 1e-9 * sizes[0]
    return coef @ axes[is_used].T / sizes[is_used]


def _stable(A: Array) -> Array:
    poles, modes = np.linalg.eig(A)
    if abs(poles).max() <= _SLOWEST_POLE:
        return A
    return (
        (modes * poles / np.maximum(abs(poles) / _SLOWEST_POLE, 1)) @ np.linalg.pinv(modes)
    ).real


def _has_pole_near_one(system: System) -> bool:
    n = system.n_states
    return bool(abs(np.linalg.eigvals(system.M[:n, :n]) - 1).min() < _NEARLY_ONE)


def _covariance(states: Array) -> Array:
    centred = states - states.mean(axis=0)
    covariance = centred.T @ centred / len(states)
    return covariance + (1e-12 * np.trace(covariance) + 1e-24) * np.eye(len(covariance))


def _is_driven(shots: MultipleShooting, signals: Signals) -> bool:
    """A state that only its initial value moves fits a drift in these records, and no other."""
    n = shots.system.n_states
    longest = max(signals.records, key=lambda span: span.stop - span.start)
    unforced = System.linear(n, shots.system.M * (np.arange(shots.system.M.shape[1], 0, -1) > 1))
    driven = unforced.run(np.zeros(n), signals.u[longest][: 2 * _MOST_ROWS])[0]
    shares = np.linalg.solve(_covariance(shots.states(signals)), _covariance(driven))
    return n == 1 or bool(np.linalg.eigvals(shares).real.min() > _LEAST_DRIVEN_SHARE)


def rebased(shots: MultipleShooting, signals: Signals, integrates: bool) -> Candidate:
    """The same linear system with centred, whitened states. The first may be held to integrate."""
    n, M, states = shots.system.n_states, shots.system.M.copy(), shots.states(signals)
    mean, basis = states.mean(axis=0), np.linalg.cholesky(_covariance(states))
    if integrates:
        poles, modes = np.linalg.eig(np.linalg.solve(basis, M[:n, :n] @ basis))
        basis = basis @ np.linalg.qr(modes[:, [np.argmin(abs(poles - 1))]].real, "complete")[0]
    M[:, -1] += M[:, :n] @ mean
    M[:n, -1] -= mean
    M[:, :n] = M[:, :n] @ basis
    M[:n] = np.linalg.solve(basis, M[:n])
    widths = np.full(M.shape, _WIDE)
    if integrates:
        M[:n, 0], widths[:n, 0] = np.eye(n)[0], 0
    starts = np.linalg.solve(basis, (shots.starts - mean).T).T
    return Candidate(
        MultipleShooting(System.linear(n, M), shots.segments, starts), M.ravel(), widths.ravel()
    )
