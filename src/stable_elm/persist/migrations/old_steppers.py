"""A stepper that was pickled with format 2, which laid out its memory in another way."""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.state import state_of
from stable_elm.dynamics import stepper
from stable_elm.dynamics.state_space.model import StateSpaceModel


def Stepper(model: Any, memory: Array, time: int, has_warned: bool) -> stepper.Stepper:
    dynamics = state_of(model).dynamics
    if isinstance(dynamics, StateSpaceModel):  # the covariance, the mean, and any unused output
        unused = memory[-1, dynamics.n_states :] * dynamics.outputs.scale + dynamics.outputs.offset
        pending = None if np.isnan(unused).any() else unused
        flat = np.r_[memory[-2], memory[:-2].ravel()]
        return stepper.Stepper(model, flat, pending, time, has_warned)
    # For each member, a spare row and then its samples [y | u | 1].
    depths = [member.n_initial + 1 for member in getattr(dynamics, "members", [dynamics])]
    samples = np.delete(memory[:, :-1], np.cumsum([0, *depths[:-1]]), axis=0)
    return stepper.Stepper(model, samples.ravel(), None, time, has_warned)
