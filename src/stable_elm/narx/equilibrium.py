"""Where a plant comes to rest under a constant input."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ExtrapolationWarning, warn
from stable_elm.narx.state import PlantState

_AT_REST = 1e-9  # the largest move in one sample, in usual swings
_SLACK = 0.01  # of an input's range


class Equilibrium(NamedTuple):
    x: Array
    u: Array
    y: Array


def equilibrium(state: PlantState, u: Array, slack: float = _SLACK) -> Equilibrium:
    """An integrator rests at one input alone, which the fit knows only to within ``slack``."""
    envelope, k = state.envelope, state.channels.n_outputs
    low, high = (limit[:k] for limit in envelope.limits(envelope.margin))
    with np.errstate(all="ignore"):
        starts = state.settled(u)
        exact = [own for x in starts if (own := _solved(state, x, u, 0 * u))]
        reach = slack * (envelope.high - envelope.low)[k:]
        near = (own for x in starts[-1:] if (own := _solved(state, x, u, reach, moves_x=False)))
        usual = (own for own in (*exact, *near) if ((low <= own.y) & (own.y <= high)).all())
        found = next(usual, None) or next((e for e in exact if envelope.holds(e.y).all()), None)
    if found is None:
        raise ValueError(
            f"The model has no equilibrium for the input {u.tolist()} near its training range: the "
            "output keeps moving, as an integrator's does. Give an input at which the plant rests."
        )
    low, high = envelope.limits(envelope.margin)
    sample = np.r_[found.y, found.u]
    if (is_beyond := (sample < low) | (sample > high)).any():
        label = envelope.labels[int(np.argmax(is_beyond))]
        warn(f"At this equilibrium {label!r} is outside its training range.", ExtrapolationWarning)
    return found


def _solved(
    state: PlantState, x: Array, u: Array, reach: Array, moves_x: bool = True
) -> Equilibrium | None:
    """Each input may move by its ``reach``. Unless ``moves_x``, x's slowest direction stays."""
    first, n = state.at(x, u), len(x)
    if not (np.isfinite(first.move).all() and np.isfinite(first.slopes).all()):
        return None
    axes = np.linalg.svd(first.slopes[:, :n])[2][: n if moves_x else n - 1].T
    inputs = np.diag(reach)[:, reach > 0]
    basis = np.block(
        [[axes, np.zeros((n, inputs.shape[1]))], [np.zeros((len(u), axes.shape[1])), inputs]]
    )
    if not basis.size:
        return None

    def point(shift: Array) -> list[Array]:
        return np.split(np.r_[x, u] + basis @ shift, [n])

    def move(shift: Array) -> Array:
        return state.at(*point(shift)).move

    def slopes(shift: Array) -> Array:
        return state.at(*point(shift)).slopes @ basis

    limits = np.r_[np.full(axes.shape[1], np.inf), np.ones(inputs.shape[1])]
    found = least_squares(
        move,
        np.zeros(len(limits)),
        slopes,
        (-limits, limits),
        method="dogbox",
        x_scale="jac",
        gtol=None,
        ftol=1e-12,
        xtol=1e-14,
        max_nfev=100,
    )
    x, u = point(found.x)
    return Equilibrium(x, u, state.at(x, u).y) if abs(found.fun).max() <= _AT_REST else None
