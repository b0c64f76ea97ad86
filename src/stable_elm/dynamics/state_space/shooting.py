"""Least squares on simulation error, with a free initial state for each segment of the records.

This is multiple shooting, by Levenberg-Marquardt with exact sensitivities. The initial states are
eliminated from each step by their Schur complement.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.levenberg_marquardt import descended
from stable_elm.dynamics.state_space.system import System, loops, plain

_FIRST_DAMPING = 1e-3
_SLOW_GAIN, _SLOW_STEPS = 1e-4, 4
_SAMPLES_FOR_A_STATE = 100


@dataclass(frozen=True)
class Signals:
    """Standardised records, end to end. An error is multiplied by its weight."""

    u: Array
    y: Array
    weights: Array
    records: list[slice]

    def segments(self, length: int, most: int) -> list[slice]:
        """Pieces of up to ``length``, spread over the records, with about ``most`` samples."""
        edges = (
            np.linspace(
                record.start, record.stop, -((record.start - record.stop) // length) + 1, dtype=int
            )
            for record in self.records
        )
        pieces = [slice(a, b) for edge in edges for a, b in pairwise(edge)]
        n_kept = int(np.clip(most * len(pieces) // len(self.y), 1, len(pieces)))
        return [pieces[i] for i in np.linspace(0, len(pieces) - 1, n_kept, dtype=int)]

    def weighted(self, factors: Array) -> Self:
        return replace(self, weights=self.weights * factors)


@dataclass(frozen=True)
class SystemPrior:
    """Adds (θ - centre)ᵀ precision (θ - centre) to the cost, and |x[0]|² / state_variance."""

    centre: Array
    precision: Array
    is_free: Array
    state_variance: float = 1.0

    def frozen(self) -> Self:
        """Only the initial states may move."""
        return replace(self, is_free=np.zeros(len(self.centre), bool))


@dataclass(frozen=True)
class MultipleShooting:
    """A system, and the state from which it runs through each segment."""

    system: System
    segments: list[slice]
    starts: Array
    damping: float = _FIRST_DAMPING

    def errors(self, signals: Signals) -> list[Array]:
        return [
            signals.y[segment] - self.system.run(x, signals.u[segment])[1]
            for x, segment in zip(self.starts, self.segments, strict=True)
        ]

    def states(self, signals: Signals) -> Array:
        """At every sample of the segments."""
        return np.vstack(
            [
                np.vstack([x, self.system.run(x, signals.u[segment])[0][:-1]])
                for x, segment in zip(self.starts, self.segments, strict=True)
            ]
        )

    def of_segments(self, values: Array) -> Array:
        return np.concatenate([values[segment] for segment in self.segments])

    def moved_to(self, segments: list[slice], signals: Signals) -> Self:
        """Each new segment starts from the old run, or else from a fit to its first samples."""
        starts = np.array([self._state_at(segment, signals) for segment in segments])
        return replace(self, segments=segments, starts=starts)

    def _state_at(self, new: slice, signals: Signals) -> Array:
        for x, old in zip(self.starts, self.segments, strict=True):
            if old.start <= new.start < old.stop:
                return np.vstack([x, self.system.run(x, signals.u[old.start : new.start])[0]])[-1]
        return first_state(self.system, signals, new)

    def cost(self, signals: Signals, prior: SystemPrior) -> float:
        weights, shift = self.of_segments(signals.weights), self.system.parameters - prior.centre
        misfit = np.sum((np.vstack(self.errors(signals)) * weights) ** 2)
        penalty = shift @ prior.precision @ shift + np.sum(self.starts**2) / prior.state_variance
        return float(np.nan_to_num(misfit + penalty, nan=np.inf, posinf=np.inf))


def first_state(system: System, signals: Signals, segment: slice) -> Array:
    theta, first = system.parameters, min(segment.stop, segment.start + _SAMPLES_FOR_A_STATE)
    frozen = SystemPrior(theta, np.zeros((len(theta),) * 2), np.zeros(len(theta), bool))
    shots = MultipleShooting(system, [slice(segment.start, first)], np.zeros((1, system.n_states)))
    return refined(shots, signals, frozen, 10).starts[0]


class NormalEquations:
    """The Gauss-Newton model of the cost."""

    def __init__(self, shots: MultipleShooting, signals: Signals, prior: SystemPrior) -> None:
        theta, self._free = shots.system.parameters, np.flatnonzero(prior.is_free)
        p, n, parts, free = len(theta), shots.system.n_states, shots.system.parts, self._free
        total, state_rows = np.zeros((p + n + 1,) * 2), []
        for x, segment in zip(shots.starts, shots.segments, strict=True):
            samples = (plain(signal[segment]) for signal in (signals.u, signals.y, signals.weights))
            rows = loops().sensitivities(parts, plain(x), *samples)
            products = rows.T @ rows
            total += products
            state_rows.append(products[p:-1].copy())
        by_state = np.array(state_rows)
        self._shots, self._precision = shots, prior.precision[np.ix_(free, free)]
        self._of_parameters = total[np.ix_(free, free)] + self._precision
        self._descent = (total[:p, -1] - prior.precision @ (theta - prior.centre))[free]
        self._mixed = by_state[:, :, free]
        self._of_states = by_state[:, :, p:-1] + np.eye(n) / prior.state_variance
        self._state_descent = by_state[:, :, -1] - shots.starts / prior.state_variance
        self.is_finite = bool(np.isfinite(total).all())

    def _reduced(self, damping: float) -> tuple[Array, Array, Array]:
        """The curvature once the states follow the parameters, and how they follow."""
        eye, diagonal = np.eye(self._of_states.shape[1]), np.diag(self._of_parameters)
        inverse = np.linalg.inv(self._of_states * (1 + (damping / 100 + 1e-14) * eye))
        following = inverse @ self._mixed
        scale = np.maximum(diagonal, 1e-6 * np.median(diagonal)) if len(diagonal) else diagonal
        taken = np.tensordot(self._mixed, following, ([0, 1], [0, 1]))
        return self._of_parameters + np.diag(damping * scale) - taken, inverse, following

    def step(self, damping: float) -> MultipleShooting:
        matrix, inverse, following = self._reduced(damping)
        change = self._descent - np.einsum("snp,sn->p", following, self._state_descent)
        if len(change):
            change = cho_solve(cho_factor(matrix, check_finite=False), change, check_finite=False)
        shots, theta = self._shots, self._shots.system.parameters
        theta[self._free] += change
        moves = np.einsum("sij,sj->si", inverse, self._state_descent) - following @ change
        system = shots.system.with_parameters(theta)
        return MultipleShooting(system, shots.segments, shots.starts + moves, damping)

    def information(self) -> Array:
        """The precision of all the parameters, prior included, with the states unknown."""
        full = np.zeros((self._shots.system.parameters.size,) * 2)
        full[np.ix_(self._free, self._free)] = self._reduced(1e-12)[0]
        return full

    def n_effective(self) -> float:
        """How many parameters the data set, and not the prior."""
        matrix = self._reduced(1e-12)[0]
        return float(len(matrix) - np.trace(np.linalg.solve(matrix, self._precision)))


def refined(
    shots: MultipleShooting, signals: Signals, prior: SystemPrior, n_steps: int
) -> MultipleShooting:
    """Up to ``n_steps`` steps downhill. A linear system is not let become unstable."""
    longest = max(segment.stop - segment.start for segment in shots.segments)
    most_growth = max(_growth(shots.system, prior), 1 - 0.1 / longest)

    def cost(tried: MultipleShooting) -> float:
        return tried.cost(signals, prior) if _growth(tried.system, prior) <= most_growth else np.inf

    def has_settled(costs: list[float]) -> bool:
        is_slow = [new > old * (1 - _SLOW_GAIN) for old, new in pairwise(costs[-_SLOW_STEPS - 1 :])]
        return sum(is_slow) == _SLOW_STEPS

    def steps_from(tried: MultipleShooting) -> Callable[[float], MultipleShooting]:
        return NormalEquations(tried, signals, prior).step

    damping = min(shots.damping, _FIRST_DAMPING)
    return descended(shots, cost, steps_from, n_steps, damping, has_settled)


def _growth(system: System, prior: SystemPrior) -> float:
    """The largest pole of a linear system, leaving out a first state that is held to integrate."""
    states = slice(int(not prior.is_free[0]), system.n_states)
    if not system.is_linear:
        return 0.0
    return float(np.max(np.abs(np.linalg.eigvals(system.M[states, states])), initial=0))
