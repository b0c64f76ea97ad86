"""A model run one sample at a time, as inside a control loop."""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.records import in_order

_NAMELESS = (float, np.float64, np.ndarray, int, tuple, list)


class Stepper:
    """Made by a plant model's ``start``. It keeps the model as it was then, and its own history.

    A copy or a pickle goes on from the same history, and leaves the original alone.
    """

    __module__ = "stable_elm"  # so that a pickle names no module that may move

    def __init__(
        self, model: Any, memory: Array, pending: Array | None, time: int, has_warned: bool = False
    ) -> None:
        plant = state_of(model)
        self._model, self._memory, self._time, self._has_warned = model, memory, time, has_warned
        self._pending = pending  # the last outputs given to `start`, until a step has used them
        self._envelope, self._channels = plant.envelope, plant.channels
        self._free = plant.dynamics.tracker()
        self._measured = plant.dynamics.for_horizon(1).tracker()
        self._reads_outputs = plant.dynamics.reads_outputs
        self._limits = [limit.tolist() for limit in self._envelope.limits(self._envelope.margin)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._memory, self._pending, self._time, self._has_warned)

    @property
    def state(self) -> Array:
        """The x from which the next step runs free, as the function of `to_casadi` takes it."""
        dynamics, memory = state_of(self._model).dynamics, self._memory[None]
        if self._pending is not None:
            memory = dynamics.observe(NUMPY, memory, self._pending[None])
        return np.array(memory[0, : dynamics.n_states])

    def step(self, u: Any = (), y_previous: Any = None) -> Any:
        """Advance by one sample: take u[t] and return y[t]. Shapes are not checked.

        Give the measured y[t - 1] as ``y_previous`` for one-step prediction; without it the
        model runs free. A dict, a pandas row or a frame of one row is matched by name.
        """
        if type(u) not in _NAMELESS:
            u = in_order(u, self._channels.input_names, "u")
        track = self._measured
        if y_previous is None or not self._reads_outputs:
            track, y_previous = self._free, self._pending
        elif type(y_previous) not in _NAMELESS:
            y_previous = in_order(y_previous, self._channels.output_names, "y_previous")
        with np.errstate(all="ignore"):
            memory, sample = track(self._memory, u, y_previous)
        values = sample.tolist()
        if not all(low <= x <= high for x, low, high in zip(values, *self._limits, strict=True)):
            self._left_the_range(sample, y_previous)
        # A refused sample does not enter.
        self._memory, self._pending, self._time = memory, None, self._time + 1
        return values[0] if self._channels.is_flat else sample[: self._channels.n_outputs].copy()

    def _left_the_range(self, sample: Array, y_previous: Any) -> None:
        k = self._channels.n_outputs
        given = np.append(sample[k:], () if y_previous is None else y_previous)
        if not np.isfinite(given).all():
            raise ValueError(f"u or y_previous is NaN or infinite at step {self._time}.")
        self._envelope.check(sample[None], k, self._time, warns=not self._has_warned)
        self._has_warned = True
