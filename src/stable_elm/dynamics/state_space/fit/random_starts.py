"""From a linear fit to a random start: more states, directions, and hidden units with β = 0."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.state_space.fit.candidate import Candidate
from stable_elm.dynamics.state_space.fit.linear_starts import rebased
from stable_elm.dynamics.state_space.shooting import MultipleShooting, Signals
from stable_elm.dynamics.state_space.system import System

# Of units, on directions of unit variance. Gentle ones extrapolate well, and Z can sharpen them.
_LOG_SLOPES, _CENTRES = (np.log(0.25), np.log(1.5)), 2
_FIRST_GAIN = 0.3


def with_states(
    fit: Candidate, n_states: int, signals: Signals, rng: np.random.Generator
) -> Candidate:
    """Each added state is a random lag of the others, which the outputs do not yet see."""
    shots, n = fit.shots, fit.shots.system.n_states
    n_new = n_states - n
    M = np.insert(np.insert(shots.system.M, [n] * n_new, 0, axis=0), [n] * n_new, 0, axis=1)
    for row in range(n, n_states):
        pace = float(np.clip(np.exp(rng.uniform(-1, 2)) / fit.memory, 1e-3, 0.9))
        M[row, int(fit.integrates) : row] = pace * rng.standard_normal(row - fit.integrates)
        M[row, n_states:-1] = pace * rng.standard_normal(M.shape[1] - n_states - 1)
        M[row, row] = 1 - pace
    wider = MultipleShooting(
        System.linear(n_states, M), shots.segments, np.pad(shots.starts, [(0, 0), (0, n_new)])
    )
    return replace(rebased(wider, signals, fit.integrates), least_memory=fit.memory)


def with_units(
    fit: Candidate,
    n_directions: int,
    n_hidden: int,
    n_repeats: float,
    signals: Signals,
    rng: np.random.Generator,
) -> Candidate:
    """There are as many channels w as directions z. Half the starts leave u out of z at first.

    Records that repeat one cycle count once against the prior. They also tie u to the state, so z
    then leaves u out, and w reaches an integrator only through the other states.
    """
    shots, linear, n = fit.shots, fit.shots.system.M, fit.shots.system.n_states
    states = shots.states(signals)
    known = np.column_stack([states, shots.of_segments(signals.u), np.ones(len(states))])
    Z, Z_widths = rng.standard_normal((n_directions, known.shape[1])), np.ones(known.shape[1])
    Z_widths[0], Z_widths[n:-1] = not fit.integrates, n_repeats == 1 or n == fit.integrates
    Z[:, n:] *= n == fit.integrates or rng.random() < 0.5
    Z *= Z_widths
    Z /= (known @ Z.T).std(axis=0)[:, None] + 1e-12
    Z[:, -1] -= (known @ Z.T).mean(axis=0)

    # A state's row is on the scale of that state's move in one sample.
    moves = np.sqrt(np.mean((known @ linear[:n].T - states) ** 2, axis=0))
    scales = np.pad(np.maximum(moves, 1e-8), (0, len(linear) - n), constant_values=1)[:, None]
    gains = _FIRST_GAIN * scales * rng.standard_normal((len(linear), n_directions))
    gains[n:] *= rng.random() < 0.5
    if n_repeats > 1 and fit.integrates and n > 1:
        gains[0] = gains[n:] = 0
    beta, W = np.zeros((n_directions, n_hidden)), _units(n_directions, n_hidden, rng)
    system = System(n, np.hstack([linear, gains]), Z, beta, W)
    has_free_gains = (gains != 0) | (n_repeats == 1 or not fit.integrates)
    is_free = np.hstack([fit.widths.reshape(linear.shape) > 0, has_free_gains])
    widths = replace(
        system,
        M=scales * is_free,
        Z=np.tile(Z_widths, (n_directions, 1)),
        beta=beta + 2 / np.sqrt(n_hidden),
    )
    centre = replace(system, M=np.hstack([linear, 0 * gains]), Z=0 * Z)
    return replace(
        fit,
        shots=replace(shots, system=system),
        centre=centre.parameters,
        widths=widths.parameters / np.sqrt(n_repeats),
    )


def _units(n_directions: int, n_hidden: int, rng: np.random.Generator) -> Array:
    """Half follow one direction each. The centres of each half are spread over the range."""
    weights, half = rng.standard_normal((n_directions, n_hidden)), -(-n_hidden // 2)
    weights[:, :half] = np.eye(n_directions)[:, np.arange(half) % n_directions]
    weights /= np.linalg.norm(weights, axis=0)
    centres = _CENTRES * ndtri(
        (np.arange(n_hidden) % half + rng.uniform(0.1, 0.9, n_hidden)) / half
    )
    return np.vstack([weights, -centres]) * np.exp(rng.uniform(*_LOG_SLOPES, n_hidden))
