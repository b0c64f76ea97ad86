"""Where a plant comes to rest under a constant input, about which it is linearized."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.warnings import ExtrapolationWarning, warn
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.records.splits import N_SETTLING

_AT_REST = 1e-9  # the largest move in one sample, in usual swings
_SLACK = 0.01  # of an input's range
_SETTLING_STEPS = 2000


class Equilibrium(NamedTuple):
    x: Array
    u: Array
    y: Array


def mid_range(plant: FittedPlant, u: Array) -> tuple[Array, Array]:
    """Inputs and outputs that have long stood at u, and in the middle of their range."""
    if not plant.dynamics.has_equilibrium:
        raise ValueError("A seasonal model has no equilibrium: it follows its own latest values.")
    y = (plant.envelope.low + plant.envelope.high)[: plant.channels.n_outputs] / 2
    n_samples = max(plant.n_initial, N_SETTLING)
    return np.tile(u, (n_samples, 1)), np.tile(y, (n_samples, 1))


def equilibrium(plant: FittedPlant, u: Array, slack: float = _SLACK) -> Equilibrium:
    """An integrator rests at one input alone, which the fit knows only to within ``slack``."""
    envelope, dynamics, k = plant.envelope, plant.dynamics, plant.channels.n_outputs
    low, high = envelope.limits(envelope.margin)
    ranges, past = envelope.high - envelope.low, mid_range(plant, u)[1]
    scale = dynamics.state_scale(np.where(ranges > 0, ranges / 2, 1))
    inputs = np.tile(u, (len(past) + _SETTLING_STEPS * dynamics.feeds_back, 1))
    with np.errstate(all="ignore"):
        starts = [dynamics.state_after(inputs, y) for y in (dynamics.run(inputs, past), past)]
        exact = list(filter(None, (_solved(dynamics, scale, x, u, 0 * u) for x in starts)))
        usual = [rest for rest in exact if ((low[:k] <= rest.y) & (rest.y <= high[:k])).all()]
        near = not usual and _solved(dynamics, scale, starts[-1], u, slack * ranges[k:], False)
    if near and ((low[:k] <= near.y) & (near.y <= high[:k])).all():
        usual = [near]
    rest = next(iter(usual or [rest for rest in exact if envelope.holds(rest.y).all()]), None)
    if rest is None:
        raise ValueError(
            f"The model has no equilibrium for the input {u.tolist()} near its training range: the "
            "output keeps moving, as an integrator's does. Give an input at which the plant rests."
        )
    sample = np.r_[rest.y, rest.u]
    if (is_beyond := (sample < low) | (sample > high)).any():
        label = envelope.labels[int(np.argmax(is_beyond))]
        warn(f"At this equilibrium {label!r} is outside its training range.", ExtrapolationWarning)
    return rest


def _solved(
    dynamics: Dynamics, scale: Array, x: Array, u: Array, leeway: Array, moves_x: bool = True
) -> Equilibrium | None:
    """Each input may move by its ``leeway``. Unless ``moves_x``, x's slowest direction stays."""
    n, start = len(x), np.r_[x, u]

    def at(point: Array) -> tuple[Array, Equilibrium]:
        following, y = dynamics.step(NUMPY, point[None, :n], point[None, n:])
        return (following[0] - point[:n]) / scale, Equilibrium(point[:n], point[n:], y[0])

    def slopes(point: Array) -> Array:
        of_step = dynamics.slopes(point[:n], point[n:])[1][:n]
        return (of_step - np.eye(n, len(point))) / scale[:, None]

    move, rest = at(start)
    if abs(move).max(initial=0) <= _AT_REST * 1e-3:
        return rest
    if not (np.isfinite(move).all() and np.isfinite(first := slopes(start)).all()):
        return None
    axes = scale[:, None] * np.linalg.svd(first[:, :n] * scale)[2][: n if moves_x else n - 1].T
    basis: Array = block_diag(axes, np.diag(leeway)[:, leeway > 0])
    if not basis.size:
        return None
    limits = np.r_[np.full(axes.shape[1], np.inf), np.ones(np.count_nonzero(leeway))]

    def moves(shift: Array) -> Array:
        return at(start + basis @ shift)[0]

    def slopes_of_moves(shift: Array) -> Array:
        return slopes(start + basis @ shift) @ basis

    solution = least_squares(
        moves,
        np.zeros(len(limits)),
        slopes_of_moves,
        (-limits, limits),
        method="dogbox",
        x_scale="jac",
        gtol=None,
        ftol=1e-12,
        xtol=1e-14,
        max_nfev=100,
    )
    move, rest = at(start + basis @ solution.x)
    return rest if abs(move).max() <= _AT_REST else None
