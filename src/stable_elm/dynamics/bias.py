"""The bias by which a predictive controller has no steady offset, for a model of any kind.

Under a lasting load, a model whose disturbance dies away errs by the same amount in every sample,
and a prediction from its state falls back to the old level. So the state that is handed over ends
with d, a running mean of the one-step errors. A prediction takes each of its samples to be measured
d higher than expected:

    x⁺, y = step(x + K d, u),    the output is y + d,

where K is what a measurement does to the state. At rest that repeats what the filter does, and so
it stays with the measurements.
"""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm.dynamics.fitted import FittedPlant

_N_SAMPLES, _SMALL_LOAD = 200, 0.01  # the last in widths of the output's range
# A rate equal to the share of a load that stays in the error would follow a step at once, and the
# noise too. An integrator's level takes up all of such a load, but none of a load on its rate.
_SMOOTHING, _FASTEST, _SLOWEST, _FOR_AN_INTEGRATOR = 0.3, 0.1, 0.002, 0.03


def _at_rest(plant: FittedPlant) -> tuple[Array, Array, Array]:
    """Steady inputs and outputs, and a small load on each output."""
    envelope, k, n = plant.envelope, plant.channels.n_outputs, plant.n_initial + _N_SAMPLES
    y = np.tile((envelope.low + envelope.high)[:k] / 2, (n, 1))
    return np.tile(plant.mean_input, (n, 1)), y, _SMALL_LOAD * envelope.widths[:k]


def bias_rates(plant: FittedPlant) -> Array:
    """For each output, the weight of the latest error in d."""
    dynamics = plant.dynamics
    if not (dynamics.reads_outputs and dynamics.has_equilibrium):
        return np.zeros(dynamics.n_outputs)
    u, y, load = _at_rest(plant)
    with np.errstate(all="ignore"):
        states = np.array([dynamics.state_after(u, y), dynamics.state_after(u, y + load)])
        followed = np.diff(dynamics.step(NUMPY, states, u[:2])[1], axis=0)[0] / load
    integrates = plant.uncertainty.integrates.any(axis=1) if plant.uncertainty else False
    least = np.where(integrates, _FOR_AN_INTEGRATOR, _SLOWEST)
    return np.fmin(np.fmax(_SMOOTHING * (1 - followed), least), _FASTEST)


def biased_step(plant: FittedPlant, ops: Ops, x: Value, u: Value) -> tuple[Value, Value]:
    """The model's step, on a state that ends with d."""
    dynamics, n = plant.dynamics, plant.dynamics.n_states
    state, bias = x[:, :n], x[:, n:]
    if bias_rates(plant).any():
        inputs, y, load = _at_rest(plant)
        memories = np.tile(dynamics.memory_after(inputs, y), (len(load) + 1, 1))
        told = dynamics.observe(NUMPY, memories, y[0] + np.vstack([0 * load, np.diag(load)]))[:, :n]
        state = state + bias @ ((told[1:] - told[0]) / load[:, None])
    state, outputs = dynamics.step(ops, state, u)
    return ops.join([state, bias]), outputs + bias
